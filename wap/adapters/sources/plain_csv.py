"""Reads a block of CSV with Arrow, if it is so plain that the line-by-line reader would give the same."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wap.adapters.sources.header import Header
from wap.adapters.sources.text import Chunk, is_all


def can_be_plain(header: Header) -> bool:
    return len(header.names) > 1 and all(header.names) and header.delimiter.isascii() and not header.spaced


def plain_csv(block: str, line: int, names: Sequence[str], delimiter: str, quote: str | None) -> Chunk | None:
    """Returns the rows of whole lines that start at `line`, or None if any of them needs a closer look."""
    from pyarrow import csv

    content, mark = block.encode(), rf"\x{ord(delimiter):02x}"
    has_lone_return = b"\r" in content and content.count(b"\r") != content.count(b"\r\n")
    if b"\0" in content or block.startswith("\ufeff") or has_lone_return:
        return None
    is_quoted = bool(quote and quote in block)
    if is_quoted and not is_all(content, rf'(?:"(?:[^"]|"")*"|[^"\r\n{mark}]*)(?:{mark}|\r?\n)'):
        return None
    places = [str(place) for place in range(len(names))]
    try:
        rows = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(column_names=places, block_size=len(content) + 1, use_threads=False),
            csv.ParseOptions(
                delimiter=delimiter, quote_char=quote or False, newlines_in_values=is_quoted, ignore_empty_lines=False
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(places, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.combine_chunks() for column in rows.columns]
    if pc.any(pc.equal(columns[-1], names[-1])).as_py():  # it may repeat the header
        return None
    lines = line + np.arange(len(rows))
    if is_quoted and len(rows) != content.count(b"\n"):
        breaks = sum(pc.count_substring(column, "\n").fill_null(0).to_numpy() for column in columns)
        lines += np.cumsum(breaks) - breaks
    is_blank = pa.repeat(True, len(rows))
    for column in columns:
        if not (is_blank := pc.and_(is_blank, pc.utf8_is_space(column).fill_null(True))).true_count:
            return Chunk(pa.array(lines), columns)
    filled = pc.invert(is_blank)
    return Chunk(pa.array(lines).filter(filled), [column.filter(filled) for column in columns])

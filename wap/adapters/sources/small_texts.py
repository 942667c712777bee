"""Reads many small text files as one sheet, where each is so plain that reading it alone would give the same.

Each reader returns None if a file needs a closer look. That file's own reader then reads it, or tells what is wrong.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from wap.adapters.sources.header import find_header
from wap.adapters.sources.json_records import compact
from wap.adapters.sources.model import Sheet
from wap.adapters.sources.plain_csv import can_be_plain, plain_csv
from wap.adapters.sources.plain_json import plain_json
from wap.adapters.sources.text import Chunk, encoding_of, text_sheet
from wap.adapters.sources.totals import may_have_totals
from wap.core.model.columns import ExpectedColumns


def delimited_together(contents: Iterable[bytes], names: Sequence[str], expected: ExpectedColumns) -> Sheet | None:
    """Reads files that have one header on their first lines, and end in a line end."""
    texts, quote = _decoded(contents, expected), expected.contract.format.quote
    top = texts and texts[0][: texts[0].find("\n") + 1]
    if not top or "\0" in top or not all(text.startswith(top) and text.endswith("\n") for text in texts):
        return None
    if quote and any(text.count(quote) % 2 for text in (top, *texts)):  # the next file must not close a quote
        return None
    header, bodies = find_header([top], names[0], expected), [text[len(top) :] for text in texts]
    if not (header.known and can_be_plain(header)):
        return None
    chunk = plain_csv("".join(bodies), 0, header.names, header.delimiter, quote)
    sheet = chunk and _sheet(header.names, chunk, bodies, names, 2, expected)
    return sheet and replace(sheet, semicolons=header.delimiter == ";")


def json_together(contents: Iterable[bytes], names: Sequence[str], expected: ExpectedColumns) -> Sheet | None:
    """Reads files that have a record on each line."""
    texts = [text.replace("\r\n", "\n").removesuffix("\n") + "\n" for text in _decoded(contents, expected)]
    if not texts or any(map(str.isspace, texts)) or not (records := plain_json("".join(texts), 0, compact)):
        return None
    keys = list(records.columns)
    if len({expected.name(expected.known_name(key) or key.strip()).lower() for key in keys}) < len(keys):
        return None  # two files may spell one column differently
    sheet = _sheet(keys, Chunk(records.lines, list(records.columns.values())), texts, names, 1, expected)
    quoted, left_out, nulled = map(frozenset, (records.quoted, set(keys) - records.always, records.nulled))
    return sheet and replace(sheet, sparse=True, quoted=quoted, left_out=left_out, nulled=nulled)


def _decoded(contents: Iterable[bytes], expected: ExpectedColumns) -> list[str]:
    try:
        return [content.decode(encoding_of(content, expected.contract.format)) for content in contents]
    except UnicodeError:
        return []


def _sheet(
    columns: Sequence[str],
    rows: Chunk,
    texts: Sequence[str],
    names: Sequence[str],
    first_line: int,
    expected: ExpectedColumns,
) -> Sheet | None:
    """Gives each row of the joined texts, whose lines count from 0, the name of its own file and its line there."""
    lines, starts = rows.lines.to_numpy(), np.cumsum([0, *(text.count("\n") for text in texts)])
    files = starts.searchsorted(lines, "right") - 1
    own = Chunk(pa.array(lines - starts[files] + first_line), rows.columns)
    sheet = text_sheet(columns, lambda: [own], pa.array(names).take(files))
    batches = list(sheet.read())
    is_outer = (np.diff(files, prepend=-1) | np.diff(files, append=-1)).astype(bool)
    if not batches or may_have_totals(batches[0].filter(is_outer), expected):
        return None
    return replace(sheet, read=lambda: iter(batches))

"""Reads CSV and TSV strictly: a line that does not fit stops the run instead of being skipped or padded."""

import csv
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from wap.adapters.sources.cut_off import LINES_COMPARED, cut_off
from wap.adapters.sources.header import TITLE_ADVICE, Header, find_header
from wap.adapters.sources.limits import MAX_LINE, line_too_long
from wap.adapters.sources.model import Sheet
from wap.adapters.sources.plain_csv import can_be_plain, plain_csv
from wap.adapters.sources.text import (
    Blocks,
    Chunk,
    Record,
    chunks_of,
    end_of_lines,
    last_rows,
    nul_character,
    open_text,
    text_sheet,
)
from wap.core.contract.text_format import TextFormat
from wap.core.errors import UsageError
from wap.core.model.columns import ORIGIN, ExpectedColumns
from wap.core.model.words import counted


def read_delimited(path: Path, name: str, expected: ExpectedColumns) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    stated = expected.contract.format
    with open_text(path, name, stated, newline="") as file:
        header = find_header(_lines(file, name), name, expected)
    names = [column for column in header.names if column]
    open_ends: list[bool] = []

    def at_end(last_line: str, fields: int) -> None:
        # A line end, a closing quote or one more separator shows that the last value is whole.
        is_closed = last_line.endswith(("\n", "\r", stated.quote or "\n"))
        open_ends.append(not is_closed and header.names[fields - 1 : fields] == names[-1:])

    def chunks() -> Iterator[Chunk]:
        with open_text(path, name, stated, newline="") as file:
            deque(islice(_lines(file, name), header.line), maxlen=0)
            blocks, usual = Blocks(file, header.line + 1, partial(end_of_lines, quote=stated.quote)), None
            if can_be_plain(header):
                plain = partial(plain_csv, names=names, delimiter=header.delimiter, quote=stated.quote)
                for chunk in blocks.parsed(plain):
                    usual = len(names) if len(chunk.lines) else usual
                    yield chunk
            rows = _rows(_lines(file, name, blocks.line, blocks.rest), blocks.line, name, stated, header, at_end)
            yield from chunks_of(_records(rows, header, name, usual))

    sheet = text_sheet(names, chunks, name)

    def read() -> Iterator[pa.RecordBatch]:
        ending: list[pa.RecordBatch] = []
        for batch in sheet.read():
            ending = last_rows(ending, batch, LINES_COMPARED)
            yield batch
        if any(open_ends):
            last = pa.Table.from_batches(ending)
            if flaw := cut_off(last[names[-1]].to_pylist(), names[-1], name, last[ORIGIN][-1].as_py()):
                sheet.flaws.add(flaw)

    return replace(sheet, read=read, semicolons=header.delimiter == ";")


def _lines(file: TextIO, name: str, first: int = 1, read: str = "") -> Iterator[str]:
    """Yields the lines of what has been `read` already, and then the file's."""
    begun = StringIO(read + file.readline(MAX_LINE + 1) if read else "", newline="")
    for number, line in enumerate(chain(begun, iter(partial(file.readline, MAX_LINE + 1), "")), start=first):
        if "\0" in line:
            raise nul_character(name, number)
        if len(line) > MAX_LINE:
            raise line_too_long(name, number)
        yield line


def _rows(
    lines: Iterable[str], first: int, name: str, stated: TextFormat, header: Header, at_end: Callable[[str, int], None]
) -> Iterator[tuple[int, list[str], int]]:
    """Yields the rows from the line numbered `first` on, each with its first line and its size.

    If the file ends in a row, `at_end` is given its last line and its number of fields.
    """
    line, size, text = first, 0, ""
    row: list[str] = []

    def body() -> Iterator[str]:
        nonlocal size, text
        for text in lines:
            if (size := size + len(text)) > MAX_LINE:
                raise line_too_long(name, line)
            yield text

    reader = csv.reader(
        body(), delimiter=header.delimiter, quotechar=stated.quote, skipinitialspace=header.spaced, strict=True
    )
    try:
        for row in reader:
            # A spreadsheet saves an empty row as separators alone. Only "" in a one-column file says that it is a row.
            if "".join(row).strip() or (row == [""] and len(header.names) == 1):
                yield line, row, size
            line, size = first + reader.line_num, 0
    except csv.Error as error:
        raise UsageError(
            f"{name}, line {line}: {error}. Close the quote, and double any quote inside it. If the file never puts "
            "quotes round a value, say so in the contract: format: {quotes: false}"
        ) from None
    if "".join(row).strip():
        at_end(text, len(row))


def _records(
    rows: Iterator[tuple[int, list[str], int]], header: Header, name: str, usual: int | None
) -> Iterator[Record]:
    """Yields each row's values. `usual` is the number of fields in earlier rows, if there were any."""
    named = [position for position, column in enumerate(header.names) if column]
    unnamed = [position for position in range(named[-1]) if not header.names[position]]
    end = named[-1] + 1
    for line, row, size in rows:
        # Separators may trail on every row or on none. On some alone, they are the mark of a value that was split.
        usual = usual or (len(row) if len(row) >= end and not "".join(row[end:]).strip() else len(header.names))
        if len(row) != usual:
            raise _ragged(name, line, len(row), usual, header)
        if row[end - 1] == header.names[end - 1] and [row[0].lstrip("\ufeff"), *row[1:]] == header.names and end > 1:
            raise UsageError(f"{name}, line {line} repeats the header. Take it out, or send the joined files apart.")
        if usual > len(named):
            if "".join(row[end:]).strip() or any(row[position].strip() for position in unnamed):
                raise _unnamed_value(name, line, row, header)
            row = [row[position] for position in named]
        yield line, [cell or None for cell in row], size


def _ragged(name: str, line: int, fields: int, usual: int, header: Header) -> UsageError:
    other = f"the header on line {header.line}" if usual == len(header.names) else "the first row"
    return UsageError(
        f"{name}, line {line} has {counted(fields, 'field')}, and {other} has {usual}. Mend the line, or put quotes "
        f"round a value that holds {header.delimiter!r}. {'' if header.known else TITLE_ADVICE}".rstrip()
    )


def _unnamed_value(name: str, line: int, row: list[str], header: Header) -> UsageError:
    column = next(n for n, cell in enumerate(row, start=1) if cell.strip() and not any(header.names[n - 1 : n]))
    return UsageError(
        f"{name}, line {line} has a value in column {column}, which the header on line {header.line} does not name. "
        f"Name the column, or remove it. {'' if header.known else TITLE_ADVICE}".rstrip()
    )

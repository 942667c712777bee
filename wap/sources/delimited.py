"""CSV and TSV, read strictly: a line that does not fit stops the run instead of being skipped or padded."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from wap.batch.columns import Wanted
from wap.errors import UsageError
from wap.sources.model import Stream
from wap.sources.text import MAX_LINE, Record, lines, text_stream
from wap.verdict.words import counted

_DELIMITERS = ",\t;|"
_HEAD_LINES = 30  # a title and notes above the header fit in these


@dataclass(frozen=True)
class _Header:
    delimiter: str
    line: int  # the last line that it takes up
    names: list[str]
    known: int  # how many of its names the contract or the table has
    spaced: bool  # a space follows each of its separators, so that space is no part of a value


def read_delimited(path: Path, name: str, wanted: Wanted) -> Stream:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    stated = wanted.contract.format
    head = list(islice(lines(path, name, stated), _HEAD_LINES))
    headers = [h for d in stated.delimiter or _DELIMITERS if (h := _find_header(head, d, wanted.known_names()))]
    if not headers:
        raise UsageError(f"{name} has no header line. Check that it was written in full, and that its quotes close.")
    header = max(headers, key=lambda found: (found.known, len(found.names)))
    expected = wanted.known_names() - {column.lower() for column in wanted.contract.partition_by}
    if expected and not header.known:  # its first line is data, which must not be quoted as names
        raise UsageError(f"{name} has no header that names a known column, such as {min(expected)}. Add a header line.")
    records = _records(lines(path, name, stated), header, name)
    return text_stream([column for column in header.names if column], records, name, wanted)


def _find_header(head: list[str], delimiter: str, known: set[str]) -> _Header | None:
    """The first row, unless it is a title: at most half as wide as a later row that names a known column."""
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    found: _Header | None = None
    widest_above = 0
    for row in reader:
        names = [cell.strip() for cell in row]
        width, matched = sum(map(bool, names)), sum(name.lower() in known for name in names)
        if width and (found is None or (matched > found.known and width >= 2 * widest_above)):
            spaced = head[reader.line_num - 1].count(f"{delimiter} ") >= len(names) - 1 > 0
            found = _Header(delimiter, reader.line_num, names, matched, spaced)
        widest_above = max(widest_above, width)
    return found


def _records(text: Iterable[str], header: _Header, name: str) -> Iterator[Record]:
    body = islice(text, header.line, None)
    reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=header.spaced, strict=True)
    width = len(header.names)
    unnamed = [position for position, column in enumerate(header.names) if not column]
    line = header.line + 1
    try:
        for row in reader:
            # A spreadsheet saves an empty row as separators alone. Only "" in a one-column file says that it is a row.
            if (size := len("".join(row).strip())) or (width == 1 and row == [""]):
                if len(row) != width:
                    raise UsageError(
                        f"{name}, line {line} has {counted(len(row), 'field')}, and the header on line {header.line} "
                        f"has {width}. Mend the line, or put quotes round a value that holds {header.delimiter!r}."
                    )
                for position in reversed(unnamed):
                    if row.pop(position).strip():
                        raise UsageError(
                            f"{name}, line {line} has a value in column {position + 1}, which the header on line "
                            f"{header.line} does not name. Name the column, or remove it."
                        )
                yield line, [cell or None for cell in row], size + width
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{name}, line {line}: {error}. Close the quote, and double any quote inside it.") from None

"""Finds the header of a CSV or TSV file, and with it the separator."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from wap.adapters.sources.limits import MAX_COLUMNS, MAX_LINE, too_many_columns
from wap.core.contract.time_partitions import source_columns
from wap.core.errors import UsageError
from wap.core.model.columns import ExpectedColumns

log = logging.getLogger(__name__)
_HEAD_LINES = 30  # a title and notes above the header fit in these
_MOST_FIELDS = 16_384  # a spreadsheet may save this many, nearly all of them empty
TITLE_ADVICE = "If the header is on another line, list one of its names under columns in the contract."


@dataclass(frozen=True)
class Header:
    delimiter: str
    line: int  # the last line that it takes up
    names: list[str]
    known: int  # how many of its names the contract or the table has
    spaced: bool  # a space follows each of its separators, so that space is no part of a value
    after_gap: bool  # the row above it is empty

    @property
    def width(self) -> int:
        return len(self.names) - self.names.count("")


def find_header(lines: Iterable[str], name: str, expected: ExpectedColumns) -> Header:
    head = list(_head(lines))
    delimiters = expected.contract.format.delimiter or ("\t,;|" if re.search(r"(?i)\.(tsv|tab)\b", name) else ",\t;|")
    if head and (hint := re.match(r'(?i)"?sep=([^\w"\r\n])"?[\s,;]*$', head[0])):  # Excel's way to state it
        delimiters, head[0] = hint[1], ""
    readings = [rows for delimiter in delimiters if (rows := list(_rows(head, delimiter, expected)))]
    if not readings:
        raise UsageError(f"{name} has no header line. Check that it was written in full, and that its quotes close.")
    header = max(map(_below_any_title, readings), key=lambda found: (found.known, len(found.names)))
    if header.width > MAX_COLUMNS or len(header.names) > _MOST_FIELDS:
        raise too_many_columns(name)
    if header.known:
        return header
    # Its first line may be data, which must not be quoted as names.
    partitions = (*expected.contract.partition_by, *source_columns(expected.contract.partition_by))
    if known := expected.known_names.keys() - {column.lower() for column in partitions}:
        raise UsageError(
            f"{name} has no header that names a known column, such as {min(known)}, in its first {_HEAD_LINES} "
            'lines. Add a header line, or state its separator in the contract, as in format: {delimiter: ";"}'
        )
    if len(header.names) == 1 and any(len({len(row.names) for row in rows[1:]} - {1}) == 1 for rows in readings):
        raise UsageError(
            f"{name}, line {header.line} may be a title, or the header of a single column. "
            "List one of the file's columns under columns in the contract."
        )
    if header not in (rows[0] for rows in readings):
        log.warning("%s: line %s is taken for the header, and what is above it for a title.", name, header.line)
    return header


def _head(lines: Iterable[str]) -> Iterator[str]:
    size = 0
    for line in islice(lines, _HEAD_LINES):
        yield line
        if (size := size + len(line)) > MAX_LINE:
            return


def _rows(head: Sequence[str], delimiter: str, expected: ExpectedColumns) -> Iterator[Header]:
    """Yields each row that is not empty, as if it were the header."""
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True, quotechar=expected.contract.format.quote)
    after_gap = False
    with suppress(csv.Error):  # this is the wrong separator, or else reading the rows will name the line
        for row in reader:
            names = [cell.strip() for cell in row[: _MOST_FIELDS + 1]]
            if any(names):
                known = sum(expected.known_name(name) is not None for name in names if name)
                spaced = head[reader.line_num - 1].count(f"{delimiter} ") >= sum(map(bool, names)) - 1 > 0
                yield Header(delimiter, reader.line_num, names, known, spaced, after_gap)
            after_gap = not any(names)


def _below_any_title(rows: Sequence[Header]) -> Header:
    """Picks the first row, unless a later one is more like a header and stands out from all above it."""
    found, widest = rows[0], rows[0].width
    none_known = not any(row.known for row in rows)
    for row in rows[1:]:
        if found.known >= min(2, found.width):  # no title, so what follows is data, and must not be passed over
            break
        far_wider = row.width >= 2 * widest
        if none_known:
            is_header = row.after_gap and far_wider and all(re.search(r"[^\W\d]", name) for name in row.names if name)
        else:
            is_header = row.known >= max(found.known, 1) and (far_wider or (row.after_gap and row.width > widest))
        found, widest = row if is_header else found, max(widest, row.width)
    return found

"""Reads a user's labels, which say that some rows or cells of a source are right or wrong."""

import csv
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from wap.core.errors import UsageError, did_you_mean
from wap.core.sql.types import is_number, type_name
from wap.features.cleaning.errors import Unknown
from wap.features.cleaning.sample import Cell, Sample, Series
from wap.features.cleaning.simulation import as_type

StatedLabels = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
MAX_ROWS = 1000  # each joins the sample that is searched
_KEYS = ("row", "label", "column", "value")
_FORM = "Give each label a row and a label, which is right or wrong. It may also have a column and a value."


@dataclass(frozen=True)
class Label:
    row: int  # counted from 1
    is_right: bool
    column: str | None = None  # None stands for the whole row
    value: str | None = field(default=None, repr=False)  # what a wrong cell should be


@dataclass(frozen=True)
class ColumnLabels:
    """The labels of one column, by the row's position in the sample."""

    right: frozenset[int] = frozenset()
    wrong: Mapping[int, Cell] = field(default_factory=dict, repr=False)  # with what was meant, or Unknown.VALUE


@dataclass(frozen=True)
class Labels:
    """The labels that fall in a sample."""

    columns: Mapping[str, ColumnLabels] = field(default_factory=dict)
    wrong_rows: frozenset[int] = frozenset()  # for which no label says which cell is wrong

    def of(self, name: str) -> ColumnLabels:
        return self.columns.get(name, ColumnLabels())

    @property
    def shows_errors(self) -> bool:
        return bool(self.wrong_rows) or any(each.wrong for each in self.columns.values())


def read_labels(stated: StatedLabels) -> list[Label]:
    """Reads labels from a CSV file, or from mappings with the same keys."""
    if isinstance(stated, Mapping) or not isinstance(stated, str | os.PathLike | Iterable):
        raise UsageError('Give the labels as a CSV file, or as a list such as [{"row": 7, "label": "right"}].')
    records = _lines(stated) if isinstance(stated, str | os.PathLike) else stated
    found: dict[tuple[int, str], Label] = {}
    for number, record in enumerate(records, 1):
        if (label := _label(f"Label {number}", record)) is None:
            continue
        if found.setdefault((label.row, (label.column or "").lower()), label) != label:
            raise UsageError(f"Label {number} contradicts an earlier one for row {label.row}. Take one of them out.")
    if not 0 < len({row for row, _ in found}) <= MAX_ROWS:
        raise UsageError(f"The labels must be for 1 to {MAX_ROWS:,} rows. {_FORM}")
    return list(found.values())


def _lines(path: str | os.PathLike[str]) -> Iterator[Mapping[str, Any]]:
    try:
        with Path(path).open(newline="", encoding="utf-8-sig") as file:
            yield from csv.DictReader(file)
    except (OSError, UnicodeError, csv.Error) as error:
        why = error.strerror if isinstance(error, OSError) else "it is no CSV file in UTF-8"
        raise UsageError(f"The labels in {os.fspath(path)} cannot be read: {why}. Name a CSV file.") from None


def _label(name: str, record: Any) -> Label | None:
    """Reads one record, or returns None for a blank one. A message quotes none of it, as it may be sensitive."""
    if not isinstance(record, Mapping) or not {*_KEYS[:2]} <= record.keys() <= {*_KEYS}:
        raise UsageError(f"{name} needs the keys row and label, and may have only column and value besides.")
    row, label, column, value = ("" if record.get(key) is None else str(record[key]) for key in _KEYS)
    row, label = row.strip(), label.strip().lower()
    if not (row or label or column or value):
        return None
    if not (row.isdecimal() and len(row) < 19 and int(row)):
        raise UsageError(f"{name} has no row number. Count the source's rows from 1, without its header.")
    if label not in ("right", "wrong"):
        raise UsageError(f"{name} is neither right nor wrong. {_FORM}")
    if value and (label == "right" or not column):
        raise UsageError(f"{name} has a value, which says what a wrong cell should be. Write wrong, and its column.")
    return Label(int(row), label == "right", column or None, value or None)


def labels_in(sample: Sample, labels: Sequence[Label]) -> Labels:
    """Places labels in a sample. A cell's own label counts before its row's."""
    positions = {place: position for position, place in enumerate(sample.places)} if labels else {}
    right: dict[str, set[int]] = defaultdict(set)
    wrong: dict[str, dict[int, Cell]] = defaultdict(dict)
    wrong_rows = set[int]()
    for label in (each for each in labels if each.row in positions):
        row, series = positions[label.row], _column(sample, label.column) if label.column else None
        if label.is_right:
            for name in [series.name] if series else sample.columns:
                right[name].add(row)
        elif series:
            wrong[series.name][row] = _meant(label, series, row)
        else:
            wrong_rows.add(row)
    columns = {name: ColumnLabels(frozenset(right[name] - {*wrong[name]}), wrong[name]) for name in {*right, *wrong}}
    return Labels(columns, frozenset(wrong_rows.difference(*wrong.values())))


def _column(sample: Sample, name: str) -> Series:
    if (found := next((each for each in sample.columns.values() if each.name.lower() == name.lower()), None)) is None:
        hint = did_you_mean(name, sample.columns) or " Name a column that is no list, map or struct."
        raise UsageError(f"A label names the column {name}, which wap cannot clean in this source.{hint}")
    return found


def _meant(label: Label, series: Series, row: int) -> Cell:
    if label.value is None:
        return Unknown.VALUE
    try:
        text, type_ = label.value, series.type
        meant = as_type(text, type_) if is_number(type_) else pa.scalar(text).cast(type_).as_py()
    except pa.ArrowException:
        meant = None
    if meant is None or meant == series.cells[row]:
        why = f"is no {type_name(series.type)}" if meant is None else "is the one that the cell has"
        raise UsageError(f"The value that a label gives for {series.name} in row {label.row} {why}. Mend the label.")
    return meant

"""The error profile: the kind and the place of each error."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from typing import Any

from wap.core.model.cells import as_text
from wap.core.model.report import HIDDEN
from wap.features.cleaning.sample import Cell, Sample, Uncast


class Kind(StrEnum):
    MISSING = "missing"
    DISGUISED = "disguised_missing"
    UNCAST = "uncast"
    MISPLACED = "misplaced"
    INTERVAL = "interval"
    OUTLIER = "outlier"
    DUPLICATE = "duplicate"
    TYPO = "typo"
    DEPENDENCY = "dependency"
    RIVAL = "rival"
    LABELLED = "labelled"


class Unknown(Enum):
    VALUE = "nothing tells what it should be"


@dataclass(frozen=True)
class Error:
    kind: Kind
    sure: bool = True  # otherwise it may be real, so it is reported and left alone
    meant: Cell = field(default=Unknown.VALUE, repr=False)  # what the other rows say that it should be
    by: tuple[str, ...] = ()  # the columns that say so


Errors = dict[int, Error]  # of one column, by the row's position in the sample


@dataclass(frozen=True)
class ErrorProfile:
    sample: Sample
    cells: Mapping[str, Errors]
    duplicates: Errors
    dependencies: Sequence[tuple[str, str]]  # a column, and one that follows from it

    def counts(self) -> list[dict[str, Any]]:
        found = Counter((each["kind"], each["column"], each["sure"]) for each in self.listed())
        ranked = sorted(found.items(), key=lambda item: (list(Kind).index(item[0][0]), -item[1]))
        return [{"kind": kind, "column": column, "sure": sure, "count": n} for (kind, column, sure), n in ranked]

    def listed(self) -> Iterator[dict[str, Any]]:
        """Yields each error as a record, in the order of the rows."""
        columns: list[tuple[str | None, Errors]] = [(None, self.duplicates), *self.cells.items()]
        for row, position in sorted((row, n) for n, (_, errors) in enumerate(columns) for row in errors):
            name, errors = columns[position]
            error, value = errors[row], None
            if name is not None:
                series = self.sample.columns[name]
                cell = series.cells[row]
                value = HIDDEN if series.hidden else as_text(cell.value if isinstance(cell, Uncast) else cell)
            place = {"row": self.sample.places[row], "column": name}
            yield {**place, "kind": error.kind.value, "sure": error.sure, "value": value, "by": list(error.by)}

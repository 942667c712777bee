"""What one step of a recipe did to one partition, as the ledger records it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self


@dataclass(frozen=True)
class StepStats:
    """Figures on the remaining rows and on the step's column. A sensitive or non-numeric column has only counts."""

    rows: int = 0
    missing: int | None = None  # null, or not readable as the column's type
    least: float | None = None
    mean: float | None = None
    most: float | None = None


@dataclass(frozen=True)
class Step:
    """What one operation did to one partition."""

    id: str
    op: str
    column: str | None
    changed: int  # rows that stay, with other values
    before: StepStats
    after: StepStats

    @property
    def removed(self) -> int:
        return self.before.rows - self.after.rows

    @property
    def touched(self) -> int:
        return self.changed + self.removed

    def without_figures(self) -> Self:
        """Returns a copy with only the counts, as for a sensitive column."""
        before, after = (StepStats(each.rows, each.missing) for each in (self.before, self.after))
        return replace(self, before=before, after=after)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "before": StepStats(**stored["before"]), "after": StepStats(**stored["after"])})

"""What people have decided of anomalies: that they only warn for a while, or that they were false alarms."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from wap.core.model.report import CheckResult, plain

Leniency = Mapping[tuple[str, str | None], float]  # a factor on the sensitivity of a kind of metric, in a column


@dataclass(frozen=True)
class Mute:
    column: str | None  # None for the whole table
    until: datetime
    by: str
    reason: str

    def to_json(self) -> dict[str, Any]:
        return dict(plain(vars(self)))

    def covers(self, columns: Sequence[str]) -> bool:
        return self.column is None or self.column.lower() in {name.lower() for name in columns}


def muted_columns(checks: Iterable[CheckResult]) -> list[str | None]:
    """Returns the columns that only a mute let pass. They stay out of the baseline, so holds resume when it expires."""
    return list(dict.fromkeys(check.column for check in checks if check.evidence.get("muted")))

"""The case of a partition that is held, or has not come."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Self

from wap.batch.partition import PartitionKey
from wap.verdict.report import CheckResult, plain

NO_BATCH = ""  # of an incident for data that has not come


@dataclass(frozen=True)
class Cause:
    kind: str
    column: str | None
    evidence: str
    against: tuple[str, ...] = ()  # what speaks against it; never a column's values
    confidence: float | None = None  # the chance that it is the cause, where that has been weighed

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "against": list(self.against)}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{**fields, "against": tuple(fields.get("against", ()))})


@dataclass(frozen=True)
class Incident:
    id: int
    table: str
    batch: str
    key: PartitionKey
    causes: tuple[Cause, ...]
    opened_at: datetime
    closed_at: datetime | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "batch": self.batch or None,
            "key": dict(self.key.parts),
            "causes": [cause.to_json() for cause in self.causes],
            "opened_at": plain(self.opened_at),
        }


def causes_of(checks: tuple[CheckResult, ...]) -> tuple[Cause, ...]:
    """In the order of the checks, which puts the shape of the data before its values, and rules before anomalies."""
    causes: dict[tuple[str, str | None], Cause] = {}
    for check in checks:
        if check.holds:
            kind = check.cause or "unknown"
            causes.setdefault((kind, check.column), Cause(kind, check.column, check.message))
    return tuple(causes.values())

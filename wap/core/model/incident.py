"""Incidents, which record partitions that are held or late, with their causes and feedback."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from wap.core.model.partition import PartitionKey
from wap.core.model.report import NAMED_KINDS, CheckResult, Kind, plain
from wap.core.model.timeline import place
from wap.core.model.words import clock

OUTSIDE = ("upstream", "code_change", "contract_change", "infrastructure")

NO_BATCH = ""  # of an incident for data that has not come
KINDS = (
    *("rows_lost", "segment_lost", "duplicates", "stale", "nulls", "default_value", "unit_change", "outliers", "shift"),
    *(
        "format_change",
        "swapped_columns",
        "misaligned",
        "renamed_column",
        "schema_change",
        "rule_violation",
        "late",
        "upstream",
    ),
    *("code_change", "contract_change", "infrastructure", "unknown"),
)

# In why an incident was closed, between the person and their reason.
DISCARDED, DISMISSED = " discarded it: ", " dismissed it: "


@dataclass(frozen=True)
class Cause:
    kind: str
    column: str | None
    evidence: str
    against: tuple[str, ...] = ()  # what speaks against it; never a column's values
    confidence: float | None = None  # the chance that it is the cause, where that has been weighed
    sent_as: str | None = None  # a renamed column's new name
    segment: str | None = None  # the category, one of whose values the evidence names

    @property
    def label(self) -> str:
        sure = "" if self.confidence is None else f" ({self.confidence:.0%})"
        return f"{self.kind}{f' in {self.column}' if self.column else ''}{sure}"

    def to_json(self) -> dict[str, Any]:
        fields = {**vars(self), "against": list(self.against)}
        return {name: value for name, value in fields.items() if value or name not in ("sent_as", "segment")}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{**fields, "against": tuple(fields.get("against", ()))})


@dataclass(frozen=True)
class Feedback:
    """A person's judgement of an incident."""

    by: str  # who gave the latest
    symptom: tuple[str, str | None]  # the kind of fault and the column that its data showed
    metrics: tuple[tuple[str, str | None], ...]  # the anomalies that held it, each with its column
    true_alarm: bool | None = None
    cause: str | None = None  # the kind that it proved to be
    alarm_by: str | None = None  # each point stays credited to the person who made it
    cause_by: str | None = None

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        points = {"alarm_by": fields.get("true_alarm"), "cause_by": fields.get("cause")}
        credits = {name: fields["by"] for name, point in points.items() if point is not None}  # for an older wap's
        lists = {"symptom": tuple(fields["symptom"]), "metrics": tuple(map(tuple, fields["metrics"]))}
        return cls(**{**credits, **fields, **lists})


@dataclass(frozen=True)
class Diagnosis:
    causes: tuple[Cause, ...]
    part_of: int | None = None  # the upstream incident that it follows from


@dataclass(frozen=True)
class Incident:
    id: int
    table: str
    batch: str
    key: PartitionKey
    causes: tuple[Cause, ...]
    opened_at: datetime
    closed_at: datetime | None = None
    closed_because: str | None = None
    part_of: int | None = None
    feedback: Feedback | None = None
    awaited: Mapping[str, Any] | None = None  # where it has no batch
    alarm: str | None = None  # shared by those that make one alert

    @property
    def is_stale(self) -> bool:
        """Whether the partition waits to be built again, as rows that it was made from were taken back."""
        return bool(self.awaited and self.awaited.get("stale"))

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "table": self.table,
            "batch": self.batch or None,
            "key": dict(self.key.parts),
            "causes": [cause.to_json() for cause in self.causes],
            "opened_at": plain(self.opened_at),
            "part_of": self.part_of,
        }


def causes_of(checks: tuple[CheckResult, ...]) -> tuple[Cause, ...]:
    """Returns the causes that the failed checks suggest, in their order: schema, then rules, then anomalies."""
    causes: dict[tuple[str, str | None], Cause] = {}
    for check in checks:
        if check.holds:
            kind = check.cause or "unknown"
            first = causes.setdefault((kind, check.column), Cause(kind, check.column, check.message))
            # No failing rows stand for a check of the whole partition, so its figures must not be lost.
            is_whole = check.kind is Kind.PYTHON or (check.kind in NAMED_KINDS and check.observed is not None)
            if is_whole and check.message not in first.evidence:
                causes[kind, check.column] = replace(first, evidence=f"{first.evidence}; {check.message}")
    return tuple(causes.values())


@dataclass(frozen=True)
class MissingData:
    """The data that an incident with no batch waits for."""

    key: PartitionKey  # empty where anything new would do
    due: datetime
    period: tuple[datetime, datetime] | None = None  # any partition from the first moment up to the second would do
    call: Mapping[str, Any] | None = None  # that was to bring it, and failed
    stale: bool = False  # it came, and must be built again, as rows that it was made from were taken back
    lost: bool = False  # the call had added its rows and its commit was overwritten, so no other addition will do

    @property
    def cause(self) -> Cause:
        what = f"{self.key} was" if self.key.parts else "new rows were"
        return Cause("late", None, f"{what} due by {clock(self.due)}, and nothing has been published", (), 0.9)

    def is_met_by(self, key: PartitionKey, paths: Sequence[str]) -> bool:
        """Tells whether a partition, whose rows came from `paths`, is the data that was missing."""
        if self.call and self.call["paths"] and not self.key.parts:
            return list(paths) == list(self.call["paths"])
        if self.period is None:
            return set(self.key.parts) <= set(key.parts)
        at, own = place(key), place(self.key).series
        return bool(at.moment and self.period[0] <= at.moment < self.period[1]) and set(own.parts) <= set(key.parts)

    def repeats(self, other: Self) -> bool:
        if self.call:
            return other.call is not None and all(self.call[name] == other.call[name] for name in ("batch", "paths"))
        return self.key == other.key and not other.stale and (other.call is not None or self.period == other.period)

    def to_json(self) -> dict[str, Any]:
        period = self.period and [at.isoformat() for at in self.period]
        flags = {"stale": self.stale, "lost": self.lost}
        return {"due": self.due.isoformat(), "period": period, "call": self.call, **flags}

    @classmethod
    def from_json(cls, key: PartitionKey, fields: Mapping[str, Any]) -> Self:
        ends = [datetime.fromisoformat(at) for at in fields["period"] or ()]
        period = (ends[0], ends[1]) if ends else None
        flags = bool(fields.get("stale")), bool(fields.get("lost"))
        return cls(key, datetime.fromisoformat(fields["due"]), period, fields.get("call"), *flags)

"""Check results, a partition's verdict, and the report on a batch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from enum import StrEnum
from typing import Any, Self

from wap.core.model.partition import PartitionKey, spell

HIDDEN = "[sensitive]"
DEFERRED = "deferred"  # in the evidence of a check that a budget left out: its id
CHECKS, COLUMNS = "_wap_checks", "_wap_columns"  # on a failing row: the checks that it fails, and their columns


class Kind(StrEnum):
    """What a check is about. Code tells checks apart by this, as a user's rule may have any name."""

    RULE = "rule"  # these two have names of their own; the others are named by their kind
    EXPECTATION = "expectation"
    KEY = "key"
    REFERENCES = "references"
    SUITE = "suite"  # one that has no expectations
    CONSTRAINT = "table constraint"
    ANOMALY = "anomaly"
    PROFILE = "profile"  # a budget has deferred it, and anomaly checks are off
    SCHEMA = "schema"
    CAST = "cast"
    SOURCE = "source"  # its columns have changed
    CUT_OFF = "cut_off"
    TOTALS = "totals"
    RECIPE = "recipe"
    PARTITION_VALUE = "partition_value"
    ROW_COUNT = "row_count"
    JOINING = "joining"  # the rows cannot be added to those in the table
    LATE_ROWS = "late_rows"
    RESENT = "resent_rows"
    OVERTAKEN = "newer_rows"  # a later append or merge has overtaken this replacement
    REPLACE_BY = "replace_by"
    KEY_SCOPE = "key_scope"
    FILES = "files"  # one of the table's is damaged
    CIRCUIT = "broken circuit"  # the rows are made from a partition that has an incident
    STALE_INPUT = "stale_input"  # the rows were made from upstream rows that have been taken back
    DOWNSTREAM = "downstream"  # the signals that a rollback has cost other tables
    ROLLBACK = "rollback"
    ADOPTION = "adoption"

    @classmethod
    def of_stored(cls, name: str, cause: str | None) -> "Kind":
        """Infers the kind of a result that was stored without one."""
        if name in _OWN_NAMES and (cause != "rule_violation" or name in (cls.KEY, cls.REFERENCES, cls.CONSTRAINT)):
            return cls(name)
        return cls.EXPECTATION if name.startswith(("expect_", "unexpected_rows")) else cls.RULE


_OWN_NAMES = set(Kind) - {Kind.RULE, Kind.EXPECTATION}
# To publish a partition that fails one of these would drop or change values, or would fail.
_NEVER_OVERRIDDEN = (Kind.CAST, Kind.PARTITION_VALUE, Kind.JOINING, Kind.FILES, Kind.CONSTRAINT, Kind.OVERTAKEN)


class Status(StrEnum):
    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"
    ERROR = "error"
    SKIPPED = "skipped"


class Verdict(StrEnum):
    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"


@dataclass(frozen=True, slots=True)
class FailingRow:
    checks: tuple[str, ...]
    row: Mapping[str, Any]
    origin: str | None = None  # the file and line, for a value that did not cast

    def to_json(self) -> dict[str, Any]:
        origin = {"origin": self.origin} if self.origin else {}
        return {"checks": list(self.checks), "row": plain(self.row), **origin}


@dataclass(frozen=True, slots=True)
class CheckResult:
    kind: Kind
    column: str | None
    status: Status
    message: str
    observed: Any = None
    unexpected: int | None = None
    cause: str | None = None  # the kind of fault that a failure suggests
    sample: tuple[FailingRow, ...] = ()
    evidence: Mapping[str, Any] = field(default_factory=dict)  # the figures behind an anomaly
    name: str = ""  # of a rule or an expectation

    @property
    def check(self) -> str:
        """The name under which people see it."""
        return self.name or self.kind.value

    @property
    def holds(self) -> bool:
        return self.status in (Status.FAIL, Status.ERROR)

    @property
    def is_of_intake(self) -> bool:
        """Whether it judges how the rows were taken in, as against the rows."""
        return self.kind in (Kind.SCHEMA, Kind.CAST, Kind.RECIPE)

    @property
    def deferred(self) -> str | None:
        return self.evidence.get(DEFERRED)

    @property
    def bars_override(self) -> bool:
        clashes_with_table = self.kind is Kind.SCHEMA and self.observed is not None
        return self.holds and (clashes_with_table or self.kind in _NEVER_OVERRIDDEN)

    def to_json(self) -> dict[str, Any]:
        fields = {
            "check": self.check,
            "kind": self.kind.value,
            "column": self.column,
            "status": self.status.value,
            "observed": plain(self.observed),
            "unexpected": self.unexpected,
            "message": self.message,
        }
        if self.cause:
            fields["cause"] = self.cause
        if self.evidence:
            fields["evidence"] = plain(self.evidence)
        if self.sample:
            fields["sample"] = [row.to_json() for row in self.sample]
        return fields

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        sample = tuple(FailingRow(tuple(r["checks"]), r["row"], r.get("origin")) for r in fields.get("sample", ()))
        rest = dict(fields)
        name = rest.pop("check")
        kind = Kind(rest["kind"]) if "kind" in rest else Kind.of_stored(name, rest.get("cause"))
        own = "" if kind in _OWN_NAMES else name
        return cls(**{**rest, "kind": kind, "name": own, "status": Status(rest["status"]), "sample": sample})


def verdict_of(checks: tuple[CheckResult, ...]) -> Verdict:
    statuses = {check.status for check in checks}
    if Status.FAIL in statuses or Status.ERROR in statuses:
        return Verdict.FAIL
    return Verdict.WARN if Status.WARN in statuses else Verdict.PASS


@dataclass(frozen=True)
class PartitionReport:
    key: PartitionKey
    rows: int
    checks: tuple[CheckResult, ...]
    quarantined: int = 0
    published: bool = False
    overridden_by: str | None = None
    superseded_by: str | None = None  # the newer batch whose rows are published instead
    repaired_in: str | None = None  # the batch in which its rows were published, once repaired
    adopted: bool = False
    discarded: bool = False
    complete: bool | None = None  # of a partition that rows are added to
    held_with: tuple[str, ...] = ()  # the tables of its group, or the partitions of its bundle, that hold it back
    bundle: str | None = None  # shared by the partitions that are published, held and rolled back together
    vacated: bool = False  # the batch has no rows for it, and only takes rows out

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.checks)

    @property
    def deferred(self) -> list[str]:
        """The ids of the checks that a budget has left until after publication."""
        return [id_ for check in self.checks if (id_ := check.deferred)]

    @property
    def held(self) -> bool:
        return bool(self.held_with) or (
            self.verdict is Verdict.FAIL and self.overridden_by is None and not (self.discarded or self.repaired_in)
        )

    def to_json(self) -> dict[str, Any]:
        names = ("quarantined", "overridden_by", "superseded_by", "repaired_in", "adopted", "discarded", "held_with")
        extras = {name: plain(getattr(self, name)) for name in names}
        return {
            "key": dict(self.key.parts),
            "rows": self.rows,
            "verdict": self.verdict.value,
            "published": self.published,
            **{name: value for name, value in extras.items() if value},
            **({} if self.complete is None else {"complete": self.complete}),
            "checks": [check.to_json() for check in self.checks],
        }


def as_bundled(partitions: Sequence[PartitionReport]) -> tuple[PartitionReport, ...]:
    """Gives each unpublished partition the fate of its bundle: left alone, discarded or held with another."""
    waiting = [each for each in partitions if each.bundle and not each.published]
    newer = {each.bundle: each.superseded_by for each in waiting if each.superseded_by}
    discarded = {each.bundle for each in waiting if each.discarded}
    held = {each.bundle: str(each.key) for each in reversed(waiting) if each.held}

    def told(each: PartitionReport) -> PartitionReport:
        if each.published or not each.bundle:
            return each
        if each.bundle in newer:
            return replace(each, superseded_by=newer[each.bundle])
        if each.bundle in discarded:
            return replace(each, discarded=True)
        return replace(each, held_with=(held[each.bundle],)) if each.bundle in held and not each.held else each

    return tuple(map(told, partitions))


@dataclass(frozen=True)
class Report:
    table: str
    batch: str | None  # None where nothing was stored
    partitions: tuple[PartitionReport, ...] = field(repr=False)
    trial: bool = False  # the rows are in the table whatever their verdict
    adds: bool = False  # the batch's rows join the table's, so a later batch does not answer its incidents
    rollback: bool = False  # each partition's first check tells what became of it

    @property
    def held(self) -> tuple[PartitionReport, ...]:
        return tuple(partition for partition in self.partitions if partition.held)

    @property
    def passed(self) -> bool:
        return not self.held

    def to_json(self) -> dict[str, Any]:
        return {"table": self.table, "batch": self.batch, "partitions": [p.to_json() for p in self.partitions]}

    def __str__(self) -> str:
        from wap.core.model.summary import summarise

        return summarise(self)


def plain(value: Any) -> Any:
    """A value as strict JSON can hold it, with no digit lost."""
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[str(value)]
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    return spell(value) if isinstance(value, date | Decimal) else str(value)

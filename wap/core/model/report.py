"""Check results, a partition's verdict, and the report on a batch with its summary for people."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from enum import StrEnum
from typing import Any, Self

from wap.core.model.partition import PartitionKey, spell
from wap.core.model.words import as_options, counted, shown
from wap.core.printable import printable

HIDDEN = "[sensitive]"
DEFERRED = "deferred"  # in the evidence of a check that a budget left out: its id
CHECKS, COLUMNS = "_wap_checks", "_wap_columns"  # on a failing row: the checks that it fails, and their columns
# Enough to see a pattern, and few enough for one screen.
_PARTITIONS, _CHECKS, _ROWS, _CELLS, _WARNINGS = 5, 4, 2, 6, 3


class Kind(StrEnum):
    """What a check is about. Code tells checks apart by this, as a user's rule may have any name."""

    RULE = "rule"  # these five have names of their own; the others are named by their kind
    EXPECTATION = "expectation"
    RECONCILE = "reconcile"
    FRESHNESS = "freshness"
    PYTHON = "python"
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
    ERASED = "erased"  # rows of erased keys were left out
    RECIPE = "recipe"
    PARTITION_VALUE = "partition_value"
    ROW_COUNT = "row_count"
    JOINING = "joining"  # the rows cannot be added to those in the table
    CHANGES = "change_feed"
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
    def of_stored(cls, stored: Mapping[str, Any]) -> "Kind":
        """Infers the kind of a result that was stored without one."""
        name = stored["check"]
        # Anomalies and a recipe's steps can have a rule's causes too, but only they have evidence.
        fails_as_rule = stored.get("cause") in ("rule_violation", "unknown") and not stored.get("evidence")
        if name in (cls.KEY, cls.REFERENCES, cls.CONSTRAINT, cls.CAST) or (name in _OWN_NAMES and not fails_as_rule):
            return cls(name)
        return cls.EXPECTATION if name.startswith(("expect_", "unexpected_rows")) else cls.RULE


NAMED_KINDS = {Kind.RULE, Kind.EXPECTATION, Kind.RECONCILE, Kind.FRESHNESS, Kind.PYTHON}
_OWN_NAMES = set(Kind) - NAMED_KINDS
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
    name: str = ""  # of one of the `NAMED_KINDS`

    @property
    def check(self) -> str:
        """The name under which people see it."""
        return self.name or self.kind.value

    @property
    def identity(self) -> tuple[Kind, str, str | None]:
        """What makes it the same check from one audit to the next."""
        return self.kind, self.name, self.column

    @property
    def holds(self) -> bool:
        return self.status in (Status.FAIL, Status.ERROR)

    @property
    def is_of_intake(self) -> bool:
        """Whether it judges how the rows were staged, and not the rows themselves."""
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
        kind = Kind(rest["kind"]) if "kind" in rest else Kind.of_stored(fields)
        own = "" if kind in _OWN_NAMES else name
        return cls(**{**rest, "kind": kind, "name": own, "status": Status(rest["status"]), "sample": sample})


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
    cause: str | None = field(default=None, compare=False)  # what most likely caused its anomalies, in words

    @property
    def verdict(self) -> Verdict:
        statuses = {check.status for check in self.checks}
        if Status.FAIL in statuses or Status.ERROR in statuses:
            return Verdict.FAIL
        return Verdict.WARN if Status.WARN in statuses else Verdict.PASS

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
    """Gives each unpublished partition the state of its bundle: superseded, discarded or held with another."""
    waiting = [each for each in partitions if each.bundle and not each.published]
    newer = {each.bundle: each.superseded_by for each in waiting if each.superseded_by}
    discarded = {each.bundle for each in waiting if each.discarded}
    held = {each.bundle: str(each.key) for each in reversed(waiting) if each.held}

    def with_fate(each: PartitionReport) -> PartitionReport:
        if each.published or not each.bundle:
            return each
        if each.bundle in newer:
            return replace(each, superseded_by=newer[each.bundle])
        if each.bundle in discarded:
            return replace(each, discarded=True)
        return replace(each, held_with=(held[each.bundle],)) if each.bundle in held and not each.held else each

    return tuple(map(with_fate, partitions))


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
        return _summary(self)


def plain(value: Any) -> Any:
    """Converts a value to one that strict JSON can hold, with no digit lost."""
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


def _summary(report: Report) -> str:
    """Returns the report as text: what was held, why, a few of the rows, and what to run next."""
    if report.rollback:
        undone = (f"{p.key} ({counted(p.rows, 'row')}): {p.checks[0].message}" for p in report.partitions)
        return "\n".join(map(printable, [f"{report.table}:", *undone, *_downstream(report)]))
    lines, word = [_headline(report)], "failed" if report.trial else "held"
    for partition in report.held[:_PARTITIONS]:
        lines += ["", *_held(partition, word.upper())]
    if rest := report.held[_PARTITIONS:]:
        keys = "; ".join(str(partition.key) for partition in rest[:_PARTITIONS])
        lines += ["", f"Also {word}: {keys}{f' and {len(rest) - _PARTITIONS} more' if rest[_PARTITIONS:] else ''}"]
    for section in (list(_warnings(report)), list(_next_steps(report))):
        lines += ["", *section] if section else []
    return "\n".join(map(printable, lines))


def _downstream(report: Report) -> Iterator[str]:
    by_table: dict[str, list[CheckResult]] = {}
    for check in (check for partition in report.partitions for check in partition.checks):
        if check.kind is Kind.DOWNSTREAM:
            by_table.setdefault(check.evidence["table"], []).append(check)
    for table, checks in by_table.items():
        signals = counted(sum(len(check.evidence["keys"]) for check in checks), "signal")
        yield f"{table} has lost {signals}, until its job builds them again" if checks[1:] else checks[0].message


def _headline(report: Report) -> str:
    if report.adds and not report.partitions:
        return f"{report.table}: the source has no new rows, so nothing changes"
    states = Counter("failed" if report.trial and p.held else _state(p) for p in report.partitions)
    tally = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items(), reverse=True))
    rows = counted(sum(partition.rows for partition in report.partitions), "row")
    quarantined = sum(partition.quarantined for partition in report.partitions)
    return (
        f"{report.table}{f', batch {report.batch}' if report.batch else ''}: "
        f"{rows} in {counted(len(report.partitions), 'partition')}: {tally}"
    ) + (f"; {counted(quarantined, 'row')} quarantined" if quarantined else "")


def _state(partition: PartitionReport) -> str:
    if partition.overridden_by:
        return f"published by {partition.overridden_by}'s override"
    if partition.repaired_in:
        return "published once repaired"
    if partition.discarded:
        return "discarded"
    if partition.adopted:
        return "adopted"
    if partition.held:
        return "failing now, but published earlier" if partition.published else "held"
    if partition.superseded_by:
        return f"left alone, as the newer batch {partition.superseded_by} has replaced them"
    if partition.vacated and partition.published:
        return "emptied" if partition.checks[0].observed == 0 else "with rows moved out"
    return "published" if partition.published else "passed"


def _held(partition: PartitionReport, word: str) -> Iterator[str]:
    yield f"{word} {partition.key} ({counted(partition.rows, 'row')})"
    if partition.held_with:
        yield f"  it passed, but is published only together with {' and '.join(partition.held_with)}"
    if partition.cause:
        yield f"  likely cause: {partition.cause}"
    reasons = [check for check in partition.checks if check.holds]
    for check in reasons[:_CHECKS]:
        yield f"  {check.check}{' could not run' if check.status == 'error' else ''}: {check.message}"
        yield from (f"      {_row(row, check)}" for row in check.sample[:_ROWS])
    if reasons[_CHECKS:]:
        yield f"  and {counted(len(reasons) - _CHECKS, 'more check')}"


def _row(failing: FailingRow, check: CheckResult) -> str:
    names = sorted(failing.row, key=lambda name: name not in check.message.split() and name != check.column)
    cells = ", ".join(f"{name}={shown(failing.row[name])}" for name in names[:_CELLS])
    return f"{failing.origin + ': ' if failing.origin else ''}{cells}{', ...' if names[_CELLS:] else ''}"


def _warnings(report: Report) -> Iterator[str]:
    seen: dict[object, list[tuple[PartitionReport, CheckResult]]] = {}
    for partition in report.partitions:
        for check in partition.checks:
            if check.status == "warn":
                seen.setdefault(check.identity, []).append((partition, check))
    # The contract's own checks come before anomalies, which nobody asked for by name.
    ranked = sorted(seen.values(), key=lambda found: (found[0][1].kind is Kind.ANOMALY, -len(found)))
    for (partition, check), *others in ranked[:_WARNINGS]:
        more = len({other.key for other, _ in others} - {partition.key})
        elsewhere = f" and {more:,} more" if more else ""
        yield f"WARN {partition.key}{elsewhere}: {check.check}: {check.message}"
    if ranked[_WARNINGS:]:
        yield f"     and {counted(len(ranked) - _WARNINGS, 'more kind')} of warning; --json has them all"


def _next_steps(report: Report) -> Iterator[str]:
    table = shlex.quote(report.table)
    unusual = next((p for p in report.held if any(c.holds and c.kind is Kind.ANOMALY for c in p.checks)), None)
    if report.trial and unusual:
        yield f"See what changed:  wap diff {table}{as_options(unusual.key)}"
        yield f"If it is right:    wap include {table}{as_options(unusual.key)} --by NAME --reason TEXT"
        yield f"And then:          wap shadow {table} --again"
    if report.batch is None:
        return
    if left := {id_ for partition in report.partitions if not partition.held for id_ in partition.deferred}:
        yield f"Run the rest:    wap settle {table}    ({counted(len(left), 'check')} left out for the budget)"
    batch = shlex.join([report.table, report.batch])
    if any(check.sample for partition in report.partitions for check in partition.checks):
        yield f"See the rows:    wap rows {batch}"
    if unusual:
        yield f"See the change:  wap diff {table} --batch {shlex.quote(report.batch)}{as_options(unusual.key)}"
    if any(_state(partition) == "passed" for partition in report.partitions):
        yield f"Publish:         wap publish {batch}"
    if failed := [partition for partition in report.held if not partition.held_with]:
        yield f"Try a repair:    wap repair {table} --dry-run"
        yield f"Send a fix:      wap run {table} SOURCE{', with only the held partitions' * report.adds}"
    if failed and report.adds:
        yield f"Give these up:   wap discard {batch} --by NAME --reason TEXT"
    if partition := next((p for p in failed if not any(check.bars_override for check in p.checks)), None):
        yield f"Publish anyway:  wap override {batch}{as_options(partition.key)} --by NAME --reason TEXT"
    if partition and unusual:
        yield "                 Add --one-off if it will not recur. If the change is here to stay, override the first"
        yield f"                 day of it that `wap incidents {table}` lists, then run: wap reaudit {table}"

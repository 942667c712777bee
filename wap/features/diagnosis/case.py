"""The facts about a held partition, and the suspicions and fixes that are derived from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa

from wap.core.contract.model import Contract
from wap.core.model.report import HIDDEN, CheckResult, Kind, Status
from wap.core.model.words import counted, shown
from wap.core.privacy.secrets import Secrets
from wap.core.profile.model import Form
from wap.core.sql.types import find_field
from wap.core.sql.user_sql import columns_read, parse_condition
from wap.features.diagnosis.drift import DriftScorer
from wap.features.diagnosis.sample import Sample, Values
from wap.recipe import Recipe

# What is taken off a suspicion's weight, by how the audit points at its column.
_BESIDE, _WARNED, _UNNAMED = 0.7, 2.5, 4.0
_SUGGESTED = 5.1  # a weight just above that of `unknown`
_MOST_SUSPECTS = 16  # columns
_FEWEST_ROWS, _FEWEST_NEIGHBOURS = 30, 6  # with less than both to go by, anything looks like a fault
Edit = Callable[[Sample], Sample]


@dataclass(frozen=True)
class Doubt:
    """A question that a sample cannot settle. All rows are tested, and any that meets the condition is an objection."""

    column: str
    condition: Callable[[str], str]  # makes SQL from the SQL for the column's value as it came
    objection: str


@dataclass(frozen=True)
class Fix:
    recipe: Recipe
    objection: str | None = None
    doubt: Doubt | None = None


@dataclass(frozen=True)
class Suspicion:
    """A fault that may have struck. It is tested by its `undo`, or by its `replay` if it destroys values."""

    kind: str
    column: str | None
    weight: float  # like a logarithm of odds: the more exactly a fault predicts the rows, the more it can weigh
    evidence: str
    against: tuple[str, ...] = ()
    fix: Fix | None = None
    other: str | None = None  # a second column that it accounts for
    undo: Edit | None = None  # takes it out of the held partition's sample
    replay: Edit | None = None  # puts it into a normal partition's
    segment: str | None = None  # the category, one of whose values it is confined to
    leaves_a_hold: bool = False  # its test left a finding unexplained that holds the partition
    explains_all: bool = False  # it is proven, and has left rows that could show anything

    @property
    def columns(self) -> set[str]:
        return {name for name in (self.column, self.other) if name}


@dataclass(frozen=True, eq=False)
class Case:
    checks: Sequence[CheckResult]
    contract: Contract
    schema: pa.Schema  # the batch's
    expected: pa.Schema  # the table's and the contract's
    hidden: frozenset[str]
    held: Sample | None  # None where it has no rows, or its rows can tell nothing
    neighbours: Sequence[Sample] = ()  # normal partitions, the nearest first
    past_repeats: Callable[[], bool] = lambda: False  # whether any partition on record has equal rows
    secrets: Secrets = field(default_factory=Secrets)
    focus: str | None = None  # the only column to suspect
    _scorers: dict[str, DriftScorer] = field(default_factory=dict)

    @property
    def sample(self) -> Sample:
        assert self.held is not None
        return self.held

    @property
    def can_compare(self) -> bool:
        rows = sum(each.rows for each in self.neighbours)
        return self.held is not None and (rows >= _FEWEST_ROWS or len(self.neighbours) >= _FEWEST_NEIGHBOURS)

    def about(self, name: str) -> "Case":
        return replace(self, focus=name)

    def having(self, *names: str) -> list[Sample]:
        return [each for each in self.neighbours if all(name in each.names for name in names)]

    def scorer(self, name: str) -> DriftScorer:
        if name not in self._scorers:
            self._scorers[name] = DriftScorer([each[name] for each in self.having(name)])
        return self._scorers[name]

    @cached_property
    def comparable(self) -> list[str]:
        """The columns that the neighbours have too, in the same type."""
        return [
            name
            for name in self.sample.names
            if (others := self.having(name))
            and all(each.table.field(name).type == self.schema.field(name).type for each in others)
        ]

    @cached_property
    def discounts(self) -> Mapping[str, float]:
        return discounts_of(self.checks, self.contract, self.schema)

    @cached_property
    def suspects(self) -> list[str]:
        """The comparable columns that the audit points at."""
        return [name for name in self.discounts if name in self.comparable and self.focus in (None, name)]

    def suspect_columns(self, *forms: Form) -> list[tuple[str, Values, DriftScorer]]:
        """Returns the name, the held values and the scorer of each suspect, or of those that have one of `forms`."""
        return [(n, self.sample[n], self.scorer(n)) for n in self.suspects if not forms or self.sample[n].form in forms]

    def is_held_for(self, name: str) -> bool:
        return self.discounts.get(name, _UNNAMED) < _WARNED

    def at_least_likely(self, weight: float, kind: str, name: str) -> float:
        """Raises a weight where the audit, which has a longer history to go by, holds the column for that fault."""
        agrees = any(c.holds and c.kind is Kind.ANOMALY and (c.cause, c.column) == (kind, name) for c in self.checks)
        return max(weight, _SUGGESTED) if agrees else weight

    def discount(self, *metrics: str) -> float:
        """Returns what is taken off a suspicion of whole rows, which anomalies in these metrics would bear out."""
        found = [check for check in self.checks if check.evidence.get("metric") in metrics]
        return min((0 if check.holds else _WARNED for check in found), default=_UNNAMED)

    def show(self, name: str, value: object) -> str:
        if name in self.hidden or self.secrets.is_stray(name, value):
            return HIDDEN
        return f"{value:,.12g}" if isinstance(value, float) else shown(value)

    @property
    def nearby(self) -> str:
        return counted(len(self.neighbours), "nearby partition")


def discounts_of(checks: Sequence[CheckResult], contract: Contract, schema: pa.Schema) -> dict[str, float]:
    """Returns the discount of each column that the audit points at, the lowest first."""
    named: list[tuple[float, str]] = []
    for check in checks:
        if check.status in (Status.FAIL, Status.WARN):
            discount, names = 0 if check.holds else _WARNED, [check.column]
            if check.kind is Kind.RULE and (rule := contract.rules.get(check.name)) and not rule.is_aggregate:
                names = [*columns_read(parse_condition(rule.check))]
            if other := check.evidence.get("other_column") or check.evidence.get("given"):
                discount, names = discount + _BESIDE, [*names, other]
            named += [(discount, found.name) for name in names if name and (found := find_field(schema, name))]
    discounts: dict[str, float] = {}
    for discount, name in sorted(named, key=lambda pair: pair[0]):
        if len(discounts) < _MOST_SUSPECTS:
            discounts.setdefault(name, discount)
    return discounts


def like_held(case: Case, name: str, *, in_order: bool) -> Edit:
    """Returns the replay of a fault that is known only by its result, which is the held values of one column."""
    return lambda sample: sample.with_values_of(case.sample, name, in_order=in_order)


def saturating(distance: float) -> float:
    """Maps a distance to the range 0 to 1. It gives a half where the distance is no longer in line."""
    return distance**2 / (distance**2 + 9)

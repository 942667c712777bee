"""Presents a profile to people, and compares two profiles."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from wap.core.model.partition import PartitionKey
from wap.core.model.report import plain
from wap.core.profile.build import masked_column
from wap.core.profile.distances import distances
from wap.core.profile.forest import Isolation
from wap.core.profile.metrics import Metric
from wap.core.profile.model import DECILES, ColumnProfile, Form, Profile
from wap.core.profile.relations import is_strong

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LOGGED = ("magnitude", "spread", "step")
_RELATION_MOVED = 0.2


@dataclass(frozen=True)
class ProfileView:
    table: str
    key: PartitionKey
    batch: str
    profile: Profile
    isolation: Isolation | None = None

    def without(self, is_sensitive: Callable[[str], bool]) -> "ProfileView":
        """Returns the view with sensitive columns masked. A column may have been marked since it was profiled."""
        columns = {name: masked_column(c) if is_sensitive(name) else c for name, c in self.profile.columns.items()}
        return replace(self, profile=replace(self.profile, columns=columns))

    @property
    def columns(self) -> dict[str, dict[str, Any]]:
        return {name: _readable(column) for name, column in self.profile.columns.items()}

    @property
    def relations(self) -> dict[Metric, float]:
        shown = {name for name, column in self.profile.columns.items() if column.digest}
        return {Metric(kind, (a, b)): value for kind, a, b, value in self.profile.relations if {a, b} <= shown}

    @property
    def strong_relations(self) -> dict[Metric, float]:
        strong = {Metric(kind, (a, b)) for kind, a, b in self.profile.relations.where(is_strong)}
        return {metric: value for metric, value in self.relations.items() if metric in strong}

    @property
    def heading(self) -> dict[str, Any]:
        counts = {"rows": self.profile.rows, "sampled": self.profile.sampled, "repeats": self.profile.repeats}
        return {"key": dict(self.key.parts), "batch": self.batch, **counts}

    def to_json(self) -> dict[str, Any]:
        return {
            "table": self.table,
            **self.heading,
            "columns": plain(self.columns),
            "relations": [{"kind": m.kind, "columns": m.columns, "value": v} for m, v in self.strong_relations.items()],
            "isolation": self.isolation and asdict(self.isolation),
        }


@dataclass(frozen=True)
class ColumnChange:
    name: str
    stats: Mapping[str, tuple[Any, Any]]  # those that differ, before and after; None where there is none
    distances: Mapping[str, float]


@dataclass(frozen=True)
class Difference:
    before: ProfileView
    after: ProfileView

    @property
    def columns(self) -> list[ColumnChange]:
        """The columns that differ, with the largest change first."""
        old, new, changes = self.before.columns, self.after.columns, []
        for name in {**old, **new}:
            one, other = old.get(name, {}), new.get(name, {})
            stats = {s: (one.get(s), other.get(s)) for s in {**one, **other} if one.get(s) != other.get(s)}
            profiles = [view.profile.columns[name] for view in (self.before, self.after) if one and other]
            apart = distances(*profiles) if profiles and profiles[0].form is profiles[1].form else {}
            if stats or any(apart.values()):
                changes.append(ColumnChange(name, stats, apart))
        return sorted(changes, key=_distance, reverse=True)

    @property
    def relations(self) -> dict[Metric, tuple[float, float]]:
        old, new = self.before.relations, self.after.relations
        strong = (m for m in {**self.before.strong_relations, **self.after.strong_relations} if m in old and m in new)
        return {m: (old[m], new[m]) for m in strong if abs(old[m] - new[m]) >= _RELATION_MOVED}

    def to_json(self) -> dict[str, Any]:
        return {
            "table": self.after.table,
            "before": self.before.heading,
            "after": self.after.heading,
            "columns": [{"column": c.name, "stats": plain(c.stats), "distances": c.distances} for c in self.columns],
            "relations": [{"kind": m.kind, "columns": m.columns, "values": v} for m, v in self.relations.items()],
        }


def _distance(change: ColumnChange) -> float:
    if "form" in change.stats:
        return math.inf
    before, after = change.stats.get("nulls", (0, 0))
    return float(change.distances.get("jensen_shannon", 0) + abs(after - before))


def _readable(column: ColumnProfile) -> dict[str, Any]:
    stats: dict[str, Any] = {"form": column.form.value, **column.stats}
    stats |= {name: float(f"{math.exp(stats[name]):.5g}") for name in _LOGGED if name in stats}
    if column.form is Form.TIME:
        stats |= {name: _moment(stats[name]) for name in ("min", *DECILES, "max") if name in stats}
    return stats


def _moment(seconds: float) -> datetime | float:
    try:
        return _EPOCH + timedelta(seconds=seconds)
    except OverflowError:
        return seconds

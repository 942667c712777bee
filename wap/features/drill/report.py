"""The results of a drill."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from wap.core.model.incident import Cause
from wap.core.model.partition import PartitionKey
from wap.core.profile.columns import form_of
from wap.core.profile.model import Form
from wap.features.diagnosis.sample import Sample
from wap.features.drill.faults import FAULTS, UNTUNED, Fault
from wap.recipe import Recipe

COUNTS = ("tried", "caught", "named", "repaired", "wrong")


@dataclass(frozen=True)
class Exercise:
    fault: Fault
    key: PartitionKey
    columns: tuple[str, ...]
    cause: Cause | None = None  # None where the partition passed
    recipe: Recipe | None = None  # the remedy that has no objection
    wrong: bool = False  # the recipe gives a row that the real partition lacks

    @property
    def outcome(self) -> dict[str, bool]:
        cause = self.cause
        named = bool(cause and cause.kind == self.fault.cause and (not self.columns or cause.column in self.columns))
        repaired = bool(self.recipe) and not self.wrong
        return {"tried": True, "caught": bool(cause), "named": named, "repaired": repaired, "wrong": self.wrong}

    def to_json(self) -> dict[str, Any]:
        made = {"fault": self.fault.name, "key": dict(self.key.parts), "columns": list(self.columns)}
        found = {"cause": self.cause and self.cause.to_json(), "recipe": self.recipe and self.recipe.to_json()}
        return made | found | {name: value for name, value in self.outcome.items() if name != "tried"}


@dataclass(frozen=True)
class Drill:
    table: str
    seed: int
    partitions: tuple[PartitionKey, ...]
    held_anyway: tuple[PartitionKey, ...]  # with no fault, so none was put into them
    exercises: tuple[Exercise, ...] = field(repr=False)
    is_learning: bool = False  # the table has too little history for most anomalies to hold a partition

    @property
    def by_fault(self) -> dict[str, dict[str, int]]:
        return {fault.name: _counts([each for each in self.exercises if each.fault is fault]) for fault in FAULTS}

    @property
    def total(self) -> dict[str, int]:
        return _counts(self.exercises)

    @property
    def untuned(self) -> dict[str, int]:
        """The counts for the faults that wap was not tuned on, which best foretell how it does on a new one."""
        return _counts([each for each in self.exercises if each.fault in UNTUNED])

    def to_json(self) -> dict[str, Any]:
        return {
            "table": self.table,
            "seed": self.seed,
            "partitions": [dict(key.parts) for key in self.partitions],
            "held_anyway": [dict(key.parts) for key in self.held_anyway],
            "learning": self.is_learning,
            "faults": [{"fault": name, **counts} for name, counts in self.by_fault.items()],
            "total": self.total,
            "untuned": self.untuned,
            "exercises": [each.to_json() for each in self.exercises],
        }


def _counts(exercises: Sequence[Exercise]) -> dict[str, int]:
    return {name: sum(each.outcome[name] for each in exercises) for name in COUNTS}


def has_strange_rows(repaired: pa.Table, real: pa.Table) -> bool:
    """Tells whether it has a row that the real ones lack, or more copies of one. Floats count to seven digits."""
    fields = [field for field in real.schema if form_of(field.type) is not Form.OTHER]
    rough = pa.schema([each.with_type(pa.float32()) if pa.types.is_floating(each.type) else each for each in fields])
    (own, copies), (known, allowed) = (
        Sample(PartitionKey(), len(rows), rows.select(rough.names).cast(rough)).distinct_rows
        for rows in (repaired, real)
    )
    places = known.searchsorted(own).clip(max=len(known) - 1)
    return bool(np.any((known[places] != own) | (copies > allowed[places])))

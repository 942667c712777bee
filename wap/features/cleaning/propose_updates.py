"""Proposes new limits and values for the assertions that the data has moved past. A few stray values move none."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import ROUND_CEILING
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types as kinds

from wap.core.errors import UsageError
from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import in_time_order
from wap.core.model.words import listed
from wap.core.sql.types import is_number
from wap.core.sql.values import python_values
from wap.features.onboarding.suggest.expectations import rounded
from wap.features.recipes.stated import Stated, stated_by
from wap.gate.audit.runner import scanner_of
from wap.gate.audit.sampling import samples_of
from wap.gate.context import TableContext
from wap.gate.write.intake import raw_contents
from wap.gate.write.write import batch_contents
from wap.recipe.bounds import BREACHES

_MOVED, _NEW_VALUE = 0.05, 0.01  # of a column's values; fewer are errors
_FEWEST = 5  # rows
_TAIL = (0.8, 0.98)  # the ranks between which a tail's length is measured, clear of the strays
_MOST_VALUES = 20  # new ones; a column with more is no set
_RECENT_BATCHES = 50  # batches, among which the last with rows of its own is looked for


@dataclass(frozen=True)
class Update:
    column: str
    assertion: str  # a limit's name, or "values"
    stated: Any
    proposed: Any  # the new limit, or the values to add
    outside: float  # the share of values that break it
    still_outside: float

    def __str__(self) -> str:
        if self.assertion == "values":
            change = f"allow {listed(self.proposed)} too"
        else:
            side = "lower" if self.assertion in ("least", "above") else "upper"
            change = f"move the {side} limit from {self.stated:,} to {self.proposed:,}"
        return f"{self.column}: {change}. {self.outside:.1%} of its values fail now, and {self.still_outside:.1%} would"


def _updates(name: str, values: pa.ChunkedArray, stated: Stated) -> Iterator[Update]:
    present = values.drop_null()
    if is_number(values.type):
        numbers = present.cast(pa.float64(), safe=False).to_numpy()
        yield from _limits(name, numbers[np.isfinite(numbers)], stated)
    elif kinds.is_string(values.type) and stated.values and len(present):
        unknown = Counter(each for each in present.to_pylist() if each not in stated.values)
        new = {each: n for each, n in sorted(unknown.items()) if n >= max(_FEWEST, _NEW_VALUE * len(present))}
        if 0 < len(new) <= _MOST_VALUES:
            outside, added = unknown.total() / len(present), sum(new.values()) / len(present)
            yield Update(name, "values", sorted(stated.values), [*new], outside, outside - added)


def _limits(name: str, numbers: Any, stated: Stated) -> Iterator[Update]:
    for limit, bound in stated.advised.items():
        breaks, sign = BREACHES[limit][1], -1 if limit in ("least", "above") else 1
        if (outside := int(np.sum(breaks(numbers, bound)))) >= max(_FEWEST, _MOVED * len(numbers)):
            inner, outer = np.quantile(sign * numbers, _TAIL)
            proposed = sign * rounded(float(2 * outer - inner), ROUND_CEILING)
            still = float(np.mean(breaks(numbers, proposed)))
            if still < outside / len(numbers):
                yield Update(name, limit, bound, proposed, outside / len(numbers), still)


@dataclass(frozen=True)
class Updates:
    batch: str
    key: PartitionKey
    found: tuple[Update, ...]

    def to_json(self) -> dict[str, Any]:
        return {"batch": self.batch, "key": dict(self.key.parts), "updates": list(map(vars, self.found))}


def proposed_updates(ctx: TableContext) -> Updates:
    """Judges by the latest partition as it was sent, held or not. The standing recipe would hide what has moved."""
    recent = ctx.ledger.batches.recent(_RECENT_BATCHES)
    sent = next((each for each in recent if each.provenance.shape and each.rows and not each.expired), None)
    raw = raw_contents(batch_contents(ctx, sent)) if sent else None
    if not (sent and raw and raw.staged.files):
        raise UsageError(f"{ctx.name} has no staged rows to go by. Send some: wap write {ctx.name} SOURCE")
    key, stated = in_time_order(raw.staged.files)[-1], stated_by(ctx.resolved)
    scanner = scanner_of(ctx, raw.staged, datetime.now(UTC), {})
    ((_, sample),) = samples_of(scanner, [key], raw.folder)
    names = (name for name in sample.column_names if name.lower() in stated and name not in scanner.scope.hidden)
    names = (name for name in names if not scanner.scope.secrets.is_tainted(name, python_values(sample[name])))
    return Updates(sent.id, key, tuple(u for name in names for u in _updates(name, sample[name], stated[name.lower()])))

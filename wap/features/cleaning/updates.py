"""New limits and values for the assertions that the data has moved past. A few strays move none."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_CEILING
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types as kinds

from wap.core.model.words import listed
from wap.core.sql.types import is_number
from wap.features.onboarding.suggest.expectations import rounded
from wap.features.recipes.stated import Stated
from wap.recipe.bounds import BREACHES

_MOVED, _NEW_VALUE = 0.05, 0.01  # of a column's values; fewer are errors
_FEWEST = 5  # rows
_TAIL = (0.8, 0.98)  # the ranks between which a tail's length is measured, clear of the strays
_MOST_VALUES = 20  # new ones; a column with more is no set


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


def updates(name: str, values: pa.ChunkedArray, stated: Stated) -> Iterator[Update]:
    present = values.drop_null()
    if is_number(values.type):
        numbers = present.cast(pa.float64(), safe=False).to_numpy()
        yield from _limits(name, numbers[np.isfinite(numbers)], stated)
    elif kinds.is_string(values.type) and stated.values and len(present):
        unknown = Counter(each for each in present.to_pylist() if each not in stated.values)
        new = {each: n for each, n in sorted(unknown.items()) if n >= max(_FEWEST, _NEW_VALUE * len(present))}
        if 0 < len(new) <= _MOST_VALUES:
            outside = unknown.total() / len(present)
            yield Update(
                name, "values", sorted(stated.values), [*new], outside, outside - sum(new.values()) / len(present)
            )


def _limits(name: str, numbers: Any, stated: Stated) -> Iterator[Update]:
    for limit, bound in stated.advised.items():
        breaks, sign = BREACHES[limit][1], -1 if limit in ("least", "above") else 1
        if (outside := int(np.sum(breaks(numbers, bound)))) >= max(_FEWEST, _MOVED * len(numbers)):
            inner, outer = np.quantile(sign * numbers, _TAIL)
            edge = float(2 * outer - inner)
            proposed = sign * rounded(edge, ROUND_CEILING)
            still = float(np.mean(breaks(numbers, proposed)))
            if still < outside / len(numbers):
                yield Update(name, limit, bound, proposed, outside / len(numbers), still)

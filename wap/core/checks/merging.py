"""Merges a metric's states over two parts of a partition into its value over the whole."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wap.core.checks.model import Aggregate
    from wap.core.checks.scope import Column

State = tuple[Any, ...]
_EXACT = Context(prec=80)  # Python would round a sum to 28 digits


@dataclass(frozen=True)
class Fold:
    """Merges a metric by adding up the states of the parts."""

    add: Callable[[State, State], State]
    parts: tuple["Aggregate", ...] = ()  # their values make the state; by default, the metric's own value does
    value: Callable[[State], Any] = itemgetter(0)


@dataclass(frozen=True)
class Repeats:
    """Merges a count of repeats. If a partition has none, any new ones lie within the range of the new values."""

    columns: tuple["Column", ...]
    where: str
    among: Callable[[str], "Aggregate"]  # the same metric, over the rows that meet a further condition


def _fold_of(combine: Callable[[Any, Any], Any]) -> Fold:
    def add(one: State, other: State) -> State:
        return other if one[0] is None else one if other[0] is None else (combine(one[0], other[0]),)

    return Fold(add)


def _nan_last(value: Any) -> tuple[bool, Any]:
    return value != value, value


SUM = _fold_of(lambda a, b: _EXACT.add(a, b) if isinstance(a, Decimal) else a + b)
EXTREMES = {"min": _fold_of(partial(min, key=_nan_last)), "max": _fold_of(partial(max, key=_nan_last))}


def pooled(one: State, other: State) -> State:
    """Merges two states: the count of values, and the count, mean and deviation of the finite ones (Chan et al.)."""
    (_, n, mean, deviation), (_, m, other_mean, other_deviation) = one, other
    if not (n and m):
        return one[0] + other[0], *(one if n else other)[1:]
    step, spreads = other_mean - mean, ((deviation or 0) * math.sqrt(n - 1), (other_deviation or 0) * math.sqrt(m - 1))
    spread = math.hypot(*spreads, step * math.sqrt(n * m / (n + m)))
    return one[0] + other[0], n + m, mean + step * m / (n + m), spread / math.sqrt(n + m - 1)


def pooled_deviation(state: State) -> float | None:
    values, finite, _, deviation = state
    return None if finite < 2 else deviation if values == finite else math.nan

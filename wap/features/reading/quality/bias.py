"""Measures how far an answer moves with its doubtful rows left out, or its missing values filled in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa
from sqlglot import exp

from wap.features.reading.quality.flattening import conjuncts
from wap.features.reading.quality.tracing import Trace

_MOST_SHIFTS = 20  # of an alert, the largest
_RISING = {"sum", "avg", "mean", "min", "max", "median", "percentile", "round", "floor", "ceil", "sqrt"}
_THRESHOLDS = (exp.GT, exp.GTE, exp.LT, exp.LTE)
Group = tuple[str, ...]


@dataclass(frozen=True)
class Shift:
    """The change in one figure of the answer."""

    group: Mapping[str, Any]  # the row's other columns
    column: str
    answer: Any
    without: Any  # the figure without the doubtful rows; None too where its row then leaves the answer
    low: Any = None  # with the missing values at the lowest and at the highest that was seen
    high: Any = None

    @property
    def size(self) -> float:
        """The largest change, as a share of the answer."""
        others = [self.without, *(bound for bound in (self.low, self.high) if bound is not None)]
        if not all(isinstance(each, int | float | Decimal) for each in (self.answer, *others)):
            return float(any(each != self.answer for each in others))
        size = max(abs(float(each) - float(self.answer)) for each in others) / (abs(float(self.answer)) or 1)
        return size if size == size else 1  # NaN


def figures(trace: Trace) -> list[int]:
    """Returns the positions of the answer's columns that aggregate rows. The others name their group."""

    def sums_up(value: exp.Expr) -> bool:
        inner = (each for column in value.find_all(exp.Column) for each in trace.values_of(column))
        return bool(value.find(exp.AggFunc)) or any(map(sums_up, inner))

    return [position for position, values in enumerate(trace.outputs) if any(map(sums_up, values))]


def bounded(trace: Trace, table: str, column: str) -> list[int]:
    """Returns the positions of the figures that only rise, or only fall, as any value of the column rises."""

    def reads(node: exp.Expr) -> bool:
        return any((trace.table_of(use.table), use.name) == (table, column) for use in trace.uses([node]))

    def follows(value: exp.Expr) -> bool:
        if isinstance(value, exp.Column):
            return all(map(follows, inner)) if len(inner := trace.values_of(value)) == 1 else not inner
        parts = list(value.iter_expressions())
        if len(moving := [part for part in parts if reads(part)]) != 1:
            return False
        if isinstance(value, exp.Mul | exp.Div):
            constant = not any(part.find(exp.Column) for part in parts if part is not moving[0])
            return constant and (isinstance(value, exp.Mul) or moving[0] is value.this) and follows(moving[0])
        if isinstance(value, exp.Anonymous | exp.AnonymousAggFunc):
            return value.name.lower() in _RISING and moving[0] is parts[0] and follows(moving[0])
        is_cast = isinstance(value, exp.Cast) and value.to.is_type(*exp.DataType.NUMERIC_TYPES)
        return (is_cast or isinstance(value, exp.Paren | exp.Add | exp.Sub | exp.Neg)) and follows(moving[0])

    outputs = {n: values[0] for n, values in enumerate(trace.outputs) if len(values) == 1 and n in figures(trace)}
    if not (steering := [part for part in trace.steering if reads(part)]):
        return [n for n, value in outputs.items() if reads(value) and follows(value)]
    # A count of the rows past one threshold.
    tests = [each for each in conjuncts(steering[0]) if reads(each)] if isinstance(steering[0], exp.Where) else []
    if len(trace.selects) > 1 or len(steering) > 1 or len(tests) != 1 or not isinstance(tests[0], _THRESHOLDS):
        return []
    is_plain = isinstance(tests[0].this, exp.Column) and not tests[0].expression.find(exp.Column)
    return [n for n, value in outputs.items() if is_plain and value.sql().lower() == "count(*)"]


def shifts(
    answer: pa.Table, places: Sequence[int], without: pa.Table, filled: Sequence[pa.Table], bounds: Sequence[int]
) -> list[Shift]:
    """Returns the largest shifts of the figures at `places`."""
    # `filled` are the answers with the lowest and with the highest value, and `bounds` the figures that they bound.
    others = [n for n in range(answer.num_columns) if n not in places]

    def by_group(result: pa.Table) -> dict[Group, tuple[Any, ...]]:
        rows = list(zip(*(column.to_pylist() for column in result.columns), strict=True))
        found = {tuple(repr(row[n]) for n in others): row for row in rows}
        return found if len(found) == len(rows) else {}  # its rows cannot be told apart

    rest, ends, found = by_group(without), [by_group(each) for each in filled], []
    for group, row in by_group(answer).items():
        for n in places if rest or not len(without) else ():
            limits = [each[group][n] for each in ends if n in bounds and group in each and each[group][n] is not None]
            low, high = (min(limits), max(limits)) if len(limits) == 2 else (None, None)
            named = {answer.column_names[other]: row[other] for other in others}
            remaining = rest[group][n] if group in rest else None
            found.append(Shift(named, answer.column_names[n], row[n], remaining, low, high))
    return sorted(found, key=lambda shift: -shift.size)[:_MOST_SHIFTS]

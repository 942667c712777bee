"""Expectations about a column, or the row count, of the partition as a whole."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds
from pydantic import BaseModel

from wap.core.checks.expectations.domain import Bounds, Domain, as_set_of, as_value_of, comparable
from wap.core.checks.merging import SUM
from wap.core.checks.metrics import COUNT, VALUE, at_rank, count, deviation, extreme, frequencies, when
from wap.core.checks.model import Aggregate, Check, Outcome
from wap.core.checks.scope import Column
from wap.core.contract.model import Share
from wap.core.errors import CheckError
from wap.core.model.report import HIDDEN
from wap.core.model.words import counted, listed, shown
from wap.core.sql.text import is_in, literal
from wap.core.sql.types import TIMESTAMP, is_number, is_time

_STABLE_DIGITS = 12  # past these, a sum of doubles depends on the order in which an engine met the rows
_DECIMAL_MEAN_PLACES = 4  # Spark's mean of a decimal has this many more places than the column
_SAFELY_SUMMED_DIGITS = 28  # a sum of wider decimals may overflow, which only the engine can tell
_TIES_SHOWN = 20
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_QUANTILE_SLACK, _QUANTILE_SLACK_AT_ZERO = 1e-4, 1e-8  # Great Expectations lets a quantile miss a bound by this much


@dataclass(frozen=True)
class Statistic:
    name: str
    metrics: Sequence[Aggregate]
    combine: Callable[..., Any] = lambda value: value
    of_values: bool = True  # it is in the column's own units, so it could give a sensitive value away


def _between(statistic_of: Callable[[Domain, Column], Statistic]) -> Callable[..., Check]:
    """Makes the expectation that a statistic of a column lies between two bounds."""

    def build(
        on: Domain,
        column: str,
        min_value: Any = None,
        max_value: Any = None,
        strict_min: bool = False,
        strict_max: bool = False,
    ) -> Check:
        subject = on.column(column)
        statistic = statistic_of(on, subject)
        units = replace(subject, type=_units(subject, min_value, max_value) if statistic.of_values else pa.float64())
        bounds = Bounds(min_value, max_value, strict_min, strict_max).of(units)

        def judge(*values: Any) -> Outcome:
            value = as_value_of(units, statistic.combine(*values))
            if isinstance(value, datetime) and kinds.is_date(units.type):
                value = value.astimezone(UTC).date() if value.tzinfo else value.date()
            if value is None or value != value:
                why = "it has no values to judge" if value is None else "a value is NaN"
                return Outcome(False, f"{subject.name} has no {statistic.name}, as {why}; expected {bounds}")
            observed = float(value) if isinstance(value, Decimal) else value
            observed = subject.masked(observed) if statistic.of_values else observed
            message = f"the {statistic.name} of {subject.name} is {shown(observed)}; expected {bounds}"
            return Outcome(bounds.contain(value), message, observed)

        return on.whole(subject, statistic.metrics, judge)

    return build


def _units(column: Column, *bounds: Any) -> pa.DataType:
    """Returns the type to compare in. With times for bounds, text is a time; with days, a time counts as its day."""
    texts = [bound for bound in bounds if isinstance(bound, str)]
    if not texts or not (kinds.is_string(column.type) or kinds.is_timestamp(column.type)):
        return column.type
    return pa.date32() if all(map(_DAY.fullmatch, texts)) else TIMESTAMP


def _stable(value: Any) -> Any:
    if not isinstance(value, float) or not math.isfinite(value) or value.is_integer():
        return value
    return float(f"{value:.{_STABLE_DIGITS}g}")


def _distinct_values(on: Domain, column: Column) -> str:
    return frequencies(on.scope, [column], on.values_in(column))


def _extreme(name: str, on: Domain, column: Column) -> Statistic:
    if is_number(column.type) or is_time(column.type):
        return Statistic(name, [extreme(name[:3], when(on.where, column.sql))])
    return Statistic(name, [extreme(name[:3], VALUE, _distinct_values(on, column))])


def _total(on: Domain, column: Column) -> Aggregate:
    exact = kinds.is_decimal(column.type)
    merges = None if exact and column.type.precision > _SAFELY_SUMMED_DIGITS else SUM
    return Aggregate(f"sum({when(on.where, column.sql if exact else column.as_double)})", merges=merges)


def _sum(on: Domain, column: Column) -> Statistic:
    return Statistic("sum", [_total(on, column)], _stable)


def _mean(on: Domain, column: Column) -> Statistic:
    def divide(total: Any, values: int) -> Any:
        if isinstance(total, Decimal) and total.adjusted() + column.type.scale < 20:
            return (total / values).quantize(Decimal(10) ** -(column.type.scale + _DECIMAL_MEAN_PLACES), ROUND_HALF_UP)
        return _stable(float(total) / values) if values else None

    return Statistic("mean", [_total(on, column), count(on.values_in(column))], divide)


def _stdev(on: Domain, column: Column) -> Statistic:
    return Statistic("standard deviation", [deviation(when(on.where, column.as_double))], _stable)


def _median(on: Domain, column: Column) -> Statistic:
    middles = [at_rank(on.scope, column, on.where, rank) for rank in ("_wap_total / 2", "(_wap_total + 1) / 2")]
    return Statistic("median", middles, lambda low, high: None if low is None else (low + high) / 2)


def _distinct(on: Domain, column: Column, condition: str = "TRUE") -> Aggregate:
    return count(condition, _distinct_values(on, column))


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0


def _unique_count(on: Domain, column: Column) -> Statistic:
    return Statistic("number of distinct values", [_distinct(on, column)], of_values=False)


def _unique_share(on: Domain, column: Column) -> Statistic:
    return Statistic("share of distinct values", [_distinct(on, column), count(on.values_in(column))], _share, False)


def _non_null_share(on: Domain, column: Column) -> Statistic:
    return Statistic("share of non-null values", [count(on.values_in(column)), count(on.where)], _share, False)


expect_column_min_to_be_between = _between(partial(_extreme, "minimum"))
expect_column_max_to_be_between = _between(partial(_extreme, "maximum"))
expect_column_sum_to_be_between = _between(_sum)
expect_column_mean_to_be_between = _between(_mean)
expect_column_stdev_to_be_between = _between(_stdev)
expect_column_median_to_be_between = _between(_median)
expect_column_unique_value_count_to_be_between = _between(_unique_count)
expect_column_proportion_of_unique_values_to_be_between = _between(_unique_share)
expect_column_proportion_of_non_null_values_to_be_between = _between(_non_null_share)


class QuantileRanges(BaseModel):
    quantiles: list[Share]
    value_ranges: list[tuple[float | None, float | None]]


def expect_column_quantile_values_to_be_between(
    on: Domain, column: str, quantile_ranges: QuantileRanges, allow_relative_error: Any = False
) -> Check:
    """Checks exact quantiles, which meet any `allow_relative_error`."""
    subject, shares = on.column(column), quantile_ranges.quantiles
    ranges = [Bounds(low, high) for low, high in quantile_ranges.value_ranges]
    if not shares or len(shares) != len(ranges):
        raise CheckError("quantile_ranges needs one value range for each quantile")

    def judge(*values: float | None) -> Outcome:
        seen = [subject.masked(value) for value in values]
        missed = [
            f"quantile {shares[i]:g} of {subject.name} is {shown(seen[i])}; expected {bounds}"
            for i, bounds in enumerate(ranges)
            if not bounds.contain(values[i]) and not _near(values[i], bounds)
        ]
        message = ". ".join(missed) or f"the quantiles of {subject.name} are in their ranges"
        return Outcome(not missed, message, {"quantiles": shares, "values": seen})

    ranks = [f"CAST({literal(share)} AS DOUBLE) * _wap_total" for share in shares]
    return on.whole(subject, [at_rank(on.scope, subject, on.where, rank) for rank in ranks], judge)


def _near(value: float | None, bounds: Bounds) -> bool:
    limits = [limit for limit in (bounds.low, bounds.high) if limit is not None and math.isfinite(limit)]
    return value is not None and any(
        abs(value - limit) <= _QUANTILE_SLACK_AT_ZERO + _QUANTILE_SLACK * abs(limit) for limit in limits
    )


def expect_column_distinct_values_to_be_in_set(on: Domain, column: str, value_set: list[Any]) -> Check:
    return _against_set(on, column, value_set, no_others=True, all_present=False)


def expect_column_distinct_values_to_contain_set(on: Domain, column: str, value_set: list[Any]) -> Check:
    return _against_set(on, column, value_set, no_others=False, all_present=True)


def expect_column_distinct_values_to_equal_set(on: Domain, column: str, value_set: list[Any]) -> Check:
    return _against_set(on, column, value_set, no_others=True, all_present=True)


def _against_set(on: Domain, column: str, value_set: list[Any], *, no_others: bool, all_present: bool) -> Check:
    subject = on.column(column)
    expected = as_set_of(subject, value_set)
    the_set = "the listed values" if subject.hidden else listed(expected)

    def judge(distinct: int, found: int) -> Outcome:
        others, missing = distinct - found, len(expected) - found
        facts = [f"has {counted(others, 'distinct value')} outside"] if no_others else []
        facts += [f"lacks {missing:,} of"] if all_present else []
        passed = not (no_others and others) and not (all_present and missing)
        return Outcome(passed, f"{subject.name} {' and '.join(facts)} {the_set}", None, others if no_others else None)

    check = on.whole(subject, [_distinct(on, subject), _distinct(on, subject, is_in(VALUE, expected))], judge)
    outside = when(on.values_in(subject), f"NOT ({is_in(subject.sql, expected)})")
    return replace(check, failing=outside if no_others else None)


def expect_column_most_common_value_to_be_in_set(
    on: Domain, column: str, value_set: list[Any], ties_okay: bool = False
) -> Check:
    subject = on.column(column)
    expected = as_set_of(subject, value_set)
    rank = f"rank() {on.scope.over(order=f'{COUNT} DESC')} AS _wap_rank"
    place = f"row_number() {on.scope.over(order=f'{COUNT} DESC, {VALUE}')} AS _wap_place"
    modes = f"(SELECT * FROM (SELECT *, {rank}, {place} FROM {_distinct_values(on, subject)}) WHERE _wap_rank = 1)"

    def judge(tied: int, listed_modes: int, first_modes: Sequence[Any]) -> Outcome:
        in_order = sorted(first_modes, key=lambda value: (value != value, comparable(value)))
        seen = [HIDDEN] if subject.hidden else [subject.masked(value) for value in in_order]
        tie = f", in a tie of {tied:,}" if tied > 1 else ""
        allowed = "a listed value" if subject.hidden else f"one of {listed(expected)}"
        message = f"the commonest value of {subject.name} is {listed(seen)}{tie}; expected {allowed}"
        return Outcome(listed_modes > 0 and (ties_okay or tied == 1), message, seen)

    first = Aggregate(f"collect_list({when(f'_wap_place <= {_TIES_SHOWN}', VALUE)})", modes, empty=())
    counts = [count(condition, modes) for condition in ("TRUE", is_in(VALUE, expected))]
    return on.whole(subject, [*counts, first], judge)


def expect_table_row_count_to_be_between(
    on: Domain,
    min_value: float | None = None,
    max_value: float | None = None,
    strict_min: bool = False,
    strict_max: bool = False,
) -> Check:
    bounds = Bounds(min_value, max_value, strict_min, strict_max)

    def judge(rows: int) -> Outcome:
        cause = "rows_lost" if min_value is not None and rows <= min_value else None
        return Outcome(bounds.contain(rows), f"the row count is {rows:,}; expected {bounds}", rows, cause=cause)

    return on.whole(None, [count(on.where)], judge)


def expect_table_row_count_to_equal(on: Domain, value: int) -> Check:
    return expect_table_row_count_to_be_between(on, value, value)

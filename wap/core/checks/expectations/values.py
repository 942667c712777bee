"""Expectations about each value of one column."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from types import NoneType
from typing import Annotated, Any, Literal

from pyarrow import types as kinds
from pydantic import Field

from wap.core.checks.expectations.domain import Bounds, Domain, as_set_of
from wap.core.checks.expectations.python_regex import as_java
from wap.core.checks.metrics import finite, when
from wap.core.checks.model import Aggregate, Check
from wap.core.checks.scope import Column
from wap.core.errors import CheckError
from wap.core.model.words import listed, shown
from wap.core.sql.relations import WRITTEN_ORDER
from wap.core.sql.text import all_of, any_of, is_in, literal, matches
from wap.core.sql.types import is_number, is_time

Patterns = Annotated[list[str], Field(min_length=1)]
Escape = Annotated[str, Field(min_length=1, max_length=1)]
MatchOn = Literal["any", "all"]


def expect_column_values_to_not_be_null(on: Domain, column: str) -> Check:
    subject = on.column(column)
    return replace(on.each_row([subject], f"{subject.sql} IS NULL", f"{subject.name} is null", on.where), cause="nulls")


def expect_column_values_to_be_null(on: Domain, column: str) -> Check:
    subject = on.column(column)
    return on.each_row([subject], f"{subject.sql} IS NOT NULL", f"{subject.name} is not null", on.where)


def expect_column_values_to_be_unique(on: Domain, column: str) -> Check:
    subject = on.column(column)
    return on.unique([subject], on.values_in(subject))


def expect_column_values_to_be_between(
    on: Domain,
    column: str,
    min_value: Any = None,
    max_value: Any = None,
    strict_min: bool = False,
    strict_max: bool = False,
) -> Check:
    subject = on.column(column)
    bounds = Bounds(min_value, max_value, strict_min, strict_max).of(subject)
    subject.require(lambda type_: is_number(type_) or is_time(type_), "a number, a date or a timestamp")
    check = on.each_value(subject, bounds.sql(subject.sql), f"is not {bounds}")
    if not (kinds.is_integer(subject.type) and all(type(end) in (int, NoneType) for end in (bounds.low, bounds.high))):
        return check
    considered, failed = check.metrics
    assert isinstance(failed, Aggregate)
    return replace(check, metrics=(considered, replace(failed, zero_within=(subject.name, bounds.contain))))


def expect_column_values_to_be_in_set(on: Domain, column: str, value_set: list[Any]) -> Check:
    subject = on.column(column)
    allowed = as_set_of(subject, value_set)
    return on.each_value(subject, is_in(subject.sql, allowed), f"is not in {_set(allowed, subject.hidden)}")


def expect_column_values_to_not_be_in_set(on: Domain, column: str, value_set: list[Any]) -> Check:
    subject = on.column(column)
    forbidden = as_set_of(subject, value_set)
    return on.each_value(subject, f"NOT ({is_in(subject.sql, forbidden)})", f"is in {_set(forbidden, subject.hidden)}")


def _set(values: list[Any], hidden: bool) -> str:
    return "the listed values" if hidden else listed(values)


def expect_column_value_lengths_to_be_between(
    on: Domain,
    column: str,
    min_value: int | None = None,
    max_value: int | None = None,
    strict_min: bool = False,
    strict_max: bool = False,
) -> Check:
    subject, bounds = on.text(column), Bounds(min_value, max_value, strict_min, strict_max)
    return on.each_value(subject, bounds.sql(f"length({subject.sql})"), f"has a length that is not {bounds}")


def expect_column_value_lengths_to_equal(on: Domain, column: str, value: int) -> Check:
    return expect_column_value_lengths_to_be_between(on, column, value, value)


def expect_column_values_to_match_regex(on: Domain, column: str, regex: str = "(?s).*") -> Check:
    return expect_column_values_to_match_regex_list(on, column, [regex])


def expect_column_values_to_not_match_regex(on: Domain, column: str, regex: str) -> Check:
    return expect_column_values_to_not_match_regex_list(on, column, [regex])


def expect_column_values_to_match_regex_list(
    on: Domain, column: str, regex_list: Patterns, match_on: MatchOn = "any"
) -> Check:
    return _matching(on, column, _searches(on.text(column).sql, regex_list), match_on)


def expect_column_values_to_not_match_regex_list(on: Domain, column: str, regex_list: Patterns) -> Check:
    return _matching(on, column, _searches(on.text(column).sql, regex_list), "none")


def _searches(subject: str, patterns: list[str]) -> dict[str, str]:
    return {pattern: matches(subject, as_java(pattern)) for pattern in patterns}


def expect_column_values_to_match_like_pattern(
    on: Domain, column: str, like_pattern: str, escape: Escape = "\\"
) -> Check:
    return expect_column_values_to_match_like_pattern_list(on, column, [like_pattern], escape=escape)


def expect_column_values_to_not_match_like_pattern(
    on: Domain, column: str, like_pattern: str, escape: Escape = "\\"
) -> Check:
    return expect_column_values_to_not_match_like_pattern_list(on, column, [like_pattern], escape)


def expect_column_values_to_match_like_pattern_list(
    on: Domain, column: str, like_pattern_list: Patterns, match_on: MatchOn = "any", escape: Escape = "\\"
) -> Check:
    return _matching(on, column, _likes(on.text(column).sql, like_pattern_list, escape), match_on)


def expect_column_values_to_not_match_like_pattern_list(
    on: Domain, column: str, like_pattern_list: Patterns, escape: Escape = "\\"
) -> Check:
    return _matching(on, column, _likes(on.text(column).sql, like_pattern_list, escape), "none")


def _likes(subject: str, patterns: list[str], escape: str) -> dict[str, str]:
    return {pattern: f"{subject} LIKE {literal(pattern)} ESCAPE {literal(escape)}" for pattern in patterns}


def _matching(on: Domain, column: str, tests: dict[str, str], how_many: str) -> Check:
    expected, complaint = {
        "any": (any_of(tests.values()), f"does not match {' or '.join(tests)}"),
        "all": (all_of(tests.values()), f"does not match {' and '.join(tests)}"),
        "none": (f"NOT ({any_of(tests.values())})", f"matches {' or '.join(tests)}"),
    }[how_many]
    return on.each_value(on.text(column), expected, complaint)


def expect_column_values_to_be_json_parseable(on: Domain, column: str) -> Check:
    return _text_test(on, column, "wap_is_json", "", "is not JSON")


def expect_column_values_to_be_dateutil_parseable(on: Domain, column: str) -> Check:
    return _text_test(on, column, "wap_is_dateutil", "", "is not a date or a time")


def expect_column_values_to_match_strftime_format(on: Domain, column: str, strftime_format: str) -> Check:
    try:
        datetime.strptime(datetime.now(UTC).strftime(strftime_format), strftime_format)
    except ValueError as error:
        raise CheckError(f"strftime_format: {error}") from None
    return _text_test(on, column, "wap_is_strftime", strftime_format, f"is not written as {strftime_format}")


def expect_column_values_to_match_json_schema(on: Domain, column: str, json_schema: dict[str, Any]) -> Check:
    from jsonschema import SchemaError, validators

    try:
        validators.validator_for(json_schema).check_schema(json_schema)
    except SchemaError as error:
        raise CheckError(f"json_schema: {error.message}") from None
    return _text_test(on, column, "wap_fits_json_schema", json.dumps(json_schema), "does not fit the JSON schema")


def _text_test(on: Domain, column: str, function: str, argument: str, complaint: str) -> Check:
    subject = on.text(column).require(kinds.is_string, "a string")
    return on.each_value(subject, f"{function}({subject.sql}, {literal(argument)})", complaint)


def expect_column_values_to_be_increasing(on: Domain, column: str, strictly: bool = False) -> Check:
    return _ordered(on, column, ">" if strictly else ">=", "does not increase")


def expect_column_values_to_be_decreasing(on: Domain, column: str, strictly: bool = False) -> Check:
    return _ordered(on, column, "<" if strictly else "<=", "does not decrease")


def _ordered(on: Domain, column: str, sign: str, complaint: str) -> Check:
    subject = on.column(column)
    not_nan = f"NOT isnan({subject.sql})" if kinds.is_floating(subject.type) else None
    in_line = f"coalesce({all_of([on.values_in(subject), not_nan])}, FALSE)"
    previous = f"lag({subject.sql}) {on.scope.over(in_line, order=WRITTEN_ORDER)}"
    return on.each_value(subject, when(in_line, f"{subject.sql} {sign} {previous}"), complaint, windowed=True)


def expect_column_value_z_scores_to_be_less_than(
    on: Domain, column: str, threshold: float, double_sided: bool = True
) -> Check:
    subject = on.column(column)
    distance, deviation = _spread(on, subject)
    z = f"{distance} / nullif({deviation}, 0)"
    expected = f"abs({z}) < {literal(abs(threshold))}" if double_sided else f"{z} < {literal(threshold)}"
    return _typical(on, subject, expected, f"has a z-score past {shown(threshold)}")


def expect_column_values_to_not_be_outliers(
    on: Domain, column: str, method: Literal["iqr", "std"] = "iqr", multiplier: Annotated[float, Field(ge=0)] = 1.5
) -> Check:
    subject, times = on.column(column), literal(multiplier)
    if method == "iqr":
        value = when(on.where, subject.as_double)
        first, third = (f"percentile({value}, {share}) {on.scope.over()}" for share in (0.25, 0.75))
        margin = f"{times} * {finite(f'{third} - {first}')}"
        expected = f"{value} >= {first} - {margin} AND {value} <= {third} + {margin}"
    else:
        distance, deviation = _spread(on, subject)
        margin = f"{times} * {deviation}"
        expected = f"CASE WHEN {margin} > 0 THEN abs({distance}) < {margin} WHEN {margin} = 0 THEN {distance} = 0 END"
    return _typical(on, subject, expected, "is an outlier")


def _spread(on: Domain, column: Column) -> tuple[str, str]:
    """Returns SQL for a value's distance from the mean and for the standard deviation, both among finite values."""
    value, over = when(on.where, finite(column.as_double)), on.scope.over()
    return f"({value} - avg({value}) {over})", f"stddev_samp({value}) {over}"


def _typical(on: Domain, column: Column, expected: str, complaint: str) -> Check:
    return on.each_value(column, f"({finite(column.as_double)}) IS NOT NULL AND ({expected})", complaint, windowed=True)

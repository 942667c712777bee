"""Expectations about several columns of each row."""

from itertools import combinations
from typing import Annotated, Any, Final, Literal

from pyarrow import types as kinds
from pydantic import Field

from wap.core.checks.expectations.domain import Domain, as_value_of
from wap.core.checks.model import Check
from wap.core.checks.row_checks import names
from wap.core.checks.scope import Column
from wap.core.model.words import shown
from wap.core.sql.text import all_of, any_of, literal
from wap.core.sql.types import is_number

IgnorePair = Literal["both_values_are_missing", "either_value_is_missing", "neither", "never"]  # the last is 0.18's
IgnoreRow = Literal["all_values_are_missing", "any_value_is_missing", "never"]
Several = Annotated[list[str], Field(min_length=2)]
_BOTH_NULL: Final = "both_values_are_missing"
_ALL_NULL: Final = "all_values_are_missing"


def _among(on: Domain, columns: list[Column], ignore_row_if: IgnorePair | IgnoreRow) -> str:
    if ignore_row_if in ("neither", "never"):
        return on.where
    needs = any_of if ignore_row_if in (_BOTH_NULL, _ALL_NULL) else all_of
    return all_of([on.where, needs(f"{column.sql} IS NOT NULL" for column in columns)])


def _each(on: Domain, columns: list[Column], ignore: IgnorePair | IgnoreRow, expected: str, complaint: str) -> Check:
    return on.each_row(columns, f"NOT ({expected})", complaint, _among(on, columns, ignore))


def expect_column_pair_values_a_to_be_greater_than_b(
    on: Domain, column_A: str, column_B: str, or_equal: bool = False, ignore_row_if: IgnorePair = _BOTH_NULL
) -> Check:
    a, b = on.column(column_A), on.column(column_B)
    sign, words = (">=", "at least") if or_equal else (">", "above")
    return _each(on, [a, b], ignore_row_if, f"{a.sql} {sign} {b.sql}", f"{a.name} is not {words} {b.name}")


def expect_column_pair_values_to_be_equal(
    on: Domain, column_A: str, column_B: str, ignore_row_if: IgnorePair = _BOTH_NULL
) -> Check:
    a, b = on.column(column_A), on.column(column_B)
    return _each(on, [a, b], ignore_row_if, f"{a.sql} <=> {b.sql}", f"{a.name} differs from {b.name}")


def expect_column_pair_values_to_be_in_set(
    on: Domain,
    column_A: str,
    column_B: str,
    value_pairs_set: list[tuple[Any, Any]],
    ignore_row_if: IgnorePair = _BOTH_NULL,
) -> Check:
    pair = [on.column(column_A), on.column(column_B)]
    expected = any_of(
        all_of(f"{column.sql} <=> {literal(as_value_of(column, v))}" for column, v in zip(pair, values, strict=True))
        for values in value_pairs_set
    )
    return _each(on, pair, ignore_row_if, expected, f"{names(pair)} is not one of the listed pairs")


def expect_compound_columns_to_be_unique(
    on: Domain, column_list: Annotated[list[str], Field(min_length=1)], ignore_row_if: IgnoreRow = _ALL_NULL
) -> Check:
    columns = [on.column(name) for name in column_list]
    return on.unique(columns, _among(on, columns, ignore_row_if))


def expect_multicolumn_sum_to_equal(
    on: Domain, column_list: Several, sum_total: int | float, ignore_row_if: IgnoreRow = _ALL_NULL
) -> Check:
    columns = [on.column(name).require(is_number, "a number") for name in column_list]
    addends = [f"CAST({c.sql} AS DECIMAL(20, 0))" if kinds.is_integer(c.type) else c.sql for c in columns]
    expected = f"{' + '.join(f'coalesce({each}, 0)' for each in addends)} = {literal(sum_total)}"
    return _each(on, columns, ignore_row_if, expected, f"{names(columns)} does not sum to {shown(sum_total)}")


def expect_multicolumn_values_to_be_equal(
    on: Domain, column_list: Several, ignore_row_if: IgnoreRow = _ALL_NULL
) -> Check:
    columns = [on.column(name) for name in column_list]
    expected = all_of(f"{columns[0].sql} <=> {other.sql}" for other in columns[1:])
    return _each(on, columns, ignore_row_if, expected, f"{names(columns)} are not all equal")


def expect_select_column_values_to_be_unique_within_record(
    on: Domain, column_list: Several, ignore_row_if: IgnoreRow = _ALL_NULL
) -> Check:
    columns = [on.column(name) for name in column_list]
    expected = all_of(f"NOT ({a.sql} <=> {b.sql})" for a, b in combinations(columns, 2))
    return _each(on, columns, ignore_row_if, expected, f"{names(columns)} are not all different")

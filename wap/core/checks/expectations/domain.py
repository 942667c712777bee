"""What all expectations share: their rows, their bounds, and the reading of a suite's values."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa
from dateutil import parser as dateutil
from pyarrow import types as kinds

from wap.core.checks.metrics import count_apart, present, repeated, when
from wap.core.checks.model import Aggregate, Check, Metric, Outcome
from wap.core.checks.row_checks import names, row_check
from wap.core.checks.scope import Column, Scope
from wap.core.errors import CheckError
from wap.core.model.report import HIDDEN
from wap.core.model.source_notes import loses_its_spelling, text_column
from wap.core.model.timeline import as_instant
from wap.core.model.words import shown
from wap.core.sql.text import all_of, literal, quote
from wap.core.sql.types import is_number, is_time

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class Domain:
    """The rows that one expectation looks at (`where`), with builders for the usual forms of check."""

    def __init__(self, scope: Scope, name: str, where: str, mostly: float) -> None:
        self.scope, self.name, self.where, self.mostly = scope, name, where, mostly
        self.column = scope.column

    def text(self, name: str) -> Column:
        """Returns the column as it was spelt in its file, where that is kept, and otherwise as it is."""
        column = self.column(name)
        if self.scope.without_data and loses_its_spelling(column.type):  # it may yet come as text
            return replace(column, sql="CAST(NULL AS STRING)", type=pa.string())
        kept = text_column(column.name)
        return replace(column, sql=quote(kept), type=pa.string()) if kept in self.scope.schema.names else column

    def values_in(self, column: Column) -> str:
        """Returns the condition for the column's non-null values. Value checks leave nulls out, also from `mostly`."""
        return all_of([self.where, present([column])])

    def each_value(self, column: Column, expected: str, complaint: str, *, windowed: bool = False) -> Check:
        failing, among = f"NOT ({expected})", self.values_in(column)
        unexpected = count_apart(self.scope, when(among, failing)) if windowed else None
        return self.each_row([column], failing, f"{column.name} {complaint}", among, unexpected=unexpected)

    def each_row(
        self, columns: Sequence[Column], failing: str, complaint: str, among: str, unexpected: Aggregate | None = None
    ) -> Check:
        return row_check(self.name, columns, failing, complaint, among, mostly=self.mostly, unexpected=unexpected)

    def unique(self, columns: Sequence[Column], among: str) -> Check:
        copies, is_copy = repeated(self.scope, columns, among)
        check = self.each_row(columns, is_copy, f"{names(columns)} is repeated", among, unexpected=copies)
        return replace(check, cause="duplicates")

    def whole(self, column: Column | None, metrics: Sequence[Metric], judge: Callable[..., Outcome]) -> Check:
        """Builds a check that judges the partition as a whole, and not row by row."""
        return Check(self.name, column.name if column else None, tuple(metrics), judge)


def as_value_of(column: Column, value: Any) -> Any:
    """Reads a suite's text as a value of the column, as JSON has no dates, and people quote numbers."""
    if not isinstance(value, str):
        return value
    try:
        if is_time(column.type):
            moment = as_instant(dateutil.parse(value, default=datetime(1970, 1, 1)))
            return moment.date() if kinds.is_date(column.type) and moment.time() == time() else moment
        return Decimal(value) + 0 if is_number(column.type) else value
    except (ValueError, ArithmeticError):
        kind = "a time" if is_time(column.type) else "a number"
        text = HIDDEN if column.hidden else shown(value)
        raise CheckError(f"{text} cannot be read as {kind}, for {column.name}") from None


def as_set_of(column: Column, values: Iterable[Any]) -> list[Any]:
    # A null in SQL's IN makes every other value unknown, and a check that cannot fail.
    typed = [as_value_of(column, value) for value in values if value is not None]
    return list({literal(value): value for value in typed}.values())


def comparable(value: Any) -> Any:
    if isinstance(value, date):
        return as_instant(value)
    return float(value) if isinstance(value, Decimal) else value


@dataclass(frozen=True)
class Bounds:
    low: Any = None
    high: Any = None
    strict_low: bool = False
    strict_high: bool = False

    def __post_init__(self) -> None:
        try:
            crossed = None not in (self.low, self.high) and comparable(self.low) > comparable(self.high)
        except TypeError:
            crossed = False
        if crossed and not isinstance(self.low, str):
            raise CheckError("min_value is above max_value")

    def of(self, column: Column) -> "Bounds":
        return replace(self, low=as_value_of(column, self.low), high=as_value_of(column, self.high))

    def _limits(self) -> list[tuple[str, Any]]:
        limits = [(">" if self.strict_low else ">=", self.low), ("<" if self.strict_high else "<=", self.high)]
        return [(sign, limit) for sign, limit in limits if limit is not None]

    def sql(self, subject: str) -> str:
        if not self._limits():
            raise CheckError("it has neither min_value nor max_value")
        return all_of(f"{subject} {sign} {literal(limit)}" for sign, limit in self._limits())

    def contain(self, value: Any) -> bool:
        if value is None or value != value:
            return False
        try:
            return all(_COMPARISONS[sign](comparable(value), comparable(limit)) for sign, limit in self._limits())
        except TypeError:
            raise CheckError(f"its bounds ({self}) are not of the column's type") from None

    def __str__(self) -> str:
        if self.low is not None and self.high is not None and not (self.strict_low or self.strict_high):
            return shown(self.low) if self.low == self.high else f"between {shown(self.low)} and {shown(self.high)}"
        words = {">": "above", ">=": "at least", "<": "below", "<=": "at most"}
        return " and ".join(f"{words[sign]} {shown(limit)}" for sign, limit in self._limits()) or "any value"

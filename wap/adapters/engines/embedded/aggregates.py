"""Translates aggregates and window functions. Each takes the rows that it is over, and then its arguments."""

from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.engines.embedded.casts import cast
from wap.adapters.engines.embedded.decimals import digits_of, quotient
from wap.adapters.engines.embedded.errors import Unlisted
from wap.adapters.engines.embedded.logic import comparable, condition
from wap.adapters.engines.embedded.numbers import numeric
from wap.adapters.engines.embedded.terms import NULL, Function, Term, constant_integer, integer, once, require
from wap.adapters.engines.embedded.types import BIGINT, BOOLEAN, DOUBLE, INT, VOID
from wap.core.sql.types import MAX_PRECISION, is_number

_ONE = integer(1)
_MEAN_BY_DOUBLE = 11  # digits; Spark averages a decimal of up to this many as a double


@dataclass(frozen=True)
class Rows:
    """The rows that an aggregate is over: its DISTINCT, FILTER and OVER clauses."""

    distinct: bool = False
    where: str = ""
    over: str = ""

    def of(self, function: str, arguments: str) -> str:
        filter_ = f" FILTER ({self.where})" if self.where else ""
        return f"({function}({'DISTINCT ' * self.distinct}{arguments}){filter_}{self.over})"

    def having(self, test: str) -> "Rows":
        return replace(self, where=f"{self.where} AND {test}" if self.where else test)


def _count(rows: Rows, first: Term, *rest: Term) -> Term:
    if not rest:
        return Term(rows.of("count", first.sql), BIGINT)
    values = [value.sql for value in (first, *rest)]
    present = " AND ".join(f"{value} IS NOT NULL" for value in values)
    return Term(rows.of("count", f"CASE WHEN {present} THEN row({', '.join(values)}) END"), BIGINT)


def _sum(rows: Rows, argument: Term) -> Term:
    value = numeric(argument)
    if kinds.is_integer(value.type):
        return Term(f"CAST({rows.of('sum', value.sql)} AS BIGINT)", BIGINT)
    if not kinds.is_decimal(value.type):
        return Term(rows.of("sum", cast(value, DOUBLE).sql), VOID if value.type == VOID else DOUBLE)
    precision = min(value.type.precision + 10, MAX_PRECISION)
    return Term(rows.of("sum", value.sql), pa.decimal128(precision, value.type.scale))


def _mean(rows: Rows, argument: Term) -> Term:
    value = numeric(argument)
    if not kinds.is_decimal(value.type):
        return Term(rows.of("avg", cast(value, DOUBLE).sql), DOUBLE)
    result = pa.decimal128(*(min(digits + 4, MAX_PRECISION) for digits in (value.type.precision, value.type.scale)))
    total, count = _sum(rows, value), _count(rows, value)
    if value.type.precision > _MEAN_BY_DOUBLE:
        return quotient(total, count, result)
    return cast(Term(f"({digits_of(total)}::DOUBLE / {count.sql} / 1e{value.type.scale})", DOUBLE), result)


def _dispersion(name: str, rows: Rows, argument: Term) -> Term:
    # DuckDB raises an error for NaN or infinity. Spark gives NaN, as the second term does.
    value = cast(numeric(argument), DOUBLE).sql
    finite = once(lambda x: f"CASE WHEN isfinite({x}) THEN {x} WHEN {x} IS NOT NULL THEN 0 END", value)
    return Term(f"({rows.of(name, finite)} + {rows.of('sum', f'0 * {value}')})", DOUBLE)


def _percentile(rows: Rows, value: Term, share: Term) -> Term:
    if share.constant is None or not is_number(share.type) or not 0 <= float(share.constant) <= 1 or rows.distinct:
        raise Unlisted
    return Term(rows.of("quantile_cont", f"{cast(numeric(value), DOUBLE).sql}, {share.constant}::DOUBLE"), DOUBLE)


def _collect(rows: Rows, value: Term, *, distinct: bool) -> Term:
    kept = replace(rows, distinct=rows.distinct or distinct).having(f"{value.sql} IS NOT NULL")
    return Term(f"coalesce({kept.of('list', value.sql)}, [])", pa.list_(value.type))


def _min_or_max(name: str) -> Function:
    return lambda rows, value: Term(rows.of(name, comparable([value])[0].sql), value.type)


def _of_booleans(name: str) -> Function:
    return lambda rows, value: Term(rows.of(name, condition(value)), BOOLEAN)


def _rank(name: str) -> Function:
    return lambda rows: Term(f"{rows.of(name, '')}::INTEGER", INT)


def _lag_or_lead(name: str, rows: Rows, value: Term, offset: Term = _ONE, default: Term = NULL) -> Term:
    return Term(rows.of(name, f"{value.sql}, {constant_integer(offset)}, {cast(default, value.type).sql}"), value.type)


FUNCTIONS: dict[str, Function] = {
    "count": _count,
    "count_if": lambda rows, test: Term(rows.of("count", f"CASE WHEN {condition(test)} THEN 1 END"), BIGINT),
    "min": _min_or_max("min"),
    "max": _min_or_max("max"),
    "sum": _sum,
    **dict.fromkeys(("avg", "mean"), _mean),
    **dict.fromkeys(("stddev", "stddev_samp"), partial(_dispersion, "stddev_samp")),
    **dict.fromkeys(("variance", "var_samp"), partial(_dispersion, "var_samp")),
    **{name: partial(_dispersion, name) for name in ("stddev_pop", "var_pop")},
    "percentile": _percentile,
    "median": lambda rows, value: _percentile(rows, value, Term("0.5", DOUBLE, "0.5")),
    **dict.fromkeys(("bool_and", "every"), _of_booleans("bool_and")),
    "bool_or": _of_booleans("bool_or"),
    "bit_or": lambda rows, value: Term(
        rows.of("bit_or", require(value, kinds.is_integer, "a whole number").sql), value.type
    ),
    "collect_list": partial(_collect, distinct=False),
    "collect_set": partial(_collect, distinct=True),
    **{name: _rank(name) for name in ("row_number", "rank", "dense_rank")},
    **{name: partial(_lag_or_lead, name) for name in ("lag", "lead")},
}

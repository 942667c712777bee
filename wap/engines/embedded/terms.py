"""DuckDB SQL that knows its Spark type, and Spark's rules for bringing two types together."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import types as kinds
from sqlglot import exp

from wap.errors import QueryError, Unsupported
from wap.sql.types import MAX_PRECISION, TIMESTAMP, as_decimal, is_number, is_time, type_name

REFUSAL = "wap refuses: "  # marks an error raised while a query runs as a refusal
INTERVAL = pa.duration("us")


@dataclass(frozen=True)
class Term:
    sql: str
    type: pa.DataType  # null for NULL, and for a column whose type is not known yet
    constant: str | None = None  # a literal's own text


def refusal(what: str) -> Unsupported:
    return Unsupported(
        f"The embedded engine cannot promise Spark's answer for {what}. Rewrite the check, or use --engine spark."
    )


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text(value: str) -> str:
    return "('" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "')"


def duckdb_type(type_: pa.DataType) -> str:
    return exp.DataType.build(type_name(type_), dialect="spark").sql("duckdb", identify=True)


def common_type(terms: Sequence[Term]) -> pa.DataType:
    """The type in which Spark, under ANSI rules, compares or chooses among these."""
    types = {term.type for term in terms} - {pa.null()}
    if len(types) <= 1:
        return types.pop() if types else pa.null()
    others = types - {pa.string()}
    if all(map(is_time, others)):
        return TIMESTAMP if TIMESTAMP in others else max(others, key=lambda type_: type_.bit_width)
    if others == {pa.bool_()}:
        return pa.bool_()
    if not all(map(is_number, others)):
        raise QueryError(f"values of the types {' and '.join(sorted(map(type_name, types)))} cannot be compared")
    if all(map(kinds.is_integer, others)):
        return pa.int64() if types != others else max(others, key=lambda type_: type_.bit_width)
    if types != others or any(map(kinds.is_floating, others)):
        return pa.float64()
    decimals = [decimal_of(term) for term in terms if term.type != pa.null()]
    scale = max(type_.scale for type_ in decimals)
    return decimal(max(type_.precision - type_.scale for type_ in decimals) + scale, scale)


def decimal_of(term: Term) -> pa.DataType:
    if term.constant is not None and kinds.is_integer(term.type):
        return pa.decimal128(len(term.constant.lstrip("-")), 0)
    return as_decimal(term.type)


def decimal(precision: int, scale: int) -> pa.DataType:
    if precision > MAX_PRECISION:
        raise refusal("decimals of over 38 digits, which Spark rounds (cast them to double)")
    return pa.decimal128(precision, scale)

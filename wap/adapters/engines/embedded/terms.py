"""DuckDB SQL that knows its Spark type, and Spark's rules for bringing two types together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import pyarrow as pa
from pyarrow import types as kinds
from sqlglot import exp

from wap.core.errors import QueryError, Unsupported
from wap.core.sql.types import MAX_PRECISION, TIMESTAMP, as_decimal, is_number, is_time, type_name

REFUSAL = "wap refuses: "  # marks an error raised while a query runs as a refusal
BOOLEAN, INT, BIGINT, DOUBLE, STRING, DATE = pa.bool_(), pa.int32(), pa.int64(), pa.float64(), pa.string(), pa.date32()
VOID = pa.null()  # of NULL, and of a column whose type is not known yet
MICROS, MONTHS = pa.duration("us"), pa.month_day_nano_interval()  # Spark's two intervals, held as whole numbers
_WORTH_NAMING = 300  # characters; shorter SQL is repeated, which DuckDB optimises better


@dataclass(frozen=True)
class Term:
    """`sql` needs no brackets around it. In it, a cast that cannot fail is written `::`, and any other as CAST."""

    sql: str
    type: pa.DataType
    constant: str | None = None  # a literal's own text


Function = Callable[..., Term]
NULL = Term("NULL", VOID)


class Unlisted(Exception):
    """A function is on the list, but not with these arguments. The text, if any, says how they differ."""


def refusal(what: str) -> Unsupported:
    return Unsupported(
        f"The embedded engine cannot promise Spark's answer for {what}. Rewrite the check, or use --engine spark."
    )


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text(value: str) -> str:
    quoted = "'" + value.replace("'", "''") + "'"
    return "concat(" + quoted.replace("\0", "', chr(0), '") + ")" if "\0" in value else quoted


def string(value: str) -> Term:
    return Term(f"{text(value)}::VARCHAR", STRING, value)


def integer(value: int) -> Term:
    type_ = INT if -(2**31) <= value < 2**31 else BIGINT
    return Term(f"({value})::{duckdb_type(type_)}", type_, str(value))


def stated_text(term: Term) -> str:
    if term.constant is None or term.type != STRING:
        raise Unlisted("where it needs text in quotes")
    return term.constant


def stated_integer(term: Term) -> int:
    if term.constant is None or not kinds.is_integer(term.type):
        raise Unlisted("where it needs a plain whole number")
    return int(term.constant)


def require(term: Term, test: Callable[[pa.DataType], bool], kind: str) -> Term:
    if term.type != VOID and not test(term.type):
        raise QueryError(f"a {type_name(term.type)} stands where {kind} must")
    return term


def once(body: Callable[..., str], *arguments: str) -> str:
    """`body(*arguments)`, for a body that repeats them: nested calls would otherwise grow exponentially."""
    return named(body, *arguments) if max(map(len, arguments)) > _WORTH_NAMING else f"({body(*arguments)})"


def named(body: Callable[..., str], *arguments: str) -> str:
    names = [f"_wap_{position}" for position in range(len(arguments))]
    return f"invoke(lambda {', '.join(names)}: {body(*names)}, {', '.join(arguments)})"


@cache
def duckdb_type(type_: pa.DataType) -> str:
    return exp.DataType.build(type_name(type_), dialect="spark").sql("duckdb", identify=True)


def common_type(terms: Sequence[Term]) -> pa.DataType:
    """The type in which Spark, under ANSI rules, compares or chooses among these."""
    types = {term.type for term in terms} - {VOID}
    if len(types) <= 1:
        return types.pop() if types else VOID
    others = types - {STRING}
    if all(map(is_time, others)):
        return TIMESTAMP if TIMESTAMP in others else max(others, key=lambda type_: type_.bit_width)
    if len(others) == 1 and others <= {BOOLEAN, pa.binary()}:
        return others.pop()
    mixed = f"values of the types {' and '.join(sorted(map(type_name, types)))}"
    if all(map(kinds.is_nested, types)) or others == {MICROS}:
        raise refusal(f"{mixed} side by side")
    if not all(map(is_number, others)):
        raise QueryError(f"{mixed} cannot be compared")
    if all(map(kinds.is_integer, others)):
        return BIGINT if types != others else max(others, key=lambda type_: type_.bit_width)
    if types != others or any(map(kinds.is_floating, others)):
        return DOUBLE
    decimals = [as_decimal(type_) for type_ in types]
    whole_digits = max(type_.precision - type_.scale for type_ in decimals)
    scale = min(max(type_.scale for type_ in decimals), MAX_PRECISION - whole_digits)
    return pa.decimal128(whole_digits + scale, scale)

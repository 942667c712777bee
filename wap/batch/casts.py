"""Casts that lose nothing. Each says which values it would change, so that those rows can be set aside."""

from dataclasses import dataclass

import pyarrow as pa
from pyarrow import types as kinds

from wap.sql.text import all_of, matches
from wap.sql.types import TIMESTAMP, as_decimal, is_number, is_time, type_name

_DAY = r"\d{4}-\d\d?-\d\d?"
_CLOCK = r"[ T]([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6}0*)?)?"
_ZONE = r" ?(Z|UTC|[+-](0\d|1[0-4])(:?[0-5]\d)?)"
_NOT_FINITE = r"([nN][aA][nN]|[+-]?[iI]nf(inity)?)"
_NO_LEADING_ZERO = r"-?(0|[1-9]\d*)"
_DOUBLE_DIGITS = 17  # the most that a double prints with


@dataclass(frozen=True)
class Cast:
    value: str
    fits: str | None = None  # true for a value that survives; None where all do


def lossless_cast(column: str, source: pa.DataType, target: pa.DataType, *, stated: bool) -> Cast | None:
    """None where the types are of different kinds. `stated` says that a contract chose the target type."""
    name = type_name(target)
    if source == target:
        return Cast(column)
    if kinds.is_null(source):
        return Cast(f"CAST(NULL AS {name})")
    if source == pa.string():
        return _from_text(f"trim({column})", target, stated)
    if _widens(source, target):
        return Cast(f"CAST({column} AS {name})")
    if (is_number(source) and is_number(target)) or (is_time(source) and is_time(target)):
        value = f"try_cast({column} AS {name})"
        return Cast(value, f"try_cast({value} AS {type_name(source)}) = {column}")
    return None


def _widens(source: pa.DataType, target: pa.DataType) -> bool:
    if kinds.is_decimal(target) and (kinds.is_integer(source) or kinds.is_decimal(source)):
        exact = as_decimal(source)
        return bool(exact.scale <= target.scale and exact.precision - exact.scale <= target.precision - target.scale)
    same_family = kinds.is_integer(source) and kinds.is_integer(target)
    return bool(is_number(source) and (same_family or target == pa.float64()) and source.bit_width < target.bit_width)


def _from_text(text: str, target: pa.DataType, stated: bool) -> Cast | None:
    # Only a contract can say that 00501 is the number 501.
    whole = r"[+-]?\d+" if stated else _NO_LEADING_ZERO
    value, also = f"try_cast({text} AS {type_name(target)})", None
    if kinds.is_integer(target):
        pattern, value = rf"{whole}(\.0*)?", f"try_cast(substring_index({text}, '.', 1) AS {type_name(target)})"
    elif kinds.is_decimal(target):
        pattern = rf"{whole}(\.\d{{0,{target.scale}}}0*)?|[+-]?\.\d{{0,{target.scale}}}0*"
    elif kinds.is_floating(target):
        pattern = rf"({whole}(\.\d*)?|[+-]?\.\d+)([eE][+-]?\d+)?|{_NOT_FINITE}"
        also = f"abs({value}) < CAST('inf' AS DOUBLE) OR {_is(text, _NOT_FINITE)}"
    elif kinds.is_boolean(target):
        pattern = "(?i)true|false|t|f|yes|no|y|n|1|0"
    elif kinds.is_date(target):
        pattern = rf"{_DAY}([ T]00?:00(:00(\.0+)?)?Z?)?"
    elif kinds.is_timestamp(target):
        pattern = f"{_DAY}({_CLOCK}({_ZONE})?)?" if target.tz else f"{_DAY}({_CLOCK})?"
    else:
        return None
    value = f"CASE WHEN {_is(text, pattern)} THEN {value} END"
    return Cast(value, all_of([f"{value} IS NOT NULL", also]))


def _is(text: str, pattern: str) -> str:
    flags, body = ("(?i)", pattern[4:]) if pattern.startswith("(?i)") else ("", pattern)
    return matches(text, rf"{flags}\A(?:{body})\z")


def type_guesses(column: str, *, times_only: bool) -> dict[pa.DataType, str]:
    """For text with no stated type: each type to try, in order, with the test that all values must pass."""
    text = f"trim({column})"
    digits = rf"length(regexp_replace({text}, '^[-0.]+|[.]|[eE].*', ''))"
    plain_double = rf"-?(0|[1-9]\d{{0,14}})(\.\d+)?([eE][+-]\d\d?)?|{_NOT_FINITE}"
    guesses = {
        pa.int64(): _is(text, r"-?(0|[1-9]\d{0,17})"),
        pa.float64(): f"{_is(text, plain_double)} AND {digits} <= {_DOUBLE_DIGITS}",
        pa.bool_(): _is(text, "(?i)true|false"),
    }
    times = {pa.date32(): r"\d{4}-\d\d-\d\d", TIMESTAMP: rf"\d{{4}}-\d\d-\d\d({_CLOCK}({_ZONE})?)?"}
    return ({} if times_only else guesses) | {
        type_: f"CASE WHEN {_is(text, pattern)} THEN try_cast({text} AS {type_name(type_)}) END IS NOT NULL"
        for type_, pattern in times.items()
    }

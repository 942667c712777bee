"""Writes Spark's ANSI casts in DuckDB's SQL. DuckDB's own casts round, trim and accept more."""

import re
from collections.abc import Callable, Sequence

import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.engines.embedded.errors import REFUSAL, refusal
from wap.adapters.engines.embedded.terms import Function, Term, named, once, require, text
from wap.adapters.engines.embedded.types import BIGINT, BOOLEAN, DATE, DOUBLE, MICROS, MONTHS, STRING, VOID, duckdb_type
from wap.core.errors import QueryError
from wap.core.sql.types import (
    MAX_PRECISION,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    a_type,
    as_decimal,
    is_number,
    is_time,
    type_name,
)

_EXACT_DIGITS = {DOUBLE: 15, pa.float32(): 7}
_BLANKS, _BLANKS_AROUND_FRACTIONS = r"[\x00-\x20\x7f]*", r"[\x00-\x20]*"
_BOOLEAN_WORDS = ("t", "true", "y", "yes", "1", "f", "false", "n", "no", "0")
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_DAY = r"([+-]?\d{4,7})(?:-(\d\d?)(?:-(\d\d?)(?:[ T].*)?)?)?"
_TIMESTAMP = (
    r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[ T]([01]?\d|2[0-3])(?::([0-5]?\d)(?::([0-5]?\d)(?:\.(\d*))?"
    r"(?: *(?:Z|UTC|([+-])(\d\d)(?::?([0-5]\d))?))?)?)?)?)?)?"
)
# Spark reads some of these: far years, a time of today, a named zone.
_RARE_TIMESTAMP = (
    r"(?:[+-]\d{4,6}|\d{5,6})(?:-\d.*)?|T\d.*|\d\d?:\d.*|\d{4}-\d\d?-\d\d?[ T]\d\d?:\d\d?:\d\d?[.\d]* *[A-Z+-].*"
)
_USUAL_DAY = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_USUAL_TIMESTAMP = rf"{_USUAL_DAY}( ([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{{1,6}})?)?"


def common_type(terms: Sequence[Term]) -> pa.DataType:
    """Returns the type in which Spark, under ANSI rules, compares these terms or chooses among them."""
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


def coerce(terms: Sequence[Term]) -> list[Term]:
    """Casts the terms to their common type."""
    type_ = common_type(terms)
    return [cast(term, type_) for term in terms]


def call(body: str | Callable[..., str], result: pa.DataType, *parameters: pa.DataType) -> Function:
    """Builds a function whose arguments Spark casts to fixed types. `body` is DuckDB's name for it, or writes SQL."""

    def function(*arguments: Term) -> Term:
        if len(arguments) != len(parameters):
            raise refusal(f"a function with {len(arguments)} arguments, where it knows {len(parameters)}")
        values = [implicit(argument, type_).sql for argument, type_ in zip(arguments, parameters, strict=True)]
        sql = f"{body}({', '.join(values)})" if isinstance(body, str) else once(body, *values)
        return Term(f"{sql}::{duckdb_type(result)}", result)

    return function


def implicit(term: Term, target: pa.DataType) -> Term:
    """Applies the cast that Spark adds to a function's argument."""
    if term.type != STRING and target != STRING:
        require(term, is_number if is_number(target) else is_time, f"{a_type(target)}")
    return cast(term, target)


def cast(term: Term, target: pa.DataType, *, or_null: bool = False) -> Term:
    if term.number and target == BIGINT:
        return Term(term.number, BIGINT)
    return term if term.type == target else Term(_cast(term, target, or_null), target)


def _cast(term: Term, target: pa.DataType, or_null: bool) -> str:
    if target == VOID or (term.type == VOID and target in (MICROS, MONTHS)):
        return term.sql
    source, name = term.type, duckdb_type(target)
    if source == VOID or (source == BOOLEAN and is_number(target)):
        return f"{term.sql}::{name}"
    if source == STRING:
        return _from_text(term, target, or_null)
    if target == STRING:
        return _to_text(term)
    if is_number(source) and target == BOOLEAN:
        return f"({term.sql} <> 0)"
    if is_number(source) and is_number(target):
        return _number(term, target, "TRY_CAST" if or_null else "CAST")
    if is_time(source) and is_time(target):
        # By way of the epoch, which spares DuckDB a calendar look-up for each row.
        plain = f"make_timestamp(epoch_us({term.sql}))" if source == TIMESTAMP else f"{term.sql}::TIMESTAMP"
        return f"make_timestamptz(epoch_us({plain}))" if target == TIMESTAMP else f"{plain}::{name}"
    if source == TIMESTAMP and target == BIGINT:
        return since_epoch(term.sql, 1_000_000)
    raise refusal(f"a cast from {type_name(source)} to {type_name(target)}")


def since_epoch(timestamp: str, micros: int) -> str:
    """Returns SQL for the time since 1970 in units of `micros` microseconds, rounded down."""
    return once(lambda us: f"{us} // {micros} - ({us} % {micros} < 0)::INTEGER", f"epoch_us({timestamp})")


def _to_text(term: Term) -> str:
    source = term.type
    if kinds.is_timestamp(source):
        return f"{cast(term, TIMESTAMP_NTZ).sql}::VARCHAR"
    if kinds.is_decimal(source) and source.scale == source.precision:
        return rf"regexp_replace({term.sql}::VARCHAR, '^(-?)\.', '\10.')"
    if source in (BOOLEAN, DATE) or kinds.is_integer(source) or kinds.is_decimal(source):
        return f"{term.sql}::VARCHAR"
    raise refusal(f"{a_type(source)} used as text, which the engines spell differently")


def _number(term: Term, target: pa.DataType, keyword: str) -> str:
    source, sql, name = term.type, term.sql, duckdb_type(target)
    if kinds.is_floating(target):
        if source == DOUBLE:
            return once(lambda x: f"coalesce(TRY_CAST({x} AS FLOAT), ({x} * 'inf'::DOUBLE)::FLOAT)", sql)
        # DuckDB would round a long decimal twice.
        by_text = kinds.is_decimal(source) and source.precision > _EXACT_DIGITS[target]
        return f"{sql}{'::VARCHAR' * by_text}::{name}"
    if kinds.is_floating(source) and kinds.is_decimal(target):  # Spark goes by the digits that a double prints with
        return f"{keyword}({once(lambda x: f'CASE WHEN isfinite({x}) THEN {x}::DOUBLE::VARCHAR END', sql)} AS {name})"
    if kinds.is_decimal(target):
        exact = as_decimal(source)
        room = target.precision - target.scale - (exact.precision - exact.scale)
        always_fits = room >= (exact.scale > target.scale)
        if exact.scale > target.scale:  # first, since rounding up can take a digit more
            sql = f"round({sql}, {target.scale})"
        return f"{sql}::{name}" if always_fits else f"{keyword}({sql} AS {name})"
    if kinds.is_floating(source) and target == BIGINT:  # Spark lets 2^63 pass as the largest bigint
        largest = 2**63 - 1
        return once(lambda x: f"CASE WHEN {x} = {2**63}e0 THEN {largest} ELSE {keyword}(trunc({x}) AS BIGINT) END", sql)
    if not kinds.is_integer(source):
        return f"{keyword}(trunc({sql}) AS {name})"
    return f"{sql}::{name}" if source.bit_width < target.bit_width else f"{keyword}({sql} AS {name})"


def _from_text(term: Term, target: pa.DataType, or_null: bool) -> str:
    usual = _USUAL_DAY if target == DATE else _USUAL_TIMESTAMP
    if is_time(target) and not or_null and re.fullmatch(usual, (term.constant or "").removesuffix("+00:00"), re.ASCII):
        return f"CAST({term.sql} AS {duckdb_type(target)})"
    return parsed(term, lambda value: _read(value, target), target, or_null=or_null)


def parsed(term: Term, read: Callable[[str], str], target: pa.DataType, *, or_null: bool) -> str:
    """Returns SQL that parses text with `read`, which must give null for text that it cannot parse."""
    if or_null:
        return once(read, term.sql)
    failure = f"error({text(f'a text value cannot be cast to {type_name(target)}')})"
    return once(lambda value: f"CASE WHEN {value} IS NOT NULL THEN coalesce({read(value)}, {failure}) END", term.sql)


def _read(value: str, target: pa.DataType) -> str:
    def extract(pattern: str, blanks: str = _BLANKS) -> str:
        return f"nullif(regexp_extract({value}, {_anchored(pattern, blanks)}, 1), '')"

    name = duckdb_type(target)
    if target == BOOLEAN:
        # Both cases are spelt out, since (?i) folds beyond ASCII.
        words = "|".join(f"[{']['.join(c + c.upper() for c in word)}]" for word in _BOOLEAN_WORDS)
        return f"left(lower({extract(f'({words})')}), 1) IN ('t', 'y', '1')"
    if kinds.is_integer(target):
        usual, rest = r"-?\d+", f"TRY_CAST({extract('([+-]?[0-9]+)')} AS {name})"
    elif kinds.is_decimal(target):
        usual, rest = r"-?\d+(\.\d+)?", f"TRY_CAST({extract(f'({_NUMBER})', _BLANKS_AROUND_FRACTIONS)} AS {name})"
    elif kinds.is_floating(target):
        spellings = (f"({_NUMBER})[dDfF]?", "([+-]?NaN|(?i:nan|[+-]?inf(?:inity)?))")
        number = f"coalesce({', '.join(extract(spelling, _BLANKS_AROUND_FRACTIONS) for spelling in spellings)})"
        too_big = f"(regexp_extract({number}, '^-?') || 'inf')::{name}"
        usual, rest = r"-?\d{1,30}(\.\d+)?", f"coalesce(TRY_CAST({number} AS {name}), {too_big})"
    elif target == DATE:
        usual, rest = _USUAL_DAY, with_groups(value, _anchored(_DAY), 3, _day)
    elif kinds.is_timestamp(target):
        return cast(Term(_read_timestamp(value, zoned=target == TIMESTAMP), TIMESTAMP_NTZ), target).sql
    else:
        raise refusal(f"a cast from string to {type_name(target)}")
    return f"CASE WHEN regexp_full_match({value}, {text(usual)}) THEN TRY_CAST({value} AS {name}) ELSE {rest} END"


def _anchored(pattern: str, blanks: str = _BLANKS) -> str:
    return text(f"(?s)^{blanks}(?:{pattern}){blanks}$")


def with_groups(value: str, regex: str, count: int, body: Callable[..., str]) -> str:
    """Returns the SQL that `body` writes from the regex's groups. A group that matched no text is null."""
    names = [f"g{number}" for number in range(count)]
    groups = f"regexp_extract({value}, {regex}, {names})"
    return named(lambda found: body(*(f"nullif({found}['{name}'], '')" for name in names)), groups)


def _day(year: str, month: str, day: str) -> str:
    return f"TRY(make_date({year}::INTEGER, coalesce({month}::INTEGER, 1), coalesce({day}::INTEGER, 1)))"


def timestamp_of(fields: Sequence[str], micros: str = "0") -> str:
    """Returns SQL for a timestamp from its six fields as text. It gives null if there is no such day."""
    year, month, day, hour, minute, second = fields
    seconds = f"{_or_zero(hour)} * 3600 + {_or_zero(minute)} * 60 + {_or_zero(second)}"
    return f"make_timestamp(epoch_us({_day(year, month, day)}) + ({seconds}) * 1000000 + {micros})"


def _or_zero(digits: str) -> str:
    return f"coalesce({digits}::BIGINT, 0)"


def _read_timestamp(value: str, *, zoned: bool) -> str:
    def assembled(*groups: str) -> str:
        fraction, sign, hours, minutes = groups[6:]
        offset = f"({_or_zero(hours)} * 60 + {_or_zero(minutes)})"
        micros = _or_zero(f"rpad({fraction}, 6, '0')")
        if zoned:
            micros += f" + {offset} * CASE {sign} WHEN '-' THEN 60000000 ELSE -60000000 END"
        return f"CASE WHEN {offset} <= 18 * 60 THEN {timestamp_of(groups[:6], micros)} END"

    regex = _anchored(_TIMESTAMP)
    rare = text(f"{REFUSAL}a timestamp with no date, a named zone, or a year that is not of four digits")
    return (
        f"CASE WHEN regexp_full_match({value}, {text(_USUAL_TIMESTAMP)}) THEN TRY_CAST({value} AS TIMESTAMP)"
        f" WHEN regexp_matches({value}, {regex}) THEN {with_groups(value, regex, 10, assembled)}"
        f" WHEN regexp_matches({value}, {_anchored(_RARE_TIMESTAMP)}) THEN error({rare}) END"
    )

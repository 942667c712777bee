"""Spark's ANSI casts in DuckDB, whose own round, trim and accept more."""

from collections.abc import Sequence

import pyarrow as pa
from pyarrow import types as kinds

from wap.engines.embedded.terms import REFUSAL, Term, common_type, duckdb_type, refusal, text
from wap.sql.types import TIMESTAMP, is_number, is_time, type_name

_EXACT_IN_DOUBLE = 15  # digits
_BLANKS = r"[\x00-\x20]*"
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_DAY = r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[ T].*)?)?)?"
_MOMENT = (
    r"(\d{4}-\d\d?-\d\d?)(?:[ T]([01]?\d|2[0-3]):([0-5]?\d)(?::([0-5]?\d)(\.\d{1,6})?\d*"
    r" ?(?:Z|UTC|([+-])(\d\d):?(\d\d)?)?)?)?"
)


def alike(terms: Sequence[Term]) -> list[Term]:
    type_ = common_type(terms)
    return [term if kinds.is_integer(type_) and kinds.is_integer(term.type) else cast(term, type_) for term in terms]


def cast(term: Term, target: pa.DataType, *, or_null: bool = False) -> Term:
    source = term.type
    if source == target:
        return term
    keyword, name = "TRY_CAST" if or_null else "CAST", duckdb_type(target)
    if kinds.is_string(source):
        return Term(_from_text(term.sql, target, or_null), target)
    if term.constant is not None and is_number(source) and kinds.is_floating(target):
        return Term(f"CAST('{term.constant}' AS {name})", target)
    if kinds.is_string(target):
        if kinds.is_floating(source) or kinds.is_timestamp(source) or kinds.is_nested(source):
            raise refusal(f"a {type_name(source)} used as text, which the engines spell differently")
        return Term(f"CAST({term.sql} AS VARCHAR)", target)
    if is_number(source) and is_number(target):
        return Term(f"{keyword}({_number(term, target)} AS {name})", target)
    to_number = kinds.is_boolean(source) and kinds.is_integer(target)
    if kinds.is_null(source) or to_number or (is_time(source) and is_time(target)):
        return Term(f"{keyword}({term.sql} AS {name})", target)
    raise refusal(f"a cast from {type_name(source)} to {type_name(target)}")


def _number(term: Term, target: pa.DataType) -> str:
    source = term.type
    if kinds.is_integer(target) and not kinds.is_integer(source):
        return f"trunc({term.sql})"
    long_decimal = kinds.is_decimal(source) and source.precision > _EXACT_IN_DOUBLE and kinds.is_floating(target)
    if kinds.is_floating(source) and kinds.is_decimal(target):  # Spark goes by the digits that a double prints with
        return f"CASE WHEN isfinite({term.sql}) THEN CAST(CAST({term.sql} AS DOUBLE) AS VARCHAR) END"
    return f"CAST({term.sql} AS VARCHAR)" if long_decimal else term.sql


def _from_text(sql: str, target: pa.DataType, or_null: bool) -> str:
    value = _parsed(sql, target)
    if or_null:
        return value
    failure = text(f"a text value cannot be cast to {type_name(target)}")
    return f"CASE WHEN {sql} IS NOT NULL THEN coalesce({value}, error({failure})) END"


def _parsed(sql: str, target: pa.DataType) -> str:
    def part(pattern: str, group: int = 1) -> str:
        return f"nullif(regexp_extract({sql}, {text(f'(?s)^{_BLANKS}(?:{pattern}){_BLANKS}$')}, {group}), '')"

    name = duckdb_type(target)
    if kinds.is_integer(target):
        return f"TRY_CAST({part('([+-]?[0-9]+)')} AS {name})"
    if kinds.is_decimal(target):
        return f"TRY_CAST({part(f'({_NUMBER})')} AS {name})"
    if kinds.is_floating(target):
        return f"TRY_CAST(coalesce({part(f'({_NUMBER})[dDfF]?')}, {part('(?i)(nan|[+-]?inf(?:inity)?)')}) AS {name})"
    if kinds.is_boolean(target):
        return f"left(lower({part('(?i)(t|true|y|yes|1|f|false|n|no|0)')}), 1) IN ('t', 'y', '1')"
    if kinds.is_date(target):
        month, day = (f"coalesce({part(_DAY, group)}, '1')" for group in (2, 3))
        return f"TRY_CAST({part(_DAY)} || '-' || {month} || '-' || {day} AS DATE)"
    if not kinds.is_timestamp(target):
        raise refusal(f"a cast from string to {type_name(target)}")
    day, hour, minute, second, fraction, sign, zone_hours, zone_minutes = (part(_MOMENT, n) for n in range(1, 9))
    clock = " || ':' || ".join(f"coalesce({number}, '0')" for number in (hour, minute, second))
    zone = (
        f"coalesce({sign} || {zone_hours} || ':' || coalesce({zone_minutes}, '00'), '')"
        if target == TIMESTAMP
        else "''"
    )
    unusual = text(f"{REFUSAL}a timestamp that is not written as 2024-03-01 10:00:00")
    moment = f"{day} || ' ' || {clock} || coalesce({fraction}, '') || {zone}"
    return (
        f"CASE WHEN {day} IS NOT NULL THEN TRY_CAST({moment} AS {name})"
        f" WHEN regexp_matches({sql}, {text(f'^{_BLANKS}([+-]?[0-9]{{4}}|T|[0-9]+:)')}) THEN error({unusual}) END"
    )

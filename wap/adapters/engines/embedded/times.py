"""Translates dates, timestamps and intervals. Spark runs in UTC, so they are worked out on timestamps with no zone."""

import re
from functools import partial

import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.engines.embedded.casts import call, cast, implicit, parsed, since_epoch, timestamp_of, with_groups
from wap.adapters.engines.embedded.errors import Unlisted
from wap.adapters.engines.embedded.terms import NULL, Function, Term, constant_text, require, string, text
from wap.adapters.engines.embedded.types import BIGINT, DATE, INT, MICROS, MONTHS, STRING, VOID
from wap.core.sql.types import TIMESTAMP, TIMESTAMP_NTZ, is_time

_MICROS_IN = {"MICROSECOND": 1, "MILLISECOND": 1000, "SECOND": 10**6, "MINUTE": 60 * 10**6, "HOUR": 3600 * 10**6}
_MICROS_IN |= {"DAY": 24 * _MICROS_IN["HOUR"], "WEEK": 7 * 24 * _MICROS_IN["HOUR"]}
_MONTHS_IN = {"MONTH": 1, "YEAR": 12}
_WHOLE_DAYS = "days"  # as an interval's constant: it leaves a date a date
_PERIODS = {"YEAR": "year", "YYYY": "year", "YY": "year", "QUARTER": "quarter", "WEEK": "week"}
_PERIODS |= {"MONTH": "month", "MON": "month", "MM": "month"}
_SHORT_PERIODS = {"DAY": "day", "DD": "day", "HOUR": "hour", "MINUTE": "minute", "SECOND": "second"}
# Each field of a format, in the order of `timestamp_of`'s fields: how it is written, and how it is read.
_FIELDS = {
    "yyyy": ("%Y", r"(\d{4})"),
    "MM": ("%m", r"(\d\d)"),
    "dd": ("%d", r"(\d\d)"),
    "HH": ("%H", r"([01]\d|2[0-3])"),
    "mm": ("%M", r"([0-5]\d)"),
    "ss": ("%S", r"([0-5]\d)"),
}
_DEFAULT_FORMAT = string("yyyy-MM-dd HH:mm:ss")


def interval(count: str, unit: str) -> Term:
    unit = unit.upper().removesuffix("S")
    if not re.fullmatch(r"[+-]?[0-9]{1,7}", count) or unit not in _MICROS_IN | _MONTHS_IN:
        raise Unlisted
    if unit in _MONTHS_IN:
        return Term(f"({int(count) * _MONTHS_IN[unit]})", MONTHS, _WHOLE_DAYS)
    return Term(f"({int(count) * _MICROS_IN[unit]})::BIGINT", MICROS, _WHOLE_DAYS if unit in ("DAY", "WEEK") else None)


def is_temporal(type_: pa.DataType) -> bool:
    return is_time(type_) or type_ in (MICROS, MONTHS)


def _as_ntz(value: Term) -> str:
    return cast(implicit(value, TIMESTAMP) if value.type == STRING else _time(value), TIMESTAMP_NTZ).sql


def _time(value: Term) -> Term:
    return require(value, is_time, "a date or a timestamp")


def arithmetic(left: Term, sign: str, right: Term) -> Term:
    """Adds or subtracts where at least one side is a time or an interval."""
    if VOID in (left.type, right.type):
        return NULL
    if sign == "+" and is_time(right.type) and not is_time(left.type):
        left, right = right, left
    if sign not in "+-":
        raise Unlisted
    if left.type == right.type and not is_time(left.type):
        return Term(f"({left.sql} {sign} {right.sql})", left.type, left.constant and right.constant)
    if is_time(left.type) and is_time(right.type) and sign == "-":
        return Term(f"(epoch_us({_as_ntz(left)}) - epoch_us({_as_ntz(right)}))", MICROS)
    if left.type == DATE and kinds.is_integer(right.type):
        return _days_later(sign, left, right)
    if not is_time(left.type) or right.type not in (MICROS, MONTHS):
        raise Unlisted
    step = f"to_months({right.sql})" if right.type == MONTHS else f"to_microseconds({right.sql})"
    result = TIMESTAMP if left.type == DATE and right.constant != _WHOLE_DAYS else left.type
    return cast(Term(f"({_as_ntz(left)} {sign} {step})", TIMESTAMP_NTZ), result)


def _days_later(sign: str, day: Term, days: Term) -> Term:
    require(days, lambda type_: type_ in (pa.int8(), pa.int16(), INT, STRING), "an int")
    return call(lambda start, count: f"{start} {sign} {count}", DATE, DATE, INT)(day, days)


def elapsed(unit: str, start: Term, end: Term) -> Term:
    """Translates timestampdiff(), for units of a fixed length."""
    if (micros := _MICROS_IN.get(unit.upper())) is None:
        raise Unlisted("in that unit")
    return Term(f"((epoch_us({_as_ntz(end)}) - epoch_us({_as_ntz(start)})) // {micros})", BIGINT)


def _truncated(value: str, unit: Term, periods: dict[str, str]) -> Term:
    if (period := periods.get(constant_text(unit).upper())) is None:
        raise Unlisted("in that unit")
    return Term(f"date_trunc('{period}', {value})::TIMESTAMP", TIMESTAMP_NTZ)


def _format_pieces(pattern: Term) -> list[str]:
    pieces = [found[0] for found in re.finditer(r"'T'|([a-zA-Z])\1*|.", constant_text(pattern), re.DOTALL)]
    if not pieces or any(piece not in (*_FIELDS, "'T'", *"-/.:_, ") for piece in pieces):
        raise Unlisted(f"whose format has more than {', '.join(_FIELDS)} and separators")
    return [piece.strip("'") for piece in pieces]


def _formatted(value: Term, pattern: Term) -> Term:
    format_ = "".join(_FIELDS[piece][0] if piece in _FIELDS else piece for piece in _format_pieces(pattern))
    return Term(f"strftime({_as_ntz(value)}, {text(format_)})", STRING)


def _to_time(target: pa.DataType, value: Term, pattern: Term | None = None, *, or_null: bool = False) -> Term:
    if pattern is None or is_time(value.type):
        as_text = target == DATE and kinds.is_integer(value.type)  # Spark reads the number as text
        return cast(cast(value, STRING) if as_text else value, target, or_null=or_null)
    pieces = _format_pieces(pattern)
    fields = [piece for piece in pieces if piece in _FIELDS]
    if len(set(fields)) != len(fields) or set(fields) != set(list(_FIELDS)[: len(fields)]) or not fields:
        raise Unlisted("whose format skips or repeats a field")
    regex = text("^" + "".join(_FIELDS[p][1] if p in _FIELDS else f"[{p}]" for p in pieces) + "$")

    def assembled(*groups: str) -> str:
        return timestamp_of([dict(zip(fields, groups, strict=True)).get(field, "NULL") for field in _FIELDS])

    sql = parsed(cast(value, STRING), lambda s: with_groups(s, regex, len(fields), assembled), target, or_null=or_null)
    return cast(Term(sql, TIMESTAMP_NTZ), target)


def _unix_timestamp(value: Term, pattern: Term = _DEFAULT_FORMAT) -> Term:
    return Term(f"(epoch_us({_to_time(TIMESTAMP, value, pattern).sql}) // 1000000)", BIGINT)


def _since_epoch(micros: int, value: Term) -> Term:
    return Term(since_epoch(_as_ntz(value), micros) if micros > 1 else f"epoch_us({_as_ntz(value)})", BIGINT)


def _time_part(field: str) -> Function:
    return lambda value: Term(f"{field}({_as_ntz(value)})::INTEGER", INT)


PARTS: dict[str, Function] = {
    **{field: call(field, INT, DATE) for field in ("year", "quarter", "month", "day")},
    **{field: _time_part(field) for field in ("hour", "minute")},
}
FUNCTIONS: dict[str, Function] = {
    **PARTS,
    "second": _time_part("second"),
    "dayofmonth": PARTS["day"],
    "dayofweek": call(lambda day: f"dayofweek({day}) + 1", INT, DATE),
    "weekday": call(lambda day: f"isodow({day}) - 1", INT, DATE),
    "dayofyear": call("dayofyear", INT, DATE),
    "weekofyear": call("weekofyear", INT, DATE),
    "last_day": call("last_day", DATE, DATE),
    **dict.fromkeys(("date_add", "dateadd"), partial(_days_later, "+")),
    "date_sub": partial(_days_later, "-"),
    "add_months": call(lambda day, months: f"{day} + to_months({months})", DATE, DATE, INT),
    "date_trunc": lambda unit, value: cast(_truncated(_as_ntz(value), unit, _PERIODS | _SHORT_PERIODS), TIMESTAMP),
    "trunc": lambda value, unit: cast(_truncated(implicit(value, DATE).sql, unit, _PERIODS), DATE),
    "date_format": _formatted,
    "to_date": partial(_to_time, DATE),
    "to_timestamp": partial(_to_time, TIMESTAMP),
    "try_to_timestamp": partial(_to_time, TIMESTAMP, or_null=True),
    "unix_timestamp": _unix_timestamp,
    "unix_date": call(lambda day: f"{day} - DATE '1970-01-01'", INT, DATE),
    "unix_seconds": partial(_since_epoch, 1_000_000),
    "unix_millis": partial(_since_epoch, 1000),
    "unix_micros": partial(_since_epoch, 1),
    "timestamp_micros": lambda micros: cast(call("make_timestamp", TIMESTAMP_NTZ, BIGINT)(micros), TIMESTAMP),
}
days_between = call(lambda end, start: f"{end} - {start}", INT, DATE, DATE)

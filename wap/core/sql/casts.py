"""Casts that lose nothing. Each has a test for the values that it would change, so their rows can be set aside."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.sql.nesting import MAX_LAMBDA_LEVELS, list_levels, paired_fields
from wap.core.sql.text import all_of, literal, matches
from wap.core.sql.types import MAX_PRECISION, TIMESTAMP, TIMESTAMP_NTZ, as_decimal, is_number, is_time, type_name

_YEAR = r"(?:[1-9]\d\d\d|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_DAY = rf"{_YEAR}-\d\d?-\d\d?"
_CLOCK = r"[ T]([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6}0*)?)?"
_ZONE = r" ?(Z|UTC|[+-](0\d|1[0-4])(:?[0-5]\d)?)"
_NOT_FINITE = r"([nN][aA][nN]|[+-]?[iI]nf(inity)?)"
_NO_LEADING_ZERO = r"-?(0|[1-9]\d*)"
_ZERO = r"[+-]?[0.]+([eE][+-]?\d+)?"
_ZONE_AFTER_MINUTES = r"^([^:]*[ T]\d\d?:\d\d)([ ZU+-])"
_ITEM = "_wap_each"  # an element of a list, in a lambda
_DOUBLE_DIGITS = 17  # the most that a double prints with
_SAFE_DIGITS = {pa.float32(): 6, pa.float64(): 15}  # any number of this many digits comes back as it was written


@dataclass(frozen=True)
class Cast:
    value: str  # the SQL of the new value
    fits: str | None = None  # SQL that is true for a value that survives; None if all do


def lossless_cast(column: str, source: pa.DataType, target: pa.DataType, *, stated: bool) -> Cast | None:
    """Returns the cast, or None between types of different kinds. `stated` means that a contract chose `target`."""
    name = type_name(target)
    if source == target:
        return Cast(column)
    if kinds.is_null(source):
        return Cast(f"CAST(NULL AS {name})")
    if source == pa.string():
        return _from_text(f"trim({column})", target, stated)
    if pairs := paired_fields(source, target):
        return _nested(column, target, pairs, stated) if list_levels(target) <= MAX_LAMBDA_LEVELS else None
    if source == TIMESTAMP and target == TIMESTAMP_NTZ:  # the column would mix local clocks with UTC
        return Cast(f"CAST({column} AS {name})", "FALSE")
    if _widens(source, target):
        return Cast(f"CAST({column} AS {name})")
    if (is_number(source) and is_number(target)) or (is_time(source) and is_time(target)):
        value = f"try_cast({column} AS {name})"
        fits = [f"try_cast({value} AS {type_name(source)}) = {column}"]
        # Spark takes the float 2^63 for the largest bigint, which is one less.
        if kinds.is_floating(source) and kinds.is_integer(target):
            fits.append(f"{column} < {2 ** (target.bit_width - 1)}e0")
        if kinds.is_integer(source) and kinds.is_floating(target):
            fits.append(f"{value} < {2 ** (source.bit_width - 1)}e0")
        return Cast(value, all_of(fits))
    return None


def parses_text(source: pa.DataType, target: pa.DataType) -> bool:
    """Tells whether a cast would read a string as another type, at any depth."""
    pairs = paired_fields(source, target) or ()
    return source == pa.string() != target or any(parses_text(sent.type, expected.type) for sent, expected in pairs)


def _nested(column: str, target: pa.DataType, pairs: Sequence[tuple[pa.Field, pa.Field]], stated: bool) -> Cast | None:
    """Casts each value inside a struct, a list or a map as it would cast a column. `pairs` matches their fields."""
    values = [f"{column}[{literal(sent.name)}]" if kinds.is_struct(target) else _ITEM for sent, _ in pairs]
    casts = []
    for value, (sent, expected) in zip(values, pairs, strict=True):
        if (cast := lossless_cast(value, sent.type, expected.type, stated=stated)) is None:
            return None
        casts.append(Cast(cast.value, cast.fits and f"{value} IS NULL OR coalesce({cast.fits}, FALSE)"))
    if kinds.is_list(target):
        return _each(column, casts[0])
    if kinds.is_map(target):
        return _map(column, *casts, *(field.type for field in pairs[0]))
    fields = ", ".join(f"{literal(field.name)}, {cast.value}" for field, cast in zip(target, casts, strict=True))
    return Cast(f"CASE WHEN {column} IS NOT NULL THEN named_struct({fields}) END", _all_fit(casts))


def _each(array: str, item: Cast) -> Cast:
    value = array if item.value == _ITEM else f"transform({array}, {_ITEM} -> {item.value})"
    return Cast(value, item.fits and f"forall({array}, {_ITEM} -> {item.fits})")


def _map(column: str, key: Cast, item: Cast, source_key: pa.DataType, target_key: pa.DataType) -> Cast | None:
    keys, items = _each(f"map_keys({column})", key), _each(f"map_values({column})", item)
    if parses_text(source_key, target_key):  # '1' and '01' would become one key
        if kinds.is_floating(target_key) or kinds.is_nested(target_key):
            return None
        keys = Cast(keys.value, all_of([keys.fits, f"size(array_distinct({keys.value})) = size({column})"]))
    value = f"map_from_arrays({keys.value}, {items.value})"
    # A null or repeated key is an error, where a value that does not fit must only be set aside.
    return Cast(f"CASE WHEN {keys.fits} THEN {value} END" if keys.fits else value, _all_fit([keys, items]))


def _all_fit(casts: Sequence[Cast]) -> str | None:
    return all_of(cast.fits for cast in casts) if any(cast.fits for cast in casts) else None


def is_wider(one: pa.DataType, other: pa.DataType) -> bool:
    """Tells whether `one` is a type of the same kind as `other`, with room for values that `other` cannot hold."""
    if pairs := paired_fields(one, other):
        changed = [(new.type, old.type) for new, old in pairs if new.type != old.type]
        return bool(changed) and all(is_wider(new, old) for new, old in changed)
    has_more_parts = (kinds.is_integer(other) and is_number(one) and not kinds.is_integer(one)) or (
        kinds.is_date(other) and kinds.is_timestamp(one)
    )
    return one != other and bool(_widens(other, one) or has_more_parts)


def holds_every_value(wide: pa.DataType, narrow: pa.DataType) -> bool:
    """Tells whether a column can be widened from one plain type to the other. These are Delta's own widenings."""
    return _widens(narrow, wide) or (narrow, wide) == (pa.date32(), TIMESTAMP_NTZ)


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
        scientific = _is(text, r"[+-]?\d(\.\d+)?[eE][+-]?\d\d?")  # as Java and Python print 0E-8
        exact = f"CASE WHEN {scientific} THEN {_places(text)} <= {target.scale} OR {_is(text, _ZERO)} END"
        value = f"CASE WHEN {_is(text, pattern)} THEN {value} WHEN {exact} THEN {value} END"
        return Cast(value, f"{value} IS NOT NULL")
    elif kinds.is_floating(target):
        pattern = rf"({whole}(\.\d*)?|[+-]?\.\d+)([eE][+-]?\d{{1,3}})?|{_NOT_FINITE}"
        also = _keeps_its_digits(text, value, target)
    elif kinds.is_boolean(target):
        pattern = "(?i)true|false|t|f|yes|no|y|n|1|0"
    elif kinds.is_date(target):
        pattern = rf"{_DAY}([ T]00?:00(:00(\.0+)?)?Z?)?"
    elif kinds.is_timestamp(target):
        pattern = f"{_DAY}({_CLOCK}({_ZONE})?)?" if target.tz else f"{_DAY}({_CLOCK})?"
        value = _as_timestamp(text, target)
    else:
        return None
    value = f"CASE WHEN {_is(text, pattern)} THEN {value} END"
    return Cast(value, all_of([f"{value} IS NOT NULL", also]))


def _as_timestamp(text: str, target: pa.DataType) -> str:
    if not target.tz:
        return f"try_cast({text} AS {type_name(target)})"
    # Spark reads a zone only after seconds.
    with_seconds = f"regexp_replace({text}, {literal(_ZONE_AFTER_MINUTES)}, '$1:00$2')"
    return f"try_cast(IF({matches(text, _ZONE_AFTER_MINUTES)}, {with_seconds}, {text}) AS TIMESTAMP)"


def _keeps_its_digits(text: str, value: str, target: pa.DataType) -> str:
    """Returns SQL that tests that a float has the digits that were written, though binary fractions are inexact."""
    if target == pa.float32():
        half_a_unit = f"try_cast(concat('5e', -1 - {_places(text)}) AS DOUBLE)"
        close = f"abs({value} - try_cast({text} AS DOUBLE)) <= {half_a_unit}"
    else:
        is_whole, whole = _is(text, r"[+-]?\d{1,18}(\.0*)?"), f"try_cast(substring_index({text}, '.', 1) AS BIGINT)"
        close = f"IF({is_whole}, try_cast({value} AS BIGINT) = {whole}, {_digits(text)} <= {_DOUBLE_DIGITS})"
    surely = _is(text, rf"[-+.\d]{{1,{_SAFE_DIGITS[target]}}}|{_ZERO}|{_NOT_FINITE}")
    return f"CASE WHEN {surely} THEN TRUE WHEN {value} <> 0 AND abs({value}) < CAST('inf' AS DOUBLE) THEN {close} END"


def _digits(text: str) -> str:
    """Returns SQL that counts a number's significant digits."""
    return f"length(trim(BOTH '0' FROM regexp_replace({text}, '[-+.]|[eE].*', '')))"


def _places(text: str) -> str:
    """Returns SQL for the position of a number's last significant digit, counted from the decimal point."""
    fraction = f"length(regexp_extract({text}, '[.]([0-9]*[1-9])', 1))"
    return f"({fraction} - coalesce(try_cast(regexp_extract({text}, '[eE](.*)', 1) AS SMALLINT), 0))"


def _is(text: str, pattern: str) -> str:
    """Returns SQL that tests whether the whole text matches the pattern."""
    flags, body = ("(?i)", pattern[4:]) if pattern.startswith("(?i)") else ("", pattern)
    return matches(text, rf"{flags}\A(?:{body})\z")


def type_guesses(column: str, *, times_only: bool, example: str | None = None) -> dict[pa.DataType, str]:
    """Returns the types to try, in order, for text with no stated type, each with a test that all values must pass.

    `example` is any one of the values. It rules most types out, whose tests take an engine long to plan.
    """
    text = f"trim({column})"
    # 12E45 is more often a code than a number.
    plain_double = rf"-?(0|[1-9]\d{{0,14}})(\.\d+([eE][+-]?\d\d?)?|[eE][+-]\d\d?)?|{_NOT_FINITE}"
    few_digits = f"length({text}) <= {_DOUBLE_DIGITS} OR {_digits(text)} <= {_DOUBLE_DIGITS}"
    day = rf"{_YEAR}-\d\d-\d\d"
    guesses = {
        pa.int64(): (r"-?(0|[1-9]\d{0,17})", None),
        pa.float64(): (plain_double, few_digits),
        pa.bool_(): ("(?i)true|false", None),
        pa.date32(): (day, f"try_cast({text} AS DATE) IS NOT NULL"),
        TIMESTAMP: (f"{day}({_CLOCK}({_ZONE})?)?", f"{_as_timestamp(text, TIMESTAMP)} IS NOT NULL"),
    }
    return {
        type_: f"CASE WHEN {_is(text, pattern)} THEN {also} ELSE FALSE END" if also else _is(text, pattern)
        for type_, (pattern, also) in guesses.items()
        if (is_time(type_) or not times_only) and (example is None or re.fullmatch(pattern, example.strip()))
    }


def cast_advice(target: pa.DataType, example: object = None) -> str:
    """Says what to do about a value that did not cast. It offers every format that fits, as any may be meant."""
    if target == TIMESTAMP_NTZ and getattr(example, "tzinfo", None):
        return "It has a zone, which the column would drop. Send local times with no zone, or make it a timestamp"
    if kinds.is_nested(target):
        return "A value inside it would change. Mend the source, or state the column's type under columns"
    if wider := _wider_for(target, example):
        stated = f'"{type_name(wider)}"' if kinds.is_decimal(wider) else type_name(wider)
        return f"Mend the source, or state {stated} for it under columns and send it again, which widens the table"
    text = example.strip().strip('"') if isinstance(example, str) else ""
    if is_time(target) and (patterns := _date_patterns(text)):
        lines = [f'dates: ["{pattern}"]' for pattern in patterns]
    elif is_number(target) and re.fullmatch(r'(?=.*,)[-+(\d., ]+\)?|"[-+\d.]+"', str(example)):
        lines = ['decimal: "."', 'decimal: ","']
    elif re.fullmatch(r"(?i)#?n/?a|nan|nat|null|none|nil|\\N|[-?.]+", text):
        lines = [f"nulls: ['{text}']"]
    else:
        spelling = "nulls or dates" if is_time(target) else "nulls or decimal" if is_number(target) else "nulls"
        return f"Mend the source, or state the column's type under columns, or its spelling under format ({spelling})"
    return "Mend the source, or state its spelling in the contract: " + " or ".join(f"format: {{{x}}}" for x in lines)


def _wider_for(target: pa.DataType, example: object) -> pa.DataType | None:
    """Returns a type that the column can be widened to and that holds the example, if that is a number."""
    text = str(example).strip()
    if not is_number(target) or not re.fullmatch(rf"{_NO_LEADING_ZERO}(\.\d+)?([eE][+-]?\d\d?)?", text):
        return None
    if kinds.is_floating(target):
        return pa.float64() if target == pa.float32() else None
    whole, _, fraction = format(Decimal(text), "f").partition(".")
    places, own = len(fraction.rstrip("0")), as_decimal(target)
    if kinds.is_integer(target) and not places and abs(int(whole)) < 2**63:
        return pa.int64() if target != pa.int64() else None
    scale = max(own.scale, places)
    precision = max(own.precision - own.scale, len(whole.lstrip("-0"))) + scale
    return wider if precision <= MAX_PRECISION and (wider := pa.decimal128(precision, scale)) != target else None


def _date_patterns(text: str) -> list[str]:
    if not (parts := re.match(r"(\d\d?)([-/. ])(\d\d?|[A-Za-z]{3})\2(\d{4}|\d\d)\b", text)):
        return []
    first, separator, second, last = parts.groups()
    year = "%Y" if len(last) == 4 else "%y"
    if second.isalpha():
        return [separator.join(("%d", "%b", year))]
    orders = [(("%d", "%m", year), second), (("%m", "%d", year), first)]
    orders += [(("%y", "%m", "%d"), second)] if year == "%y" else []
    return [separator.join(order) for order, month in orders if int(month) <= 12]

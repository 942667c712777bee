"""Casts text with Arrow, if every value is so plainly spelt that the casts in SQL would give the same."""

from contextlib import suppress
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

_DAY = r"[12]\d\d\d-\d\d-\d\d"
_TIME = rf"{_DAY}[ T](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{{1,6}})?"
_ZONE = r"(?:Z|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?)"
# No more than the 17 digits that a double keeps, of which 15 may stand before the point.
_DIGITS = "|".join(rf"[1-9]\d{{{whole - 1}}}(?:\.\d{{1,{17 - whole}}})?" for whole in range(1, 16))
_DOUBLE = rf"-?(?:0|0\.0{{0,20}}\d{{1,17}}|{_DIGITS})(?:[eE][+-]\d\d?)?"


def plainly_cast(texts: pa.Array, type_: pa.DataType) -> pa.Array | None:
    """Returns the values, or None if any needs a closer look. Each would also pass as a guess of this type."""
    for pattern, read_as in _spellings(type_):
        if not pc.match_substring_regex(texts, rf"\A(?:{pattern})\z").false_count:
            with suppress(pa.ArrowInvalid):  # it is out of range
                return texts.cast(read_as).cast(type_)
    return None


@cache
def _spellings(type_: pa.DataType) -> list[tuple[str, pa.DataType]]:
    if kinds.is_integer(type_):
        return [(r"0|-?[1-9]\d{0,17}", type_)]
    if kinds.is_float64(type_):
        return [(_DOUBLE, type_)]
    if kinds.is_decimal(type_) and 0 < type_.scale < type_.precision:
        return [(rf"-?(?:0|[1-9]\d{{0,{type_.precision - type_.scale - 1}}})(?:\.\d{{1,{type_.scale}}})?", type_)]
    if kinds.is_date(type_):
        return [(_DAY, type_)]
    if kinds.is_timestamp(type_):
        return [(_TIME, pa.timestamp("us")), *[(_TIME + _ZONE, type_)] * bool(type_.tz)]
    return []

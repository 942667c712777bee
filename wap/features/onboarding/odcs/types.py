"""Converts ODCS types and values to wap's."""

import json
import re
from datetime import date, datetime
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.sql.types import MAX_PRECISION, TIMESTAMP, TIMESTAMP_NTZ, is_number, is_time, parse_type, type_name
from wap.features.onboarding.odcs.fields import Part, Uncarried

# Other databases' names for Spark's types.
_SPELLINGS = {
    "string": r"n?(var)?char2?|character( varying)?|bpchar|n?text|(tiny|medium|long)text|clob|uuid|uniqueidentifier",
    "boolean": "bool",
    "smallint": "int2|int16|smallserial",
    "int": "int4|int32|mediumint|serial",
    "bigint": "int8|int64|bigserial",
    "float": "float4|float32",
    "double": "float8|float64|double precision",
    "timestamp": "timestamp_?tz|timestamp with (local )?time zone|datetimeoffset",
    "timestamp_ntz": "datetime2?|timestamp without time zone",
    "binary": "bytea|bytes|varbinary|blob",
}
_LOGICAL = {
    "string": (pa.string(), lambda type_: type_ in (pa.string(), pa.binary())),
    "integer": (pa.int64(), lambda type_: kinds.is_integer(type_) or (kinds.is_decimal(type_) and not type_.scale)),
    "number": (pa.float64(), is_number),
    "boolean": (pa.bool_(), kinds.is_boolean),
    "date": (pa.date32(), is_time),  # 3.0 has no other type for a timestamp
    "timestamp": (TIMESTAMP, kinds.is_timestamp),
    "object": (None, lambda type_: kinds.is_struct(type_) or kinds.is_map(type_)),
    "array": (None, kinds.is_list),
    "map": (None, kinds.is_map),
}
NUMBER_FORMATS = {
    **{"i8": pa.int8(), "i16": pa.int16(), "i32": pa.int32(), "i64": pa.int64()},
    **{"u8": pa.int16(), "u16": pa.int32(), "u32": pa.int64(), "u64": pa.decimal128(20, 0)},
    **{"f32": pa.float32(), "f64": pa.float64()},
}


def property_type(part: Part, nested: pa.DataType | None) -> tuple[pa.DataType | None, int | None]:
    """Returns the type, and the length that a varchar(n) allows. `nested` is what its properties or items make up."""
    type_, length = nested, None
    with part.carrying("physicalType"):
        stated = " ".join(part.get("physicalType", str, "").split())
        if stated and not (nested is not None and stated.lower() in ("struct", "record", "object", "array", "list")):
            type_, length = _physical(stated)
            if re.search(r"<.*char ?\(", stated, re.IGNORECASE):
                raise Uncarried("it is used, but the lengths inside it are not checked")
    with part.carrying("logicalType"):
        if logical := part.get("logicalType", str):
            default, agrees = _LOGICAL.get(logical, (None, lambda _: False))
            type_ = _refined(default, part.part("logicalTypeOptions")) if type_ is None else type_
            if type_ is None:
                raise Uncarried("it gives no full Delta type, so the first published batch sets the column's")
            if not agrees(type_):
                raise Uncarried(f"the column has the type {type_name(type_)}, which does not ensure it")
    return type_, length


def _physical(stated: str) -> tuple[pa.DataType, int | None]:
    base = re.sub(r" ?\([^)]*\)", "", stated).lower()
    sizes = [int(size) for size in re.findall(r"\d{1,10}", stated.partition("(")[2])]
    name = next((name for name, others in _SPELLINGS.items() if re.fullmatch(f"{name}|{others}", base)), stated)
    if base in ("decimal", "dec", "numeric", "number"):
        if not sizes or sizes[0] > MAX_PRECISION:
            raise Uncarried(f"a decimal needs a precision of at most {MAX_PRECISION}, so logicalType decides")
        name = "decimal" + stated[len(base) :]
    try:
        return parse_type(name), sizes[0] if name == "string" and sizes else None
    except ValueError:
        raise Uncarried("Delta has no such type, so logicalType decides") from None


def _refined(type_: pa.DataType | None, options: Part) -> pa.DataType | None:
    format_ = str(options.get("format"))
    if type_ is not None and is_number(type_):
        return NUMBER_FORMATS.get(format_, type_)
    if type_ == TIMESTAMP or (type_ == pa.date32() and re.search("yy.*[Hh]", format_)):
        return TIMESTAMP_NTZ if options.get("timezone") is False else TIMESTAMP
    return type_


def number(value: Any) -> int | float:
    """Returns the value, or raises Uncarried unless it is a number that wap can compare."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 10**MAX_PRECISION:
        raise Uncarried(f"{value!r} is not a number that wap can compare")
    return value


def typed(value: Any, type_: pa.DataType) -> Any:
    """Converts a value from the file to a value of the column's type."""
    try:
        if is_number(type_):
            found = number(json.loads(value) if isinstance(value, str) else value)
            # The float nearest 0.1 is above the double nearest 0.1, and must still meet `maximum: 0.1`.
            return pa.scalar(float(found), type_).as_py() if type_ == pa.float32() else found
        if is_time(type_) and isinstance(value, str | date):
            moment = datetime.fromisoformat(str(value))
            return moment.date() if kinds.is_date(type_) and moment.time() == datetime.min.time() else moment
    except (ValueError, RecursionError):
        pass
    if (type(value), type_) in ((str, pa.string()), (bool, pa.bool_())):
        return value
    advice = ". Put it in quotes" if type_ == pa.string() else ""
    raise Uncarried(f"{value} is not a value of the column's type, {type_name(type_)}{advice}")


def java_regex(pattern: Any) -> str:
    """Converts an ECMAScript pattern, as ODCS has them, to Java's, whose `$` also matches before a last line break."""
    try:
        re.compile(re.sub(r"\\[pP]\{\w+\}|\\k<\w+>|(?<=\()\?<\w+>", "x", pattern))
    except (re.error, TypeError, OverflowError, RecursionError):
        raise Uncarried("the pattern is not a regular expression that wap can read") from None
    return re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]|\$", lambda found: r"\z" if found[0] == "$" else found[0], pattern)

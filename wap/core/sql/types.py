"""Column types, which are Arrow types inside wap, and Spark SQL names in contracts, queries and messages."""

import re
import weakref
from functools import lru_cache
from itertools import accumulate

import pyarrow as pa
from pyarrow import types as kinds
from sqlglot import exp
from sqlglot.errors import SqlglotError

from wap.core.errors import UsageError

TIMESTAMP = pa.timestamp("us", "UTC")
TIMESTAMP_NTZ = pa.timestamp("us")
MAX_PRECISION = 38
MAX_TYPE_LEVELS = 32  # delta-rs cannot read back a schema of some 40 structs, one inside the other

_NAMES = {
    pa.string(): "string",
    pa.bool_(): "boolean",
    pa.int8(): "tinyint",
    pa.int16(): "smallint",
    pa.int32(): "int",
    pa.int64(): "bigint",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.date32(): "date",
    pa.binary(): "binary",
    TIMESTAMP: "timestamp",
    TIMESTAMP_NTZ: "timestamp_ntz",
    pa.null(): "void",
}
_PARSED = {exp.DataType.build(name, dialect="spark").this: type_ for type_, name in _NAMES.items() if name != "void"}
_WIDENED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}
_DIGITS = {pa.int8(): 3, pa.int16(): 5, pa.int32(): 10, pa.int64(): 20}
_POSITIONS: dict[int, dict[str, int]] = {}


@lru_cache(maxsize=256)  # a wide table has the same few types many times over
def parse_type(name: str) -> pa.DataType:
    bare = re.sub(r"`[^`]*`(?=[`\s]*[\w:`])|'[^']*'|\([\d\s,]*\)", "", name)  # less fields' names, comments and sizes
    if max(accumulate((sign == "<") - (sign == ">") for sign in bare), default=0) > MAX_TYPE_LEVELS:
        raise ValueError(f"the type is nested past the limit of {MAX_TYPE_LEVELS} levels. Flatten it")
    try:
        if re.search(r"[(\[`]", bare):  # sqlglot would read an expression there, in exponential time
            raise ValueError
        return from_parsed(exp.DataType.build(name, dialect="spark"))
    except (SqlglotError, KeyError, ValueError, AttributeError, RecursionError):
        raise ValueError(
            f"{name!r:.200} is not a type that wap knows. Use one such as string, bigint, double, boolean, date, "
            'timestamp or "decimal(10,2)" (in quotes, for its comma)'
        ) from None


def from_parsed(parsed: exp.DataType) -> pa.DataType:
    inner = parsed.expressions
    match parsed.this.name:
        case "DECIMAL":
            precision, scale = [*(int(number.name) for number in inner), 0][:2] if inner else (10, 0)
            if scale > precision:
                raise ValueError("the scale is above the precision")
            return pa.decimal128(precision, scale)
        case "ARRAY":
            (element,) = inner
            return pa.list_(from_parsed(element))
        case "MAP":
            key, value = inner
            return pa.map_(from_parsed(key), from_parsed(value))
        case "STRUCT":
            return pa.struct([(field.name, from_parsed(field.args["kind"])) for field in inner])
        case "VARCHAR":
            return pa.string()
    return _PARSED[parsed.this]


def type_name(type_: pa.DataType) -> str:
    if kinds.is_decimal(type_):
        return f"decimal({type_.precision},{type_.scale})"
    if kinds.is_map(type_):
        return f"map<{type_name(type_.key_type)},{type_name(type_.item_type)}>"
    if kinds.is_list(type_):
        return f"array<{type_name(type_.value_type)}>"
    if kinds.is_struct(type_):
        return f"struct<{','.join(f'{_field_name(field.name)}:{type_name(field.type)}' for field in type_)}>"
    return _NAMES.get(type_, str(type_))


def a_type(type_: pa.DataType | str) -> str:
    """Names a type with its article, for a sentence: `an int`, or `a bigint`."""
    name = type_ if isinstance(type_, str) else type_name(type_)
    return f"{'an' if name.lower().startswith(('a', 'e', 'i', 'o')) else 'a'} {name}"


def _field_name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def delta_schema(schema: pa.Schema) -> pa.Schema:
    """Returns the same columns in the types that Delta has, all nullable and without metadata."""
    return pa.schema([(field.name, delta_type(field.type, field.name)) for field in schema])


def delta_type(type_: pa.DataType, column: str) -> pa.DataType:
    """Returns the Delta type that holds every value of an Arrow type, or refuses the column."""
    if isinstance(type_, pa.BaseExtensionType):
        return delta_type(type_.storage_type, column)
    if kinds.is_dictionary(type_):
        return delta_type(type_.value_type, column)
    if kinds.is_timestamp(type_):
        return TIMESTAMP if type_.tz else TIMESTAMP_NTZ
    if kinds.is_decimal(type_) and 0 <= type_.scale <= type_.precision <= MAX_PRECISION:
        return pa.decimal128(type_.precision, type_.scale)
    if kinds.is_fixed_size_binary(type_):
        return pa.binary()
    if kinds.is_map(type_):
        return pa.map_(delta_type(type_.key_type, column), delta_type(type_.item_type, column))
    if is_list(type_):
        return pa.list_(delta_type(type_.value_type, column))
    if kinds.is_struct(type_) and type_.num_fields:
        return pa.struct([(field.name, delta_type(field.type, column)) for field in type_])
    if type_ in _NAMES or type_ in _WIDENED:
        return _WIDENED.get(type_, type_)
    raise UsageError(f"Column {column} has the type {type_}, which wap lacks. Cast it, to a string say, and resend.")


def is_number(type_: pa.DataType) -> bool:
    return bool(kinds.is_integer(type_) or kinds.is_floating(type_) or kinds.is_decimal(type_))


def is_time(type_: pa.DataType) -> bool:
    return bool(kinds.is_date(type_) or kinds.is_timestamp(type_))


def is_list(type_: pa.DataType) -> bool:
    return bool(kinds.is_list(type_) or kinds.is_large_list(type_) or kinds.is_fixed_size_list(type_))


def as_decimal(type_: pa.DataType) -> pa.DataType:
    """Returns the decimal type that Spark gives an exact number when it meets a decimal."""
    return type_ if kinds.is_decimal(type_) else pa.decimal128(_DIGITS[type_], 0)


def find_field(fields: pa.Schema | pa.StructType, name: str) -> pa.Field | None:
    """Finds a field by its name in any letter case, as Spark and Delta do."""
    if (exact := fields.get_field_index(name)) >= 0:
        return fields.field(exact)
    position = _positions(fields).get(name.lower())
    return None if position is None else fields.field(position)


def _positions(fields: pa.Schema | pa.StructType) -> dict[str, int]:
    """Maps lower-case names to positions. It caches by identity while `fields` lives, as a hash costs a search."""
    if id(fields) not in _POSITIONS:
        names = [field.name for field in fields]
        _POSITIONS[id(fields)] = {name.lower(): position for position, name in reversed(list(enumerate(names)))}
        weakref.finalize(fields, _POSITIONS.pop, id(fields), None)
    return _POSITIONS[id(fields)]

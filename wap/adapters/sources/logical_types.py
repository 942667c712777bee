"""Finds the Delta type that keeps what a source's writer says about a value, or refuses the source."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.errors import UsageError
from wap.core.sql.nesting import (
    ELEMENT,
    KEY,
    VALUE,
    FieldPath,
    dotted,
    fields_within,
    inner_fields,
    storage_type,
    with_inner_types,
)
from wap.core.sql.types import TIMESTAMP, delta_type

SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_EXTENSION = b"ARROW:extension:name"  # stays on the field where this process has no class for the type
_EXTENSIONS = {"arrow.uuid": pa.string(), "arrow.json": pa.string(), "arrow.bool8": pa.bool_()}
_MARKED_BY_SPARK = ("variant", "geometry", "geography")  # in Arrow, each is a struct with its name on a field
_PLAIN_SPARK_TYPE = re.compile(
    r"boolean|byte|short|integer|long|float|double|decimal.*|string.*|(var)?char\(.*|binary|date|timestamp(_ntz)?|void|null"
)


def unsupported_type(path: FieldPath, name: str, type_: str) -> UsageError:
    return UsageError(
        f"Column {dotted(path)} of {name} has {type_}, which wap cannot keep. Cast it, to a string say, and resend."
    )


def to_delta_schema(
    schema: pa.Schema,
    name: str,
    stated: Mapping[FieldPath, pa.DataType],
    expected_type: Callable[[FieldPath], pa.DataType | None],
) -> pa.Schema:
    """Returns the columns in Delta's types. `stated` has the types in a file's footer that Arrow passed over."""
    spark = _spark_types_in(schema.metadata)

    def converted(path: FieldPath, field: pa.Field) -> pa.DataType:
        type_, extension = storage_type(field.type), _extension_name(field)
        if extension == "arrow.uuid" and expected_type(path) == pa.binary():
            return pa.binary()
        if extension in _EXTENSIONS and field.type != type_:
            return _EXTENSIONS[extension]
        if extension and not (isinstance(field.type, pa.FixedShapeTensorType) and len(field.type.shape) == 1):
            raise unsupported_type(path, name, f"the Arrow extension type {extension}")
        if marked := [kind for kind in _MARKED_BY_SPARK if (field.metadata or {}).get(kind.encode()) == b"true"]:
            raise unsupported_type(path[:-1] or path, name, f"the Spark type {marked[0]}")
        # Metadata outlives a cast, so a column that has become text is no longer what it describes.
        if path in spark and not _PLAIN_SPARK_TYPE.fullmatch(spark[path]) and type_ != pa.string():
            raise unsupported_type(path, name, f"the Spark type {spark[path]}")
        if kinds.is_timestamp(type_) and spark.get(path) == "timestamp":
            return TIMESTAMP
        if inner := inner_fields(type_):
            return with_inner_types(type_, [converted((*path, each.name), each) for each in inner])
        return stated.get(path) or delta_type(type_, dotted(path))

    return pa.schema([(field.name, converted((field.name,), field)) for field in schema])


def require_distinct_fields(schema: pa.Schema) -> None:
    """Refuses a struct whose fields cannot be told apart by name."""
    seen = set()
    for path, field in fields_within(schema):
        if not field.name:
            raise UsageError(f"{dotted(path[:-1])} has a field with no name. Name it, or remove it.")
        if (lower := tuple(map(str.lower, path))) in seen:
            raise UsageError(f"The source has two fields named {dotted(path)} (letter case aside). Rename one.")
        seen.add(lower)


def require_plain_spark_types(schema_json: str, name: str) -> None:
    """Refuses a DataFrame or a Delta table with a type whose values would be staged as their encoding."""
    for path, type_ in _spark_types(json.loads(schema_json), ()):
        if not _PLAIN_SPARK_TYPE.fullmatch(type_):
            raise unsupported_type(path, name, f"the Spark type {type_}")


def _extension_name(field: pa.Field) -> str | None:
    type_ = field.type.value_type if kinds.is_dictionary(field.type) else field.type
    if isinstance(type_, pa.BaseExtensionType):
        return str(type_.extension_name)
    return (field.metadata or {}).get(_EXTENSION, b"").decode(errors="replace") or None


def _spark_types_in(metadata: Mapping[bytes, bytes] | None) -> dict[FieldPath, str]:
    try:
        return dict(_spark_types(json.loads((metadata or {})[SPARK_SCHEMA]), ()))
    except (KeyError, TypeError, ValueError, RecursionError):  # Spark, too, passes over a schema that it cannot parse
        return {}


def _spark_types(type_: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    """Yields the name of each type in Spark's JSON that is no struct, array or map."""
    if isinstance(type_, str):
        yield path, type_
    elif type_["type"] == "struct":
        for field in type_["fields"]:
            yield from _spark_types(field["type"], (*path, field["name"]))
    elif type_["type"] == "array":
        yield from _spark_types(type_["elementType"], (*path, ELEMENT))
    elif type_["type"] == "map":
        yield from _spark_types(type_["keyType"], (*path, KEY))
        yield from _spark_types(type_["valueType"], (*path, VALUE))
    else:
        yield path, f"{type_['type']} ({type_.get('pyClass') or type_.get('class')})"

"""Walks the structs, lists and maps of a type or of an Arrow array, so that a rule for columns holds at any depth."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.core.sql.types import find_field, is_list

FieldPath = tuple[str, ...]  # a column's name, then the name of each step inside it
Converter = Callable[[pa.Array, pa.DataType, FieldPath], pa.Array]
ELEMENT, KEY, VALUE = "element", "key", "value"  # the steps into a list and a map, as Spark and Delta name them
MAX_LAMBDA_LEVELS = 8  # DuckDB takes twice as long to plan each further lambda inside a lambda


def dotted(path: FieldPath) -> str:
    return ".".join(path)


def inner_fields(type_: pa.DataType) -> list[pa.Field]:
    """Lists what a struct, a list or a map holds. Any other type holds nothing."""
    if kinds.is_map(type_):
        return [type_.key_field.with_name(KEY), type_.item_field.with_name(VALUE)]
    if is_list(type_):
        return [type_.value_field.with_name(ELEMENT)]
    return list(type_) if kinds.is_struct(type_) else []


def with_inner_types(type_: pa.DataType, inner: Sequence[pa.DataType]) -> pa.DataType:
    """Builds the same kind of container round other types, one for each of its `inner_fields`."""
    if kinds.is_struct(type_):
        return pa.struct(zip((field.name for field in type_), inner, strict=True))
    return pa.map_(*inner) if kinds.is_map(type_) else pa.list_(*inner)


def with_inner_fields(type_: pa.DataType, inner: Sequence[pa.Field]) -> pa.DataType:
    """Builds the same kind of container round other fields. A struct takes their names too."""
    return pa.struct(inner) if kinds.is_struct(type_) else with_inner_types(type_, [field.type for field in inner])


def is_same_container(one: pa.DataType, other: pa.DataType) -> bool:
    """Tells whether both are lists, both are maps, or both are structs with a field in common."""
    if kinds.is_struct(one) and kinds.is_struct(other):
        return any(find_field(other, field.name) for field in one)
    return any(is_kind(one) and is_kind(other) for is_kind in (kinds.is_map, is_list))


def paired_fields(one: pa.DataType, other: pa.DataType) -> list[tuple[pa.Field, pa.Field]] | None:
    """Matches what two containers hold, by name and in the order of `other`. None means that they do not match."""
    if not is_same_container(one, other):
        return None
    own, others = {field.name.lower(): field for field in inner_fields(one)}, inner_fields(other)
    if sorted(own) != sorted(field.name.lower() for field in others):
        return None
    return [(own[field.name.lower()], field) for field in others]


def fields_within(fields: Iterable[pa.Field], path: FieldPath = ()) -> Iterator[tuple[FieldPath, pa.Field]]:
    """Yields every field at any depth, each before those that it holds."""
    for field in fields:
        yield (*path, field.name), field
        yield from fields_within(inner_fields(storage_type(field.type)), (*path, field.name))


def list_levels(type_: pa.DataType) -> int:
    """Counts the lists and maps that lie inside one another in a type."""
    inner = [list_levels(field.type) for field in inner_fields(type_)]
    return max(inner) + (not kinds.is_struct(type_)) if inner else 0


def storage_type(type_: pa.DataType) -> pa.DataType:
    """Strips the dictionary encoding and the extension type off a type."""
    if isinstance(type_, pa.BaseExtensionType):
        return storage_type(type_.storage_type)
    return storage_type(type_.value_type) if kinds.is_dictionary(type_) else type_


def type_at(type_: pa.DataType | None, steps: FieldPath) -> pa.DataType | None:
    """Finds the type that lies some steps inside another, if there is one."""
    for step in steps:
        field = None if type_ is None else find_field(pa.struct(inner_fields(type_)), step)
        type_ = None if field is None else field.type
    return type_


def map_leaves(array: pa.Array, target: pa.DataType, convert: Converter, path: FieldPath) -> pa.Array:
    """Rebuilds an array as `target`, with `convert` applied to the values that hold no others.

    A field that it lacks is null. Arrow's own cast would also null one whose name is in another letter case.
    """
    if kinds.is_dictionary(array.type):
        array = array.dictionary.take(array.indices)
    if not (fields := inner_fields(target)):
        return convert(array, target, path)
    if kinds.is_null(array.type):
        return pa.nulls(len(array), target)
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    absent = array.is_null() if array.null_count else None
    if kinds.is_struct(target):
        by_name = dict(zip((field.name.lower() for field in array.type), array.flatten(), strict=True))
        values = [
            map_leaves(by_name[f.name.lower()], f.type, convert, (*path, f.name))
            if f.name.lower() in by_name
            else pa.nulls(len(array), f.type)
            for f in fields
        ]
        return pa.StructArray.from_arrays(values, fields=fields, mask=absent)
    if kinds.is_map(target):
        array = array.cast(pa.list_(array.type.field(0)))  # a view of an extension type crashes an older Arrow
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    offsets = pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())
    parts = array.flatten().flatten() if kinds.is_map(target) else [array.flatten()]
    values = [map_leaves(part, f.type, convert, (*path, f.name)) for part, f in zip(parts, fields, strict=True)]
    container = pa.MapArray if kinds.is_map(target) else pa.ListArray
    return container.from_arrays(offsets, *values, type=target, mask=absent)

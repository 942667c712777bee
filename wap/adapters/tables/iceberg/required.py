"""Iceberg's required fields: the conditions that they set, and rows in the form that their files need."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyarrow import types as kinds
from pyiceberg.types import NestedField, StructType

from wap.adapters.tables.iceberg.columns import children
from wap.core.sql.nesting import ELEMENT, KEY, VALUE
from wap.core.sql.text import quote


def required(fields: Iterable[NestedField]) -> list[str]:
    """Returns the Spark SQL conditions that the table's required fields set."""
    return [sql for field in fields for sql in _conditions(quote(field.name), field, 0)]


def _conditions(value: str, field: NestedField, depth: int) -> Iterator[str]:
    """Yields the conditions on a value and on all that it holds. `depth` counts the lambdas round it."""
    if field.required:
        yield f"{value} IS NOT NULL"
    for inner in children(field.field_type):
        if isinstance(field.field_type, StructType):
            yield from (
                f"{value} IS NULL OR {sql}" for sql in _conditions(f"{value}.{quote(inner.name)}", inner, depth)
            )
        elif inner.name != KEY or children(inner.field_type):
            values = {ELEMENT: value, KEY: f"map_keys({value})", VALUE: f"map_values({value})"}[inner.name]
            for sql in _conditions(item := f"item{depth}", inner, depth + 1):
                yield f"{value} IS NULL OR forall({values}, {item} -> {sql})"


def as_stored(rows: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Casts rows to a file's schema. Raises ValueError where a required field is null."""
    return pa.RecordBatch.from_arrays(list(map(_stored, rows.columns, schema)), schema=schema)


def _stored(values: pa.Array, field: pa.Field) -> pa.Array:
    type_ = field.type
    if values.null_count and not field.nullable:
        raise ValueError(field.name)
    if not type_.num_fields:
        return values
    if kinds.is_struct(type_):
        inner = [_stored(_padded(own, values, each), each) for own, each in zip(values.flatten(), type_, strict=True)]
        return pa.StructArray.from_arrays(inner, fields=list(type_), mask=values.is_null())
    values = pa.concat_arrays([values]) if values.offset else values
    if kinds.is_map(type_):
        keys, items = _stored(values.keys, type_.key_field), _stored(values.items, type_.item_field)
        return pa.MapArray.from_arrays(values.offsets, keys, items, type_, mask=values.is_null())
    elements = _stored(values.values, type_.value_field)
    return pa.ListArray.from_arrays(values.offsets, elements, type_, mask=values.is_null())


def _padded(values: pa.Array, struct: pa.Array, field: pa.Field) -> pa.Array:
    """Gives a required field a value where its struct is null. Arrow asks for one, and does not write it."""
    if field.nullable or not struct.null_count:
        return values
    padding = pa.array([None], pa.struct([(field.name, values.type)])).field(0)
    positions = np.where(struct.is_null().to_numpy(zero_copy_only=False), len(values), np.arange(len(values)))
    return pa.concat_arrays([values, padding]).take(positions)

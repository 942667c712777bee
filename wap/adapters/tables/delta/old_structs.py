"""Reads files from before a struct gained a field, on a pyarrow that cannot fill that field with nulls itself."""

from functools import cache

import pyarrow as pa

from wap.adapters.storage.parquet import open_file
from wap.core.location import Location
from wap.core.sql.evolution import with_fields_of
from wap.core.sql.nesting import map_leaves
from wap.core.sql.types import find_field


@cache
def _fills_in_fields() -> bool:
    try:
        pa.array([{"a": 1}]).cast(pa.struct({"b": pa.int64(), "a": pa.int64()}))
    except pa.ArrowException:
        return False
    return True


def schema_to_read(file: Location, schema: pa.Schema) -> pa.Schema:
    """Returns the schema without the fields that the file lacks, or `schema` itself where pyarrow can read it so."""
    if _fills_in_fields() or not any(pa.types.is_nested(field.type) for field in schema):
        return schema
    with open_file(file) as parquet:
        stored = parquet.schema_arrow
    own = pa.schema([f.with_type(with_fields_of(f.type, (find_field(stored, f.name) or f).type)) for f in schema])
    return schema if own == schema else own


def filled_in(rows: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Returns the rows with nulls for the fields that they lack."""
    columns = [
        column if column.type == field.type else map_leaves(column, field.type, lambda values, *_: values, ())
        for column, field in zip(rows.columns, schema, strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)

"""Gives a type to the nulls inside a struct, a list or a map, such as the elements of lists that are all empty."""

import logging
from dataclasses import replace

import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.sources.arrow import conform
from wap.adapters.sources.model import Stream
from wap.core.model.columns import ExpectedColumns
from wap.core.sql.nesting import FieldPath, dotted, inner_fields, with_inner_types

log = logging.getLogger(__name__)


def type_for_nulls(path: FieldPath, expected: ExpectedColumns) -> pa.DataType:
    """Returns the type that the contract or the table gives, or else string, as for a column of nulls."""
    if (known := expected.type_at(path)) is not None:
        return known
    advice = f"If it is not one, give the type of {path[0]} under columns."
    log.warning("%s has no values, so it becomes a string. %s", dotted(path), advice)
    return pa.string()


def with_typed_nulls(rows: Stream, expected: ExpectedColumns) -> Stream:
    def typed(path: FieldPath, type_: pa.DataType) -> pa.DataType:
        if inner := inner_fields(type_):
            return with_inner_types(type_, [typed((*path, field.name), field.type) for field in inner])
        return type_for_nulls(path, expected) if kinds.is_null(type_) and path[1:] else type_  # a whole column is cast

    schema = pa.schema([(field.name, typed((field.name,), field.type)) for field in rows.schema])
    if schema == rows.schema:
        return rows
    return replace(rows, schema=schema, batches=(conform(batch, schema, "the source") for batch in rows.batches))

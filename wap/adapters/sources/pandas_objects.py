"""Refuses the times in a pandas object column that Arrow would change as it guesses one type for them."""

from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.sources.arrow import nanoseconds_error
from wap.core.errors import UsageError
from wap.core.sql.nesting import FieldPath, dotted, fields_within, inner_fields
from wap.core.sql.types import is_time


def require_unchanged_times(frame: Any, schema: pa.Schema, name: str) -> None:
    """Refuses a frame whose times Arrow would change. `schema` is Arrow's for it, with its own columns first."""
    for (_, column), field in zip(frame.items(), schema, strict=False):
        if column.dtype == object and any(is_time(inner.type) for _, inner in fields_within([field])):
            for path, type_, values in _leaves((field.name,), field.type, column.to_numpy()):
                if is_time(type_) and any(issubclass(kind, datetime) for kind in set(map(type, values))):
                    _require_unchanged(path, type_, values, name)


def _leaves(path: FieldPath, type_: pa.DataType, values: Any) -> Iterator[tuple[FieldPath, pa.DataType, Any]]:
    yield path, type_, values
    for field in inner_fields(type_):
        if kinds.is_struct(type_):
            inner = [value.get(field.name) for value in values if isinstance(value, dict)]
        else:
            inner = [item for value in values if isinstance(value, list | tuple | set | np.ndarray) for item in value]
        yield from _leaves((*path, field.name), field.type, inner)


def _require_unchanged(path: FieldPath, type_: pa.DataType, values: Any, name: str) -> None:
    for value in values:
        if not isinstance(value, datetime) or value != value:  # NaT is a datetime, and differs from itself
            continue
        if getattr(value, "nanosecond", 0):
            raise nanoseconds_error(path, name)
        if kinds.is_date(type_) and value.time() != time():
            raise UsageError(f"Column {dotted(path)} of {name} mixes dates with times of day. Give it one type.")
        if value.tzinfo and not getattr(type_, "tz", None):
            raise UsageError(
                f"Column {dotted(path)} of {name} mixes times that have a zone with ones that have none. "
                "Give them all a zone, or none."
            )

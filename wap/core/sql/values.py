"""Converts Arrow values to Python values."""

from typing import Any

import numpy as np
import pyarrow as pa


def python_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Returns a column's values. A time outside the years 1 to 9999, which Python cannot hold, comes as text."""
    try:
        return list(column.to_pylist())
    except OverflowError:
        return list(map(_python_value, column))


def python_rows(rows: pa.Table | pa.RecordBatch) -> list[dict[str, Any]]:
    values = zip(*map(python_values, rows.columns), strict=True)
    return [dict(zip(rows.schema.names, each, strict=True)) for each in values]


def _python_value(value: pa.Scalar) -> Any:
    try:
        return value.as_py()
    except OverflowError:
        if not pa.types.is_temporal(value.type):
            return "(a value with a time outside the years 1 to 9999)"
        return str(np.datetime64(value.value, getattr(value.type, "unit", "D")))

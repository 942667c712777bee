"""A table less the files whose statistics rule out a range of values."""

from collections.abc import Mapping
from copy import copy
from datetime import timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.adapters.tables.delta.snapshot import Snapshot


def pruned(table: Snapshot, ranges: Mapping[str, tuple[Any, Any]]) -> Snapshot:
    """For reading only. Spark reads the log for itself, so a query must state the ranges too."""
    adds = table.adds
    for name, (low, high) in ranges.items():
        least, most = (bounds_of(adds, end, table.logged_names.get(name, name)) for end in ("min", "max"))
        if least is None or most is None:
            continue
        below = pc.less(most, pa.scalar(low, most.type))
        if kinds.is_timestamp(most.type):  # Delta cuts them to milliseconds, and text to a prefix
            below = pc.less(pc.add(most, timedelta(milliseconds=1)), pa.scalar(low, most.type))
        elif isinstance(low, str):
            prefixes = pa.array([low[:length] for length in range(min(len(low), 256) + 1)], most.type)
            below = pc.and_(below, pc.invert(pc.is_in(most, prefixes)))
        adds = adds.filter(
            pc.invert(pc.or_kleene(below, pc.greater(least, pa.scalar(high, least.type)))).fill_null(True)
        )
    narrowed = copy(table)
    vars(narrowed).pop("files", None)
    vars(narrowed)["adds"] = adds
    return narrowed


def bounds_of(adds: pa.Table, end: str, name: str) -> pa.ChunkedArray | None:
    """Returns a column's `min` or `max` in each file, which is null for a file whose statistics lack it."""
    if end not in adds.column_names or adds[end].type.get_field_index(name) < 0:
        return None
    return pc.struct_field(adds[end], [adds[end].type.get_field_index(name)])

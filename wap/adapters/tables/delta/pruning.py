"""Rules a Delta table's files out by their statistics."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.core.model.partition import PartitionKey


def adds_within(adds: pa.Table, logged_names: Mapping[str, str], ranges: Mapping[str, tuple[Any, Any]]) -> pa.Table:
    """Returns the table's adds, without those whose statistics rule out one of the columns' ranges."""
    for name, (low, high) in ranges.items():
        least, most = (bounds_of(adds, end, logged_names.get(name, name)) for end in ("min", "max"))
        if least is None or most is None:
            continue
        if kinds.is_integer(most.type):  # the range may be that of a batch which is to widen the column
            least, most = least.cast(pa.int64()), most.cast(pa.int64())
        below = pc.less(most, pa.scalar(low, most.type))
        if kinds.is_timestamp(most.type):  # Delta cuts them to milliseconds, and text to a prefix
            below = pc.less(pc.add(most, timedelta(milliseconds=1)), pa.scalar(low, most.type))
        elif isinstance(low, str):
            prefixes = pa.array([low[:length] for length in range(min(len(low), 256) + 1)], most.type)
            below = pc.and_(below, pc.invert(pc.is_in(most, prefixes)))
        above = pc.greater(least, pa.scalar(high, least.type))
        adds = adds.filter(pc.invert(pc.or_kleene(below, above)).fill_null(True))
    return adds


def bounds_of(adds: pa.Table, end: str, name: str) -> pa.ChunkedArray | None:
    """Returns a column's `min` or `max` in each file, which is null for a file whose statistics lack it."""
    if end not in adds.column_names or adds[end].type.get_field_index(name) < 0:
        return None
    return pc.struct_field(adds[end], [adds[end].type.get_field_index(name)])


def possible_keys(
    add: Mapping[str, Any], logged_names: Mapping[str, str], partitions: Mapping[PartitionKey, Mapping[str, Any]]
) -> Iterator[PartitionKey]:
    """Yields the keys of those partitions whose values a file could hold."""
    for key, values in partitions.items():
        if all(_may_hold(add, name, logged_names[name], value) for name, value in values.items()):
            yield key


def _may_hold(add: Mapping[str, Any], name: str, logged: str, value: Any) -> bool:
    if name in (add.get("partition") or {}):
        return bool(add["partition"][name] == value)
    low, high, nulls = ((add.get(kind) or {}).get(logged) for kind in ("min", "max", "null_count"))
    if value is None:
        return nulls != 0
    if low is None or high is None:
        return True
    if isinstance(value, datetime):  # Delta cuts them to milliseconds
        return bool(low <= value <= high + timedelta(milliseconds=1))
    return bool(low <= (value[: len(high)] if isinstance(value, str) and value > high else value) <= high)

"""A table less the files whose statistics rule out a range of values."""

import json
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from datetime import timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.batch.model import StagedRows
from wap.batch.partition import PartitionKey, parse_value
from wap.lake.snapshot import Snapshot


def has_bounds(type_: pa.DataType) -> bool:
    """Those of floats leave NaN out."""
    zoned = kinds.is_timestamp(type_) and type_.tz is not None
    return bool(kinds.is_integer(type_) or kinds.is_string(type_) or kinds.is_date(type_) or zoned)


def bounds_of(rows: StagedRows, keys: Collection[PartitionKey], names: Iterable[str]) -> dict[str, tuple[Any, Any]]:
    """Returns the range of each of these columns that has no nulls, as far as the staged files' statistics tell."""
    stats, ranges = [json.loads(file.stats) for key in keys for file in rows.files.get(key, ())], {}
    for name in names if stats else ():
        type_ = rows.schema.field(name).type
        if has_bounds(type_) and all(name in own["minValues"] and own["nullCount"].get(name) == 0 for own in stats):
            lows, highs = (
                [parse_value(str(own[end][name]), type_) for own in stats] for end in ("minValues", "maxValues")
            )
            ranges[name] = min(lows), max(highs)
    return ranges


def pruned(table: Snapshot, ranges: Mapping[str, tuple[Any, Any]]) -> Snapshot:
    """For reading only. Spark reads the log for itself, so a query must state the ranges too."""
    adds = table.adds
    for name, (low, high) in ranges.items():
        least, most = (_bounds(adds, end, table.logged_names.get(name, name)) for end in ("min", "max"))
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


def _bounds(adds: pa.Table, end: str, name: str) -> pa.ChunkedArray | None:
    if end not in adds.column_names or adds[end].type.get_field_index(name) < 0:
        return None
    return pc.struct_field(adds[end], [adds[end].type.get_field_index(name)])

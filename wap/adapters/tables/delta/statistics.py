"""Reads the least and greatest values of files for a table's log, by which readers skip files."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types as kinds

from wap.adapters.storage.parquet import column_statistics, indexed_columns, open_file
from wap.adapters.tables.delta.log import Action
from wap.adapters.tables.delta.snapshot import Snapshot
from wap.core.contract.paths import overlaps
from wap.core.location import Location
from wap.core.model.batch import DataFile, StagedRows
from wap.core.sql.types import is_time

MayLog = Callable[[str, Any], bool]  # takes a column's name and one of its values
_LONGEST_BOUND = 64  # characters; longer text would bloat the log


def with_bounds(rows: StagedRows, may_log: MayLog) -> StagedRows:
    """Returns the same files with full statistics. A column has no bounds in a file where either may not be logged."""
    indexed = indexed_columns(rows.schema, rows.partition_by)

    def bounded(file: DataFile) -> DataFile:
        return replace(file, stats=json.dumps(json.loads(file.stats) | statistics_of(file.path, indexed, may_log)))

    return replace(rows, files={key: tuple(map(bounded, files)) for key, files in rows.files.items()})


def statistics_of(path: Location, indexed: Mapping[str, pa.DataType], may_log: MayLog) -> dict[str, Any]:
    with open_file(path) as file:
        footer = file.metadata
    stats: dict[str, Any] = {"numRecords": footer.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    for name, parts in column_statistics(footer, indexed):
        stats["nullCount"][name] = sum(part.null_count for part in parts)
        bounds = _bounds([part for part in parts if part.num_values], indexed[name])
        if bounds and all(may_log(name, bound) for bound in bounds):
            stats["minValues"][name], stats["maxValues"][name] = bounds
    return stats


def with_asked_statistics(table: Snapshot, commit: list[Action]) -> list[Action]:
    """Takes out of a commit the statistics that the table's properties do not ask for."""
    names, longest = _asked_columns(table), table.properties.number("delta.dataSkippingStringPrefixLength")
    if names is None and longest is None:
        return commit
    texts = {field.name for field in table.schema if kinds.is_string(field.type)}

    def trimmed(logged: str) -> str:
        stats = json.loads(logged)
        bounds = [pair for end in ("minValues", "maxValues") for pair in stats.get(end, {}).items()]
        long = {name for name, bound in bounds if name in texts and longest is not None and len(bound) > longest}
        for kind in stats.keys() & {"minValues", "maxValues", "nullCount"}:
            asked = {name: value for name, value in stats[kind].items() if names is None or name.lower() in names}
            stats[kind] = {name: value for name, value in asked.items() if kind == "nullCount" or name not in long}
        return json.dumps(stats)

    return [
        {"add": {**each["add"], "stats": trimmed(each["add"]["stats"])}} if "add" in each else each for each in commit
    ]


def _asked_columns(table: Snapshot) -> set[str] | None:
    """Returns the names, in lower case, of the plain columns to which the table limits its statistics, if it does."""
    if (stated := table.properties.text("delta.dataSkippingStatsColumns")) is not None:
        return {name.strip().strip("`").lower() for name in stated.split(",")}
    if (count := table.properties.number("delta.dataSkippingNumIndexedCols")) is None or count < 0:
        return None
    leaves = [field for field in table.schema if field.name not in table.partition_by]
    while any(kinds.is_struct(field.type) for field in leaves):  # Delta counts each field of a struct
        leaves = [leaf for field in leaves for leaf in field.flatten()]
    return {field.name.lower() for field in leaves[:count]}


def logs_secrets(table: Snapshot, sensitive: Collection[str]) -> bool:
    """Tells whether the statistics that Spark collects for this table could have a value at one of these paths."""
    settings = table.delta.metadata().configuration
    if (stated := settings.get("delta.dataSkippingStatsColumns")) is not None:
        return any(overlaps(name.strip(), path) for name in stated.split(",") for path in sensitive)
    return bool(sensitive) and settings.get("delta.dataSkippingNumIndexedCols") != "0"


def needing_statistics(table: Snapshot) -> str | None:
    """Returns the feature of the table for which each file must have statistics, if it has one."""
    features = table.delta.protocol().writer_features or ()
    return next((name for name in features if name.startswith(("rowTracking", "clustering", "icebergCompat"))), None)


def _bounds(parts: list[pq.Statistics], type_: pa.DataType) -> tuple[Any, Any] | None:
    # Floats get none: Parquet's leave NaN out, and a reader would skip a file that holds one.
    bounded = kinds.is_integer(type_) or kinds.is_string(type_) or is_time(type_)
    if not bounded or not parts or not all(part.has_min_max for part in parts):
        return None
    try:
        low, high = min(part.min for part in parts), max(part.max for part in parts)
        if isinstance(low, datetime):  # Delta's are in milliseconds, so the upper one is rounded up
            spelt = (bound.isoformat(timespec="milliseconds") for bound in (low, high + timedelta(microseconds=999)))
            low, high = (text.replace("+00:00", "Z") for text in spelt)
    except (OverflowError, ValueError):
        return None
    if isinstance(low, date):
        return low.isoformat(), high.isoformat()
    return None if isinstance(low, str) and max(len(low), len(high)) > _LONGEST_BOUND else (low, high)

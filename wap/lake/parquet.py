"""Staged Parquet files. Each holds rows of one partition, with the partition columns among its own."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from itertools import chain, count, groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types as kinds

from wap.batch.model import DataFile
from wap.batch.partition import MAX_PARTITIONS, PartitionKey, in_order, too_many_partitions
from wap.errors import NoPartition
from wap.lake.storage import store
from wap.location import Location
from wap.sql.types import is_time

_FILE_BYTES = 256 * 2**20
_ROW_GROUP_BYTES = 32 * 2**20  # in memory; also the unit in which an engine shares out a scan
_INDEXED_COLUMNS = 32  # Delta's own default
_LONGEST_BOUND = 64  # characters; longer text would bloat the log


def find_files(
    folder: Location, schema: pa.Schema, partition_by: Sequence[str]
) -> dict[PartitionKey, tuple[DataFile, ...]]:
    found: dict[PartitionKey, list[DataFile]] = defaultdict(list)
    indexed = {field.name: field.type for field in list(schema)[:_INDEXED_COLUMNS] if field.name not in partition_by}
    for path, size in data_files(folder):
        with open_file(path) as file:
            if rows := file.metadata.num_rows:
                stats = json.dumps(_statistics(file.metadata, indexed))
                found[_key(file, schema, partition_by)].append(DataFile(path, size, rows, stats))
        if len(found) > MAX_PARTITIONS:
            raise too_many_partitions(partition_by)
    return {key: tuple(found[key]) for key in in_order(found)}


def data_files(folder: Location) -> list[tuple[Location, int]]:
    """With their sizes: those in the folder itself, and in its partitions' folders."""
    listed = ((file, file.path.split("/")) for file in sorted(store(folder).files(folder)))
    own = (file for file, parts in listed if len(parts) == 1 or "=" in parts[0])
    return [(folder / file.path, file.size) for file in own if file.path.endswith(".parquet")]


@contextmanager
def open_file(path: Location) -> Iterator[pq.ParquetFile]:
    with store(path).open(path) as file:
        # Spark's INT96 timestamps hold years that nanoseconds cannot.
        yield pq.ParquetFile(file, coerce_int96_timestamp_unit="us")


def write_partitions(batches: Iterable[pa.RecordBatch], folder: Location, partition_by: Sequence[str]) -> None:
    """The rows of a partition must come together. Starts a file for each, and again at `_FILE_BYTES`."""
    numbers = count()
    for partitions, (_, runs) in enumerate(groupby(_runs(batches, partition_by), key=itemgetter(0))):
        if partitions == MAX_PARTITIONS:
            raise too_many_partitions(partition_by)
        groups = _row_groups(batch for _, batch in runs)
        for first in groups:
            with (
                store(folder).write(folder / f"part-{next(numbers):06}.parquet") as sink,
                pq.ParquetWriter(sink, first.schema, store_decimal_as_integer=True) as writer,
            ):
                for group in chain([first], groups):
                    writer.write_table(group)
                    if sink.tell() > _FILE_BYTES:
                        break


def _runs(batches: Iterable[pa.RecordBatch], partition_by: Sequence[str]) -> Iterator[tuple[object, pa.RecordBatch]]:
    for batch in batches:
        changes = np.zeros(max(len(batch) - 1, 0), bool)
        for name in partition_by:
            codes = batch[name].dictionary_encode(null_encoding="encode").indices.to_numpy()
            changes |= codes[1:] != codes[:-1]
        for start, end in pairwise([0, *(np.flatnonzero(changes) + 1), len(batch)] if len(batch) else []):
            yield [batch[name][start] for name in partition_by], batch.slice(start, end - start)


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    waiting: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        waiting.append(batch)
        if (size := size + batch.nbytes) > _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def read_batches(paths: Iterable[Location], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """The columns that `schema` names, in its types."""
    for path in paths:
        with open_file(path) as file:
            for batch in file.iter_batches(columns=schema.names, use_threads=False):
                yield batch.select(schema.names).cast(schema)


def _key(file: pq.ParquetFile, schema: pa.Schema, partition_by: Sequence[str]) -> PartitionKey:
    if not partition_by:
        return PartitionKey()
    first = next(file.iter_batches(batch_size=1, columns=list(partition_by), use_threads=False))
    try:
        return PartitionKey.of({name: first[name].cast(schema.field(name).type)[0].as_py() for name in partition_by})
    except OverflowError:
        raise NoPartition(
            f"A row's {' or '.join(partition_by)} is outside the years 1 to 9999, so it belongs to no partition. "
            "Nothing was staged. Check the source: milliseconds that are read as seconds do this."
        ) from None


def _statistics(metadata: pq.FileMetaData, indexed: dict[str, pa.DataType]) -> dict[str, Any]:
    stats: dict[str, Any] = {"numRecords": metadata.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    for position in range(metadata.num_columns):
        column = metadata.schema.column(position)
        if column.path != column.name or (type_ := indexed.get(column.name)) is None:
            continue
        parts = [group.column(position).statistics for group in groups]
        if all(part is not None and part.has_null_count for part in parts):
            stats["nullCount"][column.name] = sum(part.null_count for part in parts)
            if bounds := _bounds([part for part in parts if part.num_values], type_):
                stats["minValues"][column.name], stats["maxValues"][column.name] = bounds
    return stats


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

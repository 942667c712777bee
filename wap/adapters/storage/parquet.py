"""Writes and reads staged Parquet files. Each has rows of one partition, and includes the partition columns."""

import json
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, count, groupby, islice, pairwise
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wap.adapters.storage import store
from wap.adapters.storage.spill import spilling
from wap.core.errors import NoPartition
from wap.core.location import Location
from wap.core.model.batch import DataFile
from wap.core.model.partition import MAX_PARTITIONS, PartitionKey, in_order, too_many_partitions
from wap.core.schema_path import SchemaPath

_BATCH_ROWS = 65_536
_FILE_BYTES = 256 * 2**20
_ROW_GROUP_BYTES = 32 * 2**20  # in memory; also the unit in which an engine shares out a scan
# Spark takes only this key to mean today's calendar. Without it, Spark 3.5 refuses to read a date before 1582.
MODERN_CALENDAR = {"org.apache.spark.version": "3.5.0"}
_READ_WHOLE_BYTES = 2**16  # Arrow reads this much to find the footer, and then each column again
_SPILL_READERS = 8  # each holds a row group
_PROBES, _PROBED_ROWS = 8, 64  # places in a row group, and rows of each, that tell how well its columns compress
_WORTH_PROBING, _TELLING_BYTES = 10_000, 3000  # rows of the group, and bytes of a column in its probes
_SHRUNK = 7 / 8  # of its size; compression that saves less is not worth its time
_INDEXED_COLUMNS = 32  # Delta's own default


def find_files(
    folder: Location, schema: pa.Schema, partition_by: Sequence[str]
) -> dict[PartitionKey, tuple[DataFile, ...]]:
    """Returns the files in a folder that have rows, by partition, with their counts of rows and nulls."""
    if isinstance(folder, SchemaPath):
        return dict(folder.store.rows.find_files(folder, schema, partition_by))
    found: dict[PartitionKey, list[DataFile]] = defaultdict(list)
    indexed = indexed_columns(schema, partition_by)
    for path, size in data_files(folder):
        with open_file(path) as file:
            if rows := file.metadata.num_rows:
                columns = column_statistics(file.metadata, indexed)
                nulls = {name: sum(part.null_count for part in parts) for name, parts in columns}
                stats = json.dumps({"numRecords": rows, "nullCount": nulls})  # a staged log must show no values
                found[_partition_of(file, schema, partition_by)].append(DataFile(path, size, rows, stats))
        if len(found) > MAX_PARTITIONS:
            raise too_many_partitions(partition_by)
    return {key: tuple(found[key]) for key in in_order(found)}


def data_files(folder: Location) -> list[tuple[Location, int]]:
    """Lists the Parquet files in a folder and in its partitions' folders, with their sizes."""
    if isinstance(folder, SchemaPath):
        return [(file.path, file.size) for file in find_files(folder, pa.schema([]), ()).get(PartitionKey(), ())]
    listed = ((file, file.path.split("/")) for file in sorted(store(folder).files(folder)))
    own = (file for file, parts in listed if len(parts) == 1 or "=" in parts[0])
    return [(folder / file.path, file.size) for file in own if file.path.endswith(".parquet")]


@contextmanager
def open_file(path: Location) -> Iterator[pq.ParquetFile]:
    with store(path).open(path) as file:
        source = pa.BufferReader(file.read_buffer()) if file.size() <= _READ_WHOLE_BYTES else file
        # Spark's INT96 timestamps hold years that nanoseconds cannot.
        yield pq.ParquetFile(source, coerce_int96_timestamp_unit="us")


def write_partitions(batches: Iterable[pa.RecordBatch], folder: Location, partition_by: Sequence[str]) -> None:
    """Writes a file for each partition, and another at `_FILE_BYTES`. A partition's rows must come together."""
    partitions, numbers = _partitions(batches, partition_by), count()
    if isinstance(folder, SchemaPath):
        folder.store.rows.upload(partitions, folder)
        return
    for batches in partitions:
        _write_files(batches, (folder / f"part-{number:06}.parquet" for number in numbers))


def write_rows(pieces: Iterator[pa.Table], folder: Location, partition_by: Sequence[str], spill_to: Path) -> None:
    """Writes rows in any order as `write_partitions` does, on every core. Each partition keeps its order.

    Nothing is written before the last piece has come. Until then, several pieces are spilled by partition.
    """
    begun = deque(islice(pieces, 2))
    if len(begun) == 1:
        _write_apart([part.to_batches(_BATCH_ROWS) for part in _split(begun[0], partition_by)], folder, pa.cpu_count())
        return
    numbers: dict[tuple[pa.Scalar, ...], list[int]] = defaultdict(list)
    with spilling(spill_to, begun[0].schema) as spill:
        for piece in chain((begun.popleft() for _ in range(2)), pieces):
            for part in _split(piece, partition_by):
                numbers[tuple(part[name][0] for name in partition_by)] += spill.add(part.to_batches(_BATCH_ROWS))
            if len(numbers) > MAX_PARTITIONS:
                raise too_many_partitions(partition_by)
        _write_apart([map(spill.read, own) for own in numbers.values()], folder, min(pa.cpu_count(), _SPILL_READERS))


def _split(rows: pa.Table, partition_by: Sequence[str]) -> list[pa.Table]:
    codes = np.zeros(len(rows), np.int64)
    for name in partition_by:
        own = _codes(rows[name].combine_chunks())
        codes = _codes(pa.array(codes * len(rows) + own)).astype(np.int64) if codes.any() else own.astype(np.int64)
    if len(sizes := np.bincount(codes)) > MAX_PARTITIONS:
        raise too_many_partitions(partition_by)
    rows = rows.take(np.argsort(codes, kind="stable")) if (np.diff(codes) < 0).any() else rows
    return [rows.slice(start, end - start) for start, end in pairwise([0, *np.cumsum(sizes)])]


def _write_apart(partitions: Sequence[Iterable[pa.RecordBatch]], folder: Location, threads: int) -> None:
    if isinstance(folder, SchemaPath):
        folder.store.rows.upload(partitions, folder)
        return

    def write(number: int, batches: Iterable[pa.RecordBatch]) -> None:
        _write_files(batches, (folder / f"part-{number:06}-{n:03}.parquet" for n in count()))

    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if partitions[1:] else map)(write, range(len(partitions)), partitions))


def _write_files(batches: Iterable[pa.RecordBatch], paths: Iterator[Location]) -> None:
    groups = _row_groups(batches)
    for first in groups:
        with (
            store(path := next(paths)).write(path) as sink,
            pq.ParquetWriter(sink, first.schema, compression=_codecs(first), store_decimal_as_integer=True) as writer,
        ):
            writer.add_key_value_metadata(MODERN_CALENDAR)
            for group in chain([first], groups):
                writer.write_table(group)
                if sink.tell() > _FILE_BYTES:
                    break


def _codecs(rows: pa.Table) -> str | dict[str, str]:
    """Leaves alone a column that hardly shrinks, such as UUIDs. It is then written and read four times as fast."""
    if len(rows) < _WORTH_PROBING:
        return "snappy"
    spread = pa.concat_tables(rows.slice(len(rows) * n // _PROBES, _PROBED_ROWS) for n in range(_PROBES))
    probe = parquet_bytes(spread.combine_chunks(), use_dictionary=False, write_statistics=False)
    group = pq.read_metadata(pa.BufferReader(probe)).row_group(0)
    chunks = list(map(group.column, range(group.num_columns)))
    dense = [c for c in chunks if c.total_compressed_size > _SHRUNK * c.total_uncompressed_size > _TELLING_BYTES]
    return {each.path_in_schema: "snappy" for each in chunks} | {each.path_in_schema: "none" for each in dense}


def _codes(values: pa.Array) -> NDArray[np.int32]:
    """Numbers the distinct values in the order in which they first come."""
    return np.asarray(values.dictionary_encode(null_encoding="encode").indices.to_numpy())


def parquet_bytes(rows: pa.Table, **options: object) -> bytes:
    pq.write_table(rows, sink := pa.BufferOutputStream(), **options)
    return bytes(sink.getvalue())


def _partitions(batches: Iterable[pa.RecordBatch], partition_by: Sequence[str]) -> Iterator[Iterator[pa.RecordBatch]]:
    for number, (_, runs) in enumerate(groupby(_runs(batches, partition_by), key=itemgetter(0))):
        if number == MAX_PARTITIONS:
            raise too_many_partitions(partition_by)
        yield (batch for _, batch in runs)


def _runs(batches: Iterable[pa.RecordBatch], partition_by: Sequence[str]) -> Iterator[tuple[object, pa.RecordBatch]]:
    """Cuts the batches wherever the partition changes, and yields each piece with its partition values."""
    for batch in batches:
        changes = np.zeros(max(len(batch) - 1, 0), bool)
        for name in partition_by:
            codes = _codes(batch[name])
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
    """Yields the files' rows, with just the columns of `schema` and in its types."""
    for path in paths:
        if isinstance(path, SchemaPath):
            yield from path.store.rows.read_batches(path, schema)
            continue
        with open_file(path) as file:
            for batch in file.iter_batches(columns=schema.names, use_threads=False):
                yield batch.select(schema.names).cast(schema)


def _partition_of(file: pq.ParquetFile, schema: pa.Schema, partition_by: Sequence[str]) -> PartitionKey:
    if not partition_by:
        return PartitionKey()
    first = next(file.iter_batches(batch_size=1, columns=list(partition_by), use_threads=False))
    return partition_in(first, schema, partition_by)


def partition_in(first: pa.RecordBatch | pa.Table, schema: pa.Schema, partition_by: Sequence[str]) -> PartitionKey:
    """Returns the partition of the first row."""
    try:
        return PartitionKey.of({name: first[name].cast(schema.field(name).type)[0].as_py() for name in partition_by})
    except OverflowError:
        raise NoPartition(
            f"A row's {' or '.join(partition_by)} is outside the years 1 to 9999, so it belongs to no partition. "
            "Nothing was staged. Check the source: milliseconds that are read as seconds do this."
        ) from None


def indexed_columns(schema: pa.Schema, partition_by: Sequence[str]) -> dict[str, pa.DataType]:
    """Returns the columns that a Delta log has statistics for."""
    return {field.name: field.type for field in list(schema)[:_INDEXED_COLUMNS] if field.name not in partition_by}


def column_statistics(footer: pq.FileMetaData, names: Container[str]) -> Iterator[tuple[str, list[pq.Statistics]]]:
    """Yields each column's statistics by row group. It skips a nested column, and one that lacks any."""
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    for position in range(footer.num_columns):
        column = footer.schema.column(position)
        if column.path == column.name and column.name in names:
            parts = [group.column(position).statistics for group in groups]
            if all(part is not None and part.has_null_count for part in parts):
                yield column.name, parts

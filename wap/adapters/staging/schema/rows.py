"""Writes and reads the rows of staging tables in a schema.

Two more columns give each row a file's name and a number in it, so that a compaction changes neither.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import dropwhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wap.adapters.spark.errors import spark_errors
from wap.adapters.spark.session import Sessions
from wap.adapters.spark.versions import from_arrow, to_arrow
from wap.adapters.storage.parquet import indexed_columns, partition_in
from wap.adapters.tables.delta.catalog import catalog_errors
from wap.adapters.tables.delta.guard import unskipped
from wap.adapters.tables.spark_reading import STAGED_FILE, STAGED_ROW, staged_frame
from wap.core.model.batch import DataFile
from wap.core.model.partition import MAX_PARTITIONS, PartitionKey, in_order, too_many_partitions
from wap.core.model.publication import new_publication_id
from wap.core.schema_path import SchemaPath
from wap.core.sql.text import is_in, quote

FOLDER = "wap.folder"  # the property that tells which folder a table stands for
_PROPERTIES = {
    "delta.columnMapping.mode": "name",  # so that a column may have any name
    "delta.dataSkippingNumIndexedCols": "0",  # a staged log must show no values
    "delta.logRetentionDuration": "interval 3650 days",  # its seal is in its history
}
_UPLOAD_BYTES = 32 * 2**20  # in one commit; the server holds them in its memory
_FETCH_CELLS = 2_000_000  # in one query
_CANNOT_STAGE = "Check that you may create tables there, or name another schema under staging in conf/wap.yml."


class SchemaRows:
    def __init__(self, spark: Sessions) -> None:
        self._spark = spark
        self._has_schema = False
        self._counts: dict[SchemaPath, dict[str, int]] = {}  # by folder, the rows of each file, in their order
        self._fetched: dict[tuple[SchemaPath, pa.Schema], pa.Table] = {}  # by file

    def save(self, frame: DataFrame, folder: SchemaPath, splits: Sequence[str]) -> None:
        """Adds a frame's rows, as a file for each task and partition. `splits` has the SQL that tells partitions."""
        partition = ", ".join(["'/'", *(f"coalesce(CAST({sql} AS STRING), '')" for sql in splits)])
        written = new_publication_id()  # it sorts by time
        name = f"concat('{written}-', lpad(spark_partition_id(), 6, '0'), '-', md5(concat_ws({partition}, '')))"
        placed = frame.selectExpr("*", f"{name} AS {STAGED_FILE}", f"monotonically_increasing_id() AS {STAGED_ROW}")
        number = f"CAST(row_number() OVER (PARTITION BY {STAGED_FILE} ORDER BY {STAGED_ROW}) - 1 AS BIGINT)"
        self.append(placed.withColumn(STAGED_ROW, F.expr(number)), folder)

    def upload(self, files: Iterable[Iterable[pa.RecordBatch]], folder: SchemaPath) -> None:
        """Adds rows that this process has. Each of `files` gives the batches of one file."""
        name, waiting, size = new_publication_id(), list[pa.Table](), 0
        for number, batches in enumerate(files):
            rows = 0
            for batch in batches:
                named = pa.table(batch).append_column(STAGED_FILE, pa.repeat(f"{name}-{number:06}", len(batch)))
                waiting.append(named.append_column(STAGED_ROW, pa.array(np.arange(rows, rows + len(batch)))))
                rows, size = rows + len(batch), size + waiting[-1].nbytes
                if size > _UPLOAD_BYTES:
                    self._send(waiting, folder)
                    waiting, size = [], 0
        if waiting:
            self._send(waiting, folder)

    def append(self, frame: DataFrame, folder: SchemaPath, **options: str) -> None:
        """Appends to the folder's table, and first creates it if need be. The frame has the two more columns."""
        session = frame.sparkSession
        self._counts.pop(folder, None)
        if not self._has_schema:
            with catalog_errors(f"the schema {folder.schema}", _CANNOT_STAGE):
                if not session.catalog.databaseExists(folder.schema):
                    session.sql(f"CREATE SCHEMA IF NOT EXISTS {folder.schema}").collect()
            self._has_schema = True
        with spark_errors():
            writer = frame.writeTo(str(folder)).options(**unskipped(), **options)
            if session.catalog.tableExists(str(folder)):
                return writer.append()
            for name, value in {**_PROPERTIES, FOLDER: folder.key}.items():
                writer = writer.tableProperty(name, value)
            return writer.using("delta").partitionedBy(F.col(STAGED_FILE)).create()

    def find_files(
        self, folder: SchemaPath, schema: pa.Schema, partition_by: Sequence[str]
    ) -> dict[PartitionKey, tuple[DataFile, ...]]:
        """Returns the folder's files by partition, with their counts of rows and nulls."""
        with spark_errors():
            if not self._spark.own.catalog.tableExists(str(folder)):
                return {}
            frame = self._spark.own.read.table(str(folder))
            present = set(frame.columns)
            if not present.issuperset(partition_by):  # it was sealed with no rows
                return {}
            indexed = [name for name in indexed_columns(schema, partition_by) if name in present]
            values = ["count(*)", "max(_metadata.file_size)", *(f"first({quote(name)})" for name in partition_by)]
            values += [f"count_if({quote(name)} IS NULL)" for name in indexed]
            named = (F.expr(sql).alias(f"_{position}") for position, sql in enumerate(values))
            counted = to_arrow(frame.groupBy(STAGED_FILE).agg(*named)).sort_by(STAGED_FILE)
        keys = counted.select(range(3, 3 + len(partition_by))).rename_columns(list(partition_by))
        found: dict[PartitionKey, list[DataFile]] = defaultdict(list)
        numbers = (column.to_pylist() for column in (*counted.columns[:3], *counted.columns[3 + len(partition_by) :]))
        for position, (name, rows, size, *nulls) in enumerate(zip(*numbers, strict=True)):
            stats = json.dumps({"numRecords": rows, "nullCount": dict(zip(indexed, nulls, strict=True))})
            key = partition_in(keys.slice(position, 1), schema, partition_by)
            found[key].append(DataFile(folder / name, size, rows, stats))
        if len(found) > MAX_PARTITIONS:
            raise too_many_partitions(partition_by)
        files = {key: tuple(found[key]) for key in in_order(found)}
        self._counts[folder] = {file.path.name: file.rows for own in files.values() for file in own}
        return files

    def read_batches(self, path: SchemaPath, schema: pa.Schema, rows_at_once: int = 0) -> Iterator[pa.RecordBatch]:
        """Yields a file's rows. It fetches small files that follow too, as callers ask for one after another."""
        most = rows_at_once or max(_FETCH_CELLS // max(len(schema), 1), 1)
        if path.parent not in self._counts:
            self.find_files(path.parent, pa.schema([]), ())
        counts = self._counts[path.parent]
        if counts[path.name] <= most:
            if (path, schema) not in self._fetched:
                self._fetch_from(path, counts, schema, most)
            yield from self._fetched[path, schema].to_batches()
            return
        for start in range(0, counts[path.name], most):
            page = f"{STAGED_ROW} BETWEEN {start} AND {start + most - 1}"
            yield from self._fetch(path.parent, [path.name], schema, page).select(schema.names).to_batches()

    def heads(self, paths: Iterable[SchemaPath], rows: int) -> list[pa.Table]:
        """Returns the first rows of each file."""
        names = defaultdict(list)
        for path in paths:
            names[path.parent].append(path.name)
        with spark_errors():
            frames = (
                self._spark.own.read.table(str(folder)).where(f"{is_in(STAGED_FILE, own)} AND {STAGED_ROW} < {rows}")
                for folder, own in names.items()
            )
            return [to_arrow(frame.drop(STAGED_FILE, STAGED_ROW)) for frame in frames]

    def _send(self, tables: Sequence[pa.Table], folder: SchemaPath) -> None:
        with spark_errors():
            frame = from_arrow(self._spark.own, pa.concat_tables(tables).combine_chunks())
        self.append(frame.coalesce(1), folder)

    def _fetch_from(self, first: SchemaPath, counts: Mapping[str, int], schema: pa.Schema, most: int) -> None:
        names = []
        for name in dropwhile(lambda name: name != first.name, counts):
            if (most := most - counts[name]) < 0:
                break
            names.append(name)
        rows, start = self._fetch(first.parent, names, schema, "TRUE"), 0
        self._fetched = {}
        for counted in pc.value_counts(rows[STAGED_FILE]).to_pylist():
            own = rows.slice(start, counted["counts"]).select(schema.names)
            self._fetched[first.parent / counted["values"], schema], start = own, start + len(own)

    def _fetch(self, folder: SchemaPath, names: Sequence[str], schema: pa.Schema, condition: str) -> Any:
        with spark_errors():
            rows = to_arrow(staged_frame(self._spark.own, folder, names, schema).where(condition))
        rows = rows.sort_by([(STAGED_FILE, "ascending"), (STAGED_ROW, "ascending")])
        return rows.cast(pa.schema([*schema, (STAGED_FILE, pa.string()), (STAGED_ROW, pa.int64())]))

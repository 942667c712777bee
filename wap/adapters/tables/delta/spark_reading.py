"""Reads staged files and Delta tables as Spark DataFrames."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from wap.adapters.spark.hadoop import hadoop_options, hadoop_path
from wap.adapters.spark.settings import ZONE
from wap.adapters.tables.delta.linked_files import linked_files
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.core.location import Location
from wap.core.schema_path import SchemaPath
from wap.core.sql.relations import FILE_NAME, ROW_NUMBER, Files, Stacked, Table, TableVersion
from wap.core.sql.text import all_of, any_of, is_in, literal, quote
from wap.core.sql.types import type_name

# Delta hides a row's index. This rises within a file: by the block, then by a task's count of rows.
_ROW_ORDER = f"shiftleft(_metadata.file_block_start div 1024, 33) + monotonically_increasing_id() % {2**33}"
STAGED_FILE, STAGED_ROW = "_wap_staged_file", "_wap_staged_row"  # of a staging table in a schema


def read(session: SparkSession, table: Table) -> DataFrame:
    if isinstance(table, Stacked):
        return reduce(_union, (_stacked(session, table, position) for position in range(len(table.parts))))
    if isinstance(table, TableVersion) and table.numbered and table.only:
        table = linked_files(table) or table  # it spares Spark a replay of the log after each append
    if isinstance(table, Files):
        return _files(session, table)
    frame = _in_writer_zone(delta_frame(session, table.location, table.version), table.snapshot)
    if isinstance(table.snapshot, DeltaSnapshot) and table.snapshot.left_out:
        frame = frame.where(f"NOT {is_in('_metadata.file_name', table.snapshot.left_out)}")
    if table.only is not None:
        frame = frame.where(among(table.only))
    return _numbered(frame, _ROW_ORDER) if table.numbered else frame


def _files(session: SparkSession, table: Files) -> DataFrame:
    in_schema, paths = defaultdict(list), []
    for path in table.paths:
        if isinstance(path, SchemaPath):
            in_schema[path.parent].append(path.name)
        else:
            paths.append(path)
    renamed = {STAGED_FILE: FILE_NAME, STAGED_ROW: ROW_NUMBER}
    frames = [staged_frame(session, *each, table.schema).withColumnsRenamed(renamed) for each in in_schema.items()]
    if paths or not frames:
        # Straight from Parquet: replaying a new table's Delta log would cost Spark seconds, and wap knows the files.
        escaped = [re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", hadoop_path(path)) for path in paths]
        reader = session.read.schema(from_arrow_schema(table.schema, prefer_timestamp_ntz=True))
        options = hadoop_options(paths[0]) if paths else {}
        name = "file_path" if table.by_path else "file_name"
        frames.append(_numbered(reader.options(**options).parquet(*escaped), "_metadata.row_index", name))
    return reduce(_union, frames)


def staged_frame(session: SparkSession, folder: SchemaPath, names: Sequence[str], schema: pa.Schema) -> DataFrame:
    """Reads some files of a staging table in a schema. As in Parquet, a column that they lack is null."""
    wanted = pa.schema([*schema, (STAGED_FILE, pa.string()), (STAGED_ROW, pa.int64())])
    rows = session.read.table(str(folder)).where(is_in(STAGED_FILE, names))
    return in_types(rows, wanted)


def _in_writer_zone(frame: DataFrame, table: object) -> DataFrame:
    """Corrects partition values that are logged with no zone, which Spark reads in the session's zone."""
    if not isinstance(table, DeltaSnapshot) or not table.zoneless_files:
        return frame
    if frame.sparkSession.conf.get(ZONE) == table.zone:
        return frame
    for name in {name for values in table.zoneless_files.values() for name in values}:
        files = {path.rpartition("/")[2] for path, values in table.zoneless_files.items() if name in values}
        moved = f"to_utc_timestamp(from_utc_timestamp({quote(name)}, current_timezone()), {literal(table.zone)})"
        is_zoneless = is_in("_metadata.file_name", sorted(files))
        frame = frame.withColumn(name, F.expr(f"if({is_zoneless}, {moved}, {quote(name)})"))
    return frame


def delta_frame(session: SparkSession, location: Location | str, version: int | None = None) -> DataFrame:
    """Reads a version of a Delta table, or the latest, by its path or by its name."""
    reader = session.read if version is None else session.read.option("versionAsOf", version)
    if isinstance(location, str):
        return reader.table(location)
    return reader.format("delta").options(**hadoop_options(location)).load(hadoop_path(location))


def among(partitions: Sequence[Mapping[str, object]]) -> str:
    """Returns a SQL condition that is true for the rows of these partitions, and is never null."""
    if partitions and len(partitions[0]) == 1:
        (name,) = partitions[0]
        values = [each[name] for each in partitions if each[name] is not None]
        listed = f"{quote(name)} IS NOT NULL AND {is_in(quote(name), values)}"
        return any_of([listed, f"{quote(name)} IS NULL"]) if len(values) < len(partitions) else listed
    return any_of(all_of(f"{quote(name)} <=> {literal(value)}" for name, value in each.items()) for each in partitions)


def _stacked(session: SparkSession, table: Stacked, position: int) -> DataFrame:
    part = table.parts[position]
    columns = [
        quote(f.name) if f.name in part.schema.names else f"CAST(NULL AS {type_name(f.type)}) AS {quote(f.name)}"
        for f in table.schema
    ]
    rows = read(session, part).selectExpr(*columns, f"concat('{position}', {FILE_NAME}) AS {FILE_NAME}", ROW_NUMBER)
    if all(part.schema.field(f.name).type == f.type for f in table.schema if f.name in part.schema.names):
        return rows
    return in_types(rows, pa.schema([*table.schema, (FILE_NAME, pa.string()), (ROW_NUMBER, pa.int64())]))


def in_types(rows: DataFrame, schema: pa.Schema) -> DataFrame:
    """Casts columns and their fields by name, where CAST would go by position. One that the rows lack is null."""
    return rows.to(from_arrow_schema(schema, prefer_timestamp_ntz=True))


def _union(first: DataFrame, second: DataFrame) -> DataFrame:
    return first.unionAll(second)  # by the frame's own class, which differs on Spark Connect


def _numbered(frame: DataFrame, row: str, name: str = "file_name") -> DataFrame:
    return frame.selectExpr("*", f"_metadata.{name} AS {FILE_NAME}", f"{row} AS {ROW_NUMBER}")

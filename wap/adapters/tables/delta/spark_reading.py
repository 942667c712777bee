"""Reads Delta tables as Spark DataFrames."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from wap.adapters.spark.hadoop import hadoop_options, hadoop_path
from wap.adapters.spark.settings import ZONE
from wap.adapters.tables.spark_reading import among, numbered, read
from wap.core.location import Location
from wap.core.sql.relations import TableVersion
from wap.core.sql.text import is_in, literal, quote

if TYPE_CHECKING:
    from wap.adapters.tables.delta.snapshot import DeltaSnapshot

# Delta hides a row's index. This rises within a file: by the block, then by a task's count of rows.
_ROW_ORDER = f"shiftleft(_metadata.file_block_start div 1024, 33) + monotonically_increasing_id() % {2**33}"


def table_frame(session: SparkSession, table: TableVersion, logged: DeltaSnapshot | None = None) -> DataFrame:
    """Reads a version's rows. `logged` is its snapshot, where wap can read the log itself."""
    if logged and table.numbered and table.only and (files := logged.as_files(table)):
        return read(session, files)  # it spares Spark a replay of the log after each append
    frame = delta_frame(session, table.location, table.version)
    if logged and logged.zoneless_files:
        frame = _in_writer_zone(frame, logged)
    if logged and logged.left_out:
        frame = frame.where(f"NOT {is_in('_metadata.file_name', logged.left_out)}")
    if table.only is not None:
        frame = frame.where(among(table.only))
    return numbered(frame, _ROW_ORDER) if table.numbered else frame


def _in_writer_zone(frame: DataFrame, table: DeltaSnapshot) -> DataFrame:
    """Corrects partition values that are logged with no zone, which Spark reads in the session's zone."""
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

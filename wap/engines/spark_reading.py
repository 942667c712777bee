"""Staged files and Delta tables as DataFrames."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce

from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from wap.engines.spark_storage import hadoop_options, hadoop_path
from wap.location import Location
from wap.sql.relations import FILE_NAME, ROW_NUMBER, Files, Stacked, Table
from wap.sql.text import all_of, any_of, is_in, literal, quote
from wap.sql.types import type_name

# Delta hides a row's index. This rises within a file: by the block, then by a task's count of rows.
_ROW_ORDER = f"shiftleft(_metadata.file_block_start div 1024, 33) + monotonically_increasing_id() % {2**33}"


def read(session: SparkSession, table: Table) -> DataFrame:
    if isinstance(table, Stacked):
        return reduce(DataFrame.unionAll, (_stacked(session, table, position) for position in range(len(table.parts))))
    if isinstance(table, Files):
        # Straight from Parquet: replaying a new table's Delta log would cost Spark seconds, and wap knows the files.
        paths = [re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", hadoop_path(path)) for path in table.paths]
        reader = session.read.schema(from_arrow_schema(table.schema, prefer_timestamp_ntz=True))
        options = hadoop_options(table.paths[0]) if table.paths else {}
        return _numbered(reader.options(**options).parquet(*paths), "_metadata.row_index")
    reader = delta_reader(session, table.location).option("versionAsOf", table.version)
    frame = reader.load(hadoop_path(table.location))
    if table.only is not None:
        frame = frame.where(among(table.only))
    return _numbered(frame, _ROW_ORDER) if table.numbered else frame


def delta_reader(session: SparkSession, location: Location) -> DataFrameReader:
    return session.read.format("delta").options(**hadoop_options(location))


def among(partitions: Sequence[Mapping[str, object]]) -> str:
    """True for their rows, and never null."""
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
    return read(session, part).selectExpr(*columns, f"concat('{position}', {FILE_NAME}) AS {FILE_NAME}", ROW_NUMBER)


def _numbered(frame: DataFrame, row: str) -> DataFrame:
    return frame.selectExpr("*", f"_metadata.file_name AS {FILE_NAME}", f"{row} AS {ROW_NUMBER}")

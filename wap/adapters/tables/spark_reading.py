"""Reads staged files and published tables as Spark DataFrames."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from wap.adapters.spark.hadoop import hadoop_options, hadoop_path
from wap.core.schema_path import SchemaPath
from wap.core.sql.relations import FILE_NAME, ROW_NUMBER, Files, Stacked, Table
from wap.core.sql.text import all_of, any_of, is_in, literal, quote
from wap.core.sql.types import type_name

STAGED_FILE, STAGED_ROW = "_wap_staged_file", "_wap_staged_row"  # of a staging table in a schema


def read(session: SparkSession, table: Table) -> DataFrame:
    if isinstance(table, Stacked):
        return reduce(union, (_stacked(session, table, position) for position in range(len(table.parts))))
    return _files(session, table) if isinstance(table, Files) else table.snapshot.frame(session, table)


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
        frames.append(numbered(reader.options(**options).parquet(*escaped), "_metadata.row_index", name))
    return reduce(union, frames)


def staged_frame(session: SparkSession, folder: SchemaPath, names: Sequence[str], schema: pa.Schema) -> DataFrame:
    """Reads some files of a staging table in a schema. As in Parquet, a column that they lack is null."""
    wanted = pa.schema([*schema, (STAGED_FILE, pa.string()), (STAGED_ROW, pa.int64())])
    rows = session.read.table(str(folder)).where(is_in(STAGED_FILE, names))
    return in_types(rows, wanted)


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


def union(first: DataFrame, second: DataFrame) -> DataFrame:
    return first.unionAll(second)  # by the frame's own class, which differs on Spark Connect


def numbered(frame: DataFrame, row: str, name: str = "file_name") -> DataFrame:
    return frame.selectExpr("*", f"_metadata.{name} AS {FILE_NAME}", f"{row} AS {ROW_NUMBER}")

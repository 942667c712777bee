"""Reads an Iceberg table's files as a Spark DataFrame. The session needs neither Iceberg's runtime nor its catalog."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from wap.adapters.spark.versions import from_arrow
from wap.adapters.tables.files import TableFile
from wap.adapters.tables.iceberg.reading import Columns, chosen_files, constants
from wap.adapters.tables.spark_reading import among, in_types, read, union
from wap.core.contract.time_partitions import time_partitions
from wap.core.sql.relations import FILE_NAME, ROW_NUMBER, Files, TableVersion
from wap.core.sql.text import literal, quote, quote_all
from wap.core.sql.types import type_name

if TYPE_CHECKING:
    from wap.adapters.tables.iceberg.snapshot import IcebergSnapshot

_NUMBERS = (pa.field(FILE_NAME, pa.string()), pa.field(ROW_NUMBER, pa.int64()))


def table_frame(session: SparkSession, table: IcebergSnapshot, rows: TableVersion) -> DataFrame:
    groups, has_others = chosen_files(table, rows)
    stored = pa.schema([*(field for field in table.schema if field.name not in table.hidden_columns), *_NUMBERS])
    frames = []
    for columns, files in groups.items():
        alike, names = defaultdict(list), defaultdict[str, int](int)
        for file in files:
            values = tuple(item for item in constants(table, file, columns).items() if item[0] in stored.names)
            names[file.name] += 1  # Spark tells a deleted row's file by its name, which two folders may share
            alike[values, names[file.name] if not table.has_plain_files else 0].append(file)
        frames += [in_types(_frame(session, table, own, columns, dict(by[0])), stored) for by, own in alike.items()]
    frame = reduce(union, frames) if frames else from_arrow(session, stored.empty_table())
    derived = (
        f"{name.sql(table.schema.field(name.source).type)} AS {quote(name)}"
        for name in time_partitions(table.hidden_columns)
    )
    frame = frame.selectExpr(*quote_all(stored.names[:-2]), *derived, *(stored.names[-2:] if rows.numbered else ()))
    return frame.where(among(rows.only or ())) if has_others else frame


def _frame(
    session: SparkSession,
    table: IcebergSnapshot,
    files: Sequence[TableFile],
    columns: Columns,
    values: Mapping[str, object],
) -> DataFrame:
    frame = read(session, Files(tuple(map(table.location_of, files)), columns.stored))
    if deleted := {file.name: gone for file in files if (gone := table.entries[file].deleted) is not None}:
        names = pa.array(list(deleted)).take(np.repeat(np.arange(len(deleted)), [*map(len, deleted.values())]))
        marks = from_arrow(session, pa.table([names, np.concatenate([*deleted.values()])], pa.schema(_NUMBERS)))
        decoded = frame.withColumn(FILE_NAME, F.expr(f"url_decode(replace({FILE_NAME}, '+', '%2B'))"))
        frame = decoded.join(marks, [FILE_NAME, ROW_NUMBER], "left_anti")
    # A cast renames a struct's fields in turn.
    named = (
        f"CAST({quote(own.name)} AS {type_name(field.type)}) AS {quote(field.name)}"
        for own, field in zip(columns.stored, columns.named, strict=True)
    )
    given = (f"CAST({literal(v)} AS {type_name(table.schema.field(n).type)}) AS {quote(n)}" for n, v in values.items())
    return frame.selectExpr(*named, *given, FILE_NAME, ROW_NUMBER)

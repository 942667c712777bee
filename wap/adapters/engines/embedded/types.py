"""Spark's types as Arrow types, and DuckDB's names for them."""

from functools import cache

import pyarrow as pa
from sqlglot import exp

from wap.core.sql.types import type_name

BOOLEAN, INT, BIGINT, DOUBLE, STRING, DATE = pa.bool_(), pa.int32(), pa.int64(), pa.float64(), pa.string(), pa.date32()
VOID = pa.null()  # of NULL, and of a column whose type is not known yet
MICROS, MONTHS = pa.duration("us"), pa.month_day_nano_interval()  # Spark's two intervals, held as whole numbers


@cache
def duckdb_type(type_: pa.DataType) -> str:
    return exp.DataType.build(type_name(type_), dialect="spark").sql("duckdb", identify=True)

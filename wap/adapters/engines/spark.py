"""The Spark engine. It works in a session of its own beside the caller's, so it changes none of their settings."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
from pyarrow import types as kinds
from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession

from wap.adapters.engines.spark_views import views_of
from wap.adapters.spark.errors import spark_errors
from wap.adapters.spark.hadoop import hadoop_options, hadoop_path
from wap.adapters.spark.session import Sessions
from wap.adapters.spark.settings import FOR_FILES, SUBSTITUTION
from wap.adapters.spark.versions import is_remote, to_arrow
from wap.adapters.tables.spark_reading import read
from wap.core.errors import Unsupported, UsageError
from wap.core.location import Location
from wap.core.schema_path import SchemaPath
from wap.core.sql import functions
from wap.core.sql.relations import (
    FILE_NAME,
    ROW_NUMBER,
    Projection,
    Query,
    Table,
    TableVersion,
    places_of,
)
from wap.core.sql.text import quote
from wap.core.sql.types import type_name

_BUCKET_ROWS = 2**15  # a task keeps up to 128 lists in memory, which are then about 100 MB
_MOST_BUCKETS = 128  # with more lists, Spark sorts the rows, and grouping the values themselves is as quick


class SparkEngine:
    name = "spark"
    rows_per_scan: int | None = None
    reads_dictionaries = False

    def __init__(self, session: SparkSession | None, places: Callable[[], Sequence[Location]]) -> None:
        self.spark = Sessions(session, places)
        self._registered: set[str] = set()

    def validate(self, query: Query) -> None:
        """Accepts every query, since Spark defines the language."""

    def fetch(self, query: Query) -> pa.Table:
        with spark_errors(), self._frame(query) as frame:
            return to_arrow(frame)

    def colliding(self, query: Query, keys: int, values: int, most_rows: int) -> pa.Table | None:
        if (buckets := -(-most_rows // _BUCKET_ROWS)) > _MOST_BUCKETS:
            return None
        names = [f"c{position}" for position in range(keys + values)]
        own, hashed = ", ".join(names[:keys] or ["TRUE"]), f"xxhash64({', '.join(names[keys:])})"
        rows = f"(SELECT *, {hashed} AS hashed FROM ({query.sql}) AS compared({', '.join(names)}))"
        # Lists of hashes are shuffled several times as fast as a row for each.
        repeats = "count(*) > size(array_distinct(collect_list(hashed)))"
        sql = f"SELECT {own} FROM {rows} GROUP BY {own}, pmod(hashed, {buckets}) HAVING {repeats}"
        return self.fetch(replace(query, sql=sql))

    def save(self, rows: Query | Projection, schema: pa.Schema, folder: Location, partition_by: Sequence[str]) -> None:
        if isinstance(rows, Projection) and (names := [name for name in rows.frame.schema.names if "${" in name]):
            raise UsageError(f"Your session would read the column name {names[0]} as a variable. Rename the column.")
        splits = {f"_wap_split_{i}": _folder_name(schema.field(name)) for i, name in enumerate(partition_by)}
        with spark_errors(), self._frame(rows) as result:
            if isinstance(folder, SchemaPath):
                folder.store.rows.save(result.toDF(*schema.names), folder, list(splits.values()))
                return
            self._require_files()
            frame = result.toDF(*schema.names).selectExpr("*", *(f"{sql} AS {name}" for name, sql in splits.items()))
            writer = frame.write.mode("append").options(**hadoop_options(folder))
            writer.partitionBy(*splits).parquet(hadoop_path(folder))

    def load(self, table: Table) -> DataFrame:
        with spark_errors():
            if isinstance(table, TableVersion) and not table.numbered:
                return read(self.spark.outer, table)
            return read(self.spark.own, table).drop(FILE_NAME, ROW_NUMBER)

    def is_local(self) -> bool:
        return not is_remote(self.spark.outer) and str(self.spark.outer.sparkContext.master).startswith("local")

    def _require_files(self) -> None:
        if not self.spark.shares_files:
            raise Unsupported(
                f"This Spark does not let wap set {min(self.spark.lacking & FOR_FILES.keys())}, which it needs to work "
                "on a table's files. Name the table in its contract, as in `table: main.sales.orders`."
            )

    @contextmanager
    def _frame(self, query: Query | Projection) -> Iterator[DataFrame]:
        """Yields the query as a DataFrame. Its views last until exit, as Spark Connect resolves them at each use."""
        if isinstance(query, Projection):
            yield query.frame.frame.selectExpr(*query.expressions)
            return
        if not all(isinstance(place, SchemaPath | str) for place in places_of(query.tables.values())):
            self._require_files()
        if "${" in query.sql and SUBSTITUTION in self.spark.lacking:
            raise Unsupported("This Spark would read ${ in a column's name or a rule as a variable. Take it out.")
        for name, test in functions.TEXT_TESTS.items():
            if name in query.sql and name not in self._registered:
                cloudpickle.register_pickle_by_value(functions)
                self.spark.own.udf.register(name, _passing_nulls(test), "boolean")
                self._registered.add(name)
        with views_of(self.spark.own, query.tables) as named:
            yield self.spark.own.sql(named + query.sql)


def _passing_nulls(test: Callable[[str, str], bool]) -> Callable[[str | None, str], bool | None]:
    return lambda text, argument: None if text is None else test(text, argument)


def _folder_name(field: pa.Field) -> str:
    """Returns the SQL that names a partition's folder.

    The column itself will not do: Spark would drop it from the files, turn "" into null, and spell a time in the
    caller's zone.
    """
    column = quote(field.name)
    if kinds.is_string(field.type):
        return f"md5({column})"
    return f"unix_micros({column})" if type_name(field.type) == "timestamp" else column

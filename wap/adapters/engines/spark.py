"""The Spark engine. It works in a session of its own beside the caller's, so it changes none of their settings."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyarrow import types as kinds
from pyspark import cloudpickle
from pyspark.errors.exceptions.captured import convert_exception
from pyspark.sql import DataFrame, SparkSession

from wap.adapters.spark.errors import spark_errors
from wap.adapters.spark.hadoop import hadoop_options, hadoop_path
from wap.adapters.spark.session import current_session, is_remote, session_beside, start_session
from wap.adapters.tables.delta.rewrite import RewriteCommitter
from wap.adapters.tables.delta.snapshot import PLACEHOLDER
from wap.adapters.tables.delta.spark_reading import read
from wap.core.errors import QueryError, UsageError
from wap.core.location import Location
from wap.core.sql import functions
from wap.core.sql.relations import FILE_NAME, ROW_NUMBER, Projection, Query, Table, TableVersion
from wap.core.sql.text import quote
from wap.core.sql.types import type_name


class SparkEngine:
    name = "spark"
    rows_per_scan: int | None = None

    def __init__(self, session: SparkSession | None, places: Callable[[], Sequence[Location]]) -> None:
        self._given, self._places = session, places
        self._registered: set[str] = set()
        self._started = False

    @cached_property
    def _outer(self) -> SparkSession:
        with spark_errors():
            session = self._given or current_session()
        self._started = session is None
        return session or start_session(self._places())

    @cached_property
    def _session(self) -> SparkSession:
        with spark_errors():
            return session_beside(self._outer)

    def vet(self, query: Query) -> None:
        """Spark defines the language, so it refuses nothing."""

    def fetch(self, query: Query) -> pa.Table:
        with spark_errors(), self._frame(query) as frame:
            try:
                return frame.toArrow()
            except Py4JJavaError as error:  # toArrow wraps the error of a value, such as a division by zero
                raise convert_exception(error.java_exception.getCause() or error.java_exception) from error

    def save(self, rows: Query | Projection, schema: pa.Schema, folder: Location, partition_by: Sequence[str]) -> None:
        if isinstance(rows, Projection) and (names := [name for name in rows.frame.schema.names if "${" in name]):
            raise UsageError(f"Your session would read the column name {names[0]} as a variable. Rename the column.")
        splits = {f"_wap_split_{i}": _folder_name(schema.field(name)) for i, name in enumerate(partition_by)}
        with spark_errors(), self._frame(rows) as result:
            frame = result.toDF(*schema.names).selectExpr("*", *(f"{sql} AS {name}" for name, sql in splits.items()))
            writer = frame.write.mode("append").options(**hadoop_options(folder))
            writer.partitionBy(*splits).parquet(hadoop_path(folder))

    def load(self, table: Table) -> DataFrame:
        with spark_errors():
            if isinstance(table, TableVersion) and not table.numbered:
                return read(self._outer, table)
            return read(self._session, table).drop(FILE_NAME, ROW_NUMBER)

    def is_local(self) -> bool:
        return not is_remote(self._outer) and str(self._outer.sparkContext.master).startswith("local")

    def locate(self, name: str, *, create: bool = False) -> str | None:
        """In the caller's session, which has their current catalog and schema."""
        session = self._outer
        try:
            with spark_errors():
                if create:
                    session.sql(f"CREATE TABLE IF NOT EXISTS {name} ({PLACEHOLDER} BOOLEAN) USING delta")
                if not session.catalog.tableExists(name):
                    self._require_lasting_catalog(name)
                    return None
                (detail,) = session.sql(f"DESCRIBE DETAIL {name}").select("format", "location").collect()
        except QueryError as error:
            raise UsageError(f"Spark cannot use the table {name}: {error} Check `table` in the contract.") from None
        if detail.format != "delta":
            raise UsageError(f"{name} is a {detail.format} table, not a Delta table. Convert it, or name another.")
        return str(detail.location)

    def rewriter(self, location: Location, writer: str, demands: Sequence[str]) -> RewriteCommitter:
        return RewriteCommitter(self._session, location, writer, demands)

    def _require_lasting_catalog(self, name: str) -> None:
        conf, catalog = self._outer.conf, name.partition(".")[0].strip("`")
        named = catalog != "spark_catalog" and conf.get(f"spark.sql.catalog.{catalog}", None)
        default = conf.get("spark.sql.defaultCatalog") != "spark_catalog"
        if self._started and not named and not default and conf.get("spark.sql.catalogImplementation") == "in-memory":
            raise UsageError(
                f"Spark has no catalog here that would remember {name}. Set one up in spark-defaults.conf, or call "
                "wap from a session that has one, or give the contract a location."
            )

    @contextmanager
    def _frame(self, query: Query | Projection) -> Iterator[DataFrame]:
        """Spark Connect resolves a frame's views each time that it is used, so they last until the work is done."""
        if isinstance(query, Projection):
            yield query.frame.frame.selectExpr(*query.expressions)
            return
        for name, test in functions.TEXT_TESTS.items():
            if name in query.sql and name not in self._registered:
                cloudpickle.register_pickle_by_value(functions)
                self._session.udf.register(name, _passing_nulls(test), "boolean")
                self._registered.add(name)
        views = {name: f"_wap_{uuid.uuid4().hex}" for name in query.tables}
        try:
            for name, view in views.items():
                read(self._session, query.tables[name]).createTempView(view)
            named = ", ".join(f"{quote(name)} AS (SELECT * FROM {view})" for name, view in views.items())
            yield self._session.sql(f"WITH {named} {query.sql}")
        finally:
            for view in views.values():
                self._session.catalog.dropTempView(view)


def _passing_nulls(test: Callable[[str, str], bool]) -> Callable[[str | None, str], bool | None]:
    return lambda text, argument: None if text is None else test(text, argument)


def _folder_name(field: pa.Field) -> str:
    """Spark would drop the column itself from the files, turn "" into null, and spell a time in the caller's zone."""
    column = quote(field.name)
    if kinds.is_string(field.type):
        return f"md5({column})"
    return f"unix_micros({column})" if type_name(field.type) == "timestamp" else column

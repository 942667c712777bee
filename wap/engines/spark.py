"""The Spark engine. It works in a session of its own beside the caller's, so it changes none of their settings."""

import logging
import re
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path

import pyarrow as pa
from py4j.protocol import Py4JError, Py4JJavaError
from pyarrow import types as kinds
from pyspark import cloudpickle
from pyspark.errors import AnalysisException, IllegalArgumentException, PySparkException, PythonException
from pyspark.errors.exceptions.captured import convert_exception
from pyspark.logger import PySparkLogger
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from wap.engines.spark_session import start_session
from wap.errors import QueryError, ServiceError
from wap.sql import functions
from wap.sql.relations import FILE_NAME, ROW_NUMBER, Files, Projection, Query, Table
from wap.sql.text import all_of, any_of, literal, quote
from wap.sql.types import type_name

_PINNED = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.variable.substitute": "false",  # ${env:...} in a user's text stays text
    # Else Spark divides ahead of the guard in `b <> 0 AND a / b BETWEEN 1 AND 2`, or where two rules share it.
    "spark.sql.subexpressionElimination.skipForShortcutExpr": "true",
    "spark.sql.alwaysInlineCommonExpr": "true",
    "spark.sql.limit.initialNumPartitions": "100000",  # else a LIMIT runs its tasks in rounds, starting with one
    "spark.sql.runSQLOnFiles": "false",
    "spark.sql.constraintPropagation.enabled": "false",  # planning time doubles with each failing check's flag
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.parquet.filterPushdown": "false",  # Parquet's statistics hide NaN
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "1000000",  # else a job, with a task for each file
}
_INHERITED = ("spark.sql.shuffle.partitions", "spark.databricks.delta.snapshotPartitions")
# Delta hides a row's index. This rises within a file: by the block, then by a task's count of rows.
_ROW_ORDER = f"shiftleft(_metadata.file_block_start div 1024, 33) + monotonically_increasing_id() % {2**33}"
_DATA_EXCEPTION = "22"  # the SQLSTATE class


class SparkEngine:
    name = "spark"
    rows_per_scan: int | None = None

    def __init__(self, session: SparkSession | None) -> None:
        self._given = session
        self._registered: set[str] = set()

    @cached_property
    def _outer(self) -> SparkSession:
        return self._given or SparkSession.getActiveSession() or SparkSession._instantiatedSession or start_session()

    @cached_property
    def _session(self) -> SparkSession:
        return _session_beside(self._outer)

    def vet(self, query: Query) -> None:
        """Spark defines the language, so it refuses nothing."""

    def fetch(self, query: Query) -> pa.Table:
        with _spark_errors():
            try:
                return self._frame(query).toArrow()
            except Py4JJavaError as error:  # toArrow wraps the error of a value, such as a division by zero
                raise convert_exception(error.java_exception.getCause() or error.java_exception) from error

    def save(self, rows: Query | Projection, schema: pa.Schema, folder: Path, partition_by: Sequence[str]) -> None:
        splits = {f"_wap_split_{i}": _folder_name(schema.field(name)) for i, name in enumerate(partition_by)}
        with _spark_errors():
            frame = self._frame(rows) if isinstance(rows, Query) else rows.frame.frame.selectExpr(*rows.expressions)
            frame = frame.toDF(*schema.names).selectExpr("*", *(f"{sql} AS {name}" for name, sql in splits.items()))
            frame.write.mode("append").partitionBy(*splits).parquet(_hadoop_path(folder))

    def load(self, table: Table) -> DataFrame:
        with _spark_errors():
            if isinstance(table, Files) or table.numbered:
                return _read(self._session, table).drop(FILE_NAME, ROW_NUMBER)
            return _read(self._outer, table)

    def _frame(self, query: Query) -> DataFrame:
        for name, test in functions.TEXT_TESTS.items():
            if name in query.sql and name not in self._registered:
                cloudpickle.register_pickle_by_value(functions)
                self._session.udf.register(name, _passing_nulls(test), "boolean")
                self._registered.add(name)
        views = {name: f"_wap_{uuid.uuid4().hex}" for name in query.tables}
        try:
            for name, view in views.items():
                _read(self._session, query.tables[name]).createTempView(view)
            named = ", ".join(f"{quote(name)} AS (SELECT * FROM {view})" for name, view in views.items())
            return self._session.sql(f"WITH {named} {query.sql}")
        finally:
            for view in views.values():
                self._session.catalog.dropTempView(view)


@lru_cache(maxsize=4)  # each session compiles its queries anew, which costs seconds
def _session_beside(outer: SparkSession) -> SparkSession:
    session = outer.newSession()
    for setting, value in {**{name: outer.conf.get(name, None) for name in _INHERITED}, **_PINNED}.items():
        if value is not None:
            session.conf.set(setting, value)
    return session


def _passing_nulls(test: Callable[[str, str], bool]) -> Callable[[str | None, str], bool | None]:
    return lambda text, argument: None if text is None else test(text, argument)


def _read(session: SparkSession, table: Table) -> DataFrame:
    if isinstance(table, Files):
        # Straight from Parquet: replaying a new table's Delta log would cost Spark seconds, and wap knows the files.
        paths = [re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", _hadoop_path(path)) for path in table.paths]
        schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        frame = session.read.schema(schema).parquet(*paths)
        return _numbered(frame, "_metadata.row_index")
    frame = session.read.format("delta").option("versionAsOf", table.version).load(_hadoop_path(table.location))
    if table.only is not None:
        frame = frame.where(
            any_of(all_of(f"{quote(c)} <=> {literal(v)}" for c, v in key.items()) for key in table.only)
        )
    return _numbered(frame, _ROW_ORDER) if table.numbered else frame


def _numbered(frame: DataFrame, row: str) -> DataFrame:
    return frame.selectExpr("*", f"_metadata.file_name AS {FILE_NAME}", f"{row} AS {ROW_NUMBER}")


def _hadoop_path(path: Path) -> str:
    return f"file:{path}"  # a bare path would mean the cluster's default file system


def _folder_name(field: pa.Field) -> str:
    """Spark would drop the column itself from the files, turn "" into null, and spell a time in the caller's zone."""
    column = quote(field.name)
    if kinds.is_string(field.type):
        return f"md5({column})"
    return f"unix_micros({column})" if type_name(field.type) == "timestamp" else column


@contextmanager
def _unlogged() -> Iterator[None]:
    """PySpark logs a failed query with the value that made it fail, which may be a sensitive one."""
    logger, thread = PySparkLogger.getLogger("SQLQueryContextLogger"), threading.get_ident()

    def from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(from_elsewhere)
    try:
        yield
    finally:
        logger.removeFilter(from_elsewhere)


@contextmanager
def _spark_errors() -> Iterator[None]:
    try:
        with _unlogged():
            yield
    except PySparkException as error:
        state, first_line = error.getSqlState() or "", str(error).strip().splitlines()[0]
        reason = re.sub(r"\s*SQLSTATE.*| If necessary set .*", "", first_line)
        if fault := re.search(r"(?:PatternSyntaxException: |\[SCALAR_SUBQUERY_TOO_MANY_ROWS\] )(.*)", reason):
            raise QueryError(fault[1]) from error
        in_text = isinstance(error, AnalysisException) or "INVALID_PARAMETER_VALUE.PATTERN" in reason
        if in_text and "PATH_NOT_FOUND" not in reason:
            raise QueryError(reason) from error
        if isinstance(error, PythonException | IllegalArgumentException) or state.startswith(
            (_DATA_EXCEPTION, "P0001")
        ):
            raise QueryError(reason, on_values=True) from error
        raise ServiceError(f"Spark failed: {reason} Look at its log, and repeat the call.") from error
    except (Py4JError, ConnectionError) as error:
        reason = str(getattr(error, "java_exception", None) or error).splitlines()[0]
        if "DATA_SOURCE_NOT_FOUND" in reason:
            reason = "the session lacks Delta; start it with --packages io.delta:delta-spark_4.1_2.13:4.4.1"
        raise ServiceError(f"Spark failed: {reason}. Look at its log, and repeat the call.") from error

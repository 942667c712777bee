"""Spark sessions: one with Delta for callers that have none, and wap's own beside a caller's."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

from delta import configure_spark_with_delta_pip
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from wap.adapters.spark.errors import spark_errors
from wap.adapters.spark.hadoop import s3_package
from wap.core.errors import PermanentError, ServiceError
from wap.core.location import Location, ObjectPath

_DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
_QUIET = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "OFF"}
_PINNED = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.variable.substitute": "false",  # ${env:...} in a user's text stays text
    # Else Spark divides ahead of the guard in `b <> 0 AND a / b BETWEEN 1 AND 2`, or where two rules share it.
    "spark.sql.subexpressionElimination.skipForShortcutExpr": "true",
    "spark.sql.alwaysInlineCommonExpr": "true",
    "spark.sql.limit.initialNumPartitions": "100000",  # else a LIMIT runs its tasks in rounds, starting with one
    "spark.sql.runSQLOnFiles": "false",
    "spark.sql.analyzer.maxIterations": "1000",  # a chain of operations or of WITHs takes a round or two for each link
    "spark.sql.constraintPropagation.enabled": "false",  # planning time doubles with each failing check's flag
    # That rule fails on a correlated subquery over a table's rows and a batch's, such as that of `references`.
    "spark.sql.optimizer.excludedRules": "org.apache.spark.sql.catalyst.optimizer.PushProjectionThroughUnion",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.parquet.filterPushdown": "false",  # Parquet's statistics hide NaN
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # Old dates are in today's calendar, unless a file's own footer says otherwise.
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "1000000",  # else a job, with a task for each file
    "spark.sql.sources.partitionOverwriteMode": "static",
    # wap itself looks whether an old version still has its files, so its age need not bar it.
    "spark.databricks.delta.vacuum.enforceTimeTravelWithinDeletedFileRetentionDuration": "false",
}
_OLD_ESCAPES = "spark.sql.parser.escapedStringLiterals"
# How the caller's session reaches tables and storage, and how finely it splits work.
_INHERITED = (
    "spark.sql.shuffle.partitions",
    "spark.databricks.delta.snapshotPartitions",
    "spark.sql.catalog.",
    "spark.sql.defaultCatalog",
    "spark.delta.",
    "fs.",
)


class Sessions:
    """The caller's Spark session, and wap's own beside it. Neither starts until it is used."""

    def __init__(self, given: SparkSession | None, places: Callable[[], Sequence[Location]]) -> None:
        self._given, self._places = given, places
        self.started = False  # whether wap had to start the outer session

    @cached_property
    def outer(self) -> SparkSession:
        with spark_errors():
            session = self._given or current_session()
        self.started = session is None
        return session or start_session(self._places())

    @cached_property
    def own(self) -> SparkSession:
        with spark_errors():
            inherited = [(name, value) for name, value in self.outer.conf.getAll.items() if name.startswith(_INHERITED)]
            return _session_beside(self.outer, tuple(sorted(inherited)))


def current_session() -> SparkSession | None:
    """Returns this process's session, or else one on the Spark Connect server that SPARK_REMOTE names, or None."""
    try:
        return SparkSession.active()
    except PySparkException:
        return SparkSession.Builder().getOrCreate() if os.environ.get("SPARK_REMOTE") else None


def start_session(places: Sequence[Location] = (), *, local: bool = False) -> SparkSession:
    """Starts a session with Delta, on the master that Spark's configuration names (by default, this machine)."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.Builder().appName("wap").config(map={**_DELTA, **_QUIET})
    if local:
        builder = builder.master("local[*]").config("spark.driver.host", "127.0.0.1")
    packages = [s3_package()] if any(isinstance(place, ObjectPath) for place in places) else []
    try:
        with _stdout_to_stderr():
            session = configure_spark_with_delta_pip(builder, packages).getOrCreate()
    except PySparkException as error:
        home = os.environ.get("JAVA_HOME")
        if not shutil.which("java", path=f"{home}/bin" if home else None):
            raise PermanentError(
                f"Spark did not start, as there is no Java {f'in JAVA_HOME ({home})' if home else 'on the PATH'}. "
                "Install Java 17 or later, or use --engine embedded."
            ) from error
        raise ServiceError(
            "Spark did not start. It needs Java 17 or later, and Maven Central on its first start. "
            "Check those, or use --engine embedded."
        ) from error
    if str(session.sparkContext.master).startswith("local"):  # Spark's defaults, 200 and 50, suit a cluster
        cores = session.sparkContext.defaultParallelism
        for setting in ("spark.sql.shuffle.partitions", "spark.databricks.delta.snapshotPartitions"):
            session.conf.set(setting, session.conf.get(setting, None) or str(2 * cores))
    return session


def is_remote(session: SparkSession) -> bool:
    return type(session).__module__.startswith("pyspark.sql.connect")


@lru_cache(maxsize=4)  # each session compiles its queries anew, which costs seconds
def _session_beside(outer: Any, inherited: tuple[tuple[str, str], ...]) -> SparkSession:
    session: SparkSession = outer.cloneSession() if is_remote(outer) else outer.newSession()
    present = session.conf.getAll
    if _OLD_ESCAPES in present:  # it is deprecated, so setting it for nothing would warn
        session.conf.set(_OLD_ESCAPES, "false")
    for setting, value in {**dict(inherited), **_PINNED}.items():
        if present.get(setting) != value:
            session.conf.set(setting, value)
    return session


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    # The JVM keeps the descriptors that it starts with, and its chatter must not mix with a command's JSON.
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)

"""Starts a Spark session with Delta, for callers that have none."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from delta import configure_spark_with_delta_pip
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from wap.errors import ServiceError

_DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
_QUIET = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "OFF"}


def start_session(*, local: bool = False) -> SparkSession:
    """On the master that Spark's own configuration names, which by default is this machine."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.Builder().appName("wap").config(map={**_DELTA, **_QUIET})
    if local:
        builder = builder.master("local[*]").config("spark.driver.host", "127.0.0.1")
    try:
        with _stdout_to_stderr():
            session = configure_spark_with_delta_pip(builder).getOrCreate()
    except PySparkException as error:
        raise ServiceError(
            "Spark did not start. It needs Java 17 or later, and Maven Central on its first start. "
            "Check those, or use --engine embedded."
        ) from error
    if str(session.sparkContext.master).startswith("local"):  # Spark's defaults, 200 and 50, suit a cluster
        cores = session.sparkContext.defaultParallelism
        for setting in ("spark.sql.shuffle.partitions", "spark.databricks.delta.snapshotPartitions"):
            session.conf.set(setting, session.conf.get(setting, None) or str(2 * cores))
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

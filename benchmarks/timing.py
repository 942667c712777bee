"""Timing, and running each contestant in a process of its own so that none inherits another's heap or caches."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

SPARK_SETTINGS = {
    "spark.master": "local[*]",
    "spark.driver.memory": "4g",
    "spark.driver.host": "127.0.0.1",
    "spark.sql.shuffle.partitions": str(2 * os.cpu_count()),
    "spark.databricks.delta.snapshotPartitions": str(os.cpu_count()),
    "spark.sql.session.timeZone": "UTC",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median."""
    taken = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        taken.append(time.perf_counter() - start)
    return round(statistics.median(taken), 3)


def in_own_process(module: str, *arguments: object, python: Path | str = sys.executable) -> dict:
    """The module prints its figures as JSON on its last line."""
    print(f"Running {module} {' '.join(map(str, arguments[:1]))}", file=sys.stderr, flush=True)
    done = subprocess.run(
        [python, "-m", f"benchmarks.{module}", *map(str, arguments)],
        cwd=Path(__file__).parents[1],
        env={**os.environ, "PYSPARK_PYTHON": str(python), "GX_ANALYTICS_ENABLED": "false"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise SystemExit(f"{module} failed:\n{done.stderr[-3000:]}")
    print(figures := done.stdout.splitlines()[-1], file=sys.stderr, flush=True)  # in case a later one fails
    return json.loads(figures)


def delta_session(**changes: str):
    from delta import configure_spark_with_delta_pip
    from pyspark.sql import SparkSession

    delta = {
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    }
    return configure_spark_with_delta_pip(
        SparkSession.builder.config(map=SPARK_SETTINGS | delta | changes)
    ).getOrCreate()

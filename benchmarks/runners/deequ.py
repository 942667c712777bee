"""Runs in an environment of its own, as Deequ needs Spark 3.5."""

import json
import os
import sys

from benchmarks import rules
from benchmarks.runners.peer import time_peer
from benchmarks.timing import SPARK_SETTINGS

REQUIREMENTS = ("pyspark==3.5.10", "pydeequ==1.7.0", "setuptools")
_JAR = "com.amazon.deequ:deequ:2.0.7-spark-3.5"


def stated(check):
    def within(low, high):
        return lambda value: low <= value <= high

    for column, share in rules.NOT_NULL.items():
        check.hasCompleteness(column, within(share, 1))
    for column, (low, high) in rules.RANGES.items():
        check.satisfies(f"{column} IS NULL OR {column} BETWEEN {low} AND {high}", column, within(1, 1))
    for column, values in rules.SETS.items():
        check.isContainedIn(column, values)
    column, regex = rules.REGEX
    check.satisfies(f"{column} IS NULL OR {column} RLIKE '{regex}'", "regex", within(1, 1))
    for column, (low, high) in rules.LENGTHS.items():
        check.satisfies(f"length({column}) BETWEEN {low} AND {high}", f"length of {column}", within(1, 1))
    check.isUnique(rules.UNIQUE)
    for name, (column, low, high) in rules.AGGREGATES.items():
        method = "hasStandardDeviation" if name == "stdev" else f"has{name.title()}"
        getattr(check, method)(column, within(low, high))
    return check.isGreaterThan(*rules.GREATER).hasSize(within(*rules.ROWS))


def main(table: str) -> dict:
    os.environ["SPARK_VERSION"] = "3.5"
    from pydeequ import f2j_maven_coord
    from pydeequ.checks import Check, CheckLevel
    from pydeequ.verification import VerificationSuite
    from pyspark.sql import SparkSession

    jars = {"spark.jars.packages": _JAR, "spark.jars.excludes": f2j_maven_coord}
    session = SparkSession.builder.config(map=SPARK_SETTINGS | jars).getOrCreate()
    check = stated(Check(session, CheckLevel.Error, "flights"))
    try:
        return time_peer(
            session,
            table,
            lambda rows: VerificationSuite(session).onData(rows).addCheck(check).run().status == "Success",
        )
    finally:
        session.sparkContext._gateway.shutdown_callback_server()
        session.stop()


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))

"""The Spark settings that wap works under, and what follows where a session refuses one."""

import threading
from collections.abc import Mapping
from contextlib import suppress

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from wap.adapters.spark.versions import OWN_SETTINGS
from wap.core.errors import Unsupported

ZONE, SUBSTITUTION = "spark.sql.session.timeZone", "spark.sql.variable.substitute"
CHANGING = threading.RLock()  # threads share a session, and none may change a setting under another
_ANSI = "spark.sql.ansi.enabled"
_UTC = ("UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00")

# Verdicts rest on these. All but the first two are Spark's defaults, so a session that hides one has it.
_FOR_VERDICTS = {
    ZONE: "UTC",
    _ANSI: "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
}
# These let Spark and Arrow read each other's files.
FOR_FILES = {
    "spark.sql.parquet.filterPushdown": "false",  # Arrow's statistics hide NaN
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # Old dates are in today's calendar, unless a file's own footer says otherwise.
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
}
# Without one of these, a query may be slower or may fail, but gives no other answer.
_HELPFUL = {
    SUBSTITUTION: "false",  # ${env:...} in a user's text stays text
    # Else Spark divides ahead of the guard in `b <> 0 AND a / b BETWEEN 1 AND 2`, or where two rules share it.
    "spark.sql.subexpressionElimination.skipForShortcutExpr": "true",
    "spark.sql.alwaysInlineCommonExpr": "true",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",  # else Spark 3.5 fails on a text that Spark 2 read otherwise
    "spark.sql.limit.initialNumPartitions": "100000",  # else a LIMIT runs its tasks in rounds, starting with one
    "spark.sql.runSQLOnFiles": "false",
    "spark.sql.analyzer.maxIterations": "1000",  # a chain of operations or of WITHs takes a round or two for each link
    "spark.sql.constraintPropagation.enabled": "false",  # planning time doubles with each failing check's flag
    # That rule fails on a correlated subquery over a table's rows and a batch's, such as that of `references`.
    "spark.sql.optimizer.excludedRules": "org.apache.spark.sql.catalyst.optimizer.PushProjectionThroughUnion",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "1000000",  # else a job, with a task for each file
    "spark.sql.sources.partitionOverwriteMode": "static",
    # wap itself looks whether an old version still has its files, so its age need not bar it.
    "spark.databricks.delta.vacuum.enforceTimeTravelWithinDeletedFileRetentionDuration": "false",
}
# How the caller's session reaches tables and storage, and how finely it splits work.
INHERITED = (
    "spark.sql.shuffle.partitions",
    "spark.databricks.delta.snapshotPartitions",
    "spark.sql.catalog.",
    "spark.sql.defaultCatalog",
    "spark.delta.",
    "fs.",
)


def pin(session: SparkSession, inherited: Mapping[str, str], *, may_set: bool) -> frozenset[str]:
    """Gives a session wap's settings, and returns those that it lacks all the same.

    Raises Unsupported if a verdict would rest on one of those.
    """
    lacking = set()
    for name, value in {**inherited, **_FOR_VERDICTS, **FOR_FILES, **_HELPFUL, **OWN_SETTINGS}.items():
        present = value_of(session, name)
        if _is_same(name, present, value) or (may_set and try_set(session, name, value)):
            continue
        if name in _FOR_VERDICTS and (present is not None or name in (ZONE, _ANSI)):
            raise Unsupported(
                f"wap's verdicts need {name} to be {value}, and this Spark does not let wap set that apart from your "
                "own session. Set it in your session or on the compute, and repeat the call."
            )
        lacking.add(name)
    return frozenset(lacking)


def value_of(session: SparkSession, name: str) -> str | None:
    """Returns a setting's value, or None if the session has none or does not tell."""
    with suppress(PySparkException):
        # Only without a fallback does Spark tell a built-in default, and then it fails on a name that it lacks.
        return session.conf.get(name) if name in _FOR_VERDICTS | FOR_FILES else session.conf.get(name, None)
    return None


def try_set(session: SparkSession, name: str, value: str) -> bool:
    """Changes a setting. Returns False if the session refuses."""
    try:
        session.conf.set(name, value)
    except PySparkException as error:
        if "UNAVAILABLE" in str(error):  # gRPC's word for a server that is down
            raise
        return False
    return True


def _is_same(name: str, present: str | None, value: str) -> bool:
    return present in _UTC if name == ZONE else (present or "").lower() == value.lower()

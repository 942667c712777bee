"""Spark's errors as wap's."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, IllegalArgumentException, PySparkException, PythonException
from pyspark.logger import PySparkLogger

from wap.engines.spark_session import s3_package
from wap.errors import QueryError, ServiceError

_DATA_EXCEPTION = "22"  # the SQLSTATE class
_REPEATED_MAP_KEY = "23505"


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
def spark_errors() -> Iterator[None]:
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
            (_DATA_EXCEPTION, _REPEATED_MAP_KEY, "P0001")
        ):
            raise QueryError(reason, on_values=True) from error
        raise ServiceError(f"Spark failed: {_explained(reason)}. Look at its log, and repeat the call.") from error
    except (Py4JError, ConnectionError) as error:
        reason = str(getattr(error, "java_exception", None) or error).splitlines()[0]
        raise ServiceError(f"Spark failed: {_explained(reason)}. Look at its log, and repeat the call.") from error


def _explained(reason: str) -> str:
    if "DATA_SOURCE_NOT_FOUND" in reason:
        return "the session lacks Delta; start it with --packages io.delta:delta-spark_4.1_2.13:4.4.1"
    if "S3AFileSystem not found" in reason:
        return f"the session cannot reach S3; start it with --packages {s3_package()}"
    return reason.rstrip(".")

"""The embedded engine's refusals, and DuckDB's errors as wap's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from wap.core.errors import PermanentError, QueryError, ServiceError, Unsupported

REFUSAL = "wap refuses: "  # marks an error raised while a query runs as a refusal
_FAULT_IN_TEXT = (
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.ParserException,
    duckdb.NotImplementedException,
)
_FAULT_IN_VALUES = (duckdb.ConversionException, duckdb.OutOfRangeException, duckdb.InvalidInputException)
_FAULT_IN_STORAGE = re.compile("parquet|reading the stream|IOError|OSError", re.IGNORECASE)  # DuckDB blames the input
_DAMAGED = re.compile(
    "magic bytes|too small to be a Parquet|TProtocolException|deserialize thrift|corrupt", re.IGNORECASE
)
_DENIED = re.compile("Permission denied|Read-only file system|ACCESS_DENIED")
_TRANSIENT = (duckdb.IOException, duckdb.InterruptException, duckdb.OutOfMemoryException, duckdb.FatalException)


class Unlisted(Exception):
    """A call of a supported function with unsupported arguments. The message, if any, says how they differ."""


def refusal(what: str) -> Unsupported:
    """Returns the error for SQL to which the embedded engine might give another answer than Spark."""
    return Unsupported(
        f"The embedded engine cannot promise Spark's answer for {what}. Rewrite the check, or use --engine spark."
    )


@contextmanager
def duckdb_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        reason = str(error).splitlines()[0].partition("Error: ")[2] or str(error).strip().splitlines()[-1]
        if REFUSAL in reason:
            raise refusal(reason.partition(REFUSAL)[2]) from None
        is_in_storage = isinstance(error, duckdb.IOException) or _FAULT_IN_STORAGE.search(reason)
        if is_in_storage and _DAMAGED.search(reason):
            raise PermanentError(f"A file is damaged: {reason}. Restore it, or send its rows again.") from error
        if is_in_storage and _DENIED.search(reason):
            raise PermanentError(f"A file is closed to this user: {reason}. Check the permissions.") from error
        if isinstance(error, _FAULT_IN_TEXT + _FAULT_IN_VALUES) and not is_in_storage:
            raise QueryError(reason, on_values=isinstance(error, _FAULT_IN_VALUES)) from error
        if not (is_in_storage or isinstance(error, _TRANSIENT)):
            raise PermanentError(f"The embedded engine failed: {reason}. Use --engine spark.") from error
        raise ServiceError(f"The embedded engine failed: {reason}. Repeat the call, or use --engine spark.") from error

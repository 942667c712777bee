"""Lends out DuckDB databases. Opening one takes longer than a small query, so one that did little work is reused."""

import atexit
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import duckdb

from wap.adapters.engines.embedded.terms import text
from wap.core.errors import QueryError

MEMORY_LIMIT = "1GB"  # past it DuckDB spills, which leaves room for Python and Arrow within 2 GB
OBJECTS = "objects"  # the protocol of the file system that reaches S3
_BRIEF_SECONDS = 1  # after a longer query, closing gives memory back, and opening again is a small share of the time


@dataclass
class Database:
    connection: duckdb.DuckDBPyConnection
    functions: set[str] = field(default_factory=set)  # the Python ones that it has been given


# By process: a forked one has none of DuckDB's threads, so it can neither use its parent's nor close them.
_idle: dict[int, list[Database]] = {}


@contextmanager
def borrowed() -> Iterator[Database]:
    """Lends a database to one query, which has its memory to itself."""
    with tempfile.TemporaryDirectory(prefix="wap-spill-") as spill:
        database, began, is_healthy = _reused(spill) or _opened(spill), time.monotonic(), False
        try:
            yield database
            is_healthy = True
        except QueryError:
            is_healthy = True
            raise
        finally:
            is_brief = time.monotonic() - began < _BRIEF_SECONDS
            if is_healthy and is_brief and not _idle.get(os.getpid()):
                _idle.setdefault(os.getpid(), []).append(database)
            else:
                database.connection.close()


def _opened(spill: str) -> Database:
    off = ("autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements")
    config: dict[str, Any] = {**dict.fromkeys(off, False), "memory_limit": MEMORY_LIMIT, "temp_directory": spill}
    return Database(duckdb.connect(config=config))


def _reused(spill: str) -> Database | None:
    """Returns an idle database, if any, cleared of what it has read and of the credentials that it read with."""
    if database := _take():
        connection = database.connection
        try:
            connection.execute(f"SET temp_directory = {text(spill)}")
        except duckdb.Error:  # one that has spilled keeps to its folder, which is gone
            connection.close()
            return None
        connection.execute("SET enable_external_file_cache = false; RESET enable_external_file_cache")
        if connection.filesystem_is_registered(OBJECTS):
            connection.unregister_filesystem(OBJECTS)
    return database


def _take() -> Database | None:
    try:
        return _idle[os.getpid()].pop()
    except LookupError:
        return None


def _close_idle() -> None:
    while database := _take():
        database.connection.close()


atexit.register(_close_idle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_idle)

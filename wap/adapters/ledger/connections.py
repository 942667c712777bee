"""Shares one connection to the ledger among a call's transactions, and explains the failures of its database."""

import os
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from wap.core.errors import PermanentError, ServiceError, WapError

_SETTING = "Check ledger in conf/wap.yml."
_RESTORE = "Restore it from a backup."
_GRANT = "Give this user the right to read and write it."
_OWN = "Give the ledger a database of its own, or restore it from a backup."

_SQLITE_ADVICE = {
    sqlite3.SQLITE_CORRUPT: _RESTORE,
    sqlite3.SQLITE_NOTADB: f"{_RESTORE} Or check ledger in conf/wap.yml.",
    sqlite3.SQLITE_READONLY: _GRANT,
    sqlite3.SQLITE_PERM: _GRANT,
    sqlite3.SQLITE_CANTOPEN: "Check its path, and the permissions of the file and its folder.",
    sqlite3.SQLITE_ERROR: _OWN,
    sqlite3.SQLITE_TOOBIG: "Send a smaller batch.",
}
# Connections, deadlocks, resources, shutdowns, I/O, locks, idle sessions, and a race for one key.
_OUTAGE_STATES = ("08", "40", "53", "57", "58", "55P03", "55006", "25P03", "25P04", "23505")
_STATE_ADVICE = {"42501": _GRANT, "25006": "Point ledger at a server that takes writes.", "42": _OWN, "XX": _RESTORE}
# A failure to connect has no SQLSTATE. These are the words of libpq, PostgreSQL and PgBouncer.
_REFUSED = re.compile(
    r"authentication failed|no password supplied|does not exist|no such (database|user)|pg_hba\.conf|permission denied"
    r"|not permitted to log in|does not support SSL|SSL required|certificate|invalid .*(value|option)"
    r"|unsupported startup",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Idle:
    connection: sa.Connection
    file: tuple[int, int] | None


class _Thread(threading.local):
    def __init__(self) -> None:
        self.calls = 0  # that are under way, as one may make another
        self.idle: dict[sa.Engine, _Idle] = {}


_thread = _Thread()


@contextmanager
def reusing_connections() -> Iterator[None]:
    """Keeps this thread's connections open between transactions, until the block ends."""
    _thread.calls += 1
    try:
        yield
    finally:
        _thread.calls -= 1
        _close_idle()


@contextmanager
def transaction(engine: sa.Engine) -> Iterator[sa.Connection]:
    """Runs one transaction, on a connection that no other transaction is using."""
    file = _file_of(engine)
    connection = _reused(engine, file) or engine.connect()
    file = file or _file_of(engine)  # the first connection creates it
    try:
        with connection.begin():
            yield connection
    except BaseException:
        connection.close()
        raise
    if not _thread.calls or engine in _thread.idle:
        connection.close()
    else:
        _thread.idle[engine] = _Idle(connection, file)


def _file_of(engine: sa.Engine) -> tuple[int, int] | None:
    """Identifies SQLite's file, as an open connection would go on using one that has been deleted or replaced."""
    if engine.dialect.name == "sqlite":
        with suppress(OSError):
            status = Path(str(engine.url.database)).stat()
            return status.st_dev, status.st_ino
    return None


def _reused(engine: sa.Engine, file: tuple[int, int] | None) -> sa.Connection | None:
    if not (idle := _thread.idle.pop(engine, None)):
        return None
    if file == idle.file and _answers(idle.connection):
        return idle.connection
    idle.connection.close()
    return None


def _answers(connection: sa.Connection) -> bool:
    """Pings the server, which may have restarted since the last transaction."""
    try:
        return connection.dialect.name == "sqlite" or connection.dialect.do_ping(connection.connection)
    except connection.dialect.loaded_dbapi.Error:
        connection.invalidate()
        return False


def _close_idle() -> None:
    while _thread.idle:
        _thread.idle.popitem()[1].connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_idle)


def ledger_failure(name: str, error: DBAPIError) -> WapError:
    """Returns the error to raise for a database's failure."""
    reason = str(error.orig).strip().partition("\n")[0].rstrip(".")
    if advice := _remedy(error):
        return PermanentError(f"The ledger at {name} cannot be used: {reason}. {advice}")
    return ServiceError(f"The ledger at {name} failed: {reason}. Check it, and repeat the call.")


def _remedy(error: DBAPIError) -> str | None:
    """Returns advice on how to fix the fault, or None for an outage."""
    if (code := getattr(error.orig, "sqlite_errorcode", None)) is not None:
        return None if code == sqlite3.SQLITE_READONLY_DBMOVED else _SQLITE_ADVICE.get(code & 0xFF)
    if state := getattr(error.orig, "sqlstate", None) or getattr(error.orig, "pgcode", None):
        if state.startswith(_OUTAGE_STATES):
            return None
        return _STATE_ADVICE.get(state) or _STATE_ADVICE.get(state[:2], _SETTING)
    is_outage = isinstance(error, OperationalError | InterfaceError) and not _REFUSED.search(str(error.orig))
    return None if is_outage else _SETTING

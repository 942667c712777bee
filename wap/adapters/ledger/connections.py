"""Lets the transactions of one call share a connection to the ledger, which is closed when the call ends."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa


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

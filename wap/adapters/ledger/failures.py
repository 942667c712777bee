"""Tells an outage of the ledger's database from a fault that someone has to fix."""

import re
import sqlite3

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

"""An outage exits 3 and says to repeat the call. Any other fault exits 2 and names its cause."""

import errno
import os
import sqlite3
from contextlib import closing

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wap
from tests.playground import D1, D2, orders
from tests.services.postgres import PASSWORD
from tests.services.process import HOST, free_ports
from wap.adapters.ledger import database
from wap.adapters.storage.disk import Disk

LEDGER = "warehouse/_wap/ledger.db"


def assert_ends(play, status, cause, source=None):
    """Checks the command and the Python call, and returns the message."""
    source = source or play.csv(orders({D2: [2]}))
    result = play.wap("run", "orders", source)
    assert (result.status, cause in result.err, "Traceback" in result.err) == (status, True, False), result.err
    assert ("repeat the call" in result.err.lower()) == (status == 3)
    with pytest.raises(wap.WapError) as raised:
        play.table().run(source)
    kinds = [isinstance(raised.value, kind) for kind in (wap.UsageError, wap.ServiceError)]
    assert kinds == [status == 2, status == 3]
    return result.out + result.err


def failing_with(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize(
    ("ledger", "status", "cause"),
    [
        (f"mysql://wap:hunter2@{HOST}/wap", 2, "cannot be kept in mysql"),
        (f"mssql+pyodbc://wap:hunter2@{HOST}/wap", 2, "cannot be kept in mssql"),
        ("duckdb:///ledger.db", 2, "cannot be kept in duckdb"),
        ("sqlite:///conf", 2, "unable to open database file"),
        ("sqlite:///signal_tables/orders.yml", 2, "file is not a database"),
        ("sqlite:///conf/wap.yml/ledger.db", 2, "in the path's way"),
        (f"postgresql://wap:hunter2@{HOST}:PORT/wap?sslmod=require", 2, "invalid connection option"),
        (f"postgresql://wap:hunter2@{HOST}:PORT/wap?sslmode=yes", 2, "invalid sslmode value"),
        (f"postgresql://wap:hunter2@{HOST}:PORT/wap", 3, "Connection refused"),
    ],
)
def test_a_ledger_that_cannot_be_opened(embedded, ledger, status, cause):
    embedded.file("conf/wap.yml", f"ledger: {ledger.replace('PORT', str(free_ports(1)[0]))}")
    assert "hunter2" not in assert_ends(embedded, status, cause)


def test_a_damaged_sqlite_file_exits_2_and_ends_a_wait(embedded):
    embedded.send(orders({D1: [1]}))
    whole = (embedded.root / LEDGER).read_bytes()
    embedded.file(LEDGER, whole[:100] + b"\xff" * (len(whole) - 100))
    assert "Restore it from a backup" in assert_ends(embedded, 2, "malformed")
    assert embedded.wap("wait", "orders", "--partition", f"day={D2}").status == 2


def test_a_locked_sqlite_file_exits_3(embedded, monkeypatch):
    monkeypatch.setitem(database._DRIVER_OPTIONS["pysqlite"], "timeout", 0)
    embedded.send(orders({D1: [1]}))
    with closing(sqlite3.connect(embedded.root / LEDGER)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert_ends(embedded, 3, "database is locked")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (PASSWORD, "wrong", "authentication failed"),
        (f":{PASSWORD}", "", "no password supplied"),
        ("//wap:", "//nobody:", "authentication failed"),
        ("/ledger_", "/absent_", "does not exist"),
    ],
)
def test_a_wrong_login_or_database_exits_2(embedded, server, old, new, cause):
    embedded.file("conf/wap.yml", f"ledger: {server.url('ledger_0').replace(old, new)}")
    assert PASSWORD not in assert_ends(embedded, 2, cause)


@pytest.mark.parametrize(
    ("statement", "status", "cause"),
    [
        ("ALTER DATABASE {name} SET default_transaction_read_only = on", 2, "read-only transaction"),
        ("CREATE ROLE {name}; ALTER DATABASE {name} SET role = {name}", 2, "permission denied"),
        ("DROP TABLE batches CASCADE", 2, "does not exist"),
        ("ALTER DATABASE {name} SET lock_timeout = 1; COMMIT; BEGIN; LOCK batches", 3, "lock timeout"),
    ],
)
def test_a_database_that_refuses_a_statement(embedded, postgres, statement, status, cause):
    url = postgres.new_database()
    embedded.file("conf/wap.yml", f"ledger: {url}")
    embedded.table().signals()
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(statement.format(name=url.rpartition("/")[2]))
        assert_ends(embedded, status, cause)


@pytest.mark.parametrize(
    ("number", "status"),
    [
        *((number, 2) for number in (errno.EACCES, errno.EROFS, errno.ENAMETOOLONG, errno.EFBIG)),
        *((number, 3) for number in (errno.ENOSPC, errno.EIO, errno.ESTALE, errno.EMFILE)),
    ],
)
def test_a_disk_that_fails_opens_an_incident_and_the_call_carries_on_later(embedded, monkeypatch, number, status):
    with monkeypatch.context() as patch:  # permissions do not bind root, who often runs the tests
        patch.setattr(Disk, "link", failing_with(OSError(number, os.strerror(number), "orders")))
        assert_ends(embedded, status, os.strerror(number))
        assert [incident.causes[0].kind for incident in embedded.table().incidents()] == ["infrastructure"]
    assert (embedded.wap("run", "orders", embedded.root / "orders.csv").status, embedded.ids()) == (0, {D2: [2]})


def test_a_disk_without_hard_links_exits_2(embedded, monkeypatch):
    monkeypatch.setattr(os, "link", failing_with(OSError(errno.EPERM, "Operation not permitted", "a", None, "b")))
    assert_ends(embedded, 2, "without hard links")


@pytest.mark.parametrize(
    ("error", "status", "cause"),
    [
        (KeyError("day"), 2, "wap failed: KeyError: 'day'. Add --debug"),
        (UnicodeDecodeError("utf-8", b"\xe9", 0, 1, "invalid"), 2, "UnicodeDecodeError: some text is not valid"),
        (MemoryError(), 3, "out of memory"),
    ],
)
def test_an_error_that_wap_does_not_expect(embedded, monkeypatch, error, status, cause):
    monkeypatch.setattr(Disk, "write", failing_with(error))
    result = embedded.wap("run", "orders", embedded.csv(orders({D1: [1]})))
    assert (result.status, cause in result.err) == (status, True), result.err


@pytest.mark.parametrize(
    "shaped",
    [
        lambda text: text,
        lambda text: text.dictionary_encode(),
        lambda text: pa.ListArray.from_arrays([0, 1], text),
        lambda text: pa.StructArray.from_arrays([text], ["name"]),
        lambda text: pa.MapArray.from_arrays([0, 1], text, pa.array([1])),
    ],
)
def test_parquet_text_that_is_not_utf8_is_refused_and_not_quoted(embedded, shaped):
    embedded.contract(columns=None)
    text = pa.array([b"hunter2 caf\xe9"]).view(pa.string())
    pq.write_table(pa.table({"day": [D1], "note": shaped(text)}), source := embedded.root / "orders.parquet")
    told = assert_ends(embedded, 2, f"Column note of {source} has text that is not UTF-8", source)
    assert ("hunter2" in told, embedded.version()) == (False, None)

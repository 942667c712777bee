"""A call shares one connection to the ledger among its transactions, and keeps none."""

import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from tests.playground import D1, D2, orders
from wap.adapters.ledger.connections import reusing_connections
from wap.adapters.ledger.database import Database
from wap.adapters.ledger.schema import identity

FORKING = """
import os, sys
import sqlalchemy as sa
from wap.adapters.ledger.connections import reusing_connections
from wap.adapters.ledger.database import Database

def used():
    with database.reading() as connection:
        return connection

with reusing_connections():
    database = Database(sa.make_url(sys.argv[1]))
    parents = used()
    if not os.fork():
        print(parents.closed and used() is not parents)
    else:
        assert os.wait()[1] == 0 and not used().closed
"""


@pytest.fixture
def opened():
    """Every connection that the test opens."""
    connections = []
    sa.event.listen(sa.Engine, "engine_connect", note := lambda connection: connections.append(connection))
    yield connections
    sa.event.remove(sa.Engine, "engine_connect", note)


def sqlite_at(path):
    return Database(sa.make_url(f"sqlite:///{path}"))


def id_in(database):
    with database.reading() as connection:
        return connection.scalar(sa.select(identity.c.id))


@pytest.mark.parametrize(
    "database", ["sqlite", *(pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "pgbouncer"))]
)
def test_a_run_opens_one_connection_and_closes_it(embedded, opened, request, database):
    if database != "sqlite":
        embedded.file("conf/wap.yml", f"ledger: {request.getfixturevalue(database).new_database()}")
    embedded.send(orders({D1: [1]}))
    embedded.send(orders({D2: [2]}))
    assert [connection.closed for connection in opened] == [True, True]
    assert embedded.ids() == {D1: [1], D2: [2]}


def test_a_connection_that_the_server_ended_is_replaced(postgres):
    url = postgres.new_database()
    with reusing_connections(), psycopg.connect(url, autocommit=True) as admin:
        database = Database(sa.make_url(url).set(drivername="postgresql+psycopg"))
        others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        assert admin.execute(f"SELECT pg_terminate_backend(pid, 60000) {others}").fetchall() == [(True,)]
        assert id_in(database) == database.ledger_id


def test_a_file_that_is_replaced_during_a_call_is_read_anew(tmp_path):
    other = sqlite_at(tmp_path / "other.db")
    with reusing_connections():
        database = sqlite_at(tmp_path / "ledger.db")
        shutil.move(tmp_path / "other.db", tmp_path / "ledger.db")
        assert id_in(database) == other.ledger_id != database.ledger_id


def test_no_lock_is_held_between_transactions(tmp_path):
    with reusing_connections(), closing(sqlite3.connect(tmp_path / "ledger.db", timeout=0)) as other:
        with sqlite_at(tmp_path / "ledger.db").writing("a", "b", "c"):
            pass
        assert other.execute("BEGIN EXCLUSIVE").execute("SELECT count(*) FROM tables").fetchall() == [(3,)]


def test_neither_another_thread_nor_an_inner_transaction_shares_the_connection(tmp_path, opened):
    with reusing_connections(), ThreadPoolExecutor() as pool:
        database = sqlite_at(tmp_path / "ledger.db")
        pool.submit(id_in, database).result()
        with database.reading():
            id_in(database)
    assert [connection.closed for connection in opened] == [True, True, True]


def test_a_forked_process_opens_its_own(tmp_path):
    call = [sys.executable, "-c", FORKING, f"sqlite:///{tmp_path}/ledger.db"]
    done = subprocess.run(call, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr

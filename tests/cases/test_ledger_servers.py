"""The ledger works with PostgreSQL as teams run it: behind a pooler, and with stricter defaults."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy as sa

from tests.playground import D1, D2, D3, orders
from wap.adapters.ledger.database import Database
from wap.adapters.ledger.schema import tables


@pytest.fixture
def admin(postgres):
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        yield connection


def name_in(url):
    return url.rpartition("/")[2]


def wait_for(admin, query, database, expected):
    deadline = time.monotonic() + 60
    while (found := admin.execute(query, [database]).fetchone()[0]) != expected:
        assert time.monotonic() < deadline, found
        time.sleep(0.02)


def test_racing_jobs_publish_and_prepare_nothing_on_the_server(embedded, server):
    url = server.new_database()
    embedded.file("conf/wap.yml", f"ledger: {url}")
    embedded.contract(mode="append")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda id_: embedded.table().run(orders({D1: [id_]})), range(6)))

    assert (embedded.ids(), embedded.signals()[str(D1)]["rows"]) == ({D1: list(range(6))}, 6)
    with psycopg.connect(url, autocommit=True) as connection:  # the pooler lends its server connections in turn
        prepared = [connection.execute("SELECT name FROM pg_prepared_statements").fetchall() for _ in range(2)]
    assert prepared == [[], []]


def test_a_run_opens_one_connection_and_leaves_none(embedded, postgres, admin, inbox):
    url = postgres.new_database()
    receivers = {"alerts": {"hook": {"webhook": f"{inbox.url}/hook"}}, "openlineage": {"url": inbox.url}}
    embedded.file("conf/wap.yml", json.dumps({"ledger": url, **receivers}))
    embedded.contract(rules={"small": "id < 5"})

    def sessions():
        wait_for(admin, "SELECT count(*) FROM pg_stat_activity WHERE datname = %s", name_in(url), 0)
        return admin.execute("SELECT sessions FROM pg_stat_database WHERE datname = %s", [name_in(url)]).fetchone()[0]

    table = embedded.table()
    table.run(orders({D1: [1]}))  # it also makes the ledger's tables
    counts = [sessions()]
    embedded.send(orders({D2: [9]}))
    counts.append(sessions())
    call = [sys.executable, "-m", "wap", "run", "orders", embedded.csv(orders({D2: [2], D3: [9]}))]
    status = subprocess.run([*call, "--project", embedded.root], capture_output=True, timeout=300).returncode

    assert (status, [*counts, sessions()]) == (1, [1, 2, 3])
    assert (embedded.ids(), len(inbox.at("/hook"))) == ({D1: [1], D2: [2]}, 3)


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_a_writer_that_waited_sees_what_it_waited_for(server, admin, level):
    url = server.new_database()
    admin.execute(f"ALTER DATABASE {name_in(url)} SET default_transaction_isolation = '{level}'")
    database = Database(sa.make_url(url).set(drivername="postgresql+psycopg"))
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = %s AND wait_event_type = 'Lock'"

    def writes():
        with database.writing("orders") as connection:
            return connection.scalar(sa.select(tables.c.writes))

    with ThreadPoolExecutor() as pool:
        for expected in (1, 2):  # the first race is to add the table's row, and the second to hold it
            with database.writing("orders") as first:
                first.execute(sa.update(tables).values(writes=expected))
                second = pool.submit(writes)
                wait_for(admin, waiting, name_in(url), 1)
            assert second.result() == expected

"""A DuckDB that is used again carries nothing from one query to the next."""

import os
import subprocess
import sys

import pyarrow as pa
import pytest

from tests.core.sql.engines import evaluate, staged
from wap.adapters.engines import open_engine
from wap.adapters.engines.embedded import databases
from wap.adapters.engines.embedded.objects import Objects

FORKING = """
import os
from wap.adapters.engines.embedded.databases import borrowed

def total():
    with borrowed() as database:
        return database, database.connection.sql("SELECT sum(range) FROM range(1000000)").fetchall()

parents, answer = total()
if not os.fork():
    own, again = total()
    print(own is not parents and again == answer)
else:
    assert os.wait()[1] == 0 and total()[1] == answer
"""


@pytest.fixture(autouse=True)
def every_query_is_brief(monkeypatch):
    monkeypatch.setattr(databases, "_BRIEF_SECONDS", float("inf"))
    monkeypatch.setattr(databases, "_idle", {})


def test_a_file_that_has_changed_is_read_anew(tmp_path):
    for word in ("é", "ü"):
        table = staged(pa.table({"s": [word]}), tmp_path)
        os.utime(table.paths[0], (0, 0))
        assert evaluate(open_engine("embedded"), table, ["upper(s)"])["upper(s)"].to_pylist() == [word.upper()]


def test_the_next_query_gets_the_database_without_its_way_to_storage_and_shares_it_with_none(tmp_path):
    with databases.borrowed() as first:
        first.connection.register_filesystem(Objects(tmp_path))
    with databases.borrowed() as second, databases.borrowed() as meanwhile:
        assert (second is first, meanwhile is first, second.connection.list_filesystems()) == (True, False, [])


def test_one_query_after_another_can_spill(monkeypatch):
    monkeypatch.setattr(databases, "MEMORY_LIMIT", "40MB")
    used = []
    for _ in range(2):
        with databases.borrowed() as database:
            distinct = "SELECT count(DISTINCT md5(range::TEXT)) FROM range(1000000)"
            assert database.connection.execute(f"SET threads = 1; {distinct}").fetchall() == [(1_000_000,)]
            used.append(database)
    assert used[0] is not used[1]


def test_a_forked_process_opens_its_own():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr

"""A warehouse that the released code wrote opens whole, and goes on from where it was."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from zipfile import ZipFile

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.playground import D1, D2, D3, REPOSITORY, Playground, orders
from tests.upgrade import old_warehouse

pytestmark = pytest.mark.xdist_group("upgrade")  # so that the warehouse is written once

RELEASED = "7212ab8"
MODES = ["replace", "append", "merge"]
SOURCES = ["csv_folder", "parquet_folder", "delta_source"]
D4 = date(2024, 3, 4)
FROM_FILES = {D1: [1, 2, 4], D2: [3], D4: [7]}
FROM_SOURCES = {D1: [1, 2], D2: [3]}
DECISION = ("--by", "ana", "--reason", "checked")


@dataclass
class Written:
    root: Path
    backup: Path
    batches: dict
    tables: dict


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgrade")
    code, root, archive = folder / "code", folder / "project", folder / "code.zip"
    subprocess.run(
        ["git", "archive", "-o", archive, RELEASED, "wap", "tests/playground.py"], cwd=REPOSITORY, check=True
    )
    with ZipFile(archive) as files:
        files.extractall(code)
    call, environment = [sys.executable, old_warehouse.__file__, root], {**os.environ, "PYTHONPATH": str(code)}
    done = subprocess.run(call, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    told = json.loads(done.stdout)
    assert Path(told["code"]).is_relative_to(code)
    return Written(root, shutil.copytree(root, folder / "backup"), told["batches"], told["tables"])


@pytest.fixture
def old(written):
    """The project as the released code left it, in the same place."""
    play = Playground(written.root)
    shutil.rmtree(written.root)
    shutil.copytree(written.backup, written.root)
    return play


def succeed(play, *arguments):
    result = play.wap(*arguments)
    assert result.status == 0, result
    return result


def signalled_ids(play, table):
    """Returns the ids by day, once it has checked that the signals and their mirror count exactly those rows."""
    ids = play.ids(table)
    for signals in (play.signals(table), play.mirrored(table)):
        assert {day: each["rows"] for day, each in signals.items()} == {str(day): len(ids[day]) for day in ids}
    return ids


def with_only_the_fields_of(before, now):
    """Leaves out the fields that have been added since the release."""
    if isinstance(before, dict) and isinstance(now, dict):
        return {name: with_only_the_fields_of(before[name], now[name]) for name in before if name in now}
    if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        return list(map(with_only_the_fields_of, before, now))
    return now


def test_signals_history_incidents_and_rows_are_as_they_were(old, written):
    for table, before in written.tables.items():
        assert with_only_the_fields_of(before, old_warehouse.shown(old, table)) == before, table
    expected = dict.fromkeys(MODES, FROM_FILES) | dict.fromkeys([*SOURCES, "frames"], FROM_SOURCES)
    assert {table: signalled_ids(old, table) for table in written.tables} == expected
    incidents = {(each["table"], each["batch"]) for each in old.wap("incidents").json}
    assert incidents == {(mode, written.batches[mode]["held"]) for mode in MODES}
    for mode in MODES:
        assert sorted(old.table(mode).read()["id"].to_pylist()) == [1, 2, 3, 4, 7]


@pytest.mark.parametrize("mode", MODES)
def test_a_held_batch_can_be_overridden(old, written, mode):
    held = written.batches[mode]["held"]
    assert old.table(mode).rows(held).read_all()["id"].to_pylist() == [6]
    succeed(old, "override", mode, held, "--partition", f"day={D3}", *DECISION)
    assert signalled_ids(old, mode) == FROM_FILES | {D3: [6]}
    assert old.table(mode).incidents() == []


@pytest.mark.parametrize("mode", MODES)
def test_a_held_batch_can_be_audited_again(old, mode):
    assert old.wap("reaudit", mode).status == 1
    assert signalled_ids(old, mode) == FROM_FILES
    old.contract(mode, mode=mode, rules={"positive": "amount > -5"}, **old_warehouse.CONTRACTS[mode])
    succeed(old, "reaudit", mode)
    assert signalled_ids(old, mode) == FROM_FILES | {D3: [6]}
    assert old.table(mode).incidents() == []


@pytest.mark.parametrize("mode", MODES)
def test_the_same_files_again_change_nothing(old, written, mode):
    for name in ["first", "second"] if mode == "append" else ["second"]:
        succeed(old, "run", mode, old.root / mode / f"{name}.csv")
    assert old.wap("run", mode, old.root / mode / "held.csv").status == 1
    assert (signalled_ids(old, mode), old.version(mode)) == (FROM_FILES, written.tables[mode]["version"])
    assert len(old.table(mode).incidents()) == 1


@pytest.mark.parametrize("mode", MODES)
def test_a_new_file_is_published_once_and_can_be_rolled_back_to_the_old_rows(old, written, mode):
    source = old.csv(orders({D1: [8, 9, 10]}), "new.csv")
    (batch,) = {succeed(old, "run", mode, source).json["batch"] for _ in range(2)}
    assert signalled_ids(old, mode) == FROM_FILES | {D1: [8, 9, 10] if mode == "replace" else [1, 2, 4, 8, 9, 10]}
    succeed(old, "rollback", mode, "--batch", batch, *DECISION)
    assert signalled_ids(old, mode) == FROM_FILES
    assert old_warehouse.shown(old, mode)["rows"] == written.tables[mode]["rows"]


@pytest.mark.parametrize("mode", MODES)
def test_old_batches_can_be_rolled_back_and_forward(old, written, mode):
    succeed(old, "rollback", mode, "--batch", written.batches[mode]["second"], *DECISION)
    assert signalled_ids(old, mode) == FROM_FILES | {D1: [1, 2]}
    assert {row["amount"] for row in old.published(mode)} == {5}
    for name in ("second", "undone"):
        succeed(old, "run", mode, old.root / mode / f"{name}.csv")
    assert signalled_ids(old, mode) == FROM_FILES | {D2: [5] if mode == "replace" else [3, 5]}


@pytest.mark.parametrize("table", SOURCES)
def test_an_appended_source_that_has_not_changed_adds_nothing(old, written, table):
    succeed(old, "run", table, old.root / table)
    assert (signalled_ids(old, table), old.version(table)) == (FROM_SOURCES, written.tables[table]["version"])


def test_a_retry_under_an_old_batch_id_adds_nothing(old):
    old.table("frames").run(orders(FROM_SOURCES), batch_id="monday")
    old.table("frames").run(orders({D2: [4]}), batch_id="tuesday")
    assert signalled_ids(old, "frames") == FROM_SOURCES | {D2: [3, 4]}


@pytest.mark.parametrize("table", ["csv_folder", "parquet_folder"])
def test_a_folder_that_gains_a_file_adds_only_that_file(old, table):
    rows = orders({D1: [4], D3: [5]})
    if table == "csv_folder":
        old.csv(rows, f"{table}/2.csv")
    else:
        pq.write_table(rows, old.root / table / "2.parquet")
    for _ in range(2):
        succeed(old, "run", table, old.root / table)
        assert signalled_ids(old, table) == {D1: [1, 2, 4], D2: [3], D3: [5]}


def test_a_delta_source_whose_new_version_changes_no_row_adds_nothing(old):
    source = old.root / "delta_source"
    DeltaTable(source).alter.set_table_properties({"delta.logRetentionDuration": "interval 60 days"})
    succeed(old, "run", "delta_source", source)
    assert signalled_ids(old, "delta_source") == FROM_SOURCES


def test_a_delta_source_that_gains_a_version_adds_only_its_new_rows(old):
    source = old.root / "delta_source"
    write_deltalake(source, orders({D1: [4], D3: [5]}), mode="append")
    for _ in range(2):
        succeed(old, "run", "delta_source", source)
        assert signalled_ids(old, "delta_source") == {D1: [1, 2, 4], D2: [3], D3: [5]}

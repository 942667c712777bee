"""Cases 18 to 20."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from deltalake import DeltaTable, write_deltalake

from tests.interruptions import once
from tests.playground import D1, orders
from wap.adapters.tables.delta.link import LinkCommitter

KILLED_BEFORE_THE_SIGNAL = """
import os, signal
from wap.cli import main
from wap.adapters.ledger.publications import Publications

Publications.conclude = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
main()
"""


def in_a_process(play, *arguments, program=("-m", "wap")):
    return subprocess.run([sys.executable, *program, *arguments, "--engine", "embedded"], cwd=play.root).returncode


def test_18_an_append_killed_after_its_commit_is_not_doubled(play):
    play.contract(mode="append")
    source = play.csv(orders({D1: [1, 2, 3]}))
    assert in_a_process(play, "run", "orders", source, program=("-c", KILLED_BEFORE_THE_SIGNAL)) == -signal.SIGKILL
    assert (play.ids(), play.ledger("SELECT * FROM signals")) == ({D1: [1, 2, 3]}, [])

    for _ in range(2):
        assert play.wap("run", "orders", source).status == 0
        assert (play.ids(), play.version()) == ({D1: [1, 2, 3]}, 0)
        assert [change.rows for change in play.table().changes()] == [3]


@pytest.mark.slow
def test_19_of_two_processes_that_replace_one_partition_the_newer_batch_remains(stored):
    sources = [stored.csv(orders({D1: ids}), f"{ids[0]}.csv") for ids in ([1, 2], [3, 4])]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda source: in_a_process(stored, "run", "orders", source), sources)) == [0, 0]

    ((newer,),) = stored.ledger("SELECT source FROM batches ORDER BY position DESC LIMIT 1")
    assert stored.ids() == {D1: [1, 2] if newer.endswith("1.csv") else [3, 4]}


@pytest.mark.parametrize("mode", ["replace", "append"])
def test_19_a_row_from_outside_between_the_snapshot_and_the_commit_is_never_signalled(play, monkeypatch, mode):
    play.contract(mode=mode, rules={"positive": "amount > 0"})
    play.send(orders({D1: [1]}))
    outside = orders({D1: [66]}, amount=-5)
    once(monkeypatch, LinkCommitter, "swap", lambda: write_deltalake(play.location(), outside, mode="append"))

    play.send(orders({D1: [2]}))

    assert (play.ids(), len(play.signals())) == (({D1: [2]}, 1) if mode == "replace" else ({D1: [1, 66]}, 0))


def test_20_a_restore_behind_waps_back_withdraws_the_signal_and_a_run_brings_the_rows_back(play):
    first, second = (play.csv(orders({D1: [id_]}), f"{id_}.csv") for id_ in (1, 2))
    for source in (first, second):
        play.wap("run", "orders", source)
    DeltaTable(play.location()).restore(0)

    assert (play.signals(), play.mirrored()) == ({}, {})
    assert play.wap("run", "orders", second).json["partitions"][0]["published"]
    assert play.ids() == {D1: [2]}

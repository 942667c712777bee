"""Cases 33 and 34."""

import os
import time

import pytest
from deltalake import DeltaTable

from tests.interruptions import once
from tests.playground import D1, D2, orders
from wap.adapters.tables.delta.link import LinkCommitter


@pytest.mark.parametrize("mode", ["replace", "append"])
@pytest.mark.parametrize("clean_up", ["vacuum", "vacuum at once", "gc"])
def test_33_a_clean_up_during_a_late_publish_leaves_no_commit_with_a_missing_file(
    embedded, monkeypatch, clean_up, mode
):
    embedded.send(orders({D2: [2]}))
    batch = embedded.table().write(orders({D1: [1]}), mode=mode)
    embedded.table().audit(batch)
    for path in (embedded.root / "warehouse/_wap/staging").rglob("*"):
        os.utime(path, (time.time() - 10 * 86_400,) * 2)
    table = DeltaTable(embedded.location())
    action = {
        "vacuum": lambda: table.vacuum(dry_run=False, full=True),
        "vacuum at once": lambda: table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True),
        "gc": lambda: embedded.wap("gc", "--retention", "0"),
    }
    once(monkeypatch, LinkCommitter, "swap", action[clean_up])

    assert embedded.wap("publish", "orders", batch).status == 0

    assert (embedded.ids(), len(embedded.signals())) == ({D1: [1], D2: [2]}, 2)


@pytest.mark.parametrize("collected", [False, True])
def test_34_a_rollback_after_a_vacuum_needs_only_the_batch(play, collected):
    first, second = (play.send(orders({D1: [id_]}))["batch"] for id_ in (1, 2))
    DeltaTable(play.location()).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    play.wap("gc", *["--retention", "0"] * collected)

    result = play.wap("rollback", "orders", "--partition", "day=2024-03-01")

    assert (result.status, f"batch {first}, which wap gc has removed" in result.err) == (2 * collected, collected)
    assert (play.ids(), play.signals()[str(D1)]["batch"]) == (({D1: [2]}, second) if collected else ({D1: [1]}, first))

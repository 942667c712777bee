import os
import time
from datetime import UTC, datetime, timedelta

import pytest

import wap
from tests.interruptions import once, run_killed
from tests.playground import D1, D2, orders
from wap.adapters.ledger.batches import Batches
from wap.adapters.ledger.publications import Publications
from wap.adapters.tables.delta.link import LinkCommitter
from wap.gate.publish import gc


def removed(play, *arguments):
    return {each["batch"] for each in play.wap("gc", *arguments).json["removed"]}


def days_later(monkeypatch, days):
    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(UTC) + timedelta(days)

    monkeypatch.setattr(gc, "datetime", Later)


def test_only_what_nothing_needs_is_removed(stored, monkeypatch):
    stored.contract(key=["id"])
    replaced, _, _ = (stored.send(orders(ids))["batch"] for ids in ({D1: [1]}, {D1: [2]}, {D2: [3, 3]}))
    forgotten = stored.table().write(orders({D2: [4]}))
    run_killed(stored, monkeypatch, orders({D1: [5]}), LinkCommitter, "swap")

    assert removed(stored) == set()
    assert removed(stored, "--retention", "0", "--dry-run") == {replaced}
    assert len(stored.staged_batches()) == 5
    days_later(monkeypatch, 31)
    assert removed(stored) == {replaced, forgotten}

    assert (removed(stored), len(stored.staged_batches())) == (set(), 3)
    assert "wap gc has removed it" in stored.wap("publish", "orders", forgotten).err
    stored.send(orders({D2: [6]}))
    assert stored.ids() == {D1: [5], D2: [6]}


def test_the_window_starts_when_a_batch_is_replaced_and_a_contract_can_set_it(embedded, monkeypatch):
    embedded.contract(retention="2d")
    first = embedded.send(orders({D1: [1]}))["batch"]
    embedded.send(orders({D1: [2]}))
    embedded.ledger("UPDATE batches SET sent_at = '2020-01-01 00:00:00.000000'")
    days_later(monkeypatch, 1)
    assert removed(embedded) == set()
    days_later(monkeypatch, 3)
    assert removed(embedded) == {first}


def test_a_removed_file_can_be_sent_again(embedded):
    first, second = (embedded.csv(orders({D1: [id_]}), f"{id_}.csv") for id_ in (1, 2))
    for named in (None, "named"):
        batch = embedded.table().run(first, batch_id=named).batch
        embedded.table().run(second)
        assert batch in removed(embedded, "--retention", "0")
        assert embedded.table().run(first, batch_id=named).batch == batch
        assert embedded.ids() == {D1: [1]}


def test_a_batch_that_gc_takes_as_it_is_published_changes_nothing(embedded, monkeypatch):
    old = embedded.send(orders({D1: [1]}))["batch"]
    embedded.send(orders({D1: [2]}))
    embedded.table().rollback(partition={"day": D1})
    embedded.table().rollback(batch=old)
    once(monkeypatch, Publications, "intend", lambda: embedded.wap("gc", "--retention", "0"))
    with pytest.raises(wap.UsageError, match="no longer as wap wrote it"):
        embedded.table().publish(old)
    assert embedded.ids() == {}


def test_what_a_killed_call_left_goes_once_no_call_can_be_using_it(embedded, monkeypatch):
    embedded.send(orders({D1: [1]}))
    run_killed(embedded, monkeypatch, orders({D2: [2]}), Batches, "add")
    assert removed(embedded, "--retention", "0") == set()
    for path in (embedded.root / "warehouse/_wap/staging").rglob("*"):
        os.utime(path, (time.time() - 2 * 86_400,) * 2)

    assert removed(embedded, "--retention", "0") == {None}
    assert (len(embedded.staged_batches()), embedded.ids()) == (1, {D1: [1]})


@pytest.mark.parametrize("arguments", [("--retention", "soon"), ("ordres",)])
def test_a_wrong_call_is_refused(embedded, arguments):
    assert embedded.wap("gc", *arguments).status == 2

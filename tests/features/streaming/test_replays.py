import shutil

import pyarrow as pa
import pytest

import wap
from tests.features.streaming.tap import CONTRACT, Tap, at, events
from tests.interruptions import killed, once
from tests.playground import D1, D2
from wap.adapters.ledger.audits import Audits
from wap.adapters.ledger.batches import Batches
from wap.adapters.ledger.publications import Publications
from wap.adapters.ledger.streams import Streams
from wap.adapters.tables.delta.link import LinkCommitter

FIRST, SECOND = events({at(D1): [1]}), events({at(D1): [2]})
HALF_BAD = pa.concat_tables([events({at(D1): [2]}, amount=-5), events({at(D2): [3]})])
BY_ANN = {"by": "Ann", "reason": "checked"}


@pytest.mark.parametrize(
    ("owner", "step", "kept"),
    [
        (Batches, "add", 3),
        (Audits, "add", 2),
        (Publications, "intend", 2),
        (LinkCommitter, "swap", 2),
        (Publications, "conclude", 2),
        (Streams, "record", 2),
    ],
)
def test_a_replay_with_other_rows_publishes_those_that_were_staged_first(shop, tap, monkeypatch, owner, step, kept):
    tap.send(FIRST)
    killed(monkeypatch, owner, step, lambda: tap.send(SECOND))
    tap.replay(events({at(D1): [3]}))
    tap.replay(events({at(D1): [4]}))
    assert (shop.ids(), shop.signals()[str(D1)]["rows"], shop.version()) == ({D1: [1, kept]}, 2, 1)


def test_a_replay_undoes_neither_a_rollback_nor_a_discard(shop, tap, monkeypatch):
    tap.send(FIRST)
    killed(monkeypatch, Streams, "record", lambda: tap.send(HALF_BAD))
    shop.table().rollback(batch="stream-q-1")
    shop.table().discard("stream-q-1", **BY_ANN)
    shop.contract(**{**CONTRACT, "rules": None})
    tap.replay(HALF_BAD)
    assert (shop.ids(), shop.table().incidents()) == ({D1: [1]}, [])


def test_a_replay_publishes_what_a_person_s_override_left(shop, tap, monkeypatch):
    killed(monkeypatch, Publications, "intend", lambda: tap.send(HALF_BAD))
    shop.table().override("stream-q-0", partition={"day": D1}, **BY_ANN)
    tap.replay(HALF_BAD)
    assert shop.ids() == {D1: [2], D2: [3]}


@pytest.mark.parametrize(("owner", "step"), [(Audits, "add"), (Publications, "intend")])
def test_rows_that_gc_took_before_they_were_published_are_staged_again(shop, tap, monkeypatch, owner, step):
    tap.send(FIRST)
    killed(monkeypatch, owner, step, lambda: tap.send(SECOND))
    shop.ledger("UPDATE batches SET sent_at = '2020-01-01 00:00:00'")
    assert [each.batch for each in wap.open(shop.root).gc().removed] == ["stream-q-1"]
    tap.replay(SECOND)
    assert shop.ids() == {D1: [1, 2]}


def test_rows_that_gc_took_after_their_rollback_stay_out(shop, tap, monkeypatch):
    tap.send(FIRST)
    killed(monkeypatch, Streams, "record", lambda: tap.send(SECOND))
    shop.table().rollback(batch="stream-q-1")
    assert [each.batch for each in wap.open(shop.root).gc(retention="0").removed] == ["stream-q-1"]
    tap.replay(SECOND)
    tap.send(events({at(D1): [3]}))
    assert shop.ids() == {D1: [1, 3]}


def test_rows_whose_staging_was_deleted_are_staged_again(shop, tap, monkeypatch):
    killed(monkeypatch, LinkCommitter, "commit", lambda: tap.send(FIRST))
    shutil.rmtree(shop.staged_batches()[0])
    tap.replay(FIRST)
    assert shop.ids() == {D1: [1]}


@pytest.mark.parametrize(("mode", "ids", "held"), [("append", [1, 2], 1), ("merge", [1, 2, 3], 0)])
def test_a_new_checkpoint_is_no_replay_and_a_key_catches_what_it_reads_again(shop, mode, ids, held):
    shop.contract(**CONTRACT, key=["id"])
    Tap(shop, "old", "same folder", mode).send(FIRST)
    new = Tap(shop, "new", "same folder", mode)
    new.send(SECOND)
    new.send(events({at(D1): [1, 3]}))
    assert (shop.ids(), len(shop.table().incidents())) == ({D1: ids}, held)


def test_a_checkpoint_that_has_gone_back_is_refused(tap):
    tap.send(FIRST)
    tap.send(SECOND)
    tap.epoch = 0
    with pytest.raises(wap.UsageError, match="old copy"):
        tap.replay(events({at(D1): [7]}))


@pytest.mark.parametrize("partition_by", [["day"], None])
def test_an_empty_micro_batch_publishes_and_holds_nothing(shop, partition_by):
    shop.contract(**CONTRACT, partition_by=partition_by)
    tap = Tap(shop, event_time=None)
    for rows in (events({}), FIRST, events({})):
        tap.send(rows)
    tap.replay(events({}))
    assert (shop.ids(), shop.version(), shop.table().incidents()) == ({D1: [1]}, 0, [])


def test_a_failure_of_storage_is_raised_and_is_no_incident_once_the_replay_is_through(shop, tap, monkeypatch):
    def fail():
        raise OSError("the disk is full")

    once(monkeypatch, LinkCommitter, "commit", fail)
    with pytest.raises(OSError, match="disk is full"):
        tap.send(FIRST)
    tap.replay(FIRST)
    wap.open(shop.root).watch()
    assert (shop.ids(), shop.table().incidents()) == ({D1: [1]}, [])

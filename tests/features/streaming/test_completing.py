from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from tests.features.streaming.tap import CONTRACT, TEN_MINUTES, Tap, at, completed, events
from tests.interruptions import killed
from tests.playground import D1, D2, D3, checks_of
from wap.adapters.ledger.audits import Audits
from wap.adapters.ledger.batches import Batches
from wap.adapters.ledger.publications import Publications
from wap.core.model.partition import PartitionKey
from wap.core.model.stream import MOST_DOUBTED, Progress
from wap.features.streaming import stream
from wap.features.streaming.event_time import left_behind

ON_D1, ON_D2 = events({at(D1): [1, 2]}), events({at(D2): [3, 4]})
BY_ANN = {"by": "Ann", "reason": "checked"}


def whole_checks(play):
    return play.ledger("SELECT count(*) FROM audits WHERE batch LIKE 'complete-%'")[0][0]


@pytest.mark.parametrize(("late", "verdict", "ids"), [("warn", "warn", [1, 2, 5, 8]), ("hold", "fail", [1, 2, 5])])
def test_a_day_is_complete_once_its_lateness_has_passed_and_later_rows_are_late(shop, tap, late, verdict, ids):
    shop.contract(**CONTRACT, late=late)
    tap.send(events({at(D1): [1, 2], at(D2, 0, 9): [3, 4]}))
    assert completed(shop) == []
    tap.send(events({at(D1, 23, 59): [5], at(D2, 0, 10): [6, 7]}))
    assert completed(shop) == [str(D1)]
    (partition,) = shop.table().audit(tap.send(events({at(D1): [8]}))).to_json()["partitions"]
    assert checks_of(partition)["late_rows"]["status"] == verdict
    assert (shop.ids()[D1], completed(shop), whole_checks(shop)) == (ids, [str(D1)], 1)


def test_wild_held_and_quarantined_rows_move_no_watermark(shop, tap):
    rules = {**CONTRACT["rules"], "small": {"check": "amount < 9", "on_fail": "quarantine", "mostly": 0.1}}
    shop.contract(**{**CONTRACT, "rules": rules})
    tap.send(events({at(D1): [1, 2], at(D2): [3], at(date(2150, 1, 1)): [4, 5, 6]}))
    tap.send(pa.concat_tables([events({at(D1): [7]}), events({at(D3): [8, 9]}, amount=-1)]))
    tap.send(pa.concat_tables([events({at(D2, 0): [10, 11]}), events({at(D2): [12, 13]}, amount=9)]))
    assert (completed(shop), shop.ids()[D2]) == ([], [3, 10, 11])


@pytest.mark.parametrize(
    ("owner", "step"), [(Batches, "add"), (Audits, "add"), (Publications, "intend"), (Publications, "conclude")]
)
def test_a_completion_that_is_killed_is_finished_by_the_replay_and_checked_once(shop, tap, monkeypatch, owner, step):
    tap.send(ON_D1)
    killed(monkeypatch, stream, "complete_behind", lambda: tap.send(ON_D2))
    killed(monkeypatch, owner, step, lambda: tap.replay(ON_D2))
    tap.replay(ON_D2)
    tap.replay(ON_D2)
    assert (completed(shop), whole_checks(shop), shop.ids()) == ([str(D1)], 1, {D1: [1, 2], D2: [3, 4]})


def test_a_short_day_fails_its_whole_check_once_and_is_judged_again_only_with_more_rows(shop, tap):
    shop.contract(**CONTRACT, anomalies=True)
    *past, short, next_ = (D1 + timedelta(days) for days in range(32))
    shop.send(events({at(day): range(n * 1000, n * 1000 + 400 + n % 5) for n, day in enumerate(past)}))
    tap.send(events({at(short): range(30_000, 30_100)}))
    assert shop.table().incidents() == []
    tap.send(events({at(next_): range(31_000, 31_100)}))
    tap.send(events({}))
    (incident,) = shop.table().incidents()
    assert (incident.causes[0].kind, str(short) in completed(shop)) == ("rows_lost", False)

    shop.table().discard(incident.batch, **BY_ANN)
    tap.send(events({}))
    assert (whole_checks(shop), shop.table().incidents()) == (1, [])
    tap.send(events({at(short): range(30_100, 30_402)}))
    assert (whole_checks(shop), completed(shop)[-1]) == (2, str(short))


def test_a_completion_that_was_rolled_back_stays_so(shop, tap):
    tap.send(ON_D1)
    tap.send(ON_D2)
    shop.table().rollback(partition={"day": D1})
    tap.replay(ON_D2)
    assert (completed(shop), whole_checks(shop)) == ([], 1)


@pytest.mark.parametrize(
    ("decision", "ids"), [("override", [1, 2, *range(10, 41)]), ("repair", [1, 2, *range(10, 40)])]
)
def test_held_rows_stop_no_stream_and_their_day_waits_for_them(shop, tap, decision, ids):
    shop.contract(**CONTRACT, late="hold")
    tap.send(ON_D1)
    held = tap.send(pa.concat_tables([events({at(D1): range(10, 40)}), events({at(D1): [40]}, amount=-5)]))
    tap.send(ON_D2)
    assert (shop.ids(), completed(shop)) == ({D1: [1, 2], D2: [3, 4]}, [])
    if decision == "override":
        shop.table().override(held, partition={"day": D1}, **BY_ANN)
    else:
        shop.table().repair(by="Ann", action="quarantine")
    tap.send(events({}))
    assert (shop.ids()[D1], completed(shop), shop.table().incidents()) == (ids, [str(D1)], [])


@pytest.mark.parametrize(
    ("checkpoint", "idle", "awaited"), [("own", 1, True), ("own", 0, False), ("q", 1, False)], ids=str
)
def test_the_slower_of_two_streams_completes_unless_it_is_idle_or_replaced(shop, tap, checkpoint, idle, awaited):
    slow = Tap(shop, "slow", checkpoint, event_time=replace(TEN_MINUTES, idle=timedelta(days=idle)))
    slow.send(ON_D1)
    tap.send(ON_D2)
    assert completed(shop) == ([] if awaited else [str(D1)])
    slow.send(events({at(D2): [5, 6]}))
    assert (completed(shop), shop.ids()) == ([str(D1)], {D1: [1, 2], D2: [3, 4, 5, 6]})


def test_the_newest_rows_are_doubted_and_the_watermark_never_goes_back():
    start, no_delay = Progress("q", "", 0, at(D1)), timedelta()
    lone = start.after([at(D1)], 1, no_delay)
    wild = lone.after([at(D3)], 1, no_delay)
    assert [each.watermark for each in (lone, wild, wild.after([at(D2)], 1, no_delay))] == [None, at(D1), at(D2)]
    assert wild.after([at(D1, 1), at(D1, 0)], 2, no_delay).watermark == at(D1)
    falling = [at(D3) - timedelta(minutes=n) for n in range(MOST_DOUBTED + 1)]
    assert [start.after(falling, rows, no_delay).watermark for rows in (500, 10**6)] == [falling[5], falling[-1]]


@pytest.mark.parametrize(
    ("keys", "zone", "just_ended"),
    [
        ([{"week": "2024-03-04"}, {"week": "2024-03-11"}], "UTC", "2024-03-11T00:00"),
        ([{"day": "2024-03-01"}, {"day": "2024-03-02"}], "America/New_York", "2024-03-02T05:00"),
        ([{"at": "2024-03-01T09:00:00Z"}, {"at": "2024-03-01T15:00:00Z"}], "Asia/Tokyo", "2024-03-01T15:00"),
        ([{"day": "2024-03-01", "shop": "XZ"}, {"day": "2024-03-02", "shop": "b"}], "Asia/Tokyo", "2024-03-01T15:00"),
        ([{"year": 2024, "month": 2}, {"year": 2024, "month": 3}, {"year": None}], "UTC", "2024-03-01T00:00"),
    ],
)
def test_a_partition_ends_where_the_next_starts(keys, zone, just_ended):
    keys, end = [*map(PartitionKey.of, keys)], datetime.fromisoformat(just_ended).replace(tzinfo=UTC)
    assert [left_behind(keys, mark, ZoneInfo(zone)) for mark in (end - timedelta(seconds=1), end)] == [[], keys[:1]]

import threading
from datetime import UTC, datetime, timedelta

import pytest

import wap
from tests.playground import D1, D2, D3, orders
from wap.core.contract.schedule import Schedule
from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import key_at
from wap.features.monitoring.deadlines import watch_deadlines
from wap.features.monitoring.lateness import Timetable


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def key(text):
    return PartitionKey.of(dict(part.split("=") for part in text.split()))


def days(*numbers, rest=""):
    return [f"day=2024-03-{number:02} {rest}" for number in numbers]


REGIONS = [*days(1, 2, 3, rest="region=eu"), *days(1, 2, 3, 4, rest="region=us"), *days(3, rest="region=rare")]
LATE = {  # the schedule, what has come, the time now, and what is late two hours after a run
    "before the deadline": ("daily", days(1, 2), "2024-03-04T01:59", []),
    "after it": ("daily", days(1, 2), "2024-03-04T02:01", days(3)),
    "a job at five": ("0 5 * * *", days(1, 2, 3), "2024-03-04T07:01", []),
    "a later day does not stand in": ("daily", days(1, 2, 4), "2024-03-04T02:01", days(3)),
    "the day's own": ({"cron": "daily", "brings": "current"}, days(2, 3), "2024-03-04T02:01", days(4)),
    "Monday brings Friday": ("0 0 * * 1-5", ["day=2024-02-29", *days(1)], "2024-03-04T02:01", []),
    "Tokyo's midnight": ({"cron": "daily", "timezone": "Asia/Tokyo"}, days(1, 2), "2024-03-03T17:01", days(3)),
    "a steady region": ("daily", REGIONS, "2024-03-05T02:01", days(4, rest="region=eu")),
    "hours": ("hourly", ["at=2024-03-01T08:00:00Z"], "2024-03-01T12:01", ["at=2024-03-01T09:00:00Z"]),
    "months, on the fifth": ("0 0 5 * *", ["month=2024-01"], "2024-03-05T02:01", ["month=2024-02"]),
    "first days of months": ("0 0 5 * *", ["d=2024-01-01", "d=2024-02-01"], "2024-03-05T02:01", []),
    "no time, and fresh": ("daily", [""], "2024-03-01T02:01", []),
    "no time, and stale": ("daily", [""], "2024-03-02T02:01", [""]),
    "hourly rows for a day": ("hourly", days(1), "2024-03-01T05:01", [""]),
    "local hours": ({"cron": "hourly", "timezone": "America/New_York"}, days(1, rest="hour=4"), "2024-03-01T12:01", []),
    "local midnights, as the clocks change": (
        {"cron": "0 2 * * *", "timezone": "Europe/Berlin"},
        ["at=2024-03-29T23:00:00Z", "at=2024-03-30T23:00:00Z", "at=2024-03-31T22:00:00Z"],
        "2024-04-03T02:01",
        ["at=2024-04-01T22:00:00Z"],
    ),
    "a first week, from Sunday": ("weekly", days(3), "2024-03-11T02:01", []),
    "two days behind": ({"cron": "daily", "brings": 2}, days(1, 2), "2024-03-04T02:01", []),
    "nothing ever": ("daily", [], "2024-03-02T02:01", [""]),
}


@pytest.mark.parametrize(("schedule", "come", "now", "late"), LATE.values(), ids=LATE)
def test_what_is_late(schedule, come, now, late):
    timetable = Timetable(Schedule.model_validate(schedule), timedelta(hours=2))
    arrived = dict.fromkeys(map(key, come), at("2024-03-01T00:10"))

    assert [each.key for each in timetable.late(arrived, None, at(now))] == list(map(key, late))


@pytest.mark.parametrize(
    ("like", "spelt"),
    [
        ("dt=20231209", "dt=20240305"),
        ("dt=2023/12/09/23", "dt=2024/03/05/07"),
        ("year=2023 month=02 day=9 city=Köln", "year=2024 month=03 day=5 city=Köln"),
        ("day=2023-12-09 hour=23", "day=2024-03-05 hour=7"),
        ("week=2023-W49", "week=2024-W10"),
        ("quarter=2023Q4", "quarter=2024Q1"),
        ("month=202312", "month=202403"),
        ("at=2023-12-09T23:00:00", "at=2024-03-05T07:00:00"),
    ],
)
def test_a_missing_key_is_spelt_as_the_others_are(like, spelt):
    assert key_at(key(like), datetime(2024, 3, 5, 7)) == key(spelt)


def test_a_late_day_is_an_incident_until_it_comes_is_held_or_is_dismissed(embedded):
    embedded.contract(schedule="daily", deadline="6h", rules={"positive": "amount > 0"})
    embedded.send(orders({D1: [1]}))
    ctx = embedded.table()._context()
    for now in ("2024-03-02T07:00", "2024-03-05T07:00", "2024-03-05T08:00"):
        watch_deadlines(ctx, at(now))
    embedded.ledger("UPDATE tables SET watched_until = '2999-01-01 00:00:00'")

    def listed():
        return [(i["key"]["day"], i["causes"][0]["kind"]) for i in embedded.wap("incidents", "orders").json]

    assert listed() == [("2024-03-02", "late"), ("2024-03-03", "late"), ("2024-03-04", "late")]
    assert embedded.wap("incidents", "orders").json[0]["batch"] is None

    embedded.send(orders({D2: [1]}))
    embedded.send(orders({D3: [1]}, amount=-5))
    assert listed() == [("2024-03-04", "late"), ("2024-03-03", "rule_violation")]

    held = embedded.wap("dismiss", "orders", 4, "--by", "on-call", "--reason", "closed")
    assert (held.status, "wap discard" in held.err) == (2, True)
    assert embedded.wap("dismiss", "orders", "--by", "on-call", "--reason", "closed").status == 0
    assert listed() == [("2024-03-03", "rule_violation")]


@pytest.mark.parametrize(
    ("stated", "says"),
    [
        ({"schedule": "every day"}, "cron line of five fields"),
        ({"schedule": "0 0 31 2 *"}, "cron line of five fields"),
        ({"schedule": {"cron": "daily", "timezone": "CEST+1"}}, "Europe/Berlin"),
        ({"deadline": "2h"}, "schedule: daily"),
    ],
)
def test_a_wrong_schedule_is_refused(embedded, stated, says):
    embedded.contract(**stated)
    result = embedded.wap("validate", "orders")

    assert (result.status, says in result.out + result.err) == (2, True)


def test_an_hour_that_comes_twice_is_one_run():
    runs = Schedule.model_validate({"cron": "30 2 * * *", "timezone": "Europe/Berlin"}).runs(at("2024-10-26T12:00"))

    assert [next(runs).day for _ in range(2)] == [27, 28]


def test_wait_goes_on_through_no_table_a_hold_and_other_days(embedded):
    """Case 37, for cron."""
    embedded.contract(rules={"positive": "amount > 0"})
    found = []
    waiting = threading.Thread(target=lambda: found.extend(embedded.table().wait(partition={"day": D1}, timeout=60)))
    waiting.start()
    embedded.send(orders({D1: [1]}, amount=-5))
    embedded.send(orders({D2: [1]}))
    timed_out = embedded.wap("wait", "orders", "--partition", "day=2024-03-01", "--timeout", 0.3)

    assert (timed_out.status, "it is held" in timed_out.err, waiting.is_alive()) == (1, True, True)

    embedded.send(orders({D1: [1, 2]}))
    waiting.join()

    assert [signal.rows for signal in found] == [2]
    assert embedded.wap("wait", "orders", "--partition", "day=2024-03-01").json == embedded.signals()["2024-03-01"]


@pytest.mark.parametrize("named", ["date=2024-03-01", "day=1 March"])
def test_wait_refuses_at_once_what_can_never_come(embedded, named):
    assert embedded.wap("wait", "orders", "--partition", named).status == 2


def test_wait_can_ask_for_a_complete_partition(embedded):
    embedded.send(orders({D1: [1]}), mode="append")
    with pytest.raises(wap.NotSignalled, match="not complete"):
        embedded.table().wait(partition={"day": D1}, complete=True, timeout=0)
    embedded.table().complete(partition={"day": D1})

    assert embedded.table().wait(partition={"day": D1}, complete=True, timeout=0)[0].complete

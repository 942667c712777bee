"""Tables that live by a local clock, with and without a `timezone` in the contract."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from tests.core.profile.series import held, sized
from wap.core.contract.anomalies import AnomalySettings
from wap.core.contract.model import Contract
from wap.core.model.partition import PartitionKey
from wap.core.profile.anomalies import AnomalyContext, anomaly_results
from wap.core.profile.cadence import Cadence
from wap.core.profile.history import Past, history_needed
from wap.features.monitoring.deadlines import timetable
from wap.features.reading.quality.expected import absent

NEW_YORK, BERLIN, LONDON, TOKYO = "America/New_York", "Europe/Berlin", "Europe/London", "Asia/Tokyo"
HOUR = timedelta(hours=1)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def hours(first, days):
    return [utc(first) + n * HOUR for n in range(24 * days)]


def midnights(zone, first, count, days=1):
    dates = (date.fromisoformat(first) + timedelta(n * days) for n in range(count))
    return [datetime.combine(day, time(), ZoneInfo(zone)).astimezone(UTC) for day in dates]


def key(at, name="at"):
    return PartitionKey.of({name: at})


def office(instants, zone, *, weekends=True):
    """About 400 rows an hour from nine to five, and about 40 otherwise."""
    chance, local = np.random.default_rng(0), [at.astimezone(ZoneInfo(zone)) for at in instants]
    is_open = [9 <= at.hour < 17 and (weekends or at.weekday() < 5) for at in local]
    counts = np.where(is_open, 400, 40) * chance.uniform(0.95, 1.05, len(local))
    return dict(zip(instants, counts.round().astype(int).tolist(), strict=True))


def judged(counts, zone=None, before=None, **settings):
    batch, history = {key(at): sized(n) for at, n in counts.items()}, [(key(at), n) for at, n in (before or {}).items()]
    needed = (history[i] for i in history_needed([each for each, _ in history], batch, zone))
    context = AnomalyContext([Past.of(each, sized(n)) for each, n in needed], zone=zone)
    return anomaly_results(batch, AnomalySettings(**settings), context)


def test_the_clocks_change(embedded):
    embedded.contract(partition_by=["hour"], columns=None, anomalies=True)
    counts = office(hours("2024-02-18", 32), NEW_YORK)
    stamps = pa.array(counts).take(np.repeat(np.arange(len(counts)), list(counts.values())))
    report = embedded.send(pa.table({"hour": stamps, "amount": np.random.default_rng(0).lognormal(3, 1, len(stamps))}))
    failed = [each["key"]["hour"] for each in report["partitions"] if each["verdict"] == "fail"]
    assert [hour for hour in failed if hour >= "2024-03-10"] == []
    assert len(failed) <= 4


@pytest.mark.parametrize(
    ("lives_in", "stated", "change", "weekends"),
    [
        (NEW_YORK, None, "2024-11-03", False),
        (NEW_YORK, NEW_YORK, "2024-11-03", True),
        (BERLIN, None, "2024-03-31", False),
        ("Australia/Sydney", None, "2024-10-06", True),
        ("Africa/Cairo", "Africa/Cairo", "2024-04-26", True),
        (TOKYO, None, "2024-03-10", True),  # whose clocks stay
    ],
)
def test_only_a_real_loss_is_held_in_the_week_of_a_change(lives_in, stated, change, weekends):
    counts = office(hours(str(date.fromisoformat(change) - timedelta(22)), 28), lives_in, weekends=weekends)
    before = {at: counts.pop(at) for at in list(counts) if at < utc(change) - 24 * HOUR}
    # The first busy hour of a day, which by a wrong clock would pass for a quiet one.
    openings = (at for at in counts if counts[at] > 200 > counts.get(at - HOUR, 400))
    lost = next(at for at in openings if at > utc(change) + 72 * HOUR)
    assert held(judged(counts | {lost: 40}, stated, before)) == [key(lost)]


@pytest.mark.parametrize("zone", [None, NEW_YORK])
def test_one_batch_and_hourly_runs_agree_across_a_change(zone):
    counts = office(hours("2024-02-01", 40), NEW_YORK)
    before = {at: counts.pop(at) for at in list(counts) if at < utc("2024-03-10")}
    counts[last := max(counts)] = 4000
    together = judged(counts, zone, before)
    for at in (utc("2024-03-10T13:00"), last):
        earlier = before | {each: n for each, n in counts.items() if each < at}
        assert judged({at: counts[at]}, zone, earlier) == {key(at): together[key(at)]}


@pytest.mark.parametrize("zone", [None, LONDON])
def test_a_weekly_cycle_is_followed_when_midnight_moves_into_another_day(zone):
    days = midnights(LONDON, "2024-01-29", 84)
    counts = {at: (200 if n % 7 == 6 else 1000) + n * 8 % 21 for n, at in enumerate(days)}
    assert held(judged(counts | {days[-2]: 200}, zone)) == [key(days[-2])]


def test_holidays_and_month_ends_are_the_local_days():
    days = midnights(TOKYO, "2023-09-01", 244)
    counts = {at: 3000 if (at + 33 * HOUR).day == 1 else 1000 + n * 8 % 21 for n, at in enumerate(days)}
    before = {at: counts.pop(at) for at in days[:-20]}
    counts[utc("2024-04-28T15:00")] = 100
    assert held(judged(counts, TOKYO, before, holidays="JP")) == []
    assert held(judged(counts | {days[-2]: 1000}, TOKYO, before, holidays="JP")) == [key(days[-2])]  # a peak is due


@pytest.mark.parametrize("stated", [{}, {"timezone": BERLIN}])
def test_local_midnights(embedded, stated):
    embedded.contract(columns=None, **stated)
    days = midnights(BERLIN, "2024-03-01", 45)
    embedded.send(pa.table({"day": days, "id": range(45)}))
    assert embedded.wap("gaps", "orders", "--from", "2024-04-03", "--to", "2024-04-08").status == 0
    assert embedded.table().read_range("2024-03-31", "2024-04-01").rows["id"].to_pylist() == [30, 31]
    assert list(map(str, embedded.table().gaps("2024-03-01", "2024-04-15"))) == ["2024-04-14T22:00:00Z is missing"]


@pytest.mark.parametrize(("name", "stated"), [("day", {}), ("at", {"timezone": TOKYO})])
def test_three_midnights_in_tokyo_have_no_gaps(embedded, name, stated):
    embedded.contract(partition_by=[name], columns=None, **stated)
    embedded.send(pa.table({name: midnights(TOKYO, "2024-03-01", 3), "id": range(3)}))
    assert embedded.table().gaps("2024-03-01", "2024-03-03") == []


def local(zone, walls):
    return [at.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC) for at in walls]


SERIES = {
    "days, there and back": (LONDON, midnights(LONDON, "2024-03-01", 270)),
    "days in the south": ("Pacific/Auckland", midnights("Pacific/Auckland", "2024-03-25", 30)),
    "days in the west": (NEW_YORK, midnights(NEW_YORK, "2024-10-28", 12)),
    "weeks": (BERLIN, midnights(BERLIN, "2024-03-04", 9, days=7)),
    "months": (BERLIN, local(BERLIN, (datetime(2024, month, 1) for month in range(1, 13)))),
    "six hours": (BERLIN, local(BERLIN, (datetime(2024, 3, 28) + 6 * n * HOUR for n in range(30)))),
    "hours, of which one comes twice": (BERLIN, hours("2024-10-26", 2)),
}


@pytest.mark.parametrize("is_stated", [False, True])
@pytest.mark.parametrize(("zone", "due"), SERIES.values(), ids=SERIES)
def test_exactly_the_partition_that_was_left_out_is_missing(zone, due, is_stated):
    keys = [key(at) for at in due if at != due[-3]]
    assert absent(keys, (), datetime.max, zone if is_stated else None, until_due=False) == [key(due[-3])]


def test_an_hour_that_the_clocks_skip_is_not_due():
    keys = [PartitionKey.of({"day": "2024-03-31", "hour": hour}) for hour in (0, 1, 4)]
    span = datetime(2024, 3, 31), datetime(2024, 3, 31, 4)
    assert [at.hour for at in Cadence.of(keys, zone=BERLIN).between(*span)] == [0, 1, 3, 4]
    assert [at.hour for at in Cadence.of(keys).between(*span)] == [0, 1, 2, 3, 4]


def test_opening_hours_have_no_gaps_when_the_clocks_change():
    keys = [key(at) for at, count in office(hours("2024-03-10", 35), BERLIN).items() if count > 200]
    assert absent(keys, (), datetime.max, BERLIN, until_due=False) == []


@pytest.mark.parametrize(
    ("schedule", "due"), [("daily", "2024-03-03T16:00"), ({"cron": "daily", "timezone": "UTC"}, "2024-03-04T01:00")]
)
def test_a_deadline_follows_the_table_unless_the_schedule_has_a_zone(schedule, due):
    times = timetable(Contract.model_validate({"timezone": TOKYO, "schedule": schedule}))
    arrived = {key(date(2024, 3, day), "day"): utc("2024-03-01") for day in (1, 2)}
    (late,) = times.late(arrived, None, utc(due) + HOUR / 60)
    assert (late.key, times.last_deadline(utc(due) + HOUR / 60)) == (key(date(2024, 3, 3), "day"), utc(due))
    assert times.late(arrived, None, utc(due) - HOUR / 60) == []

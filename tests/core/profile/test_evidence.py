"""Faults that show in time, in a segment, in a relation or in a shape, and false alarms over all metrics."""

import json
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from tests.core.profile.series import changed, changed_where, held, judged, key, profiled, visits
from wap.core.model.partition import PartitionKey
from wap.core.profile import anomalies
from wap.core.profile.build import masked_column
from wap.core.profile.model import ColumnProfile, Form, Profile
from wap.core.profile.trace import Trace

TODAY = visits(30)
HOURS = pc.hour(TODAY["at"]).to_numpy()


@cache
def history():
    return {key(number): profiled(visits(number)) for number in range(30)}


FAULTS = {
    "another zone": (changed(TODAY, "at", lambda at: at + timedelta(hours=5)), "lag_p50", "at"),
    "an outage": (TODAY.filter((HOURS < 12) | (HOURS > 15)), "gap", "at"),
    "an early extract": (TODAY.filter(HOURS < 17), "lag_max", "at"),
    "coarser times": (changed(TODAY, "at", lambda at: at.replace(second=0)), "step", "at"),
    "coarser numbers": (changed(TODAY, "steps", lambda n: round(n, -1)), "step", "steps"),
    "finer numbers": (changed(TODAY, "celsius", lambda x: x * 1.09361), "step", "celsius"),
    "a few signs": (changed(TODAY, "tax", lambda x: -x, 0.06), "negatives", "tax"),
    "a cap": (changed(TODAY, "steps", lambda n: min(n, 7000)), "max", "steps"),
    "a sentinel": (changed(TODAY, "celsius", lambda _: -99.0, 0.04), "min", "celsius"),
    "a small segment's unit": (
        changed_where(TODAY, "steps", lambda n: n * 10, shop="Airport"),
        "segment_size",
        "steps",
    ),
    "a small segment's level": (
        changed_where(TODAY, "celsius", lambda x: x + 30, shop="Airport"),
        "segment_rank",
        "celsius",
    ),
    "altered copies": (
        pa.concat_tables([TODAY[:360], changed(TODAY[:40], "id", lambda n: n + 500)]),
        "near_repeats",
        "id",
    ),
    "some old rows": (pa.concat_tables([TODAY[:320], visits(29)[::5]]), "stale", None),
    "wrong rows": (TODAY.set_column(0, "id", TODAY["id"].take(np.arange(400) * 37 % 400)), "fit", "id"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_held(fault):
    rows, metric, column = FAULTS[fault]
    found = judged({key(30): profiled(rows)}, history())[key(30)]
    assert (metric, column) in [(result.evidence["metric"], result.column) for result in found if result.holds]


def test_ordinary_days_and_a_change_of_the_clocks_pass():
    days = {number: visits(number) for number in range(30, 50)}
    days |= {number: changed(days[number], "at", lambda at: at + timedelta(hours=1)) for number in range(40, 50)}
    assert held(judged({key(number): profiled(rows) for number, rows in days.items()}, history())) == []


def test_the_first_frost_passes():
    days = {n: changed(visits(n), "celsius", lambda x, n=n: round(x / 6 + 21 - n / 2, 1)) for n in range(50)}
    assert held(judged({key(number): profiled(rows) for number, rows in days.items()})) == []


def test_a_segment_sent_twice_shows_as_repeats_on_a_quiet_day():
    rows = TODAY[:300]
    rows = pa.concat_tables([rows, rows.filter(pc.equal(rows["shop"], "Old Town"))])
    assert judged({key(30): profiled(rows)}, history())[key(30)][0].evidence["metric"] == "repeats"


@pytest.mark.parametrize("rows", [512, 1280])
def test_serial_numbers_have_one_step_wherever_they_start(rows):
    steps = [profiled(pa.table({"id": start + np.arange(rows)})).columns["id"].stats["step"] for start in range(1, 11)]
    assert max(steps) - min(steps) < 0.4


def test_the_latest_of_times_from_long_ago_may_vary():
    def joined(number, last):
        start = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(number)
        return profiled(pa.table({"joined": [start + timedelta(n) for n in [*range(300), last]]}))

    published = {key(number): joined(number, 305) for number in range(30)}
    assert held(judged({key(30): joined(30, 300)}, published)) == []


def test_a_job_may_stamp_its_rows_later_and_faster():
    def stamped(number, hour, seconds):
        start = datetime(2024, 1, 1, hour, tzinfo=UTC) + timedelta(number)
        return profiled(pa.table({"loaded": [start + timedelta(seconds=n * seconds) for n in range(100)]}))

    published = {key(number): stamped(number, 2, 7) for number in range(30)}
    assert held(judged({key(30): stamped(30, 7, 1)}, published)) == []


def test_times_may_not_start_to_run_over_the_ends_of_a_month():
    def month(number, hours):
        first = date(2020 + number // 12, number % 12 + 1, 1)
        start = datetime(first.year, first.month, 1, tzinfo=UTC) + timedelta(hours=hours)
        times = [start + timedelta(days=each) for each in np.random.default_rng(number).uniform(0, 28, 900)]
        return {PartitionKey.of({"month": first}): profiled(pa.table({"at": times}))}

    for usual, expected in ((0, 1), (-8, 0)):
        published = {key: profile for number in range(30) for key, profile in month(number, usual).items()}
        assert len(held(judged(month(30, -8), published))) == expected


def test_many_metrics_raise_the_bar_and_not_the_false_alarms(monkeypatch):
    def alarms():
        random = np.random.default_rng(0)
        sizes = np.where(random.random((200, 150)) < 0.0015, random.uniform(2, 3.2, (200, 150)), 0)
        stats = [[{"magnitude": size + random.normal(0, 0.01)} for size in row] for row in sizes]
        days = [Profile(1000, {f"c{n}": ColumnProfile(Form.NUMBER, s) for n, s in enumerate(row)}) for row in stats]
        published = {key(number): days[number] for number in range(120)}
        return len(held(judged({key(number): days[number] for number in range(120, 200)}, published)))

    controlled = alarms()
    monkeypatch.setattr(anomalies, "bar_of", lambda _: 1)
    assert controlled <= 2 < 8 <= alarms()


def test_segments_are_stored_as_hashes_and_leave_with_their_category():
    profile = history()[key(0)]
    stored = json.dumps(profile.to_json())
    again = Profile.from_json(json.loads(stored))
    assert (Trace.of(again).to_bytes(), "Airport" in stored) == (Trace.of(profile).to_bytes(), False)
    assert len(Trace.from_bytes(Trace.of(profile).to_bytes()).segments.entries) == 4 + 2
    masked = replace(profile, columns={**profile.columns, "shop": masked_column(profile.columns["shop"])})
    assert len(Profile.from_json(masked.to_json()).segments.entries) == len(Trace.of(masked).segments.entries) == 2

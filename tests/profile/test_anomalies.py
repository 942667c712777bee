from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from tests.playground import checks_of
from wap.batch.partition import PartitionKey
from wap.contract.model import AnomalySettings
from wap.profile.anomalies import Past, anomaly_results, history_needed
from wap.profile.model import Profile
from wap.profile.timeline import place

MONDAY = date(2024, 1, 1)


def key(day, **others):
    return PartitionKey.of({"day": MONDAY + timedelta(day), **others})


def profile(rows=1000, nulls=0.01, median=50.0):
    return Profile(rows, {"amount": {"nulls": nulls, "p50": median}})


def steady(days, seed=0):
    random = np.random.default_rng(seed)
    return {key(day): profile(int(random.integers(990, 1011)), median=random.normal(50, 1)) for day in range(days)}


def judged(batch, published=None, failed=(), **settings):
    history = [Past(*item) for item in (published or {}).items()]
    history = [history[i] for i in history_needed([past.key for past in history], batch)]
    return anomaly_results(batch, failed, history, AnomalySettings(**settings))


def held(results):
    return [key for key, found in results.items() if any(result.holds for result in found)]


@pytest.mark.parametrize(
    ("damaged", "words", "cause"),
    [
        (profile(rows=400), "the row count is 400; 28 earlier partitions suggest", "rows_lost"),
        (profile(nulls=0.3), "the share of nulls in amount is 30.0%", "nulls"),
        (profile(median=5000.0), "the median of amount is 5,000", "shift"),
    ],
)
def test_a_severe_change_holds_and_reads_as_a_sentence(damaged, words, cause):
    (finding,) = judged({key(28): damaged}, steady(28))[key(28)]
    assert (finding.status, finding.cause) == ("fail", cause)
    assert words in finding.message


def test_a_mild_change_only_warns_and_an_ignored_column_does_not_even():
    mild = {key(28): profile(median=65.0)}
    assert [result.status for result in judged(mild, steady(28))[key(28)]] == ["warn"]
    assert [result.status for result in judged(mild, steady(28), ignore=["AMOUNT"])[key(28)]] == ["pass"]


def test_a_short_history_says_so_and_holds_only_the_gross():
    assert "still learning" in judged({key(3): profile(rows=5)}, steady(3))[key(3)][0].message
    assert held(judged({key(10): profile(rows=400), key(11): profile(nulls=1)}, steady(10))) == [key(11)]


def test_a_partition_is_judged_against_earlier_ones_only():
    published = steady(28) | {key(day): profile(rows=3000) for day in range(28, 80)}
    assert held(judged({key(28): profile(rows=3001)}, published)) == [key(28)]


def test_a_weekly_cycle_is_learnt_across_gaps():
    published = {key(d): profile(200 if d % 7 == 6 else 1000 + d % 5) for d in range(56) if d not in (9, 30, 31)}
    assert held(judged({key(57): profile(200), key(62): profile(200)}, published)) == [key(57)]


def test_each_value_of_the_other_partition_columns_has_its_own_history():
    published = {key(day, shop=shop): profile(rows) for day in range(30) for shop, rows in (("a", 100), ("b", 9000))}
    batch = {key(30, shop=shop): profile(100) for shop in "ab"}
    assert held(judged(batch, published)) == [key(30, shop="b")]


@pytest.mark.parametrize("seed", range(2))
def test_a_backfill_gets_the_findings_of_daily_runs(seed):
    random = np.random.default_rng(seed)
    days = {key(d): profile(int(1000 * random.lognormal(0, 0.05)) // (1 + 3 * (d % 37 == 36))) for d in range(190)}
    failed = {key(40), key(170)}
    published, daily = {}, {}
    for day, own in days.items():
        daily |= judged({day: own}, published, failed)
        if day not in failed and day not in held({day: daily[day]}):
            published[day] = own

    assert judged(days, failed=failed) == daily
    assert held(daily) == [key(d) for d in range(36, 190, 37)]


@pytest.mark.parametrize(
    ("values", "moment", "series"),
    [
        ({"ds": "2024-03-01", "shop": "a"}, datetime(2024, 3, 1), {"shop": "a"}),
        ({"ds": 20240301}, datetime(2024, 3, 1), {}),
        ({"month": "2024-03"}, datetime(2024, 3, 1), {}),
        ({"day": date(2024, 3, 1), "hour": 7}, datetime(2024, 3, 1, 7), {}),
        ({"year": 2024, "month": 3, "day": 9}, datetime(2024, 3, 9), {}),
        ({"city": "Köln"}, None, {"city": "Köln"}),
    ],
)
def test_time_is_found_in_the_usual_layouts(values, moment, series):
    found = place(PartitionKey.of(values))
    assert (found.moment, dict(found.series.parts)) == (moment, series)


def days_of(counts, start=0):
    days = [MONDAY + timedelta(start + day) for day, rows in enumerate(counts) for _ in range(rows)]
    return pa.table({"day": days, "id": [number % 100 for number in range(len(days))]})


def test_history_is_what_was_published_and_a_spike_does_not_enter_it(play):
    play.contract(columns=None, anomalies=True)
    play.send(days_of([990 + day % 21 for day in range(28)]))

    spike, after = play.send(days_of([3000, 1000], start=28))["partitions"]

    assert (spike["verdict"], after["verdict"]) == ("fail", "pass")
    assert checks_of(spike)["anomaly"]["observed"] == 3000
    assert "28 earlier partitions" in checks_of(after)["anomaly"]["message"]


@pytest.mark.parametrize(("one_off", "earlier"), [(False, 29), (True, 28)])
def test_an_override_counts_as_normal_unless_it_is_a_one_off(embedded, one_off, earlier):
    embedded.contract(columns=None, anomalies=True)
    batch = embedded.send(days_of([1000] * 28 + [3000]))["batch"]
    embedded.table().override(batch, partition={"day": "2024-01-29"}, by="on-call", reason="sale", one_off=one_off)
    (after,) = embedded.send(days_of([1000], start=29))["partitions"]
    assert f"{earlier} earlier partitions" in checks_of(after)["anomaly"]["message"]


def test_a_table_with_no_time_column_is_judged_against_its_earlier_publications(embedded):
    embedded.contract(columns=None, partition_by=None, anomalies={"min_history": 8})
    verdicts = [embedded.send(days_of([rows]))["partitions"][0]["verdict"] for rows in [1000] * 8 + [3000]]
    assert verdicts == ["pass"] * 8 + ["fail"]

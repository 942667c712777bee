import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.profile.series import changed, held, judged, key, order_rows, ordinary, profiled, sized, without_amounts
from wap.core.profile.distances import distances
from wap.core.profile.model import Profile

TODAY = order_rows(40)


def shuffled(rows, column):
    return rows.set_column(rows.column_names.index(column), column, rows[column][::-1])


FAULTS = {
    "rows lost": (TODAY[:300], "rows", None, "rows_lost"),
    "a segment lost": (TODAY.filter(pc.field("city") != "York"), "absent", "city", "segment_lost"),
    "rows repeated": (pa.concat_tables([TODAY[:560], TODAY[:40]]), "repeats", None, "duplicates"),
    "an earlier day again": (order_rows(37, 606), "stale", None, "stale"),
    "nulls": (without_amounts(TODAY, 0.1), "nulls", "amount", "nulls"),
    "a default number": (changed(TODAY, "items", lambda _: 0, 0.2), "zeros", "items", "default_value"),
    "cents": (changed(TODAY, "amount", lambda v: v * 100), "magnitude", "amount", "unit_change"),
    "a sign": (changed(TODAY, "items", lambda v: -v), "negatives", "items", "unit_change"),
    "one wild value": (changed(TODAY, "amount", lambda _: 1e7, 0.001), "peak", "amount", "outliers"),
    "NaN": (changed(TODAY, "amount", lambda _: float("nan"), 0.1), "unbounded", "amount", "format_change"),
    "a shift": (changed(TODAY, "items", lambda v: v + 4), "centre", "items", "shift"),
    "capitals": (changed(TODAY, "region", str.upper, 0.2), "capitals", "region", "format_change"),
    "padding": (changed(TODAY, "city", lambda v: v + " ", 0.2), "padded", "city", "format_change"),
    "garbled": (changed(TODAY, "city", lambda v: v + "Ã¶", 0.2), "foreign", "city", "format_change"),
    "new words": (changed(TODAY, "city", lambda v: v[:-1] + "q", 0.3), "unseen", "city", "format_change"),
    "a misaligned number": (shuffled(TODAY, "paid"), "correlation", "amount", "misaligned"),
    "a misaligned text": (shuffled(TODAY, "region"), "dependence", "city", "misaligned"),
    "two alike columns swapped": (
        TODAY.rename_columns({"amount": "paid", "paid": "amount"}).select(TODAY.column_names),
        *("order", "amount", "swapped_columns"),
    ),
    "a column copied from yesterday": (
        order_rows(40, 620).set_column(5, "items", order_rows(39, 620)["items"]),
        *("frozen", "items", "stale"),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_held_and_named(fault):
    rows, metric, column, cause = FAULTS[fault]
    found = judged({key(40): profiled(rows)}, ordinary(40))[key(40)]
    assert (metric, column, cause) in [(r.evidence["metric"], r.column, r.cause) for r in found if r.holds]


def test_ordinary_days_pass():
    results = judged(ordinary(150))
    assert {result.status for number in range(28, 150) for result in results[key(number)]} == {"pass"}


def test_a_finding_gives_the_column_the_value_the_range_and_the_history():
    first, *_ = judged({key(40): profiled(without_amounts(TODAY, 0.3))}, ordinary(40))[key(40)]
    assert first.message == (
        "the share of nulls in amount is 30.0%; 40 earlier partitions (day=2024-01-01 to day=2024-02-09) suggest "
        "0.0% to 0.2%"
    )
    assert (first.observed, first.evidence["history"]) == (pytest.approx(0.3), 40)
    assert first.evidence.keys() >= {"expected", "z", "psi", "jensen_shannon", "wasserstein"}


def test_sensitivity_turns_a_warning_into_a_hold_or_a_hold_into_nothing():
    def verdicts(rows, **stated):
        return {result.status for result in judged({key(40): profiled(rows)}, ordinary(40), **stated)[key(40)]}

    mild, severe = TODAY[:495], without_amounts(TODAY, 0.04)
    assert verdicts(mild) == {"warn"}
    assert verdicts(mild, sensitivity="high") == {"fail"}
    assert verdicts(severe) == verdicts(severe, columns={"paid": "low"}) == {"fail"}
    assert "fail" not in verdicts(severe, columns={"AMOUNT": "low"}) | verdicts(severe, z=20)
    assert verdicts(severe, columns={"amount": "off"}) == verdicts(severe, ignore="amount") == {"pass"}


def test_a_short_history_says_so_and_holds_only_the_gross():
    assert "still learning" in judged({key(2): profiled(TODAY[:5])}, ordinary(2))[key(2)][0].message
    batch = [TODAY[:200], without_amounts(TODAY, 1), order_rows(9, 617), pa.concat_tables([order_rows(50, 300)] * 2)]
    results = judged({key(10 + n): profiled(rows) for n, rows in enumerate(batch)}, ordinary(10))
    assert held(results) == [key(11), key(12), key(13)]
    assert "Still learning: 10 of the 28" in results[key(10)][0].message


@pytest.mark.parametrize(
    ("counts", "rows", "is_held"),
    [
        ([990 + n * 7 % 21 for n in range(26)], 100, True),
        ([990 + n * 7 % 21 for n in range(8)], 100, True),
        ([990 + n * 7 % 21 for n in range(26)], 400, False),
        ([990 + n * 7 % 21 for n in range(26)], 20_000, False),
        ([1000] * 5, 100, False),  # its first weekend
        ([120 if n % 7 > 4 else 1000 for n in range(23)], 100, False),
    ],
)
def test_a_gross_loss_of_rows_does_not_wait_for_a_full_history(counts, rows, is_held):
    published = {key(number): sized(count) for number, count in enumerate(counts)}
    assert bool(held(judged({key(len(counts)): sized(rows)}, published))) is is_held


def test_a_short_history_holds_an_implausible_unit_or_share_of_nulls():
    batch = [changed(TODAY, "amount", lambda v: v * 100), without_amounts(TODAY, 0.8)]
    batch += [changed(order_rows(41), "amount", lambda v: v * 10)]
    results = judged({key(10 + n): profiled(rows) for n, rows in enumerate(batch)}, ordinary(10))
    assert held(results) == [key(10), key(11)]


def test_small_partitions_are_allowed_their_noise():
    random = np.random.default_rng(0)
    rows = [order_rows(number, random.poisson(11) + 1) for number in range(200)]
    gappy = [changed(day, "city", lambda city: city if random.random() > 0.1 else None) for day in rows]
    assert len(held(judged({key(number): profiled(day) for number, day in enumerate(gappy)}))) <= 2


def test_a_median_that_tips_from_one_common_value_to_the_next_is_no_anomaly():
    def ratings(fours):
        return profiled(
            pa.table(
                {
                    "id": np.random.default_rng(fours).integers(10**9, size=2000),
                    "stars": [4] * fours + [3] * (1800 - fours) + [1] * 200,
                }
            )
        )

    published = {key(number): ratings(960 + number) for number in range(30)}
    assert not held(judged({key(30): ratings(1010)}, published))


def test_one_past_incident_does_not_hide_the_next():
    published = {key(number): sized(1000 + number % 7, 0.6 if number == 30 else 0.01) for number in range(60)}
    assert held(judged({key(60): sized(1000, 0.2)}, published)) == [key(60)]


def test_a_column_that_goes_missing_alone_is_held_though_it_often_does_with_another():
    def cancelled(number, share):
        return changed(without_amounts(order_rows(number), share), "paid", lambda _: None, share)

    published = {key(n): profiled(cancelled(n, 0.25 if n % 9 == 4 else 0.02)) for n in range(40)}
    batch = {key(41): profiled(cancelled(41, 0.2)), key(43): profiled(without_amounts(cancelled(43, 0.02), 0.1))}
    assert held(judged(batch, published)) == [key(43)]


def test_a_backfill_gets_the_findings_of_daily_runs():
    faults = {number: rows for number, (rows, *_) in zip(range(45, 240, 16), FAULTS.values(), strict=False)}
    days = ordinary(240) | {key(number): profiled(rows) for number, rows in faults.items()}
    backfill = judged(days, unlearnt={key(40), key(170)})
    stored = {k: Profile.from_json(json.loads(json.dumps(p.to_json()))) for k, p in days.items()}
    published = {k: p for k, p in stored.items() if k not in (*held(backfill), key(40), key(170))}

    for number in (*faults, 41, 100, 212, 239):
        assert judged({key(number): days[key(number)]}, published)[key(number)] == backfill[key(number)]
    assert held(backfill) == [key(number) for number in faults]


def test_a_profile_from_before_the_sketches_still_serves_as_history():
    old = {"rows": 600, "columns": {"amount": {"nulls": 0.0, "p10": 10.5, "p50": 20.0, "p90": 38.0}}}
    published = {key(number): Profile.from_json(old) for number in range(30)}
    batch = {key(30): profiled(TODAY), key(31): profiled(without_amounts(order_rows(31), 0.3))}
    assert held(judged(batch, published)) == [key(31)]


def test_distances_grow_with_the_change_and_are_zero_without_one():
    amounts = [profiled(changed(TODAY, "amount", lambda v, add=add: v + add)).columns["amount"] for add in (0, 2, 20)]
    same, near, far = (distances(amounts[0], other) for other in amounts)
    assert same == {"psi": 0, "jensen_shannon": 0, "wasserstein": 0}
    assert (near["wasserstein"], far["wasserstein"]) == (2, 20)
    assert 0 < near["psi"] < far["psi"]
    assert 0 < near["jensen_shannon"] < far["jensen_shannon"] <= 1
    cities = (profiled(rows).columns["city"] for rows in (TODAY, changed(TODAY, "city", str.upper)))
    assert distances(*cities)["jensen_shannon"] == pytest.approx(1, abs=0.01)


@pytest.mark.filterwarnings("error")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.none() | st.floats(), min_size=1, max_size=12), min_size=1, max_size=4))
def test_any_numbers_give_findings_that_json_can_hold(days):
    tables = [pa.table({"x": pa.array(values, pa.float64()), "y": range(len(values))}) for values in days]
    profiles = [profiled(table) for table in tables]
    finite = [
        replace(
            p,
            columns={
                n: replace(c, stats={s: v for s, v in c.stats.items() if np.isfinite(v)}) for n, c in p.columns.items()
            },
        )
        for p in profiles
    ]
    batch = {key(number): finite[max(number - 9, 0) % len(finite)] for number in range(14)}
    for found in judged(batch, min_history=8).values():
        assert json.dumps([result.to_json() for result in found], allow_nan=False)

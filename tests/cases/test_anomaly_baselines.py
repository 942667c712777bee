from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.core.profile.series import day, days_of, without_amounts
from tests.playground import Playground, checks_of

STEADY = [990 + number * 8 % 21 for number in range(28)]


def verdicts(report):
    return [partition["verdict"] for partition in report["partitions"]]


def test_case_21_a_partition_is_not_its_own_baseline(play):
    play.contract(columns=None, anomalies=True)

    report = play.send(days_of([*STEADY, 3000, 1000]))

    assert verdicts(report) == ["pass"] * 28 + ["fail", "pass"]
    assert checks_of(report["partitions"][28])["anomaly"]["observed"] == 3000
    play.table().override(
        play.send(days_of([3000] * 6, start=30))["batch"], partition={"day": day(30)}, by="on-call", reason="growth"
    )
    (again,) = play.send(days_of([3001], start=28))["partitions"]
    assert again["verdict"] == "fail"
    assert "28 earlier partitions (day=2024-01-01 to day=2024-01-28)" in checks_of(again)["anomaly"]["message"]


def test_case_21_daily_runs_give_the_checks_of_one_batch(embedded, tmp_path_factory):
    days, daily = (
        [days_of([rows], start) for start, rows in enumerate([*STEADY, 3000, 1000])],
        Playground(tmp_path_factory.mktemp("daily")),
    )
    for play in (embedded, daily):
        play.contract(columns=None, anomalies=True)
    assert [daily.send(rows)["partitions"][0] for rows in days] == embedded.send(pa.concat_tables(days))["partitions"]


def test_case_23_a_weekly_cycle_is_learnt_across_gaps(play):
    play.contract(columns=None, anomalies=True)
    weeks = [0 if n in (9, 30, 31) else (200 if n % 7 == 6 else 1000) + n * 8 % 21 - 10 for n in range(56)]
    assert "fail" not in verdicts(play.send(days_of(weeks)))

    assert verdicts(play.send(days_of([1000, 200, 1000, 1000, 1000, 1000, 200], start=56))) == [
        "pass",
        "fail",
        *["pass"] * 5,
    ]


@pytest.mark.parametrize("sundays", [200, 1000])
def test_case_23_the_seventh_month_end_peak_is_not_held(embedded, sundays):
    embedded.contract(columns=None, anomalies=True)
    counts = [3000 if day(n + 1).day == 1 else (sundays if n % 7 == 6 else 1000) + n * 8 % 21 for n in range(213)]
    write_deltalake(embedded.location(), days_of(counts[:200]), partition_by=["day"])
    embedded.table().adopt()

    report = embedded.send(days_of([3000, *counts[201:]], start=200))

    assert report["partitions"][-1]["key"] == {"day": str(date(2024, 7, 31))}
    assert verdicts(report) == ["fail"] + ["pass"] * 12


def test_five_percent_of_new_nulls_in_a_large_partition_are_held(embedded):
    days = [
        without_amounts(days_of([200_000], start=n), share)
        for n, share in enumerate([*np.random.default_rng(0).uniform(0.02, 0.03, 9), 0.075])
    ]
    embedded.contract(columns=None, anomalies={"min_history": 8})
    assert verdicts(embedded.send(pa.concat_tables(days))) == ["pass"] * 9 + ["fail"]


def test_a_table_with_no_time_column_is_judged_against_its_earlier_publications(embedded):
    embedded.contract(columns=None, partition_by=None, anomalies={"min_history": 8})
    sent = [embedded.send(days_of([rows]).drop_columns("day")) for rows in [*STEADY[:8], 3000]]
    assert [verdicts(report) for report in sent] == [["pass"]] * 8 + [["fail"]]


def test_nine_rows_in_ten_lost_are_held_just_short_of_enough_history(embedded):
    embedded.contract(columns=None, anomalies=True)
    embedded.send(days_of([990 + number * 5 % 21 for number in range(26)]))
    (lost,) = embedded.send(days_of([100], 26))["partitions"]
    assert (lost["verdict"], lost["published"], str(day(26)) in embedded.signals()) == ("fail", False, False)

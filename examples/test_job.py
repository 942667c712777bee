"""Checks the job's output against the real contract. Installing wap provides both fixtures."""

import pytest

from examples.spark_job import transform

pytestmark = pytest.mark.spark

FLOWN = {
    "year": "2013",
    "month": "1",
    "day": "1",
    "dep_time": "517",
    "sched_dep_time": "515",
    "dep_delay": "2",
    "arr_time": "830",
    "sched_arr_time": "819",
    "arr_delay": "11",
    "carrier": "UA",
    "flight": "1545",
    "tailnum": "N14228",
    "origin": "EWR",
    "dest": "IAH",
    "air_time": "227",
    "distance": "1400",
    "hour": "5",
    "minute": "15",
    "time_hour": "2013-01-01T10:00:00Z",
}
CANCELLED = FLOWN | dict.fromkeys(["dep_time", "dep_delay", "arr_time", "arr_delay", "air_time", "tailnum"], "NA")


def raw_day(day, *rows):
    return [row | {"day": str(day), "flight": str(number)} for number, row in enumerate(rows, start=1)]


@pytest.fixture
def flights(wap_project, tmp_path):
    # The test's warehouse starts empty, so it needs the table that flights refers to.
    (tmp_path / "airlines.csv").write_text("carrier,name\nUA,United Air Lines Inc.\n")
    wap_project.table("airlines").run(tmp_path / "airlines.csv")
    return wap_project.table("flights")


def test_an_ordinary_day_meets_the_contract(wap_spark, flights):
    raw = wap_spark.createDataFrame(raw_day(1, *[FLOWN] * 19, CANCELLED))

    report = flights.check(transform(raw))

    assert [(str(day.key), day.rows, day.verdict) for day in report.partitions] == [("day=2013-01-01", 20, "pass")]


def test_only_the_bad_days_are_held(wap_spark, flights):
    rows = raw_day(1, FLOWN) + raw_day(2, FLOWN, CANCELLED) + raw_day(3, FLOWN | {"carrier": "ZZ"})

    report = flights.check(transform(wap_spark.createDataFrame(rows)))

    reasons = {str(day.key): [check.check for check in day.checks if check.holds] for day in report.held}
    assert reasons == {"day=2013-01-02": ["departed"], "day=2013-01-03": ["references"]}

"""Ingestion never changes data in silence."""

from datetime import date, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.playground import D1, D2, checks_of

CLEAN = [f"2024-03-01,{number},10001,2.50" for number in range(30_000)]


def test_a_ragged_line_is_named_and_nothing_is_published(play):
    source = play.csv(["2024-03-01,1,a,5", "2024-03-01,2,a,5,extra", "2024-03-01,3,a,5,extra"])

    result = play.wap("run", "orders", source)

    assert result.status == 2
    assert f"{source}, line 3 has 5 fields" in result.err
    assert (play.published(), play.staged_batches()) == ([], [])


def test_a_cast_that_would_lose_something_holds_the_partition_and_shows_the_text(play):
    lossy = ["2024-03-01,4.5,a,1", "2024-03-01,0x1F,a,1", "2024-03-01,7,a,2.345", "2024-03-02,8,a,2.340"]
    source = play.csv([*CLEAN, *lossy])

    result = play.wap("run", "orders", source)

    assert (result.status, result.verdicts) == (1, ["fail", "pass"])
    held = result.json["partitions"][0]
    casts = {check["column"]: check for check in held["checks"] if check["check"] == "cast"}
    assert held["rows"] == 30_003
    assert [(s["row"]["id"], s["origin"]) for s in casts["id"]["sample"]] == [
        ("4.5", f"{source}, line 30002"),
        ("0x1F", f"{source}, line 30003"),
    ]
    assert "such as '2.345'" in casts["amount"]["message"]
    assert [(row["day"], row["amount"]) for row in play.published()] == [(D2, Decimal("2.34"))]
    rows = play.wap("rows", "orders", result.json["batch"]).json
    assert [(row["row"]["id"], row["row"]["amount"]) for row in rows] == [("4.5", "1"), ("0x1F", "1"), ("7", "2.345")]


def test_a_time_is_never_cut_to_a_date(play):
    source = play.csv([*CLEAN, "2024-03-01 18:00:00,7,a,1"])

    result = play.wap("run", "orders", source)

    assert result.status == 2
    assert f"{source}, line 30002: day is '2024-03-01 18:00:00'" in result.err
    assert play.published() == []


def test_typed_values_are_cast_only_where_nothing_is_lost(play):
    days = [date(2024, 3, 1) + timedelta(n) for n in range(4)]
    rows = {
        "day": [str(day) for day in days],
        "id": [1.0, 4.5, 3, 4],
        "zip": ["a"] * 4,
        "amount": [2.34, 1, 2.345, 1e9],
    }

    report = play.send(pa.table(rows))

    assert [checks_of(p).get("cast", {}).get("column") for p in report["partitions"]] == [
        None,
        "id",
        "amount",
        "amount",
    ]
    assert play.published() == [{"day": D1, "id": 1, "zip": "a", "amount": Decimal("2.34")}]


def test_a_partition_with_uncast_values_cannot_be_overridden(embedded):
    batch = embedded.wap("run", "orders", embedded.csv(["2024-03-01,1,a,1", "2024-03-01,4.5,a,1"])).json["batch"]

    result = embedded.wap(
        "override", "orders", batch, "--partition", "day=2024-03-01", "--by", "on-call", "--reason", "x"
    )

    assert (result.status, embedded.published()) == (2, [])


@pytest.mark.parametrize("columns", [{"zip": "string"}, None], ids=["stated", "not stated"])
def test_leading_zeros_survive(play, columns):
    play.contract(columns=columns)
    play.wap("run", "orders", play.csv(["2024-03-01,1,00501,5", "2024-03-01,2,10001,5"]))
    play.wap("run", "orders", play.csv(["2024-03-02,3,10002,5"]))

    assert {row["id"]: row["zip"] for row in play.published()} == {1: "00501", 2: "10001", 3: "10002"}


def test_leading_zeros_are_not_dropped_to_fit_a_type_that_wap_guessed(embedded):
    embedded.contract(columns=None)
    embedded.wap("run", "orders", embedded.csv(["2024-03-01,1,10001,5"]))

    result = embedded.wap("run", "orders", embedded.csv(["2024-03-02,002,00501,5"]))

    assert (result.checks["cast"]["column"], "such as '002'" in result.checks["cast"]["message"]) == ("id", True)
    assert embedded.ids() == {D1: [1]}
    assert embedded.wap("run", "orders", embedded.csv(["2024-03-02,2,00501,5"])).status == 0
    assert sorted(row["zip"] for row in embedded.published()) == ["00501", "10001"]  # a code by its name

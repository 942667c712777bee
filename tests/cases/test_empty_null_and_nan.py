import math

import pyarrow as pa
import pyarrow.parquet as pq

from tests.playground import D1, orders


def test_null_fails_a_rule_and_a_key(play):
    play.contract(key=["id"], rules={"positive": "amount > 0"})

    result = play.wap("run", "orders", play.csv(["2024-03-01,1,a,5", "2024-03-01,2,a,", "2024-03-01,,a,5"]))

    assert (result.status, play.published()) == (1, [])
    rule, key = result.checks["positive"], result.checks["key"]
    assert (rule["unexpected"], key["unexpected"]) == (1, 1)
    assert [(s["row"]["id"], s["row"]["amount"]) for s in rule["sample"] + key["sample"]] == [(2, None), (None, "5.00")]
    rows = play.wap("rows", "orders", result.json["batch"]).json
    assert [(row["checks"], row["row"]["id"]) for row in rows] == [(["positive"], 2), (["key"], None)]


def test_with_no_rows_to_judge_a_row_check_passes_and_a_mean_fails(play):
    nowhere = {"row_condition": 'col("zip")=="none"', "condition_parser": "great_expectations"}
    play.contract(suites=["orders"])
    play.suite(
        ("expect_column_values_to_not_be_null", {"column": "amount", **nowhere}),
        ("expect_column_mean_to_be_between", {"column": "amount", "min_value": 0, **nowhere}),
    )

    result = play.wap("run", "orders", play.csv(orders({D1: [1]})))

    assert result.checks["expect_column_values_to_not_be_null"]["status"] == "pass"
    assert result.checks["expect_column_mean_to_be_between"]["status"] == "fail"
    assert (result.status, play.published()) == (1, [])


def test_a_declared_partition_with_no_rows_is_held_and_replaces_nothing(play):
    play.contract(key=["id"], rules={"positive": "amount > 0"})
    first = play.send(orders({D1: [1]}))

    result = play.wap("run", "orders", play.csv([]), "--partition", "day=2024-03-01")
    empty_frame = play.send(orders({}), partition={"day": D1})

    for report in (result.json, empty_frame):
        assert [(p["rows"], p["verdict"], p["published"]) for p in report["partitions"]] == [(0, "fail", False)]
    assert result.status == 1
    assert play.ids() == {D1: [1]}
    assert play.signals()["2024-03-01"]["batch"] == first["batch"]


def test_a_source_with_no_rows_and_no_declared_partition_is_refused(embedded):
    result = embedded.wap("run", "orders", embedded.csv([]))
    assert result.status == 2
    assert "no rows" in result.err


def nan_source(play):
    path = play.root / "nan.parquet"
    pq.write_table(pa.table({"day": [D1] * 3, "id": [1, 2, 3], "amount": [2, math.nan, 7]}), path)
    return path


def test_file_statistics_do_not_hide_nan_from_a_rule(play):
    play.contract(columns={"amount": "double"}, rules={"cap": "amount <= 10", "positive": "amount > 0"})

    result = play.wap("run", "orders", nan_source(play))

    assert (result.checks["cap"]["unexpected"], result.checks["positive"]["status"]) == (1, "pass")
    assert [sample["row"]["amount"] for sample in result.checks["cap"]["sample"]] == ["NaN"]
    amount = play.profiles()[0]["columns"]["amount"]
    assert [amount[stat] for stat in ("nulls", "min", "p50", "max", "unbounded")] == [0, 2, 2, 7, 0.333333]


def test_quarantine_takes_exactly_the_nan_row(play):
    cap = {"check": "amount <= 10", "on_fail": "quarantine", "mostly": 0.5}
    play.contract(columns={"amount": "double"}, rules={"cap": cap})

    result = play.wap("run", "orders", nan_source(play))

    assert play.ids() == {D1: [1, 3]}
    assert [row["row"]["id"] for row in play.wap("rows", "orders", result.json["batch"]).json] == [2]


def test_a_published_nan_is_not_hidden_from_a_reader_by_the_tables_statistics(spark):
    spark.contract(columns={"amount": "double"})
    spark.wap("run", "orders", nan_source(spark))
    spark.session.conf.set("spark.sql.parquet.filterPushdown", "false")
    try:
        above = spark.session.read.format("delta").load(str(spark.location())).where("amount > 10").collect()
    finally:
        spark.session.conf.unset("spark.sql.parquet.filterPushdown")
    assert [row.id for row in above] == [2]

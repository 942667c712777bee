"""Where suites are found, their severities, and the files of 0.18."""

import json
import subprocess
import sys

import pytest

from tests.playground import D1, D2, checks_of, orders

POSITIVE = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "id", "min_value": 1}}


def statuses(report):
    (partition,) = report["partitions"]
    return [check["status"] for check in partition["checks"] if check["check"].startswith("expect_")]


@pytest.mark.parametrize(
    ("stated", "verdict"),
    [
        ({}, "fail"),
        ({"severity": "critical"}, "fail"),
        ({"severity": "warning"}, "warn"),
        ({"severity": "info"}, "warn"),
        ({"kwargs": {**POSITIVE["kwargs"], "severity": "WARNING"}}, "warn"),
    ],
)
def test_only_a_critical_expectation_holds_a_partition(embedded, stated, verdict):
    embedded.contract(suites=["orders"])
    embedded.suite({**POSITIVE, **stated})

    report = embedded.send(orders({D1: [0], D2: [1]}))

    assert [partition["verdict"] for partition in report["partitions"]] == [verdict, "pass"]
    assert (D1 in embedded.ids()) == (verdict == "warn")


def test_an_expectation_that_cannot_run_holds_whatever_its_severity(embedded):
    embedded.contract(suites=["orders"])
    embedded.suite({"type": "expect_column_values_to_be_unique", "kwargs": {"column": "lost"}, "severity": "info"})

    assert statuses(embedded.send(orders({D1: [1]}))) == ["error"]
    assert embedded.published() == []


def test_an_unknown_severity_is_named(embedded):
    embedded.contract(suites=["orders"])
    embedded.suite({**POSITIVE, "severity": "minor"})

    result = embedded.wap("validate")

    assert result.status == 2
    assert "the severity minor is unknown" in result.err


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("orders", "gx/expectations/orders.json"),
        ("orders", "great_expectations/expectations/orders.json"),
        ("sales.orders.daily", "gx/expectations/sales/orders/daily.json"),
        ("sales.orders", "expectations/sales/orders.json"),
        ("sales.orders", "expectations/sales.orders.json"),
    ],
)
def test_a_suite_is_found_where_great_expectations_saves_it(embedded, name, path):
    embedded.contract(suites=[name])
    embedded.file(path, json.dumps({"name": name, "expectations": [POSITIVE]}))

    assert statuses(embedded.send(orders({D1: [0]}))) == ["fail"]


def write_old_suite(play, *expectations, **more):
    saved = [{"expectation_type": type_, "kwargs": kwargs, "meta": {}} for type_, kwargs in expectations]
    suite = {"data_asset_type": None, "expectation_suite_name": "orders", "ge_cloud_id": None, "expectations": saved}
    play.contract(suites=["orders"])
    play.file("gx/expectations/orders.json", json.dumps({**suite, **more}))


OFF = {"parse_strings_as_datetimes": False, "allow_cross_type_comparisons": None, "auto": False, "mostly": None}
SHOWN = {"result_format": "BASIC", "include_config": True, "catch_exceptions": None, "profiler_config": None}


@pytest.mark.parametrize(
    ("type_", "kwargs", "unexpected"),
    [
        ("expect_column_values_to_be_between", {"column": "id", "min_value": None, "max_value": 4, **OFF, **SHOWN}, 2),
        ("expect_column_values_to_be_between", {"column": "id", "max_value": {"$PARAMETER": "top"}}, 1),
        (
            "expect_column_values_to_be_between",
            {"column": "day", "min_value": "March 2 2024", "parse_strings_as_datetimes": True},
            3,
        ),
        (
            "expect_column_values_to_be_null",
            {"column": "id", "row_condition": 'col("id")>4', "condition_parser": "great_expectations__experimental__"},
            2,
        ),
        ("expect_column_pair_values_A_to_be_greater_than_B", {"column_A": "id", "column_B": "amount"}, 2),
        (
            "expect_column_pair_values_to_be_equal",
            {"column_A": "id", "column_B": "amount", "ignore_row_if": "never"},
            2,
        ),
        ("expect_multicolumn_values_to_be_unique", {"column_list": ["id", "amount"]}, 1),
        ("expect_column_value_z_scores_to_be_less_than", {"column": "id", "threshold": 0.5}, 2),
    ],
)
def test_a_suite_from_0_18_runs_as_it_is(embedded, type_, kwargs, unexpected):
    write_old_suite(embedded, (type_, kwargs), evaluation_parameters={"top": 5})

    (partition,) = embedded.send(orders({D1: [1, 5, 9]}))["partitions"]

    (check,) = (check for name, check in checks_of(partition).items() if name.startswith("expect_"))
    assert (check["status"], check["unexpected"]) == ("fail", unexpected)


@pytest.mark.parametrize(
    ("switched_on", "named"),
    [
        ({"allow_cross_type_comparisons": True}, "takes no argument allow_cross_type_comparisons"),
        ({"parse_strings_as_datetimes": True}, "zip is a string, and this check needs a date or a timestamp"),
    ],
)
def test_a_retired_argument_that_would_change_the_meaning_is_named(embedded, switched_on, named):
    write_old_suite(embedded, ("expect_column_values_to_be_increasing", {"column": "zip", **switched_on}))

    result = embedded.wap("validate")

    assert result.status == 2
    assert named in result.err


@pytest.mark.parametrize("condition", [{"type": "sometimes"}, {"type": "and"}, "id.between(1, 2) & (id > 0)", 7])
def test_a_condition_that_cannot_be_read_is_named(embedded, condition):
    embedded.contract(suites=["orders"])
    embedded.suite(("expect_column_values_to_be_unique", {"column": "id", "row_condition": condition}))

    result = embedded.wap("validate")

    assert result.status == 2
    assert "its row_condition cannot be read" in result.err


def test_a_suite_that_compiles_does_not_import_great_expectations(embedded):
    embedded.contract(suites=["orders"])
    embedded.suite(POSITIVE)
    job = (
        "import sys, wap; report = wap.open(sys.argv[1]).table('orders').run(sys.argv[2]); "
        "print(report.partitions[0].checks[-1].check, 'great_expectations' in sys.modules)"
    )

    call = [sys.executable, "-c", job, embedded.root, embedded.csv(orders({D1: [1]}))]

    assert subprocess.run(call, capture_output=True, text=True, check=True).stdout == f"{POSITIVE['type']} False\n"

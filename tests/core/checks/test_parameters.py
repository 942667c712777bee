import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from tests.playground import D1, D2, checks_of, orders

BETWEEN = "expect_column_values_to_be_between"


def write_suite(play, expression, saved=None):
    expectation = {"type": BETWEEN, "kwargs": {"column": "id", "max_value": {"$PARAMETER": expression}}}
    play.file("expectations/orders.json", json.dumps({"expectations": [expectation], "suite_parameters": saved}))


@pytest.mark.parametrize(
    ("in_contract", "options", "unexpected"),
    [(None, [], 3), ({"top": 2}, [], 2), ({"top": 2}, ["--parameter", "top=3"], 1)],
)
def test_the_command_overrides_the_contract_which_overrides_the_suite(embedded, in_contract, options, unexpected):
    embedded.contract(suites=["orders"], parameters=in_contract)
    write_suite(embedded, "top * 10", {"top": 1})

    result = embedded.wap("run", "orders", embedded.csv(orders({D1: [10, 20, 30, 40]})), *options)

    assert result.checks[BETWEEN]["unexpected"] == unexpected


@pytest.mark.parametrize(
    ("expression", "named"),
    [("top", "--parameter top=VALUE"), ("1 / 0", "cannot be worked out"), ("open(1)", "cannot be worked out")],
)
def test_a_parameter_with_no_value_stops_the_run(embedded, expression, named):
    embedded.contract(suites=["orders"])
    write_suite(embedded, expression)

    result = embedded.wap("run", "orders", embedded.csv(orders({D1: [1]})))

    assert (result.status, embedded.staged_batches()) == (2, [])
    assert named in result.err


def test_failing_rows_are_found_with_the_parameters_of_their_audit(embedded):
    embedded.contract(suites=["orders"])
    write_suite(embedded, "top", {"top": 0})
    batch = embedded.send(orders({D1: [1, 2, 3]}), parameters={"top": 2})["batch"]

    assert [found["row"]["id"] for found in embedded.wap("rows", "orders", batch).json] == [3]


def test_now_is_one_moment_for_a_whole_audit_and_for_its_rows(embedded):
    embedded.contract(suites=["orders"], columns=None)
    embedded.suite(
        (BETWEEN, {"column": "at", "max_value": {"$PARAMETER": "now()"}}),
        ("expect_column_max_to_be_between", {"column": "at", "max_value": {"$PARAMETER": "now()"}}),
    )
    # One row every 20 ms, so that a clock that went on would find fewer of them in the future.
    before = datetime.now(UTC)
    moments = [before + timedelta(milliseconds=20 * i) for i in range(6000)]

    report = embedded.send(pa.table({"day": [D1] * 6000 + [D2] * 6000, "at": moments * 2}))

    first, second = map(checks_of, report["partitions"])
    future = first[BETWEEN]["unexpected"]
    assert moments[-future - 1] <= datetime.now(UTC)
    assert 0 < future == second[BETWEEN]["unexpected"]
    bound = first["expect_column_max_to_be_between"]["message"].partition("expected ")[2]
    assert f"at is not {bound} in" in first[BETWEEN]["message"]
    assert len(embedded.table().rows(report["batch"]).read_all()) == 2 * future

"""A check that could not run is never a pass."""

import pytest

from tests.playground import D1, D2, D3, checks_of, orders

GOOD = ("expect_column_values_to_not_be_null", {"column": "id"})


@pytest.mark.parametrize(
    ("broken", "named"),
    [
        (("expect_column_values_to_not_be_nul", {"column": "id"}), "Did you mean expect_column_values_to_not_be_null"),
        (("expect_column_values_to_be_in_set", {"column": "zip"}), "it has no value_set"),
        (("expect_column_values_to_be_in_set", {"column": "zip", "value_set": None}), "it has no value_set"),
        (("expect_column_values_to_be_between", {"column": "id"}), "neither min_value nor max_value"),
        (("expect_column_values_to_be_between", {"column": "id", "min_valu": 1}), "Did you mean min_value"),
        (("expect_column_values_to_be_unique", {"column": "id", "mostly": 95}), "mostly must be a share"),
    ],
)
def test_a_broken_expectation_is_named_and_nothing_is_published(play, broken, named):
    play.contract(suites=["orders"])
    play.suite(GOOD, broken)

    result = play.wap("run", "orders", play.csv(orders({D1: [1]})))

    assert result.status == 2
    assert f"orders.json, expectation 2 ({broken[0]})" in result.err
    assert named in result.err
    assert (play.published(), play.staged_batches()) == ([], [])


def test_a_check_that_cannot_run_errors_alone(play):
    rules = {"lost": "price > 0", "not_a_condition": "id", "mistyped": "day > amount", "positive": "amount > 0"}
    play.contract(rules={**rules, "warns": {"check": "cost > 0", "on_fail": "warn"}}, suites=["orders"])
    play.suite(GOOD)

    result = play.wap("run", "orders", play.csv(orders({D1: [1]})))

    statuses = {name: check["status"] for name, check in result.checks.items()}
    assert [name for name in statuses if statuses[name] != "pass"] == ["warns", "mistyped", "not_a_condition", "lost"]
    assert set(statuses.values()) == {"error", "pass"}
    assert {"positive", GOOD[0]} <= statuses.keys()
    assert "no column price" in result.checks["lost"]["message"]
    assert (result.status, play.published()) == (1, [])


def test_a_value_that_makes_a_rule_raise_holds_only_its_own_partition(play):
    play.contract(
        rules={"ratio": "10 / id > 1", "guarded": "id = 0 OR 10 / id > 0", "parses": "int(if(id = 0, 'x', '1')) = 1"}
    )

    report = play.send(orders({D1: [1], D2: [0], D3: [20]}))

    assert [checks_of(p)["ratio"]["status"] for p in report["partitions"]] == ["pass", "error", "fail"]
    assert [checks_of(p)["parses"]["status"] for p in report["partitions"]] == ["pass", "error", "pass"]
    assert [checks_of(p)["guarded"]["status"] for p in report["partitions"]] == ["pass"] * 3
    assert play.ids() == {D1: [1]}


@pytest.mark.parametrize(("content", "named"), [(None, "no orders.json"), ("", "is empty"), ("{}", '"expectations"')])
def test_a_suite_that_is_missing_or_blank_stops_the_run(play, content, named):
    play.contract(suites=["orders"])
    if content is not None:
        play.file("expectations/orders.json", content)

    result = play.wap("run", "orders", play.csv(orders({D1: [1]})))

    assert result.status == 2
    assert named in result.err
    assert not (play.root / "warehouse").exists()


def test_a_suite_with_no_expectations_is_called_out(play):
    play.contract(suites=["orders"])
    play.suite()
    source = play.csv(orders({D1: [1]}))

    assert play.wap("run", "orders", source).checks["suite"]["status"] == "warn"
    assert "has no expectations" in play.wap("run", "orders", source, as_json=False).out

"""A partition's figures are compared with those of another table's signalled rows."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest

import wap
from tests.playground import D1, D2, D3, checks_of, orders

REVENUE = {"with": "orders", "this": "sum(total)", "that": "sum(amount)"}
FIGURES = "sum(total) is 25.00 and sum(amount) of orders is 30.00, a difference of -5.00"


def gold(play, reconcile=None, **contract):
    columns = {"day": "date", "zip": "string", "total": "decimal(12,2)"}
    play.contract(
        "totals", columns=columns, reconcile={"revenue": REVENUE} if reconcile is None else reconcile, **contract
    )


def totals(*lines):
    days, zips, values = zip(*lines, strict=True) if lines else ((), (), ())
    columns = {"day": days, "zip": zips, "total": [Decimal(value) for value in values]}
    return pa.table(columns, pa.schema({"day": pa.date32(), "zip": pa.string(), "total": pa.decimal128(12, 2)}))


def results(report, name="revenue"):
    return [checks_of(partition)[name] for partition in report["partitions"]]


def test_each_partition_and_group_is_compared_with_its_own(play):
    play.table().run(orders({D1: [1, 2], D2: [3, 4]}, amount=15))
    gold(play, {"revenue": REVENUE, "by_zip": {**REVENUE, "by": ["zip"], "on_fail": "warn"}})

    report = play.send(totals((D1, "10001", 25), (D2, "10001", 20), (D2, None, 10), (D3, "10001", 1)), "totals")

    short, right, alone = results(report)
    assert (short["kind"], short["status"], short["message"]) == ("reconcile", "fail", FIGURES)
    assert short["observed"] == {"this": "25.00", "that": "30.00", "difference": "-5.00"}
    assert (right["status"], alone["status"]) == ("pass", "fail")
    assert "orders has no signalled rows" in alone["message"]
    assert results(report, "by_zip")[1]["message"] == (
        "it differs in 2 of 2 groups: "
        "for zip null, sum(total) is 10.00 and orders has no signalled rows, a difference of 10.00; "
        "for zip '10001', sum(total) is 20.00 and sum(amount) of orders is 30.00, a difference of -10.00"
    )
    assert list(play.signals("totals")) == [str(D2)]


def test_a_failure_shows_its_figures_wherever_it_is_told(embedded):
    embedded.send(orders({D1: [1, 2]}, amount=15))
    gold(embedded, rules={"large": "total > 100"})

    printed = embedded.wap("run", "totals", embedded.csv(totals((D1, "1", 25))), as_json=False)

    assert printed.status == 1 and FIGURES in printed.out
    assert FIGURES in embedded.wap("explain", "totals", as_json=False).out


def test_a_tolerance_is_a_difference_or_a_percentage_and_floats_get_room_for_rounding(embedded):
    embedded.send(orders({D1: [1, 2]}, amount=100))
    tolerances = {"a": 0.5, "b": 0.49, "c": "0.25%", "d": "0.24%"}
    floats = {"with": "orders", "this": "sum(x) * 2000 / 3", "that": "sum(amount)"}
    stated = {name: {**REVENUE, "tolerance": each} for name, each in tolerances.items()}
    gold(embedded, stated | {"e": {**floats, "this": "sum(x) / 0.3 * 200"}, "f": {**floats, "this": "sum(nan)"}})
    sent = totals((D1, "1", "200.5"), (D1, "2", 0)).append_column("x", [[0.1, 0.2]])

    report = embedded.send(sent.append_column("nan", [[float("nan"), 1.0]]), "totals")

    assert "".join(name for name in "abcdef" if results(report, name)[0]["status"] == "pass") == "ace"


def test_rows_with_no_signal_do_not_count_and_an_empty_partition_is_compared_too(embedded):
    embedded.contract(allow_empty=True)
    embedded.send(orders({D1: [1]}))
    embedded.send(orders({}), partition={"day": D2})
    gold(embedded, allow_empty=True)

    report = embedded.send(totals(), "totals", partition={"day": [D1, D2, D3]})

    assert [each["status"] for each in results(report)] == ["fail", "pass", "error"]
    assert "orders has no signal for this partition" in results(report)[2]["message"]


def test_a_replacement_cannot_empty_a_partition_that_the_other_table_has_rows_for(embedded):
    embedded.send(pa.concat_tables([orders({D1: [1]}), orders({D1: [2]}).set_column(2, "zip", [["2"]])]))
    gold(embedded, partition_by=["day", "zip"], replace_by=["day"])
    embedded.send(totals((D1, "10001", 5), (D1, "2", 5)), "totals")

    report = embedded.send(totals((D1, "10001", 5)), "totals")

    assert [each["status"] for each in results(report)] == ["fail", "pass"]
    assert len(embedded.published("totals")) == 2


def test_it_is_audited_again_once_the_other_table_has_changed(embedded):
    embedded.send(orders({D1: [1]}, amount=25))
    gold(embedded)
    batch = embedded.table("totals").write(totals((D1, "1", 25)))
    assert embedded.table("totals").audit(batch).passed
    embedded.send(orders({D1: [2]}), mode="append")

    assert embedded.wap("publish", "totals", batch).checks["revenue"]["message"] == FIGURES

    embedded.table().rollback(partition={"day": D1})
    assert embedded.table("totals").audit(batch).passed


@pytest.mark.parametrize(("total", "published"), [(25, 0), (30, 1)])
def test_in_a_group_it_reads_the_rows_that_are_published_with_it(embedded, total, published):
    gold(embedded, partition_by=[])
    sent = {"totals": totals((D1, "1", total)), "orders": orders({D1: [1], D2: [2]}, amount=15)}

    wap.open(embedded.root).publish_group({name: embedded.table(name).write(rows) for name, rows in sent.items()})

    assert (len(embedded.published("totals")), len(embedded.published())) == (published, 2 * published)


def test_appended_rows_are_compared_with_those_beneath_them(embedded):
    embedded.send(orders({D1: [1]}, amount=25))
    gold(embedded, mode="append")
    embedded.send(totals((D1, "1", 25)), "totals")
    embedded.send(orders({D1: [2]}), mode="append")

    assert results(embedded.send(totals((D1, "2", 5)), "totals"))[0]["observed"]["this"] == "30.00"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"with": "order"}, "has no contract"),
        ({"with": "totals"}, "with itself"),
        ({"this": "total"}, "must be an aggregate"),
        ({"that": "sum(amount) + id"}, "id is of one row"),
        ({"that": "sum((SELECT 1))"}, "no query"),
        ({"that": "sum(ln(amount))"}, "embedded"),
        ({"tolerance": -1}, "such as 0.01"),
        ({"by": ["id"]}, "Give them one type"),
    ],
)
def test_validate_refuses_a_faulty_entry(embedded, entry, words):
    embedded.contract("totals", columns={"day": "date", "id": "string"}, reconcile={"revenue": REVENUE | entry})

    result = embedded.wap("validate", "totals", as_json=False)

    assert result.status == 2 and words in " ".join((result.out + result.err).split())


def query(sql):
    return "unexpected_rows_expectation", {"unexpected_rows_query": sql}


BOTH_SUMS = (
    "SELECT * FROM (SELECT sum(total) AS gold FROM {batch}) CROSS JOIN (SELECT sum(amount) AS silver FROM orders) "
    "WHERE gold <> silver"
)


def test_a_query_of_a_suite_shows_what_it_finds(play):
    play.table().run(orders({D1: [1, 2]}, amount=15))
    play.suite(query(BOTH_SUMS))
    gold(play, {}, suites=["orders"])

    (found,) = results(play.send(totals((D1, "1", 25)), "totals"), "unexpected_rows_expectation")

    assert (found["message"], found["observed"]) == ("the query finds 1 unexpected row: gold=25.00, silver=30.00", 1)
    assert "gold=25.00, silver=30.00" in play.wap("explain", "totals", as_json=False).out


def test_no_figure_or_group_of_a_sensitive_column_is_shown(embedded):
    embedded.contract(sensitive=["amount", "zip"])
    embedded.send(orders({D1: [1]}, amount=987_654))
    embedded.suite(query(BOTH_SUMS))
    gold(embedded, {"revenue": {**REVENUE, "by": ["zip"]}}, suites=["orders"])

    report = embedded.send(totals((D1, "10001", 25)), "totals")

    assert results(report)[0]["observed"] == {
        "by": {"zip": "[sensitive]"},
        "this": "25.00",
        "that": "[sensitive]",
        "difference": "[sensitive]",
    }
    assert "987654" not in json.dumps(report) and "987629" not in json.dumps(report)

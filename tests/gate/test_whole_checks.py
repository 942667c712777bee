"""Aggregates in rules, freshness, empty partitions and checks that are Python functions."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from tests.playground import D1, D2, D3, checks_of, orders

CHECKS = """
import pyarrow.compute as pc
import wap

@wap.check
def two_rows(rows):
    print("looking")
    return len(rows) == 2, f"it has {len(rows)} of {rows.schema.field('amount').type}"

@wap.check(columns=["id"], on_fail="warn")
def small_ids(rows):
    return pc.less(rows["id"], 2 * rows.num_columns)
"""


def statuses(report, name):
    return [checks_of(partition)[name]["status"] for partition in report["partitions"]]


def refusal(play):
    result = play.wap("validate", "orders", as_json=False)
    assert result.status == 2
    return " ".join((result.out + result.err).split())


def test_each_partition_is_judged_as_a_whole(play):
    rules = {
        "total": "sum(amount) > 5",
        "varied": "count(DISTINCT id) = count(*) AND median(id) < 3",
        "filtered": "sum(amount) FILTER (WHERE id > 2) > 0",
        "ratio": "count(*) / (max(id) - 3) < 9",
    }
    play.file("checks/orders.py", CHECKS)
    play.contract(rules=rules, freshness={"at": "2h"}, checks=["checks/orders.py"])
    times = [datetime.now(UTC) - timedelta(hours=hours) for hours in (1, 50, 3)]

    report = play.send(orders({D1: [1, 2], D2: [3]}).append_column("at", [times]))

    assert {name: statuses(report, name) for name in (*rules, "freshness", "two_rows", "small_ids")} == {
        "total": ["pass", "fail"],
        "varied": ["pass", "fail"],
        "filtered": ["fail", "pass"],
        "ratio": ["pass", "error"],
        "freshness": ["pass", "fail"],
        "two_rows": ["pass", "fail"],
        "small_ids": ["warn", "warn"],
    }
    found = checks_of(report["partitions"][1])
    assert found["total"]["message"] == "(sum(amount) > 5) does not hold: sum(amount) is 5.00"
    assert found["freshness"]["message"].endswith("which is 3 hours old; the limit is 2 hours")
    assert found["two_rows"]["message"] == "the function fails the rows: it has 1 of decimal128(10, 2)"
    assert (found["small_ids"]["kind"], found["small_ids"]["unexpected"]) == ("python", 1)


def test_an_append_is_judged_with_the_rows_beneath_it(embedded):
    embedded.file("checks.py", CHECKS)
    embedded.contract(mode="append", rules={"total": "sum(amount) < 20"}, checks=["checks.py"])
    embedded.send(orders({D1: [1, 2]}))

    result = embedded.wap("run", "orders", embedded.csv(orders({D1: [3, 4]})))

    assert result.checks["total"]["observed"] == {"sum(amount)": "20.00"}
    assert "it has 4" in result.checks["two_rows"]["message"]


@pytest.mark.parametrize(
    ("contract", "words"),
    [
        ({"rules": {"r": "amount > avg(amount)"}}, "amount is of one row"),
        ({"rules": {"r": "sum(amount) OVER () > 0"}}, "window"),
        ({"rules": {"r": "sum(max(amount)) > 0"}}, "inside another"),
        ({"rules": {"r": {"check": "sum(amount) > 0", "on_fail": "quarantine"}}}, "the whole partition"),
        ({"freshness": {"id": "2h"}}, "needs a date or a timestamp"),
        ({"freshness": {"day": "soon"}}, "such as 90m"),
        ({"checks": ["lost.py"]}, "no such Python file"),
    ],
)
def test_validate_refuses_a_faulty_statement(embedded, contract, words):
    embedded.contract(**contract)
    assert words in refusal(embedded)


def test_a_day_lasts_to_its_end_and_a_time_with_no_zone_is_local(embedded):
    now = datetime.now(UTC)
    freshness = {"on": "1m", "local": "2h", "never": {"within": "1d", "on_fail": "warn"}}
    embedded.contract(freshness=freshness, timezone="Asia/Tokyo")
    columns = {"on": [(now + timedelta(hours=9)).date()], "local": [now.replace(tzinfo=None)]}
    columns["never"] = pa.nulls(1, pa.date32())

    (partition,) = embedded.send(pa.table({**orders({D1: [1]}).to_pydict(), **columns}))["partitions"]

    found = {each["column"]: each["status"] for each in partition["checks"] if each["kind"] == "freshness"}
    assert found == {"on": "pass", "local": "fail", "never": "warn"}


def test_a_declared_partition_may_be_empty_where_the_contract_allows_it(embedded):
    embedded.file("checks.py", CHECKS)
    stated = {"rules": {"total": "sum(amount) > 0"}, "freshness": {"day": "9999d"}, "checks": ["checks.py"]}
    run = ("run", "orders", embedded.csv([]), "--partition", f"day={D1}")
    embedded.contract(**stated)
    assert embedded.wap(*run).checks["row_count"]["status"] == "fail"

    embedded.contract(allow_empty=True, anomalies=True, **stated)

    assert embedded.wap(*run).verdicts == ["pass"]
    assert embedded.signals()[str(D1)]["rows"] == len(embedded.table().read(day=D1)) == 0


def test_a_table_with_no_partitions_may_be_emptied_and_rolled_back(embedded):
    embedded.contract(allow_empty=True, partition_by=[], columns={"id": "bigint"})
    assert "its type in a new table" in embedded.wap("run", "orders", embedded.csv([])).checks["row_count"]["message"]
    embedded.send(orders({D3: [1]}))

    assert (embedded.wap("run", "orders", embedded.csv([])).status, embedded.ids()) == (0, {})
    embedded.table().rollback()
    assert embedded.ids() == {D3: [1]}


def test_a_function_that_raises_or_gives_no_verdict_is_an_error(embedded):
    bodies = ["1 / 0", "assert not rows", "raise SystemExit(0)", "pass", "return 1", "return 'ok'", "return [True]"]
    bodies += ["return rows", "return (True for _ in ())", "return None, 'fine'"]
    functions = (f"@wap.check(on_fail='warn')\ndef f{i}(rows):\n    {body}\n" for i, body in enumerate(bodies))
    embedded.file("checks.py", "import wap\n" + "".join(functions))
    embedded.contract(checks=["checks.py"])

    found = embedded.wap("run", "orders", embedded.csv(orders({D1: [1, 2]}))).checks

    assert [found[f"f{i}"]["status"] for i in range(len(bodies))] == ["error"] * len(bodies)
    assert found["f0"]["message"] == "ZeroDivisionError at line 4 of checks.py: division by zero"
    assert embedded.ids() == {}


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def f(rows): return True", "it has no check"),
        ("def f(:", "SyntaxError"),
        ("import nowhere", "ModuleNotFoundError at line 1"),
        (CHECKS + CHECKS, "defines two_rows twice"),
    ],
)
def test_validate_refuses_a_file_whose_checks_would_not_run(embedded, code, words):
    embedded.file("checks.py", code)
    embedded.contract(checks=["checks.py"])
    assert words in refusal(embedded)


def test_a_change_to_the_code_audits_the_batch_again(embedded):
    embedded.file("checks.py", CHECKS)
    embedded.contract(checks=["checks.py"])
    table = embedded.table()
    batch = table.write(orders({D1: [1, 2]}))
    assert table.audit(batch).passed

    embedded.file("checks.py", CHECKS.replace("== 2", "== 3"))

    assert (embedded.wap("publish", "orders", batch).status, embedded.ids()) == (1, {})


def test_no_check_of_a_whole_partition_shows_a_sensitive_value(embedded):
    bodies = {"says": "return False, str(rows['zip'][0])", "raises": "raise KeyError(rows['zip'][0])"}
    functions = (f"@wap.check\ndef {name}(rows):\n    {body}\n" for name, body in bodies.items())
    embedded.file("checks.py", "import wap\n" + "".join(functions))
    rules = {"last": "max(zip) < '0' AND count(zip) > 0"}
    embedded.contract(checks=["checks.py"], rules=rules, freshness={"at": "1h"}, sensitive=["zip", "at"])

    report = embedded.send(orders({D1: [1]}).append_column("at", [[datetime(1987, 6, 5)]]))

    assert checks_of(report["partitions"][0])["last"]["observed"] == {"max(zip)": "[sensitive]", "count(zip)": 1}
    assert "10001" not in str(report) and "1987-" not in str(report)


def test_marking_a_check_loads_nothing_heavy():
    code = "import sys, wap; wap.check(lambda rows: True); print({'pyarrow', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

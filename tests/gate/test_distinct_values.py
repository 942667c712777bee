"""What a column's distinct values prove is what a scan of its rows gives."""

import pyarrow as pa

from tests.playground import D1, D2
from wap.gate.audit import distinct_values, measure

RULES = {
    "holds": "code RLIKE '^[a-z]+$'",
    "fails_once": "code <> 'odd'",
    "fails_on_null": "length(city) = 4",
    "takes_null": "city IS NULL OR city IN ('Oslo', 'Rome')",
    "has_two_columns": "code <> city OR city IS NULL",
    "has_a_fault": "CAST(zip AS INT) > 0",
    "has_many_values": "length(name) > 3",
}


def test_checks_of_distinct_values_give_the_results_of_a_scan(embedded, monkeypatch):
    rows = pa.table(
        {
            "day": [D1] * 300 + [D2] * 300,
            "code": ["a", "b"] * 299 + ["a", "odd"],
            "city": [None] + ["Oslo"] * 598 + ["Rome"],
            "zip": ["1"] * 599 + ["x"],
            "name": [f"name {number}" for number in range(600)],
        }
    )
    proved, real, reports = {}, measure.from_distinct_values, []
    monkeypatch.setattr(measure, "from_distinct_values", lambda *given: proved.update(real(*given)) or real(*given))
    monkeypatch.setattr(distinct_values, "_ROWS_PER_FILE", 0)
    for table, fewest_rows in (("scan", 601), ("distinct", 600)):
        assert not proved
        monkeypatch.setattr(distinct_values, "_ROWS_PER_QUERY", fewest_rows)
        embedded.contract(table, columns=None, rules=RULES)
        reports.append(embedded.send(rows, table)["partitions"])

    assert reports[0] == reports[1]
    held = [{check["check"] for check in each["checks"] if check["status"] in ("fail", "error")} for each in reports[1]]
    assert held == [{"fails_on_null"}, {"fails_once", "has_a_fault"}]
    proved_rules = {name for name in RULES for metric in proved if RULES[name] in metric.sql}
    assert proved_rules == {"holds", "takes_null"}

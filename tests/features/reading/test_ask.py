from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest

import wap
from tests.playground import D1, D2, D3, Playground, orders

D4, D5, D6 = (date(2024, 3, day) for day in (4, 5, 6))
SALES = [  # day, id, customer, amount, paid, note, pin
    (D1, 1, 1, 10.0, 10.0, "a", "7319"),
    (D1, 2, 2, 20.0, 20.0, "b", "7320"),
    (D2, 1, 1, 10.0, 10.0, "a", "7321"),
    (D2, 2, 1, None, 5.0, "N/A", None),
    (D2, 3, 9, 30.0, 40.0, "c", "7322"),
    (D2, 4, None, 2000.0, 0.0, "d", "7323"),
    (D3, 1, 1, -1.0, -1.0, "held", "7324"),
    (D5, 1, 1, 10.0, 10.0, "twice", "7325"),
    (D5, 1, 1, 10.0, 10.0, "twice", "7325"),
    (D6, 1, 3, 10.0, 10.0, "a", "7326"),
]


def stocked(play):
    names = ("day", "id", "customer", "amount", "paid", "note", "pin")
    rules = {
        "positive": "amount IS NULL OR amount > 0",
        "plausible": {"check": "amount < 1000", "on_fail": "warn"},
        "not_overpaid": {"check": "paid <= amount", "on_fail": "warn"},
        "recent": {"check": "day > current_date - 7", "on_fail": "warn"},
    }
    play.contract("sales", columns=None, key=["id"], rules=rules, sensitive=["pin"])
    play.contract("customers", columns=None, partition_by=None, key=["id"])
    play.contract("weather", columns=None)
    embedded = wap.open(play.root, engine="embedded")
    embedded.table("customers").run(pa.table({"id": [1, 2, 3], "country": ["DE", "FR", None]}))
    embedded.table("weather").run(pa.table({"day": [D1, D2, D6], "rain": [1, None, 3]}))
    with pytest.raises(wap.Held) as held:
        embedded.table("sales").run(pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in SALES]))
    embedded.table("sales").override(held.value.report.batch, partition={"day": D5}, by="on-call", reason="two sales")
    return play


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return stocked(Playground(tmp_path_factory.mktemp("shop")))


def alerts(answer):
    assert not answer.notes
    return {f"{a.dimension} {a.table}.{a.column or ''}": round(a.observed, 2) for a in answer.alerts}


ON_D1, ON_D2 = "day = '2024-03-01'", "day = DATE '2024-03-02'"
AMOUNT = {"completeness sales.amount": 0.75, "accuracy sales.amount": 0.75, "consistency sales.amount": 0.75}
CUSTOMER = {"completeness sales.customer": 0.75, "consistency sales.customer": 0.75}
JOINED = "sales s JOIN customers c ON s.customer = c.id"
TOUCHED = {
    f"SELECT * FROM sales WHERE {ON_D1}": {},
    f"SELECT max(id), count(*) FROM sales WHERE {ON_D2}": {},
    f"SELECT avg(amount) FROM SALES WHERE {ON_D2};": AMOUNT,
    f"SELECT avg(amount) FROM sales WHERE {ON_D2} AND id = 1": {},
    f"SELECT note FROM sales WHERE {ON_D2}": {"interpretability sales.note": 0.75},
    f"SELECT count(*) FROM sales WHERE {ON_D2} AND amount < 15": {"completeness sales.amount": 0.75},
    f"SELECT count(*) FROM sales WHERE {ON_D2} AND amount IS NULL": {},
    f"SELECT sum(amount) FROM sales WHERE {ON_D2} AND amount IS NOT NULL AND id < 3": {},
    "SELECT count(*) FROM sales WHERE day = '2024-03-05'": {"uniqueness sales.id": 0.5},
    "SELECT max(paid) FROM sales WHERE day BETWEEN '2024-03-03' AND '2024-03-04' OR day < '2024-03-02'": {
        "completeness sales.": 0.33
    },
    f"WITH t AS (SELECT * FROM sales) SELECT max(id) FROM t WHERE {ON_D2}": {},
    f"WITH t AS (SELECT * FROM sales) SELECT amount FROM t WHERE {ON_D1} UNION ALL SELECT id FROM t WHERE {ON_D2}": {},
    f"SELECT n FROM (SELECT day, count(*) AS n, sum(amount) AS s FROM sales GROUP BY day) WHERE {ON_D2}": {},
    f"SELECT s FROM (SELECT day, sum(amount) AS s FROM sales GROUP BY 1) WHERE {ON_D2}": AMOUNT,
    f"SELECT day, sum(amount) FROM sales GROUP BY day HAVING {ON_D1}": {},
    f"SELECT id FROM sales WHERE {ON_D1} AND amount > (SELECT min(rain) FROM weather WHERE {ON_D2})": {
        "completeness weather.rain": 0
    },
    f"SELECT c.country, count(*) FROM {JOINED} WHERE {ON_D1} GROUP BY 1": {},
    f"SELECT c.country FROM {JOINED} WHERE day = '2024-03-06'": {"completeness customers.country": 0},
    f"SELECT c.country FROM {JOINED} WHERE {ON_D2}": CUSTOMER,
    f"SELECT c.country FROM customers c, sales s WHERE c.id = s.customer AND {ON_D2}": CUSTOMER,
    f"SELECT sum(paid) FROM sales JOIN weather USING (day) WHERE {ON_D1}": {},
    f"SELECT sum(paid) FROM sales FULL JOIN weather USING (day) WHERE {ON_D1}": {},
    "SELECT sum(amount) FROM sales WHERE day = (SELECT max(day) FROM sales)": {},
    f"SELECT sum(amount) FROM sales WHERE ({ON_D1} AND id = 2) OR ({ON_D2} AND id = 1)": {},
    "SELECT max(id) FROM sales WHERE day <> '2023-01-01' AND day < '2024-03-03'": {},
    f"SELECT count(*) FROM sales s JOIN weather w ON w.day = s.day AND amount < 15 WHERE s.{ON_D2}": {
        "completeness sales.amount": 0.75
    },
    f"SELECT rain FROM sales s LEFT JOIN weather w USING (day) WHERE s.{ON_D1}": {},
    f"SELECT rain FROM sales s JOIN weather w ON w.day = s.day WHERE s.{ON_D2}": {"completeness weather.rain": 0},
    f"SELECT id FROM sales s WHERE {ON_D1} AND EXISTS (SELECT * FROM customers c WHERE c.id = s.customer)": {},
}


@pytest.mark.parametrize(("sql", "expected"), TOUCHED.items())
def test_it_alerts_on_just_what_the_query_touches(shop, sql, expected):
    assert alerts(shop.table("sales").ask(sql)) == expected


def test_spark_gives_the_same_answers(spark, shop):
    stocked(spark)
    for sql in (
        f"SELECT country, round(avg(amount), 2), count(pin) FROM {JOINED} WHERE paid > 0 GROUP BY 1 ORDER BY 1",
        "WITH t AS (SELECT * FROM sales WHERE day = '2024-03-09') SELECT t.pin, t.id, t.id FROM t ORDER BY 2 DESC",
    ):
        assert spark.wap("ask", "sales", sql).json == shop.wap("ask", "sales", sql).json


def test_it_reads_no_held_row_and_tells_what_the_range_lacks(shop):
    found = shop.wap("ask", "sales", "SELECT count(*), min(amount) AS low FROM sales WHERE day <= '2024-03-07'").json

    assert found["rows"] == [{"count(*)": 9, "low": 10}]
    assert [(each["key"]["day"][-2:], each["status"]) for each in found["partitions"]] == [
        ("03", "held"),
        ("04", "missing"),
        ("05", "overridden"),
        ("07", "missing"),
    ]


def biases(shop, sql):
    found = shop.table("sales").ask(sql).alerts
    return {(a.dimension, s.column): (s.answer, s.without, s.low, s.high) for a in found for s in a.bias}


def test_bias_is_the_answer_without_the_doubtful_rows_and_its_bounds(shop):
    found = biases(shop, f"SELECT avg(amount) AS mean, stddev(amount) AS spread FROM sales WHERE {ON_D2}")

    assert found["completeness", "mean"] == (680, 680, (2040 + 10) / 4, (2040 + 2000) / 4)
    assert found["accuracy", "mean"] == (680, 20, None, None)
    assert found["completeness", "spread"][2:] == (None, None)  # filling in the extremes does not bound it
    assert biases(shop, f"SELECT count(*) AS n FROM sales WHERE {ON_D2} AND amount < 15") == {
        ("completeness", "n"): (1, 1, 1, 2)
    }
    assert biases(shop, "SELECT day, sum(paid) AS s FROM sales WHERE day = '2024-03-05' GROUP BY day") == {
        ("uniqueness", "s"): (20, 10, None, None)
    }


@pytest.mark.parametrize(
    ("options", "dimensions"),
    [
        (["--question", "completeness over 70%"], []),
        (["--question", "I need more than 90% of completeness"], ["completeness"]),
        (["--question", "Accuracy of Amount >= 0.8", "--question", "consistency of id"], ["accuracy"]),
        (["--analysis", "mining", "--question", "accuracy>0.5"], ["consistency"]),
        (["--saved", "finance"], ["completeness"]),
        (["--saved", "finance", "--question", "completeness 75%"], []),
    ],
)
def test_questions_and_the_kind_of_analysis_pick_the_alerts(shop, options, dimensions):
    shop.wap("questions", "finance", "completeness over 90%", "--analysis", "monitoring")
    found = shop.wap("ask", "sales", f"SELECT avg(amount) FROM sales WHERE {ON_D2}", *options).json

    assert [alert["dimension"] for alert in found["alerts"]] == dimensions
    assert any("consistency of id is unknown" in note for note in found["notes"]) == ("consistency of id" in options)


def test_rows_turn_stale_by_the_schedule_or_by_the_question(embedded):
    today = datetime.now(UTC).date()
    embedded.send(orders({today - timedelta(days): [1] for days in (5, 6)}))

    def timeliness(where="TRUE", **options):
        found = embedded.table().ask(f"SELECT count(*) FROM orders WHERE {where}", **options).measures
        return [each.observed for each in found if each.dimension == "timeliness"]

    assert timeliness() == []
    assert timeliness(questions="currency under 1w") == [1]
    assert 2 / 5 <= timeliness(questions="currency under 2d")[0] <= 2 / 4
    embedded.contract(schedule="daily", deadline="1d")
    assert 2 / 5 <= timeliness()[0] <= 2 / 4
    assert timeliness("day < current_date - 4") == []
    embedded.send(orders({today - timedelta(1): [1]}))
    assert timeliness() == [1]


def test_regions_fields_and_groups_past_the_limit(embedded):
    embedded.contract(partition_by=["day", "region"], columns=None)
    keys = [(D1 + timedelta(n), region) for n in range(6) for region in "ab" if (region, n > 3) != ("b", True)]
    rows = [
        {"day": day, "region": r, "g": g, "s": {"x": g or None}, "v": g % 2 or None}
        for day, r in keys
        for g in range(4)
    ]
    embedded.send(pa.Table.from_pylist(rows))
    table = embedded.table()

    assert alerts(table.ask(f"SELECT avg(s.x) FROM orders WHERE day = '{D6}'")) == {
        "completeness orders.": 0.5,
        "completeness orders.s.x": 0.75,
    }
    (alert,) = table.ask(
        f"SELECT g % 3 AS k, sum(v) FROM orders WHERE {ON_D1} GROUP BY 1 ORDER BY count(*), k DESC", limit=2
    ).alerts
    assert {shift.group["k"]: shift.without for shift in alert.bias} == {1: 2, 2: None}


def test_sensitive_values_are_masked_unless_revealed(shop):
    listed = shop.wap("ask", "sales", f"SELECT * FROM (SELECT pin AS p, id FROM sales WHERE {ON_D2}) ORDER BY id")
    whole = shop.wap("ask", "sales", "SELECT array(*) FROM (SELECT pin FROM sales)")

    assert [row["p"] for row in listed.json["rows"]] == ["[sensitive]", None, "[sensitive]", "[sensitive]"]
    assert "73" not in listed.out + whole.out + whole.err
    assert shop.wap("ask", "sales", "SELECT min(pin) AS p FROM sales", "--reveal").json["rows"] == [{"p": "7319"}]


@pytest.mark.parametrize(
    ("sql", "options", "says"),
    [
        ("DELETE FROM sales", [], "one SELECT"),
        ("SELECT 1 FROM sales; DROP TABLE sales", [], "no semicolon"),
        ("SELECT * FROM sales, read_csv('a.csv')", [], "plain names"),
        ("SELECT * FROM sales, _wap_view_0", [], "_wap_"),
        ("SELECT * FROM customers", [], "does not read sales"),
        ("SELECT * FROM sales, costumers", [], "Did you mean customers"),
        ("SELECT * FROM sales, orders", [], "orders has nothing published"),
        ("SELECT id FROM sales UNION SELECT id, country FROM customers", [], "different numbers of columns"),
        ("SELECT amuont FROM sales", [], "Did you mean amount"),
        ("SELECT id FROM sales WHERE pin LIKE '7%'", [], "pin is sensitive"),
        ("SELECT count(DISTINCT p) FROM (SELECT pin AS p FROM sales LIMIT 5)", [], "pin is sensitive"),
        ("SELECT DISTINCT * FROM sales", [], "pin is sensitive"),
        ("SELECT pin FROM sales ORDER BY pin LIMIT 1", [], "pin is sensitive"),
        ("SELECT id FROM sales WHERE note IN (SELECT pin FROM sales)", [], "pin is sensitive"),
        ("SELECT id FROM sales", ["--question", "completness"], "Did you mean completeness"),
        ("SELECT id FROM sales", ["--question", "accuracy over 90"], "up to 100%"),
        ("SELECT id FROM sales", ["--question", "accuracy of amuont"], "Did you mean amount"),
        ("SELECT id FROM sales", ["--saved", "../conf/wap"], "No questions are saved"),
        ("SELECT id FROM sales", ["--analysis", "guess"], "report, mining, monitoring"),
    ],
)
def test_a_wrong_call_is_refused(shop, sql, options, says):
    result = shop.wap("ask", "sales", sql, *options)

    assert (result.status, says in result.err) == (2, True), result.err


def test_it_changes_nothing_and_prints_its_findings(shop):
    def state():
        return {path: path.read_bytes() for path in shop.root.rglob("*") if path.is_file()}

    before = state()
    sql = "SELECT day, avg(amount) AS mean FROM sales GROUP BY 1 ORDER BY 1 DESC"
    lines = shop.wap("ask", "sales", sql, "--limit", 3, as_json=False).out.splitlines()

    assert lines[:5] == [
        "day         mean",
        "2024-03-06  10.0",
        "2024-03-05  10.0",
        "2024-03-02  680.0",
        "(only the first 3 rows)",
    ]
    assert "ALERT completeness 88.9%, sales: amount is missing in 1 of 9 rows" in lines
    assert "HELD in sales: day=2024-03-03" in lines
    assert state() == before


def test_rows_that_were_published_before_the_table_had_its_key_are_searched_for_repeats(embedded):
    embedded.contract()
    embedded.table().run(orders({D1: [1, 1]}))
    embedded.contract(key=["id"])
    embedded.table().run(orders({D2: [1, 2]}))
    measures = embedded.table().ask("SELECT count(*) FROM orders").measures
    assert "id is a repeat in 1 of 4 rows" in [each.message for each in measures]


def test_a_placeholder_is_known_in_any_case_and_between_spaces(play):
    notes = [
        "",
        "  ",
        " N/a ",
        "#N/A",
        "NULL",
        "NaN",
        "\\N",
        "?",
        "-",
        "Undefined",
        "--",
        "null\n",
        "a null",
        "NA",
        "n",
    ]
    play.contract(columns=None)
    play.table().run(pa.table({"day": [D1] * len(notes), "note": notes}))
    measures = play.table().ask("SELECT note FROM orders").measures
    assert "note is a placeholder or garbled in 10 of 15 rows" in [each.message for each in measures]

import json

import pytest

from tests.examples.checkout import Checkout
from tests.limits.shapes import nested, query, refusal
from tests.playground import D1, REPOSITORY, orders
from tests.services.process import HOST
from wap.core.sql.limits import MAX_CHAIN, MAX_CHARACTERS, MAX_MADE_SIZE, MAX_NESTING, MAX_QUERY_LEVELS, MAX_SELECTS

OWN_JVM = [pytest.mark.spark, pytest.mark.slow]
FIRST = "SELECT id FROM {batch} WHERE id = 1"


def steps(count):
    chain = ", ".join(f"s{n + 1} AS (SELECT id FROM s{n})" for n in range(count - 2))
    return f"WITH s0 AS ({FIRST}), {chain} SELECT id FROM s{count - 2}"


# Each fails the row whose id is 1, and no other.
LARGEST_RULES = {
    "brackets": nested("(@)", MAX_NESTING, "id > 1"),
    "type_names": nested("bigint(@)", MAX_NESTING, "id") + " > 1",
    "cases": nested("CASE WHEN id > 0 THEN @ END", MAX_NESTING, "id") + " > 1",
    "guards": nested("((@) OR id / 3 < 0) AND id <> 0 AND 2 / id > 0", MAX_NESTING // 2, "id > 1"),
    "sum": " + ".join(["id"] * MAX_CHAIN) + f" > {MAX_CHAIN}",
    "text": "bigint(" + " || ".join(["''"] * (MAX_CHAIN - 2) + ["id"]) + ") > 1",
    "copies": nested("nullif(@, 1)", 8, "id") + " > 0",
    "ranges": nested("(@) BETWEEN TRUE AND TRUE", 7, "id > 1"),
    "padding": f"length(lpad(zip, {MAX_MADE_SIZE}, 'x')) * id > {MAX_MADE_SIZE}",
    "alternatives": " OR ".join(f"id = {n}" for n in range(2, 502)),
    "codes": f"id IN ({', '.join(map(str, range(2, 5002)))})",
    "characters": "id > 1 AND zip <> '".ljust(MAX_CHARACTERS - 1, "x") + "'",
}
LARGEST_QUERIES = [
    nested("SELECT id FROM {batch} WHERE id IN (@)", MAX_QUERY_LEVELS - 1, FIRST),
    nested("WITH a AS (@) SELECT * FROM a", MAX_QUERY_LEVELS - 1, FIRST),
    " UNION ALL ".join([FIRST] + ["SELECT 1 WHERE FALSE"] * (MAX_SELECTS - 1)),
    steps(MAX_SELECTS),
]


@pytest.mark.parametrize("engine", ["embedded", pytest.param("spark", marks=OWN_JVM)])
def test_sql_at_each_limit_gives_the_right_answer(embedded, engine):
    """On a JVM with no options, as how deep Spark can recurse depends on them."""
    embedded.contract(rules=LARGEST_RULES, suites=["orders"])
    embedded.suite(*map(query, LARGEST_QUERIES))
    shell, source = Checkout(embedded.root), embedded.csv(orders({D1: [1, 2, 3]}))
    shell.environment |= {"JAVA_TOOL_OPTIONS": "", "SPARK_LOCAL_IP": HOST, "PYTHONPATH": str(REPOSITORY)}

    done = shell.call("wap", "run", "orders", source, "--engine", engine, "--json", status=1)

    (partition,) = json.loads(done.stdout)["partitions"]
    failed = [check for check in partition["checks"] if check["status"] != "pass"]
    assert [(check["check"], check["unexpected"] or check["observed"]) for check in failed] == [
        (name, 1) for name in [*LARGEST_RULES, *["unexpected_rows_expectation"] * len(LARGEST_QUERIES)]
    ]


@pytest.mark.parametrize(
    ("rule", "limit"),
    [
        (nested("(@)", MAX_NESTING + 1, "id > 1"), "50 levels"),
        (nested("date(@)", MAX_NESTING + 1, "day") + " = day", "50 levels"),
        (nested("zip[@]", MAX_NESTING + 1, "0") + " = 1", "50 levels"),
        (nested("CASE WHEN @ THEN TRUE END", MAX_NESTING + 1, "TRUE"), "50 levels"),
        ("NOT " * 5000 + "TRUE", "50 levels"),
        (" + ".join(["id"] * (MAX_CHAIN + 1)) + " > 0", "200 operations"),
        (nested("nullif(@, 1)", 30, "id") + " > 0", "1,000 copied parts"),
        (nested("(@) BETWEEN FALSE AND TRUE", 30, "TRUE"), "1,000 copied parts"),
        (nested("CASE @ WHEN 1 THEN 2 WHEN 2 THEN 1 END", 30, "id") + " > 0", "1,000 copied parts"),
        (f"lpad(zip, {MAX_MADE_SIZE + 1}) = ''", "10,000 characters"),
        ("repeat(repeat(zip, 1000), 1000) = ''", "10,000 characters"),
        ("space(1000 * 1000) = ''", "10,000 characters"),
        ("size(sequence(1, 2000000000L)) > 0", "10,000 characters or elements"),
        ("size(array_repeat(id, 1e9)) > 0", "10,000 characters or elements"),
        ("zip <> '".ljust(MAX_CHARACTERS, "x") + "'", "1,000,000 characters"),
        ("zip RLIKE '" + nested("(@)", MAX_NESTING + 1, "a") + "'", "50 levels"),
    ],
    ids=lambda text: text[:30],
)
def test_a_rule_past_a_limit_is_refused(embedded, rule, limit):
    embedded.contract(rules={"large": rule})

    assert f"limit of {limit}" in refusal(embedded)


def filtered(condition, parser=None):
    kwargs = {"column": "id", "row_condition": condition, "condition_parser": parser}
    return ("expect_column_values_to_not_be_null", kwargs)


def counted(expression):
    return ("expect_table_row_count_to_be_between", {"min_value": {"$PARAMETER": expression}})


@pytest.mark.parametrize(
    ("expectation", "complaint"),
    [
        (query(nested("SELECT * FROM (@)", MAX_QUERY_LEVELS, FIRST)), "limit of 20 levels"),
        (query(steps(MAX_SELECTS + 1)), "limit of 200 SELECTs"),
        (query("SELECT 1 FROM {batch}" + " JOIN {batch}" * 40), "limit of 20 readings"),
        (filtered(nested("date(@)", MAX_NESTING + 1, "day") + " = day", "spark"), "limit of 50 levels"),
        (filtered("~" * 100_000 + "id", "pandas"), "limit of 50 operations"),
        (filtered(nested("(@)", 1000, "id > 0"), "pandas"), "limit of 50 operations"),
        (filtered('"' + '\\"' * 200_000, "pandas"), "cannot be read"),
        (counted("+".join("1" * 60)), "limit of 50 operations"),
        (counted("-" * 100_000 + "1"), "limit of 50 operations"),
        (counted("*".join(["9" * 200] * 2)), "limit of 309 digits"),
        (counted("9^9^9"), "cannot be worked out"),
    ],
)
def test_an_expectation_past_a_limit_is_refused(embedded, expectation, complaint):
    embedded.contract(suites=["orders"])
    embedded.suite(expectation)

    assert complaint in refusal(embedded)


def test_expectations_within_the_limits_run(embedded):
    embedded.contract(suites=["orders"])
    embedded.suite(
        counted("+".join("0" * MAX_NESTING)),
        counted("round(1, -999999999)"),
        filtered("+".join(["id"] * MAX_NESTING) + " > 0", "pandas"),
        query("SELECT * FROM {batch} WHERE id < 0" + " " * 200_000 + "AND id < 0"),
    )

    assert embedded.wap("run", "orders", embedded.csv(orders({D1: [1]}))).verdicts == ["pass"]


def test_a_named_guard_still_stops_a_division_by_zero(embedded):
    codes = ", ".join(map(str, range(1, 2000)))
    embedded.contract(rules={"all": f"id IN ({codes}) AND 2 / id = 1", "any": f"id NOT IN ({codes}) OR 2 / id = 1"})

    checks = embedded.wap("run", "orders", embedded.csv(orders({D1: [0, 1, 2, None]}))).checks

    assert (checks["all"]["unexpected"], checks["any"]["unexpected"]) == (3, 2)


@pytest.mark.parametrize(
    ("rule", "limit"), [("zip RLIKE '^(?=a)(a+)+$'", "2 seconds"), ("lpad(zip, id) <> ''", "10,000 characters")]
)
def test_the_embedded_engine_stops_at_a_value_that_passes_a_limit(embedded, rule, limit):
    embedded.contract(rules={"large": rule})

    stopped = embedded.wap("run", "orders", embedded.csv([f"2024-03-01,2000000000,{'a' * 60}!,5"]))

    assert (stopped.status, embedded.published()) == (2, [])
    assert f"limit of {limit}" in stopped.err
    assert embedded.wap("run", "orders", embedded.csv(["2024-03-01,3,aaa,5"])).verdicts == ["pass"]

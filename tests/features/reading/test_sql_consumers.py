"""Queries and catalog tables as sources, views of signalled partitions, and signals without Spark."""

import json
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
import sqlglot
from deltalake import DeltaTable, write_deltalake

import wap
from tests.playground import D1, D2, D3, orders

REVENUE = "SELECT day, count(*) AS id, sum(amount) AS total FROM Orders GROUP BY day -- by day"
AT = datetime(2024, 3, 1, 10, tzinfo=UTC)
AWKWARD = {
    "at": pa.array([AT, AT, None]),
    "local": pa.array([datetime(2024, 3, 1, 10, 30)] * 3),
    "it's/a.b": ['O\'Neil "é" ${x}', None, "null"],
    "share": [Decimal("1.50")] * 3,
    "on": [True, False, True],
    "id": [1, 2, 3],
}


def view_of(play, dialect, *options, table="orders"):
    result = play.wap("view", table, "--dialect", dialect, *options, as_json=False)
    assert result.status == 0, result.err
    return result.out


def duck(sql):
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    database.execute(f"SET TimeZone = 'Asia/Tokyo'; {sql}")
    return lambda query: [row[0] for row in database.sql(query).fetchall()]


def add_from_outside(play, rows, table="orders"):
    write_deltalake(play.location(table), rows, mode="append")


def test_a_query_reads_only_signalled_rows_and_its_result_rests_on_them(embedded):
    embedded.contract("revenue", columns=None)
    embedded.send(orders({D1: [1, 2], D2: [3]}))
    add_from_outside(embedded, orders({D3: [4]}))
    query = embedded.file("models/revenue.sql", REVENUE + "\n; -- the end")

    assert embedded.wap("run", "revenue", query, "--partition", f"day={D2}").verdicts == ["pass"]
    assert embedded.wap("run", "revenue", f"sql:{REVENUE}").status == 0
    assert {row["day"]: row["total"] for row in embedded.published("revenue")} == {D1: 10, D2: 5}

    embedded.wap("rollback", "orders", "--partition", f"day={D2}")
    assert list(embedded.signals("revenue")) == [str(D1)]


def test_a_tables_name_is_a_source_for_each_call_that_takes_one(embedded):
    for table in ("copy", "other"):
        embedded.contract(table)
    embedded.send(orders({D1: [1, 2]}))
    add_from_outside(embedded, orders({D3: [4]}))
    assert embedded.wap("backtest", "copy", "table:orders").status == 0
    assert embedded.wap("clean", "copy", "table:orders").status == 0
    assert embedded.wap("suggest", "drafted", "table:orders", "--dry-run").json["rows"] == 2
    assert embedded.table("copy").check("table:orders").passed
    assert embedded.wap("write", "copy", "table:orders").status == 0
    assert embedded.wap("run-group", "copy=table:orders", "other=sql:SELECT * FROM orders WHERE id = 1").status == 0
    assert (embedded.ids("copy"), embedded.ids("other")) == ({D1: [1, 2]}, {D1: [1]})


def test_an_append_of_the_same_query_is_not_doubled(embedded):
    embedded.contract("copy", mode="append")
    embedded.send(orders({D1: range(20)}))
    assert [embedded.wap("run", "copy", "table:orders", "--batch-id", "a").status for _ in range(2)] == [0, 0]
    embedded.wap("run", "copy", "table:orders")
    assert len(embedded.published("copy")) == 20


def test_a_query_that_cannot_be_a_source_is_refused_with_the_reason(embedded):
    embedded.contract(sensitive=["zip"])
    embedded.contract("copy", columns=None)
    embedded.send(orders({D1: [1]}).set_column(2, "zip", pa.array(["secret"])))
    refusals = {
        "sql:SELECT * FROM ordrs": "Did you mean orders?",
        "table:main.raw.orders": "use --engine spark",
        "table:a; DROP TABLE b": "names no table",
        "sql:DELETE FROM orders": "one SELECT",
        "sql:SELECT 1 AS a; SELECT 2 AS a": "one statement",
        "sql:SELECT day, sum(id) FROM orders GROUP BY day": "column 2 has no name",
        "sql:SELECT day, amont FROM orders": "amont",
        "sql:SELECT * FROM read_csv('a.csv')": "('a.csv') is not a table of this project",
        "sql:SELECT * FROM orders a JOIN orders b ON a.id = b.id": "columns have the same name",
        "sql:SELECT 'a FROM orders": "unclosed quote",
        "sql:SELECT * FROM copy": "nothing published",
        "table:orders": "zip is sensitive in orders",
        "sql:SELECT day, CAST(zip AS INT) AS id FROM orders": "may be sensitive",
        "gone.sql": "Cannot read",
    }
    results = {source: embedded.wap("run", "copy", source) for source in refusals}
    assert {
        s: r.err for s, r in results.items() if r.status != 2 or refusals[s] not in r.err or "secret" in r.err
    } == {}
    assert "only source" in embedded.wap("run", "copy", "table:orders", "a.csv").err
    assert embedded.staged_batches("copy") == []


def test_the_duckdb_view_follows_publications_and_withdrawals(embedded):
    embedded.contract("items")
    assert "nothing published" in embedded.wap("view", "orders", "--dialect", "duckdb").err
    embedded.send(orders({D1: [1, 2]}))
    embedded.send(orders({D3: [9]}), "items")
    ask = duck(view_of(embedded, "duckdb"))

    def ids():
        return ask("SELECT id FROM orders_signalled ORDER BY id")

    assert ids() == [1, 2]
    embedded.send(orders({D1: [3, 4], D2: [5]}))
    add_from_outside(embedded, orders({D3: [6]}))
    assert ids() == [3, 4, 5]
    embedded.wap("rollback", "orders", "--partition", f"day={D1}")
    assert ids() == [1, 2, 5]
    add_from_outside(embedded, orders({D2: [7]}))
    embedded.wap("status")
    assert ids() == [1, 2]

    assert embedded.wap("recheck", "orders").status == 0
    for location in (embedded.location(), embedded.location("_wap/signals")):
        (table := DeltaTable(location)).create_checkpoint()
        for version in range(table.version()):
            (location / f"_delta_log/{version:020}.json").unlink()
    assert ids() == [1, 2, 5, 6, 7]
    embedded.send(orders({D2: [8, 9]}))
    assert ids() == [1, 2, 6, 8, 9]
    assert ask("SELECT DISTINCT day FROM orders_signalled WHERE id = 6") == [D3]

    mapped = {"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}}
    embedded.file(f"warehouse/orders/_delta_log/{embedded.version() + 1:020}.json", json.dumps(mapped))
    with pytest.raises(duckdb.Error, match="needs the delta extension"):
        ids()


def awkward(play):
    """Publishes three partitions whose keys are hard to spell, and then has the last changed from outside."""
    keys = [name for name in AWKWARD if name != "id"]
    play.contract("awkward", columns=None, partition_by=keys)
    wap.open(play.root, engine="embedded").table("awkward").run(pa.table(AWKWARD))
    DeltaTable(play.location("awkward")).update(new_values={"id": 30}, predicate="id = 3")
    assert len(play.wap("signals", "awkward", "--engine", "embedded").json) == 2


def test_the_duckdb_view_takes_any_key_and_any_column(embedded):
    awkward(embedded)
    assert duck(view_of(embedded, "duckdb", "--name", "v", table="awkward"))("SELECT id FROM v ORDER BY id") == [1, 2]

    embedded.contract("whole", columns=None, partition_by=None)
    row = {"add": [{"a": 1}], "version": [[1.5]], "file": [b"x"], "on": [date(2024, 3, 1)]}
    embedded.table("whole").run(pa.table(row))
    embedded.table("whole").run(pa.table(row | {"add": [{"a": 2, "b": "x"}], "new": [1]}), mode="append")
    ask = duck(view_of(embedded, "duckdb", "--replace", table="whole"))
    first = {name: values[0] for name, values in row.items()}
    assert ask("SELECT v FROM whole_signalled AS v ORDER BY v.add.a") == [
        first | {"add": {"a": 1, "b": None}, "new": None},
        first | {"add": {"a": 2, "b": "x"}, "new": 1},
    ]
    assert f"delta_scan('{embedded.location('whole')}')" in view_of(embedded, "duckdb", "--extension", table="whole")


def test_the_trino_view_is_one_statement_that_compares_every_key(embedded):
    awkward(embedded)
    sql = view_of(embedded, "trino", table="awkward")
    (statement,) = sqlglot.parse(sql, "trino")
    compared = {each.this.name for each in statement.find_all(sqlglot.exp.NullSafeEQ)}
    assert (statement.kind, compared) == ("VIEW", AWKWARD.keys() - {"id"})
    assert f"register_table('SCHEMA', 'wap_signals', 'file://{embedded.location('_wap/signals')}')" in sql
    assert "Did you mean trino?" in embedded.wap("view", "awkward", "--dialect", "trion").err


def test_the_spark_view_follows_publications_and_withdrawals(spark):
    awkward(spark)
    name, table = f"v_{uuid.uuid4().hex[:8]}", wap.open(spark.root, engine="embedded").table("awkward")
    spark.session.sql(view_of(spark, "spark", "--name", name, "--engine", "embedded", table="awkward"))

    def ids():
        return sorted(row.id for row in spark.session.table(name).select("id").collect())

    assert ids() == [1, 2]
    assert table.recheck().passed
    DeltaTable(spark.location("awkward")).update(new_values={"id": 10}, predicate="id = 1")
    table.signals()
    assert ids() == [2, 30]


def test_spark_reads_its_catalog_and_a_consumer_needs_no_spark_for_the_signals(spark):
    schema = f"shop_{uuid.uuid4().hex[:8]}"
    write_deltalake(spark.root / "raw", orders({D1: [1, 2], D2: [3]}))
    spark.session.sql(f"CREATE SCHEMA {schema}")
    spark.session.sql(f"CREATE TABLE {schema}.raw USING delta LOCATION '{spark.root / 'raw'}'")
    spark.file("conf/wap.yml", f"engine: spark\ndefaults: {{table: '${{WAP_TEST_SCHEMA:-{schema}}}.orders'}}")
    spark.file("signal_tables/revenue.yml", "table: null\npartition_by: [day]\nanomalies: false")

    call = ("orders", f"table:{schema}.raw", "--partition", f"day={D1}")
    first = spark.wap("run", *call)
    assert first.verdicts == ["pass"], first.err
    assert spark.wap("write", *call).json["batch"] == first.json["batch"]
    joined = f"sql:SELECT o.day, count(*) AS n FROM orders AS o JOIN {schema}.raw AS r ON o.id <= r.id GROUP BY o.day"
    assert spark.wap("run", "revenue", joined).status == 0
    assert spark.published("revenue") == [{"day": D1, "n": 5}]
    assert "cannot read the table" in spark.wap("run", "orders", f"table:{schema}.gone").err

    def without_spark(*call):
        return spark.wap(*call, "--engine", "embedded")

    assert [each["rows"] for each in without_spark("signals", "orders").json] == [2]
    assert [each["key"] for each in without_spark("changes", "orders").json] == [{"day": str(D1)}]
    assert [without_spark("wait", "orders", "--partition", f"day={d}", "--timeout", 0).status for d in (D1, D2)] == [
        0,
        1,
    ]
    assert len(without_spark("gaps", "orders", "--from", D1, "--to", D2).json) == 1
    assert without_spark("status", "orders").json[0]["signalled"] == 1
    assert f"FROM `{schema}`.`orders`" in without_spark("view", "orders", "--dialect", "spark").json["sql"]
    assert "Use --engine spark" in without_spark("run", "revenue", "table:orders").err

"""Tables that Spark must write, as files cannot be linked into them."""

import pytest
from delta.tables import DeltaTable as DeltaBuilder
from deltalake import DeltaTable, write_deltalake

import wap
from tests.interruptions import killed, once
from tests.playground import D1, D2, D3, checks_of, orders
from tests.spark_tables import SparkTable
from wap.adapters.ledger.publications import Publications
from wap.adapters.tables.delta.rewrite import RewriteCommitter


def rows_by_day(play):
    return {day: signal["rows"] for day, signal in play.signals().items()}


@pytest.mark.matrix
def test_a_clustered_table_is_published_to_by_partition_and_loses_only_the_signals_of_what_changes(spark):
    table = SparkTable(spark).create("CLUSTER BY (id)").insert([1, 2], [3])
    spark.contract(key=["id"])
    spark.table().adopt()

    spark.send(orders({D1: [4, 5], D3: [6, 6]}).append_column("note", [["a"] * 4]))
    spark.send(orders({D2: [7]}).append_column("note", [["b"]]), mode="append")
    table.sql("OPTIMIZE {}")
    assert (table.ids(), rows_by_day(spark)) == ({D1: [4, 5], D2: [3, 7]}, {str(D1): 2, str(D2): 2})

    table.sql("UPDATE {} SET note = 'outside' WHERE id = 3")
    assert rows_by_day(spark) == {str(D1): 2}
    spark.table().rollback(partition={"day": D1})
    assert table.ids() == {D1: [1, 2], D2: [3, 7]}


def test_the_tables_constraints_hold_a_partition_and_its_generated_columns_are_filled_in(spark):
    builder = DeltaBuilder.create(spark.session).location(str(spark.location())).addColumn("day", "DATE")
    builder = builder.addColumn("id", "BIGINT").addColumn("zip", "VARCHAR(5)", nullable=False)
    builder = builder.addColumn("amount", "DECIMAL(10, 2)").addColumn("year", "INT", generatedAlwaysAs="year(day)")
    builder.partitionedBy("year").property("delta.constraints.small", "id < 50").execute()
    days = [D1.replace(day=day) for day in range(1, 5)]
    rows = orders(dict(zip(days, ([1], [99], [3], [4]), strict=True))).set_column(
        2, "zip", [["1", "2", None, "123456"]]
    )

    report = spark.send(rows)

    assert [checks_of(p)["table constraint"]["status"] for p in report["partitions"]] == [
        "pass",
        "fail",
        "fail",
        "fail",
    ]
    assert [(row["id"], row["year"]) for row in spark.published()] == [(1, 2024)]
    with pytest.raises(wap.UsageError, match="cannot be overridden"):
        spark.table().override(report["batch"], partition={"day": D2}, by="on-call", reason="why")


def test_what_the_table_refuses_is_fenced_off_and_blocks_nothing(spark, monkeypatch):
    write_deltalake(
        spark.location(), orders({D1: [1]}), partition_by=["day"], configuration={"delta.appendOnly": "true"}
    )
    source = spark.csv(orders({D1: [99]}))
    assert "--mode append" in spark.wap("run", "orders", source).err
    once(
        monkeypatch,
        RewriteCommitter,
        "commit",
        lambda: DeltaTable(spark.location()).alter.add_constraint({"small": "id < 50"}),
    )

    result = spark.wap("run", "orders", source, "--mode", "append")
    spark.send(orders({D1: [3]}), mode="append")

    assert (result.status, "VIOLATE_CONSTRAINT" in result.err) == (2, True)
    assert (spark.ids(), spark.ledger("SELECT state FROM publications")) == ({D1: [1, 3]}, [("fenced",), ("done",)])


@pytest.fixture
def unpartitioned(spark):
    """Laid out otherwise than by day, with a change feed."""
    write_deltalake(spark.location(), orders({D1: [1], D2: [1]}), configuration={"delta.enableChangeDataFeed": "true"})
    spark.contract(key=["id"], key_scope="partition", rules={"positive": "amount > 0"})
    return spark


def test_an_append_that_is_killed_or_finished_by_another_is_written_once(unpartitioned, monkeypatch):
    def run():
        return unpartitioned.table().run(source, mode="append")

    source = unpartitioned.csv(orders({D1: [2]}))
    killed(monkeypatch, Publications, "conclude", run)
    run()
    source = unpartitioned.csv(orders({D1: [3]}))
    once(monkeypatch, RewriteCommitter, "commit", run)
    run()

    assert (unpartitioned.ids(), unpartitioned.version()) == ({D1: [1, 2, 3], D2: [1]}, 2)
    assert rows_by_day(unpartitioned) == {str(D1): 3}


def test_a_merge_does_not_overwrite_a_row_that_came_after_its_last_check(unpartitioned, monkeypatch):
    outside = orders({D1: [8]})
    once(
        monkeypatch,
        RewriteCommitter,
        "commit",
        lambda: write_deltalake(unpartitioned.location(), outside, mode="append"),
    )

    unpartitioned.send(orders({D1: [1, 2]}), mode="merge")

    assert (unpartitioned.ids(), rows_by_day(unpartitioned)) == ({D1: [1, 2, 8], D2: [1]}, {str(D1): 3})
    assert unpartitioned.ledger("SELECT state FROM publications") == [("fenced",), ("done",)]


@pytest.mark.matrix
def test_a_recheck_does_not_signal_a_row_that_came_after_its_last_check(unpartitioned, monkeypatch):
    outside = orders({D1: [8]}, amount=-5)
    once(
        monkeypatch,
        RewriteCommitter,
        "commit",
        lambda: write_deltalake(unpartitioned.location(), outside, mode="append"),
    )
    assert unpartitioned.wap("recheck", "orders").verdicts == ["fail", "pass"]

    DeltaTable(unpartitioned.location()).delete("id = 8")
    assert list(wap.open(unpartitioned.root, engine="embedded").table("orders").read()["day"].to_pylist()) == [D2]


def test_a_table_is_created_and_found_by_its_name_in_a_catalog(spark):
    spark.session.sql(f"CREATE DATABASE sales LOCATION '{spark.root}/sales'")
    try:
        spark.file("signal_tables/orders.yml", "table: spark_catalog.sales.orders\npartition_by: [day]\n")
        assert spark.signals() == {}
        for ids in ({D1: [1], D2: [2]}, {D1: [3]}):
            spark.send(orders(ids))
        assert sorted(row.id for row in spark.session.table("sales.orders").collect()) == [2, 3]

        spark.session.sql("ALTER TABLE sales.orders ADD CONSTRAINT small CHECK (id < 50)")
        spark.table().rollback(partition={"day": D1})

        assert sorted(row.id for row in spark.session.table("sales.orders").collect()) == [1, 2]
        assert len(spark.wap("signals", "orders", "--engine", "embedded").json) == 2
        assert "--engine spark" in spark.wap("run", "orders", spark.csv(orders({D1: [4]})), "--engine", "embedded").err
    finally:
        spark.session.sql("DROP DATABASE sales CASCADE")


def test_a_changed_partition_by_cannot_replace_what_is_signalled(spark):
    wap.open(spark.root, engine="embedded").table("orders").run(orders({D1: [1], D2: [2]}))
    spark.contract(partition_by=None)
    with pytest.raises(wap.UsageError, match="Make partition_by match"):
        spark.table().run(orders({D1: [3]}))

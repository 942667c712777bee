"""Publishing wholly through Spark Connect, to a server whose files the client cannot see."""

from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pyspark.errors import AnalysisException

import wap
from tests.gate.test_changes import fed, feed
from tests.interruptions import killed, once
from tests.playground import D1, D2, D3, ORDERS_SCHEMA, Playground, arrow_of, checks_of, orders
from tests.spark_tables import COLUMNS
from wap.adapters.ledger.publications import Publications
from wap.adapters.spark import session as sessions
from wap.adapters.storage.parquet import find_files, write_partitions
from wap.adapters.tables.delta.rewrite import RewriteCommitter
from wap.core.model.retention import Retention

pytestmark = [pytest.mark.spark, pytest.mark.slow]
_OF_THE_CLIENT = ("spark.sql.execution.", "spark.sql.session.", "spark.connect.")  # PySpark reads them for itself


def signalled(play):
    return {signal.key.parts[0][1]: signal.rows for signal in play.table().signals()}


def test_every_mode_a_rollback_and_gc_need_no_file_but_the_ledger(by_name):
    by_name.contract(key=["id"], key_scope="partition", rules={"positive": "amount > 0"}, anomalies=None)
    table = by_name.table()

    held = by_name.send(pa.concat_tables([orders({D1: [1, 2], D2: [3]}), orders({D3: [4]}, amount=-1)]))
    table.run(by_name.csv(orders({D1: [5]})), mode="append")
    table.run(orders({D2: [3, 6]}, amount=7).append_column("note", [["a", "b"]]), mode="merge")

    assert [(each["verdict"], each["published"]) for each in held["partitions"]][1:] == [
        ("pass", True),
        ("fail", False),
    ]
    assert checks_of(held["partitions"][2])["positive"]["sample"][0]["row"]["id"] == 4
    assert by_name.ids() == {D1: [1, 2, 5], D2: [3, 6]}
    table.rollback(partition={"day": D2})
    assert sorted(arrow_of(table.read(day=D2)).to_pylist(), key=str) == [
        orders({D2: [3]}).to_pylist()[0] | {"note": None}
    ]
    assert by_name.mirrored() == {f'{{"day": "{D1}"}}': 3, f'{{"day": "{D2}"}}': 1}

    before = by_name.staged_tables()
    removed = {each.folder for each in wap.open(by_name.root).gc("orders", retention="0").removed}
    assert removed and removed <= set(before) and removed.isdisjoint(by_name.staged_tables())
    kept = {path.name for path in (by_name.root / "warehouse").rglob("*") if path.is_file()}
    assert {name for name in kept if not name.startswith("ledger.db")} == set()


@pytest.mark.matrix
def test_a_killed_or_overtaken_publication_lands_once_and_an_outside_change_ends_its_signal(by_name, monkeypatch):
    def run():
        return by_name.table().run(source, mode="append")

    by_name.sql(f"CREATE TABLE {{}} ({COLUMNS}) USING delta CLUSTER BY (id)")
    source = by_name.csv(orders({D1: [1], D2: [2]}))
    killed(monkeypatch, Publications, "conclude", run)
    run()
    source = by_name.csv(orders({D1: [3]}))
    once(monkeypatch, RewriteCommitter, "commit", run)
    run()
    by_name.sql("OPTIMIZE {}")
    assert (by_name.ids(), signalled(by_name)) == ({D1: [1, 3], D2: [2]}, {str(D1): 2, str(D2): 1})

    by_name.sql("UPDATE {} SET zip = 'other' WHERE id = 2")
    assert (signalled(by_name), list(by_name.mirrored().values())) == ({str(D1): 2}, [2])


def test_a_batch_whose_staged_table_was_changed_is_not_published_but_a_compacted_one_is(by_name):
    table = by_name.table()
    batch = table.write(by_name.native(orders({D1: [1, 2]})))
    (staged,) = by_name.staged_tables()
    by_name.session.sql(f"ALTER TABLE {staged} SET TBLPROPERTIES ('looked.at' = 'yes')")
    assert [each.verdict for each in table.audit(batch).partitions] == ["pass"]

    by_name.session.sql(f"UPDATE {staged} SET amount = -1")
    with pytest.raises(wap.UsageError, match="no longer as wap wrote it"):
        table.publish(batch)
    assert not by_name.session.catalog.tableExists(f"{by_name.schema}.orders")


def test_values_and_names_of_every_kind_come_through_and_sensitive_ones_get_no_statistics(by_name):
    rows = pa.table(
        {
            "the hour": pa.array([datetime(2024, 3, 1, 9, tzinfo=UTC)] * 3, pa.timestamp("us", "UTC")),
            "city.name": ["O'Neil ${x}", "a/b", None],
            "old": [date(1500, 3, 1), None, date(9999, 12, 31)],
            "local": [datetime(2024, 3, 31, 2, 30, 0, 1), None, None],
            "ratio": [float("inf"), -0.5, None],
            "price": pa.array([Decimal("1.10"), None, Decimal(0)], pa.decimal128(20, 2)),
            "tags": pa.array([[("a", [1])], [], None], pa.map_(pa.string(), pa.list_(pa.int32()))),
            "user": [{"email": "ann@example.com", "raw": b"\0"}, None, {"email": None, "raw": None}],
        }
    )
    by_name.contract(columns=None, partition_by=["the hour", "city.name"], sensitive=["user.email"])
    for _ in range(2):  # the second time, it replaces these partitions
        by_name.table().run(rows)

    assert sorted(by_name.published(), key=str) == sorted(rows.to_pylist(), key=str)
    properties = by_name.sql("DESCRIBE DETAIL {}").collect()[0].properties
    assert properties["delta.dataSkippingNumIndexedCols"] == "0"


@pytest.mark.matrix
def test_text_that_does_not_cast_is_held_and_is_read_again_from_what_was_kept(by_name):
    by_name.table().run(by_name.csv(orders({D1: [1, 2]})))
    source = by_name.file("renamed.csv", f"day,id,zip,Amount_\n{D2},3,10001,5\n{D2},4,10001,5\n")
    assert by_name.wap("run", "orders", source).verdicts == ["fail"]
    source.unlink()

    repaired = by_name.wap("repair", "orders", "--by", "owner")

    assert by_name.ids() == {D1: [1, 2], D2: [3, 4]}, repaired.out + repaired.err


def test_a_transaction_id_in_the_callers_session_skips_no_staged_rows(by_name, monkeypatch):
    monkeypatch.setattr("wap.adapters.staging.schema.rows._UPLOAD_BYTES", 1)
    ctx = wap.open(by_name.root).context("orders")
    for name, value in (("txnAppId", "another"), ("txnVersion", "1")):
        ctx.engine.spark.own.conf.set(f"spark.databricks.delta.write.{name}", value)

    write_partitions(orders({D1: [1], D2: [2], D3: [3]}).to_batches(), folder := ctx.staging / "rows", ["day"])

    assert len(find_files(folder, ORDERS_SCHEMA, ["day"])) == 3


@pytest.mark.matrix
def test_a_table_that_changes_its_way_keeps_its_batches_and_both_mirrors_and_no_other_ledger_collects_them(spark):
    def project(root, *, staging):
        Playground(root, spark.session).file("conf/wap.yml", "engine: spark\n" + "staging: stage\n" * staging)
        (root / "signal_tables/orders.yml").write_text("table: ways.orders\npartition_by: [day]\nanomalies: false\n")
        return wap.open(root)

    def mirrors():
        named = spark.session.table("ways.wap_signals").collect()
        return sorted(row.rows for row in named), sorted(row["rows"] for row in spark.mirrored().values())

    for schema in ("ways", "stage"):
        spark.session.sql(f"CREATE DATABASE {schema} LOCATION '{spark.root}/{schema}'")
    try:
        project(spark.root, staging=False).table("orders").run(orders({D1: [1], D2: [2]}))
        table = project(spark.root, staging=True).table("orders")
        table.run(orders({D1: [3, 4]}))
        assert mirrors() == ([1, 2], [1, 2])
        table.rollback(partition={"day": D1})
        assert mirrors() == ([1, 1], [1, 1])

        other = project(spark.root / "other", staging=True)
        ledger = other.context("orders").ledger
        ledger.batches.add(replace(table._context().ledger.batches.recent(1)[0], folder="its-own-s"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Retention, "abandoned_before", datetime(2999, 1, 1, tzinfo=UTC))
            assert [each for each in other.gc("orders", retention="0").removed if each.batch is None] == []
        assert spark.session.sql("SHOW TABLES IN stage").count() == 1
    finally:
        for schema in ("ways", "stage"):
            spark.session.sql(f"DROP DATABASE {schema} CASCADE")


def test_a_table_with_an_identity_column_is_refused_before_anything_changes(by_name):
    by_name.sql(f"CREATE TABLE {{}} ({COLUMNS}) USING delta TBLPROPERTIES (delta.minWriterVersion = 6)")
    result = by_name.wap("run", "orders", by_name.csv(orders({D1: [1]})))
    assert (result.status, "identityColumns" in result.err, by_name.staged_tables()) == (2, True, [])


@pytest.fixture
def refusing(by_name, monkeypatch):
    """As on serverless compute, a session takes and tells only a few settings."""
    allowed = {"spark.sql.session.timeZone", "spark.sql.ansi.enabled", "spark.sql.shuffle.partitions"}
    client = type(by_name.session.client)
    config = client.config

    def restricted(self, operation):
        kind = operation.WhichOneof("op_type")
        request = getattr(operation, kind)
        names = {pair.key for pair in getattr(request, "pairs", ())} | set(getattr(request, "keys", ()))
        is_pysparks = len(names) > 1 or all(name.startswith(_OF_THE_CLIENT) for name in names)
        if kind == "get_all" or not (names <= allowed or is_pysparks):
            raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] Configuration {names} is not available.")
        return config(self, operation)

    by_name.session.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    monkeypatch.setattr(client, "config", restricted)
    return by_name


def test_a_session_that_refuses_most_settings_gives_the_same_verdicts(refusing):
    refusing.sql(f"CREATE TABLE {{}} ({COLUMNS}) USING delta TBLPROPERTIES (delta.enableChangeDataFeed = true)")
    rules = {"utc": "hour(timestamp_seconds(0)) = 0", "text": "'${spark.master}' LIKE '$%'"}
    refusing.contract(key=["id"], key_scope="partition", rules=rules)
    refusing.sql("INSERT INTO {} VALUES (DATE '2024-03-01', 9, '1', 1)")

    report = refusing.table().run(refusing.session.sql(f"SELECT * FROM {refusing.schema}.orders"))

    assert [each.verdict for each in report.partitions] == ["pass"] and signalled(refusing) == {str(D1): 1}
    assert refusing.session.conf.get("spark.sql.session.timeZone") == "Asia/Tokyo"
    refusing.contract(sensitive=["zip"])
    with pytest.raises(wap.UsageError, match=r"delta\.dataSkippingStatsColumns"):
        refusing.table().run(refusing.session.sql(f"SELECT day, 8L id, zip, amount FROM {refusing.schema}.orders"))


def test_with_no_session_of_its_own_wap_changes_no_setting_and_names_the_one_that_it_needs(refusing, monkeypatch):
    monkeypatch.setattr(sessions, "new_session", lambda _: None)
    result = refusing.wap("signals", "orders")
    assert (result.status, "spark.sql.session.timeZone to be UTC" in result.err) == (2, True)

    refusing.session.conf.set("spark.sql.session.timeZone", "Etc/UTC")
    refusing.session.conf.set("spark.sql.ansi.enabled", "true")
    assert refusing.wap("signals", "orders").json == []


@pytest.mark.matrix
def test_the_other_commands_and_a_quarantine_work_on_staged_tables(by_name):
    rules = {"positive": {"check": "amount > 0", "on_fail": "quarantine", "mostly": 0.5}, "id": "id < 50"}
    by_name.contract(rules=rules)
    source = by_name.csv(pa.concat_tables([orders({D1: [1, 2, 3]}), orders({D1: [4]}, amount=-1), orders({D2: [99]})]))
    batch = by_name.wap("run", "orders", source).json["batch"]

    assert by_name.ids() == {D1: [1, 2, 3]}
    assert sorted(by_name.table().rows(batch).read_all()["id"].to_pylist()) == [4, 99]
    assert by_name.wap("backtest", "orders").verdicts == ["pass", "fail"]
    by_name.insert(orders({D1: [7]}))
    assert by_name.wap("recheck", "orders").verdicts == ["pass"]
    for command in (
        ["suggest", "orders", "--dry-run"],
        ["clean", "orders", source],
        ["drill", "orders", "--trials", "1"],
    ):
        result = by_name.wap(*command)
        assert result.status in (0, 1) and result.json, result.err
    assert by_name.table().ask("SELECT count(*) AS n FROM orders").rows["n"].to_pylist() == [4]
    assert [name for name in by_name.staged_tables() if "scratch" in name] == []


@pytest.mark.matrix
def test_a_change_feed_remembers_its_deletes_in_the_schema(by_name):
    fed(by_name, {"except": ["op", "seq"]}, anomalies=True)
    by_name.send(feed((D1, 1, 5, 1, "I"), (D1, 2, 5, 2, "I")))
    deleting = by_name.send(feed((None, 2, None, 9, "D"), (D2, 1, 6, 4, "U")))
    late = by_name.send(feed((D2, 2, 8, 8, "U")))
    assert by_name.ids() == {D2: [1]}

    for report in (late, deleting):
        by_name.table().rollback(batch=report["batch"])
    by_name.send(feed((D1, 2, 8, 7, "U")))

    assert sorted((row["id"], row["amount"]) for row in by_name.published()) == [(1, 5), (2, 8)]


@pytest.mark.matrix
def test_a_stream_of_deltas_change_feed_is_applied(by_name):
    fed_from = "CREATE TABLE {} (day DATE, id BIGINT, zip STRING, amount DECIMAL(10, 2)) USING delta"
    by_name.sql(f"{fed_from} TBLPROPERTIES (delta.enableChangeDataFeed = true)", "source")
    by_name.insert(orders({D1: [1, 2, 3]}), "source")
    by_name.sql("DELETE FROM {} WHERE id = 2", "source")
    by_name.contract(mode="merge", key=["id"], key_scope="table", changes={"order_by": "_commit_version"})
    reader = by_name.session.readStream.options(readChangeFeed=True, startingVersion=0)

    writer = by_name.table().stream(reader.table(f"{by_name.schema}.source"), checkpoint=by_name.root / "checkpoint")
    writer.trigger(availableNow=True).start().awaitTermination()

    assert by_name.ids() == {D1: [1, 3]}

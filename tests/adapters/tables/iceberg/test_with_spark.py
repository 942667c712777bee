"""Spark with Iceberg's own runtime reads what wap wrote, and wap notices what it wrote, through a REST catalog."""

from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import wap
from tests.iceberg import Iceberg
from tests.playground import D1, D2, D3, arrow_of, orders
from tests.services.iceberg import running_iceberg_spark

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def sql(rest_catalog, tmp_path_factory):
    with running_iceberg_spark(rest_catalog, tmp_path_factory.mktemp("spark") / "log") as run:
        yield run


@pytest.fixture
def lake(tmp_path, rest_catalog):
    return Iceberg(tmp_path, address=rest_catalog)


def ids(sql, play, rest=""):
    return sorted(row["id"] for row in sql(f"SELECT id FROM {play.name()} {rest}"))


def call(sql, play, procedure, arguments=""):
    sql(f"CALL lake.system.{procedure}(table => '{play.namespace}.orders'{arguments})")


def test_spark_reads_time_partitions_nested_values_and_new_columns(lake, sql):
    lake.contract(columns=None, partition_by=["hours(ts)", "shop"])
    row = {"id": 1, "ts": datetime(2024, 3, 1, 5, 6, 0, 1, tzinfo=UTC), "shop": "a/b é", "a b": Decimal("1.50")}
    row |= {"user": {"tags": ["x", None]}}
    lake.send(pa.Table.from_pylist([row]))
    lake.send(pa.Table.from_pylist([row | {"id": 2, "ts": datetime(1969, 12, 31, 23, 59, tzinfo=UTC), "new": True}]))
    sql(f"ALTER TABLE {lake.name()} RENAME COLUMN `a b` TO price")

    found = sql(f"SELECT * FROM {lake.name()} WHERE ts = '2024-03-01 05:06:00.000001' AND shop = 'a/b é' AND id <= 1")
    assert found == [{"id": 1, "ts": "2024-03-01T05:06:00.000Z", "shop": "a/b é", "price": 1.5, "user": row["user"]}]
    assert sql(f"SELECT unix_micros(max(ts)) AS last FROM {lake.name()}") == [{"last": 1709269560000001}]
    assert ids(sql, lake, "WHERE ts < '1970-01-01' AND new") == [2]
    assert ids(sql, lake, f"VERSION AS OF {min(lake.table().signals(), key=lambda s: s.version).snapshot_id}") == [1]


def test_signals_outlast_sparks_upkeep_and_not_its_writes(lake, sql):
    lake.send(orders({D1: [1], D2: [2], D3: [3]}))
    appended = lake.send(orders({D1: [4], D2: [5]}), mode="append")
    call(sql, lake, "rewrite_data_files", ", options => map('rewrite-all', 'true')")
    call(sql, lake, "rewrite_manifests")
    sql(f"INSERT INTO {lake.name()} VALUES (DATE '{D3}', 6, '1', 1)")
    call(sql, lake, "expire_snapshots", ", older_than => TIMESTAMP '2999-01-01', retain_last => 1")
    assert len(lake.loaded().snapshots()) == 1 and sorted(lake.signals()) == [str(D1), str(D2)]

    sql(f"UPDATE {lake.name()} SET amount = 9 WHERE id = 2")
    assert list(lake.signals()) == [str(D1)]
    lake.table().rollback(batch=appended["batch"], partition={"day": D1})
    assert ids(sql, lake) == [1, 2, 3, 5, 6]


def test_position_deletes_are_read_on_both_engines_merged_over_and_erased(lake, sql, wap_spark):
    columns = "day date, id bigint, zip string, amount decimal(10,2)"
    sql(f"CREATE NAMESPACE lake.{lake.namespace}")
    properties = "'write.delete.mode' = 'merge-on-read'"
    sql(f"CREATE TABLE {lake.name()} ({columns}) USING iceberg PARTITIONED BY (day) TBLPROPERTIES ({properties})")
    sql(f"INSERT INTO {lake.name()} SELECT date_add(DATE '{D1}', CAST(id % 3 AS INT)), id, 'z', 1 FROM range(9)")
    sql(f"DELETE FROM {lake.name()} WHERE id IN (0, 4, 8)")
    lake.contract(key=["id"], key_scope="partition")
    assert lake.loaded().current_snapshot().summary["total-position-deletes"] == "3"

    lake.table().adopt()
    for engine in ("embedded", "spark"):
        rows = arrow_of(wap.open(lake.root, engine=engine).table("orders").read())
        assert sorted(rows["id"].to_pylist()) == [1, 2, 3, 5, 6, 7]
    assert [each["rows"] for each in lake.signals().values()] == [2, 2, 2]

    lake.send(orders({D1: [3, 12]}), mode="merge")
    assert ids(sql, lake) == [1, 2, 3, 5, 6, 7, 12]
    assert lake.loaded().current_snapshot().summary["total-position-deletes"] == "2"
    lake.table().erase("id = 4", by="dpo", reason="asked")
    assert ids(sql, lake) == [1, 2, 3, 5, 6, 7, 12] and len(lake.signals()) == 3
    assert [each.summary["total-records"] for each in lake.loaded().snapshots()] == ["7"]


@pytest.mark.parametrize(
    ("properties", "words"),
    [("'format-version' = '3'", "format version 3"), ("'write.format.default' = 'avro'", "data files in AVRO")],
)
def test_what_only_spark_can_make_is_refused_by_name(lake, sql, properties, words):
    sql(f"CREATE NAMESPACE lake.{lake.namespace}")
    sql(f"CREATE TABLE {lake.name()} USING iceberg TBLPROPERTIES ({properties}) AS SELECT 1 AS id")
    sql(f"ALTER TABLE {lake.name()} SET TBLPROPERTIES ('write.format.default' = 'parquet')")
    with pytest.raises(wap.UsageError, match=words):
        lake.send(orders({D1: [1]}))
    assert not lake.staged_batches()

import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import wap
from tests.playground import D1, D2, arrow_of, orders


def test_a_batch_is_a_delta_table_tagged_with_time_source_and_schema_version(play):
    start = datetime.now(UTC)
    batch = play.table().write(play.native(orders({D1: [1], D2: [2]})))

    staged = DeltaTable(play.staged_batches()[0])
    (tags,) = staged.history()
    assert sorted(staged.to_pyarrow_table(engine="datafusion")["id"].to_pylist()) == [1, 2]
    assert tags["wap.batch"] == batch
    assert start <= datetime.fromisoformat(tags["wap.written_at"]) <= datetime.now(UTC)
    assert play.ledger("SELECT source, schema_version FROM batches") == [
        (tags["wap.source"], tags["wap.schema_version"])
    ]
    assert play.published() == []


def test_the_schema_version_changes_with_the_columns_but_not_with_their_order(embedded):
    rows = orders({D1: [1]})
    for sent in (rows, rows.select([3, 2, 1, 0]), rows.append_column("note", [["x"]])):
        embedded.table().write(sent)
    first, reordered, widened = embedded.ledger("SELECT schema_version FROM batches ORDER BY position")
    assert first == reordered != widened


def test_a_text_file_is_kept_byte_for_byte(embedded):
    source = embedded.file("orders.csv", b"\xef\xbb\xbfDay;ID;zip;amount\r\n2024-03-01;1;a;2.50\r\n")
    embedded.table().write(source)
    (kept,) = (embedded.staged_batches()[0] / "_input").iterdir()
    assert kept.read_bytes() == source.read_bytes()


def test_a_file_is_named_by_its_content_and_its_declared_partition(embedded):
    table, rows = embedded.table(), orders({D1: [1]}).drop_columns("day")
    first = table.write(embedded.csv(rows), partition={"day": D1})

    assert table.write(embedded.csv(rows, "renamed.csv"), partition={"day": "2024-03-01"}) == first
    assert len(embedded.staged_batches()) == 1
    assert table.write(embedded.csv(rows), partition={"day": D2}) != first


def test_a_frame_is_always_a_new_batch(play):
    table, rows = play.table(), play.native(orders({D1: [1]}))
    assert table.write(rows) != table.write(rows)


def test_a_held_file_goes_through_once_the_contract_gives_its_column_another_type(embedded):
    source = embedded.csv(["2024-03-01,A7,a,1"])
    assert embedded.wap("run", "orders", source).status == 1
    embedded.contract(columns={"id": "string"})
    assert embedded.wap("run", "orders", source).status == 0
    assert embedded.wap("incidents", "orders").json == []


def test_a_file_whose_guessed_types_lost_to_another_batchs_is_staged_afresh(embedded):
    embedded.contract(columns=None)
    whole = embedded.csv(["2024-03-01,1,a,5"], "whole.csv")
    early = embedded.wap("write", "orders", whole).json["batch"]
    embedded.wap("run", "orders", embedded.csv(["2024-03-02,2,a,2.5"]))
    assert embedded.wap("publish", "orders", early).checks["schema"]["status"] == "fail"

    assert embedded.wap("run", "orders", whole).status == 0
    assert sorted(row["amount"] for row in embedded.published()) == [2.5, 5.0]


def test_a_declared_partition_fills_in_its_column(play):
    play.contract(columns=None, partition_by=["day", "shop"])
    report = play.send(orders({D1: [1]}).drop_columns("day"), partition={"day": "2024-03-02", "SHOP": "007"})
    assert report["partitions"][0]["key"] == {"day": "2024-03-02", "shop": "007"}
    assert [(row["day"], row["shop"]) for row in play.published()] == [(D2, "007")]


def test_a_delta_table_is_a_source_named_by_its_version(play):
    source = play.root / "upstream"
    write_deltalake(source, orders({D1: [1, 2], D2: [3]}), partition_by=["day"])
    first = play.wap("run", "orders", source).json["batch"]
    assert play.wap("write", "orders", source).json["batch"] == first
    DeltaTable(source).delete("id = 2")

    assert play.wap("run", "orders", source).status == 0
    assert play.ids() == {D1: [1], D2: [3]}


def test_deleted_rows_behind_a_vector_never_appear(spark):
    source = str(spark.root / "upstream")
    frame = spark.native(orders({D1: [1, 2, 3]})).coalesce(1)
    frame.write.format("delta").option("delta.enableDeletionVectors", "true").save(source)
    spark.session.sql(f"DELETE FROM delta.`{source}` WHERE id = 2")

    refused = spark.wap("run", "orders", source, "--engine", "embedded")

    assert (refused.status, spark.published()) == (2, [])
    assert "deletionVectors" in refused.err
    assert spark.wap("run", "orders", source).status == 0
    assert spark.ids() == {D1: [1, 3]}


def test_every_kind_of_column_comes_back_as_it_was_sent(play):
    play.contract(columns=None)
    columns = {
        "day": [D1],
        "small": pa.array([1], pa.int8()),
        "single": pa.array([0.1], pa.float32()),
        "flag": [True],
        "blob": [b"\x00\xff"],
        "instant": [datetime(9999, 12, 31, 23, 59, 59, 999_999, UTC)],
        "local": [datetime(2024, 3, 31, 2, 30)],
        "point": [{"x": 1, "seen at": datetime(2024, 3, 1, tzinfo=UTC)}],
        "items": [[1, None]],
        "tags": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())),
        "a.b`c'd\"": ["${env:HOME} {x}"],
        "filename": ["mine"],
    }
    rows = pa.table(columns)
    source = play.root / "sent.parquet"
    pq.write_table(rows, source)

    play.table().run(play.session.read.parquet(str(source)) if play.session else rows)

    assert wap.open(play.root, engine="embedded").table("orders").read().to_pylist() == rows.to_pylist()
    assert play.published() == rows.to_pylist()


@pytest.mark.parametrize(
    ("column", "named"),
    [
        (pa.array([1], pa.timestamp("ns")), "nanoseconds"),
        (pa.array([1], pa.duration("s")), "which wap lacks"),
    ],
)
def test_what_delta_cannot_hold_is_refused(embedded, column, named):
    with pytest.raises(wap.UsageError, match=named):
        embedded.table().write(orders({D1: [1]}).append_column("extra", column))
    assert embedded.staged_batches() == []


def test_a_column_of_nothing_but_nulls_takes_the_tables_type(play):
    play.send(orders({D1: [1]}).append_column("note", [[7]]))
    rows = play.native(orders({D2: [2]}))
    rows = rows.selectExpr("*", "NULL AS note") if play.session else rows.append_column("note", pa.nulls(1))
    assert play.table().run(rows).passed
    assert {row["id"]: row["note"] for row in play.published()} == {1: 7, 2: None}


def test_a_project_may_live_in_a_folder_with_awkward_characters(play):
    awkward = type(play)(play.root / "a b%[1]*'é#?=x", play.session)
    awkward.contract(rules={"positive": "amount > 0"})
    for id_ in (1, 2):
        awkward.send(orders({D1: [id_]}))
    found = awkward.table().read()
    assert arrow_of(found)["id"].to_pylist() == [2]
    assert json.loads(awkward.wap("status").out)[0]["signalled"] == 1


def test_filtering_a_pandas_frame_adds_no_column(embedded):
    frame = orders({D1: [1, 2, 3, 5]}).to_pandas()
    embedded.table().run(frame[frame.id != 2])
    assert list(embedded.published()[0]) == ["day", "id", "zip", "amount"]


def test_a_column_whose_type_cannot_be_told_is_called_out(embedded):
    result = embedded.wap("run", "orders", embedded.csv(orders({D1: [1]}).append_column("later", pa.nulls(1))))
    assert "later has no values" in result.err


def test_a_day_that_is_declared_but_absent_is_not_passed_over(embedded):
    embedded.contract(partition_by=["day", "zip"])
    with pytest.raises(wap.UsageError, match="no rows of day=2024-03-02"):
        embedded.table().run(orders({D1: [1]}), partition={"day": [D1, D2]})
    embedded.send(orders({D1: [1]}))
    with pytest.raises(wap.NotSignalled, match="day=2024-03-02"):
        embedded.table().read(day=[D1, D2])

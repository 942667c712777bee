"""`wap erase` on Iceberg: the rows leave the table's old files, its snapshots and its manifests."""

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wap
from tests.iceberg import expire
from tests.interruptions import killed
from tests.playground import D1, D2, D3, arrow_of
from wap.adapters.tables.iceberg import purging

EMAIL = "zq@x.org"  # short enough for Iceberg's bounds to have it whole, and it sorts last


def people(ids_by_day):
    rows = ((day, id_) for day, ids in ids_by_day.items() for id_ in ids)
    return pa.Table.from_pylist([{"day": d, "id": n, "email": EMAIL if n == 9 else f"p{n}@x.org"} for d, n in rows])


def erase(play):
    return play.table().erase(f"email = '{EMAIL}'", by="dpo", reason="asked")


def traces(play):
    """The files that have the address in a byte, a row or a manifest's record."""

    def content(path):
        if path.suffix == ".avro":
            with path.open("rb") as file:
                return str(list(fastavro.reader(file)))
        return str(pq.ParquetFile(path).read().to_pylist() if path.suffix == ".parquet" else path.read_bytes())

    return [path for path in play.root.rglob("*") if path.is_file() and EMAIL in content(path)]


def require_whole(play):
    table = play.loaded()
    for snapshot in table.snapshots():
        assert table.scan(snapshot_id=snapshot.snapshot_id).to_arrow().num_rows == int(
            snapshot.summary["total-records"]
        )
    assert {each["snapshot_id"] for each in play.signals().values()} <= {each.snapshot_id for each in table.snapshots()}


@pytest.fixture
def lived(iceberg):
    iceberg.contract(columns=None, key=["id"], key_scope="partition")
    iceberg.send(people({D3: [7]}))
    iceberg.send(people({D1: [1, 9], D2: [2]}))
    return iceberg


def test_no_file_has_the_rows_and_the_rest_goes_on_working(iceberg_play):
    play = iceberg_play
    play.contract(columns=None, key=["id"], key_scope="partition")
    play.send(people({D3: [7]}))
    play.send(people({D1: [1, 9], D2: [2]}))
    merged = play.send(people({D1: [1, 3]}), mode="merge")
    with play.loaded().update_schema() as schema:
        schema.add_column("later", play.loaded().schema().find_type("id"))
    assert {path.suffix for path in traces(play)} >= {".parquet", ".avro"}

    assert erase(play).rows == 1
    assert traces(play) == [] and play.ids() == {D1: [1, 3], D2: [2], D3: [7]} and len(play.signals()) == 3
    assert [each.sequence_number for each in play.loaded().snapshots()] == [1, 4]  # the first never had the row
    require_whole(play)
    play.table().rollback(batch=merged["batch"])
    assert arrow_of(play.table().read(day=D1))["id"].to_pylist() == [1]


@pytest.mark.parametrize("expires", [False, True])
def test_rows_that_another_writer_deleted_leave_its_files_and_manifests(lived, expires):
    lived.insert(people({D2: [9]}))
    lived.loaded().delete("id = 9")
    if expires:  # PyIceberg leaves the files
        expire(lived.loaded())

    erase(lived)
    assert traces(lived) == [] and lived.ids() == {D1: [1], D2: [2], D3: [7]} and str(D3) in lived.signals()
    require_whole(lived)


def test_a_tag_that_has_the_rows_is_named_and_left(lived):
    lived.loaded().manage_snapshots().create_tag(lived.loaded().current_snapshot().snapshot_id, "audit").commit()
    with pytest.raises(wap.UsageError, match="Drop the tag, and erase again"):
        erase(lived)
    assert lived.loaded().scan().use_ref("audit").to_arrow().num_rows == 4

    lived.loaded().manage_snapshots().remove_tag("audit").commit()
    erase(lived)
    assert traces(lived) == []


def test_an_erasure_that_is_killed_after_the_expiry_is_finished_by_the_next(lived, monkeypatch):
    killed(monkeypatch, purging, "_delete_unneeded", lambda: erase(lived))
    assert traces(lived)
    erase(lived)
    assert traces(lived) == [] and lived.ids() == {D1: [1], D2: [2], D3: [7]}


def test_the_files_of_a_renamed_table_in_the_same_folder_are_reported_and_left(lived):
    lived.catalog.rename_table("shop.orders", "shop.kept")
    lived.send(people({D1: [4, 9]}))

    report = erase(lived)
    assert lived.ids() == {D1: [4]} and lived.ids("kept")[D1] == [1, 9]
    assert any("may be another table's" in each.what for each in report.unreachable)

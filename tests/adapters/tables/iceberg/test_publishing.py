"""Publishing to Iceberg, as PyIceberg then reads it."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.transforms import BucketTransform, DayTransform

import wap
from tests.iceberg import compact, delete_by_value, expire
from tests.interruptions import killed, once
from tests.playground import D1, D2, D3, ORDERS, ORDERS_SCHEMA, arrow_of, orders
from wap.adapters.tables.iceberg.catalog import CatalogTable
from wap.adapters.tables.iceberg.format import IcebergFormat

TIMES = [datetime(1969, 12, 31, 23, 59, 59, 999_999), datetime(2024, 3, 1, 23, 30), datetime(2024, 3, 31, 2, 30), None]


def read_ids(play, **partition):
    return sorted(arrow_of(play.table().read(**partition))["id"].to_pylist())


def bounds(play, column):
    table = play.loaded()
    id_ = table.schema().find_field(column).field_id
    return [task.file.lower_bounds[id_] for task in table.scan().plan_files() if id_ in (task.file.lower_bounds or {})]


def test_each_mode_is_one_commit_and_can_be_rolled_back(iceberg_play):
    play = iceberg_play
    play.contract(key=["id"], key_scope="table", rules={"positive": "amount > 0"})
    play.send(pa.concat_tables([orders({D1: [1, 2], D2: [3]}), orders({D3: [4]}, amount=-1)]))
    assert (play.ids(), sorted(play.signals())) == ({D1: [1, 2], D2: [3]}, [str(D1), str(D2)])

    play.send(orders({D1: [5]}), mode="append")
    moved = play.send(orders({D2: [1, 6]}, amount=7), mode="merge")
    assert play.ids() == {D1: [2, 5], D2: [1, 3, 6]} and read_ids(play, day=D2) == [1, 3, 6]
    assert play.table().ask("SELECT sum(amount) AS total FROM orders").rows.to_pylist() == [{"total": 29}]

    play.table().rollback(batch=moved["batch"])
    table = play.loaded()
    assert play.ids() == {D1: [1, 2, 5], D2: [3]}
    assert [each.summary.operation.value for each in table.snapshots()] == ["append", "append", *["overwrite"] * 2]
    assert {(s["version"], s["snapshot_id"]) for s in play.signals().values()} == {
        (4, table.current_snapshot().snapshot_id)
    }
    assert table.current_snapshot().summary["total-records"] == "4"
    assert wap.open(play.root).gc(retention="0").removed and read_ids(play) == [1, 2, 3, 5]


def test_a_change_feed_comes_out_in_order(iceberg_play):
    changes = {"order_by": "seq", "delete_when": "op = 'D'", "except": ["op", "seq"]}
    iceberg_play.contract(columns=None, mode="merge", key=["id"], key_scope="table", changes=changes)
    for sent in (
        [(1, D1, 1, "I"), (2, D1, 2, "I")],
        [(1, D2, 5, "U"), (2, D1, 6, "D")],
        [(2, D1, 3, "U"), (3, D1, 4, "I")],
    ):
        iceberg_play.send(
            pa.Table.from_pylist([dict(zip(("id", "day", "seq", "op"), row, strict=True)) for row in sent])
        )
    assert iceberg_play.ids() == {D2: [1], D1: [3]}


@pytest.mark.parametrize(
    ("unit", "zone", "starts"),
    [
        ("year", UTC, ["1969-01-01", "2024-01-01"]),
        ("month", None, ["1969-12-01", "2024-03-01"]),
        ("day", UTC, ["1969-12-31", "2024-03-01", "2024-03-31"]),
        ("hour", UTC, ["1969-12-31T23:00:00Z", "2024-03-01T23:00:00Z", "2024-03-31T02:00:00Z"]),
        ("hour", None, ["1969-12-31T23:00:00", "2024-03-01T23:00:00", "2024-03-31T02:00:00"]),
    ],
)
def test_a_time_partition_has_its_own_verdict_and_readers_find_its_rows(iceberg, unit, zone, starts):
    iceberg.contract(columns=None, partition_by=[f"{unit}s(ts)"])
    times = pa.array(TIMES, pa.timestamp("us", zone and "UTC"))
    iceberg.send(pa.table({"id": [1, 2, 3, 4], "ts": times}))

    table = iceberg.loaded()
    assert set(iceberg.signals()) == {None, *starts}
    assert (table.schema().column_names, str(table.spec().fields[0].transform)) == (["id", "ts"], unit)
    for id_, time in enumerate(times.to_pylist()[:3], 1):
        assert table.scan(f"ts = '{time.isoformat()}'").to_arrow()["id"].to_pylist() == [id_]
    assert iceberg.table().read(**{f"ts_{unit}": starts[0]}).to_pylist() == [{"id": 1, "ts": times[0].as_py()}]


def test_a_day_of_a_timestamp_is_held_replaced_merged_and_rolled_back(iceberg_play):
    play = iceberg_play
    play.contract(columns=None, partition_by=["days(ts)"], key=["id"], key_scope="table", rules={"small": "id < 9"})
    first = play.file(
        "first.csv", "id,ts\n1,2024-03-01T23:30:00-02:00\n2,2024-03-01T10:00:00Z\n9,2024-03-03T10:00:00Z\n"
    )
    assert play.wap("run", "orders", first).verdicts == ["pass", "pass", "fail"]

    moved = play.send(pa.table({"id": [2], "ts": [datetime(2024, 3, 2, 5, tzinfo=UTC)]}), mode="merge")
    assert read_ids(play, ts_day=D2) == [1, 2] and len(play.published()) == 2
    play.table().rollback(batch=moved["batch"])
    assert (read_ids(play, ts_day=D1), read_ids(play, ts_day=D2)) == ([2], [1])


def test_a_row_outside_its_period_is_held_and_cannot_be_overridden(iceberg):
    iceberg.contract(columns=None, partition_by=["days(ts)"])
    report = iceberg.send(pa.table({"ts": [datetime(2024, 3, 1, tzinfo=UTC)], "ts_day": [D2]}))
    assert [each["verdict"] for each in report["partitions"]] == ["fail"]

    result = iceberg.wap(
        "override", "orders", report["batch"], "--partition", f"ts_day={D2}", "--by", "a", "--reason", "b"
    )
    assert (result.status, iceberg.published()) == (2, []) and "ts is outside the partition's day" in result.out


@pytest.mark.parametrize(("text", "words"), [("id,ts\n1,soon\n", "ts is a string"), ("id\n1\n", "no column ts")])
def test_a_source_without_times_is_refused(iceberg, text, words):
    iceberg.contract(columns=None, partition_by=["days(ts)"])
    result = iceberg.wap("run", "orders", iceberg.file("in.csv", text))
    assert result.status == 2 and words in result.out


def test_a_time_that_does_not_cast_is_named_as_it_was_sent(iceberg):
    iceberg.contract(partition_by=["days(ts)"], columns={"ts": "timestamp"})
    refused = iceberg.wap("run", "orders", iceberg.file("sent.csv", "id,ts\n1,soon\n"), as_json=False)
    assert refused.status == 2 and "ts is 'soon', which is not a timestamp" in refused.err


@pytest.mark.parametrize(("columns", "name"), [(None, "TS"), ({"Ts": "timestamp"}, "Ts")])
def test_a_time_partition_may_name_its_column_in_another_letter_case(iceberg, columns, name):
    iceberg.contract(partition_by=["days(TS)"], columns=columns)
    for id_ in (1, 2):
        iceberg.send(pa.table({"id": [id_], "ts": [TIMES[1].replace(tzinfo=UTC)]}))
    assert [each["key"] for each in iceberg.signals().values()] == [{f"{name}_day": str(D1)}]
    assert read_ids(iceberg) == [2]


@pytest.mark.parametrize(("unit", "missing"), [("months", ["2023-12-01", "2024-02-01"]), ("years", [])])
def test_a_range_goes_by_the_time_partitions_unit_and_leaves_its_column_out(iceberg, unit, missing):
    iceberg.contract(partition_by=[f"{unit}(ts)"], columns=None)
    iceberg.send(pa.table({"id": [1], "ts": [date(2024, 1, 15)]}))
    found = iceberg.table().read_range("2023-12-01", "2024-02-29", allow_gaps=True)
    assert [str(gap.at.date()) for gap in found.gaps] == missing
    assert found.rows.to_pylist() == [{"id": 1, "ts": date(2024, 1, 15)}]


@pytest.mark.parametrize(("stated", "key"), [("{}", "dt"), ("months({})", "dt_month")])
def test_renaming_a_partitions_column_withdraws_the_signals_until_a_recheck(iceberg, stated, key):
    iceberg.contract(partition_by=[stated.format("day")])
    iceberg.send(orders({D1: [1]}))
    with iceberg.loaded().update_schema() as change:
        change.rename_column("day", "dt")
    with pytest.raises(wap.NotSignalled):
        iceberg.table().read()

    iceberg.contract(partition_by=[stated.format("dt")], columns=None)
    assert iceberg.wap("recheck", "orders").status == 0 and read_ids(iceberg, **{key: D1}) == [1]


def test_required_fields_bind_only_where_what_holds_them_is_there(iceberg_play):
    def columns(nullable):
        point = pa.struct([pa.field("x", pa.int64(), nullable), pa.field("note", pa.string())])
        points = pa.list_(pa.field("element", point, nullable))
        shape = pa.struct([pa.field("at", point, nullable), pa.field("via", points, nullable)])
        named = pa.map_(pa.string(), pa.field("value", points, nullable))
        return pa.schema({"day": pa.date32(), "id": pa.int64(), "shape": shape, "all": pa.list_(point), "by": named})

    point, unset = {"x": 1, "note": None}, {"shape": None, "all": None, "by": None}
    good = [unset, {"shape": {"at": point, "via": [point]}, "all": [None, point], "by": [("a", [point])]}]
    bad = [{"shape": {"at": point, "via": [None]}}, {"all": [{"note": "no x"}]}, {"by": [("a", None)]}]
    rows = [{"day": D1, "id": n, **row} for n, row in enumerate(good)]
    held = [{"day": date(2024, 4, n), "id": n, **row} for n, row in enumerate(bad, 2)]
    iceberg_play.create(columns(nullable=False))
    iceberg_play.contract(columns=None)
    report = iceberg_play.send(pa.Table.from_pylist(rows + held, columns(nullable=True)))
    assert [each["verdict"] for each in report["partitions"]] == ["pass", "fail", "fail", "fail"]
    assert arrow_of(iceberg_play.table().read()).sort_by("id").to_pylist() == rows
    (task,) = iceberg_play.loaded().scan().plan_files()
    assert not pq.read_schema(task.file.file_path.removeprefix("file://")).field("shape").type.field("at").nullable


def test_a_tables_folder_is_no_source(iceberg):
    iceberg.send(orders({D1: [1]}))
    iceberg.contract("copy")
    refused = iceberg.wap("run", "copy", iceberg.location(), as_json=False)
    assert refused.status == 2 and "holds an Iceberg table" in refused.err


def test_trino_has_a_nested_namespace_as_one_schema(iceberg):
    iceberg.namespace = "shop.eu"
    iceberg.contract()
    iceberg.send(orders({D1: [1]}))
    sql = iceberg.wap("view", "orders", "--dialect", "trino", as_json=False).out
    assert 'VIEW "shop.eu"."orders_signalled"' in sql and 'FROM "shop.eu"."orders"' in sql


def test_on_delta_a_time_partition_is_a_column(play):
    play.contract(columns=None, partition_by=["hours(ts)"])
    play.send(pa.table({"ts": [datetime(2024, 3, 1, 5, 6, tzinfo=UTC)]}))
    assert [row["ts_hour"] for row in play.published()] == [datetime(2024, 3, 1, 5, tzinfo=UTC)]


def test_every_type_and_odd_names_come_back(iceberg_play):
    values = {
        "day": pa.array(["a b/é=%2F"]),
        "a b.c": pa.array([1], pa.int16()),
        "money": pa.array([Decimal("1.50")], pa.decimal128(30, 2)),
        "nan": pa.array([float("inf")], pa.float32()),
        "old": pa.array([date(1500, 1, 1)]),
        "raw": pa.array([b"\x00"]),
        "tags": pa.array([[{"k": 1}, None]]),
        "map": pa.array([[("a", [True])]], pa.map_(pa.string(), pa.list_(pa.bool_()))),
    }
    iceberg_play.contract(columns=None)
    iceberg_play.send(sent := pa.table(values).drop_columns(["old"] if iceberg_play.session else []))
    assert arrow_of(iceberg_play.table().read()).to_pylist() == sent.to_pylist()
    assert (
        iceberg_play.loaded().scan(selected_fields=("day", "money")).to_arrow().to_pylist()
        == sent.select([0, 2]).to_pylist()
    )


def test_columns_are_followed_by_their_ids(iceberg_play):
    play = iceberg_play
    play.contract(columns=None)
    play.send(
        pa.table(
            {"day": [D1], "id": pa.array([1], pa.int32()), "a": ["old a"], "b": ["old b"], "s": [{"x": 1, "y": 2}]}
        )
    )
    with play.loaded().update_schema() as schema:
        schema.rename_column("a", "c").delete_column("b").rename_column("s.x", "z").delete_column("s.y")
    play.contract(columns={"id": "bigint"})
    new = {"day": D2, "id": 2**40, "c": "c", "s": {"z": 3, "y": 4}, "a": "new a", "b": "new b"}
    play.send(pa.Table.from_pylist([new]))

    old = {"day": D1, "id": 1, "c": "old a", "s": {"z": 1, "y": None}, "a": None, "b": None}
    for rows in (play.published(), arrow_of(play.table().read()).to_pylist()):
        assert sorted(rows, key=lambda row: row["id"]) == [old, new]
    assert len(play.signals()) == 2


def test_a_renamed_column_is_read_as_a_query_needs_it(iceberg):
    iceberg.send(orders({D1: [1, 2]}))
    with iceberg.loaded().update_schema() as schema:
        schema.rename_column("id", "was").rename_column("zip", "code")
    with iceberg.loaded().update_schema() as schema:
        schema.rename_column("code", "id")
    answer = iceberg.table().ask("SELECT id, was FROM orders WHERE was > 1")
    assert answer.rows.to_pylist() == [{"id": "10001", "was": 2}]


def test_a_table_is_adopted_with_files_that_have_no_ids(iceberg_play):
    play = iceberg_play
    pq.write_table(orders({D1: [1, 2]}), path := play.root / "plain.parquet", store_decimal_as_integer=True)
    play.create(ORDERS_SCHEMA, [("day", DayTransform())]).add_files([f"file://{path}"])
    assert play.wap("adopt", "orders").status == 0 and read_ids(play, day=D1) == [1, 2]

    play.send(orders({D1: [3, 4]}))
    play.table().rollback(partition={"day": D1})
    assert play.ids() == {D1: [1, 2]}


def test_a_required_column_holds_only_the_partition_with_a_null(iceberg):
    iceberg.create(ORDERS_SCHEMA.set(2, pa.field("zip", pa.string(), nullable=False)))
    report = iceberg.send(orders({D1: [1], D2: [2]}).set_column(2, "zip", pa.array(["1", None])))
    assert [each["verdict"] for each in report["partitions"]] == ["pass", "fail"] and iceberg.ids() == {D1: [1]}


def test_the_tables_properties_are_honoured(iceberg):
    properties = {
        "write.parquet.compression-codec": "gzip",
        "write.metadata.metrics.column.id": "none",
        "write.data.path": f"file://{iceberg.root}/elsewhere",
        "write.object-storage.enabled": "true",
        "commit.manifest.min-count-to-merge": "3",
        "write.metadata.delete-after-commit.enabled": "true",
        "write.metadata.previous-versions-max": "2",
    }
    iceberg.create(ORDERS_SCHEMA, **properties)
    for id_ in range(6):
        iceberg.send(orders({D1: [id_]}), mode="append")

    files, table = list(iceberg.root.glob("elsewhere/*/**/*.parquet")), iceberg.loaded()
    assert [pq.read_metadata(file).row_group(0).column(0).compression for file in files] == ["GZIP"] * 6
    assert not bounds(iceberg, "id") and len(bounds(iceberg, "zip")) == 6
    assert len(table.current_snapshot().manifests(table.io)) <= 3
    assert len(list(iceberg.location().glob("metadata/*.json"))) == 3
    assert iceberg.ids() == {D1: [*range(6)]} and read_ids(iceberg) == [*range(6)]


def test_a_sensitive_column_has_no_bounds_in_the_manifests(iceberg):
    iceberg.send(orders({D1: [1]}))
    iceberg.contract(sensitive=["zip"])
    iceberg.send(orders({D2: [2]}))
    assert iceberg.loaded().properties["write.metadata.metrics.column.zip"] == "counts"
    assert not bounds(iceberg, "zip") and len(bounds(iceberg, "id")) == len(iceberg.signals()) == 2


def _old_spec(play):
    play.create(ORDERS_SCHEMA, ()).append(orders({D1: [1], D2: [2]}))
    with play.loaded().update_spec() as spec:
        spec.add_identity("day")


@pytest.mark.parametrize(
    ("prepare", "words"),
    [
        (lambda play: play.create(ORDERS_SCHEMA, ["day", ("id", BucketTransform(4))]), "spec [day, bucket[4](id)]"),
        (lambda play: play.create(ORDERS_SCHEMA, ["zip"]), "State partition_by: [zip]"),
        (_old_spec, "an earlier partition spec"),
        (lambda play: play.create(ORDERS_SCHEMA, **{"format-version": "1"}), "format version 1"),
        (lambda play: play.create(ORDERS_SCHEMA, **{"write.format.default": "orc"}), "write.format.default orc"),
        (lambda play: play.create(ORDERS_SCHEMA.append(pa.field("at", pa.time64("us")))), "at has Iceberg's type time"),
        (lambda play: play.contract(columns={**ORDERS["columns"], "id": "smallint"}), "id is a smallint"),
    ],
)
def test_what_wap_cannot_honour_is_refused_by_name_before_staging(iceberg, prepare, words):
    prepare(iceberg)
    result = iceberg.wap("run", "orders", iceberg.csv(orders({D1: [1]})))
    assert result.status == 2 and words in result.json["error"] and not iceberg.staged_batches()


def test_a_table_in_another_layout_can_still_be_audited(iceberg_play):
    _old_spec(iceberg_play)
    iceberg_play.contract(rules={"small": "id < 2"})
    assert iceberg_play.wap("backtest", "orders").verdicts == ["pass", "fail"]


def test_a_change_from_outside_withdraws_just_its_partitions(iceberg):
    iceberg.send(orders({D1: [1], D2: [2], D3: [3]}))
    iceberg.insert(orders({D1: [4]}))
    assert sorted(iceberg.signals()) == [str(D2), str(D3)]

    first = iceberg.loaded().current_snapshot().snapshot_id
    iceberg.send(orders({D2: [5]}))
    iceberg.loaded().manage_snapshots().rollback_to_snapshot(first).commit()
    assert list(iceberg.signals()) == [str(D3)]

    iceberg.send(orders({D2: [5]}))
    assert sorted(iceberg.signals()) == [str(D2), str(D3)] and read_ids(iceberg) == [3, 5]


def test_a_table_that_is_dropped_and_filled_again_has_none_of_its_signals(iceberg):
    iceberg.send(orders({D1: [1]}))
    iceberg.catalog.drop_table((iceberg.namespace, "orders"))
    iceberg.create(ORDERS_SCHEMA)
    iceberg.insert(orders({D1: [7]}))  # as many rows, at the same sequence number
    assert iceberg.signals() == {}


def test_a_recheck_does_not_vouch_for_the_rows_that_the_table_is_set_back_to(iceberg):
    iceberg.send(orders({D1: [1]}))
    first = iceberg.loaded().current_snapshot()
    iceberg.loaded().delete("id = 1")
    iceberg.insert(orders({D1: [2]}))
    assert iceberg.wap("recheck", "orders").status == 0
    iceberg.loaded().manage_snapshots().set_current_snapshot(first.snapshot_id).commit()
    expire(iceberg.loaded())
    assert iceberg.signals() == {}


def test_a_commit_to_another_branch_changes_nothing(iceberg):
    iceberg.create(ORDERS_SCHEMA, ())
    iceberg.contract(partition_by=None)
    iceberg.send(orders({D1: [1]}))
    table = iceberg.loaded()
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "trial").commit()
    table.append(orders({D1: [9]}), branch="trial")

    assert read_ids(iceberg) == [1]
    iceberg.send(orders({D1: [2]}), mode="append")
    assert read_ids(iceberg) == [1, 2] and iceberg.signals()[None]["version"] == 3


@pytest.mark.parametrize("change", ["none", "insert", "delete", "step back"])
def test_signals_outlast_a_compaction_and_an_expiry_that_wap_did_not_see_but_no_change(iceberg, change):
    iceberg.send(orders({D1: [1], D2: [2]}))
    appended = iceberg.send(orders({D1: [3]}), mode="append")
    earlier = iceberg.loaded().current_snapshot().snapshot_id
    iceberg.send(orders({D2: [4]}))
    {
        "none": lambda: None,
        "insert": lambda: iceberg.insert(orders({D2: [5]})),
        "delete": lambda: iceberg.loaded().delete("id = 4"),
        "step back": lambda: iceberg.loaded().manage_snapshots().rollback_to_snapshot(earlier).commit(),
    }[change]()
    compact(iceberg.loaded())
    expire(iceberg.loaded())

    signals = iceberg.signals()
    if change != "none":
        assert str(D2) not in signals
        return
    assert {each["snapshot_id"] for each in signals.values()} == {iceberg.loaded().current_snapshot().snapshot_id}
    iceberg.send(orders({D1: [3]}), mode="append", batch_id=None)
    iceberg.table().rollback(batch=appended["batch"])
    assert iceberg.ids() == {D1: [1], D2: [4]} and len(signals) == 2


def test_a_killed_publication_is_signalled_after_its_snapshot_has_expired(iceberg, monkeypatch):
    source = iceberg.csv(orders({D1: [1]}))
    killed(monkeypatch, IcebergFormat, "finish", lambda: iceberg.table().run(source, mode="append"))
    iceberg.insert(orders({D2: [2]}))
    expire(iceberg.loaded())

    iceberg.table().run(source, mode="append")
    assert iceberg.ids() == {D1: [1], D2: [2]} and list(iceberg.signals()) == [str(D1)]


def test_a_file_that_is_taken_for_an_orphan_just_before_its_commit_is_put_back(iceberg, monkeypatch):
    once(monkeypatch, CatalogTable, "commit", lambda: next(iceberg.location().glob("data/*")).unlink())
    iceberg.send(orders({D1: [1], D2: [2]}))
    assert iceberg.ids() == {D1: [1], D2: [2]} and len(iceberg.signals()) == 2


def test_a_changed_file_loses_its_signal_and_is_restored_by_sending_it_again(iceberg):
    source = iceberg.csv(orders({D1: [1]}))
    iceberg.table().run(source, mode="append")
    (file,) = iceberg.location().glob("data/*")
    file.write_bytes(file.read_bytes().replace(b"10001", b"10002"))
    with pytest.raises(wap.NotSignalled, match="changed outside wap"):
        iceberg.table().read(day=D1)

    iceberg.table().run(source, mode="append")
    assert iceberg.table().read(day=D1)["zip"].to_pylist() == ["10001"]


@pytest.mark.parametrize("on_rest", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_first_publication_that_is_fenced_off_binds_the_table_to_nothing(tmp_path, request, monkeypatch, on_rest):
    from tests.iceberg import Iceberg

    play = Iceberg(tmp_path, address=request.getfixturevalue("rest_catalog") if on_rest else None)
    killed(monkeypatch, IcebergFormat, "commit", lambda: play.send(orders({D1: [1]})))
    play.contract(columns=None, partition_by=["zip"])
    play.send(orders({D2: [2]}).drop_columns("amount"))
    assert play.published() == [{"day": D2, "id": 2, "zip": "10001"}] and list(play.signals()) == ["10001"]


def test_relative_paths_start_from_the_project_and_variables_are_filled_in(iceberg, monkeypatch):
    settings = {"uri": "sqlite:///${FILE}", "warehouse": "lake", "pool_pre_ping": True}
    iceberg.file("conf/wap.yml", json.dumps({"catalogs": {"lake": {"iceberg": settings}}}))
    assert iceberg.wap("validate").status == 0
    monkeypatch.setenv("FILE", "catalog.db")
    iceberg.send(orders({D1: [1]}))
    assert iceberg.ids() == {D1: [1]} and iceberg.table().location == iceberg.location()


def test_a_catalog_that_is_down_is_an_outage_and_its_secrets_are_not_told(iceberg):
    from tests.services.process import HOST, free_ports

    settings = {"type": "rest", "uri": f"http://me:hunter2@{HOST}:{free_ports(1)[0]}/s3cret", "token": "s3cret"}
    iceberg.file("conf/wap.yml", json.dumps({"catalogs": {"lake": {"iceberg": settings}}}))
    result = iceberg.wap("run", "orders", iceberg.csv(orders({D1: [1]})))
    assert result.status == 3 and "lake.shop.orders cannot be reached" in result.out
    assert not any(secret in result.out + result.err for secret in ("hunter2", "s3cret"))


def test_a_table_on_s3_in_a_catalog_in_postgresql(iceberg, s3, postgres):
    from pyiceberg.catalog import load_catalog

    keys = {"s3.access-key-id": s3.environment["AWS_ACCESS_KEY_ID"], "s3.region": "us-east-1"}
    keys |= {"s3.secret-access-key": s3.environment["AWS_SECRET_ACCESS_KEY"], "s3.endpoint": s3.endpoint}
    uri = postgres.new_database().replace("postgresql://", "postgresql+psycopg://")
    settings = {"uri": uri, "warehouse": s3.new_warehouse(), **keys}
    iceberg.file("conf/wap.yml", json.dumps({"catalogs": {"lake": {"iceberg": settings}}}))
    iceberg.catalog = load_catalog("lake", **settings)
    iceberg.contract(key=["id"], key_scope="partition")

    iceberg.send(orders({D1: [1, 2]}))
    iceberg.send(orders({D1: [2, 3]}), mode="merge")
    iceberg.table().erase("id = 1", by="dpo", reason="asked")
    assert iceberg.ids() == {D1: [2, 3]} and read_ids(iceberg) == [2, 3]


def test_equality_deletes_withdraw_their_partition_and_are_refused_by_name(iceberg):
    iceberg.send(orders({D1: [1], D2: [2]}))
    delete_by_value(iceberg.loaded(), D1, 1)

    assert list(iceberg.signals()) == [str(D2)] and read_ids(iceberg) == [2]
    with pytest.raises(wap.UsageError, match="equality delete files"):
        iceberg.send(orders({D3: [3]}))
    assert len(iceberg.staged_batches()) == 1

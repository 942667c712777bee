"""A table grows by the wider types that its contract states, and by new fields in its structs."""

from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import wap
from tests.interruptions import killed
from tests.playground import D1, D2, D3, arrow_of, checks_of
from wap.adapters.tables.delta import link
from wap.core.sql.types import parse_type, type_name

BIG = 3_000_000_000
OSLO, BERGEN = {"city": "Oslo"}, {"city": "Bergen", "zip": "5003"}


def state(play, columns, **contract):
    play.contract(columns={"day": "date", **columns}, **contract)


def rows(day, *ids, **columns):
    return pa.table({"day": [day] * len(ids), "id": ids, **columns})


def types(play):
    return {f.name: type_name(f.type) for f in pa.schema(DeltaTable(play.location()).schema().to_arrow())}


def outcome(report):
    (partition,) = report["partitions"]
    return partition["published"], checks_of(partition)["schema"]["message"]


def by_id(found, column):
    return {row["id"]: row[column] for row in found}


def test_a_wider_type_widens_the_table_and_keeps_its_signals_and_its_past(play):
    narrow = {"id": "int", "price": "decimal(4,2)", "share": "float", "n": "smallint", "tags": "array<int>"}
    wide = {"id": "bigint", "price": "decimal(12,3)", "share": "double", "n": "double", "tags": "array<bigint>"}
    values = {"price": [Decimal("1.25")], "share": [0.5], "n": [7], "tags": [[1, None]]}
    state(play, narrow)
    play.send(rows(D1, 1, **values))
    replaced = play.send(rows(D1, 2, **values))["batch"]
    state(play, wide)

    report = play.send(rows(D2, BIG, **values))

    assert outcome(report) == (True, "id has a wider type, and publishing widens the table from int to bigint")
    assert types(play) == {"day": "date", **wide}
    assert DeltaTable(play.location()).protocol().min_reader_version == 1
    signal = play.signals()[str(D1)]
    assert signal["batch"] == replaced
    assert DeltaTable(play.location(), version=signal["version"]).to_pyarrow_dataset().to_table()["id"].to_pylist() == [
        2
    ]

    play.table().rollback(partition={"day": D1})

    expected = [rows(day, id_, **values).to_pylist()[0] for day, id_ in ((D1, 1), (D2, BIG))]
    assert arrow_of(play.table().read()).sort_by("id").to_pylist() == expected
    assert sorted(play.published(), key=lambda row: row["id"]) == expected


@pytest.mark.parametrize(
    ("narrow", "value", "wide"),
    [("int", BIG, "bigint"), ("decimal(4,2)", "123.456", '"decimal(6,3)"'), ("bigint", 2**70, '"decimal(22,0)"')],
)
def test_the_advice_for_a_value_that_does_not_fit_works(embedded, narrow, value, wide):
    state(embedded, {"id": narrow})
    embedded.wap("run", "orders", embedded.file("1.csv", f"day,id\n{D1},1\n"))
    source = embedded.file("2.csv", f"day,id\n{D2},{value}\n")
    message = embedded.wap("run", "orders", source).checks["cast"]["message"]
    assert f"state {wide} for it under columns" in message and "a int" not in message

    state(embedded, {"id": wide.strip('"')})

    assert embedded.wap("run", "orders", source).status == 0
    assert embedded.ids() == {D1: [1], D2: [Decimal(value)]}


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_rows_are_added_and_taken_back_across_a_widening(embedded, mode):
    state(embedded, {"id": "int"}, mode=mode, key=["id"], key_scope="table")
    first = embedded.file("1.csv", f"day,id\n{D1},1\n{D3},9\n")
    embedded.wap("run", "orders", first)
    second = embedded.send(rows(D1, 2))["batch"]
    state(embedded, {"id": "bigint"}, mode=mode, key=["id"], key_scope="table")

    widening = embedded.send(rows(D1, BIG))["batch"]
    assert embedded.wap("run", "orders", first).status == 0
    assert embedded.ids() == {D1: [1, 2, BIG], D3: [9]}

    for batch in (widening, second):
        embedded.table().rollback(batch=batch)
    embedded.send(rows(D1, 3))

    assert (embedded.ids(), types(embedded)["id"]) == ({D1: [1, 3], D3: [9]}, "bigint")
    assert {day: each["rows"] for day, each in embedded.signals().items()} == {str(D1): 2, str(D3): 1}


def test_a_change_feed_widens_its_key_and_its_history_and_remembers_its_deletes(embedded):
    changes = {"order_by": "seq", "delete_when": "op = 'D'", "except": ["op", "seq"], "history": True}
    feed = {"mode": "merge", "key": ["id"], "key_scope": "table", "changes": changes}
    state(embedded, {"id": "int", "seq": "int"}, **feed)
    embedded.send(rows(D1, 1, 2, seq=[1, 5], op=["I", "D"]))
    state(embedded, {"id": "bigint", "seq": "bigint"}, **feed)

    report = embedded.send(rows(D1, 1, 2, BIG, seq=[BIG, 4, 7], op=["D", "I", "I"]))

    assert by_id(embedded.published(), "valid_to") == {1: BIG, 2: 5, BIG: None}
    embedded.table().rollback(batch=report["batch"])
    assert by_id(embedded.published(), "valid_to") == {1: None}


def test_only_a_publication_widens(embedded):
    state(embedded, {"id": "int"})
    embedded.send(rows(D1, 1))
    state(embedded, {"id": "bigint"}, rules={"positive": "id > 0"})

    assert not outcome(embedded.send(rows(D2, -BIG)))[0]
    assert embedded.table().audit(embedded.table().write(rows(D2, BIG))).passed
    assert (embedded.version(), types(embedded)["id"]) == (0, "int")


@pytest.mark.parametrize(
    ("before", "after", "advice"),
    [("bigint", "int", "never narrowed, so state bigint"), ("bigint", "double", ""), ("int", "string", "")],
)
def test_a_type_that_could_lose_values_is_held_and_cannot_be_overridden(embedded, before, after, advice):
    state(embedded, {"id": before})
    embedded.send(rows(D1, 1))
    state(embedded, {"id": after})

    report = embedded.send(rows(D2, "2"))

    assert not outcome(report)[0] and advice in outcome(report)[1]
    override = embedded.wap("override", "orders", report["batch"], "--by", "ada", "--reason", "test")
    assert (override.status, embedded.version()) == (2, 0)


def test_a_wider_type_that_the_contract_does_not_state_widens_nothing(embedded):
    state(embedded, {})
    early = embedded.table().write(rows(D2, BIG))
    embedded.send(rows(D1, 1).cast(pa.schema({"day": pa.date32(), "id": pa.int32()})))

    assert "To widen the table, state" in embedded.wap("publish", "orders", early).checks["schema"]["message"]
    assert embedded.wap("override", "orders", early, "--by", "ada", "--reason", "test").status == 2
    assert types(embedded)["id"] == "int"


def test_a_partition_column_is_widened_only_where_its_partitions_keep_their_names(embedded):
    state(embedded, {"id": "int", "on": "date"}, partition_by=["id"])
    embedded.send(rows(D1, 1, on=[D1]))
    state(embedded, {"id": "bigint", "on": "timestamp_ntz"}, partition_by=["id"])
    embedded.send(rows(D1, BIG, on=[D1]))
    assert sorted(embedded.signals()) == ["1", str(BIG)]
    assert by_id(embedded.published(), "on") == dict.fromkeys((1, BIG), datetime(2024, 3, 1))

    state(embedded, {"id": "decimal(22,2)"}, partition_by=["id"])

    assert "partition column" in outcome(embedded.send(rows(D1, 2, on=[D1])))[1]


def test_another_writers_rows_and_comments_survive_and_gain_no_signal(embedded):
    schema = pa.schema([("day", pa.date32()), pa.field("id", pa.int32(), metadata={"comment": "the order"})])
    write_deltalake(embedded.location(), rows(D1, 1).cast(schema), partition_by=["day"])
    state(embedded, {"id": "bigint"})

    embedded.send(rows(D2, BIG))

    assert (embedded.ids(), list(embedded.signals())) == ({D1: [1], D2: [BIG]}, [str(D2)])
    assert DeltaTable(embedded.location()).schema().fields[1].metadata == {"comment": "the order"}


def test_a_widening_can_be_killed_and_raced(embedded, monkeypatch):
    state(embedded, {"id": "int"})
    embedded.send(rows(D1, 1))
    state(embedded, {"id": "bigint"})
    batch = embedded.table().write(rows(D2, BIG))
    killed(monkeypatch, link, "commit_after", lambda: embedded.table().publish(batch))
    widen = link.widen

    def overtaken(table, staged):
        if table.version == 0:
            write_deltalake(embedded.location(), rows(D3, 3), mode="append")
        widen(table, staged)

    monkeypatch.setattr(link, "widen", overtaken)
    embedded.table().publish(batch)

    assert (embedded.ids(), sorted(embedded.signals())) == ({D1: [1], D2: [BIG], D3: [3]}, [str(D1), str(D2)])


def test_a_damaged_file_is_not_rewritten_into_a_sound_one(embedded):
    state(embedded, {"id": "int"})
    embedded.send(rows(D1, 1))
    (file,) = embedded.location().glob("*.parquet")
    file.write_bytes(file.read_bytes().replace(b"parquet-cpp", b"parquet-cxx"))
    state(embedded, {"id": "bigint"})

    with pytest.raises(wap.UsageError, match="cannot be widened, as day=2024-03-01 is damaged"):
        embedded.send(rows(D2, BIG))


def addresses(day, id_, address):
    struct = pa.array([address]).type
    homes = pa.array([[("home", address)]], pa.map_(pa.string(), struct))
    return rows(day, id_, address=[address], past=[[address, None]], homes=homes)


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_new_field_is_a_new_column(embedded, mode):
    _gains_a_field(embedded, mode)


def test_a_new_field_is_a_new_column_on_spark(spark):
    _gains_a_field(spark, "merge")


def _gains_a_field(play, mode):
    state(play, {}, mode=mode, key=["id"])
    play.send(pa.concat_tables([addresses(D1, 1, OSLO), addresses(D2, 3, OSLO)]))

    report = play.send(addresses(D1, 2, dict(reversed(BERGEN.items()))))

    warned = [check["column"] for check in report["partitions"][0]["checks"] if check["kind"] == "schema"]
    assert (outcome(report)[0], warned) == (True, ["address.zip", "past.element.zip", "homes.value.zip"])
    expected = {1: {**OSLO, "zip": None}, 2: BERGEN, 3: {**OSLO, "zip": None}}
    for found in (play.published(), arrow_of(play.table().read()).to_pylist()):
        assert by_id(found, "address") == expected
        assert by_id(found, "past") == {id_: [each, None] for id_, each in expected.items()}
        assert by_id(found, "homes") == {id_: [("home", each)] for id_, each in expected.items()}


@pytest.mark.parametrize("mode", ["replace", "append", "merge"])
def test_a_field_is_asked_for_until_it_is_rolled_back(embedded, mode):
    state(embedded, {}, mode=mode, key=["id"])
    embedded.send(rows(D1, 1, past=[[OSLO]]))
    grown = embedded.send(rows(D1, 2, past=[[BERGEN]]))["batch"]
    assert embedded.version() == 1  # no row was written again
    held = outcome(embedded.send(rows(D2, 3, past=[[OSLO]])))
    assert held == (False, "past.element.zip is in the table, but not in the batch")

    embedded.table().rollback(batch=grown)

    assert by_id(embedded.table().read().to_pylist(), "past") == {1: [{**OSLO, "zip": None}]}
    assert outcome(embedded.send(rows(D1, 4, past=[[OSLO]])))[0]
    assert by_id(embedded.published(), "past")[4] == [{**OSLO, "zip": None}]


def test_no_file_of_the_table_lacks_a_field_inside_a_map(embedded):
    state(embedded, {})
    embedded.send(addresses(D1, 1, OSLO))
    embedded.table().rollback(batch=embedded.send(addresses(D1, 2, BERGEN))["batch"])

    assert by_id(embedded.published(), "homes") == {1: [("home", {**OSLO, "zip": None})]}
    assert outcome(embedded.send(addresses(D2, 3, OSLO)))[1].endswith("Send homes.value.zip too, if only as nulls")


def test_a_new_field_must_be_listed_where_new_columns_fail(embedded):
    state(embedded, {"box": "struct<n:int>"}, new_columns="fail")
    embedded.send(rows(D1, 1, box=[{"n": 1}]))
    sent = rows(D2, 2, box=[{"n": 2, "w": 5}])
    assert outcome(embedded.send(sent)) == (False, "box.w is a new column. To accept it, list it under columns")

    state(embedded, {"box": "struct<w:int,n:bigint>"}, new_columns="fail")

    assert outcome(embedded.send(sent))[0]
    assert parse_type(types(embedded)["box"]) == parse_type("struct<n:bigint,w:int>")
    assert by_id(embedded.published(), "box") == {1: {"n": 1, "w": None}, 2: {"n": 2, "w": 5}}


@pytest.mark.matrix  # by name, each step takes seconds
def test_a_table_that_spark_writes_gains_fields_and_is_widened_once_it_allows_that(by_name):
    state(by_name, {"id": "int"})
    by_name.send(rows(D1, 1, address=[OSLO]))
    state(by_name, {"id": "bigint"})
    batch = by_name.table().write(by_name.native(rows(D1, BIG, address=[BERGEN])))
    with pytest.raises(wap.UsageError, match=r"Set the table's property delta\.enableTypeWidening"):
        by_name.table().publish(batch)
    if by_name.session.version < "4":  # Delta 3 widens nothing to a bigint
        return
    by_name.sql("ALTER TABLE {} SET TBLPROPERTIES ('delta.enableTypeWidening' = 'true')")

    by_name.table().publish(batch)

    assert by_id(by_name.published(), "address") == {BIG: BERGEN}
    by_name.table().rollback(partition={"day": D1})
    assert by_id(arrow_of(by_name.table().read()).to_pylist(), "address") == {1: {**OSLO, "zip": None}}


@pytest.mark.matrix
def test_a_table_with_a_change_feed_is_widened_by_its_path(spark):
    spark.session.sql(
        f"CREATE TABLE delta.`{spark.location()}` (day date, id smallint, address struct<city:string>) USING delta "
        "PARTITIONED BY (day) TBLPROPERTIES ('delta.enableChangeDataFeed' = true, 'delta.enableTypeWidening' = true)"
    )
    state(spark, {"id": "smallint"}, key=["id"], mode="merge")
    spark.table().run(rows(D1, 1, address=[OSLO]))
    state(spark, {"id": "int"}, key=["id"], mode="merge")

    spark.table().run(rows(D1, 70_000, address=[BERGEN]))

    assert by_id(arrow_of(spark.table().read()).to_pylist(), "address") == {1: {**OSLO, "zip": None}, 70_000: BERGEN}

"""What a source's writer says about a value is kept, or the source is refused by name."""

import json
from contextlib import contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, convert_to_deltalake, write_deltalake

import wap
from tests.playground import D1, D2, arrow_of
from wap.adapters.spark.versions import PYSPARK
from wap.core.sql.types import TIMESTAMP, TIMESTAMP_NTZ, delta_schema

ARROW = int(pa.__version__.partition(".")[0])
TEN = datetime(2024, 3, 1, 10, tzinfo=UTC)
ID = UUID("00112233-4455-6677-8899-aabbccddeeff")
LEGACY = {"org.apache.spark.version": "3.5.1", "org.apache.spark.legacyDateTime": ""}
YEAR_ONE = -719_164  # 0001-01-01, as the legacy calendar counts it
DEPTHS = {
    "column": (lambda values: values, lambda value: value),
    "struct": (lambda values: pa.StructArray.from_arrays([values], ["x"]), lambda value: {"x": value}),
    "list": (lambda values: pa.ListArray.from_arrays([0, 1], values), lambda value: [value]),
    "map": (lambda values: pa.MapArray.from_arrays([0, 1], ["k"], values), lambda value: [("k", value)]),
}


@pytest.fixture
def loose(play):
    play.contract(partition_by=[], columns=None)
    return play


@pytest.fixture
def alone(embedded):
    embedded.contract(partition_by=[], columns=None)
    return embedded


def parquet(play, columns, footer=None, name="sent.parquet", **options):
    """With a footer, the file has no Arrow schema, as those of other writers have none."""
    table, path = pa.table(columns), play.file(name, b"")
    with pq.ParquetWriter(path, table.schema, store_schema=footer is None, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(footer or {})
    return path


def spark_schema(**types):
    fields = [{"name": name, "type": type_, "nullable": True, "metadata": {}} for name, type_ in types.items()]
    return {"type": "struct", "fields": fields}


def by_spark(**types):
    return {"org.apache.spark.sql.parquet.row.metadata": json.dumps(spark_schema(**types))}


def annotated(play, values, annotation, written=b"\x25\x00\x4c\x1c\x00\x00"):
    """Arrow writes few logical types, so the Thrift bytes that call the column a string are exchanged for others."""
    path = parquet(play, {"v": values}, {})
    content = path.read_bytes()
    before, found, after = content[:-8].rpartition(written)
    assert found
    length = int.from_bytes(content[-8:-4], "little") + len(annotation) - len(written)
    path.write_bytes(before + annotation + after + length.to_bytes(4, "little") + b"PAR1")
    return path


def types(play):
    schema = delta_schema(pa.schema(DeltaTable(play.location()).schema().to_arrow()))
    return dict(zip(schema.names, schema.types, strict=True))


def refusal(play, source):
    with pytest.raises(wap.UsageError) as refused:
        play.table().run(source)
    assert (play.version(), play.staged_batches()) == (None, [])
    return str(refused.value)


@contextmanager
def setting(session, name, value):
    before = session.conf.get(name)
    session.conf.set(name, value)
    try:
        yield
    finally:
        session.conf.set(name, before)


def test_dates_in_the_legacy_calendar_keep_their_year_month_and_day(loose):
    # The last Julian day, the first Gregorian one, and a day after a leap day that only the Julian calendar has.
    days = pa.array([YEAR_ONE, -141_428, -141_427, -171_595, 19_783, None], pa.date32())
    meant = [date(1, 1, 1), date(1582, 10, 4), date(1582, 10, 15), date(1500, 3, 1), D1, None]
    columns = {"id": range(6), "born": days, "all": pa.ListArray.from_arrays(range(7), days), "at": [TEN] * 6}

    assert loose.wap("run", "orders", parquet(loose, columns, LEGACY)).status == 0

    published = sorted(loose.published(), key=lambda row: row["id"])
    assert [(row["born"], row["all"], row["at"]) for row in published] == [(day, [day], TEN) for day in meant]


def test_a_merge_leaves_the_legacy_dates_of_an_adopted_table_as_they_were(play):
    play.contract(partition_by=[], columns=None, mode="merge", key=["id"], rules={"ad": "born >= DATE '0001-01-01'"})
    parquet(play, {"id": [1, 3], "born": pa.array([YEAR_ONE] * 2, pa.date32())}, LEGACY, "warehouse/orders/a.parquet")
    parquet(play, {"id": [2], "born": [D1]}, LEGACY, "warehouse/orders/b.parquet")
    convert_to_deltalake(play.location())

    assert play.wap("adopt", "orders").status == 0
    assert play.wap("run", "orders", parquet(play, {"id": [3], "born": [D2]})).status == 0
    assert {row["id"]: row["born"] for row in play.published()} == {1: date(1, 1, 1), 2: D1, 3: D2}


@pytest.mark.parametrize(
    ("footer", "meant"),
    [
        ({"org.apache.spark.legacyDateTime": ""}, date(1, 1, 3)),
        ({"org.apache.spark.version": "2.4.8"}, date(1, 1, 3)),
        ({"writer.date.proleptic": "false"}, date(1, 1, 3)),
        ({"org.apache.spark.version": "3.0.0"}, date(1, 1, 1)),
        ({"org.apache.spark.version": "4.1.0", "org.apache.spark.legacyINT96": ""}, date(1, 1, 1)),
    ],
)
@pytest.mark.parametrize("through", ["file", "arrow", "delta"])
def test_the_footer_tells_the_calendar(alone, footer, meant, through):
    path = parquet(alone, {"born": [date(1, 1, 1)]}, footer, "in/a.parquet")
    if through == "delta":
        convert_to_deltalake(path.parent)

    alone.table().run(pq.read_table(path) if through == "arrow" else path.parent)

    assert alone.published() == [{"born": meant}]


@pytest.mark.parametrize(
    "footer", [LEGACY, {"org.apache.spark.legacyINT96": ""}, {"org.apache.spark.version": "3.0.3"}]
)
@pytest.mark.parametrize("as_table", [False, True])
def test_an_old_timestamp_in_the_legacy_calendar_is_refused(alone, footer, as_table):
    path = parquet(alone, {"seen": [[TEN.replace(year=1850)]]}, footer, "in/a.parquet")
    if as_table:
        convert_to_deltalake(path.parent)

    message = refusal(alone, path.parent)

    assert "seen.element" in message
    assert "legacy (Julian) calendar" in message


def test_a_session_that_writes_the_legacy_calendar_changes_no_date(spark):
    spark.contract(columns={"day": "date"})
    frame = spark.session.sql("SELECT DATE '1000-01-01' AS day, DATE '0001-01-01' AS born")

    with setting(spark.session, "spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY"):
        spark.table().run(frame)

    assert spark.published() == [{"day": date(1000, 1, 1), "born": date(1, 1, 1)}]


def test_a_session_that_would_cut_microseconds_is_refused(spark):
    with setting(spark.session, "spark.sql.parquet.outputTimestampType", "TIMESTAMP_MILLIS"):
        message = refusal(spark, spark.session.sql("SELECT array(TIMESTAMP '2024-03-01 10:00:00.000001') AS at"))

    assert "cut at.element to milliseconds" in message


@pytest.mark.parametrize("as_file", [False, True])
def test_a_named_pandas_index_is_a_column(loose, as_file):
    frame = pd.DataFrame({"amount": [1, 2, 3]}, index=pd.RangeIndex(101, 104, name="order_id"))
    frame.to_parquet(path := loose.root / "sent.parquet", row_group_size=2)

    loose.table().run(path if as_file else frame)

    assert {row["order_id"]: row["amount"] for row in loose.published()} == {101: 1, 102: 2, 103: 3}


@pytest.mark.parametrize(
    ("index", "added"),
    [
        (pd.RangeIndex(9, 3, -3, name="n"), {"n": [9, 6]}),
        (pd.Index(["x", "y"], name="n"), {"n": ["x", "y"]}),
        (pd.MultiIndex.from_arrays([[D1, D2], [4, 7]], names=["day", None]), {"day": [D1, D2]}),
        (pd.Index([4, 7]), {}),
        (pd.RangeIndex(2), {}),
        (pd.Index([1, 2], name="id"), {}),
        (pd.RangeIndex(1, 3, name="id"), {}),
    ],
    ids=["a falling range", "text", "levels", "row numbers", "the default", "a column's copy", "a copy as a range"],
)
def test_only_an_index_that_says_nothing_new_is_left_out(alone, index, added):
    frame = pd.DataFrame({"id": [1, 2]}, index=index)

    alone.table().run(pa.Table.from_pandas(frame).to_reader(max_chunksize=1))

    assert pa.Table.from_pylist(alone.published()).sort_by("id").to_pydict() == {"id": [1, 2], **added}


RANGED = pd.DataFrame({"id": [1, 2]}, index=pd.RangeIndex(5, 7, name="n"))


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (pa.Table.from_pandas(RANGED).slice(1), "index n of the pyarrow Table is noted as a range of 2"),
        (pa.concat_tables([pa.Table.from_pandas(RANGED)] * 2), "index n of the pyarrow Table is noted as a range of 2"),
        (RANGED.rename_axis("id"), "id is both the pandas index"),
        (RANGED.set_axis(pd.Index(["a", "b"], name="id")), "id is both the pandas index"),
        (RANGED.rename_axis("ID"), "two columns named id"),
        (RANGED.set_axis(pd.date_range("2024", periods=2)), "has no name"),
        (pd.DataFrame({("amount", "sum"): [1]}), "MultiIndex"),
        (pd.DataFrame({"v": pd.period_range("2024", periods=1, freq="M")}), "pandas.period"),
        (pd.DataFrame({"v": pd.interval_range(0, 1)}), "pandas.interval"),
        (pd.DataFrame({"v": pd.cut([1], [0, 2])}), "pandas.interval"),
        (pd.DataFrame({"v": [TEN.replace(tzinfo=None), pd.NaT, TEN]}), "mixes times that have a zone"),
        (
            pd.DataFrame({"v": [[D1], None, [datetime(2024, 3, 1, 10)]]}),
            "v.element of the pandas DataFrame mixes dates",
        ),
        (pd.DataFrame({"v": [{"at": pd.Timestamp(1)}]}), "v.at of the pandas DataFrame has nanoseconds"),
        (pd.DataFrame({"v": pd.to_timedelta(["1 day"])}), "duration"),
        (pd.DataFrame({"id": [1]}, index=pd.period_range("2024", periods=1, freq="M", name="month")), "pandas.period"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pandas_frame_that_would_lose_its_meaning_is_refused(alone, source, named):
    assert named in refusal(alone, source)


def test_pandas_own_types_keep_their_values(alone):
    columns = {
        "size": pd.Categorical(["m", None], ["s", "m"], ordered=True),
        "seen": [[{"at": TEN}], None],
        "n": pd.array([2**60 + 1, None], "Int64"),
        "at": pd.DatetimeIndex([TEN, None], dtype="datetime64[ns, UTC]").tz_convert("Asia/Tokyo"),
    }

    alone.table().run(pd.DataFrame(columns))

    assert alone.published() == [
        {"size": "m", "seen": [{"at": TEN}], "n": 2**60 + 1, "at": TEN},
        dict.fromkeys(columns),
    ]


def test_an_int96_timestamp_is_an_instant(loose):
    columns = {"at": [TEN], "all": [[TEN]], "far": [TEN.replace(year=9999)]}
    footer = by_spark(at="timestamp", all={"type": "array", "elementType": "timestamp"}, far="timestamp")

    assert loose.wap("run", "orders", parquet(loose, columns, footer, use_deprecated_int96_timestamps=True)).status == 0

    assert types(loose) == {"at": TIMESTAMP, "all": pa.list_(TIMESTAMP), "far": TIMESTAMP}
    assert loose.published() == pa.table(columns).to_pylist()
    assert DeltaTable(loose.location()).protocol().min_reader_version == 1


@pytest.mark.parametrize(
    ("written", "footer", "stated", "published"),
    [
        (TIMESTAMP, None, None, TIMESTAMP),
        (TIMESTAMP_NTZ, None, None, TIMESTAMP_NTZ),
        (TIMESTAMP_NTZ, {}, None, TIMESTAMP),
        (TIMESTAMP_NTZ, {"pandas": '{"columns": [{"name": "at", "pandas_type": "datetime"}]}'}, None, TIMESTAMP_NTZ),
        (TIMESTAMP_NTZ, {}, {"at": "timestamp_ntz"}, TIMESTAMP_NTZ),
    ],
)
def test_int96_has_no_zone_only_where_its_writer_or_the_contract_says_so(embedded, written, footer, stated, published):
    embedded.contract(partition_by=[], columns=stated)

    embedded.table().run(parquet(embedded, {"at": pa.array([TEN], written)}, footer, flavor="spark"))

    assert types(embedded) == {"at": published}
    assert embedded.published() == [{"at": pa.scalar(TEN, published).as_py()}]


def test_a_timestamp_from_before_logical_types_is_an_instant(alone):
    both = b"\x25\x14\x4c\x8c\x11\x1c\x2c\x00\x00\x00\x00"  # TIMESTAMP_MICROS, and the logical type after it

    alone.table().run(annotated(alone, pa.array([TEN]), both[:2], both))

    assert (types(alone), alone.published()) == ({"v": TIMESTAMP}, [{"v": TEN}])


@pytest.mark.parametrize("depth", DEPTHS)
def test_nanoseconds_in_int96_are_refused(alone, depth):
    values = DEPTHS[depth][0](pa.array([1_709_287_200_000_000_123], pa.timestamp("ns")))

    assert "nanoseconds" in refusal(alone, parquet(alone, {"at": values}, {}, use_deprecated_int96_timestamps=True))


@pytest.mark.parametrize("stated", [False, True])
def test_a_time_with_a_zone_is_held_from_a_column_that_has_none(play, stated):
    play.contract(columns={"day": "date"} | ({"at": "timestamp_ntz"} if stated else {}))
    play.wap("run", "orders", parquet(play, {"day": [D1], "id": [1], "at": [datetime(2024, 3, 1, 9)]}))
    tokyo = parquet(play, {"day": [D2], "id": [2], "at": [datetime(2024, 3, 2, 9, tzinfo=ZoneInfo("Asia/Tokyo"))]})

    with pytest.raises(wap.Held, match=r"at is not a timestamp_ntz in 1 row.* It has a zone"):
        play.table().run(play.session.read.parquet(str(tokyo)) if play.session and stated else tokyo)
    assert play.ids() == {D1: [1]}


KEPT = {
    "float16": (pa.array(np.array([1.5], np.float16)), 1.5),
    "uint8": (pa.array([255], pa.uint8()), 255),
    "uint32": (pa.array([2**32 - 1], pa.uint32()), 2**32 - 1),
    "uint64": (pa.array([2**64 - 1], pa.uint64()), Decimal(2**64 - 1)),
    "decimal256": (pa.array([Decimal("1.25")], pa.decimal256(20, 2)), Decimal("1.25")),
    "date64": (pa.array([D1], pa.date64()), D1),
    "millis": (pa.array([TEN], pa.timestamp("ms", "Asia/Tokyo")), TEN),
    "nanos": (pa.array([TEN], pa.timestamp("ns", "UTC")), TEN),
    "dictionary": (pa.array(["a"]).dictionary_encode(), "a"),
    "bytes": (pa.array([b"ab"], pa.binary(2)), b"ab"),
    "vector": (pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[1.0, 2.0]])), [1.0, 2.0]),
}
if ARROW >= 21:  # an older one cannot make or write these types
    KEPT |= {
        "uuid": (pa.array([ID.bytes], pa.uuid()), str(ID)),
        "no_uuid": (pa.array([None], pa.uuid()), None),
        "json": (pa.array(['{"a": 1}'], pa.json_()), '{"a": 1}'),
        "bool8": (pa.array([2], pa.int8()).cast(pa.bool8()), True),
        "view": (pa.array(["a"], pa.string_view()), "a"),
    }


@pytest.mark.parametrize("as_file", [False, True])
def test_a_type_that_delta_can_hold_keeps_its_value_at_any_depth(loose, as_file):
    cases = {f"{name}_in_{depth}": (*KEPT[name], *DEPTHS[depth]) for name in KEPT for depth in DEPTHS}
    columns = {name: nest(values) for name, (values, _, nest, _) in cases.items()}

    loose.table().run(parquet(loose, columns) if as_file else pa.table(columns))

    assert loose.published() == [{name: nested(value) for name, (_, value, _, nested) in cases.items()}]


@pytest.mark.parametrize(
    ("stated", "published"), [(None, str(ID)), ({"id": "binary"}, ID.bytes)], ids=["text", "bytes"]
)
def test_a_uuid_in_a_file_is_text_but_stays_bytes_in_a_binary_column(embedded, stated, published):
    embedded.contract(partition_by=[], columns=stated)
    with duckdb.connect() as database:
        rows = database.sql(f"SELECT '{ID}'::UUID AS id, '[1]'::JSON AS notes")
        rows.write_parquet(str(path := embedded.root / "sent.parquet"))

    embedded.table().run(path)

    assert embedded.published() == [{"id": published, "notes": "[1]"}]


def test_a_string_view_is_text_or_the_refusal_names_the_upgrade(alone):
    rows = pa.table({"v": pa.array(["a"], pa.string_view())})
    if ARROW < 18:
        assert "Upgrade pyarrow" in refusal(alone, rows)
    else:
        alone.table().run(rows)
        assert alone.published() == [{"v": "a"}]


REFUSED = {
    "time32": pa.array([1], pa.time32("ms")),
    "time64": pa.array([1], pa.time64("us")),
    "duration": pa.array([1], pa.duration("s")),
    "decimal256(50, 0)": pa.array([1], pa.decimal256(50, 0)),
    "arrow.fixed_shape_tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 2))),
    "pandas.period": pa.array(pd.period_range("2024", periods=1, freq="M").array),
}
if ARROW >= 18:
    REFUSED["arrow.opaque"] = pa.array([b"1"]).cast(pa.opaque(pa.binary(), "bignum", "vendor"))
UNKNOWN = "an unknown Parquet logical type"


@pytest.mark.parametrize("named", REFUSED)
def test_a_type_that_delta_cannot_hold_is_refused_at_any_depth(alone, named):
    for nest, _ in DEPTHS.values():
        columns = {"v": nest(REFUSED[named])}
        assert named in refusal(alone, pa.table(columns))
        assert named in refusal(alone, parquet(alone, columns))


@pytest.mark.parametrize("depth", DEPTHS)
def test_an_enum_is_text(alone, depth):
    nest, nested = DEPTHS[depth]

    alone.table().run(annotated(alone, nest(pa.array(["red"])), b"\x25\x08\x4c\x4c\x00\x00"))

    assert alone.published() == [{"v": nested("red")}]


@pytest.mark.parametrize(
    ("annotation", "named"),
    [
        (b"\x25\x28\x4c\xdc\x00\x00", "the Parquet type BSON"),
        (b"\x6c\x0c\x22\x00\x00", "the Parquet type GEOMETRY" if ARROW >= 21 else UNKNOWN),
        (b"\x6c\x0c\x24\x00\x00", "the Parquet type GEOGRAPHY" if ARROW >= 21 else UNKNOWN),
        (b"\x6c\x0c\x64\x00\x00", UNKNOWN),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bytes_with_a_logical_type_are_not_published_as_bytes(alone, annotation, named):
    for nest, _ in DEPTHS.values():
        assert named in refusal(alone, annotated(alone, nest(pa.array(["a"])), annotation))


@pytest.mark.parametrize(
    ("value", "in_a_file", "in_arrow"),
    [
        ("INTERVAL 1 DAY", "INTERVAL", "month_day_nano_interval"),
        ("[{'wait': INTERVAL 1 DAY}]", "v.element.wait", "v.element.wait"),
        ("1::VARIANT", "VARIANT" if ARROW >= 21 else UNKNOWN, "arrow.parquet.variant"),
        ("'POINT(1 2)'::GEOMETRY", "(?i)geometry", "geoarrow.wkb"),
    ],
)
def test_what_duckdb_writes_and_delta_lacks_is_refused(alone, value, in_a_file, in_arrow):
    with duckdb.connect() as database:
        database.sql(f"SELECT {value} AS v").write_parquet(str(path := alone.root / "sent.parquet"))

        for source, named in ((path, in_a_file), (database.sql(f"SELECT {value} AS v"), in_arrow)):
            with pytest.raises(wap.UsageError, match=named):
                alone.table().run(source)


VECTOR = {"type": "udt", "class": "org.apache.spark.ml.linalg.VectorUDT", "sqlType": spark_schema(size="integer")}


@pytest.mark.parametrize(
    ("values", "footer", "named"),
    [
        ([14], by_spark(v="interval year to month"), "interval year to month"),
        ([[10**6]], by_spark(v={"type": "array", "elementType": "interval day to second"}), "interval day to second"),
        ([{"value": b"1", "metadata": b"1"}], by_spark(v="variant"), "variant"),
        ([{"size": 1}], by_spark(v=VECTOR), "VectorUDT"),
        ([b"1"], by_spark(v="geometry(4326)"), "geometry"),
        ([b"1"], {"geo": json.dumps({"columns": {"v": {"encoding": "WKB"}}})}, "GeoParquet"),
        ([648], {"pandas": json.dumps({"columns": [{"name": "v", "numpy_type": "period[M]"}]})}, "period[M]"),
        ([1], {"pandas": "{"}, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_type_that_only_the_footer_names_is_refused(alone, values, footer, named):
    assert named in refusal(alone, parquet(alone, {"v": values}, footer))


def test_sparks_kinds_of_text_are_strings(alone):
    alone.table().run(parquet(alone, {"a": ["x  "], "b": ["y"]}, by_spark(a="char(3)", b="varchar(9)")))

    assert alone.published() == [{"a": "x  ", "b": "y"}]


def test_a_dataframe_with_a_type_that_delta_lacks_is_refused(spark):
    from pyspark.ml.linalg import Vectors

    named = {"INTERVAL 1 YEAR": "interval year", "array(INTERVAL 1 DAY)": "interval day"}
    named |= {"parse_json('1')": "variant"} if PYSPARK >= (4, 0) else {}
    frames = {words: spark.session.sql(f"SELECT {value} AS v") for value, words in named.items()}
    frames["VectorUDT"] = spark.session.createDataFrame([(Vectors.dense(1.0),)], ["v"])

    assert PYSPARK < (4, 0) or "the Spark type variant" in refusal(spark, arrow_of(frames["variant"]))
    assert [words for words, frame in frames.items() if words not in refusal(spark, frame)] == []


def test_a_delta_source_with_a_variant_is_refused(alone):
    write_deltalake(source := alone.root / "source", pa.table({"v": [b"1"]}))
    commit = source / "_delta_log/00000000000000000000.json"
    actions = [json.loads(line) for line in commit.read_text().splitlines()]
    for action in actions:
        if "metaData" in action:
            action["metaData"]["schemaString"] = json.dumps(spark_schema(v="variant"))
        if "protocol" in action:
            features = dict.fromkeys(("readerFeatures", "writerFeatures"), ("variantType",))
            action["protocol"] = {"minReaderVersion": 3, "minWriterVersion": 7, **features}
    commit.write_text("\n".join(map(json.dumps, actions)))

    assert "v in the Delta table" in (told := refusal(alone, source)) and "is a VARIANT" in told

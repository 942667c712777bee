"""A value inside a struct, a list or a map follows the rules that a column follows."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

import wap
from tests.playground import D1, D2, D3, checks_of
from wap.core.sql.types import parse_type

TEN = datetime(2024, 3, 1, 10, tzinfo=UTC)
# The type sent, the type wanted, a value that fits, what it is published as, and a value that would change.
CASTS = {
    "reordered": ("struct<B:int,a:string>", "struct<a:string,b:bigint>", {"B": 1, "a": "x"}, {"a": "x", "b": 1}, None),
    "swapped": ("struct<y:int,x:int>", "struct<x:int,y:int>", {"y": 1, "x": 2}, {"x": 2, "y": 1}, None),
    "n": ("struct<n:bigint>", "struct<n:int>", {"n": 7}, {"n": 7}, {"n": 2**31}),
    "prices": ("array<double>", "array<decimal(5,2)>", [2.25, None], [Decimal("2.25"), None], [1.0, 1.005]),
    "texts": ("array<array<string>>", "array<array<int>>", [["7"], None, []], [[7], None, []], [["7"], ["4.5"]]),
    "lines": (
        "array<struct<At:timestamp,qty:double>>",
        "array<struct<qty:int,at:date>>",
        [{"At": TEN.replace(hour=0), "qty": 2.0}, None],
        [{"qty": 2, "at": D1}, None],
        [{"At": TEN, "qty": 2.0}],
    ),
    "counts": ("map<string,double>", "map<string,bigint>", [("a", 3.0)], [("a", 3)], [("a", 1.5)]),
    "codes": ("map<string,int>", "map<int,bigint>", [("1", 2)], [(1, 2)], [("1", 2), ("01", 3)]),
    "keys": ("map<bigint,int>", "map<int,int>", [(1, 2)], [(1, 2)], [(2**31, 2)]),
    "zoned": ("struct<at:timestamp>", "struct<at:timestamp_ntz>", {"at": None}, {"at": None}, {"at": TEN}),
}


def rows(days, **columns):
    return pa.table({"day": days, "id": range(1, len(days) + 1), **columns})


def parquet(play, table, name="sent.parquet"):
    pq.write_table(table, path := play.file(name, b""))
    return path


def sent(play, table, name="sent.parquet"):
    """A file, which Spark reads for itself so that it stages the rows too."""
    path = str(parquet(play, table, name))
    return play.session.read.parquet(path) if play.session else path


def run(play, source):
    try:
        return play.table().run(source).to_json()
    except wap.Held as held:
        return held.report.to_json()


def by_id(play):
    return {row["id"]: row for row in play.published()}


def test_a_nested_value_is_matched_by_name_and_cast_without_change_or_held(play):
    play.contract(columns={"day": "date", **{name: wanted for name, (_, wanted, *_) in CASTS.items()}})
    columns = {name: pa.array([good, None, bad], parse_type(type_)) for name, (type_, _, good, _, bad) in CASTS.items()}

    first, second = run(play, sent(play, rows([D1, D1, D2], **columns)))["partitions"]

    assert (first["verdict"], second["verdict"]) == ("pass", "fail")
    assert by_id(play) == {
        1: {"day": D1, "id": 1, **{name: published for name, (*_, published, _) in CASTS.items()}},
        2: {"day": D1, "id": 2, **dict.fromkeys(CASTS)},
    }
    failed = {check["column"]: check["status"] for check in second["checks"] if check["check"] == "cast"}
    assert failed == {name: "fail" for name, (*_, bad) in CASTS.items() if bad}


def test_a_struct_takes_the_order_and_the_spelling_that_the_table_has(play):
    play.contract(columns={"day": "date"}, mode="merge", key=["id"])
    run(play, sent(play, rows([D1, D1], place=[{"city": "Oslo", "zip": "0150"}] * 2)))

    report = run(play, sent(play, rows([D1], place=[{"ZIP": "5003", "City": "Bergen"}]), "next.parquet"))

    assert report["partitions"][0]["verdict"] == "pass"
    assert [row["place"] for _, row in sorted(by_id(play).items())] == [
        {"city": "Bergen", "zip": "5003"},
        {"city": "Oslo", "zip": "0150"},
    ]


@pytest.mark.parametrize("stated", [False, True])
def test_lists_that_are_all_empty_take_the_tables_type(play, stated):
    play.contract(columns={"day": "date"} | ({"tags": "array<string>"} if stated else {}))
    sizes = pa.array([[("a", 1)]], parse_type("map<string,int>"))
    run(play, parquet(play, rows([D1], tags=[["gift"]], box=[{"n": 1, "on": D1}], sizes=sizes)))
    empty = rows([D2], tags=[[]], box=[{"on": None, "n": 2}], sizes=pa.array([[]], pa.map_(pa.string(), pa.null())))
    sql = "SELECT DATE '2024-03-03' day, 1L id, array() tags, named_struct('on', NULL, 'n', 2.0) box, map() sizes"

    reports = [run(play, parquet(play, empty))]
    reports.append(run(play, play.session.sql(sql) if play.session else empty.set_column(0, "day", [[D3]])))

    assert [report["partitions"][0]["verdict"] for report in reports] == ["pass", "pass"]
    assert sorted((row for row in play.published() if row["day"] != D1), key=lambda row: row["day"]) == [
        {"day": day, "id": 1, "tags": [], "box": {"n": 2, "on": None}, "sizes": []} for day in (D2, D3)
    ]


def test_nulls_with_no_type_to_take_become_strings_as_a_column_does(embedded):
    embedded.contract(columns={"day": "date"})

    result = embedded.wap("run", "orders", parquet(embedded, rows([D1], tags=[[]])), as_json=False)
    embedded.send(rows([D2], tags=[["gift"]]))

    assert result.status == 0
    assert "tags.element has no values, so it becomes a string" in result.err
    assert sorted(row["tags"] for row in embedded.published()) == [[], ["gift"]]


def test_the_files_of_a_folder_agree_on_nested_types_as_on_columns(embedded):
    embedded.contract(columns={"day": "date"})
    small = pa.array([{"a": 1, "b": None}], pa.struct({"a": pa.int8(), "b": pa.null()}))
    parquet(embedded, rows([D1], tags=[[]], box=small), "in/a.parquet")
    parquet(embedded, rows([D2], tags=[[5]], box=[{"B": "x", "A": 300}]), "in/b.parquet")

    assert embedded.wap("run", "orders", embedded.root / "in").status == 0
    assert {row["day"]: (row["tags"], row["box"]) for row in embedded.published()} == {
        D1: ([], {"a": 1, "b": None}),
        D2: ([5], {"a": 300, "b": "x"}),
    }


def test_nested_text_in_a_file_is_read_in_the_contracts_format(embedded):
    spelling = {"decimal": ",", "dates": ["%d/%m/%Y"], "nulls": ["NA"]}
    embedded.contract(columns={"day": "date", "box": "struct<on:date,sums:map<int,double>>"}, format=spelling)
    boxes = [{"on": "02/03/2024", "sums": [("1", "1.200"), ("2", "NA")]}, {"on": "NA", "sums": [("NA", "1")]}]
    box = pa.array(boxes, parse_type("struct<on:string,sums:map<string,string>>"))

    assert embedded.wap("run", "orders", parquet(embedded, rows([D1, D2], box=box))).verdicts == ["pass", "fail"]
    assert [row["box"] for row in embedded.published()] == [{"on": D2, "sums": [(1, 1200.0), (2, None)]}]


def test_a_delta_source_is_matched_by_name_too(play):
    play.contract(columns={"day": "date", "box": "struct<x:int,y:int>"})
    write_deltalake(play.root / "source", rows([D1], box=[{"Y": 1, "X": 2}]))

    assert play.wap("run", "orders", play.root / "source").status == 0
    assert play.published() == [{"day": D1, "id": 1, "box": {"x": 2, "y": 1}}]


@pytest.mark.parametrize(
    "box",
    [{"n": 1}, {"extra": 1}, {"n": "1", "on": D2}, {"n": [1], "on": D2}],
    ids=["a lost field", "no field in common", "text that no contract casts", "another kind"],
)
def test_a_struct_that_has_changed_is_held(embedded, box):
    embedded.contract(columns={"day": "date"})
    embedded.send(rows([D1], box=[{"n": 1, "on": D1}]))

    (partition,) = embedded.send(rows([D2], box=[box]))["partitions"]

    assert checks_of(partition)["schema"]["status"] == "fail"
    assert embedded.ids() == {D1: [1]}


def test_a_row_that_is_held_for_a_nested_value_can_be_shown_and_explained(embedded):
    embedded.contract(columns={"day": "date", "counts": "map<string,int>"})
    counts = pa.array([[("a", 1.0)]] * 200 + [[("b", 1.5)]], parse_type("map<string,double>"))

    result = embedded.wap("run", "orders", parquet(embedded, rows([D1] * 201, counts=counts)))

    assert "counts is not a map<string,int> in 1 row. A value inside it" in result.checks["cast"]["message"]
    assert "1.5" in embedded.wap("rows", "orders", result.json["batch"], as_json=False).out
    assert embedded.wap("explain", "orders", as_json=False).status == 0
    assert embedded.wap("repair", "orders", "--dry-run", as_json=False).status in (0, 1)


@pytest.mark.parametrize(
    ("box", "named"),
    [
        (pa.StructArray.from_arrays([[1], [2]], ["a", "A"]), r"two fields named box\.A"),
        (pa.array([[{"": 1}]]), r"box\.element has a field with no name"),
        (pa.array([[{"at": 1}]], pa.list_(pa.struct({"at": pa.timestamp("ns")}))), r"box\.element\.at .* nanoseconds"),
        (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.timestamp("ns"))), r"box\.value .* nanoseconds"),
    ],
)
def test_what_is_refused_in_a_column_is_refused_inside_one(embedded, box, named):
    embedded.contract(columns={"day": "date"})

    with pytest.raises(wap.UsageError, match=named):
        embedded.table().run(rows([D1], box=box))
    assert embedded.staged_batches() == []


@pytest.mark.parametrize(("levels", "verdict"), [(8, "pass"), (30, "fail")])
def test_lists_too_deep_to_cast_are_held(embedded, levels, verdict):
    embedded.contract(columns={"day": "date", "deep": "array<" * levels + "int" + ">" * levels})

    report = embedded.send(rows([D1], deep=[json.loads("[" * levels + "1" + "]" * levels)]))

    assert checks_of(report["partitions"][0])["schema"]["status"] == verdict


def test_a_slice_of_nested_values_keeps_its_own_rows(embedded):
    embedded.contract(columns={"day": "date"})
    type_ = pa.map_(pa.large_string(), pa.large_list(pa.struct({"on": pa.date64()})))
    values = [[("a", [{"on": D1}])], None, [("b", [None, {"on": date(1999, 1, 1)}]), ("c", None)], []]

    embedded.send(rows([D1] * 4, box=pa.array(values, type_)).slice(1))

    assert [row["box"] for _, row in sorted(by_id(embedded).items())] == values[1:]

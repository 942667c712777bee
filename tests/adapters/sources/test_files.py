"""Files as people save them give the rows of a clean one, or a message that names the cause."""

import gzip
import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.playground import D1, D2, Playground, orders
from wap.adapters.sources import json_records, open_source
from wap.core.contract.model import Contract
from wap.core.errors import ServiceError
from wap.core.model.columns import ExpectedColumns

CLEAN = "day,id,zip,amount\n2024-03-01,1,Köln,1234.50\n"
ROW = {"day": D1, "id": 1, "zip": "Köln", "amount": Decimal("1234.50")}
OBJECT = '{"day": "2024-03-01", "id": 1, "zip": "Köln", "amount": 1234.50}'
HEADER, LINE = CLEAN.splitlines(keepends=True)


def parquet(columns):
    pq.write_table(pa.table(columns), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


PARQUET = parquet({name: [value] for name, value in ROW.items()})
SAME_ROWS = {
    "excel's unicode text": ("o.txt", CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"), {}),
    "big-endian": ("o.csv", ("\ufeff" + CLEAN).encode("utf-16-be"), {}),
    "a mark over the stated encoding": ("o.csv", CLEAN.encode("utf-8-sig"), {"encoding": "cp1252"}),
    "sep line": ("o.csv", "sep=^\r\n" + CLEAN.replace(",", "^"), {}),
    "stated tab": ("o.csv", CLEAN.replace(",", "\t"), {"delimiter": "tab"}),
    "gzip by another name": ("o.csv", gzip.compress(CLEAN.encode("utf-16")), {}),
    "unpacked on download": ("o.csv.gz", CLEAN, {}),
    "separators after the header alone": ("o.csv", HEADER.replace("\n", ",,\n") + LINE, {}),
    "separators after the rows alone": ("o.csv", HEADER + LINE.replace("\n", ",\n"), {}),
    "a spreadsheet's every column": ("o.csv", CLEAN.replace("\n", "," * 16_380 + "\n"), {}),
    "wide notes": ("o.csv", "Exported,by,sales\nday,1 March\n\n" + CLEAN, {}),
    "thousands": ("o.csv", CLEAN.replace("1234.50", '"1,234.50"'), {}),
    "decimal comma": ("o.csv", CLEAN.replace(",", ";").replace("1234.50", "1.234,50"), {}),
    "years of two digits or four": (
        "o.csv",
        CLEAN.replace("2024-03-01", "3/1/24"),
        {"dates": ["%m/%d/%Y", "%m/%d/%y"]},
    ),
    "json array": ("o.json", json.dumps([json.loads(OBJECT)], indent=2), {}),
    "json in utf-16": ("o.json", f"[\r{OBJECT}\r]".encode("utf-16"), {}),
    "json with spaced keys": ("o.jsonl.gz", gzip.compress(OBJECT.replace('"id"', '" ID "').encode()), {}),
    "a json number under a stated comma": ("o.jsonl", OBJECT, {"decimal": ","}),
    "parquet in gzip": ("o.parquet.gz", gzip.compress(PARQUET), {}),
    "parquet as pandas names it": ("o.parquet.gzip", PARQUET, {}),
    "parquet of text": (
        "o.parquet",
        parquet({"Day": ["1 Mar 2024"], " ID ": [1], "ZIP": ["Köln"], "amount ": ["1,234.50"]}),
        {},
    ),
    "semicolons": ("o.csv", CLEAN.replace(",", ";"), {}),
    "spaces after commas": ("o.csv", CLEAN.replace(",", ", "), {}),
    "tabs": ("o.tsv", CLEAN.replace(",", "\t"), {}),
    "pipes": ("o.txt", CLEAN.replace(",", "|"), {}),
    "windows": ("O.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "old mac": ("o.csv", CLEAN.replace("\n", "\r"), {}),
    "gzip": ("o.csv.gz", gzip.compress(CLEAN.encode()), {}),
    "header case and spaces": ("o.csv", CLEAN.replace("day,id,zip,amount", " Day, ID ,Zip,AMOUNT"), {}),
    "another order": ("o.csv", "amount,zip,id,day\n1234.5,Köln,1,2024-03-01", {}),
    "empty rows": ("o.csv", "\n" + CLEAN.replace("\n", "\n\n,,,\n"), {}),
    "a title": ("o.csv", "Orders by day, March\nsep=,\n,,,\n" + CLEAN, {}),
    "trailing separators": ("o.csv", CLEAN.replace("\n", ",\n"), {}),
    "quotes": ("o.csv", '"day","id","zip","amount"\n"2024-03-01"," 1 ","Köln","1234.50"\n', {}),
    "slashed date": ("o.csv", CLEAN.replace("2024-03-01", "2024/3/1"), {}),
    "named month": ("o.csv", CLEAN.replace("2024-03-01", "1 Mar 2024"), {}),
    "midnight": ("o.csv", CLEAN.replace("2024-03-01", "2024-03-01 00:00:00"), {}),
    "stated date": ("o.csv", CLEAN.replace("2024-03-01", "01/03/2024"), {"dates": ["%d/%m/%Y"]}),
    "stated comma": ("o.csv", CLEAN.replace(",", ";").replace("1234.50", "1.234,50"), {"decimal": ","}),
    "stated encoding": ("o.csv", CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "json lines": ("o.jsonl", '\n{"ID": 1, "day": "2024-03-01", "zip": "Köln", "amount": 1234.50}\n\n', {}),
}
REFUSED = {
    "no such file": (None, None, "does not exist"),
    "unknown kind": ("o.xlsx", "x", "is not a .csv"),
    "zero bytes": ("o.csv", "", "has no header line"),
    "short line": ("o.csv", CLEAN + "2024-03-01,2\n", "line 3 has 2 fields"),
    "unclosed quote": ("o.csv", CLEAN + '2024-03-01,2,a,"5\n2024-03-01,3,a,5\n', "line 3: unexpected end"),
    "repeated column": ("o.csv", "day,id,ID\n2024-03-01,1,2\n", "two columns named id"),
    "reserved column": ("o.csv", "day,_WAP_origin\n2024-03-01,1\n", "cannot be named"),
    "unnamed column": ("o.csv", ",day\n0,2024-03-01\n", "line 2 has a value in column 1"),
    "no partition column": ("o.csv", "id\n1\n", "--partition day=VALUE"),
    "another encoding": ("o.csv", CLEAN.encode("cp1252"), "encoding: cp1252"),
    "ambiguous date": ("o.csv", CLEAN.replace("2024-03-01", "01/03/2024"), "line 2: day is '01/03/2024'"),
    "cut gzip": ("o.csv.gz", gzip.compress(CLEAN.encode())[:-9], "not a whole gzip file"),
    "cut parquet": ("o.parquet", "PAR1", "not a whole Parquet file"),
    "two-digit year": ("o.csv", CLEAN.replace("2024-03-01", "3/13/24"), "line 2: day is '3/13/24'"),
    "utf-16 with no mark": ("o.csv", HEADER.encode("utf-16-le"), "encoding: utf-16-le"),
    "a quote that is part of a value": ("o.csv", CLEAN.replace("Köln", '"Al" Y'), "quotes: false"),
    "one trailing separator": ("o.csv", CLEAN + "2024-03-01,2,a,5,\n", "line 3 has 5 fields"),
    "joined files": ("o.csv", CLEAN + "\ufeff" + CLEAN, "line 3 repeats the header"),
    "a wider table below": ("o.csv", "day,id\n2024-03-01,2\n\n" + CLEAN, "line 4 has 4 fields"),
    "text in a parquet gzip": ("o.parquet.gz", gzip.compress(CLEAN.encode()), "not a whole Parquet file"),
    "json array of numbers": ("o.json", "[1]", "line 1: it is not an object"),
    "cut json array": ("o.json", f"[\n{OBJECT},\n{OBJECT}", "line 3: the array needs a comma or its closing"),
    "two json arrays": ("o.json", f"[{OBJECT}]\n[{OBJECT}]", "line 2: there is more after the array"),
    "half a surrogate pair": ("o.jsonl", '{"day": "\\ud83d"}', "line 1: surrogates not allowed"),
    "json in another encoding": ("o.jsonl", OBJECT.encode("cp1252"), "encoding: cp1252"),
    "broken json": ("o.jsonl", '{"day": "2024-03-01"}\n{"day": ', "line 2"),
    "repeated json key": ("o.jsonl", '{"day": 1, "day": 2}', "a key is repeated"),
}


@pytest.mark.parametrize(("name", "content", "stated"), SAME_ROWS.values(), ids=SAME_ROWS)
def test_a_file_gives_the_rows_of_a_clean_one(embedded, name, content, stated):
    embedded.contract(format=stated)
    embedded.table().run(embedded.file(name, content))
    assert embedded.published() == [ROW]


@pytest.mark.parametrize(("name", "content", "named"), REFUSED.values(), ids=REFUSED)
def test_a_file_that_cannot_be_read_rightly_is_refused_with_its_cause(embedded, name, content, named):
    result = embedded.wap("run", "orders", embedded.file(name, content) if name else "absent.csv")
    assert (result.status, embedded.staged_batches()) == (2, [])
    assert named in result.err


def test_where_the_comma_is_the_decimal_mark_a_point_is_not_taken_for_one(embedded):
    embedded.contract(format={"decimal": ","})
    assert embedded.wap("run", "orders", embedded.csv(["2024-03-01,1,a,1.5"])).checks["cast"]["status"] == "fail"


def test_a_word_for_null_is_null_only_where_the_contract_says_so(embedded):
    source = embedded.csv(["2024-03-01,NA,a,1"])
    assert embedded.wap("run", "orders", source).status == 1
    embedded.contract(format={"nulls": ["NA"]})
    assert embedded.wap("run", "orders", source).status == 0
    assert embedded.published()[0]["id"] is None


def test_the_first_batch_gives_unlisted_columns_the_types_that_lose_nothing(embedded):
    embedded.contract(columns=None)
    header = "day,count,share,flag,seen,code,long_id,nothing,late_text"
    lines = [f"2024-03-01,{n},0.5,TRUE,2024-03-01T10:00:00+01:00,007,12345678901234567890,,{n}" for n in range(2000)]
    embedded.table().run(embedded.file("o.csv", "\n".join([header, *lines, "2024-03-01,,1,,,,,,x"])))
    assert list(embedded.published()[0].values()) == [
        *(D1, 0, 0.5, True, datetime(2024, 3, 1, 9, tzinfo=UTC)),
        *("007", "12345678901234567890", None, "0"),
    ]


def test_json_keeps_its_digits_its_strings_and_its_nested_values(embedded):
    embedded.contract(columns={"exact": "decimal(30,2)"})
    lines = [
        '{"day": "2024-03-01", "exact": 12345678901234567890.12, "code": "12"}',
        '{"day": "2024-03-01", "more": {"a": [1.10]}}',
    ]
    embedded.table().run(embedded.file("o.jsonl", "\n".join(lines)))
    assert [(row["exact"], row["code"], row["more"]) for row in embedded.published()] == [
        (Decimal("12345678901234567890.12"), "12", None),
        (None, None, '{"a":[1.10]}'),
    ]


def test_a_folder_is_read_whole_with_the_partition_values_in_its_paths(embedded):
    for day, id_ in ((D1, 1), (D2, 2)):
        pq.write_table(orders({day: [id_]}).drop_columns("day"), embedded.file(f"in/day={day}/part.parquet", ""))
    embedded.file("in/_SUCCESS", "")
    embedded.table().run([embedded.root / "in", embedded.root / "in"])
    assert embedded.ids() == {D1: [1], D2: [2]}


def small_files(play, **odd):
    """Writes 70 files of one row each. The 68th has the `odd` columns."""
    for n in range(70):
        columns = {"day": [D1], "id": pa.array([n], pa.int64()), "zip": ["a"], **(odd if n == 67 else {})}
        play.file(f"in/{n:02}.parquet", parquet(columns))
    return play.root / "in"


def test_many_small_files_give_their_rows_in_order_though_one_has_another_type(embedded):
    embedded.contract(columns=None)
    embedded.table().run(small_files(embedded, id=pa.array([67], pa.int32())))
    assert embedded.table().read()["id"].to_pylist() == list(range(70))


def test_a_row_among_many_small_files_is_traced_to_its_own(embedded):
    embedded.contract(columns={"id": "tinyint"})
    report = embedded.wap("run", "orders", small_files(embedded, id=[300]))
    assert "in/67.parquet" in str(report.checks["cast"])


def test_a_bad_file_among_many_small_ones_is_named(embedded):
    embedded.contract(columns=None)
    result = embedded.wap("run", "orders", small_files(embedded, zip=pa.array([b"\xff"]).view(pa.string())))
    assert "in/67.parquet has text that is not UTF-8" in result.err


def test_a_small_file_that_changes_after_it_was_listed_is_refused(embedded):
    source = open_source(small_files(embedded), ExpectedColumns(Contract()))
    small_files(embedded, zip=["b"])
    with pytest.raises(ServiceError, match=r"67\.parquet changed while it was read"):
        list(source.open(embedded.root).batches)


def test_files_with_different_columns_are_not_padded_with_nulls(embedded):
    whole, narrow = embedded.csv(orders({D1: [1]})), embedded.csv(orders({D2: [2]}).drop_columns("zip"), "narrow.csv")
    result = embedded.wap("run", "orders", whole, narrow)
    assert result.status == 2
    assert "lacks the column zip" in result.err


@settings(max_examples=8, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1), min_size=1, max_size=30))
def test_any_text_survives_csv_and_json_lines(tmp_path_factory, texts):
    play = Playground(tmp_path_factory.mktemp("text"))
    play.contract(columns={"text": "string"})
    rows = [{"day": "2024-03-01", "text": text} for text in texts]
    pa.csv.write_csv(pa.Table.from_pylist(rows), play.root / "o.csv")
    for source in (play.root / "o.csv", play.file("o.jsonl", "\n".join(map(json.dumps, rows)))):
        play.table().run(source)
        assert play.table().read()["text"].to_pylist() == texts


def test_json_files_may_leave_keys_out(embedded):
    embedded.contract(columns=None)
    texts = ['{"day": "2024-03-01", "id": 1}', '{"day": "2024-03-01", "id": 2, "note": "x"}']
    embedded.table().run([embedded.file(f"{n}.jsonl", text) for n, text in enumerate(texts)])
    assert [row["note"] for row in embedded.published()] == [None, "x"]


def test_a_decimal_in_one_file_is_not_rounded_to_suit_a_double_in_another(embedded):
    pq.write_table(orders({D1: [1]}), embedded.file("in/a.parquet", ""))
    pq.write_table(orders({D1: [2]}).set_column(3, "amount", [[1.5]]), embedded.file("in/b.parquet", ""))
    assert "Give it one type" in embedded.wap("run", "orders", embedded.root / "in").err


def test_a_file_with_no_header_is_refused_without_quoting_its_values(embedded):
    result = embedded.wap("run", "orders", embedded.file("o.csv", "2024-03-01,1,SECRET,5\n"))
    assert "Add a header" in result.err
    assert "SECRET" not in result.out + result.err


def test_a_data_row_that_holds_a_columns_name_is_not_taken_for_the_header(embedded):
    assert (
        embedded.wap("run", "orders", embedded.file("o.csv", "code,kind,\n1,x,\n2,day,z\n3,2024-03-01,w")).status == 2
    )


def test_a_null_in_a_one_column_file_is_a_row(embedded):
    embedded.contract(partition_by=None, columns=None, key=["id"])
    assert embedded.wap("run", "orders", embedded.file("o.csv", 'id\n1\n""\n\n')).checks["key"]["unexpected"] == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("o.csv", "Day,Order Id\n2024-03-01,1\n"),
        ("o.jsonl", '{"day": "2024-03-01", "Order  ID ": 1}'),
        ("o.parquet", parquet({"day": [D1], "Order Id": [1]})),
    ],
    ids=["csv", "json", "parquet"],
)
def test_a_space_in_a_name_stands_for_an_underscore_and_the_user_is_told(embedded, name, content):
    embedded.contract(columns={"day": "date", "order_id": "int"})
    assert "is read as order_id" in embedded.wap("run", "orders", embedded.file(name, content)).err
    assert embedded.published() == [{"day": D1, "order_id": 1}]


def test_two_columns_that_could_be_one_keep_their_own_names(embedded):
    embedded.contract(columns={"order_id": "int"})
    embedded.table().run(embedded.file("o.csv", "day,Order Id,order_id\n2024-03-01,1,2\n"))
    assert embedded.published() == [{"day": D1, "Order Id": 1, "order_id": 2}]


def test_a_folders_value_is_spelt_as_freely_as_a_files(embedded):
    embedded.file("in/day=20240301/o.csv", "id,zip,amount\n1,Köln,1234.5\n")
    embedded.table().run(embedded.root / "in")
    assert embedded.published() == [ROW]


@pytest.mark.parametrize("above", ["sep=;\n", "Orders, March\n\n", "Orders;;;\n;;;\n"])
def test_a_title_is_passed_over_where_no_column_is_known(embedded, above):
    embedded.contract(partition_by=None, columns=None)
    embedded.table().run(embedded.file("o.csv", above + "a;b;c;d\n1;2;3;4\n"))
    assert embedded.published() == [{"a": 1, "b": 2, "c": 3, "d": 4}]


def test_a_title_is_not_taken_for_the_header_of_a_single_column(embedded):
    source = embedded.file("o.csv", "Orders\na;b\n1;2\n")
    embedded.contract(partition_by=None, columns=None)
    assert "line 1 may be a title" in embedded.wap("run", "orders", source).err
    embedded.contract(partition_by=None, columns={"a": "int"})
    embedded.table().run(source)
    assert embedded.published() == [{"a": 1, "b": 2}]


def test_a_file_with_no_quoting_keeps_its_quotes(embedded):
    embedded.contract(format={"quotes": False})
    embedded.table().run(embedded.file("o.tsv", CLEAN.replace(",", "\t").replace("Köln", '"Al" Y')))
    assert embedded.published() == [{**ROW, "zip": '"Al" Y'}]


@pytest.mark.parametrize("read_at_once", range(1, 60, 3))
def test_json_is_read_alike_wherever_reading_stops(tmp_path, monkeypatch, read_at_once):
    monkeypatch.setattr(json_records, "_READ_AT_ONCE", read_at_once)
    record = r'{"n": -1.5e+10, "s": "a\ud83d\ude00\n and so on and on", "i": -Infinity, "l": [true, {"k": null}]}'
    (path := tmp_path / "o.json").write_text("[" + ",\n".join([record] * 3) + "]")
    (batch,) = json_records.read_json(path, "o", ExpectedColumns(Contract())).read()
    values = ["-1.5e+10", "a\U0001f600\n and so on and on", "-Infinity", '[true,{"k":null}]']
    assert [list(row.values()) for row in batch.to_pylist()] == [[*values, f"o, line {n}"] for n in (1, 2, 3)]


def test_a_source_of_nothing_but_the_null_type_keeps_its_rows(embedded):
    embedded.contract(partition_by=None, columns={"id": "bigint"})
    embedded.table().run(pa.table({"id": pa.nulls(2), "note": pa.nulls(2)}))
    assert embedded.published() == [{"id": None, "note": None}] * 2


def test_a_file_keeps_the_batch_id_that_earlier_releases_gave_it(embedded):
    embedded.contract(format={"nulls": "NA", "dates": ["%d/%m/%Y"], "decimal": "."})
    assert embedded.table().write(embedded.file("o.csv", CLEAN)) == "bb30fdfad57a"

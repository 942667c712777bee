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

CLEAN = "day,id,zip,amount\n2024-03-01,1,Köln,1234.50\n"
ROW = {"day": D1, "id": 1, "zip": "Köln", "amount": Decimal("1234.50")}
SAME_ROWS = {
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
    "json array": ("o.json", "[1]", "line 1: it is not an object"),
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

"""Text files and folders give the rows that their sender meant, or are held or refused with the cause."""

import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.playground import D1, D2, D3, checks_of

COLUMNS = {"day": "date", "id": "bigint", "amount": "decimal(10,2)"}
SHOPS = {"day": "date", "shop": "string", "amount": "decimal(10,2)"}
HEADER = "day,id,amount\n"
ON_D1 = ("--partition", "day=2024-03-01")


def json_lines(play, name, *records):
    return play.file(name, "".join(json.dumps(record) + "\n" for record in records))


def parquet(play, name, **columns):
    pq.write_table(pa.table(columns), play.file(name, ""))


def test_a_file_cut_off_in_a_value_is_held_and_one_that_only_lacks_its_line_end_is_not(play):
    play.contract(columns=COLUMNS)
    play.file("in/cut.csv", f"{HEADER}2024-03-03,5,1.00\n2024-03-01,1,10.00\n2024-03-01,2,12")
    play.file("in/whole.csv", f"{HEADER}2024-03-02,3,10.00\n2024-03-02,4,1234.56")
    result = play.wap("run", "orders", play.root / "in")
    assert (result.status, result.verdicts) == (1, ["fail", "pass", "fail"])
    message = checks_of(result.json["partitions"][0])["cut_off"]["message"]
    assert "cut.csv, line 4 lacks both its line end and the decimals" in message
    assert (play.ids(), list(play.signals())) == ({D2: [3, 4]}, ["2024-03-02"])


ENDINGS = {
    "in the decimals": (["10.00"], "1234.5", True),
    "at the point": (["10.5"], "12.", True),
    "with a decimal comma": (["10,25"], "12", True),
    "as pandas writes doubles": (["10.0", "3.25"], "12", True),
    "after the separator": (["a", "b"], "", True),
    "in a date": (["2024-03-14"], "2024-03-1", True),
    "in a time": (["2024-03-14 10:00:05"], "2024-03-14 10:00", True),
    "in a padded code": (["00501", "10001"], "100", True),
    "in a long run of ids": ([str(1000 + n) for n in range(30)], "10", True),
    "in a usual word": (["shipped", "open"] * 2, "ship", True),
    "whole numbers": (["10", "200"], "3", False),
    "as a spreadsheet writes numbers": (["10.5", "3.25"], "12", False),
    "a null among nulls": (["a", ""], "", False),
    "names": (["Anna", "Bert"], "Ann", False),
    "closed by a quote": (["10.00"], '"12"', False),
    "closed by a line end": (["10.00"], "12\r", False),
    "the only line": ([], "12", False),
}


@pytest.mark.parametrize(("above", "last", "is_cut"), ENDINGS.values(), ids=ENDINGS)
def test_a_last_value_with_no_line_end_is_judged_by_those_above(embedded, above, last, is_cut):
    embedded.contract(partition_by=[], columns={"id": "bigint", "{value}": "string"})
    lines = ["id;{value}", *(f"{n};{value}" for n, value in enumerate([*above, last]))]
    result = embedded.wap("run", "orders", embedded.file("o.csv", "\n".join(lines)))
    assert (result.status, "cut_off" in result.checks) == (int(is_cut), is_cut)


def test_a_cut_file_stays_held_through_a_reaudit_and_a_repair_until_a_person_overrides(embedded):
    embedded.contract(columns=COLUMNS, key=["id"])
    lines = [f"2024-03-01,{n},10.00\n" for n in (*range(60), 1)]
    batch = embedded.wap("run", "orders", embedded.file("o.csv", f"{HEADER}{''.join(lines)}2024-03-01,99,12")).json
    embedded.wap("repair", "orders", "--by", "ann")
    embedded.contract(columns=COLUMNS)
    assert (embedded.wap("reaudit", "orders").status, embedded.published()) == (1, [])
    assert embedded.wap("override", "orders", batch["batch"], *ON_D1, "--by", "ann", "--reason", "whole").status == 0
    assert len(embedded.published()) == 62


def test_a_data_file_whose_name_starts_with_an_underscore_is_refused_by_name(play):
    play.contract(columns=COLUMNS)
    play.file("in/a.csv", f"{HEADER}2024-03-01,1,10\n")
    hidden = play.file("in/_b.csv", f"{HEADER}2024-03-01,2,20\n")
    result = play.wap("run", "orders", play.root / "in")
    assert (result.status, "_b.csv" in result.err, play.published()) == (2, True, [])

    hidden.unlink()
    play.file("in/_SUCCESS", "")
    play.file("in/_manifest.json", '{"day": "2024-03-01", "files": ["a.csv"], "rows": 1}')
    play.file("in/_files.csv", "name,rows\na.csv,1\n")
    play.file("in/_header.csv", HEADER)
    play.file("in/._a.csv", b"\0\5\x16\7")
    for copy in ("_temporary/0/a.csv", ".ipynb_checkpoints/a-checkpoint.csv"):
        play.file(f"in/{copy}", f"{HEADER}2024-03-01,1,10\n")
    assert play.wap("run", "orders", play.root / "in").status == 0
    assert play.ids() == {D1: [1]}


@pytest.mark.parametrize("name", [".b.csv", "_late/b.csv", "_b.jsonl", "_b.parquet"])
def test_hidden_data_is_noticed_in_any_format_and_on_a_rerun(embedded, name):
    embedded.contract(columns=COLUMNS)
    embedded.table().run(embedded.file("in/a.csv", f"{HEADER}2024-03-01,1,10\n").parent)
    embedded.file(f"in/{name}", '{"day": "2024-03-01", "id": 2}' if "json" in name else f"{HEADER}2024-03-01,2,20\n")
    if "parquet" in name:
        parquet(embedded, f"in/{name}", day=[D1], id=[2], amount=[20])
    result = embedded.wap("run", "orders", embedded.root / "in")
    assert (result.status, name in result.err) == (2, True)


def test_a_linked_folder_is_read_once(embedded):
    embedded.contract(columns=COLUMNS)
    folder = embedded.file("in/a.csv", f"{HEADER}2024-03-01,1,10\n").parent
    (folder / "more").symlink_to(embedded.file("elsewhere/b.csv", f"{HEADER}2024-03-01,2,20\n").parent)
    (folder / "loop").symlink_to(folder)
    embedded.table().run(folder)
    assert embedded.ids() == {D1: [1, 2]}


def test_a_row_of_totals_is_held_until_the_contract_drops_or_keeps_it(play):
    source = play.file("o.csv", "shop,amount\nnorth,10\nsouth,20\nTotal,30\n")
    play.contract(columns=SHOPS)
    result = play.wap("run", "orders", source, *ON_D1)
    assert (result.status, play.published(), play.signals()) == (1, [], {})
    for words in ("o.csv, line 4 is the total of the lines above it", "{totals: drop}", "{totals: keep}"):
        assert words in result.checks["totals"]["message"]
    for choice, total in (("drop", 30), ("keep", 60)):
        play.contract(columns=SHOPS, format={"totals": choice})
        assert play.wap("run", "orders", source, *ON_D1).status == 0
        assert sum(row["amount"] for row in play.published()) == total


REPORTS = {
    "no label": ("north;10\nsouth;20\n;30\n", 2),
    "another language": ("north;1.000,50\nsouth;20,25\nSumme:;1.020,75\n", 2),
    "rounded lines": ("a;33.33\nb;33.33\nc;33.33\nGRAND TOTAL;100.00\n", 3),
    "on top": ("Total;30\nnorth;10\nsouth;20\n", 2),
    "subtotals": ("a;1\nb;2\nNorth Total;3\nc;4\nSouth Total;4\nGrand Total;7\n", 3),
    "margins of pandas": ("north;10\nAll;10\n", 1),
    "a sum by chance": ("north;10\nsouth;20\nwest;30\n", None),
    "a shop named Total": ("Shell;10\nEsso;20\nTotal;25\n", None),
    "a null that is no sum": ("north;10\nsouth;20\n;31\n", None),
}


@pytest.mark.parametrize(("lines", "kept"), REPORTS.values(), ids=REPORTS)
def test_a_total_is_told_by_its_label_and_its_sum(embedded, lines, kept):
    source = embedded.file("o.csv", f"shop;amount\n{lines}")
    embedded.contract(columns=SHOPS)
    assert embedded.wap("run", "orders", source, *ON_D1).status == (1 if kept else 0)
    if kept:
        embedded.contract(columns=SHOPS, format={"totals": "drop"})
        assert embedded.wap("run", "orders", source, *ON_D1).status == 0
    assert len(embedded.published()) == (kept or 3)


def test_a_total_holds_the_partition_that_it_falls_in_or_is_named_where_it_has_none(embedded):
    embedded.contract(columns=SHOPS)
    lines = "day,shop,amount\n2024-03-01,north,10\n2024-03-02,south,20\n"
    assert embedded.wap("run", "orders", embedded.file("a.csv", f"{lines},Total,30\n")).verdicts == [
        "fail",
        "pass",
        "pass",
    ]
    refused = embedded.wap("run", "orders", embedded.file("b.csv", f"{lines}Total,,30\n"))
    assert (refused.status, "line 4 is the total" in refused.err) == (2, True)


def test_a_total_that_is_to_be_dropped_holds_its_file_if_the_lines_do_not_add_up_to_it(embedded):
    embedded.contract(columns=SHOPS, format={"totals": "drop"})
    result = embedded.wap("run", "orders", embedded.file("o.csv", "shop,amount\nnorth,10\nTotal,30\n"), *ON_D1)
    assert (result.status, "do not add up" in result.checks["totals"]["message"]) == (1, True)


def test_a_label_that_ordinary_rows_have_is_neither_held_nor_dropped(embedded):
    lines = "item,boxes,amount\nsoap,1,2.50\nColgate Total,1,3.00\nrice,1,1.00\nColgate Total,1,3.00\n"
    embedded.contract(partition_by=[], columns=None)
    embedded.table().run(embedded.file("a.csv", lines))
    embedded.contract(partition_by=[], columns=None, format={"totals": "drop"})
    embedded.table().run(embedded.file("b.csv", f"{lines}Total,4,9.50\n"))
    assert [row["amount"] for row in embedded.published()] == [2.5, 3, 1, 3]


def record(day, id_, **more):
    return {"day": str(day), "id": id_, "amount": 10, **more}


def test_a_key_that_earlier_records_left_out_is_null_where_no_record_has_it(play):
    play.contract(columns=COLUMNS)
    play.table().run(json_lines(play, "a.jsonl", record(D1, 1, note="gift"), record(D1, 2)))
    assert play.wap("run", "orders", json_lines(play, "b.jsonl", record(D2, 3))).verdicts == ["pass"]
    assert {row["id"]: row["note"] for row in play.published()} == {1: "gift", 2: None, 3: None}

    play.contract(columns=COLUMNS, rules={"noted": "note IS NOT NULL"})
    result = play.wap("run", "orders", json_lines(play, "c.jsonl", record(D3, 4)))
    assert [name for name, check in result.checks.items() if check["status"] != "pass"] == ["noted"]


LOSSES = {
    "every record had it": ([{"note": "a"}, {"note": "b"}], {}),
    "its nulls were written out": ([{"note": "a"}, {"note": None}], {}),
    "a new key may be its new name": ([{"note": "a"}, {}], {"remark": "b"}),
}


@pytest.mark.parametrize(("earlier", "later"), LOSSES.values(), ids=LOSSES)
def test_a_key_that_is_not_known_to_be_optional_is_a_lost_column(embedded, earlier, later):
    embedded.contract(columns=COLUMNS)
    embedded.table().run(json_lines(embedded, "a.jsonl", *(record(D1, n, **each) for n, each in enumerate(earlier))))
    for id_ in (3, 4):  # a held batch is no evidence for the next
        result = embedded.wap("run", "orders", json_lines(embedded, "b.jsonl", record(D2, id_, **later)))
        assert result.checks["schema"]["message"] == "note is in the table, but not in the batch"


def test_a_tables_own_nulls_show_that_a_key_is_optional(play):
    play.contract(columns=COLUMNS)
    play.table().run(play.file("a.csv", "day,id,amount,size\n2024-03-01,1,10,5\n2024-03-01,2,10,\n"))
    assert play.wap("run", "orders", play.file("b.csv", f"{HEADER}2024-03-02,3,10\n")).status == 1
    play.table().run(json_lines(play, "b.jsonl", record(D2, 3)))
    assert {row["id"]: row["size"] for row in play.published()} == {1: 5, 2: None, 3: None}


def test_an_empty_part_of_a_folder_adds_no_rows(play):
    play.contract(partition_by=[], columns=None)
    play.file("in/_SUCCESS", "")
    play.file("in/part-00000-c000.json", "")
    play.file("in/part-00001-c000.json.gz", gzip.compress(b""))
    json_lines(play, "in/part-00002-c000.json", {"id": 50}, {"id": 51})
    play.file("in/page-2.json", "[]")
    assert play.wap("run", "orders", play.root / "in").status == 0
    assert sorted(row["id"] for row in play.published()) == [50, 51]


def test_an_empty_file_that_no_job_vouches_for_is_refused(embedded):
    embedded.contract(columns=COLUMNS)
    embedded.file("in/a.csv", f"{HEADER}2024-03-01,1,10\n")
    embedded.file("in/b.csv", "")
    assert "b.csv has no header line" in embedded.wap("run", "orders", embedded.root / "in").err
    embedded.file("in/_SUCCESS", "")
    embedded.table().run(embedded.root / "in")
    assert embedded.ids() == {D1: [1]}


def test_a_folder_of_only_empty_parts_is_a_source_with_no_rows(embedded):
    embedded.contract(columns=COLUMNS)
    result = embedded.wap("run", "orders", embedded.file("in/part-00000.json", "").parent, *ON_D1)
    assert [c["message"] for c in result.checks.values() if c["status"] != "pass"] == ["the partition has no rows"]


def test_january_follows_december(play):
    play.contract(partition_by=["year", "month"], columns=None)
    parquet(play, "a/year=2024/month=12/part-0.parquet", id=[1])
    parquet(play, "b/year=2025/month=01/part-0.parquet", id=[2])
    play.file("c/o.csv", "year,month,id\n2025,02,3\n")
    assert [play.wap("run", "orders", play.root / name).status for name in "abc"] == [0, 0, 0]
    found = sorted((row["id"], row["year"], row["month"]) for row in play.published())
    assert found == [(1, 2024, 12), (2, 2025, 1), (3, 2025, 2)]


def test_a_folders_padded_number_is_a_number_unless_it_is_a_code(embedded):
    embedded.contract(partition_by=["bucket", "zip"], columns=None)
    embedded.table().run(pa.table({"id": [1], "bucket": [10], "zip": [10001]}))
    embedded.table().run(embedded.file("a/bucket=000/zip=10001/o.csv", "id\n2\n").parents[2])
    assert sorted(row["bucket"] for row in embedded.published()) == [0, 10]
    refused = embedded.wap("run", "orders", embedded.file("b/bucket=1/zip=00501/o.csv", "id\n3\n").parents[2])
    assert (refused.status, "'00501'" in refused.err) == (2, True)


def test_a_json_array_is_published_as_the_list_that_the_contract_states(play):
    play.contract(partition_by=[], columns={"tags": "array<string>"})
    source = json_lines(play, "o.jsonl", {"id": 1, "tags": ["gift"]}, {"id": 2, "tags": []}, {"id": 3})
    assert play.wap("run", "orders", source).verdicts == ["pass"]
    assert {row["id"]: row["tags"] for row in play.published()} == {1: ["gift"], 2: [], 3: None}


NESTED = {
    "day": "date",
    "items": "array<struct<sku:string,price:decimal(10,2),due_on:date>>",
    "stock": "map<string,bigint>",
}
MISFITS = [
    {"items": [{"price": 1.005}]},
    {"items": [{"due_on": "01/03/2024"}]},
    {"items": [{"sku": "a", "colour": "red"}]},
    {"items": [{"sku": "a", "SKU": "b"}]},
    {"items": {"sku": "a"}},
    {"items": "none"},
    {"stock": {"a": 1.5}},
    {"stock": {"a": [1]}},
]


def test_values_inside_json_are_cast_as_columns_are_and_a_misfit_holds_its_partition(play):
    play.contract(columns=NESTED)
    items = [{"SKU": 7, "price": "1,234.50", "Due On": "1 Mar 2024"}, {"price": 0.1, "due_on": ""}, None]
    bad = [{"day": f"2024-04-{n:02}", **misfit} for n, misfit in enumerate(MISFITS, start=1)]
    source = json_lines(play, "o.jsonl", {"day": str(D1), "items": items, "stock": {"a": 2**60 + 1, "b": None}}, *bad)
    result = play.wap("run", "orders", source)
    assert result.verdicts == ["pass", *["fail"] * len(MISFITS)]
    for line, (misfit, partition) in enumerate(zip(MISFITS, result.json["partitions"][1:], strict=True), start=2):
        cast = checks_of(partition)["cast"]
        assert (cast["column"], cast["sample"][0]["origin"]) == (*misfit, f"{source}, line {line}")
    (row,) = play.published()
    assert row["items"] == [
        {"sku": "7", "price": Decimal("1234.50"), "due_on": D1},
        {"sku": None, "price": Decimal("0.10"), "due_on": None},
        None,
    ]
    assert row["stock"] == [("a", 2**60 + 1), ("b", None)]


def test_a_row_whose_json_does_not_fit_can_be_listed_and_quarantined(embedded):
    embedded.contract(columns={**COLUMNS, "sizes": "array<int>"}, rules={"not_first": "id > 0"})
    records = [record(D1, 0, sizes=[7]), *(record(D2, n, sizes=[n]) for n in range(1, 60)), record(D2, 60, sizes=[1.5])]
    batch = embedded.wap("run", "orders", json_lines(embedded, "o.jsonl", *records)).json["batch"]
    listed = embedded.table().rows(batch).read_all().to_pylist()
    assert {row["id"]: row["sizes"] for row in listed} == {0: "[7]", 60: "[1.5]"}
    embedded.wap("repair", "orders", "--by", "ann")
    assert sorted(row["sizes"] for row in embedded.published()) == [[n] for n in range(1, 60)]


def test_json_in_a_wide_csv_takes_the_nested_type_that_the_table_has(embedded):
    embedded.contract(partition_by=[], columns=None, mode="append")
    wide = {f"c{n}": [n] for n in range(40)}
    embedded.table().run(pa.table({"sizes": [[1]], **wide}))
    embedded.table().run(embedded.file("o.csv", f'sizes,{",".join(wide)}\n"[2, 3]"{",1" * 40}\n'))
    assert sorted(row["sizes"] for row in embedded.published()) == [[1], [2, 3]]


SPELLING = (
    ("expect_column_values_to_match_strftime_format", {"column": "placed", "strftime_format": "%Y-%m-%d"}),
    ("expect_column_values_to_be_dateutil_parseable", {"column": "seen"}),
    ("expect_column_values_to_match_regex", {"column": "seen", "regex": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$"}),
)


def test_a_suite_judges_dates_as_they_were_spelt(play):
    play.contract(partition_by=[], columns=None, suites=["orders"], mode="append")
    play.suite(*SPELLING, ("expect_column_values_to_be_between", {"column": "placed", "min_value": "2024-01-01"}))
    result = play.wap("run", "orders", play.file("a.csv", "placed,seen\n2024-03-01,2024-03-01T10:00:00Z\n"))
    assert [result.checks[name]["status"] for name, _ in SPELLING] == ["pass"] * 3
    assert play.published() == [{"placed": date(2024, 3, 1), "seen": datetime(2024, 3, 1, 10, tzinfo=UTC)}]

    # wap can read these, and the table now has types for them, but they are not spelt as the suite expects.
    result = play.wap("run", "orders", play.file("b.csv", "placed,seen\n2 Mar 2024,2024-03-02 10:00:00\n"))
    assert [result.checks[name]["status"] for name, _ in SPELLING] == ["fail", "pass", "fail"]
    assert result.checks[SPELLING[0][0]]["sample"][0]["origin"].endswith("b.csv, line 2")
    assert len(play.published()) == 1


def test_spelling_is_judged_by_partition_and_does_not_hold_a_repair_or_a_recheck(embedded):
    embedded.contract(columns={**COLUMNS, "amount": "double"}, suites=["orders"], key=["id"])
    embedded.suite(
        ("expect_column_values_to_match_strftime_format", {"column": "day", "strftime_format": "%d.%m.%Y"}),
        ("expect_column_values_to_match_regex", {"column": "amount", "regex": r"^\d+\.\d$"}),
    )
    lines = [*(f"01.03.2024,{n},1.5\n" for n in (*range(60), 1)), "02.03.2024,70,1.50\n", "03.03.2024,80,1.5\n"]
    result = embedded.wap("run", "orders", embedded.file("o.csv", HEADER + "".join(lines)))
    failed = [[c["column"] for c in each["checks"] if c["status"] != "pass"] for each in result.json["partitions"]]
    assert failed == [["id"], ["amount"], []]
    listed = embedded.table().rows(result.json["batch"]).read_all()
    assert sorted(listed["id"].to_pylist()) == [1, 1, 70]
    embedded.wap("repair", "orders", "--by", "ann")
    assert embedded.ids() == {D1: list(range(60)), D3: [80]}
    assert embedded.wap("recheck", "orders", "--partition", "day=2024-03-03").status == 0


def test_the_message_for_a_date_that_reads_two_ways_starts_with_both(play):
    play.contract(columns={**COLUMNS, "shipped": "date"})
    held = play.wap("run", "orders", play.file("a.csv", "day,id,amount,shipped\n2024-03-01,1,10,01/03/2024\n"))
    assert held.status == 1
    assert held.checks["cast"]["message"].startswith("01/03/2024 could be 1 March or 3 January. shipped is not a date")
    refused = play.wap("run", "orders", play.file("b.csv", "day,id,amount,shipped\n01/03/2024,1,10,\n"))
    assert refused.status == 2
    assert "01/03/2024 could be 1 March or 3 January. " in refused.err.splitlines()[0]


@pytest.mark.parametrize(
    ("type_", "text", "start"),
    [
        ("timestamp", "1-3-2024 10:00", "1-3-2024 10:00 could be 1 March or 3 January. "),
        ("date", "13/03/24", "13/03/24 could be 13 March 2024 or 24 March 2013. "),
        ("double", "1,250", "1,250 could be 1250 or 1.25. "),
        ("date", "31/02/2024", "value is not a date"),
    ],
)
def test_the_message_gives_the_readings_of_other_ambiguous_values(embedded, type_, text, start):
    embedded.contract(partition_by=[], columns={"id": "bigint", "value": type_})
    result = embedded.wap("run", "orders", embedded.file("o.tsv", f"id\tvalue\n1\t{text}\n"))
    assert result.checks["cast"]["message"].startswith(start)

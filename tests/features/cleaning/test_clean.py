"""`wap clean`, from a file to a file."""

import json
from collections import Counter

import pyarrow.parquet as pq
import pytest

from tests.features.cleaning.shops import as_csv, changed, cleaned, read, sales
from wap.features.cleaning import reader
from wap.recipe import Recipe

FAULTS = {
    (3, "town"): "Leds",
    (8, "town"): "Whitby",
    **{(n, "town"): f"{sales()[n]['town']} {sales()[n]['county']}" for n in (20, 25, 30)},
    **{(n, "county"): "" for n in (20, 25, 30)},
    (40, "zip"): "4l148",
    (50, "goods"): sales()[50]["goods"].upper(),
    (60, "weight"): f"{sales()[60]['weight']} kg",
}
DIRTY = changed(sales(), FAULTS)


@pytest.mark.parametrize(
    "contract", [{}, {"columns": {"zip": "bigint", "weight": "decimal(4,1)"}}, {"partition_by": ["shop"]}]
)
def test_the_errors_are_mended_and_the_rows_keep_their_order(embedded, contract):
    done, rows = cleaned(embedded, DIRTY, **contract)
    assert rows == sales()
    assert all(step.changes.of == 240 and step.changes.rows and "without" in step.why for step in done.recipe)
    assert not (embedded.root / "warehouse").exists()


def test_clean_rows_stay_as_they_are(embedded):
    done, rows = cleaned(embedded, sales())
    assert (done.to_json(), rows) == ([], sales())


def test_the_command_prints_the_recipe_and_lists_the_errors(embedded):
    embedded.contract(partition_by=None, columns={"weight": "double"})
    source, errors = (
        as_csv(embedded, changed(sales(), {(3, "town"): "Leds", (4, "weight"): ""})),
        embedded.root / "e.jsonl",
    )
    (step,) = embedded.wap("clean", "orders", source, "--out", embedded.root / "out.csv", "--errors", errors).json
    assert (step["op"], step["column"], step["changes"]) == ("vote", "town", {"rows": 1, "of": 240})
    assert "Rivals: " in step["why"]
    listed = [json.loads(line) for line in errors.read_text().splitlines()]
    assert [(e["row"], e["column"], e["kind"], e["value"]) for e in listed] == [
        (4, "town", "typo", "Leds"),
        (5, "weight", "missing", None),
    ]
    text = embedded.wap("clean", "orders", source, as_json=False).out
    assert all(words in text for words in ("Errors in 240 rows", "town 1", "give a misspelt town", "--save"))


def test_what_still_does_not_cast_is_written_as_sent_in_each_format(embedded):
    embedded.contract(partition_by=None, columns={"weight": "double"})
    sent = changed(sales(6), {(1, "weight"): "heavy", (2, "goods"): "+44 (0)20\n\t,", (3, "weight"): ""})
    for name in ("out.tsv", "out.jsonl", "out.parquet"):
        assert embedded.table().clean(as_csv(embedded, sent), out=embedded.root / name).uncast == 1
    lines = [json.loads(line) for line in (embedded.root / "out.jsonl").read_text().splitlines()]
    assert read(embedded.root / "out.tsv", delimiter="\t") == sent
    assert lines == pq.read_table(embedded.root / "out.parquet").to_pylist()
    assert [(row["id"], row["weight"]) for row in lines[1:4]] == [(2, "heavy"), (3, sent[2]["weight"]), (4, None)]


def test_a_formula_stays_text_in_a_spreadsheet(embedded, caplog):
    _, rows = cleaned(
        embedded, changed(sales(3), {(0, "goods"): "=1+1", (1, "goods"): "@SUM(A1)", (2, "goods"): "@me"})
    )
    assert [row["goods"] for row in rows] == ["'=1+1", "'@SUM(A1)", "@me"]
    assert "would run 2 values" in caplog.text


def test_a_kept_column_is_not_changed_and_a_null_is_filled_only_where_the_contract_allows(embedded):
    sent = changed(sales(), {(3, "town"): "Leds", (5, "zip"): "", (6, "county"): ""})
    _, rows = cleaned(embedded, sent, keep=["Town"], impute={"zip": "best"})
    assert [row.pop("wap_imputed") for row in rows][4:7] == ["", "zip", ""]
    assert rows == changed(sales(), {(3, "town"): "Leds", (6, "county"): ""})


def test_no_sensitive_value_is_told(embedded):
    embedded.contract(partition_by=None, columns=None, sensitive=["town", "weight", "goods"])
    errors = embedded.root / "errors.csv"
    done = embedded.table().clean(as_csv(embedded, DIRTY), out=embedded.root / "out.csv", errors=errors)
    told = (json.dumps(done.to_json()) + str(done) + repr(done) + errors.read_text()).lower()
    assert read(done.out)[3]["town"] == "Leeds"
    assert [value for value in ("leds", "leeds", "whitby", "kg", sales()[50]["goods"]) if value in told] == []


def test_only_rows_that_are_surely_copies_are_dropped(embedded):
    rival = {**sales()[1], "weight": "1.5"}
    assert cleaned(embedded, [*sales(), sales()[0]])[1] == sales()
    assert cleaned(embedded, [*sales(), sales()[0], rival], key=["id"])[1] == [*sales(), rival]
    events = [{name: row[name] for name in ("shop", "town", "goods")} for row in sales()]
    assert cleaned(embedded, events)[1] == events


def test_a_large_source_is_searched_on_a_sample_and_cleaned_whole(embedded, monkeypatch):
    monkeypatch.setattr(reader, "SAMPLE_ROWS", 400)
    embedded.contract(partition_by=None, columns=None)
    typos = {(n, "town"): f"{row['town']}{chr(97 + n % 26)}" for n, row in enumerate(sales(1200)) if n % 23 == 0}
    out, errors = embedded.root / "out.csv", embedded.root / "errors.csv"
    done = embedded.table().clean(as_csv(embedded, changed(sales(1200), typos)), out=out, errors=errors)
    assert len(done.errors.sample) <= 400
    assert read(out) == sales(1200)
    assert [int(error["row"]) - 1 for error in read(errors)] == [row for row, _ in typos]


def test_a_saved_recipe_can_stand_and_is_not_replaced_in_silence(embedded):
    embedded.contract(partition_by=None, columns={"weight": "double"})
    first = as_csv(embedded, changed(sales(), {(3, "town"): "Leds", (9, "weight"): "N/A"}))
    assert "recipe: orders" in embedded.wap("clean", "orders", first, "--save", as_json=False).out
    saved = (path := embedded.root / "recipes/orders.json").read_text()
    assert [step.op for step in Recipe.from_json(json.loads(saved))] == ["vote", "blank"]
    later = as_csv(embedded, changed(sales(), {(7, "town"): "Witby"}), "later.csv")
    refused = embedded.wap("clean", "orders", later, "--save")
    assert (refused.status, "--force" in refused.err, path.read_text()) == (2, True, saved)
    embedded.contract(partition_by=None, columns={"weight": "double"}, recipe="orders")
    assert embedded.wap("run", "orders", later).status == 0
    assert {row["town"] for row in embedded.published()} == {row["town"] for row in sales()}


@pytest.mark.parametrize(
    ("options", "contract", "words"),
    [
        (["--out", "sales.csv"], {}, "is the source"),
        (["--out", "a.csv", "--errors", "a.csv"], {}, "cannot go to one file"),
        (["--out", "a.xlsx"], {}, "Name a .csv, .tsv, .jsonl or .parquet file"),
        (["--out", "none/a.csv"], {}, "in a folder that exists"),
        (["--out", "a.csv"], {"keep": ["twon"]}, "Did you mean town?"),
        (["--out", "a.csv"], {"keep": ["town"], "impute": {"town": "best"}}, "both keep and impute"),
    ],
)
def test_a_wrong_call_is_refused_and_writes_nothing(embedded, monkeypatch, options, contract, words):
    monkeypatch.chdir(embedded.root)
    embedded.contract(partition_by=None, columns=None, **contract)
    before = (source := as_csv(embedded, sales(5))).read_bytes()
    refused = embedded.wap("clean", "orders", source, *options)
    assert (refused.status, words in refused.err) == (2, True)
    assert (source.read_bytes(), list(embedded.root.glob("*.csv"))) == (before, [source])


def test_a_saved_step_leaves_a_new_category_alone(embedded):
    embedded.contract(partition_by=None, columns=None, recipe="orders")

    def statuses(*odd):
        return embedded.file("in.csv", "\n".join(["id,status", *map("{0[0]},{0[1]}".format, enumerate(odd))]))

    first = statuses("Employd", "Emplyoed", "Emploied", *["Employed"] * 197)
    assert "add to the contract" not in embedded.wap("clean", "orders", first, "--save", as_json=False).out
    embedded.wap("run", "orders", statuses("Employd", *["Unemployed"] * 8, *["Employed"] * 191))
    assert Counter(row["status"] for row in embedded.published()) == {"Employed": 192, "Unemployed": 8}


@pytest.mark.parametrize("stated", ["[", '[{"op": "rename", "column": "goods", "to": "item"}]'])
def test_a_standing_recipe_is_replaced_and_keeps_its_renames(embedded, stated):
    embedded.contract(partition_by=None, columns=None, recipe="orders")
    path = embedded.file("recipes/orders.json", stated)
    embedded.wap("clean", "orders", as_csv(embedded, changed(sales(), {(3, "town"): "Leds"})), "--save", "--force")
    assert [step["op"] for step in json.loads(path.read_text())] == ["rename"] * ("rename" in stated) + ["vote"]

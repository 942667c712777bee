"""Rival sources, the slips that a source tends to make, and what a user's labels teach."""

import random

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.features.cleaning.listings import labels_of, listings
from tests.features.cleaning.shops import as_csv, changed, read, sales
from tests.features.cleaning.test_errors import COUNTRIES, findings, sure
from wap.core.errors import UsageError
from wap.features.cleaning import reader
from wap.recipe import Recipe


def run(play, rows, labels=None, **contract):
    play.contract(**{"partition_by": None, "columns": None, **contract})
    done = play.table().clean(as_csv(play, rows), out=play.root / "out.csv", labels=labels)
    return done, read(done.out)


def scores(sent, right, out):
    """Returns the precision and the recall."""
    changes = [now == meant for was, meant, now in zip(sent, right, out, strict=True) if now != was]
    return sum(changes) / len(changes), sum(changes) / sum(a != b for a, b in zip(sent, right, strict=True))


def columns_of(rows):
    return {name: [row[name] or None for row in rows] for name in rows[0]}


def test_sources_are_weighed_with_no_labels_and_nulls_stay(embedded):
    sent, right = listings(nulls=0.1)
    done, out = run(embedded, sent)
    (step,) = done.recipe
    weights, (precision, recall) = dict(step.weights), scores(sent, right, out)
    assert weights["registry"] > weights["pages"] > weights["crawl"]
    assert (precision > 0.95, recall > 0.5) == (True, True)
    assert [not row["phone"] for row in out] == [not row["phone"] for row in sent]
    assert Recipe.from_json(done.to_json()) == done.recipe


def test_labels_overrule_a_majority_of_copies_and_fill_nulls(embedded):
    sent, right = listings(copies="abcd", nulls=0.1, source="book")
    labels = list(labels_of(sent, right, 30))
    precision, recall = scores(sent, right, run(embedded, sent, labels)[1])
    assert (precision > 0.95, recall > 0.8) == (True, True)


def test_whole_rows_can_be_labelled(embedded):
    sent, right = listings(source="book")
    labels = [{"row": n + 1, "label": "right" if sent[n] == right[n] else "wrong"} for n in range(0, 400, 19)]
    precision, recall = scores(sent, right, run(embedded, sent, labels)[1])
    assert (precision > 0.95, recall > 0.8) == (True, True)


@pytest.mark.parametrize(
    "rows",
    [
        listings(source="book")[0],  # nothing says that the books tell of one truth
        listings(copies="abcd")[0],  # either side may be right
        listings(dict.fromkeys("abcde", 0.75))[0],  # no source is worse than another, so firms have several phones
        [{**row, "phone": f"${row['phone'][:3]}.99"} for row in listings()[0]],  # prices
        [{**row, "phone": "ABCDE"[int(row["phone"][:3]) % 5]} for row in listings()[0]],  # grades
    ],
)
def test_sources_that_may_all_be_right_are_left_alone(rows):
    assert sure(findings(columns_of(rows)), "phone") == {}


def test_rival_values_that_are_labelled_right_stay(embedded):
    sent, right = listings()
    labels = [{"row": n + 1, "label": "right"} for n in range(60) if sent[n] != right[n]]
    done, out = run(embedded, sent, labels)
    assert (out, "--labels" in str(done)) == (sent, True)


def test_a_sensitive_source_is_in_no_recipe(embedded):
    sent, _ = listings()
    done, _ = run(embedded, sent)
    assert not run(embedded, sent, sensitive=["source"])[0].recipe
    with pytest.raises(UsageError, match="source is sensitive"):
        done.recipe.require_no_sensitive_values(embedded.table()._context().contract)


def test_a_scanners_slips_are_learnt_and_a_lost_digit_is_not_guessed():
    chance = random.Random(0)
    towns = ["Liverpool", "Carlisle", "Blackpool", "Sunderland", "Middlesbrough"]
    columns = {"town": towns * 60, "size": [f"{chance.randrange(10, 500)} gallons" for _ in range(300)]}
    columns["size"][:3] = ["777 ga?lons", "4?7 gallons", "12 gallons?"]
    assert sure(findings(columns), "size") == {}
    columns["town"][:5] = ["L?verpool", "C?rlisle", "Bla?kpool", "Su?derland", "Mi?dlesbrough"]
    found = findings(columns)
    assert sure(found, "size") == {0: ("typo", "777 gallons")}
    assert not found.profile.cells["size"][1].sure


def test_a_label_holds_wherever_its_value_comes(embedded):
    countries = [*COUNTRIES, "Portgual", "Eire", "Irelnd", "unknown", "Irelnd", "unknown"]
    labels = [
        {"row": 91, "label": "right"},
        {"row": 93, "label": "wrong", "column": "Country", "value": "Ireland"},
        {"row": 94, "label": "wrong"},
    ]
    sent = [{"n": str(n), "country": each} for n, each in enumerate(countries)]
    assert [row["country"] for row in run(embedded, sent, labels)[1][90:]] == ["Portgual", "Eire", *["Ireland", ""] * 2]


def test_one_rows_lost_digit_is_not_given_to_another(embedded):
    sent = [{"n": str(n), "size": size} for n, size in enumerate(["4? gallons"] * 2 + ["41 gallons", "42 gallons"] * 9)]
    _, out = run(embedded, sent, [{"row": 1, "label": "wrong", "column": "size", "value": "41 gallons"}])
    assert out[1:] == sent[1:]


def test_the_command_reads_labels_for_rows_outside_the_sample(embedded, monkeypatch):
    monkeypatch.setattr(reader, "SAMPLE_ROWS", 200)
    embedded.contract(partition_by=None, columns=None)
    source = as_csv(embedded, changed(sales(3000), {(2900, "goods"): "bred rols"}))
    labels = embedded.file("labels.csv", "row,label,column,value\n2901,wrong,goods,bread rolls\n,,,\n5,Right\n")
    (step,) = embedded.wap("clean", "orders", source, "--labels", labels).json
    assert step["spellings"] == {"bred rols": "bread rolls"}


def test_wrong_labels_are_refused(embedded):
    embedded.contract(partition_by=None, columns={"weight": "double"})
    source = as_csv(embedded, sales(5))
    for text, words in {
        "row,label\n": "1 to 1,000 rows",
        "line,label\n1,right": "needs the keys row and label",
        "row,label\n0,right": "no row number",
        "row,label\n1,fine": "neither right nor wrong",
        "row,label\n1,right\n1,wrong": "contradicts",
        "row,label,value\n1,wrong,x": "and its column",
        "row,label\n6,right": "has only 5",
        "row,label,column\n1,wrong,twon": "Did you mean town?",
        "row,label,column,value\n1,wrong,weight,heavy": "is no double",
    }.items():
        refused = embedded.wap("clean", "orders", source, "--labels", labels := embedded.file("labels.csv", text))
        assert (refused.status, words in refused.err) == (2, True), refused.err
    assert "cannot be read" in embedded.wap("clean", "orders", source, "--labels", embedded.root / "none.csv").err
    assert "would be lost" in embedded.wap("clean", "orders", source, "--labels", labels, "--out", labels).err
    write_deltalake(embedded.root / "other", pa.table({"weight": [1.5]}))
    with pytest.raises(UsageError, match="have no order"):
        embedded.table().clean(embedded.root / "other", labels=[{"row": 1, "label": "right"}])


def test_a_gap_that_is_labelled_in_one_column_is_filled_in_the_others(embedded):
    (sent, right), faxes = listings(nulls=0.1), listings(nulls=0.1, seed=1)
    sent, right = (
        [{**row, "fax": other["phone"]} for row, other in zip(rows, others, strict=True)]
        for rows, others in zip((sent, right), faxes, strict=True)
    )
    gap = next(number for number, row in enumerate(sent, 1) if not row["phone"])
    _, out = run(embedded, sent, [{"row": gap, "label": "wrong", "column": "phone"}])
    filled = [now["fax"] == meant["fax"] for was, meant, now in zip(sent, right, out, strict=True) if not was["fax"]]
    assert sum(filled) > 0.7 * len(filled)

"""One batch has a fault in each partition. Each must be named, and undone only where the rows tell how."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from tests.core.profile.series import changed, key
from tests.features.diagnosis.shop import HISTORY, Inquest, sales, with_history
from tests.playground import Playground


def each(column, change, share=1.0):
    return lambda rows: changed(rows, column, change, share)


def swapped(one, other):
    return lambda rows: rows.rename_columns({one: other, other: one}).select(rows.column_names)


def again(rows):
    old = sales(HISTORY - 1).drop_columns("day")
    return old.append_column("day", pa.repeat(rows["day"][0], len(old)))


# The damage, the cause and its column, and the recipe that restores the rows.
FAULTS = {
    "stale": (again, "stale", None, None),
    "copies": (lambda rows: pa.concat_tables([rows, rows[:70]]), "duplicates", None, "keep one of equal rows"),
    "cents": (each("amount", lambda x: x * 100), "unit_change", "amount", "divide amount by 100"),
    "kilo": (each("paid", lambda x: x / 1024), "unit_change", "paid", "multiply paid by 1,024"),
    "odd factor": (each("items", lambda x: x * 37), "unit_change", "items", "divide items by 37"),
    "unclear factor": (each("weight", lambda x: x * 800), "unit_change", "weight", None),
    "sign": (each("paid", lambda x: -x), "unit_change", "paid", "change the sign of paid"),
    "texts swapped": (swapped("city", "region"), "swapped_columns", "city region", "swap"),
    "alike swapped": (swapped("amount", "paid"), "swapped_columns", "amount paid", "swap"),
    "padding": (each("city", lambda x: x + "\t", 0.5), "format_change", "city", "trim city"),
    "case": (each("region", str.title, 0.5), "format_change", "region", "put region into lower case"),
    "spellings": (each("city", str.upper, 0.5), "format_change", "city", "respell 4 values of city"),
    "two faults": (lambda r: each("items", lambda x: -x)(each("city", " ".__add__)(r)), None, None, "trim city, then"),
    "cut short": (each("city", lambda x: x[:2]), "format_change", "city", None),
    "nulls": (each("paid", lambda _: None, 0.4), "nulls", "paid", None),
    "placeholder": (each("items", lambda _: -1, 0.4), "default_value", "items", None),
    "text placeholder": (each("region", lambda _: "TBD", 0.4), "default_value", "region", None),
    "offset": (each("amount", lambda x: round(x + 60, 2)), "shift", "amount", None),
    "rows lost": (lambda rows: rows[:70], "rows_lost", None, None),
    "segment lost": (lambda rows: rows.filter(pc.field("city") != "York"), "segment_lost", "city", None),
}
DAYS = {
    name: HISTORY + position
    for position, name in enumerate([*FAULTS, "outliers", "in part", "far and near", "and nulls"])
}


@pytest.fixture(scope="module")
def inquest(tmp_path_factory):
    play = with_history(Playground(tmp_path_factory.mktemp("shop")))
    damage = {name: fault[0] for name, fault in FAULTS.items()}
    damage |= {"outliers": each("amount", lambda _: 1e7, 0.01), "in part": each("amount", lambda x: x * 100, 0.7)}
    damage["far and near"] = lambda rows: changed(
        changed(rows, "amount", lambda _: 900.0, 0.02), "amount", lambda _: 1e7, 0.01
    )
    damage["and nulls"] = lambda rows: damage["outliers"](changed(rows, "amount", lambda _: None, 0.025)[::-1])
    return Inquest(play, pa.concat_tables(damage[name](sales(number)) for name, number in DAYS.items()))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_and_is_undone_only_if_it_can_be(inquest, name):
    (_, kind, columns, words), own = FAULTS[name], key(DAYS[name])
    cause, applicable = inquest.causes[own][0], [each for each in inquest.remedies[own] if not each.objection]
    if kind:
        assert (cause.kind, cause.column in (columns.split() if columns else [None])) == (kind, True)
        assert 0.5 < cause.confidence < 1
    assert [str(each.recipe)[: len(words or "")] for each in applicable] == ([words] if words else [])
    if words:
        assert inquest.rows_after(own) == sales(DAYS[name])


def test_a_remedy_tells_what_it_changes(inquest):
    (cents,), (copies,) = (inquest.remedies[key(DAYS[name])] for name in ("cents", "copies"))
    real = sales(DAYS["cents"])
    first = real["amount"][0].as_py()
    assert (cents.passes, cents.changed, cents.removed, len(cents.examples)) == (True, len(real), 0, 3)
    assert cents.examples[0].to_json() == {"before": {"amount": first * 100}, "after": {"amount": first}}
    assert (copies.changed, copies.removed, copies.examples[0].after) == (0, 70, None)


def test_passing_the_audit_does_not_prove_a_factor(inquest):
    (remedy,) = inquest.remedies[key(DAYS["unclear factor"])]
    assert (remedy.passes, remedy.objection, "fits too" in remedy.objection) == (True, remedy.cause.against[0], True)


def test_a_unit_that_changed_in_some_rows_has_no_remedy(inquest):
    assert all(each.objection for each in inquest.remedies[key(DAYS["in part"])])


def test_a_few_outliers_are_quarantined(inquest):
    own = key(DAYS["outliers"])
    assert (inquest.causes[own][0].kind, inquest.remedies[own][0].objection) == ("outliers", None)
    assert inquest.rows_after(own) == sales(DAYS["outliers"])[3:]


@pytest.mark.parametrize(("name", "words"), [("far and near", "far out too"), ("and nulls", "still be unusual")])
def test_outliers_stay_if_taking_them_out_would_publish_a_fault(inquest, name, words):
    (remedy,) = inquest.remedies[key(DAYS[name])]
    assert (remedy.cause.kind, words in remedy.objection) == ("outliers", True)


def test_trials_leave_nothing_behind(inquest):
    assert not list(inquest.ctx.folder(inquest.batch).glob("_scratch*"))
    assert len({audit for _, audit, *_ in inquest.ctx.ledger.audits.verdicts_on(None)}) == 2

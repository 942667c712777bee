"""A cause is tested against the findings, says where it struck, and is `unknown` if nothing explains them."""

import json
from datetime import timedelta
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import wap
from tests.core.profile.series import changed, changed_where, day, key, visits
from tests.features.diagnosis.shop import Inquest, with_history
from tests.playground import Playground
from wap.core.model.report import HIDDEN
from wap.core.scrubber import masked_cause

HISTORY = 16


def dated(number):
    return visits(number).append_column("day", pa.repeat(day(number), len(visits(number))))


def each(column, change, share=1.0):
    return lambda rows: changed(rows, column, change, share)


def at_the_pier(column, change):
    return lambda rows: changed_where(rows, column, change, shop="Pier")


def shuffled(column):
    return lambda rows: rows.set_column(
        rows.column_names.index(column), column, rows[column].take(np.arange(400) * 37 % 400)
    )


def fanned_out(rows):
    return pa.concat_tables([rows, changed(rows[:100], "steps", lambda n: n + n % 2)])


def with_drafts(rows):
    return pa.concat_tables([changed(rows[:250], "steps", lambda _: None), rows])


def running_total(rows):
    totals = rows["steps"].to_numpy().reshape(-1, 16).cumsum(axis=1).ravel()
    return rows.set_column(rows.column_names.index("steps"), "steps", pa.array(totals))


def crossed_at_the_pier(rows):
    crossed = pc.equal(rows["shop"], "Pier")
    for column, values in {"amount": rows["celsius"], "celsius": rows["amount"]}.items():
        rows = rows.set_column(rows.column_names.index(column), column, pc.if_else(crossed, values, rows[column]))
    return rows


def moved_everywhere(rows):
    for column in ("amount", "celsius", "steps", "tax"):
        rows = changed(rows, column, lambda x: x + 7777 if x > 0 else x)
    return changed(rows, "at", lambda at: at + timedelta(hours=7))


# The damage, the cause and its column, and the recipe that restores the rows.
FAULTS = {
    "cents": (at_the_pier("amount", lambda x: x * 100), "unit_change", "amount", "divide amount by 100 where `shop`"),
    "whole cents": (at_the_pier("steps", lambda n: n * 60), "unit_change", "steps", "divide steps by 60 where `shop`"),
    "Fahrenheit": (each("celsius", lambda x: x * 1.8 + 32), "unit_change", "celsius", "subtract 32 from celsius"),
    "cents here and there": (each("amount", lambda x: x * 100, 0.3), "unit_change", "amount", None),
    "a segment's case": (at_the_pier("area", str.upper), "format_change", "area", "put area into lower case"),
    "a segment's quotes": (at_the_pier("area", '"{}"'.format), "format_change", "area", "respell 1 value of area"),
    "a segment's swap": (
        crossed_at_the_pier,
        "swapped_columns",
        "amount celsius",
        "swap celsius and amount where `shop`",
    ),
    "pounds": (each("amount", lambda x: x * 2.20462), "unit_change", "amount", "divide amount by 2.20462"),
    "no sign": (each("celsius", abs), "unit_change", "celsius", None),
    "a segment's nulls": (at_the_pier("tax", lambda _: None), "nulls", "tax", None),
    "a cap": (each("steps", lambda n: min(n, 6000)), "default_value", "steps", None),
    "a sentinel": (each("celsius", lambda _: -999.0, 0.08), "default_value", "celsius", None),
    "rounded": (each("steps", lambda n: round(n, -2)), "format_change", "steps", None),
    "another zone": (each("at", lambda at: at - timedelta(hours=6)), "shift", "at", None),
    "an early extract": (lambda rows: rows.filter(pc.less(pc.hour(rows["at"]), 15)), "rows_lost", None, None),
    "the last hours": (lambda rows: rows.filter(pc.less(pc.hour(rows["at"]), 19)), "rows_lost", None, None),
    "a join that matched twice": (fanned_out, "duplicates", None, None),
    "the first page again": (lambda rows: rows.take(np.arange(400) % 130), "duplicates", None, None),
    "ordinals": (each("area", {"centre": "0", "edge": "1"}.get), "format_change", "area", None),
    "drafts beside their records": (with_drafts, "duplicates", None, None),
    "escaped": (each("shop", lambda shop: quote(shop) if shop == "Old Town" else shop), "format_change", "shop", None),
    "wrong rows": (shuffled("area"), "misaligned", "area shop", None),
}
DAMAGE = {name: fault[0] for name, fault in FAULTS.items()} | {"everything": moved_everywhere, "totals": running_total}
DAYS = {name: HISTORY + position for position, name in enumerate(DAMAGE)}


@pytest.fixture(scope="module")
def inquest(tmp_path_factory):
    play = with_history(Playground(tmp_path_factory.mktemp("visits")), dated, HISTORY)
    return Inquest(play, pa.concat_tables(DAMAGE[name](dated(number)) for name, number in DAYS.items()))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_and_is_undone_only_if_that_is_exact(inquest, name):
    (_, kind, columns, words), own = FAULTS[name], key(DAYS[name])
    cause, applicable = inquest.causes[own][0], [each for each in inquest.remedies[own] if not each.objection]
    assert (cause.kind, cause.column in (columns.split() if columns else [None])) == (kind, True)
    assert [str(each.recipe)[: len(words or "")] for each in applicable] == ([words] if words else [])
    if words:
        assert inquest.rows_after(own).to_pylist() == dated(DAYS[name]).to_pylist()


def test_a_cause_says_where_it_struck(inquest):
    cents, nulls = (inquest.causes[key(DAYS[name])][0] for name in ("cents", "a segment's nulls"))
    assert cents.evidence.startswith("where shop = 'Pier', amount came 100 times too large")
    assert nulls.evidence.startswith("where shop = 'Pier', tax is null in 100.0% of the rows")
    assert masked_cause(cents, "shop".__eq__).evidence == HIDDEN


def test_a_run_reports_the_cause_first(tmp_path):
    table = with_history(Playground(tmp_path), dated, HISTORY).table()
    with pytest.raises(wap.Held) as held:
        table.run(pa.concat_tables([DAMAGE["cents"](dated(HISTORY)), moved_everywhere(dated(HISTORY + 1))]))
    cents, everything = str(held.value.report).split("HELD")[1:]
    assert cents.splitlines()[1].startswith("  likely cause: unit_change in amount (98%): where shop = 'Pier', amount")
    assert "likely cause" not in everything


def test_a_cause_that_leaves_the_findings_unexplained_ranks_below_unknown(inquest):
    first, *others = inquest.causes[key(DAYS["everything"])]
    assert (first.kind, first.confidence <= 0.5) == ("unknown", True)
    assert all("it does not explain" in each.against[-1] for each in others if each.against)


def test_values_that_have_merely_grown_are_no_mixture_of_units(inquest):
    assert inquest.causes[key(DAYS["totals"])][0].kind in ("shift", "unknown")


def test_a_sensitive_category_is_neither_named_nor_used_in_a_repair(embedded):
    with_history(embedded, dated, 11, sensitive=["shop"])
    cause, remedies = Inquest(embedded, DAMAGE["cents"](dated(11))).only
    assert (cause.kind, cause.column, [each for each in remedies if not each.objection]) == (
        "unit_change",
        "amount",
        [],
    )
    assert "Pier" not in json.dumps(
        [embedded.ledger(f"SELECT * FROM {name}") for name in ("verdicts", "incidents")], default=str
    )


def prices(number):
    random = np.random.default_rng(number)
    return {"price": random.integers(20, 2000, 400) / 100}


def rates(number):
    return {"rate": np.random.default_rng(0).lognormal(5, 1, 400) * (1 + number / 1000)}


def quantities(number):
    random, abroad = np.random.default_rng(number), np.arange(400) < 16
    sold = np.where(abroad, random.integers(1, 30 if number == HISTORY else 60, 400), random.integers(20, 40, 400))
    return {"shop": np.where(abroad, "Airport", "Pier"), "sold": sold}


def labels(number):
    return {"area": ["centre", "edge"] * 200, "note": ["called back"] * 2 + [None] * 398}


def quoted(rows):
    return changed(changed(rows, "area", '"{}"'.format), "note", lambda note: note and f'"{note}"')


# In each, the likeliest remedy would pass the audit, and leave some values wrong.
HALF_MENDED = {
    "a dropped decimal mark": (prices, each("price", lambda x: float(f"{x:.2f}".removesuffix("0").replace(".", "")))),
    "a factor, and then rounding": (rates, each("rate", lambda x: float(round(x * 1024)))),
    "a factor that a small segment has too": (quantities, each("sold", lambda n: n * 2)),
    "quotes that a sparse column has too": (labels, quoted),
}


@pytest.mark.parametrize("name", HALF_MENDED)
def test_no_remedy_leaves_a_part_of_the_fault(tmp_path, name):
    columns, damage = HALF_MENDED[name]

    def rows(number):
        return pa.table({"id": np.arange(400) + number * 400, **columns(number), "day": [day(number)] * 400})

    inquest = Inquest(with_history(Playground(tmp_path), rows, HISTORY), damage(rows(HISTORY)))
    _, (best, *_) = inquest.only
    assert best.objection or inquest.rows_after(key(HISTORY)).to_pylist() == rows(HISTORY).to_pylist()


def test_a_quiet_day_that_came_twice_is_deduplicated(tmp_path):
    def sales(number):
        rows = 150 if number == HISTORY else 90 + number * 83 % 250 if number < 8 else 210 + number * 37 % 130
        amounts = np.random.default_rng(number).integers(100, 9000, rows)
        return pa.table({"id": np.arange(rows) + number * 400, "amount": amounts, "day": [day(number)] * rows})

    play = with_history(Playground(tmp_path), sales, HISTORY)
    cause, (remedy,) = Inquest(play, pa.concat_tables([sales(HISTORY)] * 2)).only
    assert (cause.kind, remedy.objection, remedy.removed) == ("duplicates", None, 150)


def test_a_placeholder_is_not_taken_for_a_changed_sign(tmp_path):
    def pressures(number):
        return changed(dated(number), "celsius", lambda x: round(x + 995, 1))

    play = with_history(Playground(tmp_path), pressures, HISTORY)
    cause, remedies = Inquest(play, at_the_pier("celsius", lambda _: -999.0)(pressures(HISTORY))).only
    assert (cause.kind, [each.recipe for each in remedies if not each.objection]) == ("default_value", [])

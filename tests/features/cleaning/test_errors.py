"""Which cells are errors, and which only look odd. These run on rows in memory."""

import random

import pyarrow as pa
import pytest

from wap.core.contract.model import Contract
from wap.core.contract.project import ResolvedContract
from wap.core.contract.suite import Expectation, Suite
from wap.features.cleaning.detection import detect
from wap.features.cleaning.sample import Sample, Series, Uncast
from wap.features.cleaning.search import choose
from wap.features.cleaning.simulation import compiled, edit_distance
from wap.features.recipes.stated import stated_by


def findings(columns, **contract):
    series = {
        name: Series(name, pa.array([c for c in cells if not isinstance(c, Uncast)]).type, cells)
        for name, cells in columns.items()
    }
    sample = Sample(series, range(1, len(next(iter(columns.values()))) + 1))
    return detect(sample, ResolvedContract("t", Contract.model_validate(contract), (), ""))


def sure(found, name):
    return {row: (e.kind, e.meant) for row, e in found.profile.cells[name].items() if e.sure and e.kind != "missing"}


NUMBERS = [10.0 + n % 17 for n in range(60)]
COUNTRIES = ["Ireland", "Australia", "Portugal"] * 30


@pytest.mark.parametrize(
    ("usual", "odd", "kind", "meant"),
    [
        (COUNTRIES, "Portgual", "typo", "Portugal"),
        (COUNTRIES, " ireland", "typo", "Ireland"),
        (COUNTRIES, "N/A", "disguised_missing", None),
        (NUMBERS, -999.0, "disguised_missing", None),
        (NUMBERS, Uncast("unknown"), "disguised_missing", None),
        (NUMBERS, Uncast("12.50 kg"), "uncast", 12.5),
        (NUMBERS, Uncast("$12"), "uncast", 12),
        (list(map(str, NUMBERS)), "12.0 oz.", "uncast", "12"),
    ],
)
def test_an_error_is_found_with_what_was_meant(usual, odd, kind, meant):
    assert sure(findings({"x": [odd, *usual]}), "x") == {0: (kind, meant)}


@pytest.mark.parametrize(
    "cells",
    [
        [*COUNTRIES, "Iceland", "Austria", "Tuvalu"],
        [*COUNTRIES, "Portgual"][-9:],  # too few to tell
        [*["NL", "FR", "DE"] * 30, "NA", "NO"],
        [*["mild", "severe"] * 30, "none", "unknown"],
        [*["Plan A", "Plan B"] * 30, "Plan C"],
        [*["version 1.10"] * 60, "version 1.11"],
        [*NUMBERS, 9000.0, -4.0],
        [*NUMBERS, 999.0],
        [*NUMBERS, 999.0, 999.0, 999.0],
        [*(500.0 * n for n in range(60)), -999.0],
        [*["12:00 p.m.", "7:10 a.m."] * 30, "12:00 a.m."],
        [*NUMBERS, Uncast("1,251 kg")],
        [f"{n}%" for n in range(60)],  # one spelling throughout
        [*map(str, range(85100, 85160)), "85123G", "85124L"],
        [*NUMBERS, Uncast("12 kg"), Uncast("13 lb")],
        [*NUMBERS, Uncast("12 million"), Uncast("1,5 kg")],
        [*(n / 1000 for n in range(40, 100)), *[Uncast("5%")] * 6],
    ],
)
def test_what_may_be_real_is_left_alone(cells):
    assert not choose(findings({"x": cells}))


def test_a_step_takes_only_the_words_and_commas_that_it_has_seen_to_be_harmless():
    cells = [*(n * 100.0 for n in range(60)), *map(Uncast, ("1,200 USD", "900.50 USD net", "4 USD million"))]
    (step,) = choose(findings({"x": cells}))
    assert [bool(compiled(step.pattern).match(cell.value)) for cell in cells[60:]] == [True, True, False]
    assert not compiled(step.pattern).match("5 USD refund")


def test_a_habit_is_no_dependency_and_a_repeated_sale_no_copy():
    ways = ["cash", "voucher", "transfer"]
    customers = [f"c{n % 60}" for n in range(600)]
    assert not choose(findings({"customer": customers, "way": [ways[(n + (n % 23 == 0)) % 3] for n in range(600)]}))
    products = [*range(40), 0, 1]
    assert not choose(findings({"product": products, "qty": [1] * 42, "till": [n % 2 for n in products]}))


def test_far_and_negative_numbers_are_suspected():
    errors = findings({"x": [9000.0, -1.0, *NUMBERS * 5]}).profile.cells["x"]
    assert {row: (e.kind, e.sure) for row, e in errors.items()} == {0: ("outlier", False), 1: ("interval", False)}


def places():
    return {"shop": [f"S{n % 10}" for n in range(300)], "town": ["Ayr", "Bath", "Cork", "Derry", "Ely"] * 60}


def test_scattered_breaks_of_a_dependency_are_errors():
    columns = places()
    columns["town"][0], columns["town"][13] = "Ely", "Bath"
    found = findings(columns)
    assert sure(found, "town") == {0: ("dependency", "Ayr"), 13: ("dependency", "Derry")}
    assert found.profile.dependencies == [("shop", "town")]


def test_breaks_that_keep_together_are_real():
    moved, shared = places(), places() | {"owner": [f"O{n % 7}" for n in range(300)]}
    moved["town"][0:50:10] = ["York"] * 5
    shared["town"][:5], shared["owner"][:5] = ["York"] * 5, ["O9"] * 5
    assert (sure(findings(moved), "town"), sure(findings(shared), "town")) == ({}, {})


def test_a_wrong_witness_is_mended_and_does_not_spoil_what_follows_from_it():
    columns = places() | {"phone": [f"555 01{n % 10}" for n in range(300)], "head": [f"H{n % 10}" for n in range(300)]}
    columns["shop"][0] = "S7"
    found = findings(columns)
    assert {name: sure(found, name) for name in columns if sure(found, name)} == {"shop": {0: ("dependency", "S0")}}


def test_limits_come_from_rules_and_suites():
    rules = {
        "a": "a BETWEEN -5 AND 9.5 AND 7 > A",
        "b": "b IS NULL OR (b >= 0)",
        "c": "c > 0 OR d > 0",
        "d": {"check": "d <= 3", "mostly": 0.9},
        "e": "e IS NOT NULL OR e > 1",
        "f": "f NOT BETWEEN 1 AND 2",
    }
    between = {"column": "g", "min_value": 1, "max_value": {"$PARAMETER": "most"}, "strict_min": True}
    suite = Suite("s", (Expectation("expect_column_values_to_be_between", between, "critical", ""),), {})
    stated = stated_by(ResolvedContract("t", Contract.model_validate({"rules": rules}), (suite,), ""))
    assert {name: each.limits for name, each in stated.items()} == {
        "a": {"least": -5, "most": 9.5, "below": 7},
        "b": {"least": 0},
        "d": {},
        "g": {"above": 1},
    }
    assert stated["d"].advised == {"most": 3}


def test_the_edit_distance_is_that_of_the_plain_table():
    def plain(one, other):
        row = range(len(other) + 1)
        for n, a in enumerate(one, 1):
            above, row = row, [n]
            for m, b in enumerate(other):
                row.append(min(above[m] + (a != b), above[m + 1] + 1, row[m] + 1))
        return row[-1]

    chance = random.Random(0)
    pairs = [["".join(chance.choices("abé😀", k=chance.randrange(12))) for _ in range(2)] for _ in range(300)]
    assert [edit_distance(*pair) for pair in pairs] == [plain(*pair) for pair in pairs]

"""A drill puts faults into copies of published partitions, and counts what is caught, named and repaired."""

import pyarrow as pa
import pytest
from numpy.random import default_rng

from tests.core.profile.series import day, visits
from tests.features.diagnosis.shop import with_history
from tests.playground import D1, orders
from wap.features.drill.faults import COMMON, FAULTS, UNTUNED
from wap.features.drill.report import has_strange_rows
from wap.features.drill.target import Target


@pytest.fixture
def some_faults(monkeypatch):
    monkeypatch.setattr("wap.features.drill.drill.FAULTS", (*COMMON, *UNTUNED[::4]))


def test_a_drill_counts_what_is_caught_and_stores_nothing(embedded, some_faults):
    with_history(embedded, days=52)
    state = embedded.ledger("SELECT count(*) FROM events"), sorted(embedded.root.glob("warehouse/**/*.parquet"))

    drill = embedded.wap("drill", "orders", "--trials", "1").json

    counts = {each.pop("fault"): tuple(each.values()) for each in drill["faults"]}
    assert (counts["rows sent twice"], counts["nulls"]) == ((1, 1, 1, 1, 0), (1, 1, 1, 0, 0))
    total, untuned = drill["total"], drill["untuned"]
    assert (total["named"] > 0.7 * total["tried"], total["wrong"], drill["learning"]) == (True, 0, False)
    assert 0 < untuned["tried"] == total["tried"] - len(COMMON)
    assert state == (
        embedded.ledger("SELECT count(*) FROM events"),
        sorted(embedded.root.glob("warehouse/**/*.parquet")),
    )


def test_a_drill_shows_what_a_weak_contract_misses(embedded, some_faults):
    embedded.contract(key=["id"])
    embedded.send(orders({D1: range(50)}))
    first = embedded.wap("drill", "orders", "--trials", "1", as_json=False).out
    assert ["rows", "sent", "twice", "1", "1", "1", "1", "0"] in map(str.split, first.splitlines())
    assert "MISSED day=2024-03-01: rows lost" in first
    assert "Still learning" in first


@pytest.mark.parametrize(("options", "words"), [((), "nothing published"), (("--trials", "0"), "from 1 to 100")])
def test_a_drill_that_cannot_run_says_why(embedded, options, words):
    result = embedded.wap("drill", "orders", *options)
    assert (result.status, words in result.err) == (2, True)


@pytest.mark.parametrize(("values", "strange"), [([0.1 * 3], False), ([0.3, 0.3], True), ([0.31], True)])
def test_a_repair_is_wrong_if_it_has_a_row_or_a_copy_that_was_not_there(values, strange):
    assert has_strange_rows(pa.table({"x": values}), pa.table({"x": [0.3, 7.0]})) is strange


def test_each_fault_changes_some_table_and_a_seed_decides_how():
    def rows(number):
        return visits(number).append_column("day", pa.repeat(day(number), len(visits(number))))

    def damaged(seed):
        found = [next(fault.ways(Target(rows(1), rows(0), ["day"], default_rng(seed)))).rows for fault in FAULTS]
        assert all(each != rows(1) and each.schema == rows(1).schema for each in found)
        return found

    assert damaged(1) == damaged(1) != damaged(2)

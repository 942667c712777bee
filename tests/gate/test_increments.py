"""An append or a merge is audited from the states so far and its own rows, with the results of a whole scan."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from deltalake import DeltaTable

from tests.playground import D1, checks_of
from wap.adapters.engines.embedded.engine import EmbeddedEngine
from wap.gate.audit.merge import merging

SUITE = [
    *((f"expect_column_{what}_to_be_between", {"column": "x", "min_value": -1e9}) for what in ("mean", "stdev", "sum")),
    *((f"expect_column_{what}_to_be_between", {"column": "amount", "min_value": 0}) for what in ("min", "max", "mean")),
    ("expect_column_values_to_not_be_null", {"column": "x", "mostly": 0.5}),
    ("expect_table_row_count_to_be_between", {"min_value": 1}),
]
WHOLE = ("expect_column_median_to_be_between", {"column": "x", "min_value": -1e9})
_CHANGES = {"order_by": "seq", "delete_when": "seq > 0 AND id % 3 = 0", "except": "seq"}


def rows(first, count):
    random = np.random.default_rng(first)
    return pa.table(
        {
            "day": pa.repeat(D1, count),
            "id": np.arange(first, first + count),
            "zip": random.choice(["10001", "00501", "94103"], count),
            "amount": pa.array([Decimal(int(n)) / 100 for n in random.integers(1, 9999, count)], pa.decimal128(10, 2)),
            "x": pa.array(random.normal(first, 50, count), mask=random.random(count) < 0.1),
        }
    )


@pytest.fixture
def growing(embedded):
    embedded.contract(mode="append", key=["id"], suites=["orders"])
    embedded.suite(*SUITE)
    for first in (0, 5000):
        embedded.send(rows(first, 5000))
    return embedded


def test_the_results_and_the_profile_are_those_of_the_whole_partition(play):
    play.suite(*SUITE, WHOLE)
    play.contract(mode="append", key=["id"], suites=["orders"])
    play.contract("whole", key=["id"], suites=["orders"])
    parts = [rows(0, 5000), rows(5000, 3), rows(6000, 9000)]
    merged = [play.send(part) for part in parts][-1]["partitions"][0]["checks"]
    whole = play.send(pa.concat_tables(parts), "whole")["partitions"][0]["checks"]
    own, wanted = ([c["observed"] for c in checks if c["check"].startswith("expect")] for checks in (merged, whole))
    assert own == [pytest.approx(each, rel=1e-10) if isinstance(each, float) else each for each in wanted]
    assert len(own) == 9
    assert play.profiles()[-2] == play.profiles()[-1]


@pytest.mark.parametrize("kind", ["rows", "some columns", "changes"])
def test_so_they_are_after_merges_that_replace_rows_and_extremes(embedded, monkeypatch, kind):
    monkeypatch.setattr(merging, "LARGE", 1)
    stated = {"some columns": {"missing_columns": "keep"}, "changes": {"changes": _CHANGES}}.get(kind, {})
    embedded.suite(*SUITE, WHOLE)
    embedded.contract(mode="merge", key=["id"], suites=["orders"], **stated)
    embedded.contract("whole", key=["id"], suites=["orders"])
    first = rows(0, 9000)
    least = first.sort_by("amount")["id"][:40]
    parts = [first, rows(8900, 300), rows(1, 40).set_column(1, "id", least), rows(500, 2000), rows(20_000, 5)]
    for seq, part in enumerate(parts):
        part = part.drop_columns("x") if seq and kind == "some columns" else part
        part = part.append_column("seq", pa.repeat(seq, len(part))) if kind == "changes" else part
        merged = embedded.send(part)["partitions"][0]["checks"]
    left = pa.Table.from_pylist(embedded.published(), first.schema)
    whole = embedded.send(left, "whole")["partitions"][0]["checks"]

    own, wanted = ([c["observed"] for c in checks if c["check"].startswith("expect")] for checks in (merged, whole))
    assert own == [pytest.approx(each, rel=1e-10) if isinstance(each, float) else each for each in wanted]
    assert embedded.profiles()[-2] == embedded.profiles()[-1]
    assert len(list(embedded.root.rglob("carried.arrows"))) == 2


def test_the_rows_beneath_are_not_read_again(growing, monkeypatch):
    read = []

    def fetch(engine, query, real=EmbeddedEngine.fetch):
        read.append(repr(query.tables))
        return real(engine, query)

    monkeypatch.setattr(EmbeddedEngine, "fetch", fetch)
    assert growing.send(rows(10_000, 100))["partitions"][0]["published"]
    assert read and not any("TableVersion" in each for each in read)
    growing.send(rows(10_100, 1), complete=True)
    assert any("TableVersion" in each for each in read)


@pytest.mark.parametrize("first", [0, 4999, 9999])
def test_a_key_that_an_earlier_append_has_is_still_caught(growing, first):
    (partition,) = growing.send(pa.concat_tables([rows(first, 1), rows(20_000, 5)]))["partitions"]
    assert (partition["published"], checks_of(partition)["key"]["unexpected"]) == (False, 2)


@pytest.mark.parametrize(("change", "left"), [("rollback", 5000), ("delete", 9000), ("loss", 10_000)])
def test_states_that_no_longer_hold_are_measured_afresh(growing, change, left):
    if change == "rollback":
        growing.table().rollback(partition={"day": D1})
    elif change == "delete":
        DeltaTable(growing.location()).delete("id < 1000")
    for path in growing.root.rglob("carried.arrows") if change == "loss" else ():
        path.write_bytes(path.read_bytes()[:100])
    (partition,) = growing.send(rows(20_000, 7))["partitions"]
    total = checks_of(partition)["expect_column_sum_to_be_between"]["observed"]
    assert len(published := growing.published()) == left + 7
    assert total == pytest.approx(sum(row["x"] or 0 for row in published), rel=1e-10)

"""What the footers give is what a scan gives."""

import math

import pyarrow as pa
import pytest

from tests.playground import D1, D2, D3
from wap.gate.audit import measure

VALUES = {D1: [0.0, math.nan, 2.5, None], D2: [math.inf, 1.0, -1.0, math.nan], D3: [math.nan, None, None, math.nan]}


def test_a_profile_has_the_counts_and_extremes_of_a_scan(play, monkeypatch):
    taken, real = [], measure.from_footers
    play.suite(("expect_column_values_to_not_be_null", {"column": "x", "mostly": 0}))
    rows = pa.table(
        {
            "day": [day for day in VALUES for _ in range(4)],
            "x": [value for own in VALUES.values() for value in own],
            "y": pa.array([0.1, -0.0, math.nan, None] * 3, pa.float32()),
            "n": pa.array([-128, 127, None, 0, *[None] * 8], pa.int8()),
            "big": [2**63 - 1, -(2**63), 1, None] * 3,
            "list": [[1], [], None, [None]] * 3,
        }
    )
    reports = []
    for table, source in (("footers", lambda *given: taken.append(real(*given)) or taken[-1]), ("scan", lambda *_: {})):
        monkeypatch.setattr(measure, "from_footers", source)
        play.contract(table, columns=None, suites=["orders"])
        reports.append(play.send(rows, table)["partitions"])

    assert reports[0] == reports[1] and play.profiles()[:3] == play.profiles()[3:]
    assert max(map(len, taken)) >= 9


@pytest.mark.parametrize(("top", "unexpected", "is_proved"), [(9, [0, 0], True), (10, [0, 1], False)])
def test_whole_numbers_are_not_scanned_for_a_range_that_their_extremes_are_in(
    embedded, monkeypatch, top, unexpected, is_proved
):
    taken, real = {}, measure.from_footers
    monkeypatch.setattr(measure, "from_footers", lambda *given: taken.update(real(*given)) or real(*given))
    bounds = {"min_value": 1, "max_value": 10, "strict_max": True}
    embedded.suite(*(("expect_column_values_to_be_between", {"column": name, **bounds}) for name in "nx"))
    embedded.contract(columns=None, suites=["orders"])

    report = embedded.send(pa.table({"day": [D1, D1, D2, D2], "n": [None, None, 1, top], "x": [1, math.nan, 2, 2]}))

    found = [[c["unexpected"] for c in p["checks"] if c["check"].startswith("expect")] for p in report["partitions"]]
    assert list(zip(*found, strict=True)) == [tuple(unexpected), (1, 0)]
    assert any(metric.zero_within for metric in taken) == is_proved

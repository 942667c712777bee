import runpy
import shutil

import pytest

import wap
from tests.playground import REPOSITORY


def test_the_feed_reaches_a_gold_table_that_must_add_up(tmp_path, capsys):
    root = shutil.copytree(
        REPOSITORY / "examples/changes", tmp_path / "shop", ignore=shutil.ignore_patterns("warehouse")
    )

    pipeline = runpy.run_path(str(root / "pipeline.py"), run_name="__main__")

    assert capsys.readouterr().out.splitlines()[-4:] == [
        "2024-03-01 Leeds 1 18.00",
        "2024-03-01 York 1 7.25",
        "2024-03-03 Hull 1 30.00",
        "2024-03-03 Leeds 1 4.00",
    ]
    orders, revenue = map(wap.open(root).table, ("orders", "revenue"))
    assert [signal.rows for signal in revenue.signals()] == [2, 0, 2]
    with pytest.raises(wap.Held, match=r"no rows here and sum\(amount\) of orders is 7.25"):
        revenue.run(pipeline["revenue_of"](orders.read(day="2024-03-01").sort_by("id")[:1]))

import shutil
import sys

import pyarrow as pa
import pytest

from tests.core.profile.series import changed, day, order_rows, without_amounts
from tests.playground import Playground


def dated(rows, number):
    return rows.append_column("day", pa.array([day(number)] * len(rows)))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A month that is published, and a last day that is held. No rows are left to read."""
    play = Playground(tmp_path_factory.mktemp("shop"))
    play.contract(columns=None, anomalies=True)
    broken = changed(without_amounts(order_rows(30), 0.5), "items", lambda count: count * 100)
    play.batch = play.send(pa.concat_tables([*(dated(order_rows(n), n) for n in range(30)), dated(broken, 30)]))[
        "batch"
    ]
    shutil.rmtree(play.root / "warehouse/_wap/staging")
    return play


def test_profile_shows_a_partition_from_the_ledger(shop):
    found = shop.wap("profile", "orders", "--partition", f"day={day(29)}").json
    assert (found["rows"], found["columns"]["items"]["max"], found["columns"]["city"]["distinct"]) == (600, 8, 4)
    assert {"kind": "dependence", "columns": ["city", "region"], "value": 1} in found["relations"]
    assert (
        "in which city decides region"
        in shop.wap("profile", "orders", "--partition", f"day={day(29)}", as_json=False).out
    )


def test_the_isolation_forest_sets_the_broken_day_apart(shop):
    broken, ordinary = (
        shop.wap("profile", "orders", "--partition", f"day={day(n)}").json["isolation"] for n in (30, 29)
    )
    assert broken["rank"] == 1
    assert broken["score"] > ordinary["score"]


def test_diff_puts_the_changed_columns_first(shop):
    found = shop.wap("diff", "orders", "--batch", shop.batch).json
    assert (found["before"]["key"], found["after"]["key"]) == ({"day": str(day(29))}, {"day": str(day(30))})
    changes = {change["column"]: change for change in found["columns"][:3]}
    assert changes["amount"]["stats"]["nulls"] == [0, 0.5]
    assert changes["items"]["distances"]["wasserstein"] > 400
    two = shop.wap("diff", "orders", "--partition", f"day={day(30)}", "--partition", f"day={day(2)}", as_json=False).out
    assert f"before: day={day(2)}" in two
    assert "nulls 0.0% -> 50.0%" in two


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (("profile", "--partition", "day=2030-01-01"), "no profile of day=2030-01-01"),
        (("profile", "--batch", "nope"), "no batch nope"),
        (("diff", "--partition", f"day={day(0)}"), "Nothing was published before"),
    ],
)
def test_a_profile_that_is_not_there_is_named(shop, call, words):
    result = shop.wap(call[0], "orders", *call[1:])
    assert (result.status, words in result.err) == (2, True)


def test_a_held_replacement_is_compared_with_the_rows_that_it_would_replace(embedded):
    embedded.contract(columns=None)
    first, second = (embedded.send(dated(order_rows(0, rows), 0))["batch"] for rows in (600, 20))
    found = embedded.wap("diff", "orders", "--batch", second).json
    assert [(found[side]["batch"], found[side]["rows"]) for side in ("before", "after")] == [(first, 600), (second, 20)]


@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_sensitive_column_shows_no_value(embedded, from_the_start):
    embedded.contract(columns=None, sensitive=["pin", "name"] if from_the_start else None)
    embedded.send(pa.table({"day": [day(0), day(1)], "pin": [987654, 876543], "name": ["Zebulon", "Zinnia"]}))
    embedded.contract(columns=None, sensitive=["pin", "name"])

    shown = [embedded.wap(name, "orders", as_json=as_json) for name in ("profile", "diff") for as_json in (True, False)]

    assert [result.status for result in shown] == [0] * 4
    assert not any("6543" in result.out or "6,543" in result.out for result in shown)
    if from_the_start:
        for profile in embedded.profiles():
            assert profile["row_hashes"] is None
            assert not {"values", "pairs", "digest", "p50", "min", "magnitude"} & {
                s for c in profile["columns"].values() for s in c
            }


def test_without_scikit_learn_a_profile_lacks_only_the_forests_score(shop, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    shown = shop.table().profile(partition={"day": day(30)}).to_json()
    assert shown["isolation"] is None and shown["rows"]
    assert "lakehouse-wap[outliers]" in caplog.text

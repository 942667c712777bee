"""No record stops a stream, or keeps good ones out for longer than it takes to decide on it."""

from datetime import timedelta

import pyarrow as pa
import pytest

import wap
from tests.features.streaming.tap import CONTRACT, Tap, at, completed, events
from tests.playground import D1, D2

BY_ANN = {"by": "Ann", "reason": "checked"}
THREE = events({at(D1): [1, 2, 3]})


def with_column(rows, name, values):
    return rows.drop_columns([name] * (name in rows.schema.names)).append_column(name, values)


@pytest.mark.parametrize(
    ("name", "values", "told"),
    [
        ("day", pa.array([19_783, 19_783, 19_783_000], pa.date32()), "day was 56134"),
        ("day", pa.array(["2024-03-01", "2024-03-01", "soon"]), "day was soon"),
        ("shop", pa.array(["a" * 200, "a" * 200, "x" * 3000]), "shop was xxx"),
        ("shop", pa.array(["a", "a", "x" + "\x01" * 400]), "shop was x"),
    ],
)
def test_a_row_that_belongs_to_no_partition_is_held_by_itself(shop, tap, name, values, told):
    shop.contract(**CONTRACT, partition_by=list(dict.fromkeys(["day", name])))
    with pytest.raises(wap.UsageError, match="Nothing was staged"):
        shop.table().run(with_column(THREE, name, values))
    batch = tap.send(with_column(THREE, name, values))
    assert (shop.ids(), len(shop.table().incidents())) == ({D1: [1, 2]}, 1)
    assert told in shop.wap("rows", "orders", batch, as_json=False).out


def test_a_time_that_python_cannot_hold_is_quarantined_and_shown(shop, tap):
    rule = {"check": "at < timestamp '2100-01-01 00:00:00'", "on_fail": "quarantine", "mostly": 0}
    shop.contract(**CONTRACT | {"rules": {"sane": rule}})
    noon = int(at(D1).timestamp() * 10**6)
    batch = tap.send(with_column(THREE, "at", pa.array([noon, noon, noon * 1000], THREE["at"].type)))
    assert shop.ids() == {D1: [1, 2]} and "56135-" in shop.wap("rows", "orders", batch, as_json=False).out


def test_a_micro_batch_that_is_all_quarantined_holds_nothing(shop, tap):
    shop.contract(**CONTRACT | {"rules": {"positive": {"check": "amount > 0", "on_fail": "quarantine", "mostly": 0}}})
    for rows in (THREE, events({at(D1): [4]}, amount=-1), events({at(D1): [5]})):
        tap.send(rows)
    assert (shop.ids(), shop.table().incidents()) == ({D1: [1, 2, 3, 5]}, [])


def test_rows_that_were_overridden_hold_neither_later_ones_nor_the_completion(shop, tap):
    shop.table().override(tap.send(events({at(D1): [1]}, amount=-1)), partition={"day": D1}, **BY_ANN)
    for id_ in (2, 3):
        tap.send(events({at(D1): [id_]}))
    shop.table().discard(tap.send(events({at(D1): [4]}, amount=-1)), **BY_ANN)
    tap.send(events({at(D2): [5, 6]}))
    assert (shop.ids()[D1], completed(shop)) == ([1, 2, 3], [str(D1)])


def test_a_stray_partition_value_does_not_end_the_week(shop, tap):
    tap.send(events({at(D1): [1, 2], at(D2): [3]}))
    for number in (2, 3):
        rows = events({at(D1 + timedelta(number)): [10 * number, 10 * number + 1]})
        tap.send(with_column(rows, "day", pa.repeat(D1, 2)))
    assert completed(shop) == []


def test_an_old_checkpoint_is_refused_after_another_stream_has_used_its_folder(shop):
    old = Tap(shop, "old", "folder")
    for id_ in range(3):
        old.send(events({at(D1): [id_]}))
    Tap(shop, "new", "folder").send(events({at(D1): [9]}))
    with pytest.raises(wap.UsageError, match="an old copy"):
        Tap(shop, "old", "folder").send(events({at(D1): [10]}))


@pytest.mark.parametrize("recipe", [None, "trim"])
def test_no_recipe_or_repair_lets_a_stray_row_into_the_null_partition(shop, tap, recipe):
    shop.file("recipes/trim.json", '[{"op": "normalise", "column": "shop", "trim": true}]')
    shop.contract(**CONTRACT, recipe=recipe)
    rows = with_column(THREE, "day", pa.array(["2024-03-01", "2024-03-01", "soon"]))
    tap.send(with_column(rows, "shop", pa.array([" a"] * 3)))
    shop.table().repair(by="Ann")
    assert (shop.ids(), len(shop.table().incidents())) == ({D1: [1, 2]}, 1)

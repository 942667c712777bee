"""A column that only rolled-back batches brought is no longer asked of later ones."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.playground import D1, D2, D3, checks_of, orders


def with_note(ids_by_day):
    rows = orders(ids_by_day)
    return rows.append_column("note", pa.array(["gift"] * len(rows)))


def lacks_note(report):
    (partition,) = report["partitions"]
    return not partition["published"] and checks_of(partition)["schema"]["column"] == "note"


def test_batches_in_the_old_shape_are_published_once_the_new_column_is_rolled_back(play):
    play.send(orders({D1: [1]}))
    play.table().rollback(batch=play.send(with_note({D1: [2]}))["batch"])

    report = play.send(orders({D2: [3]}))

    assert [(each["verdict"], each["published"]) for each in report["partitions"]] == [("pass", True)]
    assert (play.ids(), {row["note"] for row in play.published()}) == ({D1: [1], D2: [3]}, {None})


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_rows_in_the_old_shape_are_added_until_the_column_comes_again(embedded, mode):
    embedded.contract(mode=mode, key=["id"])
    embedded.send(orders({D1: [1]}))
    embedded.table().rollback(batch=embedded.send(with_note({D1: [2]}))["batch"])

    for rows in (orders({D1: [3]}), orders({D1: [4]}), with_note({D1: [5]})):
        embedded.send(rows)

    assert embedded.ids() == {D1: [1, 3, 4, 5]}
    assert lacks_note(embedded.send(orders({D1: [6]})))


def test_a_column_is_asked_for_while_any_partition_still_has_it(stored):
    stored.send(orders({D1: [1]}))
    stored.send(with_note({D1: [2], D2: [3]}))
    stored.table().rollback(partition={"day": D1})
    assert lacks_note(stored.send(orders({D3: [4]})))

    stored.table().rollback(partition={"day": D2})

    assert stored.wap("reaudit", "orders").status == 0
    assert sorted(stored.table().read()["id"].to_pylist()) == [1, 4]


@pytest.mark.parametrize("was_there", [False, True])
def test_rolling_back_the_first_batch_frees_only_the_columns_of_a_table_that_it_created(embedded, was_there):
    if was_there:
        write_deltalake(embedded.location(), with_note({D3: [9]}), partition_by=["day"])
    embedded.table().rollback(batch=embedded.send(with_note({D1: [1]}))["batch"])

    assert lacks_note(embedded.send(orders({D2: [2]}))) == was_there

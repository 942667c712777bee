import shutil
from datetime import UTC, datetime

import pytest

from tests.playground import D1, D2, D3, orders
from wap.airflow.keys import keys_of, pack_keys, partition_of, unpack_keys
from wap.airflow.news import Mark, news, settled


def announce(table, mark, **options):
    """The days that are new, and the mark after them as Airflow would store it."""
    found = news(table, mark, **options).signals
    after = Mark.from_json(Mark(found[-1].cursor, found[-1].at).to_json()) if found else mark
    return [int(change.key.parts[0][1][-2:]) for change in found], after


def test_only_a_partitions_last_change_counts(embedded):
    table = embedded.table()
    table.run(orders({D1: [1], D2: [2], D3: [3]}))
    table.run(orders({D1: [4]}))
    table.rollback(partition={"day": D2})

    days, mark = announce(table, Mark())

    assert days == [3, 1]
    assert announce(table, mark)[0] == []


def test_a_partition_is_settled_while_it_has_a_signal_and_nothing_left_to_announce(embedded):
    table = embedded.table()
    table.run(orders({D1: [1], D2: [2], D3: [3]}))
    _, mark = announce(table, Mark())
    table.run(orders({D1: [4]}))
    table.rollback(partition={"day": D2})

    assert [str(key) for key in settled(table, mark)] == ["day=2024-03-03"]
    assert sorted(map(str, settled(table, announce(table, mark)[1]))) == ["day=2024-03-01", "day=2024-03-03"]
    assert news(table, mark).withdrawal == table.changes()[-1].cursor


def test_a_long_backlog_comes_in_parts_with_nothing_lost_or_doubled(embedded, monkeypatch):
    monkeypatch.setattr("wap.airflow.news.MAX_EVENTS", 2)
    table = embedded.table()
    table.run(orders({D1: [1], D2: [2], D3: [3]}))
    table.run(orders({D1: [4]}))

    first, mark = announce(table, Mark())

    assert (first, announce(table, mark)[0]) == ([2, 3], [1])


def test_since_leaves_out_earlier_signals_and_complete_waits_for_the_last_rows(embedded):
    embedded.contract(mode="append")
    table = embedded.table()
    table.run(orders({D1: [1]}), complete=True)
    since = Mark(at=datetime.now(UTC))
    table.run(orders({D2: [2], D3: [3]}))
    table.complete(partition={"day": D3})

    assert announce(table, since)[0] == [2, 3]
    assert announce(table, since, complete=True)[0] == [3]


@pytest.mark.parametrize("ids", [{D3: [3]}, {D1: [1], D2: [2], D3: [3]}], ids=["cursor behind", "cursor ahead"])
def test_a_new_ledger_loses_no_signal_to_the_old_cursor(embedded, ids):
    embedded.table().run(orders({D1: [1], D2: [2]}))
    _, mark = announce(embedded.table(), Mark())
    shutil.rmtree(embedded.root / "warehouse")
    embedded.table().run(orders(ids))

    assert announce(embedded.table(), mark)[0] == [day.day for day in ids]


def test_any_partition_has_a_key_of_its_own_that_airflow_takes_and_that_reads_back():
    cities = ["Köln", "a/b", "x=y", "a|b", None, " ", "null", "two\nlines", "x" * 300, "x" * 301]
    partitions = [{}, {"old": "1"}, *({"day": "2024-03-01", "city": city} for city in cities)]

    keys, extra = keys_of(partitions)

    assert [partition_of(key, extra) for key in keys] == partitions
    assert all(key.strip() and len(key) <= 250 for key in keys)
    assert (unpack_keys(pack_keys(keys)), unpack_keys(pack_keys([]))) == (set(keys), set())
    assert (keys[0], keys[2]) == ("all", "Köln|2024-03-01")

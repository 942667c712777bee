"""However a change feed is shuffled, split, repeated and rolled back, the table is that of the feed in order."""

import os
import random
from itertools import groupby, zip_longest
from operator import itemgetter

import pyarrow as pa
import pytest

import wap
from tests.playground import D1, D2, D3

SEEDS = range(int(os.environ.get("WAP_SEEDS", "2")))
FEED = pa.schema({"id": pa.int64(), "day": pa.date32(), "city": pa.string(), "seq": pa.int64(), "op": pa.string()})
KINDS = {
    "positions in the table": {"except": ["op"]},
    "positions beside it": {"except": ["op", "seq"]},
    "history": {"except": ["op", "seq"], "history": True},
}


def feed_of(rng, length):
    changes, days = [], {}
    for seq in range(length):
        id_ = rng.randrange(8)
        if rng.random() < 0.3:  # some deletes carry only the key
            changes.append({"id": id_, "day": rng.choice([None, days.get(id_)]), "city": None, "seq": seq, "op": "D"})
        else:
            days[id_] = rng.choice([D1, D2, D3]) if rng.random() < 0.4 else days.get(id_, D1)
            changes.append({"id": id_, "day": days[id_], "city": rng.choice("abc"), "seq": seq, "op": "U"})
    return changes


def in_order(changes, settings):
    """The rows that the changes leave when each is applied once, in order."""
    rows = []
    distinct = sorted({change["seq"]: change for change in changes}.values(), key=itemgetter("id", "seq"))
    for _, of_key in groupby(distinct, itemgetter("id")):
        own = list(of_key)
        for change, following in zip_longest(own, own[1:]):
            row = {name: value for name, value in change.items() if name not in settings["except"]}
            if change["op"] != "D" and settings.get("history"):
                rows.append(row | {"valid_from": change["seq"], "valid_to": following and following["seq"]})
            elif change["op"] != "D" and not following:
                rows.append(row)
    return rows


def follow(play, settings, seed, steps):
    rng = random.Random(f"{seed} {settings}")
    changes = {"order_by": "seq", "delete_when": "op = 'D'", **settings}
    play.contract(mode="merge", key=["id"], key_scope="table", columns=None, changes=changes)
    table, feed, applied, undone = play.table(), feed_of(rng, 4 * steps), {}, {}
    for step in range(steps):
        luck = rng.random()
        if applied and luck < 0.25:
            batch = rng.choice(list(applied)[-3:])
            try:
                table.rollback(batch=batch)
            except wap.UsageError as refusal:
                assert batch != list(applied)[-1] and "--batch" in str(refusal)
            else:
                undone[batch] = applied.pop(batch)
        else:
            batch = rng.choice(list(undone)) if undone and luck < 0.4 else f"b{step}"
            sent = undone.pop(batch, None) or rng.choices(feed, k=rng.randint(1, 9))
            table.run(play.native(pa.Table.from_pylist(sent, FEED)), batch_id=batch)
            applied[batch] = sent
        rows = sorted(play.published(), key=lambda row: (row["id"], row.get("valid_from")))
        assert rows == in_order([change for own in applied.values() for change in own], settings), (step, batch)
        signalled = {signal.key.parts[0][1]: signal.rows for signal in table.signals()}
        counts = {str(day): sum(row["day"] == day for row in rows) for day in {row["day"] for row in rows}}
        assert {day: count for day, count in signalled.items() if count} == counts and None not in signalled


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_table_is_that_of_the_feed_in_order(embedded, kind, seed):
    follow(embedded, KINDS[kind], seed, steps=14)


@pytest.mark.spark
@pytest.mark.matrix
@pytest.mark.parametrize("kind", KINDS)
def test_so_it_is_on_spark(spark, kind):
    follow(spark, KINDS[kind], 0, steps=8)

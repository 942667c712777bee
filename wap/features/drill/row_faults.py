"""Faults that lose, repeat or rearrange rows."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.core.profile.vectors import Places
from wap.core.sql.types import is_number
from wap.features.drill.target import VISIBLE, Accepts, Damage, Target, Ways, having, with_column

_TIED = 0.7  # the rank correlation, or the agreement of labels, from which a wrong order of rows can show
_FEWEST_TIED = 30  # rows


def is_plain(type_: pa.DataType) -> bool:
    return is_number(type_) or kinds.is_string(type_)


def lost(target: Target) -> Iterator[Damage]:
    if 0 < (kept := target.some(0.2, 0.6)).sum() < len(kept):
        yield Damage(target.rows.filter(kept))


def cut_off(target: Target) -> Iterator[Damage]:
    if kept := int(len(target.rows) * target.random.uniform(0.4, 0.6)):
        yield Damage(target.rows[:kept])


def period_lost(start: float, end: float) -> Ways:
    return lambda target: (Damage(target.rows.filter(~hit)) for hit in target.periods(start, end) if hit.any())


def large_ones_lost(target: Target) -> Iterator[Damage]:
    for name in target.columns(is_number):
        kept = pc.rank(target.rows[name], tiebreaker="min").to_numpy() <= 0.6 * len(target.rows)
        if 0.5 < kept.mean() < 0.7 and pc.count_distinct(target.rows[name]).as_py() > 1 / VISIBLE:
            yield Damage(target.rows.filter(kept))


def segment_lost(target: Target) -> Iterator[Damage]:
    for name, value in target.segments(most=0.75):
        yield Damage(target.rows.filter(~having(target.rows, name, value)), (name,))


def segment_thinned(target: Target) -> Iterator[Damage]:
    for name, value in target.segments(most=0.75):
        if (hit := having(target.rows, name, value) & target.some(0.7, 0.8)).mean() > 2 * VISIBLE:
            yield Damage(target.rows.filter(~hit))


def repeated(target: Target) -> Iterator[Damage]:
    share = target.one_of(0.15, 0.4, 1)
    yield Damage(pa.concat_tables([target.rows, target.rows.filter(target.some(share, share))]))


def segment_repeated(target: Target) -> Iterator[Damage]:
    for name, value in target.segments():
        yield Damage(pa.concat_tables([target.rows, target.rows.filter(having(target.rows, name, value))]))


def period_repeated(target: Target) -> Iterator[Damage]:
    for hit in target.periods(0.8, 1):
        if hit.any():
            yield Damage(pa.concat_tables([target.rows, target.rows.filter(hit)]))


def retried(target: Target) -> Iterator[Damage]:
    again = target.rows.filter(target.some(0.15, 0.4))
    for name in target.columns(kinds.is_timestamp):
        later = pc.add(again[name], pa.scalar(timedelta(minutes=1))).cast(again[name].type)
        yield Damage(pa.concat_tables([target.rows, with_column(again, name, later)]))


def renumbered(target: Target) -> Iterator[Damage]:
    again = target.rows.filter(target.some(0.15, 0.4))
    for name in target.columns(kinds.is_integer):
        values = target.rows[name]
        if 2 * pc.count_distinct(values).as_py() > len(values):
            with suppress(pa.ArrowException, OverflowError):
                ids = pa.array(pc.max(values).as_py() + 1 + np.arange(len(again))).cast(values.type)
                yield Damage(pa.concat_tables([target.rows, with_column(again, name, ids)]))


def stale(target: Target) -> Iterator[Damage]:
    if (rows := target.earlier()) and rows != target.rows:
        yield Damage(rows)


def segment_stale(target: Target) -> Iterator[Damage]:
    if (earlier := target.earlier()) is None:
        return
    for name, value in target.segments():
        old, hit = earlier.filter(having(earlier, name, value)), having(target.rows, name, value)
        if len(old) >= VISIBLE * len(hit) and old != target.rows.filter(hit):
            yield Damage(pa.concat_tables([target.rows.filter(~hit), old]))


def overlapping(target: Target) -> Iterator[Damage]:
    if (earlier := target.earlier()) and earlier != target.rows:
        yield Damage(pa.concat_tables([earlier[len(earlier) * 3 // 4 :], target.rows]))


def swapped(target: Target) -> Iterator[Damage]:
    rows, names = target.rows, target.columns(is_plain)
    for one, other in ((a, b) for n, a in enumerate(names) for b in names[n + 1 :] if rows[a].type == rows[b].type):
        if (pc.sum(pc.not_equal(rows[one], rows[other])).as_py() or 0) > len(rows) / 2:
            yield Damage(with_column(with_column(rows, one, rows[other]), other, rows[one]), (one, other))


def join_missed(target: Target) -> Iterator[Damage]:
    rows, names, hit = target.rows, target.columns(is_plain)[:2], target.some(0.15, 0.4)
    for name in names:
        rows = with_column(rows, name, pc.if_else(hit, None, rows[name]))
    if names[1:]:
        yield Damage(rows, tuple(names))


def reordered(accepts: Accepts, order: Callable[[Target, str], Places]) -> Ways:
    """Makes a fault that puts a column's values on other rows. Only a column that goes with another can show it."""

    def ways(target: Target) -> Iterator[Damage]:
        rows = target.rows
        for name in target.columns(accepts) if len(rows) >= _FEWEST_TIED else ():
            if any(_goes_with(rows, name, other) for other in target.columns(accepts) if other != name):
                moved = rows[name].take(order(target, name))
                if (pc.sum(pc.not_equal(moved, rows[name])).as_py() or 0) > 3 * VISIBLE * len(rows):
                    yield Damage(with_column(rows, name, moved), (name,))

    return ways


def shuffled(share: float) -> Callable[[Target, str], Places]:
    def order(target: Target, _: str) -> Places:
        places, hit = np.arange(len(target.rows)), target.some(share, share)
        places[hit] = target.random.permutation(places[hit])
        return places

    return order


def sorted_alone(target: Target, name: str) -> Places:
    return np.asarray(pc.sort_indices(target.rows[name]).to_numpy(), np.intp)


def slipped(target: Target, _: str) -> Places:
    return np.roll(np.arange(len(target.rows)), 1)


def _goes_with(rows: pa.Table, name: str, other: str) -> bool:
    pair = pa.table({"a": rows[name], "b": rows[other]}).drop_null()
    if len(pair) < _FEWEST_TIED or min(pc.count_distinct(column).as_py() for column in pair.columns) < 2:
        return False
    if kinds.is_string(pair["a"].type):
        pairs, others = len(pair.group_by(["a", "b"]).aggregate([])), pc.count_distinct(pair["b"]).as_py()
        return bool(2 * others < len(pair) and others > _TIED * pairs)
    return bool(abs(np.corrcoef([pc.rank(c, tiebreaker="min").to_numpy() for c in pair.columns])[0, 1]) > _TIED)

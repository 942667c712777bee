"""Faults that change the values of one column, in all rows or in a part."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from wap.core.profile.vectors import Flags
from wap.features.drill.target import VISIBLE, Accepts, Damage, Target, Ways, having, with_column

Alter = Callable[[Any], Any]
Change = Callable[[Target, list[Any]], Alter]  # looks at a column's values, and returns what to do to each
Part = Callable[[Target, str], Flags | None]  # marks the rows in which a column is struck


def in_a_column(accepts: Accepts, change: Change, part: Part, visible: float = VISIBLE) -> Ways:
    def ways(target: Target) -> Iterator[Damage]:
        for name in target.columns(accepts):
            before = target.rows[name].to_pylist()
            if (hits := part(target, name)) is None:
                continue
            with suppress(pa.ArrowException, ArithmeticError, TypeError, ValueError):  # the type cannot hold them
                alter = change(target, [each for each in before if each is not None])
                after = [alter(old) if hit and old is not None else old for old, hit in zip(before, hits, strict=True)]
                changed = sum(old is not new and old != new for old, new in zip(before, after, strict=True))
                if changed and changed >= visible * len(before):
                    yield Damage(with_column(target.rows, name, pa.array(after, target.rows[name].type)), (name,))

    return ways


def share(low: float, high: float) -> Part:
    return lambda target, _: target.some(low, high)


def a_segment(target: Target, name: str) -> Flags | None:
    return next((having(target.rows, by, value) for by, value in target.segments() if by != name), None)


def the_last_rows(target: Target, _: str) -> Flags:
    return np.arange(len(target.rows)) >= target.random.uniform(0.5, 0.8) * len(target.rows)


def each(*alters: Alter) -> Change:
    """Returns a change that does one of these, whatever the column's values are."""
    return lambda target, _: target.one_of(*alters)


def placeholder(target: Target, values: list[Any]) -> Alter:
    options = ("N/A", "-", "none", "") if isinstance(values[0], str) else (0, -1, 9999, -999)
    value = target.one_of(*options)
    return lambda _: value


def at_rank(rank: float, alter: Callable[[Any, Any], Any]) -> Change:
    """Returns a change that is given each value, and the one at this rank in the column."""

    def change(_: Target, values: list[Any]) -> Alter:
        bound = sorted(values)[int(rank * len(values))]
        return lambda value: alter(value, bound)

    return change


def stuck(target: Target, values: list[Any]) -> Alter:
    value = target.one_of(*values)
    return lambda _: value


def other_unit(target: Target, values: list[Any]) -> Alter:
    fractions = (0.1, 0.001, 2.54, 1.609344) if isinstance(values[0], float) else ()
    factor = target.one_of(10, 100, 1000, 1024, 3600, *fractions)
    return lambda value: value * factor


def spike(target: Target, values: list[Any]) -> Alter:
    peak = (max(map(abs, values)) + 1) * target.one_of(200, 5000)
    return lambda value: value + peak


def offset(_: Target, values: list[Any]) -> Alter:
    ordered = sorted(values)
    added = 2 * (ordered[len(ordered) * 9 // 10] - ordered[len(ordered) // 10])
    return lambda value: value + added


def other_case(_: Target, values: list[str]) -> Alter:
    return str.lower if values[0].isupper() else str.upper


def cut(_: Target, values: list[str]) -> Alter:
    length = max(sum(map(len, values)) * 2 // (3 * len(values)), 1)
    return lambda value: value[:length]


def relabelled(target: Target, values: list[str]) -> Alter:
    """Gives most rows of a category's commonest value the next one."""
    names, counts = np.unique(values, return_counts=True)
    if not 1 < len(names) <= 3 / VISIBLE:
        return lambda value: value
    old, new = names[np.argsort(-counts, kind="stable")[:2]].tolist()
    return lambda value: new if value == old and target.random.random() < 0.75 else value


def labels_exchanged(_: Target, values: list[str]) -> Alter:
    """Exchanges a category's commonest and rarest values."""
    names, counts = np.unique(values, return_counts=True)
    one, other = str(names[counts.argmax()]), str(names[counts.argmin()])
    exchange = {one: other, other: one} if counts.max() - counts.min() > 2 * VISIBLE * len(values) else {}
    return lambda value: exchange.get(value, value)


def to_two_digits(value: Any) -> Any:
    return type(value)(float(f"{value:.2g}"))


def to_midnight(value: datetime) -> datetime:
    return value.replace(hour=0, minute=0, second=0, microsecond=0)


def to_the_hour(value: datetime) -> datetime:
    return value.replace(minute=0, second=0, microsecond=0)


def to_epoch(value: datetime) -> datetime:
    return datetime(1970, 1, 1, tzinfo=value.tzinfo)


def without_afternoons(value: datetime) -> datetime:
    return value - timedelta(hours=12 * (value.hour >= 12))

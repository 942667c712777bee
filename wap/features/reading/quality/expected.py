"""Finds the partitions that a table should have, for a query that may ask past its ends."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import pyarrow as pa
from sqlglot import exp

from wap.core.model.partition import MAX_PARTITIONS, PartitionKey, parse_value
from wap.core.model.timeline import key_at, place
from wap.core.profile.cadence import Cadence

_MISSED_FOR = 7  # periods, after which a region that has stopped is taken to have ended
_REGULAR = 0.5  # the share of the table's periods that a region must come in, for its gaps to count
_RHYTHM = timedelta(weeks=3)  # a weekday or an hour that has had no partition for this long is not expected to


def absent(
    known: Collection[PartitionKey], filters: Sequence[exp.Expr], due: datetime, zone: str | None, *, until_due: bool
) -> list[PartitionKey] | None:
    """Returns the partitions missing from the table's span and out to the filters' times, or None if too many are."""
    if (cadence := Cadence.of(known, zone=zone)) is None:
        return []
    by_series: dict[PartitionKey, dict[datetime, PartitionKey]] = defaultdict(dict)
    for key in known:
        if at := place(key).moment:
            by_series[place(key).series][at] = key
    moments = {at for own in by_series.values() for at in own}
    start, end, named = min(moments), max(moments), list(_named_times(next(iter(known)), filters))
    first = min([start, *named])
    last = max(end, min(max([end, *named, *[due] * until_due]), due - timedelta.resolution))
    if cadence.number(last) - cadence.number(first) > MAX_PARTITIONS:
        return None
    is_hourly = isinstance(cadence.step, timedelta) and cadence.step <= timedelta(hours=1)
    clock = cadence.days if is_hourly else cadence.clock

    def hour_of_week(at: datetime) -> tuple[int, int]:
        local = clock.local(at)
        return local.weekday(), local.hour

    usual = set(map(hour_of_week, moments))
    keeps_rhythm = end - start >= _RHYTHM and isinstance(cadence.step, timedelta)
    grid = [at for at in cadence.between(first, last) if not keeps_rhythm or hour_of_week(at) in usual]
    found: list[PartitionKey] = []
    for own in by_series.values():
        low, high = min(own), max(own)
        if len(own) >= _REGULAR * sum(low <= at <= high for at in moments):
            like, ended = own[high], cadence.start(cadence.number(high) + _MISSED_FOR)
            low, high = first if low == start else low, last if high == end else ended
            found += [key_at(like, at) for at in grid if low <= at <= high and at not in own]
        if len(found) > MAX_PARTITIONS:
            return None
    return found


def on_partitions(condition: exp.Expr, alias: str, columns: Collection[str]) -> exp.Expr | None:
    """Returns what a filter demands of the partition columns alone, or None where that is nothing."""
    condition = condition.unnest() if isinstance(condition, exp.Paren) else condition
    if not isinstance(condition, exp.And | exp.Or):
        is_theirs = all(each.name in columns for each in condition.find_all(exp.Column) if each.table == alias)
        return condition.copy() if is_theirs else None
    sides = [side for each in condition.flatten() if (side := on_partitions(each, alias, columns))]
    if isinstance(condition, exp.And):
        return exp.and_(*sides) if sides else None
    return exp.or_(*sides) if len(sides) == len(list(condition.flatten())) else None


def named_outright(column: pa.Field, filters: Sequence[exp.Expr]) -> Iterator[PartitionKey]:
    """Yields the partitions that the filters name, for a table whose only partition column tells no time."""
    for test in (test for each in filters for test in each.find_all(exp.EQ, exp.In)):
        if any(isinstance(side, exp.Column) for side in (test.this, test.expression)):
            for value in (part for part in test.iter_expressions() if isinstance(part, exp.Literal)):
                with suppress(ValueError):
                    yield PartitionKey.of({column.name: parse_value(value.name, column.type)})


def _named_times(like: PartitionKey, filters: Sequence[exp.Expr]) -> Iterator[datetime]:
    literals = (literal for each in filters for literal in each.find_all(exp.Literal))
    for text in (each.name for each in literals if not each.find_ancestor(exp.NEQ, exp.Not, exp.Subquery)):
        if re.fullmatch(r"(19|20)\d\d", text):
            yield from (datetime(int(text), 1, 1), datetime(int(text), 12, 31, 23, 59))
        for name in like.columns if len(text) > len("2024") else ():
            if at := place(PartitionKey(((name, text),))).moment:
                yield from (at, at.replace(hour=23, minute=59))

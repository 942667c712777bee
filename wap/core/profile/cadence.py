"""The step from one partition of a table to the next."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from math import gcd
from typing import Self

from dateutil.relativedelta import relativedelta

from wap.core.contract.durations import parse_duration
from wap.core.errors import UsageError
from wap.core.model.partition import MAX_PARTITIONS, PartitionKey
from wap.core.model.timeline import MONTHS_IN, key_at, place

Step = timedelta | int  # a number stands for months
_HOUR, _DAY, _WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
_PATTERN = 4  # partitions that it takes to show a step longer than a day or an hour


@dataclass(frozen=True)
class Cadence:
    anchor: datetime
    step: Step
    is_utc: bool = False  # its keys say so; others are by some local clock

    @classmethod
    def of(cls, keys: Collection[PartitionKey], every: str | None = None) -> Self | None:
        """Infers the cadence of the keys, unless `every` states it. Returns None if no key has a time."""
        if not (known := {at: key for key in keys if (at := place(key).moment)}):
            return None
        first = min(known)
        is_utc = any(re.fullmatch(r"\d{4}-.*T.*Z", text or "") for _, text in known[first].parts)
        if every:
            return cls(first, stated_step(every), is_utc)
        return cls(first, _usual_step(sorted(known)) if len(known) > 1 else _finest_step(known[first], first), is_utc)

    def number(self, at: datetime) -> int:
        """Returns the number of the period that `at` lies in."""
        if isinstance(self.step, timedelta):
            return (at - self.anchor) // self.step
        number = ((at.year - self.anchor.year) * 12 + at.month - self.anchor.month) // self.step
        return number - (self.start(number) > at)

    def start(self, number: int) -> datetime:
        return self.anchor + number * (relativedelta(months=self.step) if isinstance(self.step, int) else self.step)

    def between(self, first: datetime, last: datetime) -> Iterator[datetime]:
        """Returns the times in the range at which partitions are due."""
        start, end = self.number(first), self.number(last)
        if end - start > MAX_PARTITIONS:
            raise UsageError(f"The range has over {MAX_PARTITIONS:,} partitions, which is the limit. Shorten it.")
        return (at for at in map(self.start, range(start, end + 1)) if at >= first)


def stated_step(every: str) -> Step:
    try:
        step: Step = MONTHS_IN.get(every) or parse_duration(every)
    except ValueError:
        step = 0
    if not step:
        raise UsageError(f"{every!r} is no step between partitions. Use 15m, 1h, 1d, 1w, month, quarter or year.")
    return step


def _finest_step(key: PartitionKey, at: datetime) -> Step:
    """Returns the shortest step that a key could spell, for a table with only one partition."""
    if at.time() != time():
        return _HOUR
    steps: tuple[Step, ...] = (_HOUR, _DAY, _WEEK, *MONTHS_IN.values())
    later = ((step, Cadence(at, step).start(1)) for step in steps)
    return next((step for step, next_ in later if place(key_at(key, next_)).moment == next_), _DAY)


def _usual_step(known: Sequence[datetime]) -> Step:
    seconds = gcd(*(int((at - known[0]).total_seconds()) for at in known))
    if any(at.time() != time() for at in known):
        return timedelta(seconds=gcd(seconds, 86_400 if len(known) >= _PATTERN else 3600))
    if all(at.day == 1 for at in known):
        months = gcd(*((at.year - known[0].year) * 12 + at.month - known[0].month for at in known))
        return gcd(months, 12) if len(known) >= _PATTERN else 1
    return _WEEK if len(known) >= _PATTERN and not timedelta(seconds=seconds) % _WEEK else _DAY

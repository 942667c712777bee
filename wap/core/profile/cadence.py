"""The step from one partition of a table to the next."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from itertools import pairwise
from math import gcd
from typing import Self

from dateutil.relativedelta import relativedelta

from wap.core.contract.durations import parse_duration
from wap.core.errors import UsageError
from wap.core.model.partition import MAX_PARTITIONS, PartitionKey
from wap.core.model.timeline import MONTHS_IN, is_instant, key_at, names_whole_days, period, place
from wap.core.profile.clocks import UNCHANGED, Change, Clock

Step = timedelta | int  # a number stands for months
_HOUR, _DAY, _WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
_PATTERN = 4  # partitions that it takes to show a step longer than a day or an hour
# Steps that a change of the clocks can be told from, each with the partitions that it takes to show one.
_LOCAL_STEPS = {_DAY: 3, **{hours * _HOUR: 12 for hours in (12, 8, 6, 4, 3)}}
_SEASON = 4 * _WEEK  # clocks change no more often
_FARTHEST_WEST = timedelta(hours=10)  # a midnight later in UTC's day is the next day's, in the east


@dataclass(frozen=True)
class Cadence:
    """The times at which partitions are due. Its methods take and give times as the keys spell them."""

    anchor: datetime  # by `clock`
    step: Step
    clock: Clock = UNCHANGED  # by which the step is even
    days: Clock = UNCHANGED  # by which a day starts
    zone: Clock = UNCHANGED  # of keys that name none

    @classmethod
    def of(cls, keys: Collection[PartitionKey], every: str | None = None, zone: str | None = None) -> Self | None:
        """Infers the cadence of the keys, unless `every` states it. Returns None if no key has a time."""
        if not (known := {at: key for key in keys if (at := place(key).moment)}):
            return None
        moments = sorted(known)
        like, stated = known[moments[0]], stated_step(every) if every else None

        def step_by(clock: Clock) -> Step:
            if len(known) < _PATTERN and (months := min(map(_months_in, known.values()))):
                return months  # too few to show a step, but their names do, as in ts_year=2024-01-01
            return _usual_step([*map(clock.local, moments)]) if moments[1:] else _finest_step(like, moments[0])

        if not is_instant(like):
            return cls(moments[0], stated or step_by(UNCHANGED), zone=Clock(zone))
        inferred = _inferred_clock(moments)
        steps = {clock: step_by(clock) for clock in (Clock(zone), UNCHANGED, inferred) if clock is not None}

        def fit(clock: Clock) -> tuple[timedelta, bool]:
            start, length = clock.local(moments[0]), _length(stated or steps[clock])
            is_round = not (start - datetime.combine(start, time())) % length
            return _length(steps[clock]), is_round and (clock is not inferred or zone is None)

        clock = max(steps, key=fit)
        step = stated or steps[clock]
        are_midnights = clock is inferred and _length(steps[clock]) >= _DAY and names_whole_days(like)
        days = clock if are_midnights and zone is None else Clock(zone)
        clock = clock if _length(step) > _HOUR else UNCHANGED  # every hour has a partition, also one that comes twice
        return cls(clock.local(moments[0]), step, clock, days)

    def number(self, at: datetime) -> int:
        """Returns the number of the period that `at` lies in."""
        local = self.clock.local(at)
        if isinstance(self.step, timedelta):
            number = (local - self.anchor) // self.step
            return number - (local != at and self.start(number) > at)
        number = ((local.year - self.anchor.year) * 12 + local.month - self.anchor.month) // self.step
        return number - (self.start(number) > at)

    def start(self, number: int) -> datetime:
        step = relativedelta(months=self.step) if isinstance(self.step, int) else self.step
        return self.clock.utc(self.anchor + number * step)

    def between(self, first: datetime, last: datetime) -> Iterator[datetime]:
        """Returns the times in the range at which partitions are due."""
        start, end = self.number(first), self.number(last)
        if end - start > MAX_PARTITIONS:
            raise UsageError(f"The range has over {MAX_PARTITIONS:,} partitions, which is the limit. Shorten it.")
        may_skip = self.zone.zone and _length(self.step) <= _HOUR  # a day still comes if its midnight does not
        due = (at for at in map(self.start, range(start, end + 1)) if at >= first)
        return (at for at in due if not (may_skip and self.zone.skips(at)))

    def spelt(self, instant: datetime) -> datetime:
        """Returns an instant as the keys would spell it."""
        return self.zone.local(instant.astimezone(UTC).replace(tzinfo=None))

    def instant(self, at: datetime) -> datetime:
        return self.zone.utc(at).replace(tzinfo=UTC)


def _length(step: Step) -> timedelta:
    return step if isinstance(step, timedelta) else step * 4 * _WEEK


def _inferred_clock(moments: Sequence[datetime]) -> Clock | None:
    """Returns a clock by which these times in UTC are evenly spaced from midnight, but for a rare change of an hour."""
    since = moments[0] - datetime.combine(moments[0], time())
    offset = _DAY - since if since > _FARTHEST_WEST else -since
    for step, fewest in _LOCAL_STEPS.items():
        changes: list[Change] = []
        for earlier, later in pairwise(moments):
            if not (by := _HOUR - (later - earlier + _HOUR) % step):
                continue
            undoes = not changes or (by == -changes[-1].by and later - changes[-1].at >= _SEASON)
            if abs(by) != _HOUR or later - earlier <= _HOUR or not undoes or len(moments) < fewest:
                break
            changes.append(Change(later, by))
        else:
            if changes or (step == _DAY and offset and moments[1:]):
                return Clock(None, offset, tuple(changes))
    return None


def stated_step(every: str) -> Step:
    try:
        step: Step = MONTHS_IN.get(every) or parse_duration(every)
    except ValueError:
        step = 0
    if not step:
        raise UsageError(f"{every!r} is no step between partitions. Use 15m, 1h, 1d, 1w, month, quarter or year.")
    return step


def _months_in(key: PartitionKey) -> int:
    """Returns the whole months that a partition stands for, which is 0 for a shorter one."""
    start, end = period(key) or (datetime.min, datetime.min)
    return (end.year - start.year) * 12 + end.month - start.month if start.day == end.day else 0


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

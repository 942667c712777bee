"""Local time: the clock of a stated zone, or one that is inferred from partitions or from what they hold."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import is_instant, place

_NONE, _HOUR = timedelta(), timedelta(hours=1)
# Between them, these have the days on which nearly all clocks change.
_CHANGING = ("America/New_York", "Europe/London", "Australia/Sydney", "Pacific/Auckland", "America/Santiago")


class Change(NamedTuple):
    at: datetime  # in UTC
    by: timedelta


@dataclass(frozen=True)
class Clock:
    """Turns a time in UTC into local time, and back. Neither has a zone. The default clock changes nothing."""

    zone: str | None = None
    offset: timedelta = _NONE  # where there is no zone, before the first of `changes`
    changes: tuple[Change, ...] = ()

    @classmethod
    def of(cls, key: PartitionKey, zone: str | None) -> "Clock":
        """Returns the clock that takes a key's time into a zone. A time that names no zone is there already."""
        return cls(zone if zone and is_instant(key) else None)

    def local(self, at: datetime) -> datetime:
        with suppress(OverflowError):  # at the ends of the calendar
            if self.zone:
                return at.replace(tzinfo=UTC).astimezone(ZoneInfo(self.zone)).replace(tzinfo=None)
            return at + self._offsets[bisect_right(self.changes, at, key=lambda change: change.at)]
        return at

    def utc(self, at: datetime) -> datetime:
        with suppress(OverflowError):
            if self.zone:
                return at.replace(tzinfo=ZoneInfo(self.zone)).astimezone(UTC).replace(tzinfo=None)
            return at - self._offsets[bisect_right(self.changes, at, key=lambda change: self.local(change.at))]
        return at

    def skips(self, at: datetime) -> bool:
        """Tells whether a local time never comes, as the clock goes forward over it."""
        return self.local(self.utc(at)) != at

    @cached_property
    def _offsets(self) -> list[timedelta]:
        return [sum((each.by for each in self.changes[:n]), self.offset) for n in range(len(self.changes) + 1)]


UNCHANGED = Clock()


def local_moment(key: PartitionKey, zone: str | None) -> datetime | None:
    """Returns a partition's time in a zone."""
    moment = place(key).moment
    return Clock.of(key, zone).local(moment) if moment and zone else moment


def clock_changes(first: datetime, last: datetime) -> list[Change]:
    """Returns the changes of the world's clocks from `first` to `last`, in order."""
    years = range(max(first.year, 1970), min(last.year, 2200) + 1)
    return [change for year in years for change in _changes_in(year) if first <= change.at <= last]


@cache
def _changes_in(year: int) -> Sequence[Change]:
    found: set[Change] = set()
    for zone in _CHANGING:
        with suppress(ZoneInfoNotFoundError):  # a system with no zones still judges, by UTC
            found.update(_changes_of(Clock(zone), datetime(year, 1, 1)))
    return sorted(found)


def _changes_of(clock: Clock, start: datetime) -> Iterator[Change]:
    def offset(hours: int) -> timedelta:
        return clock.local(start + hours * _HOUR) - start - hours * _HOUR

    for early, late in pairwise(range(0, 366 * 24, 15 * 24)):
        if by := offset(late) - offset(early):
            hours = early + [offset(n) for n in range(early, late + 1)].index(offset(late))
            yield Change(start + hours * _HOUR, by)

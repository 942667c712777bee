"""The cycles of a series: the regular ones that forecasts follow, and the rare days that have precedents."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

_DAY, _WEEK = timedelta(days=1), timedelta(weeks=1)
MONTHS_BACK = 3  # reaches the last quarter's end


@dataclass(frozen=True, eq=False)
class Frequency:
    """How often a series has partitions, and the cycles that it then follows."""

    cycles: tuple[Callable[[datetime], Hashable], ...]  # each gives the phase of a moment
    look_back: int  # partitions that a forecast reads: three to five of the longest cycle
    record: int  # partitions whose errors set the fences: enough for a tail, few enough to follow a change
    step: relativedelta | timedelta  # between moments that are alike but for the calendar


HOURLY = Frequency((datetime.time, lambda at: (at.weekday(), at.time())), 3 * 168, 200, _WEEK)
DAILY = Frequency((datetime.weekday,), 35, 120, _WEEK)
MONTHLY = Frequency((lambda at: at.month,), 36, 120, relativedelta(months=1))


def frequency_at(moment: datetime | None, before: Iterable[datetime | None]) -> Frequency:
    moments = sorted({each for each in (*before, moment) if each})
    gap = median_low([later - earlier for earlier, later in pairwise(moments)] or [_DAY])
    return HOURLY if gap < _DAY * 0.9 else MONTHLY if gap >= 4 * _WEEK else DAILY


class Precedent(NamedTuple):
    """An earlier day in the same place of the month or the year, and the ordinary days around it."""

    moment: datetime
    ordinary: tuple[datetime, ...]
    edge: int | None  # which of the month's edges it is; None for a day of last year


@lru_cache(maxsize=4096)
def precedents(moment: datetime, freq: Frequency) -> tuple[Precedent, ...]:
    if not 2 < moment.year < 9999:
        return ()
    year_ago = moment.replace(moment.year - 1, day=min(moment.day, 28) if moment.month == 2 else moment.day)
    found: list[tuple[datetime, int | None]] = [(year_ago, None)]
    if freq is not MONTHLY:
        first = _first_day(year_ago)
        nth_weekday = first + (moment.weekday() - first.weekday()) % 7 * _DAY + (moment.day - 1) // 7 * _WEEK
        found += [(day, None) for day in {moment - 52 * _WEEK, nth_weekday}]
        for number, edge in enumerate(_MONTH_EDGES if is_month_edge(moment) else ()):
            if edge(moment) == moment:
                found += [(edge(moment - relativedelta(months=back + 1)), number) for back in range(MONTHS_BACK)]
    return tuple(Precedent(day, tuple(day + freq.step * n for n in (-2, -1, 1, 2)), edge) for day, edge in found)


@lru_cache(maxsize=4096)
def is_month_edge(moment: datetime) -> bool:
    return not 3 < moment.day < 26 and moment.year < 9999 and any(edge(moment) == moment for edge in _MONTH_EDGES)


def _first_day(moment: datetime) -> datetime:
    return moment.replace(day=1)


def _last_day(moment: datetime) -> datetime:
    return datetime.combine((moment.replace(day=28) + 4 * _DAY).replace(day=1) - _DAY, moment.time())


def _first_working_day(moment: datetime) -> datetime:
    first = _first_day(moment)
    return first + {5: 2, 6: 1}.get(first.weekday(), 0) * _DAY


def _last_working_day(moment: datetime) -> datetime:
    last = _last_day(moment)
    return last - max(last.weekday() - 4, 0) * _DAY


_MONTH_EDGES = (_first_day, _last_day, _first_working_day, _last_working_day)

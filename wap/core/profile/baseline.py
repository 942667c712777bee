"""Forecasts a series' metrics from its earlier partitions, each by the method that has had the least error."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time
from statistics import median_low
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wap.core.profile.calendar import DAILY, MONTHS_BACK, Frequency, is_month_edge, precedents
from wap.core.profile.clock_changes import ClockWatcher, Reckoning
from wap.core.profile.clocks import UNCHANGED, Change
from wap.core.profile.forecasters import LATELY, LONG, NONE, TREND, Forecasters, Method
from wap.core.profile.vectors import Flags, Places, Vector, distinct_columns, quantile

NORMAL_80TH_PERCENTILE = 1.28  # of an absolute error, in standard deviations
_SURPRISE = 3  # usual errors
_EQUAL = 1 + 1e-9  # of methods whose errors differ only by rounding, the first is taken
_UNSETTLED = 10  # partitions after a surprise in which the old level may return


def depth(freq: Frequency) -> int:
    """Returns the most partitions that a forecast depends on, apart from precedents."""
    return freq.record + LATELY + freq.look_back


@dataclass(frozen=True)
class Forecast:
    """Forecasts, each of one metric in one partition. Anything from `low` to `high` counts as no error."""

    positions: Places
    places: Places
    expected: Vector
    low: Vector
    high: Vector
    errors: Vector  # by earlier partition and forecast
    usual_error: Vector
    top_rise: Vector
    top_fall: Vector
    record: Vector  # the values, by earlier partition and forecast
    observations: Vector
    usual_size: Vector

    def of(self, position: int) -> Self:
        """Returns the forecasts of one partition."""
        start, end = self.positions.searchsorted([position, position + 1])
        return type(self)(*(each[..., start:end] for each in vars(self).values()))


class Baseline:
    """A series' values, by partition and metric. Of distant days, only the `lasting` metrics are known.

    A forecast rests only on the partitions before its own, so those that are being judged can be added beforehand.
    Cycles follow a change of the clocks that the series has followed, unless its moments are `local` already.
    """

    def __init__(self, freq: Frequency, lasting: Flags, *, local: bool = False) -> None:
        self.freq, self._lasting = freq, lasting
        self.moments: list[datetime | None] = []  # as they were given; the forecasters have the series' own clock
        self.values = self.sizes = np.empty((0, len(lasting)))
        self._rows = np.empty((2, 0, len(lasting)))  # those two, with room to grow
        self._forecasters = Forecasters(freq)
        self._positions: dict[datetime | None, int] = {}
        self._times: dict[time | None, int] = {}  # each time of day, with the first position that has it
        self._edges: list[bool] = []
        self._watcher, self._clock = None if local else ClockWatcher(), UNCHANGED
        self._open: dict[int, tuple[Change, ...]] = {}

    def extend(self, moments: Sequence[datetime | None], values: Vector, sizes: Vector) -> None:
        start, end = len(self.moments), len(self.moments) + len(moments)
        if end > self._rows.shape[1]:
            self._rows = np.empty((2, start + end, len(self._lasting)))
            self._rows[:, :start] = self.values, self.sizes
        self.values, self.sizes = self._rows[:, :end]
        self.values[start:], self.sizes[start:] = values, sizes
        for position, moment in enumerate(moments, start):
            self._positions.setdefault(moment, position)
            self._times.setdefault(moment.time() if moment else None, position)
        self.moments += moments
        self._edges += (self.freq is DAILY and moment is not None and is_month_edge(moment) for moment in moments)
        self._forecasters.extend(list(map(self._own_time, moments)))

    def truncate(self, length: int) -> None:
        """Forgets the partitions from position `length` on."""
        for position, moment in enumerate(self.moments[length:], length):
            if self._positions.get(moment) == position:
                del self._positions[moment]
        self._times = {at: position for at, position in self._times.items() if position < length}
        del self.moments[length:], self._edges[length:]
        self.values, self.sizes = self._rows[:, :length]
        self._forecasters.truncate(length)

    def follow_clocks(self, positions: Sequence[int]) -> Sequence[int]:
        """Sets the series' own clock as it stands at the first position, and returns those that it holds for."""
        self._open = {}
        for position in positions:
            reckoning = self._reckoning(position)
            if reckoning.clock != self._clock:
                if self._open:
                    break
                self._clock, self._forecasters = reckoning.clock, Forecasters(self.freq)
                self._forecasters.extend(list(map(self._own_time, self.moments)))
            self._open[position] = reckoning.open
        return list(self._open)

    def _reckoning(self, position: int) -> Reckoning:
        now = self.moments[position]
        times = (at for at, first in self._times.items() if first < position)
        if not (self._watcher and now) or None in self._times or all(at == now.time() for at in times):
            return Reckoning(self._clock)
        recent = slice(max(position - depth(self.freq), 0), position)
        return self._watcher.reckon(list(filter(None, self.moments[recent])), self.values[recent], self._lasting, now)

    def _own_time(self, moment: datetime | None) -> datetime | None:
        return self._clock.local(moment) if moment and self._clock.changes else moment

    def record(self, position: int, place: int | Places) -> Vector:
        """Returns the recent values of a metric, or of several, before a position, oldest first."""
        return self.values[max(position - self.freq.record, 0) : position, place]

    def guesses(self, positions: Places) -> Vector:
        """Returns every metric's guesses, by method, position and metric."""
        first, end = positions[0], positions[-1] + 1
        recent = self.values[max(first - LATELY - max(self.freq.look_back, LONG), 0) : end - 1]
        # Most metrics stand still, or are never known. Any method guesses their last value.
        varied = np.flatnonzero((recent != recent[-1]).any(axis=0) & ~np.isnan(recent).all(axis=0))
        found = self._forecasters.guesses(self.values, varied, first, end)[:, positions - first]
        guesses = np.tile(recent[-1], (*found.shape[:2], 1))
        guesses[:, :, varied] = found
        return guesses

    def month_edges(self, position: int) -> Vector:
        """Returns the values of the same edge of earlier months, which may be expected in place of any guess."""
        moment = self.moments[position]
        same = precedents(moment, self.freq) if moment and is_month_edge(moment) else ()
        return self.values[[self._positions[p.moment] for p in same if p.moment in self._positions]]

    def forecast(self, positions: Places, places: Places) -> Forecast:
        """Forecasts the metric at each place for the partition at each position. Positions are in order, from 3 up."""
        end, each = positions[-1] + 1, np.arange(len(places))
        length = min(self.freq.record, end - 1)
        earlier = positions + np.arange(-length, 0)[:, None]  # before the series' start, these are negative
        guesses, every = self._replayed(positions, places, length)
        misses = _mean_misses(np.abs(every))
        best = (misses <= misses.min(axis=0) * _EQUAL).argmax(axis=0)
        expected, errors = guesses[best, each], every[each, best].T
        usual = quantile(np.abs(errors), 0.8) / NORMAL_80TH_PERCENTILE
        # A surprise that was published may be the new level, or a passing event.
        surprises = np.where(np.abs(errors) > _SURPRISE * usual, errors, 0)
        judged, owners = np.unique(positions, return_inverse=True)
        alike = np.array([self._last_alike(position) for position in judged])[owners] - earlier[0]
        is_alike = (alike >= 0) & (alike + earlier[0] > 0)
        options = [
            expected,
            expected + surprises[-1],
            np.where(surprises[-1] != 0, guesses[Method.SHORT_MEDIAN], np.nan),
            np.where(surprises[-_UNSETTLED:].any(axis=0), guesses[Method.LONG_MEDIAN], np.nan),
            np.where(is_alike, expected + surprises[alike.clip(min=0), each], np.nan),  # or a new pattern of the week
            *self._by_changed_clocks(positions, places, best),
        ]
        options = self._with_precedents(options, positions, places, expected, usual)

        before = np.zeros_like(surprises)
        before[1:] = surprises[:-1]
        is_edge = np.array(self._edges[:end])[earlier.clip(min=0)]
        fresh = np.where(is_edge, np.nan, errors - errors.clip(np.minimum(before, 0), np.maximum(before, 0)))
        # A metric that wanders gets further from its forecast over a gap. A steady one does not.
        following, staying = np.minimum(misses[Method.LAST], misses[Method.TREND]), misses[Method.LONG_MEDIAN]
        wandering = (1 - following / staying.clip(min=1e-12)).clip(0, 1) * (staying > 0)
        horizon = 1 + (np.array([self._steps_to(position) for position in judged])[owners] - 1) * wandering
        usual, rise, fall = (error * np.sqrt(horizon) for error in (usual, *top_errors(fresh)))
        options.append(np.where(horizon > 2, guesses[Method.TREND], np.nan))
        values = _picked(self.values, earlier, places)
        size = quantile(_picked(self.sizes, earlier[-LONG:], places), 0.5)
        low, high, known = np.fmin.reduce(options), np.fmax.reduce(options), np.isfinite(values).sum(axis=0)
        record = np.where(is_edge, np.nan, values)
        return Forecast(positions, places, expected, low, high, errors, usual, rise, fall, record, known, size)

    def _replayed(self, positions: Places, places: Places, length: int) -> tuple[Vector, Vector]:
        """Returns the guesses by method and forecast, and the `length` errors before each by forecast and method."""
        start, end = positions[0] - length, positions[-1] + 1
        first, (metrics, columns) = max(start, 1), np.unique(places, return_inverse=True)
        distinct, alike = distinct_columns(self.values[max(positions[0] - depth(self.freq), 0) : end, metrics])
        metrics, columns = metrics[distinct], alike[columns]  # those with the same past share the work
        guesses = self._forecasters.guesses(self.values, metrics, first, end)
        errors = np.full((len(metrics), len(guesses), end - start), np.nan)
        errors[:, :, first - start :] = (self.values[first:end, metrics] - guesses).transpose(2, 0, 1)
        windows = sliding_window_view(errors, length, axis=2)
        return guesses[:, positions - first, columns], windows[columns, :, positions - positions[0]]

    def _last_alike(self, position: int) -> int:
        return self._forecasters.alike[position][-1][-1] if self.moments[position] else NONE

    def _steps_to(self, position: int) -> float:
        *gaps, last = self._forecasters.spans[max(position - TREND + 1, 1) : position + 1]
        return max(last / usual, 1) if (usual := median_low(gaps or [last])) else 1

    def _by_changed_clocks(self, positions: Places, places: Places, methods: Places) -> list[Vector]:
        """Returns the guesses for the same time by a clock that has just changed, if the series may have followed."""
        options = np.full((max(map(len, self._open.values()), default=0), len(places)), np.nan)
        for position, changes in self._open.items() if len(options) else ():
            moment, own_time = self.moments[position], self._forecasters.moments[position]
            own = np.flatnonzero(positions == position)
            for option, change in zip(options, changes if len(own) else (), strict=False):
                if moment and own_time and self._times.get((moment + change.by).time(), position) < position:
                    at = own_time + change.by
                    guesses = self._forecasters.guesses(self.values, places[own], position, position + 1, at)
                    option[own] = guesses[methods[own], 0, np.arange(len(own))]
        return list(options)

    def _with_precedents(
        self, options: list[Vector], positions: Places, places: Places, expected: Vector, usual: Vector
    ) -> list[Vector]:
        """Adds what stood out on the same day of earlier months and years. What did so each month is expected."""
        judged, owners = np.unique(positions, return_inverse=True)
        found = [self._precedents(position) for position in judged]
        if not (most := max(map(len, found))):
            return options
        table = np.array([each + [[NONE] * 6] * (most - len(each)) for each in found]).T[:, :, owners]
        edges, days = table[0], table[1:]
        is_known = self._lasting[places] | (positions - days <= depth(self.freq))
        own, *ordinary = _picked(self.values, np.where(is_known, days, NONE), places)
        apart = own - own.clip(np.fmin.reduce(ordinary), np.fmax.reduce(ordinary))
        apart = np.where(np.abs(apart) > _SURPRISE * usual, apart, np.nan)
        # A weekend may put the month's work off.
        is_workday = np.array([(at := self.moments[p]) and at.weekday() < 5 for p in judged], bool)[owners]
        for edge in np.unique(edges[edges != NONE]):
            agreed = np.abs(np.where(edges == edge, np.sign(apart), 0).sum(axis=0)) == MONTHS_BACK
            options = [np.where(agreed & is_workday, np.nan, option) for option in options]
        return [*options, *(expected + apart), *np.where(np.isnan(apart) | (edges == NONE), np.nan, own)]

    def _precedents(self, position: int) -> list[list[int]]:
        """Returns, for each known precedent, its edge of the month, its position and those of its ordinary days."""
        moment, found = self.moments[position], []
        for each in precedents(moment, self.freq) if moment else ():
            if each.moment in self._positions:
                ordinary = [self._positions.get(day, NONE) for day in each.ordinary]
                if len(ordinary) - ordinary.count(NONE) > 1:
                    found.append([NONE if each.edge is None else each.edge, self._positions[each.moment], *ordinary])
        return found


def _picked(rows: Vector, positions: Places, places: Places) -> Vector:
    """Returns the values at each position and place. A negative position gives NaN."""
    return np.where(positions < 0, np.nan, rows.take(positions * rows.shape[1] + places, mode="clip"))


def _mean_misses(misses: Vector) -> Vector:
    """Returns the mean error by method and forecast. The worst are capped, so that one incident picks no method."""
    known = np.isfinite(short := misses[:, Method.SHORT_MEDIAN])
    cut = np.fmin(misses, np.fmax(2 * quantile(short.T, 0.95), 1e-9)[:, None, None], out=misses)
    return np.asarray(np.einsum("fmp,fp->mf", cut, known / known.sum(axis=1, keepdims=True).clip(min=1)))


def top_errors(errors: Vector) -> tuple[Vector, Vector]:
    """Returns the top errors upwards and downwards. The second largest counts, so one past incident widens no range."""
    ordered, floor = np.sort(np.where(np.isnan(errors), 0, errors), axis=0), quantile(np.abs(errors), 0.95)
    if len(ordered) < 2:
        return floor, floor
    return np.fmax(ordered[-2], floor), np.fmax(-ordered[1], floor)

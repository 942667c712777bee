"""Forecasts a series' metrics from its earlier partitions, and remembers the errors of each method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time
from itertools import pairwise
from statistics import median_low

import numpy as np

from wap.core.profile.calendar import DAILY, MONTHS_BACK, Frequency, is_month_edge, precedents
from wap.core.profile.clock_changes import ClockWatcher, Reckoning
from wap.core.profile.forecasters import LATELY, LONG, TREND, Forecasters, Method
from wap.core.profile.vectors import Flags, Places, Vector, distinct_columns, quantile

NORMAL_80TH_PERCENTILE = 1.28  # of an absolute error, in standard deviations
_SURPRISE = 3  # usual errors
_UNSETTLED = 10  # partitions after a surprise in which the old level may return


def depth(freq: Frequency) -> int:
    """Returns the most partitions that a forecast depends on, apart from precedents."""
    return freq.record + LATELY + freq.look_back


@dataclass(frozen=True)
class Forecast:
    """A forecast of some metrics. Anything from `low` to `high` counts as no error."""

    expected: Vector
    low: Vector
    high: Vector
    errors: Vector  # by partition and metric
    usual_error: Vector
    top_rise: Vector
    top_fall: Vector
    record: Vector  # the values, by partition and metric
    observations: Vector
    usual_size: Vector


class Baseline:
    """A series' past values and forecast errors. Of distant days, only the `lasting` metrics are known.

    Its cycles follow a change of the clocks that the series has followed, unless its moments are `local` already.
    """

    def __init__(self, freq: Frequency, lasting: Flags, *, local: bool = False) -> None:
        self._freq, self._lasting = freq, lasting
        self._past = Forecasters(freq, len(lasting))
        self._positions: dict[datetime | None, int] = {}
        self._moments: list[datetime] = []  # as they were given; the forecasters have them by the series' own clock
        self._watcher, self._reckoning, self._times = None if local else ClockWatcher(), Reckoning(), set[time]()
        self._phases: list[list[object]] = []
        self._edges: list[bool] = []
        self._sizes = _Window(LONG, len(lasting))
        self._errors = _Window(freq.record, self._past.methods, len(lasting))
        self._guessed: tuple[datetime | None, Vector] | None = None

    def __len__(self) -> int:
        return min(len(self._past.moments), self._freq.record)

    def extend(self, moments: Sequence[datetime | None], values: Vector, sizes: Vector) -> None:
        """Learns more partitions. `values` and `sizes` are by partition and metric."""
        start, guessed, self._guessed = len(self._past.moments), self._guessed, None
        own = list(map(self._own_time, moments))
        self._past.extend(own, values)
        self._positions.update((moment, position) for position, moment in enumerate(moments, start))
        self._moments += filter(None, moments)
        self._times.update(moment.time() for moment in moments if moment)
        self._phases += map(self._freq.phases, own)
        self._edges += (self._freq is DAILY and moment is not None and is_month_edge(moment) for moment in moments)
        self._sizes.extend(sizes)
        if not start:
            self._errors.extend(_replayed(self._freq, own, values))
        elif guessed and [guessed[0]] == list(moments):
            self._errors.extend(values[:, None] - guessed[1])
        else:
            self._errors.extend(values[:, None] - self._past.guesses(start, own, self._errors.last(LATELY)))

    def record(self, place: int) -> Vector:
        """Returns one metric's recent values, oldest first."""
        return self._past.values[-self._freq.record :, place]

    def guesses(self, moment: datetime | None) -> Vector:
        """Returns the guesses for the next partition, by method and metric."""
        if self._guessed is None or self._guessed[0] != moment:
            self._follow_clocks(moment)
            self._guessed = moment, self._guesses_at(self._own_time(moment))
        return self._guessed[1]

    def _guesses_at(self, own_time: datetime | None) -> Vector:
        return np.asarray(self._past.guesses(len(self._past.moments), [own_time], self._errors.last(LATELY))[0])

    def _own_time(self, moment: datetime | None) -> datetime | None:
        return self._reckoning.clock.local(moment) if moment and self._reckoning.clock.changes else moment

    def _follow_clocks(self, now: datetime | None) -> None:
        """Works out the series' own clock. If that is another than before, it replays the past by it."""
        is_timed = len(self._moments) == len(self._past.moments)
        if not (self._watcher and now and self._moments and is_timed) or self._times == {now.time()}:
            self._reckoning = replace(self._reckoning, open=())
            return
        recent, values, was = slice(-depth(self._freq), None), self._past.values, self._reckoning.clock
        self._reckoning = self._watcher.reckon(self._moments[recent], values[recent], self._lasting, now)
        if self._reckoning.clock != was:
            own = list(map(self._own_time, self._moments))
            self._past, self._phases = Forecasters(self._freq, len(self._lasting)), list(map(self._freq.phases, own))
            self._past.extend(own, values)
            self._errors = _Window(self._freq.record, self._past.methods, len(self._lasting))
            self._errors.extend(_replayed(self._freq, own, values))

    def _steps_to(self, moment: datetime | None) -> float:
        moments = [*self._past.moments[-TREND:], self._own_time(moment)]
        gaps = [later - earlier for earlier, later in pairwise(moments) if earlier and later]
        return max(gaps[-1] / usual, 1) if gaps and (usual := median_low(gaps[:-1] or gaps)) else 1

    def forecast(self, moment: datetime | None, places: Places) -> Forecast:
        """Forecasts the metrics at `places`, each by its best method. It needs three learnt partitions."""
        guesses, every = self.guesses(moment)[:, places], self._errors.last()[:, :, places]
        misses, metrics = _mean_misses(np.abs(every)), np.arange(len(places))
        best = misses.argmin(axis=0)
        expected, errors = guesses[best, metrics], every[:, best, metrics]
        usual = quantile(np.abs(errors), 0.8) / NORMAL_80TH_PERCENTILE
        # A surprise that was published may be the new level, or a passing event.
        surprises = np.where(np.abs(errors) > _SURPRISE * usual, errors, 0)
        unsettled = surprises[-_UNSETTLED:].any(axis=0)
        options = [
            expected,
            expected + surprises[-1],
            np.where(surprises[-1] != 0, guesses[Method.SHORT_MEDIAN], np.nan),
            np.where(unsettled, guesses[Method.LONG_MEDIAN], np.nan),
        ]
        phases, phase = self._phases[-len(errors) :], self._freq.phases(self._own_time(moment))
        for alike in [position for position, past in enumerate(phases) if moment and past == phase][-1:]:
            options.append(expected + surprises[alike])  # or a new pattern of the week
        for change in self._reckoning.open:  # or the same time by a clock that has just changed
            if (own := self._own_time(moment)) and moment and (moment + change.by).time() in self._times:
                options.append(self._guesses_at(own + change.by)[:, places][best, metrics])
        options = self._with_precedents(options, moment, places, expected, usual)

        before = np.vstack([np.zeros(len(places)), surprises[:-1]])
        ordinary = ~np.array(self._edges[-len(self) :])
        fresh = (errors - errors.clip(before.clip(max=0), before.clip(min=0)))[ordinary[-len(errors) :]]
        # A metric that wanders gets further from its forecast over a gap. A steady one does not.
        following, staying = np.minimum(misses[Method.LAST], misses[Method.TREND]), misses[Method.LONG_MEDIAN]
        wandering = (1 - following / staying.clip(min=1e-12)).clip(0, 1) * (staying > 0)
        horizon = 1 + (self._steps_to(moment) - 1) * wandering
        usual, rise, fall = (each * np.sqrt(horizon) for each in (usual, *top_errors(fresh)))
        options.append(np.where(horizon > 2, guesses[Method.TREND], np.nan))
        values, size = self._past.values[-len(self) :, places], quantile(self._sizes.last()[:, places], 0.5)
        low, high, known = np.fmin.reduce(options), np.fmax.reduce(options), np.isfinite(values).sum(axis=0)
        return Forecast(expected, low, high, errors, usual, rise, fall, values[ordinary], known, size)

    def _with_precedents(
        self, options: list[Vector], moment: datetime | None, places: Places, expected: Vector, usual: Vector
    ) -> list[Vector]:
        """Adds what stood out on the same day of earlier months and years. What did so each month is expected."""
        added: list[Vector] = []
        agreement: dict[int, Vector] = {}
        for precedent in precedents(moment, self._freq) if moment else ():
            ordinary = [values[places] for day in precedent.ordinary if (values := self._on(day)) is not None]
            if (values := self._on(precedent.moment)) is not None and len(ordinary) > 1:
                own = values[places]
                apart = own - own.clip(np.fmin.reduce(ordinary), np.fmax.reduce(ordinary))
                apart = np.where(np.abs(apart) > _SURPRISE * usual, apart, np.nan)
                added.append(expected + apart)
                if precedent.edge is not None:
                    added.append(np.where(np.isnan(apart), np.nan, own))
                    agreement[precedent.edge] = agreement.get(precedent.edge, 0) + np.sign(apart)
        if moment and moment.weekday() < 5:  # a weekend may put the month's work off
            for agreed in agreement.values():
                options = [np.where(np.abs(agreed) == MONTHS_BACK, np.nan, option) for option in options]
        return options + added

    def _on(self, moment: datetime) -> Vector | None:
        if (position := self._positions.get(moment)) is None:
            return None
        values = self._past.values
        is_recent = len(values) - position <= depth(self._freq)
        return np.where(self._lasting | is_recent, values[position], np.nan)


def _replayed(freq: Frequency, moments: Sequence[datetime | None], values: Vector) -> Vector:
    """Returns a series' last errors, by partition, method and metric. Metrics with the same past share the work."""
    moments, values = moments[-depth(freq) :], values[-depth(freq) :]
    distinct, alike = distinct_columns(values)
    past = Forecasters(freq, distinct.shape[1])
    past.extend(moments, distinct)
    first, none = max(len(moments) - freq.record - LATELY, 1), np.empty((0, past.methods, distinct.shape[1]))
    errors = distinct[first:, None] - past.guesses(first, moments[first:], none) if moments[first:] else none
    return errors.take(alike, axis=2)


class _Window:
    """The last rows of a growing array, side by side in memory."""

    def __init__(self, length: int, *shape: int) -> None:
        self._length, self._rows, self._end = length, np.empty((2 * length, *shape)), 0

    def extend(self, rows: Vector) -> None:
        rows = rows[-self._length :]
        if self._end + len(rows) > len(self._rows):
            self._rows[: self._length], self._end = self.last(), self._length
        self._rows[self._end : self._end + len(rows)] = rows
        self._end += len(rows)

    def last(self, count: int | None = None) -> Vector:
        return self._rows[max(self._end - (count or self._length), 0) : self._end]


def _mean_misses(misses: Vector) -> Vector:
    """Returns each method's mean error, with the worst errors capped so that one incident does not pick the method."""
    known = np.isfinite(misses[:, Method.SHORT_MEDIAN])
    cut = np.fmin(misses, np.fmax(2 * quantile(misses[:, Method.SHORT_MEDIAN], 0.95), 1e-9))
    return np.asarray(np.einsum("pwm,pm->wm", cut, known / known.sum(axis=0).clip(min=1)))


def top_errors(errors: Vector) -> tuple[Vector, Vector]:
    """Returns the top errors upwards and downwards. The second largest counts, so one past incident widens no range."""
    ordered, floor = np.sort(np.nan_to_num(errors), axis=0), quantile(np.abs(errors), 0.95)
    if len(ordered) < 2:
        return floor, floor
    return np.fmax(ordered[-2], floor), np.fmax(-ordered[1], floor)

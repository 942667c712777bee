"""Forecasts a series' metrics from its earlier partitions, and remembers how wrong each way of doing so has been."""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from wap.profile.calendar import DAILY, MONTHS_BACK, Cadence, is_month_edge, precedents

Vector = NDArray[np.float64]  # a value for each metric, NaN where there is none
Places = NDArray[np.intp]

NORMAL_80TH_PERCENTILE = 1.28  # of an absolute error, in standard deviations
_SURPRISE = 3  # usual errors
_LATELY = 3  # partitions that show a level to have moved
_UNSETTLED = 10  # partitions after a surprise in which the old level may return
_SHORT, _LONG, _CYCLES, _TREND = 5, 30, 4, 8  # partitions, or turns of a cycle, that each median takes
_PLAIN_WAYS = 5  # of forecasting; each cycle adds three


def depth(cadence: Cadence) -> int:
    """No forecast depends on more partitions than this, bar precedents."""
    return cadence.record + _LATELY + cadence.look_back


@dataclass(frozen=True)
class Forecast:
    """Of some metrics. Anything from `low` to `high` counts as no error."""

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
    def __init__(self, cadence: Cadence, lasting: NDArray[np.bool_]) -> None:
        """`lasting` marks the metrics that a profile gives by itself, which alone can be known of distant days."""
        self._cadence, self._lasting = cadence, lasting
        self._moments: list[datetime | None] = []
        self._positions: dict[datetime | None, int] = {}
        self._phases: list[list[object]] = []
        self._edges: list[bool] = []
        self._values: list[Vector] = []
        self._sizes = _Window(_LONG, len(lasting))
        self._recent = _Window(max(cadence.look_back, cadence.record), len(lasting))
        self._errors = _Window(cadence.record, _PLAIN_WAYS + 3 * len(cadence.cycles), len(lasting))
        self._guessed: tuple[tuple[int, datetime | None], Vector] | None = None

    def __len__(self) -> int:
        return min(len(self._values), self._cadence.record)

    def add(self, moment: datetime | None, values: Vector, sizes: Vector) -> None:
        if self._values:
            self._errors.add(values - self.guesses(moment))
        self._positions[moment] = len(self._values)
        self._moments.append(moment)
        self._phases.append(self._phases_of(moment))
        self._edges.append(self._cadence is DAILY and moment is not None and is_month_edge(moment))
        self._values.append(values)
        self._sizes.add(sizes)
        self._recent.add(values)

    def level(self) -> Vector:
        """The median of recent partitions."""
        return quantile(self._recent.last(_LONG), 0.5)

    def record(self, place: int) -> Vector:
        """One metric's values, oldest first."""
        return self._recent.last(self._cadence.record)[:, place]

    def guesses(self, moment: datetime | None) -> Vector:
        """By way of forecasting and metric."""
        if self._guessed is None or self._guessed[0] != (len(self._values), moment):
            self._guessed = (len(self._values), moment), self._guesses(moment)
        return self._guessed[1]

    def _guesses(self, moment: datetime | None) -> Vector:
        recent, phases = self._recent.last(self._cadence.look_back), self._phases[-self._cadence.look_back :]
        last, short, long = recent[-1], quantile(recent[-_SHORT:], 0.5), self.level()
        guesses = [last, short, long, last + self._drift(moment), (last + short) / 2]
        for cycle, phase in enumerate(self._phases_of(moment)):
            alike = [position for position, past in enumerate(phases) if past[cycle] == phase][-_CYCLES:]
            seasonal = quantile(recent[alike], 0.5) if alike else short
            missed = self._errors.last(_LATELY)[:, len(guesses)]
            moved = seasonal + quantile(missed, 0.5) if len(missed) else seasonal
            guesses += [seasonal, moved, (seasonal + short + long) / 3]
        return np.where(np.isnan(guesses), long, guesses)

    def _drift(self, moment: datetime | None) -> Vector:
        """How far the recent trend carries each metric by then, gaps included."""
        values, moments = self._recent.last(_TREND), [*self._moments[-_TREND:], moment]
        if len(values) < 3:
            return np.zeros(values.shape[1])
        spans = np.array(
            [(later - earlier).total_seconds() if earlier and later else 1 for earlier, later in pairwise(moments)]
        )
        return quantile(np.diff(values, axis=0) * (spans[-1] / spans[:-1, None].clip(min=1)), 0.5)

    def _steps_to(self, moment: datetime | None) -> float:
        gaps = [later - earlier for earlier, later in pairwise([*self._moments[-_TREND:], moment]) if earlier and later]
        return max(gaps[-1] / usual, 1) if gaps and (usual := median_low(gaps[:-1] or gaps)) else 1

    def _phases_of(self, moment: datetime | None) -> list[object]:
        return [moment and phase(moment) for phase in self._cadence.cycles]

    def forecast(self, moment: datetime | None, places: Places) -> Forecast:
        """Needs three partitions."""
        guesses, every = self.guesses(moment)[:, places], self._errors.last()[:, :, places]
        misses, metrics = _mean_misses(np.abs(every)), np.arange(len(places))
        best = misses.argmin(axis=0)
        expected, errors = guesses[best, metrics], every[:, best, metrics]
        usual = quantile(np.abs(errors), 0.8) / NORMAL_80TH_PERCENTILE
        # A surprise that was published may be the new level, or a passing event.
        surprises = np.where(np.abs(errors) > _SURPRISE * usual, errors, 0)
        unsettled = surprises[-_UNSETTLED:].any(axis=0)
        options = [expected, expected + surprises[-1], *np.where([surprises[-1] != 0, unsettled], guesses[1:3], np.nan)]
        phases, phase = self._phases[-len(errors) :], self._phases_of(moment)
        for alike in [position for position, past in enumerate(phases) if moment and past == phase][-1:]:
            options.append(expected + surprises[alike])  # or a new pattern of the week
        options = self._with_precedents(options, moment, places, expected, usual)

        before = np.vstack([np.zeros(len(places)), surprises[:-1]])
        ordinary = ~np.array(self._edges[-len(self) :])
        fresh = (errors - errors.clip(before.clip(max=0), before.clip(min=0)))[ordinary[-len(errors) :]]
        # A metric that wanders gets further from its forecast over a gap. A steady one does not.
        wandering = (1 - np.minimum(misses[0], misses[3]) / misses[2].clip(min=1e-12)).clip(0, 1) * (misses[2] > 0)
        horizon = 1 + (self._steps_to(moment) - 1) * wandering
        usual, rise, fall = (each * np.sqrt(horizon) for each in (usual, *top_errors(fresh)))
        options.append(np.where(horizon > 2, guesses[3], np.nan))
        values, size = self._recent.last(len(self))[:, places], quantile(self._sizes.last()[:, places], 0.5)
        low, high, known = np.fmin.reduce(options), np.fmax.reduce(options), np.isfinite(values).sum(axis=0)
        return Forecast(expected, low, high, errors, usual, rise, fall, values[ordinary], known, size)

    def _with_precedents(
        self, options: list[Vector], moment: datetime | None, places: Places, expected: Vector, usual: Vector
    ) -> list[Vector]:
        """Adds what stood out on the same day of earlier months and years. What did so each month is expected."""
        added: list[Vector] = []
        agreement: dict[int, Vector] = {}
        for precedent in precedents(moment, self._cadence) if moment else ():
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
        is_recent = len(self._values) - position <= depth(self._cadence)
        return self._values[position] if is_recent else np.where(self._lasting, self._values[position], np.nan)


class _Window:
    """The last rows of a growing array, side by side in memory."""

    def __init__(self, length: int, *shape: int) -> None:
        self._length, self._rows, self._end = length, np.empty((2 * length, *shape)), 0

    def add(self, row: Vector) -> None:
        if self._end == len(self._rows):
            self._rows[: self._length], self._end = self._rows[self._length :], self._length
        self._rows[self._end] = row
        self._end += 1

    def last(self, count: int | None = None) -> Vector:
        return self._rows[max(self._end - (count or self._length), 0) : self._end]


def _mean_misses(misses: Vector) -> Vector:
    """By way of forecasting, with the worst ones cut down so that one incident does not choose."""
    known = np.isfinite(misses[:, 1])
    cut = np.fmin(misses, np.fmax(2 * quantile(misses[:, 1], 0.95), 1e-9))
    return np.asarray(np.einsum("pwm,pm->wm", cut, known / known.sum(axis=0).clip(min=1)))


def top_errors(errors: Vector) -> tuple[Vector, Vector]:
    """Upwards and downwards. The second largest counts, so one past incident widens no fence."""
    ordered, floor = np.sort(np.nan_to_num(errors), axis=0), quantile(np.abs(errors), 0.95)
    if len(ordered) < 2:
        return floor, floor
    return np.fmax(ordered[-2], floor), np.fmax(-ordered[1], floor)


def quantile(rows: Vector, share: float) -> Vector:
    """Down each column, leaving NaN out. NumPy's own loops over the columns in Python."""
    if not len(rows):
        return np.full(rows.shape[1], np.nan)
    ordered = np.sort(rows, axis=0)
    position = share * np.maximum(len(rows) - 1 - np.isnan(ordered).sum(axis=0), 0)
    lower, columns = position.astype(np.intp), np.arange(ordered.shape[1])
    below, above = ordered[lower, columns], ordered[lower + (position > lower), columns]
    return np.asarray(below + (above - below) * (position - lower))

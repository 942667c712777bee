"""Finds the metrics that lie outside their forecast, and measures each against its limits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from wap.core.profile.baseline import NORMAL_80TH_PERCENTILE, Forecast, top_errors
from wap.core.profile.habits import Habits, Weight
from wap.core.profile.metrics import KINDS, Kind, Limits, Metric, Scale, Support, Tally
from wap.core.profile.vectors import Places, Vector, quantile
from wap.core.profile.walk import Stretch

FAINTEST = 0.3  # of its limits; a weaker sign counts for nothing
RANGE_Z = 2  # usual errors within the range that is called expected, if the top quantile is no wider
_FULL_RECORD = 120  # errors; fewer show less of the tail, so their top quantile is widened
_SEEN_BEFORE = 0.7  # discounts a value that is within the metric's record
FEWEST_VALUES = 3  # that must have changed
_TIED = 0.6  # the correlation of two metrics' errors from which one tells what to expect of the other
_EXPLAINED, _UNEXPLAINED = 0.6, 0.7  # discount a move that such a metric shares, and one measured from it
_WARNING_ONLY = 0.75  # the most that a sign counts for, if its column often does this
_GROSS = 2  # times its limits, for a sign to hold while the history is short
STRONG = 1.7  # the weight of a sign that no real change gives
_FIXED = 0.002  # a usual error below this shows a metric that hardly ever moves


@dataclass(frozen=True)
class Sign:
    """A metric that lies outside its expected range. Values are in the metric's own unit."""

    metric: Metric
    seen: float
    low: float
    high: float
    z: float
    surprise: float  # 1 at the limits of the z-score and of the quantile
    strength: float  # 1 where it is also large enough to matter
    alone: bool  # whether it can hold with no other sign
    observations: int
    given: str | None = None  # the column whose own move set the range
    is_gross: bool = False  # it holds even while the history is short

    @property
    def kind(self) -> Kind:
        return KINDS[self.metric.kind]

    def times(self, factor: float) -> "Sign":
        return self if factor == 1 else replace(self, surprise=self.surprise * factor, strength=self.strength * factor)


@dataclass(frozen=True)
class _Range:
    """A metric's expected range and its past errors, on the metric's scale."""

    low: float
    high: float
    usual_error: float
    top_fall: float
    top_rise: float

    def error(self, value: float) -> float:
        return value - min(max(value, self.low), self.high)

    def surprise(self, value: float, limits: Limits) -> float:
        error = self.error(value)
        top = self.top_rise if error > 0 else self.top_fall
        return abs(error) / max(limits.z * self.usual_error, limits.reach * top, 1e-12)

    def bounds(self) -> tuple[float, float]:
        usual = RANGE_Z * self.usual_error
        return self.low - max(usual, self.top_fall), self.high + max(usual, self.top_rise)

    def excludes(self, value: float) -> bool:
        low, high = self.bounds()
        return value < low or value > high


class PastErrors(NamedTuple):
    forecasts: Places
    values: Vector  # that would have each error today
    ago: Places


def shortness(observations: Any) -> Any:
    """Returns how much wider than its top errors a short record's tail is taken to be."""
    return np.maximum(_FULL_RECORD / observations, 1) ** 0.25


class SignFinder:
    """Compares one partition of a stretch with its forecasts."""

    def __init__(self, stretch: Stretch, position: int, forecast: Forecast, *, knows_a_week: bool = False) -> None:
        self._reader, self._forecast, self._places = stretch.reader, forecast, forecast.places
        self._values, self._sizes = stretch.baseline.values[position], stretch.baseline.sizes[position]
        self._width = len(stretch.pasts[position].trace.columns)
        self._habits, self._knows_a_week = Habits(stretch, position), knows_a_week

    def signs(self, suspects: Places, z_factor: float) -> Iterator[Sign]:
        """Yields the signs among some of the forecasts."""
        found = (self._sign(i, float(self._values[self._places[i]]), z_factor) for i in suspects.tolist())
        return filter(None, found)

    def past_signs(self, past: PastErrors, z_factor: float) -> Iterator[tuple[int, Sign]]:
        """Yields how long ago each of these errors was, and the sign that it would be today."""
        for i, value, ago in zip(*(each.tolist() for each in past), strict=True):
            if sign := self._sign(i, value, z_factor, is_past=True):
                yield ago, sign

    def _sign(self, i: int, value: float, z_factor: float, *, is_past: bool = False) -> Sign | None:
        forecast, place = self._forecast, self._places[i]
        metric = self._reader.metrics[place]
        kind, rose = KINDS[metric.kind], value > forecast.high[i]
        if (limits := kind.rise if rose else kind.fall) is None:
            return None
        record = forecast.record[:, i]
        record, limits = record[np.isfinite(record)], replace(limits, z=limits.z * z_factor)
        expected = float(forecast.expected[i])
        if not len(record) or (weight := self._habits.weight(metric, value, expected)) is Weight.NONE:
            return None
        unit = self._habits.unit(metric, expected)
        span = self._range(metric, i, unit, len(record))
        error, surprise, given = span.error(value), span.surprise(value, limits), None
        if surprise > FAINTEST and kind.can_be_tied and (tied := self._tied(metric, i, unit, len(record))):
            surprise, beside = surprise * _EXPLAINED, tied[1].surprise(value, limits) * _UNEXPLAINED
            if beside > surprise and not is_past:
                surprise, (given, span) = beside, tied
        if not span.excludes(value):
            return None
        surprise *= _SEEN_BEFORE if record.min() <= value <= record.max() and not is_past else 1
        surprise *= STRONG if weight is Weight.STRONG and not is_past else 1
        seen, low, high = map(kind.scale.back, (value, *span.bounds()))
        low = max(low, 0) if kind.scale is Scale.VALUE and min(record.min(), seen) >= 0 <= high else low
        size = abs(seen - kind.scale.back(value - error)) if kind.scale is Scale.SHARE else abs(error) / unit
        changed = self._sizes[place] * (size if kind.scale is Scale.SHARE else 1)
        changed *= {Support.VALUES: 1, Support.WHOLE_ROWS: self._width / 2, Support.NOTHING: math.inf}[kind.support]
        size *= kind.weight_if_fixed if forecast.usual_error[i] < _FIXED else 1
        strength = min(surprise, size / limits.size, changed / FEWEST_VALUES)
        alone = limits.alone or size > kind.wholesale
        alone = alone or self._habits.is_cut_short(metric, rose=bool(rose))
        if not (alone or is_past):
            alone = self._habits.shows_a_placeholder(metric, size) or self._habits.has_crossed_zero(metric)
        if weight is Weight.WEAK:
            strength, alone = min(strength, _WARNING_ONLY), False
        z = abs(span.error(value)) / max(span.usual_error, 1e-12)
        gross = seen >= kind.gross and kind.scale.back(record.max()) < seen / 3
        if not rose or kind.tally is not Tally.ROWS:  # a new table may well grow
            nearest = min(max(value, record.min()), record.max())
            apart = abs(seen - kind.scale.back(nearest)) if kind.scale is Scale.SHARE else abs(value - nearest)
            gross |= alone and strength >= 1 and surprise >= _GROSS and apart >= kind.implausible and self._knows_a_week
        return Sign(metric, seen, low, high, z, surprise, strength, alone, int(forecast.observations[i]), given, gross)

    def _range(self, metric: Metric, i: int, unit: float, observations: int) -> _Range:
        forecast = self._forecast
        low, high = float(forecast.low[i]), float(forecast.high[i])
        if KINDS[metric.kind].tally is Tally.VALUES:
            growth = math.log(self._sizes[self._places[i]] / forecast.usual_size[i])
            low, high = low + min(growth, 0), high + max(growth, 0)
        past = forecast.usual_error[i], forecast.top_fall[i], forecast.top_rise[i]
        return _Range(low, high, *self._widened(metric, i, unit, observations, *past))

    def _widened(
        self, metric: Metric, i: int, unit: float, observations: int, usual: float, fall: float, rise: float
    ) -> tuple[float, float, float]:
        """Widens past errors for the noise of few rows, for a short record, and for a new unit."""
        kind, size = KINDS[metric.kind], self._sizes[self._places[i]]
        thinned = 1 if kind.tally is Tally.ROWS else math.sqrt(max(self._forecast.usual_size[i] / size, 1))
        if kind.tally:
            size = kind.scale.back(self._forecast.expected[i])
        noise = kind.noise * unit / (1 if kind.scale is Scale.COUNT else math.sqrt(size))
        short = float(shortness(observations))
        scale = self._habits.rescaling(metric.columns[0]) if kind.scale is Scale.VALUE else 1
        return math.hypot(usual * thinned * scale, noise), fall * short * scale, rise * short * scale

    def _tied(self, metric: Metric, i: int, unit: float, observations: int) -> tuple[str, _Range] | None:
        """Returns another column that has risen and fallen with this one, and the range to expect given its move."""
        forecast = self._forecast
        others = np.flatnonzero(self._reader.kind_numbers[self._places] == self._reader.kind_numbers[self._places[i]])
        others, own = others[others != i], np.nan_to_num(forecast.errors[:, i])
        theirs = np.nan_to_num(forecast.errors[:, others])
        shared, lengths = (own[:, None] * theirs).sum(axis=0), np.sqrt((theirs * theirs).sum(axis=0))
        ties = np.abs(shared) / lengths.clip(min=1e-12) / max(math.sqrt((own * own).sum()), 1e-12)
        if not len(others) or ties[best := ties.argmax()] <= _TIED:
            return None
        slope, place = shared[best] / lengths[best] ** 2, self._places[others[best]]
        move = slope * (self._values[place] - forecast.expected[others[best]])
        left = (forecast.errors[:, i] - slope * theirs[:, best])[:, None]
        usual, (rise, fall) = quantile(np.abs(left), 0.8)[0] / NORMAL_80TH_PERCENTILE, top_errors(left)
        top = max(rise[0], fall[0])
        centre = forecast.expected[i] + move
        low, high = centre, centre
        if forecast.low[i] != forecast.high[i] or forecast.low[i] != forecast.expected[i]:
            low, high = min(centre, forecast.low[i]), max(centre, forecast.high[i])
        widths = self._widened(metric, i, unit, observations, usual, top, top)
        return self._reader.metrics[place].columns[0], _Range(float(low), float(high), *widths)

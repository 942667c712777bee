"""Tells from its history what a column is. An id, a label and a measurement move for different reasons."""

import math
from datetime import datetime
from enum import Enum, auto
from functools import lru_cache

import numpy as np

from wap.core.profile.calendar import is_month_edge
from wap.core.profile.forecasters import Method
from wap.core.profile.metrics import KINDS, Metric, Scale
from wap.core.profile.model import ColumnProfile
from wap.core.profile.readings import MetricReader
from wap.core.profile.relations import FIT_ROWS, is_strong
from wap.core.profile.segments import CONTRASTS
from wap.core.profile.sketch import Sketch, hash_texts
from wap.core.profile.vectors import Vector, quantile
from wap.core.profile.walk import Stretch

_CONSTANT = 0.999  # of the values are the commonest
# The usual share of the commonest value past which a metric jumps or stands still, whatever the rows do.
_BLIND_PAST = {
    **dict.fromkeys(("p10", "p50", "p90"), 0.1),
    **dict.fromkeys(("centre", "spread", "correlation", "order", "fit", "step"), 0.5),
    **dict.fromkeys(("morning", "daytime", "ceiling", "floor", "longest"), 0.3),
    **dict.fromkeys(("absent", "mix"), _CONSTANT),
}
_RISING_STEPS, _RISING_SHARE = 10, 0.8  # a counter has left the partition before behind in most of the last steps
_RESCALED = 3  # times its usual spread; past this a column is in a new unit
_WILD_LAG, _MONTH = 400, 32  # days
_HOUR = 1 / 24  # of a day
_EVENT_SPREAD = 4 * _HOUR  # from the 10th to the 90th percentile; the times that a job stamps lie closer together
_FAR_OUT = 8  # spreads past the usual extreme
_CHANCE_FIT = 0.07  # with the noise of its rows on top, the best of a shuffled column's fits
_FINEST = 1e-7  # of a typical value
_BEYOND, _MOST_RESTLESS = 4, 2.8  # times the largest past move of a segment, and at most times its limit
_TINY = 1e-9
_PILE = 2  # values at an extreme; one stray value is no placeholder


class Weight(Enum):
    NONE = auto()
    WEAK = auto()  # it warns at most
    FULL = auto()
    STRONG = auto()  # no real change looks like this


def least_units(reader: MetricReader, levels: Vector) -> Vector:
    """Returns the least that `Habits.unit` can be, from the usual values by partition and metric."""
    units = np.ones_like(levels)
    units[:, reader.scales[Scale.DAYS]] = 2 * _HOUR
    units[:, reader.scales[Scale.VALUE]] = np.nan_to_num(np.exp(levels[:, reader.spreads]), nan=_TINY)
    return units


class Habits:
    def __init__(self, stretch: Stretch, position: int) -> None:
        self._reader, self._baseline, self._position = stretch.reader, stretch.baseline, position
        self._moment, self._own = stretch.baseline.moments[position], stretch.pasts[position]
        self._level = stretch.guesses[Method.LONG_MEDIAN, stretch.positions.searchsorted(position)]
        self._restless: dict[str, float] = {}

    def weight(self, metric: Metric, value: float, expected: float) -> Weight:
        """Returns how much a metric that is off its forecast counts in the verdict. Values are on its scale."""
        kind = metric.kind
        if any(self._usual_share("commonest", name) > _BLIND_PAST.get(kind, math.inf) for name in metric.columns):
            return Weight.NONE
        if len(metric.columns) != 1:
            return Weight.FULL if not metric.columns or self._weakens(metric, value, expected) else Weight.NONE
        (name,) = metric.columns
        column = self._own.profile.columns[name]
        if self._is_usual_for(name, kind, value, expected):
            return Weight.NONE
        if self._usual_share("commonest", name) > _CONSTANT and column.stats.get("distinct") == 1:
            return self._on_a_label(metric, value, expected)
        if kind == "fit" and self._has_come_loose(name, column):
            return Weight.STRONG
        at_edge = self._moment and is_month_edge(self._moment)
        return Weight.WEAK if kind == "true" and at_edge and column.stats["true"] in (0, 1) else Weight.FULL

    def unit(self, metric: Metric, expected: float) -> float:
        """Returns what a change in the metric is measured in. For a level, that is the column's usual spread."""
        scale, column = KINDS[metric.kind].scale, next(iter(metric.columns), "")
        if scale is Scale.DAYS:  # never so small that a change of the clocks would count
            return min(max(spread / 4, 2 * _HOUR), 0.5) if (spread := self._event_spread(column)) else 0.5
        if metric.kind in CONTRASTS:
            return self._restlessness(metric.kind)
        if scale is not Scale.VALUE:
            return 1
        spreads = self._record("spread", column)
        if not math.isfinite(level := self._usual("spread", column)):
            return max(abs(expected) / 4, _TINY)
        latest = spreads[-1] if self.rescaling(column) > 1 else level
        return math.exp(max(level, quantile(spreads[:, None], 0.8)[0], latest))

    def rescaling(self, column: str) -> float:
        """Returns how many times larger the column's errors are now than those on record, if its unit has changed."""
        spreads = self._record("spread", column)
        growth = math.exp(spreads[-1] - quantile(spreads[:, None], 0.5)[0]) if len(spreads) else 1
        return growth if growth > _RESCALED else 1

    def shows_a_placeholder(self, metric: Metric, size: float) -> bool:
        """Tells whether several rows share one value that is far out, or the only negative in a positive column."""
        if (stat := {"min": "floor", "negatives": "floor", "max": "ceiling"}.get(metric.kind)) is None:
            return False
        column = self._own.profile.columns[metric.columns[0]]
        share = column.stats.get(stat, 0)
        is_lone = metric.kind == "negatives" and share == column.stats["negatives"]
        is_far = not self._record("negatives", *metric.columns).any() if is_lone else size > _FAR_OUT
        return is_far and share * column.sampled > _PILE - 0.5 and share >= 0.03

    def has_crossed_zero(self, metric: Metric) -> bool:
        """Tells whether a column that was never negative has gone as far below zero as it usually lies above.

        A level that drifts across zero, as at the first frost, stays near it.
        """
        if metric.kind != "negatives" or self._record("negatives", *metric.columns).any():
            return False
        lowest = self._own.profile.columns[metric.columns[0]].stats.get("min", 0)
        return lowest < 0 and math.log(-lowest) > self._usual("magnitude", *metric.columns)

    def is_cut_short(self, metric: Metric, *, rose: bool) -> bool:
        """Tells whether the times of the partition's own events start late or end early.

        One stray row can widen their span, but it takes many lost ones to narrow it.
        """
        if metric.kind != ("lag_min" if rose else "lag_max"):
            return False
        return self._usual("lag_p10", *metric.columns) > -1 and self._usual("lag_p90", *metric.columns) < _MONTH

    def _restlessness(self, kind: str) -> float:
        """Returns how many times larger a segment's move must be, given those that any column has had."""
        if kind not in self._restless and (limits := KINDS[kind].rise):
            records = self._baseline.record(self._position, np.flatnonzero(self._reader.kinds == kind))
            largest = np.fmax.reduce(records, axis=None, initial=0)
            self._restless[kind] = min(max(_BEYOND * largest / limits.size, 1), _MOST_RESTLESS)
        return self._restless[kind]

    def _has_come_loose(self, name: str, column: ColumnProfile) -> bool:
        """Tells whether a column that has always gone with others now does so no more than by chance."""
        chance = _CHANCE_FIT + 1 / math.sqrt(min(column.sampled, FIT_ROWS))
        lowest = Scale.SHARE.back(self._record("fit", name).min(initial=math.inf))
        return column.stats.get("fit", 1) < min(chance, lowest) and self._usual_share("fit", name) > 3 * chance

    def _event_spread(self, name: str) -> float:
        """Returns the usual spread of a time that tells when things happened, in days. For other times it is 0."""
        early, late = self._usual("lag_p10", name), self._usual("lag_p90", name)
        return late - early if late - early >= _EVENT_SPREAD or 0 <= early <= late <= _HOUR else 0

    def _weakens(self, metric: Metric, value: float, expected: float) -> bool:
        """Tells whether a strong relation has weakened, which is the only change in one that is a sign."""
        back, middle = KINDS[metric.kind].scale.back, 0.5 if metric.kind == "order" else 0
        usual, lately = back(expected), [back(each) for each in self._record(metric.kind, *metric.columns)[-5:]]
        was_strong = is_strong(metric.kind, np.array([usual, *lately]))
        return bool(was_strong[0] and was_strong[1:].any() and (back(value) - usual) * (usual - middle) < 0)

    def _is_usual_for(self, name: str, kind: str, value: float, expected: float) -> bool:
        if kind == "frozen":  # a snapshot that changes little may well not change
            return bool(self._record(kind, name).max() > 0 or self._usual_share("stale") > 0.5)
        if kind in ("span", "gap"):
            return not self._event_spread(name)
        if kind in ("floor", "ceiling"):  # the column's natural bound, or its commonest value, which is now its last
            end, pick = ("min", np.min) if kind == "floor" else ("max", np.max)
            bound = pick(self._record(end, name), initial=math.inf if kind == "floor" else -math.inf)
            is_common = Scale.SHARE.back(value) < 1.5 * self._usual_share("commonest", name)
            return is_common or self._own.profile.columns[name].stats.get(end) == bound
        if kind == "outside":
            return bool(self._record(kind, name).max() > 0)
        if kind == "step":  # digits this far down matter to nobody
            return max(value, expected) < self._usual("magnitude", name) + math.log(_FINEST)
        if kind == "copies":  # only a column that was unique is a key
            return bool(np.sum(self._record(kind, name) == 0) < 0.8 * len(self._record("distinct", name)))
        if kind == "length":  # a number in it has gained a digit
            return self._usual_share("digits", name) > 0.9 and 0 < math.exp(value) - math.exp(expected) < 1.01
        if (KINDS[kind].scale is Scale.VALUE or kind == "spread") and self._is_counter(name):
            # Its level follows all the rows so far, held ones too. It must only not go back.
            return kind == "spread" or value >= self._record(kind, name)[-1]
        return False

    def _is_counter(self, name: str) -> bool:
        lowest, centres = (self._record(kind, name)[-_RISING_STEPS - 1 :] for kind in ("min", "centre"))
        return len(lowest) == len(centres) > 2 and bool(np.mean(lowest[1:] > centres[:-1]) >= _RISING_SHARE)

    def _on_a_label(self, metric: Metric, value: float, expected: float) -> Weight:
        """Weighs a change in a column with one value a partition, such as a version, which changes all at once."""
        kind, column = metric.kind, self._own.profile.columns[metric.columns[0]]
        if kind in ("nulls", "lone_nulls"):
            return Weight.FULL
        if kind in ("spellings", "max") or (self._moment and _is_part_of_date(column, self._moment)):
            return Weight.NONE
        if KINDS[kind].scale is Scale.DAYS:  # a job may run at any time, but not before its partition has begun
            lags = self._record(kind, *metric.columns)
            is_cut = value == 0 and bool((lags % 1).all())  # to its date, where it has had a time of day
            is_too_soon = lags.min() > 0 and (value < 0 or is_cut)
            return Weight.FULL if is_too_soon or abs(value - expected) >= _WILD_LAG else Weight.WEAK
        return Weight.WEAK if kind in ("unseen", "min") else Weight.FULL

    def _usual(self, kind: str, *columns: str) -> float:
        place = self._reader.places.get((kind, columns))
        return math.nan if place is None else float(self._level[place])

    def _usual_share(self, kind: str, *columns: str) -> float:
        return Scale.SHARE.back(self._usual(kind, *columns))

    def _record(self, kind: str, *columns: str) -> Vector:
        place = self._reader.places.get((kind, columns))
        values = np.empty(0) if place is None else self._baseline.record(self._position, place)
        return values[np.isfinite(values)]


def _is_part_of_date(column: ColumnProfile, moment: datetime) -> bool:
    numbers, texts = _parts(moment)
    if "min" in column.stats:
        return column.stats["min"] in numbers
    return bool(column.values and texts.find(column.values.hashes)[1].all())


@lru_cache(maxsize=16)
def _parts(at: datetime) -> tuple[set[int], Sketch]:
    quarter = (at.month + 2) // 3
    numbers = {at.year, quarter, at.month, at.isocalendar().week, at.day, at.timetuple().tm_yday}
    texts = {*map(str, numbers), *at.strftime(f"%B %b %A %a %m %Y-%m Q{quarter} %Y-Q{quarter}").split()}
    spelt = {change(text).encode() for text in texts for change in (str, str.lower, str.upper)}
    return numbers, Sketch.of(hash_texts(list(spelt)))

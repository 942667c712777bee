"""The methods that forecast a metric from its earlier values. Each is worked out for many partitions at once."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from enum import IntEnum

import numpy as np

from wap.core.profile.calendar import Frequency
from wap.core.profile.vectors import Places, Vector, medians

LATELY = 3  # partitions that show a level to have moved
SHORT, LONG, CYCLES, TREND = 5, 30, 4, 8  # partitions, or turns of a cycle, that each median takes
NONE = -1  # stands for no position


class Method(IntEnum):
    """A method's position among the guesses. The methods of each cycle follow these."""

    LAST = 0
    SHORT_MEDIAN = 1
    LONG_MEDIAN = 2
    TREND = 3
    LAST_AND_SHORT = 4


class CyclicMethod(IntEnum):
    SAME_PHASE = 0
    MOVED_WITH_LEVEL = 1
    BLENDED = 2

    def of(self, cycle: int) -> int:
        return len(Method) + cycle * len(CyclicMethod) + self


class Forecasters:
    """The times of a series' partitions, from which each method knows the values that it guesses by."""

    def __init__(self, freq: Frequency) -> None:
        self._freq = freq
        self.moments: list[datetime | None] = []
        self.spans: list[float] = []  # in seconds since the partition before
        self.alike: list[list[list[int]]] = []  # by partition and cycle, the last CYCLES positions in the same phase
        self._in_phase: list[dict[object, list[int]]] = [defaultdict(lambda: [NONE] * CYCLES) for _ in freq.cycles]

    def extend(self, moments: Sequence[datetime | None]) -> None:
        for position, moment in enumerate(moments, len(self.moments)):
            same = self._same_phase(moment)
            self.alike.append([positions[-CYCLES:] for positions in same])
            self.spans.append(self._span(moment, position))
            self.moments.append(moment)
            for positions in same:
                positions.append(position)

    def truncate(self, length: int) -> None:
        for moment in self.moments[length:]:
            for positions in self._same_phase(moment):
                positions.pop()
        del self.moments[length:], self.spans[length:], self.alike[length:]

    def guesses(self, values: Vector, places: Places, first: int, end: int, last_at: datetime | None = None) -> Vector:
        """Returns the guesses of some metrics, by method, partition and metric, from position `first` up to `end`.

        Each guess rests only on the `values` before it. With `last_at`, the last partition is taken to have that time.
        """
        start = first - LATELY
        early, count = start - max(self._freq.look_back, LONG), end - start
        rows = np.full((end - early + 1, len(places)), np.nan)  # the last stays NaN, for the position NONE
        rows[max(-early, 0) : -1] = values[max(early, 0) : end].take(places, axis=1)
        alike, spans = self._times(start, end, last_at)

        def before(length: int) -> Vector:
            return _windows(rows[-count - 1 - length : -2], length)

        guesses = np.empty((len(Method) + len(CyclicMethod) * len(self._freq.cycles), count, len(places)))
        last, short, long = rows[-count - 2 : -2], medians(before(SHORT)), medians(before(LONG))
        stretches = spans[TREND - 1 :] / _windows(spans[:-1], TREND - 1).clip(min=1)
        drift = medians(_windows(np.diff(rows[-count - 1 - TREND : -2], axis=0), TREND - 1) * stretches[:, :, None])
        drift[: max(3 - start, 0)] = 0  # two values are no trend
        guesses[: len(Method)] = last, short, long, last + drift, (last + short) / 2
        for cycle, same in enumerate(alike):
            is_near = (same != NONE) & (same >= np.arange(start, end) - self._freq.look_back)
            seasonal = np.where(is_near[-1, :, None], medians(rows[np.where(is_near, same - early, NONE)]), short)
            missed = rows[-count - 1 : -2] - np.where(np.isnan(seasonal), long, seasonal)[:-1]
            moved = medians(_windows(missed, LATELY))
            moved[: max(2 - first, 0)] = 0  # nothing has been missed yet
            guesses[CyclicMethod.SAME_PHASE.of(cycle)] = seasonal
            guesses[CyclicMethod.MOVED_WITH_LEVEL.of(cycle), LATELY:] = seasonal[LATELY:] + moved
            guesses[CyclicMethod.BLENDED.of(cycle)] = (seasonal + short + long) / 3
        guesses = guesses[:, LATELY:]
        np.copyto(guesses, long[LATELY:], where=np.isnan(guesses))
        return guesses

    def _times(self, start: int, end: int, last_at: datetime | None) -> tuple[Places, Vector]:
        """Returns the positions in phase by cycle, turn and partition, and the spans from a trend before `start` on."""
        alike = [[[NONE] * CYCLES] * len(self._freq.cycles)] * max(-start, 0) + self.alike[max(start, 0) : end]
        spans = [1.0] * max(TREND - 1 - start, 0) + self.spans[max(start - TREND + 1, 0) : end]
        if last_at:
            alike[-1] = [same[: bisect_left(same, end - 1)][-CYCLES:] for same in self._same_phase(last_at)]
            spans[-1] = self._span(last_at, end - 1)
        return np.array(alike).transpose(1, 2, 0), np.array(spans)

    def _same_phase(self, moment: datetime | None) -> list[list[int]]:
        return [each[moment and phase(moment)] for each, phase in zip(self._in_phase, self._freq.cycles, strict=True)]

    def _span(self, moment: datetime | None, position: int) -> float:
        earlier = self.moments[position - 1] if position else None
        return (moment - earlier).total_seconds() if moment and earlier else 1


def _windows(rows: Vector, length: int) -> Vector:
    """Returns each run of `length` rows, down the first axis."""
    return rows.take(np.arange(length)[:, None] + np.arange(len(rows) - length + 1), axis=0)

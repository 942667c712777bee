"""The methods that forecast a metric from its earlier values. Each is worked out for many partitions at once."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from enum import IntEnum
from itertools import pairwise

import numpy as np

from wap.core.profile.calendar import Frequency
from wap.core.profile.vectors import Places, Vector, medians

LATELY = 3  # partitions that show a level to have moved
SHORT, LONG, CYCLES, TREND = 5, 30, 4, 8  # partitions, or turns of a cycle, that each median takes
_NONE = -1  # the position of a row of NaN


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
    """A series' values, and what each method would have guessed from them."""

    def __init__(self, freq: Frequency, metrics: int) -> None:
        self._freq = freq
        self.methods = len(Method) + len(CyclicMethod) * len(freq.cycles)
        self.moments: list[datetime | None] = []
        self._rows = np.full((1, metrics), np.nan)  # with room to grow, so the last is always NaN
        self._in_phase: list[dict[object, list[int]]] = [defaultdict(list) for _ in freq.cycles]

    @property
    def values(self) -> Vector:
        """The values, by partition and metric."""
        return self._rows[: len(self.moments)]

    def extend(self, moments: Sequence[datetime | None], values: Vector) -> None:
        start, end = len(self.moments), len(self.moments) + len(moments)
        if end >= len(self._rows):
            self._rows = np.vstack([self.values, np.full((len(moments) + start + 1, values.shape[1]), np.nan)])
        self._rows[start:end] = values
        self.moments += moments
        for position, moment in enumerate(moments, start):
            for positions, phase in zip(self._in_phase, self._freq.phases(moment), strict=True):
                positions[phase].append(position)

    def guesses(self, first: int, moments: Sequence[datetime | None], errors: Vector) -> Vector:
        """Returns guesses by partition, method and metric, from `first` on. `errors` are the LATELY before that."""
        positions = np.arange(first, first + len(moments))
        guesses = np.empty((len(moments), self.methods, self._rows.shape[1]))
        last, short = self._rows[positions - 1], medians(self._rows[_before(positions, SHORT)])
        long = medians(self._rows[_before(positions, LONG)])
        guesses[:, Method.LAST], guesses[:, Method.SHORT_MEDIAN], guesses[:, Method.LONG_MEDIAN] = last, short, long
        guesses[:, Method.TREND] = last + self._drift(positions, moments)
        guesses[:, Method.LAST_AND_SHORT] = (last + short) / 2
        for cycle, phases in enumerate(zip(*map(self._freq.phases, moments), strict=True)):
            alike = np.array([self._alike(cycle, phase, at) for at, phase in enumerate(phases, first)]).T
            seasonal = np.where(alike[-1, :, None] == _NONE, short, medians(self._rows[alike]))
            missed = self._rows[positions[:-1]] - np.where(np.isnan(seasonal), long, seasonal)[:-1]
            moved = _lately(np.vstack([errors[:, CyclicMethod.SAME_PHASE.of(cycle)], missed]), len(moments))
            guesses[:, CyclicMethod.SAME_PHASE.of(cycle)] = seasonal
            guesses[:, CyclicMethod.MOVED_WITH_LEVEL.of(cycle)] = seasonal + moved
            guesses[:, CyclicMethod.BLENDED.of(cycle)] = (seasonal + short + long) / 3
        np.copyto(guesses, long[:, None], where=np.isnan(guesses))
        return guesses

    def _alike(self, cycle: int, phase: object, position: int) -> list[int]:
        """Returns the last CYCLES positions in the same phase."""
        every = self._in_phase[cycle].get(phase, [])
        end = bisect_left(every, position)
        found = [each for each in every[max(end - CYCLES, 0) : end] if each >= position - self._freq.look_back]
        return [_NONE] * (CYCLES - len(found)) + found

    def _drift(self, positions: Places, moments: Sequence[datetime | None]) -> Vector:
        """Returns how far the recent trend carries each metric by each moment, gaps included."""
        start = max(int(positions[0]) - TREND, 0)
        times = pairwise([*self.moments[start : positions[0]], *moments])
        spans = np.array([(later - earlier).total_seconds() if earlier and later else 1 for earlier, later in times])
        steps = np.diff(self._rows[start : positions[-1]], axis=0, append=self._rows[_NONE:])  # the last is NaN
        taken = _before(positions - 1 - start, TREND - 1)
        stretches = spans[positions - 1 - start] / spans[taken].clip(min=1)
        return np.where(positions[:, None] < 3, 0, medians(steps[taken] * stretches[:, :, None]))


def _before(positions: Places, count: int) -> Places:
    """Returns the `count` positions before each one, down the first axis."""
    return np.asarray(np.maximum(positions + np.arange(-count, 0)[:, None], _NONE))


def _lately(errors: Vector, count: int) -> Vector:
    """Returns the median of the errors just before each of the last `count` partitions. The last has no error yet."""
    ends = np.arange(len(errors) + 1 - count, len(errors) + 1)
    padded = np.vstack([errors, np.full(errors.shape[1], np.nan)])
    return np.where(ends[:, None] == 0, 0, medians(padded[_before(ends, LATELY)]))

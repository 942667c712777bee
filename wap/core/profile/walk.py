"""Walks a series in time order, many partitions at a time.

Each partition's history has the earlier ones that passed. Nearly all do, so a stretch of them is read and forecast as
if they had. If one has not, the walk goes on from there without it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from wap.core.model.timeline import place
from wap.core.profile.baseline import Baseline, depth
from wap.core.profile.calendar import Frequency, frequency_at
from wap.core.profile.history import MEMORY, Past
from wap.core.profile.readings import MetricReader
from wap.core.profile.vectors import Places, Vector

FIRST_GROSS = 3  # partitions of history that a forecast needs
_LONGEST = 96  # partitions in a stretch; more would save little, and waste more when one is held
_CELLS = 50_000  # metrics in all of a stretch's partitions, which bounds the memory that a wide table takes


@dataclass
class Step:
    moment: datetime | None
    own: Past | None  # what is compared with the history
    normal: Past | None  # what later partitions have in theirs


@dataclass(frozen=True)
class Stretch:
    """Steps that have a partition to compare, each by its position in the baseline.

    Take them in order, and stop after any whose `normal` is not its `own`, as the rest have that in their history.
    """

    reader: MetricReader
    baseline: Baseline
    pasts: Sequence[Past]  # by position
    steps: dict[int, Step]

    @cached_property
    def positions(self) -> Places:
        """Those with enough history for a forecast."""
        return np.array([position for position in self.steps if position >= FIRST_GROSS], np.intp)

    @cached_property
    def guesses(self) -> Vector:
        """By method, item of `positions` and metric."""
        return self.baseline.guesses(self.positions)


def walk(steps: Sequence[Step], reader: MetricReader, *, local: bool = False) -> Iterator[Stretch]:
    """Yields the stretches in turn. The caller may change the `normal` of a step before it takes the next."""
    left, pasts, moments = list(steps), list[Past](), list[datetime | None]()
    baseline, length = None, (longest := min(_LONGEST, _CELLS // len(reader.metrics)))
    while ahead := _ahead(left, pasts, moments, length):
        freq, numbers = ahead
        if baseline is None or baseline.freq is not freq:
            baseline = Baseline(freq, reader.lasting, local=local)
        start, end = len(baseline.moments), max(numbers) + 1
        early, starts = max(start - MEMORY, 0), [place(past.key).moment for past in pasts[start:end]]  # not local
        values, sizes = reader.read(pasts[early:end], starts, max(start, min(numbers) - depth(freq)) - early)
        reader.blank_muted(values, pasts[start:end])
        baseline.extend(moments[start:end], values, sizes)
        taken = {position: left[numbers[position]] for position in baseline.follow_clocks(list(numbers))}
        yield Stretch(reader, baseline, pasts, taken)

        last = next((position for position, step in taken.items() if step.normal is not step.own), max(taken))
        step, left = taken[last], left[numbers[last] + 1 :]
        if step.normal is not step.own:
            left.insert(0, Step(step.moment, None, step.normal))
        kept = last + (step.normal is step.own)
        baseline.truncate(kept)
        del pasts[kept:], moments[kept:]
        length = min(4 * (kept - min(taken)), longest)


def _ahead(
    steps: Sequence[Step], pasts: list[Past], moments: list[datetime | None], length: int
) -> tuple[Frequency, dict[int, int]] | None:
    """Adds the next stretch to `pasts` and `moments`. Returns its frequency, and each position's number in `steps`."""
    freq, numbers, first = None, dict[int, int](), 0
    for number, step in enumerate(steps):
        if step.own:
            own = frequency_at(step.moment, moments[-MEMORY:])
            if freq is None:
                freq, first = own, len(pasts)
            elif own is not freq or len(pasts) - first >= length:
                break
            numbers[len(pasts)] = number
        if past := step.own or step.normal:
            pasts.append(past)
            moments.append(step.moment)
        if step.own and step.normal is not step.own:
            break
    return (freq, numbers) if freq else None

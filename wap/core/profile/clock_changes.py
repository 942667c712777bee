"""Tells from a series' values whether it has followed a change of the clocks, where no zone is stated."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from wap.core.profile.clocks import UNCHANGED, Change, Clock, clock_changes
from wap.core.profile.vectors import Flags, Vector, quantile

_DAY, _WEEK = timedelta(days=1), timedelta(weeks=1)
_STEEP = 6  # times a metric's usual difference from the day before; an hour that it moves so far in tells the time
_FEWEST = 2  # such hours; one odd value in the past speaks once for each clock


@dataclass(frozen=True)
class Reckoning:
    clock: Clock = UNCHANGED  # with the changes that the series has followed
    open: tuple[Change, ...] = ()  # recent ones that it has neither followed nor ignored yet


class ClockWatcher:
    """Compares the week after each of the world's changes with the time before it, by the old clock and the new."""

    def __init__(self) -> None:
        self._verdicts: dict[object, float] = {}

    def reckon(self, moments: Sequence[datetime], values: Vector, lasting: Flags, now: datetime) -> Reckoning:
        """Reckons from these partitions alone, so that one batch and many runs come to the same clock."""
        clock, open_ = UNCHANGED, []
        for change in clock_changes(moments[0], now):
            first, end = (bisect_left(moments, change.at + weeks * _WEEK) for weeks in (-1, 1))
            span = clock.changes[-1:], change, moments[first] if first < end else None, end - first
            if span not in self._verdicts:
                self._verdicts[span] = _evidence(change, clock, moments[first:end], values[first:end, lasting])
            if self._verdicts[span] > 0:
                clock = replace(clock, changes=(*clock.changes, change))
            elif not self._verdicts[span] and now < change.at + _WEEK:
                open_.append(change)
        return Reckoning(clock, tuple(open_))


def _evidence(change: Change, clock: Clock, moments: Sequence[datetime], values: Vector) -> float:
    """Returns a number that is positive if the series has followed the change, and negative if it has not."""
    before = {clock.local(at): position for position, at in enumerate(moments) if at < change.at}
    compared, moved = [], 0
    for position, at in enumerate(moments):
        if at >= change.at:
            local = clock.local(at)
            lags = (_WEEK, ((at - change.at) // _DAY + 1) * _DAY)  # a young series has only the last day before
            pairs = [(before.get(local - lag), before.get(local + change.by - lag)) for lag in lags]
            compared += [(position, old, new) for old, new in pairs if old is not None and new is not None][:1]
            moved += any(new is not None for _, new in pairs) - any(old is not None for old, _ in pairs)
    days = [(position, before[at - _DAY]) for at, position in before.items() if at - _DAY in before]
    if not compared or not days:
        return 0 if compared else moved  # partitions that are hours apart have themselves moved, or stayed
    noise = quantile(np.abs(np.subtract(*values[np.array(days).T])), 0.5)
    own, old, new = values[np.array(compared).T]
    votes = np.where(np.abs(old - new) > _STEEP * noise, np.sign(np.abs(own - old) - np.abs(own - new)), 0)
    net, cast = np.nansum(votes, axis=0), np.nansum(np.abs(votes), axis=0)
    return float(net[np.abs(net) >= np.maximum(_FEWEST, cast / 2)].sum())

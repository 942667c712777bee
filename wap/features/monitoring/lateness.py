"""Works out what a table's schedule should have brought by now, and has not."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import islice, pairwise, takewhile

from wap.core.contract.schedule import Schedule
from wap.core.model.incident import MissingData
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.timeline import is_instant, key_at, place
from wap.core.profile.cadence import Cadence
from wap.core.profile.clocks import UNCHANGED

_MOST_RUNS = 1000  # after a long pause in watching; six weeks of an hourly job
_STEADY = 3  # periods in a row that a region must have come in, to be expected in the next
_USUAL_RUNS = 5  # that it takes to tell when a job usually publishes
_SLACK_SPENT = 0.25  # more than jitter, and it leaves time to act
_NONE, _INSTANT, _CLOCK_CHANGE = timedelta(), timedelta(microseconds=1), timedelta(hours=1)


@dataclass(frozen=True)
class Timetable:
    """A table's scheduled runs and their deadlines."""

    schedule: Schedule
    deadline: timedelta  # after each run's time
    table_zone: str | None = None

    @property
    def zone(self) -> str | None:
        """The zone of the table's partitions: its own, or else the one that its schedule states."""
        return self.table_zone or (self.schedule.timezone if self.schedule.timezone != "UTC" else None)

    def last_deadline(self, now: datetime) -> datetime:
        return next(self._runs_due(now)) + self.deadline

    def next_deadline(self, now: datetime) -> datetime:
        return next(self.schedule.runs(now - self.deadline)) + self.deadline

    def is_behind(self, published: Sequence[datetime], now: datetime) -> bool:
        """Tells whether the next run is later than all of these were, by a good part of the slack that they left."""
        delays = [at - next(self.schedule.runs(at, backwards=True)) for at in published]
        if len(in_time := [delay for delay in delays if delay <= self.deadline]) < _USUAL_RUNS:
            return False
        elapsed = now - (self.next_deadline(now) - self.deadline)
        return elapsed > max(in_time) + (self.deadline - max(in_time)) * _SLACK_SPENT

    def late(
        self, arrived: Mapping[PartitionKey, datetime], watched: datetime | None, now: datetime
    ) -> list[MissingData]:
        """Returns the data that has missed a deadline since `watched`."""
        # A first look covers only the last deadline, so that the past is not held against a table.
        runs = takewhile(lambda pair: pair[0] + self.deadline > (watched or now), pairwise(self._runs_due(now)))
        due = list(islice(runs, _MOST_RUNS)) if watched else [next(pairwise(self._runs_due(now)))]
        cadence, by_moment = Cadence.of(arrived, zone=self.zone), defaultdict(list)
        for key in arrived:
            if at := place(key).moment:
                by_moment[at].append(key)
        moments, late = sorted(by_moment), []
        slack = _NONE
        if cadence and due:
            cadence, slack = _in_step_with_runs(cadence, by_moment, due[0][0] - due[0][1])
        for run, previous in reversed(due):
            first, end = (self._period_start(cadence, at) for at in (previous, run)) if cadence else (now, now)
            if first < end:
                keys = _missing(by_moment, moments, first, end, first + slack)
                late += [MissingData(key, run + self.deadline, (first, end)) for key in keys]
            elif run == due[0][0] and all(at < run - (run - previous) / 2 for at in arrived.values()):
                late.append(MissingData(PartitionKey(), run + self.deadline))  # rows count for the run nearest to them
        return late

    def due_until(self, cadence: Cadence, now: datetime) -> datetime:
        """Returns the start of the first partition that is not yet due."""
        return self._period_start(cadence, next(self._runs_due(now)))

    def freshness(self, arrived: Mapping[PartitionKey, datetime], cadence: Cadence | None) -> tuple[datetime, datetime]:
        """Returns the moment that the newest rows stand for, and the deadline at which they turn stale."""
        last = max(arrived.values())
        before, after = next(self.schedule.runs(last, backwards=True)), self.schedule.runs(last - _INSTANT)
        following = next(after)
        by_arrival = last, (following if last - before < following - last else next(after)) + self.deadline
        if cadence is None or not (moments := [at for key in arrived if (at := place(key).moment)]):
            return by_arrival
        newest = cadence.number(max(moments))
        if self._period_start(cadence, before) == self._period_start(cadence, following):
            return by_arrival  # the job runs several times in a period
        starts = (cadence.start(newest + n) for n in (1, self.schedule.brings, self.schedule.brings + 1))
        as_of, ready, next_ready = map(cadence.instant, starts)
        runs = self.schedule.runs(ready - _INSTANT)
        next(runs)  # which brought them
        return min(as_of, last), next(run for run in runs if run >= next_ready) + self.deadline

    def _runs_due(self, now: datetime) -> Iterator[datetime]:
        """Yields the runs whose deadlines have passed, the latest first."""
        return self.schedule.runs(now - self.deadline, backwards=True)

    def _period_start(self, cadence: Cadence, run: datetime) -> datetime:
        """Returns the start of the first partition that a run does not bring."""
        return cadence.start(cadence.number(cadence.spelt(run)) + 1 - self.schedule.brings)


def _in_step_with_runs(
    cadence: Cadence, by_moment: Mapping[datetime, list[PartitionKey]], gap: timedelta
) -> tuple[Cadence, timedelta]:
    """Returns the cadence, widened to a day or a week where the runs are, and how early each period starts."""
    # The partitions alone show no step where they are few.
    last = max(by_moment)
    for step in (timedelta(weeks=1), timedelta(days=1)):
        offsets = ((at - last + _CLOCK_CHANGE) % step for at in by_moment)
        is_finer = isinstance(cadence.step, timedelta) and cadence.step < step
        if is_finer and abs(gap - step) <= _CLOCK_CHANGE and all(offset <= 2 * _CLOCK_CHANGE for offset in offsets):
            slack = _CLOCK_CHANGE * is_instant(by_moment[last][0])
            return replace(cadence, anchor=last - slack, step=step, clock=UNCHANGED), slack
    return cadence, _NONE


def _missing(
    by_moment: Mapping[datetime, list[PartitionKey]],
    moments: list[datetime],
    first: datetime,
    end: datetime,
    named: datetime,
) -> list[PartitionKey]:
    """Returns the partitions that are expected from `first` up to `end` and have not come, with `named` as time."""
    start, stop = bisect_left(moments, first), bisect_left(moments, end)
    come = {place(key).series for at in moments[start:stop] for key in by_moment[at]}
    before = [by_moment[at] for at in moments[max(start - _STEADY, 0) : start] or moments[:1]]
    steady = set.intersection(*({place(key).series for key in keys} for keys in before))
    missing = [key_at(key, named) for key in before[-1] if place(key).series in steady - come]
    if missing or come:
        return in_order(missing)
    like = key_at(before[-1][0], named)
    return [PartitionKey(tuple(part for part in like.parts if part not in place(like).series.parts))]

"""What a table's schedule should have brought by now, and has not."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise, takewhile
from typing import Any, Self
from zoneinfo import ZoneInfo

from wap.batch.partition import PartitionKey, in_order
from wap.contract.schedule import Schedule
from wap.profile.cadence import Cadence
from wap.profile.timeline import key_at, place
from wap.verdict.incident import Cause

_RUNS_RECALLED = 1000  # after a long pause in watching; six weeks of an hourly job
_STEADY = 3  # periods in a row that a region must have come in, to be expected in the next
_INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True)
class Awaited:
    key: PartitionKey  # empty where anything new would do
    due: datetime
    period: tuple[datetime, datetime] | None = None  # any partition from the first moment up to the second would do

    @property
    def cause(self) -> Cause:
        what = f"{self.key} was" if self.key.parts else "new rows were"
        return Cause("late", None, f"{what} due by {self.due:%Y-%m-%d %H:%M}Z, and nothing has been published")

    def is_met_by(self, key: PartitionKey) -> bool:
        if self.period is None:
            return True
        at, own = place(key), place(self.key).series
        return bool(at.moment and self.period[0] <= at.moment < self.period[1]) and set(own.parts) <= set(key.parts)

    def repeats(self, other: Self) -> bool:
        return (self.key, self.period) == (other.key, other.period)

    def to_json(self) -> dict[str, Any]:
        return {"due": self.due.isoformat(), "period": self.period and [at.isoformat() for at in self.period]}

    @classmethod
    def from_json(cls, key: PartitionKey, fields: Mapping[str, Any]) -> Self:
        ends = [datetime.fromisoformat(at) for at in fields["period"] or ()]
        return cls(key, datetime.fromisoformat(fields["due"]), (ends[0], ends[1]) if ends else None)


@dataclass(frozen=True)
class Timetable:
    schedule: Schedule
    deadline: timedelta  # after each run's time

    def last_deadline(self, now: datetime) -> datetime:
        return next(self._runs_due(now)) + self.deadline

    def late(self, arrived: Mapping[PartitionKey, datetime], watched: datetime | None, now: datetime) -> list[Awaited]:
        """For the deadlines since `watched`. With none, for the last alone: the past is not held against a table."""
        runs = takewhile(lambda pair: pair[0] + self.deadline > (watched or now), pairwise(self._runs_due(now)))
        due = list(islice(runs, _RUNS_RECALLED)) if watched else [next(pairwise(self._runs_due(now)))]
        cadence, by_moment = Cadence.of(arrived), defaultdict(list)
        for key in arrived:
            if at := place(key).moment:
                by_moment[at].append(key)
        moments, late = sorted(by_moment), []
        for run, previous in reversed(due):
            first, end = (self._period_start(cadence, at) for at in (previous, run)) if cadence else (now, now)
            if first < end:
                keys = _missing(by_moment, moments, first, end)
                late += [Awaited(key, run + self.deadline, (first, end)) for key in keys]
            elif run == due[0][0] and all(at < run - (run - previous) / 2 for at in arrived.values()):
                late.append(Awaited(PartitionKey(), run + self.deadline))  # rows count for the run nearest to them
        return late

    def due_until(self, cadence: Cadence, now: datetime) -> datetime:
        """Partitions from this moment on are not yet due."""
        return self._period_start(cadence, next(self._runs_due(now)))

    def freshness(self, arrived: Mapping[PartitionKey, datetime], cadence: Cadence | None) -> tuple[datetime, datetime]:
        """The moment that the newest rows stand for, and the deadline at which they turn stale."""
        last = max(arrived.values())
        before, after = next(self.schedule.runs(last, backwards=True)), self.schedule.runs(last - _INSTANT)
        following = next(after)
        by_arrival = last, (following if last - before < following - last else next(after)) + self.deadline
        if cadence is None or not (moments := [at for key in arrived if (at := place(key).moment)]):
            return by_arrival
        newest = cadence.number(max(moments))
        if self._period_start(cadence, before) == self._period_start(cadence, following):
            return by_arrival  # the job runs several times in a period
        lead = self.schedule.brings == "current"
        zone = ZoneInfo(self.schedule.timezone) if cadence.is_by_date else UTC
        as_of, next_ready = (cadence.start(newest + n - lead).replace(tzinfo=zone).astimezone(UTC) for n in (1, 2))
        runs = self.schedule.runs(as_of - _INSTANT)
        next(runs)  # which brought them
        return min(as_of, last), next(run for run in runs if run >= next_ready) + self.deadline

    def _runs_due(self, now: datetime) -> Iterator[datetime]:
        """Those whose deadlines have passed, the last first."""
        return self.schedule.runs(now - self.deadline, backwards=True)

    def _period_start(self, cadence: Cadence, run: datetime) -> datetime:
        """Of the first partition that a run does not bring. Dates are the schedule's own, and times are in UTC."""
        clock = run.astimezone(ZoneInfo(self.schedule.timezone)) if cadence.is_by_date else run
        return cadence.start(cadence.number(clock.replace(tzinfo=None)) + (self.schedule.brings == "current"))


def _missing(
    by_moment: Mapping[datetime, list[PartitionKey]], moments: list[datetime], first: datetime, end: datetime
) -> list[PartitionKey]:
    start, stop = bisect_left(moments, first), bisect_left(moments, end)
    come = {place(key).series for at in moments[start:stop] for key in by_moment[at]}
    before = [by_moment[at] for at in moments[max(start - _STEADY, 0) : start] or moments[:1]]
    steady = set.intersection(*({place(key).series for key in keys} for keys in before))
    missing = [key_at(key, first) for key in before[-1] if place(key).series in steady - come]
    if missing or come:
        return in_order(missing)
    like = key_at(before[-1][0], first)
    return [PartitionKey(tuple(part for part in like.parts if part not in place(like).series.parts))]

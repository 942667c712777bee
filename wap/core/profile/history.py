"""Chooses the earlier partitions that a verdict rests on."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import Self

from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import place
from wap.core.profile.baseline import depth
from wap.core.profile.calendar import DAILY, Frequency, frequency_at, precedents
from wap.core.profile.clocks import Clock
from wap.core.profile.model import Profile
from wap.core.profile.trace import Trace

MEMORY = 35  # partitions whose values count as seen


@dataclass(frozen=True)
class Past:
    """One partition as history has it."""

    key: PartitionKey
    trace: Trace
    fetch_profile: Callable[[], Profile]  # a verdict needs only the trace, and a finding the last profile
    muted: Collection[str | None] = ()  # columns that got through on a mute, and so are not normal; None for the rows

    @classmethod
    def of(cls, key: PartitionKey, profile: Profile, muted: Collection[str | None] = ()) -> Self:
        return cls(key, Trace.of(profile), lambda: profile, muted)

    @cached_property
    def profile(self) -> Profile:
        return self.fetch_profile()


def _reach(freq: Frequency) -> int:
    """Returns how many earlier partitions to read, with room for holidays, which are published but not learnt."""
    return round((depth(freq) + MEMORY) * 1.15)


UNTIMED_REACH = _reach(DAILY)  # publications of a partition that tells no time


def moments_by_series(keys: Collection[PartitionKey]) -> dict[PartitionKey, list[datetime]]:
    """Returns the sorted times of each series. A series with no time in its keys has none."""
    found: dict[PartitionKey, list[datetime]] = {}
    for at in map(place, keys):
        found.setdefault(at.series, []).extend([at.moment] if at.moment else [])
    return {series: sorted(moments) for series, moments in found.items()}


def look_back(judged: Sequence[datetime], published: Collection[datetime], clock: Clock) -> tuple[int, set[datetime]]:
    """Returns how many partitions before the first of `judged` can affect them, and which earlier days also can.

    `published` needs only the last MEMORY before them, and those among them.
    """
    before = sorted(moment for moment in published if moment < judged[0])
    nearby = sorted({*before[-MEMORY:], *(m for m in published if judged[0] <= m <= judged[-1]), *judged})
    # Every frequency that some stretch of the series may turn out to have.
    freqs = {frequency_at(later, [earlier]) for earlier, later in pairwise(nearby)} if before else set()
    found = (precedent for freq in freqs for moment in judged for precedent in precedents(clock.local(moment), freq))
    days = {clock.utc(day) for precedent in found for day in (precedent.moment, *precedent.ordinary)}
    return max(map(_reach, freqs), default=0), {day for day in days if day < judged[0]}


def history_needed(
    published: Sequence[PartitionKey], judged: Collection[PartitionKey], zone: str | None = None
) -> list[int]:
    """Returns the positions of the publications, given oldest first, that can affect these partitions' verdicts."""
    spans = moments_by_series(judged)
    timed: dict[PartitionKey, dict[datetime, int]] = defaultdict(dict)
    untimed: dict[PartitionKey, list[int]] = defaultdict(list)
    for index, at in enumerate(map(place, published)):
        if at.series in spans and at.moment:
            timed[at.series][at.moment] = index
        elif at.series in spans:
            untimed[at.series].append(index)
    needed = {index for indexes in untimed.values() for index in indexes[-UNTIMED_REACH:]}
    for series, indexes in timed.items():
        if moments := spans[series]:
            count, days = look_back(moments, indexes, Clock.of(published[max(indexes.values())], zone))
            days.update(sorted((moment for moment in indexes if moment < moments[0]), reverse=True)[:count])
            needed |= {index for at, index in indexes.items() if at in days or moments[0] <= at <= moments[-1]}
    return sorted(needed)

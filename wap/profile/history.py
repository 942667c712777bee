"""Which earlier partitions a verdict rests on."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from wap.batch.partition import PartitionKey
from wap.profile.baseline import depth
from wap.profile.calendar import DAILY, Cadence, cadence_at, precedents
from wap.profile.model import Profile
from wap.profile.novelty import MEMORY
from wap.profile.timeline import place


@dataclass(frozen=True)
class Past:
    key: PartitionKey
    profile: Profile
    muted: Collection[str | None] = ()  # columns that got through on a mute, and so are not normal; None for the rows


def _reach(cadence: Cadence) -> int:
    """With room for holidays, which are published but not learnt."""
    return round((depth(cadence) + MEMORY) * 1.15)


def history_needed(published: Sequence[PartitionKey], judged: Collection[PartitionKey]) -> list[int]:
    """Which of the publications, given oldest first, can bear on these partitions."""
    spans: dict[PartitionKey, list[datetime | None]] = defaultdict(list)
    for at in map(place, judged):
        spans[at.series].append(at.moment)
    timed: dict[PartitionKey, dict[datetime, int]] = defaultdict(dict)
    untimed: dict[PartitionKey, list[int]] = defaultdict(list)
    for index, at in enumerate(map(place, published)):
        if at.series in spans and at.moment:
            timed[at.series][at.moment] = index
        elif at.series in spans:
            untimed[at.series].append(index)
    needed = {index for indexes in untimed.values() for index in indexes[-_reach(DAILY) :]}
    for series, indexes in timed.items():
        if moments := sorted(moment for moment in spans[series] if moment):
            before = sorted(moment for moment in indexes if moment < moments[0])
            wanted = [moment for moment in indexes if moments[0] <= moment <= moments[-1]]
            nearby = sorted({*before[-MEMORY:], *wanted, *moments})
            cadences = {cadence_at(later, [earlier]) for earlier, later in pairwise(nearby)} if before else set()
            for cadence in cadences:  # any that a stretch of it may be found to have
                found = (precedent for moment in moments for precedent in precedents(moment, cadence))
                wanted += [*before[-_reach(cadence) :], *(day for p in found for day in (p.moment, *p.ordinary))]
            needed |= {indexes[moment] for moment in wanted if moment in indexes}
    return sorted(needed)

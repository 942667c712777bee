"""Which earlier partitions a verdict rests on."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from wap.batch.partition import PartitionKey
from wap.profile.baseline import depth
from wap.profile.calendar import cadence_of, precedents
from wap.profile.model import Profile
from wap.profile.novelty import MEMORY
from wap.profile.timeline import place


@dataclass(frozen=True)
class Past:
    key: PartitionKey
    profile: Profile
    muted: Collection[str | None] = ()  # columns that got through on a mute, and so are not normal; None for the rows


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
    needed = {index for indexes in untimed.values() for index in indexes[-depth(cadence_of(())) - MEMORY :]}
    for series, indexes in timed.items():
        if moments := [moment for moment in spans[series] if moment]:
            first, last = min(moments), max(moments)
            before = sorted(moment for moment in indexes if moment < first)
            cadence = cadence_of([*before[-MEMORY:], *moments])
            wanted = [*before[-depth(cadence) - MEMORY :], *(moment for moment in indexes if first <= moment <= last)]
            if before:
                found = (precedent for moment in moments for precedent in precedents(moment, cadence))
                wanted += [day for precedent in found for day in (precedent.moment, *precedent.ordinary)]
            needed |= {indexes[moment] for moment in wanted if moment in indexes}
    return sorted(needed)

"""Decides which batches gc must keep."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile

from wap.core.model.batch import Batch, Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import follow, shares
from wap.core.model.publication import PartitionVersion

GRACE = timedelta(days=1)  # what a call may still be working on stays this long, whatever the retention


@dataclass(frozen=True)
class Retention:
    now: datetime
    window: timedelta

    @property
    def abandoned_before(self) -> datetime:
        return self.now - max(self.window, GRACE)

    def expired(
        self, batches: Collection[Batch], versions: Collection[PartitionVersion], awaited: Collection[str]
    ) -> list[Batch]:
        """Returns the batches that gc may remove. `awaited` have open incidents or unfinished publications."""
        cutoff = self.now - self.window
        needed = {*awaited, *_batches_in_use(versions, cutoff)}
        # A held merge must yield to those sent after it, so it needs their keys.
        merges = [batch.position for batch in batches if batch.id in awaited and batch.mode is Mode.MERGE]
        needed |= {batch.id for batch in batches if merges and batch.mode.adds and batch.position > min(merges)}
        needed |= {batch.repairs for batch in batches if batch.repairs and batch.id in needed}  # for a rollback
        published = {(entry.batch, entry.position_then) for entry in versions}
        return [
            batch
            for batch in batches
            if batch.id not in needed
            and batch.sent_at <= (cutoff if (batch.id, batch.position) in published else self.abandoned_before)
        ]


def _batches_in_use(versions: Iterable[PartitionVersion], cutoff: datetime) -> Iterator[str]:
    """Yields the batches that make up each partition now, or did so at any time since the cutoff."""
    live: dict[PartitionKey, list[PartitionVersion]] = defaultdict(list)
    seen: set[tuple[str, PartitionKey]] = set()

    def batches_of(key: PartitionKey) -> Iterator[str]:
        if not live[key] or (live[key][-1].publication, key) in seen:
            return
        # What an earlier version needed has been yielded, and a later one needs no more of those before it.
        unseen = takewhile(lambda entry: (entry.publication, key) not in seen, reversed(live[key]))
        yield from (share.entry.batch for share in shares(unseen))
        seen.add((live[key][-1].publication, key))

    for entry in versions:
        if entry.at > cutoff:
            yield from batches_of(entry.key)
        follow(live[entry.key], entry)
    for key in live:
        yield from batches_of(key)

"""Which batches gc must keep."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from wap.core.model.batch import Batch, Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import follow
from wap.core.model.publication import Edition

GRACE = timedelta(days=1)  # what a call may still be working on stays this long, whatever the retention


@dataclass(frozen=True)
class Retention:
    now: datetime
    window: timedelta

    @property
    def abandoned_before(self) -> datetime:
        return self.now - max(self.window, GRACE)

    def expired(
        self, batches: Collection[Batch], editions: Collection[Edition], awaited: Collection[str]
    ) -> list[Batch]:
        """`awaited` are those behind open incidents and unfinished publications."""
        cutoff = self.now - self.window
        needed = {*awaited, *_behind_partitions(editions, cutoff)}
        # A held merge must yield to those sent after it, so it needs their keys.
        merges = [batch.position for batch in batches if batch.id in awaited and batch.mode is Mode.MERGE]
        needed |= {batch.id for batch in batches if merges and batch.mode.adds and batch.position > min(merges)}
        needed |= {batch.repairs for batch in batches if batch.repairs and batch.id in needed}  # for a rollback
        published = {(edition.batch, edition.position_then) for edition in editions}
        return [
            batch
            for batch in batches
            if batch.id not in needed
            and batch.sent_at <= (cutoff if (batch.id, batch.position) in published else self.abandoned_before)
        ]


def _behind_partitions(editions: Iterable[Edition], cutoff: datetime) -> Iterator[str]:
    """The batches that make up each partition as it is, and as it has been since the cutoff."""
    standing: dict[PartitionKey, list[Edition]] = defaultdict(list)
    seen: set[tuple[str, PartitionKey]] = set()

    def making_up(key: PartitionKey) -> Iterator[str]:
        for edition in reversed(standing[key]):
            if (edition.publication, key) in seen:
                return
            seen.add((edition.publication, key))
            yield edition.batch
            if edition.mode in (Mode.REPLACE, Mode.MERGE):
                return

    for edition in editions:
        if edition.at > cutoff:
            yield from making_up(edition.key)
        follow(standing[edition.key], edition)
    for key in standing:
        yield from making_up(key)

"""What a rollback brings a partition back to."""

from collections.abc import Container
from dataclasses import dataclass

from wap.core.errors import UsageError
from wap.core.model.batch import Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import Lineage
from wap.core.model.publication import Change, Edition


@dataclass(frozen=True)
class Undoing:
    remaining: Lineage
    before: Edition | None = None  # the rows that this edition found come back, with no signal

    @property
    def restored(self) -> Edition | None:
        """The edition that gets its signal back."""
        return None if self.before else self.remaining.last

    def change(self, rows: int) -> Change:
        last = self.remaining.last
        complete = last is None or last.change.complete
        return Change(rows, complete, self.before is not None, last.publication if last else None)


def undoing(lineage: Lineage, batch: str | None, stale: Container[PartitionKey] = ()) -> Undoing | None:
    """None where there is nothing to do. Without a batch it goes back one step, however often it is asked."""
    editions, rollback = list(lineage.editions), lineage.rollback
    if not editions or (rollback and rollback.change.unvouched and batch is None):
        return None
    intact = lineage.signal is not None or editions[-1].key in stale  # a stale partition's rows are as published
    if batch is None and not intact and editions[-1].signalled:
        return Undoing(lineage)
    if batch is None and rollback and intact:
        return None
    while len(editions) > 1 and editions[-1].mode is Mode.RECHECK and not editions[-1].change.unvouched:
        editions.pop()  # it only marked the partition as complete
    last = first = editions.pop()
    if batch not in (None, last.batch):
        if any(edition.batch == batch for edition in lineage.since_replacement):
            raise UsageError(
                f"Batch {last.batch} has since added to {last.key}, and was audited with the rows of {batch}. "
                f"Roll it back first, with --batch {last.batch}"
            )
        return None
    while editions and (editions[-1].batch, editions[-1].mode) == (last.batch, last.mode):
        first = editions.pop()
    while editions and not editions[-1].signalled and first.mode is Mode.REPLACE:
        first = editions.pop()  # it landed without its group, so it is nothing to go back to
    if not editions and first.mode in (Mode.ADOPT, Mode.RECHECK):
        raise UsageError(f"{last.key} has had no publication: its rows were in the table before wap. Send other rows.")
    # Going further back would lose rows that were never wap's to remove.
    shared = first.mode in (Mode.APPEND, Mode.MERGE) or not editions
    return Undoing(Lineage(tuple(editions)), first if first.change.unvouched and shared else None)

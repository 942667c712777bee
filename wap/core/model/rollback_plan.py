"""Decides what a rollback brings a partition back to."""

from collections.abc import Container
from dataclasses import dataclass

from wap.core.errors import UsageError
from wap.core.model.batch import Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import Change, PartitionVersion


@dataclass(frozen=True)
class RollbackPlan:
    remaining: PartitionHistory
    before: PartitionVersion | None = None  # the rows that this version found come back, with no signal

    @property
    def restored(self) -> PartitionVersion | None:
        """The version that gets its signal back."""
        return None if self.before else self.remaining.last

    def change(self, rows: int) -> Change:
        last = self.remaining.last
        complete = last is None or last.change.complete
        return Change(rows, complete, self.before is not None, last.publication if last else None)


def plan_rollback(
    history: PartitionHistory, batch: str | None, stale: Container[PartitionKey] = ()
) -> RollbackPlan | None:
    """Plans a rollback, or returns None if there is nothing to do. With no batch, it never goes back a second step."""
    versions, rollback = list(history.versions), history.rollback
    if not versions or (rollback and rollback.change.unvouched and batch is None):
        return None
    intact = history.signal is not None or versions[-1].key in stale  # a stale partition's rows are as published
    if batch is None and not intact and versions[-1].signalled:
        return RollbackPlan(history)
    if batch is None and rollback and intact:
        return None
    while len(versions) > 1 and versions[-1].mode is Mode.RECHECK and not versions[-1].change.unvouched:
        versions.pop()  # it only marked the partition as complete
    last = first = versions.pop()
    if batch not in (None, last.batch):
        if any(entry.batch == batch for entry in history.since_replacement):
            raise UsageError(
                f"Batch {last.batch} has since added to {last.key}, and was audited with the rows of {batch}. "
                f"Roll it back first, with --batch {last.batch}"
            )
        return None
    while versions and (versions[-1].batch, versions[-1].mode) == (last.batch, last.mode):
        first = versions.pop()
    while versions and not versions[-1].signalled and first.mode is Mode.REPLACE:
        first = versions.pop()  # it landed without its group, so it is nothing to go back to
    if not versions and first.mode in (Mode.ADOPT, Mode.RECHECK):
        raise UsageError(f"{last.key} has had no publication: its rows were in the table before wap. Send other rows.")
    # Going further back would lose rows that were never wap's to remove.
    shared = first.mode in (Mode.APPEND, Mode.MERGE) or not versions
    return RollbackPlan(PartitionHistory(tuple(versions)), first if first.change.unvouched and shared else None)

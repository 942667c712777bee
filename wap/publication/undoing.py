"""What a rollback brings a partition back to."""

from dataclasses import dataclass
from itertools import takewhile

from wap.batch.model import Mode
from wap.errors import UsageError
from wap.publication.lineage import Lineage
from wap.publication.model import Change, Edition


@dataclass(frozen=True)
class Undoing:
    undone: Edition | None  # None where only a change from outside is undone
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


def undoing(lineage: Lineage, batch: str | None) -> Undoing | None:
    """None where there is nothing to do. Without a batch it goes back one step, however often it is asked."""
    last, rollback = lineage.last, lineage.rollback
    if last is None or (rollback and rollback.change.unvouched and batch != last.batch):
        return None
    if batch is None and lineage.signal is None:
        return Undoing(None, lineage)
    if batch is None and rollback:
        return None
    if batch is not None and batch != last.batch:
        if any(edition.batch == batch for edition in lineage.since_replacement):
            raise UsageError(
                f"Batch {last.batch} has since added to {last.key}, and was audited with the rows of {batch}. "
                f"Roll it back first, with --batch {last.batch}"
            )
        return None
    undone = list(takewhile(lambda edition: edition.batch == last.batch, reversed(lineage.editions)))
    first, remaining = undone[-1], Lineage(lineage.editions[: -len(undone)])
    if not remaining.last and first.mode in (Mode.ADOPT, Mode.RECHECK):
        raise UsageError(f"{last.key} has had no publication: its rows were in the table before wap. Send other rows.")
    # Going further back would lose rows that were never wap's to remove.
    shared = first.mode in (Mode.APPEND, Mode.MERGE) or not remaining.last
    return Undoing(last, remaining, first if first.change.unvouched and shared else None)

"""Tells whether the rows that a job saw in a partition have been taken back since."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise

from wap.core.model.batch import Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import PartitionVersion


@dataclass(frozen=True)
class Withdrawal:
    """A signal that was withdrawn, as the ledger recorded it."""

    key: PartitionKey
    at: datetime
    reason: str | None
    stale: bool  # the rows were made from upstream rows that have been taken back
    in_passing: bool  # a publication changed the rows, and its version tells how


@dataclass(frozen=True)
class Loss:
    """When rows lost their signal or left the table, and what happened to them."""

    at: datetime
    what: str


@dataclass(frozen=True, eq=False)
class _Rows:
    """A partition's rows, as what one publication brought and the rows that it added them to."""

    brought: object
    beneath: "_Rows | None" = None

    def layers(self) -> Iterator[object]:
        rows: _Rows | None = self
        while rows:
            yield rows.brought
            rows = rows.beneath


@dataclass(frozen=True)
class Timeline:
    """All that has happened to one partition, oldest first."""

    history: Sequence[PartitionVersion]
    withdrawals: Sequence[Withdrawal]
    lost_rollbacks: Sequence[datetime] = ()  # which the ledger lacks, so they may have undone any earlier version

    def as_of(self, at: datetime, version: int | None = None) -> PartitionVersion | None:
        """Returns the version that a reader found at that time, if any. An emptied partition counts as a version."""
        earlier = (e for e in reversed(self.history) if e.at <= at and (version is None or (e.version or 0) <= version))
        found = next(earlier, None)
        is_gone = found and not found.change.rows and found.mode is Mode.ROLLBACK and not found.change.restores
        return None if is_gone else found

    def live_at(self, seen: PartitionVersion) -> Sequence[PartitionVersion]:
        """Returns the versions that were live when `seen` was the latest, without those of a dropped table."""
        history = self.history[: self.history.index(seen) + 1]
        versions = [(number, each.version) for number, each in enumerate(history) if each.version is not None]
        restarts = (number for (_, before), (number, version) in pairwise(versions) if version <= before)
        return PartitionHistory.of(history[max(restarts, default=0) :]).versions

    def loss_of(self, seen: PartitionVersion, since: datetime) -> Loss | None:
        """Returns how the rows of `seen` were lost, unless they are back. A correction or an append is no loss."""
        own, present, loss = self._rows[seen.publication].brought, True, None
        faults = [each for each in self.withdrawals if each.at > since and not (each.stale or each.in_passing)]
        later: list[PartitionVersion | Withdrawal] = [*self.history[self.history.index(seen) + 1 :], *faults]
        for step in sorted(later, key=lambda each: each.at):
            if isinstance(step, Withdrawal):
                if not loss and (present or any(seen.at < at <= step.at for at in self.lost_rollbacks)):
                    loss = Loss(step.at, f"lost its signal{f' ({step.reason})' if step.reason else ''}")
            elif (step.change.rows or not seen.change.rows) and own in self._rows[step.publication].layers():
                present, loss = True, None
            else:
                if present and step.mode is Mode.ROLLBACK:
                    loss = loss or Loss(step.at, f"was rolled back{_rollback_note(step.decided_by, step.reason)}")
                elif present and seen.change.rows and not step.change.rows:
                    loss = loss or Loss(step.at, f"was emptied by batch {step.batch}")
                present = False
        return loss

    @cached_property
    def _rows(self) -> dict[str, _Rows]:
        """The partition's rows after each publication."""
        found: dict[str, _Rows] = {}
        rows = None
        for entry in self.history:
            change, new = entry.change, _Rows(entry.publication)
            if entry.mode is Mode.REPLACE:  # the same batch can be published again, as in rolling forward
                rows = _Rows((entry.batch, change.rows))
            elif change.unvouched or entry.mode is Mode.ADOPT or rows is None:
                rows = new
            elif entry.mode is Mode.ROLLBACK:
                rows = found.get(change.restores or "", new)
            elif entry.mode is not Mode.RECHECK:
                rows = _Rows(entry.publication, rows)
            found[entry.publication] = rows
        return found


def _rollback_note(by: str | None, reason: str | None) -> str:
    """Says who made a rollback and why, as far as that is known."""
    return f" (rollback{f' by {by}' if by else ''}{f': {reason}' if reason else ''})"

"""Which batches a partition's rows came from, and so what a retry, a late batch or a rollback may do."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Self

from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Mode
from wap.core.model.publication import Edition, Signal


@dataclass(frozen=True)
class Lineage:
    """One partition's editions that have not been rolled back, oldest first."""

    editions: tuple[Edition, ...] = ()
    signal: Signal | None = None
    rollback: Edition | None = None  # if that was the last thing done
    history: Sequence[Edition] = ()  # with those that were rolled back

    @classmethod
    def of(cls, history: Sequence[Edition], signal: Signal | None = None) -> Self:
        standing: list[Edition] = []
        edition = None
        for edition in history:
            follow(standing, edition)
        return cls(tuple(standing), signal, edition if edition and edition.mode is Mode.ROLLBACK else None, history)

    @property
    def last(self) -> Edition | None:
        return self.editions[-1] if self.editions else None

    @property
    def latest_publication(self) -> str | None:
        return self.history[-1].publication if self.history else None

    @cached_property
    def since_replacement(self) -> list[Edition]:
        """Those that may have rows in the partition, newest first."""
        found = []
        for edition in reversed(self.editions):
            found.append(edition)
            if edition.mode is Mode.REPLACE:
                break
        return found

    def of_batch(self, batch: Batch) -> tuple[Edition | None, bool]:
        """The edition that brought its rows, and whether nothing outside wap has changed the partition since."""
        untouched = self.signal is not None
        for edition in self.since_replacement:
            if edition.identity == batch.identity:
                return edition, untouched
            untouched &= not edition.change.unvouched
        return None, False

    def may_hold(self, batch: Batch) -> bool:
        """Whether it was once published, and only the rows can tell if a change from outside has left them here."""
        was_in = any(edition.identity == batch.identity for edition in self.history)
        return was_in and self.has_unknown_rows and not self.of_batch(batch)[1]

    def has_undone(self, identities: Container[str]) -> bool:
        """Tells whether the last publication of any of these batches was rolled back."""
        last = next((each for each in reversed(self.history) if each.identity in identities), None)
        return last is not None and last not in self.editions

    def additions(self) -> Iterator[tuple[Edition, int]]:
        """Yields the editions whose rows are in the partition, newest first, with the rows that each added."""
        newest_first = self.since_replacement
        for edition, earlier in zip_longest(newest_first, newest_first[1:]):
            yield edition, edition.change.rows - (earlier.change.rows if earlier else 0)

    @property
    def has_unknown_rows(self) -> bool:
        """Whether rows may have come or gone by other means than the publications that the ledger has."""
        added_to = (edition for edition in self.since_replacement if edition.mode is not Mode.REPLACE)
        return self.signal is None or any(edition.change.unvouched for edition in added_to)

    def holding(self, batch: Batch) -> Edition | None:
        """For a batch that adds to a partition: the edition by which it has done all that it asks."""
        edition, untouched = self.of_batch(batch)
        if not (edition and untouched and self.signal):
            return None
        return None if batch.complete and not (self.signal.complete or edition.vacated) else edition

    def published(self, batch: Batch, audit: Audit | None) -> Edition | None:
        """The edition by which the rows that the audit judged are signalled."""
        if batch.mode.adds:
            return self.holding(batch)
        if not (self.signal and audit and self.editions):
            return None
        *later, own = self.since_replacement
        if own.mode.adds or (own.batch, own.change.rows) != (batch.id, audit.kept(own.key)):
            return None
        # A retry must not wipe out late rows. After a merge its rows are not all there, and sending it again is meant.
        sent_again = own.position != own.position_then
        if any(e.change.unvouched or (e.mode is Mode.MERGE and sent_again) for e in later):
            return None
        return own if later or own.terms == audit.terms or not own.quarantined else None

    def repair_of(self, batch: Batch) -> Edition | None:
        """The edition that has its rows as they were repaired. Sending the same rows again does not undo that."""
        edition, untouched = self.of_batch(batch)
        return edition if edition and untouched and edition.repairs and edition.batch != batch.id else None

    def newer_than(self, batch: Batch) -> Iterator[Edition]:
        """Of other batches, newest first."""
        others = (e for e in reversed(self.editions) if e.identity != batch.identity and e.mode is not Mode.RECHECK)
        return (edition for edition in others if edition.position > batch.position)

    def superseding(self, batch: Batch) -> Edition | None:
        """The newer batch that has replaced the partition, and so whatever this one would have done to it."""
        final = (Mode.REPLACE,) if batch.mode.adds else (Mode.REPLACE, Mode.ADOPT)
        newer = (edition for edition in self.newer_than(batch) if edition.mode in final)
        return None if batch.mode is Mode.RECHECK else next(newer, None)

    def overtaking(self, batch: Batch) -> Edition | None:
        """A newer batch whose added rows this one would wipe out."""
        return None if batch.mode.adds or self.superseding(batch) else next(self.newer_than(batch), None)

    def parts(self) -> list[Edition] | None:
        """The editions whose own files make up the last one's rows. None where some rows were never staged."""
        found = []
        for edition in reversed(self.editions):
            found.append(edition)
            if edition.mode in (Mode.REPLACE, Mode.MERGE):
                break
            if edition.mode is Mode.ADOPT or edition.change.unvouched:
                return None
        return found[::-1]


def follow(standing: list[Edition], edition: Edition) -> None:
    if edition.mode is not Mode.ROLLBACK:
        standing.append(edition)
        return
    while standing and standing[-1].publication != edition.change.restores:
        standing.pop()

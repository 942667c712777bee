"""Which batches a partition's rows came from, and so what a retry, a late batch or a rollback may do."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from wap.batch.model import Batch, Mode
from wap.publication.model import Edition, Signal
from wap.verdict.audit import Audit


@dataclass(frozen=True)
class Lineage:
    """One partition's editions that have not been rolled back, oldest first."""

    editions: tuple[Edition, ...] = ()
    signal: Signal | None = None
    rollback: Edition | None = None  # if that was the last thing done

    @classmethod
    def of(cls, history: Iterable[Edition], signal: Signal | None = None) -> Self:
        standing: list[Edition] = []
        edition = None
        for edition in history:
            follow(standing, edition)
        return cls(tuple(standing), signal, edition if edition and edition.mode is Mode.ROLLBACK else None)

    @property
    def last(self) -> Edition | None:
        return self.editions[-1] if self.editions else None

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

    def holding(self, batch: Batch) -> Edition | None:
        """For a batch that adds to a partition: the edition by which it has done all that it asks."""
        edition, untouched = self.of_batch(batch)
        if not (edition and untouched and self.signal) or (batch.complete and not self.signal.complete):
            return None
        sent_again = edition is not self.last and edition.position != edition.position_then
        return None if batch.mode is Mode.MERGE and sent_again else edition

    def published(self, batch: Batch, audit: Audit | None) -> Edition | None:
        """The edition by which the rows that the audit judged are signalled."""
        if batch.mode.adds:
            return self.holding(batch)
        last = self.last
        if not (self.signal and last and audit) or last.mode.adds:
            return None
        if (last.batch, last.change.rows) != (batch.id, audit.kept(last.key)):
            return None
        return last if last.terms == audit.terms or not last.quarantined else None

    def newer_than(self, batch: Batch) -> Iterator[Edition]:
        """Of other batches, newest first."""
        others = (e for e in reversed(self.editions) if e.identity != batch.identity and e.mode is not Mode.RECHECK)
        return (edition for edition in others if edition.position > batch.position)

    def superseding(self, batch: Batch) -> Edition | None:
        """An older batch never replaces a newer one, and adds nothing to a partition that a newer one replaced."""
        newer = (edition for edition in self.newer_than(batch) if not batch.mode.adds or edition.mode is Mode.REPLACE)
        return None if batch.mode is Mode.RECHECK else next(newer, None)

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

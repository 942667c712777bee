"""Tells which batches a partition's rows came from, and so what a retry, a late batch or a rollback may do."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple, Self

from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Mode
from wap.core.model.publication import PartitionVersion, Signal


class Share(NamedTuple):
    """A version's part in a partition: its files, but for those whose checksums later merges have taken out."""

    entry: PartitionVersion
    gone: Container[str | None]


@dataclass(frozen=True)
class PartitionHistory:
    """One partition's versions that have not been rolled back, oldest first."""

    versions: tuple[PartitionVersion, ...] = ()
    signal: Signal | None = None
    rollback: PartitionVersion | None = None  # if that was the last thing done
    all_versions: Sequence[PartitionVersion] = ()  # with those that were rolled back

    @classmethod
    def of(cls, all_versions: Sequence[PartitionVersion], signal: Signal | None = None) -> Self:
        live: list[PartitionVersion] = []
        entry = None
        for entry in all_versions:
            follow(live, entry)
        return cls(tuple(live), signal, entry if entry and entry.mode is Mode.ROLLBACK else None, all_versions)

    @property
    def last(self) -> PartitionVersion | None:
        return self.versions[-1] if self.versions else None

    @property
    def latest_publication(self) -> str | None:
        return self.all_versions[-1].publication if self.all_versions else None

    @cached_property
    def since_replacement(self) -> list[PartitionVersion]:
        """The versions that may still have rows in the partition, newest first."""
        found = []
        for entry in reversed(self.versions):
            found.append(entry)
            if entry.mode is Mode.REPLACE:
                break
        return found

    def of_batch(self, batch: Batch) -> tuple[PartitionVersion | None, bool]:
        """Returns the version that brought the batch's rows, and whether only wap has changed the partition since."""
        untouched = self.signal is not None
        for entry in self.since_replacement:
            if entry.identity == batch.identity:
                return entry, untouched
            untouched &= not entry.change.unvouched
        return None, False

    def may_hold(self, batch: Batch) -> bool:
        """Tells whether the batch was published, and a change from outside leaves it unclear if its rows are here."""
        was_in = any(entry.identity == batch.identity for entry in self.all_versions)
        return was_in and self.has_unknown_rows and not self.of_batch(batch)[1]

    def has_undone(self, identities: Container[str]) -> bool:
        """Tells whether the last publication of any of these batches was rolled back."""
        last = next((each for each in reversed(self.all_versions) if each.identity in identities), None)
        return last is not None and last not in self.versions

    def additions(self) -> Iterator[tuple[PartitionVersion, int]]:
        """Yields the versions whose rows are in the partition, newest first, with the rows that each added."""
        newest_first = self.since_replacement
        for entry, earlier in zip_longest(newest_first, newest_first[1:]):
            yield entry, entry.change.rows - (earlier.change.rows if earlier else 0)

    @property
    def has_unknown_rows(self) -> bool:
        """Whether rows may have come or gone by other means than the publications that the ledger has."""
        added_to = (entry for entry in self.since_replacement if entry.mode is not Mode.REPLACE)
        return self.signal is None or any(entry.change.unvouched for entry in added_to)

    def holding(self, batch: Batch) -> PartitionVersion | None:
        """Returns the version in which a batch that adds rows has already done all that it asks."""
        entry, untouched = self.of_batch(batch)
        if not (entry and untouched and self.signal):
            return None
        is_open = self.signal.is_listed and not (self.signal.complete or entry.vacated)
        return None if batch.complete and is_open else entry

    def published(self, batch: Batch, audit: Audit | None) -> PartitionVersion | None:
        """Returns the version under which the rows that the audit judged are signalled, if any."""
        if batch.mode.adds:
            return self.holding(batch)
        if not (self.signal and audit and self.versions):
            return None
        *later, own = self.since_replacement
        if own.mode.adds or (own.batch, own.change.rows) != (batch.id, audit.kept(own.key)):
            return None
        # A retry must not wipe out late rows. After a merge its rows are not all there, and sending it again is meant.
        sent_again = own.position != own.position_then
        if any(e.change.unvouched or (e.mode is Mode.MERGE and sent_again) for e in later):
            return None
        return own if later or own.terms == audit.terms or not own.quarantined else None

    def repair_of(self, batch: Batch) -> PartitionVersion | None:
        """Returns the version that has the batch's repaired rows. Sending the same rows again does not undo it."""
        entry, untouched = self.of_batch(batch)
        return entry if entry and untouched and entry.repairs and entry.batch != batch.id else None

    def newer_than(self, batch: Batch) -> Iterator[PartitionVersion]:
        """Yields the versions of the batches that were sent after this one, newest first."""
        others = (e for e in reversed(self.versions) if e.identity != batch.identity and e.mode is not Mode.RECHECK)
        return (entry for entry in others if entry.position > batch.position)

    def superseding(self, batch: Batch) -> PartitionVersion | None:
        """Returns the version of a newer batch that has replaced the partition, which makes this batch obsolete."""
        final = (Mode.REPLACE,) if batch.mode.adds else (Mode.REPLACE, Mode.ADOPT)
        newer = (entry for entry in self.newer_than(batch) if entry.mode in final)
        return None if batch.mode is Mode.RECHECK else next(newer, None)

    def overtaking(self, batch: Batch) -> PartitionVersion | None:
        """Returns the version of a newer batch whose added rows this batch would wipe out."""
        return None if batch.mode.adds or self.superseding(batch) else next(self.newer_than(batch), None)

    def parts(self) -> list[Share] | None:
        """Returns the versions whose files make up the partition's rows, or None if some rows were never staged."""
        for entry in reversed(self.versions):
            if entry.is_whole:
                break
            if entry.mode is Mode.ADOPT or entry.change.unvouched:
                return None
        return list(shares(reversed(self.versions)))[::-1]


def shares(newest_first: Iterable[PartitionVersion]) -> Iterator[Share]:
    """Yields the last version, and those before it that still have files in the partition."""
    gone: frozenset[str | None] = frozenset()
    for number, entry in enumerate(newest_first):
        if not (number and entry.added and entry.added <= gone):
            yield Share(entry, gone)
        if entry.is_whole:
            return
        gone = gone | (entry.dropped - {None}) if entry.dropped else gone


def follow(live: list[PartitionVersion], entry: PartitionVersion) -> None:
    """Updates the live versions with the next one: a rollback removes versions, and any other is added."""
    if entry.mode is not Mode.ROLLBACK:
        live.append(entry)
        return
    while live and live[-1].publication != entry.change.restores:
        live.pop()

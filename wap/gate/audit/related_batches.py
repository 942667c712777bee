"""Finds the earlier batches that were made from a batch's files, or from the same place."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from wap.adapters.ledger import Ledger
from wap.core.checks.resending import ledger_behind, merged_in_part
from wap.core.model.batch import ADOPTED, Batch, Mode, Part
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import Recovered
from wap.core.model.report import CheckResult


@dataclass(frozen=True)
class RelatedBatches:
    """The identities of a batch's relatives, by how they are related. Each is read from the ledger once, on use."""

    ledger: Ledger
    batch: Batch
    histories: Mapping[PartitionKey, PartitionHistory]  # of the partitions that the batch has yet to publish

    @cached_property
    def contained(self) -> set[str]:
        """The batches whose files it has all of."""
        return {identity for identity, parts in self._candidates.items() if parts <= self._parts}

    @cached_property
    def sharing(self) -> set[str]:
        """The batches that had one of its files, with the same bytes."""
        return {identity for identity, parts in self._candidates.items() if parts & self._parts}

    @cached_property
    def same_file(self) -> set[str]:
        """The batches that had a file of the same name as one of its own."""
        return {identity for identity, parts in self._candidates.items() if any(p.name in self._names for p in parts)}

    @cached_property
    def same_place(self) -> set[str]:
        """The batches that came from its folder or source table, in a state that is no longer known."""
        paths = set(self.batch.provenance.paths)
        places = paths if self.batch.provenance.version is not None else paths - self._names
        return {identity for identity, parts in self._candidates.items() if {p.name for p in parts} <= places}

    @cached_property
    def same_source(self) -> set[str]:
        """The batches that came from one of its files or from its place, whatever has changed there since."""
        found, provenance = self.same_file | self.same_place, self.batch.provenance
        if provenance.lost_files:  # they may have been overwritten, compacted or packed
            present = {entry.identity for history in self.histories.values() for entry in history.since_replacement}
            others = self.ledger.batches.with_identities(present)
            found |= {other.identity for other in others if other.provenance.paths == provenance.paths}
        return found

    @cached_property
    def recovered(self) -> list[Recovered]:
        """The publications that only the table's log knows, of the batch itself or of one that shares a file."""
        known = {self.batch.identity, *self.sharing}
        return [each for each in self.ledger.recovered.all() if each.identity in known or each.batch == self.batch.id]

    @cached_property
    def _parts(self) -> set[Part]:
        return set(self.ledger.parts.of(self.batch.identity))

    @cached_property
    def _names(self) -> set[str]:
        return {part.name for part in self._parts}

    @cached_property
    def _candidates(self) -> dict[str, set[Part]]:
        """The parts of each other batch that has one of its names or paths."""
        batch, paths = self.batch, set(self.batch.provenance.paths)
        # One file under an id of its own is a new write, whatever it holds.
        can_grow = batch.provenance.version is not None or len(self._parts) > 1 or self._names != paths
        if not self._parts or (batch.is_named and not can_grow):
            return {}
        found = self.ledger.parts.sharing(self._names | paths, ())
        return {identity: parts for identity, parts in found.items() if identity != batch.identity}


def remerged_results(related: RelatedBatches) -> dict[PartitionKey, CheckResult]:
    """Holds a merge of several files where one of them was merged before, and would undo a newer batch."""
    batch, found = related.batch, {}
    if batch.mode is not Mode.MERGE or not batch.provenance.paths or batch.provenance.version is not None:
        return {}
    earlier = related.sharing | related.same_place
    for key, history in related.histories.items() if earlier else ():
        first = min((each.position for each in history.versions if each.identity in earlier), default=batch.position)
        newer = (each for each in history.versions if first < each.position < batch.position and not each.vacated)
        for entry in (each for each in newer if each.identity not in earlier and each.mode is not Mode.RECHECK):
            found[key] = merged_in_part(entry.batch)
    return found


def behind_results(related: RelatedBatches) -> dict[PartitionKey, CheckResult]:
    """Holds a batch that may be older than a publication which only the table's log knows."""
    ledger, batch = related.ledger, related.batch
    if batch.mode is Mode.RECHECK or not (logged := ledger.recovered.all()):
        return {}
    since, written_at, later = batch.sent_at, batch.written_at or batch.sent_at, []
    if batch.mode is Mode.MERGE:
        since = min([written_at, *(each.written_at for each in related.recovered)])
        # One that only the log has is staged anew, and would pass for newer than those that the ledger has had since.
        known = ledger.batches.recent(None) if since < written_at else []
        later = [each.id for each in known if _came_between(each, since, written_at)]
    outranking = (Mode.REPLACE,) if batch.mode is Mode.APPEND else (Mode.REPLACE, Mode.APPEND, Mode.MERGE)
    later += [e.batch for e in logged if e.at > since and e.identity != batch.identity and e.mode in outranking]
    doubtful = (key for key, own in related.histories.items() if batch.mode is Mode.MERGE or own.has_unknown_rows)
    return dict.fromkeys(doubtful, ledger_behind(later[-1])) if later else {}


def _came_between(batch: Batch, first: datetime, last: datetime) -> bool:
    return batch.rows > 0 and batch.folder != ADOPTED and first < (batch.written_at or batch.sent_at) < last

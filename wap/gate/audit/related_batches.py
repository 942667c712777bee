"""The earlier batches that were made from a batch's files, or from the same place."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from wap.core.checks.resending import ledger_behind, merged_in_part
from wap.core.model.batch import ADOPTED, Batch, Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import Recovered
from wap.core.model.report import CheckResult
from wap.gate.context import TableContext


@dataclass(frozen=True)
class RelatedBatches:
    """Each set has identities of batches."""

    contained: frozenset[str]  # it has all of their parts
    same_place: frozenset[str]  # from its folder or Delta table, in a state that is no longer known
    changed: frozenset[str]  # they had its folder or one of its files, with other bytes
    same_file: frozenset[str]  # those of them that had one of its files
    sharing: frozenset[str]  # they had one of its files as it is
    recovered: Sequence[Recovered]  # of itself or of any of these

    @classmethod
    def of(cls, ctx: TableContext, batch: Batch, near: Collection[str] = ()) -> Self:
        """`near` are the identities that its partitions have."""
        parts, paths = set(ctx.ledger.parts.of(batch.identity)), set(batch.provenance.paths)
        names = {part.name for part in parts}
        # One file under an id of its own is a new write, whatever it holds.
        grows = batch.provenance.version is not None or len(parts) > 1 or names != paths
        related = ctx.ledger.parts.sharing(names | paths, ()) if parts and (grows or not batch.is_named) else {}
        related.pop(batch.identity, None)
        contained = frozenset(identity for identity, own in related.items() if own <= parts)
        places = paths if batch.provenance.version is not None else paths - names
        same_place = frozenset(identity for identity, own in related.items() if {p.name for p in own} <= places)
        changed = same_file = frozenset(
            identity for identity, own in related.items() if any(p.name in names for p in own)
        )
        if batch.provenance.lost_files:  # they may have been overwritten, compacted or packed
            others = ctx.ledger.batches.with_identities(near)
            changed |= {other.identity for other in others if other.provenance.paths == batch.provenance.paths}
        sharing = frozenset(identity for identity, own in related.items() if own & parts)
        known = {batch.identity, *sharing}
        logged = [each for each in ctx.ledger.recovered.all() if each.identity in known or each.batch == batch.id]
        return cls(contained, same_place, changed, same_file, sharing, logged)


def remerged_results(
    ctx: TableContext, batch: Batch, histories: Mapping[PartitionKey, PartitionHistory]
) -> dict[PartitionKey, CheckResult]:
    """Holds a merge of several files where one of them was merged before, and would undo a newer batch."""
    if batch.mode is not Mode.MERGE or not batch.provenance.paths or batch.provenance.version is not None:
        return {}
    kin, found = RelatedBatches.of(ctx, batch), {}
    earlier = kin.sharing | kin.same_place
    for key, history in histories.items() if earlier else ():
        first = min((each.position for each in history.versions if each.identity in earlier), default=batch.position)
        newer = (each for each in history.versions if first < each.position < batch.position and not each.vacated)
        for entry in (each for each in newer if each.identity not in earlier and each.mode is not Mode.RECHECK):
            found[key] = merged_in_part(entry.batch)
    return found


def behind_results(
    ctx: TableContext, batch: Batch, histories: Mapping[PartitionKey, PartitionHistory]
) -> dict[PartitionKey, CheckResult]:
    """Holds a batch that may be older than a publication which only the table's log knows."""
    if batch.mode is Mode.RECHECK or not (logged := ctx.ledger.recovered.all()):
        return {}
    since, written_at, later = batch.sent_at, batch.written_at or batch.sent_at, []
    if batch.mode is Mode.MERGE:
        since = min([written_at, *(each.written_at for each in RelatedBatches.of(ctx, batch).recovered)])
        # One that only the log has is staged anew, and would pass for newer than those that the ledger has had since.
        known = ctx.ledger.batches.recent(None) if since < written_at else []
        later = [each.id for each in known if _came_between(each, since, written_at)]
    outranking = (Mode.REPLACE,) if batch.mode is Mode.APPEND else (Mode.REPLACE, Mode.APPEND, Mode.MERGE)
    later += [e.batch for e in logged if e.at > since and e.identity != batch.identity and e.mode in outranking]
    doubtful = (key for key, history in histories.items() if batch.mode is Mode.MERGE or history.has_unknown_rows)
    return dict.fromkeys(doubtful, ledger_behind(later[-1])) if later else {}


def _came_between(batch: Batch, first: datetime, last: datetime) -> bool:
    return batch.rows > 0 and batch.folder != ADOPTED and first < (batch.written_at or batch.sent_at) < last

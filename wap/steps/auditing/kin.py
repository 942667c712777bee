"""The earlier batches that were made from a batch's files, or from the same place."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from wap.batch.model import Batch, Mode
from wap.batch.partition import PartitionKey
from wap.checks.resending import ledger_behind
from wap.publication import Edition, Recovered
from wap.publication.lineage import Lineage
from wap.steps.workspace import Workspace
from wap.verdict.report import CheckResult


@dataclass(frozen=True)
class Kin:
    """Each set has identities of batches."""

    contained: frozenset[str]  # it has all of their parts
    same_place: frozenset[str]  # from its folder or Delta table, in a state that is no longer known
    changed: frozenset[str]  # they had one of its files, with other bytes or among other files
    recovered: Sequence[Recovered]  # of itself or of any of these

    @classmethod
    def of(cls, workspace: Workspace, batch: Batch) -> Self:
        parts, paths = set(workspace.ledger.parts.of(batch.identity)), set(batch.provenance.paths)
        names = {part.name for part in parts}
        # One file under an id of its own is a new write, whatever it holds.
        grows = batch.provenance.version is not None or len(parts) > 1 or names != paths
        related = workspace.ledger.parts.sharing(names | paths, ()) if parts and (grows or not batch.is_named) else {}
        related.pop(batch.identity, None)
        contained = frozenset(identity for identity, own in related.items() if own <= parts)
        places = paths if batch.provenance.version is not None else paths - names
        same_place = frozenset(identity for identity, own in related.items() if {p.name for p in own} <= places)
        changed = frozenset(identity for identity, own in related.items() if any(p.name in names for p in own))
        known = {batch.identity, *(identity for identity, own in related.items() if own & parts)}
        logged = [each for each in workspace.ledger.recovered.all() if each.identity in known or each.batch == batch.id]
        return cls(contained, same_place, changed, logged)


def behind_results(
    workspace: Workspace, batch: Batch, lineages: Mapping[PartitionKey, Lineage], keys: Collection[PartitionKey]
) -> dict[PartitionKey, CheckResult]:
    """Holds a replacement or a merge that may be older than a publication which only the table's log knows."""
    if batch.mode not in (Mode.REPLACE, Mode.MERGE) or not (logged := workspace.ledger.recovered.all()):
        return {}
    since = batch.sent_at if batch.mode is Mode.REPLACE else batch.written_at or batch.sent_at
    if batch.mode is Mode.MERGE:
        since = min([since, *(each.at for each in Kin.of(workspace, batch).recovered)])
    newer = [each.batch for each in logged if each.at > since and each.identity != batch.identity and _has_rows(each)]
    found = {}
    for key in keys:
        # A merge that only the log has is staged anew, and so would also pass for newer than the ledger's own.
        between = (each for each in lineages[key].editions if since < each.at < (batch.written_at or since))
        if later := [*newer, *(each.batch for each in between if _has_rows(each))]:
            found[key] = ledger_behind(later[-1])
    return found


def _has_rows(publication: Recovered | Edition) -> bool:
    return publication.mode in (Mode.REPLACE, Mode.APPEND, Mode.MERGE)

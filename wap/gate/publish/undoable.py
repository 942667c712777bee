"""Decides what a rollback must take with it, and refuses one that would leave rows that nobody sent."""

from collections.abc import Callable, Collection, Mapping
from functools import cache

from wap.core.errors import UsageError
from wap.core.model.batch import Mode, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import Lineage
from wap.core.model.publication import Edition
from wap.core.model.undoing import Undoing
from wap.gate.audit.key_scope import looks_across, shared_keys
from wap.gate.context import Workspace
from wap.gate.state.sync import Standing, widened


def with_bundles(
    workspace: Workspace, standing: Standing, named: Collection[PartitionKey], undo: Callable[[Lineage], Undoing | None]
) -> tuple[Standing, dict[PartitionKey, frozenset[PartitionKey]]]:
    """Returns the partitions to roll back, each with all of those that must go back with it."""

    @cache
    def mates(publication: str, audit: str, bundle: str) -> list[PartitionKey]:
        partitions = workspace.ledger.audits.get(audit).partitions
        return [key for key in workspace.ledger.publications.get(publication).keys if partitions[key].bundle == bundle]

    @cache
    def undone(key: PartitionKey) -> list[Edition]:
        lineage = standing.lineage(key)
        step = undo(lineage)
        return list(lineage.editions[len(step.remaining.editions) :]) if step else []

    def gathered(key: PartitionKey) -> frozenset[PartitionKey] | tuple[Edition, PartitionKey]:
        """Returns all that goes back with a partition, or else an edition and its mate that cannot."""
        nonlocal standing
        members, waiting, seen = {key}, [key], set()
        while waiting:
            for edition in undone(waiting.pop()):
                if edition.bundle is None or (edition.publication, edition.bundle) in seen:
                    continue
                seen.add((edition.publication, edition.bundle))
                others = mates(edition.publication, edition.audit, edition.bundle)
                standing = widened(workspace, standing, set(others) - standing.histories.keys())
                for mate in others:
                    if all(each.publication != edition.publication for each in undone(mate)):
                        return edition, mate
                waiting += set(others) - members
                members.update(others)
        return frozenset(members)

    found: dict[PartitionKey, frozenset[PartitionKey]] = {}
    blocked = []
    for key in (key for key in named if key not in found and undo(standing.lineage(key))):
        if isinstance(members := gathered(key), frozenset):
            found |= dict.fromkeys(members, members)
        else:
            blocked.append(members)
    for edition, mate in blocked:
        lineage = standing.lineage(mate)
        # Where the caller has named the other too, its later step is the one that is meant.
        if mate not in named or not (edition.vacated or mate in found or lineage.rollback):
            last = lineage.last.batch if lineage.last else edition.batch
            raise UsageError(
                f"Batch {edition.batch} changed {edition.key} together with {mate}, which has changed again since, "
                f"and they go back only together. Nothing was changed. Start with --batch {last}, or send the rows "
                "that they should have."
            )
    return standing, found


def require_known_past(workspace: Workspace, standing: Standing, wanted: Mapping[PartitionKey, Undoing]) -> None:
    """Refuses to go back past publications that only the table's log knows, as their rows would go too."""
    logged = workspace.ledger.recovered.all()
    for key, each in wanted.items() if logged else ():
        lineage, restored = standing.lineage(key), each.restored
        undone = lineage.editions[len(each.remaining.editions) :]
        is_whole = lineage.signal and not any(edition.change.unvouched for edition in undone)
        if not is_whole and (restored is None or restored.at < logged[-1].at) and not (each.before and lineage.signal):
            raise UsageError(
                f"The ledger was lost or restored, and lacks publications that {key} may have had, so it cannot tell "
                "what to go back to. Nothing was changed. Send the rows that it should have."
            )


def require_unique_keys(
    workspace: Workspace, standing: Standing, rows: StagedRows, keys: Collection[PartitionKey]
) -> None:
    """Refuses to bring back replaced rows whose key another partition has gained since."""
    if not looks_across(workspace.contract, Mode(workspace.contract.mode)):
        return
    lineages = {key: standing.lineage(key) for key in keys}
    replaced = {key for key, own in lineages.items() if not (own.signal and own.last and own.last.mode.adds)}
    for each in shared_keys(workspace, rows, keys, standing.snapshot, moving=True) if replaced else ():
        if each.key in replaced and each.other not in keys:
            raise UsageError(
                f"The earlier rows of {each.key} have a key that is in {each.other or 'another partition'} too. "
                "Nothing was changed. Roll back the batch that put it there, or state key_scope: partition if each "
                "partition has keys of its own."
            )

"""Decides what a rollback must take with it, and refuses one that would leave rows that nobody sent."""

from collections.abc import Callable, Collection, Mapping
from functools import cache

from wap.adapters.ledger import Ledger
from wap.core.errors import UsageError
from wap.core.model.batch import Mode, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import PartitionVersion
from wap.core.model.rollback_plan import RollbackPlan
from wap.gate.audit.key_scope import looks_across, shared_keys
from wap.gate.context import TableContext
from wap.gate.state.sync import TableState, with_partitions


def with_bundles(
    ledger: Ledger,
    state: TableState,
    named: Collection[PartitionKey],
    undo: Callable[[PartitionHistory], RollbackPlan | None],
) -> tuple[TableState, dict[PartitionKey, frozenset[PartitionKey]]]:
    """Returns the partitions to roll back, each with all of those that must go back with it."""

    @cache
    def mates(publication: str, audit: str, bundle: str) -> list[PartitionKey]:
        partitions = ledger.audits.get(audit).partitions
        return [key for key in ledger.publications.get(publication).keys if partitions[key].bundle == bundle]

    @cache
    def undone(key: PartitionKey) -> list[PartitionVersion]:
        history = state.history(key)
        step = undo(history)
        return list(history.versions[len(step.remaining.versions) :]) if step else []

    def gathered(key: PartitionKey) -> frozenset[PartitionKey] | tuple[PartitionVersion, PartitionKey]:
        """Returns all that goes back with a partition, or else a version and the bundled partition that cannot."""
        nonlocal state
        members, waiting, seen = {key}, [key], set()
        while waiting:
            for entry in undone(waiting.pop()):
                if entry.bundle is None or (entry.publication, entry.bundle) in seen:
                    continue
                seen.add((entry.publication, entry.bundle))
                others = mates(entry.publication, entry.audit, entry.bundle)
                state = with_partitions(ledger, state, set(others) - state.past_versions.keys())
                for mate in others:
                    if all(each.publication != entry.publication for each in undone(mate)):
                        return entry, mate
                waiting += set(others) - members
                members.update(others)
        return frozenset(members)

    found: dict[PartitionKey, frozenset[PartitionKey]] = {}
    blocked = []
    for key in (key for key in named if key not in found and undo(state.history(key))):
        if isinstance(members := gathered(key), frozenset):
            found |= dict.fromkeys(members, members)
        else:
            blocked.append(members)
    for entry, mate in blocked:
        history = state.history(mate)
        # Where the caller has named the other too, its later step is the one that is meant.
        if mate not in named or not (entry.vacated or mate in found or history.rollback):
            last = history.last.batch if history.last else entry.batch
            raise UsageError(
                f"Batch {entry.batch} changed {entry.key} together with {mate}, which has changed again since, "
                f"and they go back only together. Nothing was changed. Start with --batch {last}, or send the rows "
                "that they should have."
            )
    return state, found


def require_known_past(ledger: Ledger, state: TableState, plans: Mapping[PartitionKey, RollbackPlan]) -> None:
    """Refuses to go back past publications that only the table's log knows, as their rows would go too."""
    logged = ledger.recovered.all()
    for key, each in plans.items() if logged else ():
        history, restored = state.history(key), each.restored
        undone = history.versions[len(each.remaining.versions) :]
        is_whole = history.signal and not any(entry.change.unvouched for entry in undone)
        if not is_whole and (restored is None or restored.at < logged[-1].at) and not (each.before and history.signal):
            raise UsageError(
                f"The ledger was lost or restored, and lacks publications that {key} may have had, so it cannot tell "
                "what to go back to. Nothing was changed. Send the rows that it should have."
            )


def require_unique_keys(ctx: TableContext, state: TableState, rows: StagedRows, keys: Collection[PartitionKey]) -> None:
    """Refuses to bring back replaced rows whose key another partition has gained since."""
    if not looks_across(ctx.contract, Mode(ctx.contract.mode)):
        return
    histories = {key: state.history(key) for key in keys}
    replaced = {key for key, own in histories.items() if not (own.signal and own.last and own.last.mode.adds)}
    for each in shared_keys(ctx, rows, keys, state.snapshot, moving=True) if replaced else ():
        if each.key in replaced and each.other not in keys:
            raise UsageError(
                f"The earlier rows of {each.key} have a key that is in {each.other or 'another partition'} too. "
                "Nothing was changed. Roll back the batch that put it there, or state key_scope: partition if each "
                "partition has keys of its own."
            )

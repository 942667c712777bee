"""Read: only what is signalled."""

from collections.abc import Mapping
from typing import Any

from wap.batch.partition import Selection, in_order
from wap.errors import NotSignalled, UsageError
from wap.publication import SignalChange
from wap.steps.present import unsignalled
from wap.steps.reconcile import catch_up
from wap.steps.workspace import Workspace


def read(workspace: Workspace, partition: Mapping[str, object]) -> Any:
    selection, table = Selection.of(partition, workspace.contract.partition_by), workspace.table
    standing = catch_up(workspace)
    if (snapshot := standing.snapshot) is None or not snapshot.schema:
        raise NotSignalled(f"{table} has nothing published yet. See: wap status {table}")
    selection, signals = selection.typed(snapshot.schema), standing.signals
    keys = [key for key in signals if selection.covers(key)]
    if selection.allowed:
        held = {incident.key for incident in workspace.ledger.incidents.open()}
        known = {*selection.absent_from(signals), *unsignalled(workspace, standing), *held}
        for key in in_order(key for key in known if selection.covers(key) and key not in signals):
            why = f"it is held. See: wap incidents {table}" if key in held else "it has not been audited and published"
            raise NotSignalled(f"{key} of {table} has no signal: {why}")
    if not keys:
        raise NotSignalled(f"{table} has no signal{f' for {selection}' if selection.allowed else ''}. See: wap status")
    return workspace.engine.load(snapshot.relation(None if snapshot.has_only(keys) else keys))


def changes(workspace: Workspace, after: int, limit: int | None) -> list[SignalChange]:
    if after < 0 or (limit is not None and limit < 1):
        raise UsageError("A cursor is a number from 0 up, and a limit from 1 up. Start with a cursor of 0.")
    catch_up(workspace, ())
    if after > (latest := workspace.ledger.signals.marks().cursor):
        raise UsageError(
            f"The cursor {after} is ahead of the signals of {workspace.table}, which are at {latest}. It is another "
            "table's, or the ledger was restored. Start again from 0."
        )
    return workspace.ledger.signals.changes(after, limit)

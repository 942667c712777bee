"""Read: only what is signalled."""

from collections.abc import Mapping
from typing import Any

from wap.batch.partition import Selection, in_order
from wap.errors import NotSignalled
from wap.steps.reconcile import catch_up
from wap.steps.workspace import Workspace


def read(workspace: Workspace, partition: Mapping[str, object]) -> Any:
    selection, table = Selection.of(partition, workspace.contract.partition_by), workspace.table
    standing = catch_up(workspace)
    snapshot, signals = standing.snapshot, standing.signals
    if snapshot is None or not snapshot.schema:
        raise NotSignalled(f"{table} has nothing published yet. See: wap status {table}")
    selection = selection.typed(snapshot.schema)
    keys = [key for key in signals if selection.covers(key)]
    if selection.allowed:
        held = {incident.key for incident in workspace.ledger.incidents.open()}
        known = {*selection.absent_from(signals), *snapshot.files, *held}
        for key in in_order(key for key in known if selection.covers(key) and key not in signals):
            why = f"it is held. See: wap incidents {table}" if key in held else "it has not been audited and published"
            raise NotSignalled(f"{key} of {table} has no signal: {why}")
    if not keys:
        raise NotSignalled(f"{table} has no signal{f' for {selection}' if selection.allowed else ''}. See: wap status")
    return workspace.engine.load(snapshot.relation(keys))

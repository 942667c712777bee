"""The last good partition, served in place of one that is held or late."""

from dataclasses import replace
from datetime import UTC, datetime

from wap.core.model.partition import PartitionKey, Selection
from wap.core.model.publication import Signal
from wap.core.model.repair import STALE
from wap.gate.context import Workspace
from wap.gate.state.sync import Standing


def stand_in(workspace: Workspace, standing: Standing, selection: Selection) -> Signal | None:
    """Only for a call that names just that partition, so that no row is read twice."""
    keys = selection.whole_keys(workspace.contract.partition_by)
    if len(keys) != 1 or keys[0] in standing.signals:
        return None
    for table, record in workspace.ledger.decisions.containing(STALE, datetime.now(UTC)):
        signal = standing.signals.get(PartitionKey.of(record.plan["stand_in"]))
        if signal and (table, record.key) == (workspace.table, keys[0]):
            return replace(signal, stands_in_for=record.key)
    return None

"""The last good partition, served in place of one that is held or late."""

from dataclasses import replace
from datetime import UTC, datetime

from wap.core.model.partition import PartitionKey, Selection
from wap.core.model.publication import Signal
from wap.core.model.repair import STALE
from wap.gate.context import TableContext
from wap.gate.state.sync import TableState


def stand_in(ctx: TableContext, state: TableState, selection: Selection) -> Signal | None:
    """Only for a call that names just that partition, so that no row is read twice."""
    keys = selection.whole_keys(ctx.contract.partition_by)
    if len(keys) != 1 or keys[0] in state.signals:
        return None
    for table, record in ctx.ledger.decisions.containing(STALE, datetime.now(UTC)):
        signal = state.signals.get(PartitionKey.of(record.plan["stand_in"]))
        if signal and (table, record.key) == (ctx.name, keys[0]):
            return replace(signal, stands_in_for=record.key)
    return None

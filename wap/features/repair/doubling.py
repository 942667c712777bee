"""Warns of a repair that may add rows a second time, in a form that the audit cannot tell from new rows."""

from collections.abc import Collection
from dataclasses import replace

from wap.core.contract.model import Contract
from wap.core.model.batch import Batch, Mode
from wap.core.model.partition import PartitionKey
from wap.features.repair.plans import Option
from wap.gate.context import TableContext
from wap.gate.state.sync import sync_ledger


def can_double(contract: Contract, mode: str | None) -> bool:
    return (mode or contract.mode) == Mode.APPEND and not contract.key


def guarded(ctx: TableContext, batch: Batch, keys: Collection[PartitionKey], option: Option) -> Option:
    """Adds a caution where another batch has added rows to these partitions since this one was sent."""
    if option.objection or not can_double(ctx.contract, batch.mode):
        return option
    state = sync_ledger(ctx, keys)
    lacking = (history for history in map(state.history, keys) if not history.holding(batch))
    for entry in (entry for history in lacking for entry in history.versions):
        if entry.at > batch.sent_at and entry.identity != batch.identity:
            caution = f"batch {entry.batch} has added rows since, which may be these in another form"
            return replace(option, caution=caution)
    return option

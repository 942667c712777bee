"""Warns of a repair that may add rows a second time, in a form that the audit cannot tell from new rows."""

from collections.abc import Collection
from dataclasses import replace

from wap.core.model.batch import Batch, Mode
from wap.core.model.partition import PartitionKey
from wap.features.repair.plans import Option
from wap.gate.context import Workspace
from wap.gate.state.sync import catch_up


def can_double(workspace: Workspace, mode: str | None) -> bool:
    return (mode or workspace.contract.mode) == Mode.APPEND and not workspace.contract.key


def guarded(workspace: Workspace, batch: Batch, keys: Collection[PartitionKey], option: Option) -> Option:
    """Adds a caution where another batch has added rows to these partitions since this one was sent."""
    if option.objection or not can_double(workspace, batch.mode):
        return option
    standing = catch_up(workspace, keys)
    lacking = (lineage for lineage in map(standing.lineage, keys) if not lineage.holding(batch))
    for edition in (edition for lineage in lacking for edition in lineage.editions):
        if edition.at > batch.sent_at and edition.identity != batch.identity:
            caution = f"batch {edition.batch} has added rows since, which may be these in another form"
            return replace(option, caution=caution)
    return option

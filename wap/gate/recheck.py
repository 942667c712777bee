"""Audits partitions as they stand in the table: after a change from outside, or to mark them as complete."""

import uuid
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any

from wap.adapters.staging.sealed import seal
from wap.adapters.tables.format import Snapshot
from wap.core.errors import UsageError
from wap.core.model.batch import Batch, Mode
from wap.core.model.partition import PartitionKey, Selection
from wap.core.model.report import Report
from wap.gate.audit.in_place import partition_columns, table_rows
from wap.gate.context import TableContext, clear
from wap.gate.pipeline import audit_and_publish
from wap.gate.publish.commit import sync_and_finish
from wap.gate.state.ownership import require_publishable
from wap.gate.state.verify import verified_in_full
from wap.gate.validate import validate
from wap.gate.write.write import new_folder

COMPLETION = "complete"  # starts the id of a batch that completes partitions


def recheck(ctx: TableContext, partition: Mapping[str, object] | None, parameters: Mapping[str, Any]) -> Report:
    """Audits the partitions that have no signal as they stand in the table, and signals those that pass."""
    validate(ctx, parameters, on_engine=True)
    state = sync_and_finish(ctx)
    state = verified_in_full(ctx, state, partition)
    rows = table_rows(ctx, state.snapshot)
    keys = [key for key in _named(ctx, partition, rows.snapshot, rows.files) if key not in state.signals]
    return audit_in_place(ctx, rows.snapshot, keys, parameters, complete=False)


def complete(ctx: TableContext, partition: Mapping[str, object] | None, parameters: Mapping[str, Any]) -> Report:
    """Marks partitions as expecting no more rows, and audits each as a whole."""
    validate(ctx, parameters, on_engine=True)
    if ctx.contract.partition_by and not partition:
        raise UsageError(f"Name the partition, with --partition {ctx.contract.partition_by[0]}=VALUE.")
    state = sync_and_finish(ctx)
    if (table := state.snapshot) is None or not state.signals:
        raise UsageError(f"{ctx.name} has no signals. See: wap status {ctx.name}")
    keys = [key for key in _named(ctx, partition, table, state.signals) if not state.signals[key].complete]
    return audit_in_place(ctx, table, keys, parameters, complete=True)


def _named(
    ctx: TableContext, partition: Mapping[str, object] | None, table: Snapshot, known: Collection[PartitionKey]
) -> list[PartitionKey]:
    selection = Selection.of(partition, ctx.contract.partition_by).typed(table.schema)
    if absent := selection.absent_from(known):
        raise UsageError(f"{ctx.name} has no rows of {absent[0]} to judge. See: wap signals {ctx.name}")
    return [key for key in known if selection.covers(key)]


def audit_in_place(
    ctx: TableContext, table: Snapshot, keys: list[PartitionKey], parameters: Mapping[str, Any], *, complete: bool
) -> Report:
    """Audits these partitions as they stand in the table, and signals those that pass."""
    if not keys:
        return Report(ctx.name, None, ())
    id_ = f"{COMPLETION if complete else 'recheck'}-{uuid.uuid4().hex[:8]}"
    batch = batch_of_no_rows(ctx, table, keys, id_, complete=complete)
    return audit_and_publish(ctx, batch, parameters)


def batch_of_no_rows(
    ctx: TableContext, table: Snapshot, keys: list[PartitionKey], id_: str, *, complete: bool
) -> Batch:
    """Stages an empty batch whose audit judges the partitions as they stand. If the id is taken, returns that batch."""
    require_publishable(ctx, table)
    columns, folder = partition_columns(ctx, table), new_folder(ctx)
    seal(folder, table.schema, columns, {"batch": id_})
    source = f"version {table.version} of the table"
    stated = (ctx.name, id_, folder.name, source, None, table.schema, columns, frozenset(keys), 0, id_)
    if batch := ctx.ledger.batches.add(Batch(*stated, datetime.now(UTC), Mode.RECHECK, complete)):
        return batch
    clear(folder)
    return ctx.ledger.batch(id_)

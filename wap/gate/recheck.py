"""Audits partitions as they stand in the table: after a change from outside, or to mark them as complete."""

import uuid
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any

from wap.adapters.tables.delta.snapshot import Snapshot
from wap.adapters.tables.delta.staging import seal
from wap.core.errors import UsageError
from wap.core.model.batch import Batch, Mode
from wap.core.model.partition import PartitionKey, Selection
from wap.core.model.report import Report
from wap.gate.audit.audit import audit
from wap.gate.audit.in_place import partition_columns, table_rows
from wap.gate.context import Workspace, clear
from wap.gate.publish.commit import caught_up_and_finished
from wap.gate.publish.publish import Request, publish
from wap.gate.state.verify import verified_in_full
from wap.gate.validate import validate
from wap.gate.write.write import new_folder

COMPLETION = "complete"  # starts the id of a batch that completes partitions


def recheck(workspace: Workspace, partition: Mapping[str, object] | None, parameters: Mapping[str, Any]) -> Report:
    """Those that have no signal get one if they pass."""
    validate(workspace, parameters, on_engine=True)
    standing = caught_up_and_finished(workspace)
    standing = verified_in_full(workspace, standing, partition)
    rows = table_rows(workspace, standing.snapshot)
    keys = [key for key in _named(workspace, partition, rows.snapshot, rows.files) if key not in standing.signals]
    return judged_again(workspace, rows.snapshot, keys, parameters, complete=False)


def complete(workspace: Workspace, partition: Mapping[str, object] | None, parameters: Mapping[str, Any]) -> Report:
    """No more rows are expected, so each is judged as a whole."""
    validate(workspace, parameters, on_engine=True)
    if workspace.contract.partition_by and not partition:
        raise UsageError(f"Name the partition, with --partition {workspace.contract.partition_by[0]}=VALUE.")
    standing = caught_up_and_finished(workspace)
    if (table := standing.snapshot) is None or not standing.signals:
        raise UsageError(f"{workspace.table} has no signals. See: wap status {workspace.table}")
    keys = [key for key in _named(workspace, partition, table, standing.signals) if not standing.signals[key].complete]
    return judged_again(workspace, table, keys, parameters, complete=True)


def _named(
    workspace: Workspace, partition: Mapping[str, object] | None, table: Snapshot, known: Collection[PartitionKey]
) -> list[PartitionKey]:
    selection = Selection.of(partition, workspace.contract.partition_by).typed(table.schema)
    if absent := selection.absent_from(known):
        raise UsageError(f"{workspace.table} has no rows of {absent[0]} to judge. See: wap signals {workspace.table}")
    return [key for key in known if selection.covers(key)]


def judged_again(
    workspace: Workspace, table: Snapshot, keys: list[PartitionKey], parameters: Mapping[str, Any], *, complete: bool
) -> Report:
    if not keys:
        return Report(workspace.table, None, ())
    id_ = f"{COMPLETION if complete else 'recheck'}-{uuid.uuid4().hex[:8]}"
    batch = batch_of_no_rows(workspace, table, keys, id_, complete=complete)
    return publish(Request(workspace, batch, audit(workspace, batch, parameters)))[0]


def batch_of_no_rows(
    workspace: Workspace, table: Snapshot, keys: list[PartitionKey], id_: str, *, complete: bool
) -> Batch:
    """Appending it has the partitions judged as they stand. Where the id is taken, it is that batch."""
    workspace.require_publishable(table)
    columns, folder = partition_columns(workspace, table), new_folder(workspace)
    seal(folder, table.schema, columns, {"batch": id_})
    source = f"version {table.version} of the table"
    stated = (workspace.table, id_, folder.name, source, None, table.schema, columns, frozenset(keys), 0, id_)
    if batch := workspace.ledger.batches.add(Batch(*stated, datetime.now(UTC), Mode.RECHECK, complete)):
        return batch
    clear(folder)
    return workspace.batch(id_)

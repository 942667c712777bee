"""Write: a source becomes a batch. A retry finds the batch that it already made."""

import logging
import shutil
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from wap.batch.columns import ORIGIN, Wanted
from wap.batch.model import ADOPTED, Batch, Contents, StagedRows, digest
from wap.batch.partition import Selection
from wap.checks.fit import clashing_columns
from wap.errors import UsageError
from wap.lake.snapshot import Snapshot
from wap.lake.staging import open_contents
from wap.sources import open_source
from wap.sql.relations import Query
from wap.sql.text import quote
from wap.sql.types import type_name
from wap.steps.stage import Staging
from wap.steps.workspace import Workspace

log = logging.getLogger(__name__)
_LONGEST_ID = 250


def write(workspace: Workspace, data: Any, partition: Mapping[str, object] | None, batch_id: str | None) -> Batch:
    if batch_id is not None and not (0 < len(batch_id) <= _LONGEST_ID and batch_id.isprintable()):
        raise UsageError(f"A batch id must be 1 to {_LONGEST_ID} printable characters. Choose another.")
    contract, table = workspace.terms.contract, Snapshot.latest(workspace.location)
    declared, wanted = Selection.of(partition, contract.partition_by), wanted_columns(workspace, table)
    source = open_source(data, wanted)
    workspace.committer.require_linkable(table, contract.partition_by)
    # The same bytes stage as other rows once the contract's types or format change.
    shape = contract.model_dump(include={"partition_by", "columns", "format"})
    content = source.content and digest(source.content, sorted(declared.allowed.items()), shape)
    id_ = batch_id or (_id_by_content(workspace, content, wanted) if content else uuid.uuid4().hex[:12])
    earlier = workspace.ledger.batches.find(id_)
    if earlier and content and earlier.content == content:
        return _retried(workspace, earlier)

    now = datetime.now(UTC)
    folder = workspace.layout.staging(workspace.table) / f"{now:%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:12]}"
    try:
        tags = {"batch": id_, "written_at": now.isoformat()}
        contents = Staging(workspace.engine, wanted, declared, folder).stage(source, tags)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    staged, rows = contents.staged, sum(map(contents.rows, contents.keys))
    batch = Batch(
        workspace.table,
        id_,
        folder.name,
        source.description,
        content,
        staged.schema,
        staged.partition_by,
        contents.declared,
        rows,
        now,
    )
    if not workspace.ledger.batches.add(batch):
        return _settle_taken_id(workspace, batch, contents)
    log.info("Staged batch %s", id_, extra={"table": workspace.table, "batch": id_, "rows": rows})
    return batch


def wanted_columns(workspace: Workspace, table: Snapshot | None) -> Wanted:
    return Wanted(workspace.terms.contract, table.schema if table else pa.schema([]))


def batch_contents(workspace: Workspace, batch: Batch) -> Contents:
    if batch.folder == ADOPTED:
        raise UsageError(
            f"Batch {batch.id} stands for an adoption, and has no rows of its own. To audit the table's: "
            f"wap backtest {batch.table}"
        )
    folder = workspace.folder(batch)
    if (contents := open_contents(folder, batch)) is None:
        raise UsageError(
            f"Batch {batch.id} is no longer as wap wrote it: {folder} was changed or removed. "
            "Send the rows again, under a new batch id if you gave one."
        )
    if [name.lower() for name in batch.partition_by] != [name.lower() for name in workspace.contract.partition_by]:
        raise UsageError(f"partition_by has changed since batch {batch.id} was written. Send the rows again.")
    return contents


def _id_by_content(workspace: Workspace, content: str, wanted: Wanted) -> str:
    """The id of the batch that has this content and can still serve, or else an unused one."""
    id_ = digest(content)[:12]
    # Another batch may have given the table its types since this one guessed them.
    if (earlier := workspace.ledger.batches.find(id_)) and (clashes := clashing_columns(earlier.schema, wanted.table)):
        id_ = digest(content, [(wanted.name(name), str(wanted.type(name))) for name in clashes])[:12]
    while (earlier := workspace.ledger.batches.find(id_)) and not open_contents(workspace.folder(earlier), earlier):
        id_ = digest(id_)[:12]
    return id_


def _retried(workspace: Workspace, batch: Batch) -> Batch:
    log.info("Batch %s already has these rows", batch.id, extra={"table": workspace.table, "batch": batch.id})
    workspace.ledger.batches.sent_again(batch.id)
    return batch


def _settle_taken_id(workspace: Workspace, batch: Batch, contents: Contents) -> Batch:
    try:
        earlier = workspace.batch(batch.id)
        kept = batch_contents(workspace, earlier)
        same = (batch.content and batch.content == earlier.content) or (
            kept.declared == contents.declared
            and _same_rows(workspace, kept.staged, contents.staged)
            and _same_rows(workspace, kept.rejected, contents.rejected)
        )
    finally:
        shutil.rmtree(contents.folder, ignore_errors=True)
    if not same:
        raise UsageError(
            f"Batch {batch.id} of {workspace.table} already exists, and its content differs from {batch.source}. "
            "(A change to the contract's columns or format does that too.) Nothing was staged. "
            "Send these rows under a new batch id, or with none."
        )
    return _retried(workspace, earlier)


def _same_rows(workspace: Workspace, first: StagedRows | None, second: StagedRows | None) -> bool:
    if first is None or second is None:
        return first is second
    sizes = [{key: rows.rows(key) for key in rows.files} for rows in (first, second)]
    if set(first.schema) != set(second.schema) or sizes[0] != sizes[1]:
        return False
    if not first.files:
        return True
    # Spark cannot compare maps.
    as_text = workspace.engine.name == "spark"
    columns = ", ".join(
        f"CAST({quote(field.name)} AS STRING)" if as_text and "map<" in type_name(field.type) else quote(field.name)
        for field in first.schema
        if field.name != ORIGIN
    )
    difference = f"SELECT count(*) FROM (SELECT {columns} FROM _wap_a EXCEPT ALL SELECT {columns} FROM _wap_b)"
    tables = {"_wap_a": first.relation(first.files), "_wap_b": second.relation(second.files)}
    return bool(workspace.engine.fetch(Query(difference, tables))[0][0].as_py() == 0)

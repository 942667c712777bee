"""With no key, an append cannot tell rows that were sent again from new ones. So a repair looks before it adds any."""

from collections.abc import Collection
from dataclasses import replace

from wap.batch.model import Batch, Mode, StagedRows
from wap.batch.partition import PartitionKey
from wap.lake.snapshot import Snapshot
from wap.repair.plans import Option
from wap.sql.relations import Query, Table
from wap.sql.types import find_field
from wap.steps.publishing.compare import comparable
from wap.steps.publishing.reconcile import catch_up
from wap.steps.workspace import Workspace, scratch
from wap.steps.writing.recipes import stage_repaired
from wap.steps.writing.write import batch_contents

_SENT_AGAIN = 0.5  # the share of its rows that a partition must have already; new rows seldom equal old ones


def can_double(workspace: Workspace, mode: str | None) -> bool:
    return (mode or workspace.contract.mode) == Mode.APPEND and not workspace.contract.key


def guarded(workspace: Workspace, batch: Batch, keys: Collection[PartitionKey], option: Option) -> Option:
    """With an objection where its rows are there already, and a caution where they may be."""
    if option.objection or not can_double(workspace, batch.mode):
        return option
    standing = catch_up(workspace, keys)
    since = {
        key: edition.batch
        for key in keys
        for edition in standing.lineage(key).editions
        if edition.at > batch.sent_at
        and edition.identity != batch.identity
        and not standing.lineage(key).holding(batch)
    }
    if not since or standing.snapshot is None:
        return option
    contents, later = batch_contents(workspace, batch), next(iter(since.values()))
    with scratch(contents.folder) as folder:
        if option.recipe:
            contents = stage_repaired(workspace, contents, dict.fromkeys(since, option.recipe), folder, {})
        if _share_present(workspace, contents.staged, standing.snapshot, since) < _SENT_AGAIN:
            return replace(option, caution=f"batch {later} has added rows since, which may be these in another form")
    advice = "wap discard, or wap dismiss"
    return replace(option, objection=f"batch {later} has brought most of these rows since. Close it with {advice}")


def _share_present(workspace: Workspace, rows: StagedRows, table: Snapshot, keys: Collection[PartitionKey]) -> float:
    shared = [
        field for field in rows.schema if (own := find_field(table.schema, field.name)) and own.type == field.type
    ]
    if not shared or not (total := sum(map(rows.rows, keys))):
        return 0
    columns = comparable(workspace, shared)
    sql = f"SELECT count(*) FROM (SELECT {columns} FROM _wap_sent INTERSECT ALL SELECT {columns} FROM _wap_present)"
    tables: dict[str, Table] = {"_wap_sent": rows.relation(keys), "_wap_present": table.relation(keys)}
    return float(workspace.engine.fetch(Query(sql, tables))[0][0].as_py() / total)

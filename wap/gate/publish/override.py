"""A person's decision on held partitions: to publish them, or to give them up."""

from collections.abc import Mapping
from dataclasses import replace

from wap.adapters.ledger import Ledger
from wap.core.errors import UsageError
from wap.core.model.batch import Batch
from wap.core.model.incident import DISCARDED
from wap.core.model.partition import PartitionKey, Selection
from wap.core.model.publication import Decision
from wap.core.model.report import Report
from wap.gate.arguments import require_named
from wap.gate.audit.audit import current_audit
from wap.gate.context import TableContext
from wap.gate.publish.publish import Request, publish
from wap.gate.state.sync import sync_ledger


def override(ctx: TableContext, batch: Batch, partition: Mapping[str, object] | None, decision: Decision) -> Report:
    """Publishes the named partitions, with those that waited for them, and reports on these alone."""
    require_named(decision.by, decision.reason, "An override")
    selection = Selection.of(partition, batch.partition_by).typed(batch.schema)
    if batch.partition_by and not selection.allowed:
        raise UsageError(f"Name the partition to override, with --partition {batch.partition_by[0]}=VALUE.")
    audit = current_audit(ctx, batch)
    if absent := selection.absent_from(audit.partitions):
        raise UsageError(f"Batch {batch.id} has no partition {absent[0]}. See: wap incidents {batch.table}")
    if not (keys := {key for key, judged in audit.partitions.items() if selection.covers(key) and judged.held}):
        raise _nothing_held(batch, selection)
    state = sync_ledger(ctx, together := audit.bundled_with(keys))
    for key in together:
        history = state.history(key)
        if repair := history.repair_of(batch):
            undo = f"wap rollback {batch.table} --batch {repair.batch}"
            raise UsageError(f"{key} has been published as it was repaired. To override instead, first run: {undo}")
        if newer := history.superseding(batch):
            raise UsageError(f"{key} has since been published from the newer batch {newer.batch}. To go back, resend.")
    report = publish(Request(ctx, batch, audit, only=keys, overridden=keys), decision)[0]
    shown = (each for each in report.partitions if selection.covers(each.key) or each.key in together)
    return replace(report, partitions=tuple(shown))


def discard(
    ledger: Ledger, batch: Batch, partition: Mapping[str, object] | None, decision: Decision
) -> list[PartitionKey]:
    """Gives up held partitions: closes their incidents, and keeps them out until the batch is sent again."""
    require_named(decision.by, decision.reason, "Discarding held rows")
    selection = Selection.of(partition, batch.partition_by).typed(batch.schema)
    found = [each for each in ledger.incidents.held() if each.batch == batch.id and selection.covers(each.key)]
    if not found:
        raise _nothing_held(batch, selection)
    ledger.batches.discard(batch.id, found, decision.by + DISCARDED + decision.reason)
    return [each.key for each in found]


def _nothing_held(batch: Batch, selection: Selection) -> UsageError:
    where = str(selection) or "it"
    return UsageError(f"Batch {batch.id} has nothing held in {where}. See: wap incidents {batch.table}")

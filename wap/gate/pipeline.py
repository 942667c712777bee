"""Publishes a batch for a caller that repeats itself blindly, and so must not undo what a person has decided since."""

from collections.abc import Mapping
from typing import Any

from wap.core.model.audit import Audit
from wap.core.model.batch import Batch
from wap.core.model.partition import PartitionKey
from wap.core.model.report import Report
from wap.gate.audit.audit import audit, is_current
from wap.gate.context import TableContext
from wap.gate.publish.commit import sync_and_finish
from wap.gate.publish.publish import Request, publish


def publish_once(ctx: TableContext, batch: Batch, parameters: Mapping[str, Any]) -> Report | None:
    """A partition that it has published before is left alone, even if that was rolled back. None where all are."""
    judged, rest = ctx.ledger.audits.latest(batch.id), None
    if judged and not (rest := unsettled(ctx, batch, judged)):
        return None
    if not (judged and is_current(ctx, batch, judged)):
        judged = audit(ctx, batch, parameters)
    return publish(Request(ctx, batch, judged, only=rest))[0]


def unsettled(ctx: TableContext, batch: Batch, judged: Audit) -> set[PartitionKey]:
    """Its partitions that were never published, repaired or discarded."""
    sync_and_finish(ctx, ())
    past_versions = ctx.ledger.versions.of(judged.partitions)
    went_in = {key for key, history in past_versions.items() if any(e.identity == batch.identity for e in history)}
    return judged.partitions.keys() - went_in - batch.discarded

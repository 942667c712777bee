"""Publish: intend in the ledger, commit to the table, then signal. Any step can be killed, repeated or raced."""

import logging
import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from wap.batch.model import Batch
from wap.batch.partition import PartitionKey, Selection
from wap.checks.fit import clashing_columns
from wap.errors import ServiceError, UsageError
from wap.publication import Override, Publication
from wap.steps.audit import audit as audit_again
from wap.steps.audit import current_audit
from wap.steps.commit import ATTEMPTS, caught_up_and_finished, finish, still_fit
from wap.steps.history import require_named
from wap.steps.judge import candidate_rows
from wap.steps.reconcile import Standing, report_on
from wap.steps.workspace import Workspace
from wap.steps.write import batch_contents
from wap.verdict.audit import Audit
from wap.verdict.report import Report

log = logging.getLogger(__name__)
_Choice = Callable[[Audit, Standing], list[PartitionKey]]


def publish(workspace: Workspace, batch: Batch, audit: Audit, only: Collection[PartitionKey] | None = None) -> Audit:
    """Returns the audit that it went by, which is a new one if the table no longer fits the old."""

    def passed(audit: Audit, _: Standing) -> list[PartitionKey]:
        newer = workspace.ledger.publications.newer_than(batch.id)
        chosen = (key for key in audit.partitions if only is None or key in only)
        return [key for key in chosen if not audit.partitions[key].held and key not in newer]

    return _publish(workspace, batch, audit, passed, None)


def override(workspace: Workspace, batch: Batch, partition: Mapping[str, object] | None, decision: Override) -> Report:
    """Reports on the named partitions alone."""
    require_named(decision.by, decision.reason, "An override")
    selection = Selection.of(partition, batch.partition_by).typed(batch.schema)
    if batch.partition_by and not selection.allowed:
        raise UsageError(f"Name the partition to override, with --partition {batch.partition_by[0]}=VALUE.")

    def held(audit: Audit, standing: Standing) -> list[PartitionKey]:
        named = [key for key in audit.partitions if selection.covers(key)]
        if absent := selection.absent_from(audit.partitions):
            raise UsageError(f"Batch {batch.id} has no partition {absent[0]}. See: wap incidents {batch.table}")
        if not (keys := [key for key in named if audit.partitions[key].held]):
            raise UsageError(
                f"Batch {batch.id} has nothing held in {str(selection) or 'it'}. See: wap incidents {batch.table}"
            )
        _require_overridable(workspace, batch, audit, keys, standing)
        return keys

    report = report_on(workspace, _publish(workspace, batch, current_audit(workspace, batch), held, decision))
    return replace(report, partitions=tuple(p for p in report.partitions if selection.covers(p.key)))


def _publish(workspace: Workspace, batch: Batch, audit: Audit, choose: _Choice, decision: Override | None) -> Audit:
    for _ in range(ATTEMPTS):
        standing = caught_up_and_finished(workspace)
        table = standing.snapshot
        keys = [key for key in choose(audit, standing) if not _is_settled(standing, audit, key, decision)]
        if not keys:
            return audit
        workspace.committer.require_linkable(table, batch.partition_by)
        # The table's number is ahead only where the ledger was restored from a backup.
        sequence = max(standing.sequence, workspace.committer.sequence(table)) + 1
        delta_id, version = (table.id, table.version) if table else (None, None)
        publication = Publication(
            uuid.uuid4().hex, batch.table, sequence, batch.id, audit.id, tuple(keys), delta_id, version, decision
        )
        contents = batch_contents(workspace, batch)
        intact = candidate_rows(contents, audit.id, audit.partitions) is not None
        if not intact or not (decision or still_fit(workspace, audit, contents, publication, table)):
            audit = audit_again(workspace, batch, audit.parameters)
        elif workspace.ledger.publications.intend(publication, after=standing.sequence):
            details = {"table": batch.table, "batch": batch.id, "partitions": len(keys)}
            log.info("Publishing %d of %d partitions", len(keys), len(audit.partitions), extra=details)
            finish(workspace, publication, audit)
    raise ServiceError(f"Other writers kept changing {workspace.table}. Repeat the call.")


def _is_settled(standing: Standing, audit: Audit, key: PartitionKey, decision: Override | None) -> bool:
    signal = standing.signal_for(audit, key)
    return signal is not None and (decision is None or signal.overridden_by is not None)


def _require_overridable(
    workspace: Workspace, batch: Batch, audit: Audit, keys: list[PartitionKey], standing: Standing
) -> None:
    if clashes := clashing_columns(batch.schema, standing.snapshot and standing.snapshot.schema):
        raise UsageError(
            f"{clashes[0]} has another type or spelling in batch {batch.id} than in the table, whose readers would "
            "break. Cast the column, and send the rows again."
        )
    if not batch.rows and not standing.signals:
        raise UsageError(f"Batch {batch.id} has no rows to give a new table its types. Publish some rows first.")
    newer = workspace.ledger.publications.newer_than(batch.id)
    for key in keys:
        if key in newer:
            raise UsageError(f"{key} has since been published from the newer batch {newer[key]}. To go back, resend.")
        for check in audit.partitions[key].checks:
            if check.bars_override:
                raise UsageError(f"{key} cannot be overridden, as publishing would change its values: {check.message}.")

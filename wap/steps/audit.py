"""Audit: a verdict for each partition of a batch, recorded with its profile, and an incident for each that is held."""

import logging
import tempfile
import uuid
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from wap.batch.model import Batch
from wap.batch.partition import PartitionKey, Selection
from wap.lake.snapshot import Snapshot
from wap.sources import open_source
from wap.steps.history import history_of
from wap.steps.judge import Occasion, judge
from wap.steps.reconcile import catch_up
from wap.steps.stage import Staging
from wap.steps.validate import validate
from wap.steps.workspace import Workspace
from wap.steps.write import batch_contents, wanted_columns
from wap.verdict.audit import Audit
from wap.verdict.report import Report, plain

log = logging.getLogger(__name__)


def audit(
    workspace: Workspace, batch: Batch, parameters: Mapping[str, Any], to_publish: Collection[PartitionKey] = ()
) -> Audit:
    """The incidents of `to_publish` stay open until then, so that a call that is killed in between can be repeated."""
    terms, standing = workspace.terms.fingerprint, catch_up(workspace)
    earlier = workspace.ledger.audits.latest(batch.id)
    unchanged = earlier and (earlier.terms, earlier.parameters) == (terms, plain(parameters))
    published = (
        {key: p for key, p in earlier.partitions.items() if standing.signal_for(earlier, key)} if earlier else {}
    )
    if earlier and unchanged and len(published) == len(earlier.partitions):
        return earlier
    log.info("Auditing batch %s", batch.id, extra={"table": workspace.table, "batch": batch.id})
    occasion = Occasion(
        uuid.uuid4().hex,
        datetime.now(UTC),
        parameters,
        standing.snapshot,
        partial(history_of, workspace, batch=batch.id),
        mutes=workspace.ledger.mutes.in_force(),
        unlearnt=published.keys(),
        settled=published if unchanged else {},
    )
    partitions, profiles = judge(workspace, batch_contents(workspace, batch), occasion)
    done = Audit(
        occasion.id, workspace.table, batch.id, terms, workspace.engine.name, occasion.now, parameters, partitions
    )
    workspace.ledger.audits.add(done, profiles, to_publish)
    for partition in partitions.values():
        if partition.held:
            reasons = sorted({check.check for check in partition.checks if check.holds})
            details = {"table": workspace.table, "batch": batch.id, "key": dict(partition.key.parts), "checks": reasons}
            log.info("Held %s", partition.key, extra=details)
    return done


def current_audit(workspace: Workspace, batch: Batch) -> Audit:
    """The batch's last audit, or a new one if the contract or a suite has changed since."""
    earlier = workspace.ledger.audits.latest(batch.id)
    if earlier and earlier.terms == workspace.terms.fingerprint:
        return earlier
    parameters = earlier.parameters if earlier else {}
    validate(workspace, parameters, on_engine=False)
    return audit(workspace, batch, parameters)


def check(
    workspace: Workspace, data: Any, partition: Mapping[str, object] | None, parameters: Mapping[str, Any]
) -> Report:
    """Stores nothing. Sample rows are not compared with the size or the history of real partitions."""
    validate(workspace, parameters, on_engine=True)
    table = Snapshot.latest(workspace.location)
    wanted, declared = wanted_columns(workspace, table), Selection.of(partition, workspace.contract.partition_by)
    with tempfile.TemporaryDirectory(prefix="wap-check-") as folder:
        contents = Staging(workspace.engine, wanted, declared, Path(folder)).stage(open_source(data, wanted), {})
        partitions, _ = judge(workspace, contents, Occasion("check", datetime.now(UTC), parameters, table, None))
    return Report(workspace.table, None, tuple(partitions.values()))

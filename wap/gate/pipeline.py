"""Write, audit, publish: the one place that puts the three steps in order. Runs, groups and streams all come here.

Read `run` first. It calls `write.write`, which stages a batch, `audit.audit`, which gives each partition a verdict, and
`publish.publish`, which commits and signals those that passed. `state` keeps the ledger in step with the table.

Streams enter at `run_once`, and callers that take one step at a time at the `_batch` functions and `publish_group`.
Those run the features' hooks. The rest serve wap's own batches, such as a repair's or a recheck's, and run none.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from wap.core.errors import ServiceError, UsageError
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch
from wap.core.model.partition import PartitionKey, Selection
from wap.core.model.publication import Decision
from wap.core.model.report import CheckResult, Report
from wap.gate.arguments import require_named
from wap.gate.audit.audit import audit, current_audit, is_current, report_on
from wap.gate.audit.group import Members, bind
from wap.gate.context import TableContext
from wap.gate.extensions import Attempt
from wap.gate.publish.commit import sync_and_finish
from wap.gate.publish.publish import Request, publish, publish_together
from wap.gate.state.sync import sync_ledger
from wap.gate.validate import validate
from wap.gate.write.provenance import provenance_of
from wap.gate.write.write import WriteOptions, require_valid_options, write

log = logging.getLogger(__name__)
Parameters = Mapping[str, Any]


@dataclass(frozen=True)
class Job:
    """The rows that a caller sends to one table."""

    ctx: TableContext
    data: Any
    code: str | None = None  # the job's version
    inputs: str | Sequence[str] | None = None  # the tables that it read

    def options(self, given: WriteOptions, group: Sequence[str] = ()) -> WriteOptions:
        """Returns the caller's options, with what is known of this job."""
        provenance = provenance_of(self.ctx, self.data, self.code, self.inputs, group)
        return replace(given, provenance=provenance, grouped=bool(group))


def run(jobs: Sequence[Job], options: WriteOptions, parameters: Parameters) -> list[Report]:
    """Writes, audits and publishes. Several jobs are a group, of which nothing is published unless all of it passes."""
    for job in jobs:
        validate(job.ctx, parameters, on_engine=True)
        require_valid_options(job.ctx, options)
    group = [job.ctx.name for job in jobs] if len(jobs) > 1 else []
    writes = [(job, job.options(options, group)) for job in jobs]
    attempt = Attempt("run", None, writes[0][1].provenance.paths, {**options.options, "parameters": parameters})
    # A recorded call is made again for its table alone, which would split a group.
    with nullcontext() if group else reporting_failure(jobs[0].ctx, attempt):
        members = [(job.ctx, write(job.ctx, job.data, own)) for job, own in writes]
        attempt.batch = members[0][1].id
        members = bind(members) if group else members
        requests = [Request(ctx, batch, audit(ctx, batch, parameters)) for ctx, batch in members]
        return _publish(requests, None)


def run_once(ctx: TableContext, stage: Callable[[], Batch | None], parameters: Parameters) -> Batch | None:
    """Writes, audits and publishes for a caller that may replay its last batch, as a stream does."""
    if batch := stage():
        _after_publish(ctx, batch, publish_once(ctx, batch, parameters))
    return batch


def write_batch(job: Job, options: WriteOptions) -> Batch:
    """Stages a batch, to be audited and published by later calls."""
    options = job.options(options)
    with reporting_failure(job.ctx, Attempt("write", None, options.provenance.paths, options.options)):
        return write(job.ctx, job.data, options)


def audit_batch(ctx: TableContext, batch: Batch, parameters: Parameters) -> Report:
    """Audits a staged batch, and publishes nothing."""
    validate(ctx, parameters, on_engine=False)
    with reporting_failure(ctx, Attempt("audit", batch.id)):
        judged = audit(ctx, batch, parameters)
        return report_on(ctx, batch, judged, sync_ledger(ctx, judged.partitions))


def publish_batch(ctx: TableContext, batch: Batch, partition: Mapping[str, object] | None = None) -> Report:
    """Publishes what passed, after an audit if the batch has none under today's contract."""
    if partition:  # a failed call is not recorded, as making it again would publish the rest of the batch too
        return _publish_named(ctx, batch, Selection.of(partition, batch.partition_by).typed(batch.schema))
    with reporting_failure(ctx, Attempt("publish", batch.id)):
        report = publish(Request(ctx, batch, current_audit(ctx, batch)))[0]
        return _after_publish(ctx, batch, report)


def publish_group(members: Members, decision: Decision | None) -> list[Report]:
    """Publishes a staged batch of each table, unless any is held. A decision overrides all that is held."""
    if decision:
        require_named(decision.by, decision.reason, "An override")
    requests = []
    for ctx, batch in bind(members):
        judged = current_audit(ctx, batch)
        held = {key for key, partition in judged.partitions.items() if partition.held and decision}
        requests.append(Request(ctx, batch, judged, overridden=held))
    return _publish(requests, decision)


def audit_and_publish(
    ctx: TableContext, batch: Batch, parameters: Parameters, only: Collection[PartitionKey] = ()
) -> Report:
    """Audits a batch that is already staged, and publishes what passes. No hook runs, as hooks call this.

    With `only`, it publishes and reports just those partitions, and any that must be published together with them.
    """
    judged = audit(ctx, batch, parameters, to_publish=only)
    report = publish(Request(ctx, batch, judged, only=only or None))[0]
    if not only:
        return report
    shown = judged.bundled_with(only)
    return replace(report, partitions=tuple(each for each in report.partitions if each.key in shown))


def audit_and_override(
    ctx: TableContext, batch: Batch, parameters: Parameters, decision: Decision, accept: Callable[[CheckResult], None]
) -> Report:
    """Audits a batch and publishes all of it on a person's decision, unless `accept` raises for a failed check."""
    judged = audit(ctx, batch, parameters)
    for check in (check for each in judged.partitions.values() for check in each.checks if check.holds):
        accept(check)
    held = [key for key, partition in judged.partitions.items() if partition.held]
    return publish(Request(ctx, batch, judged, overridden=held), decision)[0]


def publish_once(ctx: TableContext, batch: Batch, parameters: Parameters) -> Report:
    """Audits and publishes the partitions that the batch has never published, so that a replay undoes no rollback."""
    judged, rest = ctx.ledger.audits.latest(batch.id), None
    if judged and not (rest := never_published(ctx, batch, judged)):
        return Report(ctx.name, batch.id, ())
    if not (judged and is_current(ctx, batch, judged)):
        judged = audit(ctx, batch, parameters)
    if (report := publish(Request(ctx, batch, judged, only=rest))[0]).held:
        log.warning("%s", report)
    return report


def never_published(ctx: TableContext, batch: Batch, judged: Audit) -> set[PartitionKey]:
    """Returns the batch's partitions that were never published, repaired or discarded."""
    sync_and_finish(ctx, ())
    versions = ctx.ledger.versions.of(judged.partitions)
    went_in = {key for key, own in versions.items() if any(each.identity == batch.identity for each in own)}
    return judged.partitions.keys() - went_in - batch.discarded


@contextmanager
def reporting_failure(ctx: TableContext, attempt: Attempt) -> Iterator[None]:
    """Tells the hooks when the work inside fails because a service does."""
    start = time.monotonic()
    try:
        yield
    except (ServiceError, OSError) as error:
        for hook in ctx.extensions.hooks:
            hook.on_error(ctx, attempt, error, time.monotonic() - start)
        raise


def _publish_named(ctx: TableContext, batch: Batch, selection: Selection) -> Report:
    judged = current_audit(ctx, batch)
    if absent := selection.absent_from(judged.partitions):
        raise UsageError(f"Batch {batch.id} has no partition {absent[0]}. See: wap history {batch.table}")
    keys = judged.bundled_with([key for key in judged.partitions if batch.group or selection.covers(key)])
    report = publish(Request(ctx, batch, judged, only=keys))[0]
    return replace(report, partitions=tuple(each for each in report.partitions if each.key in keys))


def _publish(requests: Sequence[Request], decision: Decision | None) -> list[Report]:
    reports = publish_together(requests, decision)
    return [_after_publish(each.ctx, each.batch, report) for each, report in zip(requests, reports, strict=True)]


def _after_publish(ctx: TableContext, batch: Batch, report: Report) -> Report:
    for hook in ctx.extensions.hooks:
        report = hook.after_publish(ctx, batch, report)
    return report

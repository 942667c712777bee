"""Does the work that a budget deferred. A published partition that then fails loses its signal."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from wap.core.errors import WapError
from wap.core.model.batch import Batch
from wap.core.model.deferred import DeferredWork, WorkKind
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import PartitionVersion
from wap.core.model.report import PartitionReport, Report
from wap.core.model.timeline import in_time_order
from wap.features.budget.deferred import DeferredResults, run_deferred
from wap.features.budget.learning import Memory
from wap.features.budget.scheduler import source_of
from wap.gate.context import TableContext
from wap.gate.extensions import PipelineHook
from wap.gate.pipeline import audit_and_publish
from wap.gate.publish.commit import sync_and_finish
from wap.gate.recheck import audit_in_place
from wap.gate.state.mirror import mirror_signals
from wap.gate.state.sync import sync_ledger

log = logging.getLogger(__name__)


def settle(ctx: TableContext, due_by: datetime | None = None) -> Report:
    """Does the deferred work, and reports on the partitions that it checked. With `due_by`, only if some is due."""
    budgets, checked = ctx.ledger.budgets, dict[PartitionKey, PartitionReport]()
    pending = budgets.deferred()
    if due_by is None or any(work.due <= due_by for work in pending):
        for own in _by_audit(pending, WorkKind.CHECKS):
            checked |= {each.key: each for each in _run_checks(ctx, own)}
        pending = budgets.deferred() if checked else pending
        for own in _by_audit(pending, WorkKind.INCIDENT):
            checked |= {each.key: each for each in _audit_in_full(ctx, own) if each.published}
            budgets.clear(own)
        for own in _by_audit(pending, WorkKind.DIAGNOSIS):
            _diagnose(ctx, own)
            budgets.clear(own)
    return Report(ctx.name, None, tuple(checked.values()))


def _settle_due(ctx: TableContext) -> Sequence[PartitionReport]:
    """Does the deferred work if some is due. What fails is logged, and stays deferred."""
    try:
        return settle(ctx, datetime.now(UTC)).partitions
    except (WapError, OSError) as error:
        log.warning("Checks that the budget left out have yet to run: %s Run: wap settle %s", error, ctx.name)
        return ()


class SettleDeferred(PipelineHook):
    """Runs the deferred work that is due after each run, `publish` and rollback, so that no daemon is needed."""

    def after_publish(self, ctx: TableContext, batch: Batch, report: Report) -> Report:
        found = {each.key: each for each in _settle_due(ctx)}
        partitions = (
            replace(each, checks=found[each.key].checks, published=found[each.key].published)
            if each.key in found and each.published and each.deferred
            else each
            for each in report.partitions
        )
        return replace(report, partitions=tuple(partitions))

    def before_rollback(self, ctx: TableContext, restored: Iterable[PartitionVersion]) -> None:
        """Defers again the checks of the versions that were replaced before all their checks had run."""
        by_audit, now = defaultdict(list), datetime.now(UTC)
        for entry in restored:
            by_audit[entry.audit].append(entry.key)
        audits = (ctx.ledger.audits.get(id_, keys) for id_, keys in by_audit.items())
        unchecked = [(audit, key) for audit in audits for key, each in audit.partitions.items() if each.deferred]
        if unchecked:
            ctx.ledger.budgets.defer([DeferredWork(a.id, key, WorkKind.CHECKS, a.batch, now) for a, key in unchecked])

    def after_rollback(self, ctx: TableContext) -> bool:
        return bool(_settle_due(ctx))


def _by_audit(pending: Sequence[DeferredWork], kind: WorkKind) -> list[list[DeferredWork]]:
    """Groups one kind of work by audit, in the partitions' time order, so that each finds the history before it."""
    of_key, found = defaultdict(list), defaultdict(list)
    for work in (work for work in pending if work.kind is kind):
        of_key[work.key].append(work)
    for work in (work for key in in_time_order(of_key) for work in of_key[key]):
        found[work.audit].append(work)
    return list(found.values())


def _run_checks(ctx: TableContext, pending: Sequence[DeferredWork]) -> Iterator[PartitionReport]:
    budgets, state = ctx.ledger.budgets, sync_and_finish(ctx, [work.key for work in pending])
    histories = {work.key: state.history(work.key) for work in pending}
    lasts = [(work, own.last) for work in pending if (own := histories[work.key]).signal and own.last]
    if audited_since := [work for work, last in lasts if last.batch == work.batch and last.audit != work.audit]:
        budgets.clear(audited_since)  # only a batch's first audit leaves anything out
    live = [work for work, last in lasts if last.audit == work.audit]
    if not live or state.snapshot is None:
        return
    log.info("Running the checks that the budget left out of batch %s", live[0].batch)
    audit = ctx.ledger.audits.get(live[0].audit, [work.key for work in live])
    done = run_deferred(ctx, audit, state.snapshot, histories)
    for work in live:
        report, signal = done.partitions[work.key], state.signals[work.key]
        if work.key not in done.failed:
            budgets.passed(work, report, done.profiles.get(work.key))
            yield replace(report, published=True, overridden_by=signal.overridden_by)
        elif budgets.failed(work, signal):
            log.warning("The signal of %s, %s is withdrawn: it fails a check that was left out", audit.table, work.key)
            yield report
    mirror_signals(ctx)
    budgets.learn(partial(_learn, audit.id, source_of(ctx.ledger.batch(audit.batch)), done))


def _learn(audit: str, source: str, done: DeferredResults, stored: Mapping[str, Any] | None) -> dict[str, Any]:
    memory = Memory.from_json(stored)
    memory.learn_finds(done.found)
    if done.failed:
        memory.learn_verdict(source, True, revised=True)
        memory.outlines = memory.outlines.without(audit)
    return memory.to_json()


def _audit_in_full(ctx: TableContext, pending: Sequence[DeferredWork]) -> Sequence[PartitionReport]:
    """Audits failed partitions in full, which opens their incidents."""
    keys, batch = [work.key for work in pending], ctx.ledger.batch(pending[0].batch)
    audit, state = ctx.ledger.audits.get(pending[0].audit, ()), sync_ledger(ctx, keys)
    lasts = {key: state.history(key).last for key in keys if key not in state.signals}
    keys = [key for key, last in lasts.items() if last and last.audit == audit.id]
    if not keys or state.snapshot is None:
        return ()
    if audit.mode.adds or batch.mode.adds or not ctx.contents(batch):
        return audit_in_place(ctx, state.snapshot, keys, audit.parameters, complete=False).partitions
    # The batch is all of their rows, so it is the batch that is audited, which can then be repaired.
    return [each for each in audit_and_publish(ctx, batch, audit.parameters, keys).partitions if each.key in keys]


def _diagnose(ctx: TableContext, pending: Sequence[DeferredWork]) -> None:
    batch, by_key = ctx.ledger.batch(pending[0].batch), {work.key: work for work in pending}
    keys = [each.key for each in ctx.ledger.incidents.held() if each.batch == batch.id and each.key in by_key]
    audit = ctx.ledger.audits.latest(batch.id) if keys else None
    if audit and audit.id == pending[0].audit and (contents := ctx.contents(batch)):
        for key, diagnosis in ctx.extensions.diagnoser(ctx, batch, audit, keys, contents).items():
            ctx.ledger.budgets.diagnosed(by_key[key], diagnosis)

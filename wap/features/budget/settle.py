"""Settle: does what a budget left for later. A published partition that then fails loses its signal."""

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
from wap.features.budget.deferred import Completed, completed
from wap.features.budget.learning import Memory
from wap.features.budget.scheduler import source_of
from wap.features.diagnosis.outside_causes import diagnose_held
from wap.gate.context import TableContext
from wap.gate.extensions import PipelineHook
from wap.gate.pipeline import audit_and_publish
from wap.gate.publish.commit import sync_and_finish
from wap.gate.recheck import audit_in_place
from wap.gate.state.mirror import mirror_signals
from wap.gate.state.sync import sync_ledger

log = logging.getLogger(__name__)


def settle(ctx: TableContext, due_by: datetime | None = None) -> Report:
    """Reports on the partitions whose checks it ran. With `due_by`, it does nothing unless something is due."""
    budgets, checked = ctx.ledger.budgets, dict[PartitionKey, PartitionReport]()
    debts = budgets.debts()
    if due_by is None or any(debt.due <= due_by for debt in debts):
        for own in _by_audit(debts, WorkKind.CHECKS):
            checked |= {each.key: each for each in _check(ctx, own)}
        debts = budgets.debts() if checked else debts
        for own in _by_audit(debts, WorkKind.INCIDENT):
            checked |= {each.key: each for each in _audited_in_full(ctx, own) if each.published}
            budgets.clear(own)
        for own in _by_audit(debts, WorkKind.DIAGNOSIS):
            _diagnose(ctx, own)
            budgets.clear(own)
    return Report(ctx.name, None, tuple(checked.values()))


def settle_due(ctx: TableContext) -> Sequence[PartitionReport]:
    """After a publication, so that no daemon is needed. What is not done now stays owed."""
    try:
        return settle(ctx, datetime.now(UTC)).partitions
    except (WapError, OSError) as error:
        log.warning("Checks that the budget left out have yet to run: %s Run: wap settle %s", error, ctx.name)
        return ()


class SettleDeferred(PipelineHook):
    """Runs the deferred work that is due after each publication and rollback, so that no daemon is needed."""

    def after_publish(self, ctx: TableContext, batch: Batch, report: Report) -> Report:
        found = {each.key: each for each in settle_due(ctx)}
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
            ctx.ledger.budgets.owe([DeferredWork(a.id, key, WorkKind.CHECKS, a.batch, now) for a, key in unchecked])

    def after_rollback(self, ctx: TableContext) -> bool:
        return bool(settle_due(ctx))


def _by_audit(debts: Sequence[DeferredWork], kind: WorkKind) -> list[list[DeferredWork]]:
    """In the order of their partitions' times, so that each finds the history before it."""
    of_key, found = defaultdict(list), defaultdict(list)
    for debt in (debt for debt in debts if debt.kind is kind):
        of_key[debt.key].append(debt)
    for debt in (debt for key in in_time_order(of_key) for debt in of_key[key]):
        found[debt.audit].append(debt)
    return list(found.values())


def _check(ctx: TableContext, debts: Sequence[DeferredWork]) -> Iterator[PartitionReport]:
    budgets, state = ctx.ledger.budgets, sync_and_finish(ctx, [debt.key for debt in debts])
    histories = {debt.key: state.history(debt.key) for debt in debts}
    lasts = [(debt, own.last) for debt in debts if (own := histories[debt.key]).signal and own.last]
    if audited_since := [debt for debt, last in lasts if last.batch == debt.batch and last.audit != debt.audit]:
        budgets.clear(audited_since)  # only a batch's first audit leaves anything out
    live = [debt for debt, last in lasts if last.audit == debt.audit]
    if not live or state.snapshot is None:
        return
    log.info("Running the checks that the budget left out of batch %s", live[0].batch)
    audit = ctx.ledger.audits.get(live[0].audit, [debt.key for debt in live])
    done = completed(ctx, audit, state.snapshot, histories)
    for debt in live:
        report, signal = done.partitions[debt.key], state.signals[debt.key]
        if debt.key not in done.failed:
            budgets.passed(debt, report, done.profiles.get(debt.key))
            yield replace(report, published=True, overridden_by=signal.overridden_by)
        elif budgets.failed(debt, signal):
            log.warning("The signal of %s, %s is withdrawn: it fails a check that was left out", audit.table, debt.key)
            yield report
    mirror_signals(ctx)
    budgets.learn(partial(_learn, audit.id, source_of(ctx.ledger.batch(audit.batch)), done))


def _learn(audit: str, source: str, done: Completed, stored: Mapping[str, Any] | None) -> dict[str, Any]:
    memory = Memory.from_json(stored)
    memory.learn_finds(done.found)
    if done.failed:
        memory.learn_verdict(source, True, revised=True)
        memory.outlines = memory.outlines.without(audit)
    return memory.to_json()


def _audited_in_full(ctx: TableContext, debts: Sequence[DeferredWork]) -> Sequence[PartitionReport]:
    """That opens their incidents. It is of the batch, where that is all that they have, so that it can be repaired."""
    keys, batch = [debt.key for debt in debts], ctx.ledger.batch(debts[0].batch)
    audit, state = ctx.ledger.audits.get(debts[0].audit, ()), sync_ledger(ctx, keys)
    lasts = {key: state.history(key).last for key in keys if key not in state.signals}
    keys = [key for key, last in lasts.items() if last and last.audit == audit.id]
    if not keys or state.snapshot is None:
        return ()
    if audit.mode.adds or batch.mode.adds or not ctx.contents(batch):
        return audit_in_place(ctx, state.snapshot, keys, audit.parameters, complete=False).partitions
    return [each for each in audit_and_publish(ctx, batch, audit.parameters, keys).partitions if each.key in keys]


def _diagnose(ctx: TableContext, debts: Sequence[DeferredWork]) -> None:
    batch, wanted = ctx.ledger.batch(debts[0].batch), {debt.key: debt for debt in debts}
    keys = [each.key for each in ctx.ledger.incidents.held() if each.batch == batch.id and each.key in wanted]
    audit = ctx.ledger.audits.latest(batch.id) if keys else None
    if audit and audit.id == debts[0].audit and (contents := ctx.contents(batch)):
        for key, diagnosis in diagnose_held(ctx, batch, audit, keys, contents).items():
            ctx.ledger.budgets.diagnosed(wanted[key], diagnosis)

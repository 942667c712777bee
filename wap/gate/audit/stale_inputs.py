"""Holds the partitions that would have rows made from upstream rows which have since been taken back."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from wap.core.model.audit import Audit, JoinPlan
from wap.core.model.batch import Batch, Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind, PartitionReport, Status
from wap.gate.context import TableContext
from wap.gate.state.staleness import Stale, Staleness
from wap.gate.state.sync import TableState


def with_stale_inputs(
    ctx: TableContext,
    batch: Batch,
    judged: Mapping[PartitionKey, PartitionReport],
    plans: Mapping[PartitionKey, JoinPlan],
    state: TableState,
    published: Collection[PartitionKey] = (),
) -> dict[PartitionKey, PartitionReport]:
    """Adds a failed check to each partition that would have rows made from upstream rows that were taken back."""
    staleness, found = Staleness(ctx), dict(judged)
    for key in (key for key in judged if key not in published) if staleness.losses else ():
        own, history = judged[key], state.history(key)
        stale = staleness.of_batch(batch, key, judged) if own.rows and batch.rows else None
        advice = "Build it again from the rows that are signalled now"
        if not stale and history.signal is None and key in plans and _keeps_rows(batch, own, plans[key]):
            stale = staleness.of_rows(ctx.name, history.versions)
            advice = "Those rows are still in the table. Build the whole partition again with --mode replace"
            advice += f", or first run: wap rollback {ctx.name} --batch {stale.batch}" if stale else ""
        if stale:
            found[key] = replace(own, checks=(*own.checks, _held_as(stale, advice)))
    return found


def _keeps_rows(batch: Batch, judged: PartitionReport, plan: JoinPlan) -> bool:
    """Tells whether any of the rows that are in the partition would stay there."""
    all_merged = batch.mode is Mode.MERGE and batch.rows and plan.rows == judged.rows - judged.quarantined
    return bool(plan.found) and not all_merged


def _held_as(stale: Stale, advice: str) -> CheckResult:
    evidence = {"lost_at": stale.loss.at.isoformat()}
    return CheckResult(Kind.STALE_INPUT, None, Status.FAIL, f"{stale}. {advice}", cause="upstream", evidence=evidence)


def has_turned_stale(
    ctx: TableContext, batch: Batch, audit: Audit, state: TableState, keys: Collection[PartitionKey]
) -> bool:
    """Tells whether one of these partitions rests on upstream rows that were taken back after its audit."""
    now = with_stale_inputs(ctx, batch, audit.partitions, audit.plans, state, audit.partitions.keys() - keys)
    last = {key: now[key].checks[-1] for key in keys if now[key] is not audit.partitions[key]}
    return any(all(each.evidence != last[key].evidence for each in audit.partitions[key].checks) for key in last)


def was_made_again(batch: Batch, audit: Audit) -> bool:
    """Tells whether a batch that was held as stale has been sent again since, which calls for another audit."""
    checks = (check for each in audit.partitions.values() for check in each.checks)
    return batch.sent_at > audit.at and any(check.kind is Kind.STALE_INPUT for check in checks)

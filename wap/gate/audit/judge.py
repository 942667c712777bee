"""Judges each partition of a batch as it would be once published."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

import pyarrow as pa

from wap.adapters.staging.sealed import seal
from wap.adapters.tables.format import Snapshot
from wap.core.checks.fit import emptied, partition_results, schema_results
from wap.core.location import Location
from wap.core.model.audit import JoinPlan
from wap.core.model.batch import Batch, Mode, Rows, StagedRows, Subject
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind, PartitionReport, Status
from wap.core.profile.anomalies import AnomalyContext, anomaly_results
from wap.core.profile.history import Past
from wap.core.profile.model import Profile
from wap.core.profile.mutes import Mute
from wap.core.profile.strays import mask_strays
from wap.core.sql.relations import BATCH
from wap.core.sql.text import any_of, quote_all
from wap.gate.audit.carry import leave_states, merging
from wap.gate.audit.excuses import excused
from wap.gate.audit.join import Joining
from wap.gate.audit.profile import Profiler
from wap.gate.audit.required import required_columns
from wap.gate.audit.runner import CheckRunner, Results, plan_runners
from wap.gate.context import TableContext
from wap.gate.extensions import CheckScheduler, IngestResults, RunEveryCheck
from wap.gate.state.candidates import kept_folder, overlaid, rewritten_folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AuditContext:
    """What an audit depends on, besides the rows and the terms."""

    id: str
    now: datetime
    parameters: Mapping[str, Any]
    table: Snapshot | None
    history: Callable[[Collection[PartitionKey]], Sequence[Past]] | None  # None judges the rows by themselves
    always_history: Collection[PartitionKey] = ()  # they count as history whatever their verdict
    mutes: Sequence[Mute] = ()
    unlearnt: Collection[PartitionKey] = ()  # only their earlier publications count as history
    settled: Mapping[PartitionKey, PartitionReport] = field(default_factory=dict)  # they keep their anomaly results
    batch: Batch | None = None
    replaced: Mapping[PartitionKey, int] = field(default_factory=dict)  # the table's rows that would go
    objections: Mapping[PartitionKey, list[CheckResult]] = field(default_factory=dict)  # to publishing them
    contributed: Sequence[Results] = ()  # by the features that are plugged in
    ingested: IngestResults = field(default_factory=IngestResults)
    joining: Joining | None = None  # where the rows are added to the table's
    scheduler: CheckScheduler = field(default_factory=RunEveryCheck)


@dataclass(frozen=True)
class Judgement:
    partitions: dict[PartitionKey, PartitionReport]
    profiles: dict[PartitionKey, Profile]
    plans: Mapping[PartitionKey, JoinPlan]


def judge(ctx: TableContext, contents: Subject, audit_ctx: AuditContext) -> Judgement:
    keys = contents.keys
    plan = plan_runners(ctx, contents, audit_ctx.now, audit_ctx.parameters, audit_ctx.batch)
    uncast = plan.casts.with_samples(plan.casts.run(keys)[0]) if plan.casts else {}
    spelt = plan.spelling.with_samples(plan.spelling.run(keys)[0])
    set_aside = plan.quarantine.with_samples(plan.quarantine.run(keys)[0])
    kept = _without_quarantined(plan.quarantine, set_aside, kept_folder(contents.folder, audit_ctx.id))
    joined = None
    if audit_ctx.joining and isinstance(kept, StagedRows):
        joined = audit_ctx.joining.join(kept, rewritten_folder(contents.folder, audit_ctx.id))
    gate = plan.gate.of(joined.candidate if joined else kept)
    growing = audit_ctx.joining.growing() if audit_ctx.joining else {}
    gate = replace(gate, scanner=merging(gate.scanner, growing))
    profiler, scheduler = Profiler(gate.scanner), audit_ctx.scheduler
    checked, profiles = scheduler.run(gate, profiler, keys, contents.folder)
    checked = gate.with_samples(excused(audit_ctx.joining, gate, kept, checked) if audit_ctx.joining else checked)
    leave_states(gate.scanner, [*gate.metrics, *profiler.metrics], kept_folder(contents.folder, audit_ctx.id), growing)

    quarantined = {key: contents.staged.rows(key) - kept.rows(key) for key in keys}
    # A batch of no rows may have the partition judged as it stands.
    in_place = audit_ctx.batch and (audit_ctx.batch.mode is Mode.RECHECK or audit_ctx.batch.complete)
    rows = {key: contents.rows(key) or (gate.scanner.rows.rows(key) if in_place else 0) for key in keys}
    # An addition of nothing but quarantined rows leaves the partition with those that it had.
    moving = audit_ctx.joining.moving if audit_ctx.joining else ()
    left = {key: gate.scanner.rows.rows(key) if quarantined[key] or key in moving else 0 for key in keys}
    sent = {key: rows[key] - quarantined[key] or left[key] for key in keys}
    fit = fit_results(ctx, contents.staged.schema, contents.declared, sent, audit_ctx.table, audit_ctx.replaced)
    plans, joins = (joined.plans, joined.results) if joined else ({}, {})
    if joined and plans and audit_ctx.joining:
        set_aside |= _past_setting_aside(plan.quarantine.of(joined.candidate), audit_ctx.joining.unaudited(), set_aside)
    results = {
        key: [
            *(r for r in uncast.get(key, ()) if r.holds),
            *fit[key],
            *audit_ctx.ingested.results.get(key, ()),
            *joins.get(key, ()),
            *audit_ctx.objections.get(key, ()),
            *(result for found in audit_ctx.contributed for result in found.get(key, ())),
            *set_aside[key],
            *spelt[key],
            *checked[key],
        ]
        for key in keys
    }
    for key in (key for key in moving if key in plans and not plans[key].rows and not contents.rows(key)):
        results[key] = [emptied(), *audit_ctx.objections.get(key, ())]
        profiles.pop(key, None)
    compare = partial(judge_anomalies, ctx, profiles, results, audit_ctx, plans)
    for key, found in scheduler.anomalies(keys, compare).items():
        results[key] += found
    reports = {key: PartitionReport(key, rows[key], tuple(results[key]), quarantined[key]) for key in keys}
    reports, profiles = mask_strays(gate.scanner.scope.secrets, reports, profiles)
    return Judgement(reports, profiles if scheduler.keeps_profiles else {}, plans)


def _past_setting_aside(quarantine: CheckRunner, keys: Sequence[PartitionKey], of_the_batch: Results) -> Results:
    """Rows that are in the table already cannot be quarantined, so they hold their partition."""
    found = quarantine.with_samples(quarantine.run(keys)[0]) if keys and quarantine.checks else {}
    return {
        key: [
            replace(result, status=Status.FAIL, message=f"{result.message}, which are in the table already")
            if result.unexpected
            else result
            if result.holds
            else own
            for result, own in zip(results, of_the_batch[key], strict=True)
        ]
        for key, results in found.items()
    }


def judge_anomalies(
    ctx: TableContext,
    profiles: Mapping[PartitionKey, Profile],
    others: Results,
    audit_ctx: AuditContext,
    plans: Mapping[PartitionKey, JoinPlan],
) -> Results:
    if audit_ctx.history is None or not ctx.resolved.contract.anomalies.enabled:
        return {}
    log.info("Comparing with history")
    judged = {key: profile for key, profile in profiles.items() if key not in audit_ctx.settled}
    failed = {key for key in judged if any(result.holds for result in others[key])}
    unlearnt, incomplete = {*failed, *audit_ctx.unlearnt}, {key for key, plan in plans.items() if not plan.complete}
    learnt = {name: factor for each in ctx.extensions.contributors for name, factor in each.sensitivity(ctx).items()}
    mutes = [*audit_ctx.mutes, *audit_ctx.ingested.mutes]
    given = AnomalyContext(audit_ctx.history(judged), unlearnt, audit_ctx.always_history, mutes, incomplete, learnt)
    kept = {
        key: [c for c in partition.checks if c.kind is Kind.ANOMALY] for key, partition in audit_ctx.settled.items()
    }
    return kept | anomaly_results(judged, ctx.resolved.contract.anomalies, given)


def fit_results(
    ctx: TableContext,
    schema: pa.Schema,
    declared: Collection[PartitionKey],
    rows: Mapping[PartitionKey, int],
    table: Snapshot | None,
    replaced: Mapping[PartitionKey, int],
) -> dict[PartitionKey, list[CheckResult]]:
    columns = schema_results(schema, ctx.resolved.contract, required_columns(ctx, table, schema))
    return {
        key: columns + partition_results(key, count, replaced.get(key, 0), declared=key in declared)
        for key, count in rows.items()
    }


def _without_quarantined(quarantine: CheckRunner, results: Results, folder: Location) -> Rows:
    scanner, staged = quarantine.scanner, quarantine.scanner.rows
    split = [
        key
        for key, found in results.items()
        if any(result.unexpected for result in found) and all(result.status is not Status.ERROR for result in found)
    ]
    if not split:
        return staged
    log.info("Setting quarantined rows aside")
    failing = any_of(check.failing for check in quarantine.checks)
    columns = ", ".join(quote_all(staged.schema.names))

    def save(where: str, keys: Collection[PartitionKey], target: Location) -> None:
        query = scanner.query(f"SELECT {columns} FROM {BATCH} WHERE {where}", keys)
        scanner.ctx.engine.save(query, staged.schema, target, staged.partition_by)

    save(f"NOT ({failing})", split, folder)
    if isinstance(staged, StagedRows):
        return overlaid(staged, seal(folder, staged.schema, staged.partition_by, {}), split)
    if whole := staged.files.keys() - split:  # one relation cannot hold both a table's rows and files
        save("TRUE", whole, folder / "rows=whole")  # named as a partition's folder, which sealing looks into
    return seal(folder, staged.schema, staged.partition_by, {})

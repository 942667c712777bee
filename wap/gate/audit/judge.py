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
from wap.core.checks.fit import emptied, no_rows, partition_results, schema_results
from wap.core.contract.model import Contract
from wap.core.location import Location
from wap.core.model.audit import JoinPlan
from wap.core.model.batch import Batch, Contents, Mode, Rows, StagedRows, Subject
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind, PartitionReport, Status
from wap.core.profile.anomalies import AnomalyContext, anomaly_results
from wap.core.profile.build import scan_metrics
from wap.core.profile.history import Past
from wap.core.profile.model import Profile
from wap.core.profile.mutes import Mute
from wap.core.profile.strays import mask_strays
from wap.core.sql.relations import BATCH
from wap.core.sql.text import any_of, quote_all
from wap.gate.audit.carry import save_states, with_merged_states, with_saved_states
from wap.gate.audit.excuses import excused
from wap.gate.audit.join import Joined, Joining
from wap.gate.audit.profile import Profiler
from wap.gate.audit.required import required_columns
from wap.gate.audit.runner import CheckRunner, CheckRunners, Results, plan_runners
from wap.gate.context import TableContext
from wap.gate.extensions import CheckScheduler, IngestResults, RunEveryCheck
from wap.gate.state.candidates import kept_folder, overlaid, rewritten_folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AuditContext:
    """What an audit depends on, besides the rows and the contract."""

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
    replaced: Mapping[PartitionKey, int] = field(default_factory=dict)  # counts of the rows that would go
    objections: Mapping[PartitionKey, list[CheckResult]] = field(default_factory=dict)  # results that hold them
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
    """Runs every check on the rows, and returns each partition's results and profile. It writes no ledger record."""
    if ctx.contract.changes and not audit_ctx.batch and isinstance(contents, Contents):
        audit_ctx = replace(audit_ctx, joining=Joining.alone(ctx, contents))
    keys, joining, scheduler = contents.keys, audit_ctx.joining, audit_ctx.scheduler
    merged = joining.schema(contents.staged.schema) if joining and joining.batch.mode is Mode.MERGE else None
    runners = plan_runners(ctx, contents, audit_ctx.now, audit_ctx.parameters, audit_ctx.batch, merged)

    # Check the rows as they were sent.
    uncast = runners.casts.run_with_samples(keys) if runners.casts else {}
    spelling = runners.spelling.run_with_samples(keys)
    set_aside, of_feed = runners.quarantine.run_with_samples(keys), runners.feed.run_with_samples(keys)

    # Build each partition as it would be published, and check that.
    kept = _without_quarantined(runners.quarantine, set_aside, kept_folder(contents.folder, audit_ctx.id))
    joined = None
    if joining and isinstance(kept, StagedRows):
        joined = joining.join(kept, rewritten_folder(contents.folder, audit_ctx.id))
    candidate, plans, joins = (joined.candidate, joined.plans, joined.results) if joined else (kept, {}, {})
    checked, profiles = _check_and_profile(runners.gate.of(candidate), joined, contents, audit_ctx)
    counts = [_row_counts(key, contents, kept, candidate, audit_ctx.batch) for key in keys]
    fit = _fit_of_candidate(ctx, contents, counts, candidate, audit_ctx)
    if joining and plans:
        set_aside |= _failures_in_table(runners, candidate, joining.unaudited(), set_aside)

    # Gather the results, in the order in which a report shows them.
    failed_casts = {key: [result for result in found if result.holds] for key, found in uncast.items()}
    occasional = (audit_ctx.ingested.results, joins, audit_ctx.objections, *audit_ctx.contributed)
    results: Results = {}
    for key in keys:
        others = (result for found in occasional for result in found.get(key, ()))
        on_sent = [*failed_casts.get(key, ()), *fit[key], *others, *set_aside[key], *spelling[key], *of_feed[key]]
        results[key] = [*on_sent, *checked[key]]
        if joining and not candidate.rows(key) and _is_left_empty(key, joining, contents, plans):
            standing = [result for result in on_sent if result.kind is not Kind.ROW_COUNT]
            if not may_leave_empty(ctx.contract, joining.batch):
                standing = [*audit_ctx.objections.get(key, ())]
            results[key] = _of_emptied(standing, checked[key]) if key in plans else standing
            profiles.pop(key, None)

    # Anomalies come last, as a partition that has failed is no history for the next.
    compare = partial(judge_anomalies, ctx, profiles, results, audit_ctx, plans)
    for key, found in scheduler.anomalies(keys, compare).items():
        results[key] += found
    reports = {each.key: replace(each, checks=tuple(results[each.key])) for each in counts}
    reports, profiles = mask_strays(runners.gate.scanner.scope.secrets, reports, profiles)
    return Judgement(reports, profiles if scheduler.keeps_profiles else {}, plans)


def may_leave_empty(contract: Contract, batch: Batch) -> bool:
    """Tells whether a batch applies a change feed, or completes a partition that such a feed may have emptied."""
    completes = batch.mode is Mode.RECHECK and batch.complete
    return contract.changes is not None and (batch.mode is Mode.MERGE or completes)


def _is_left_empty(
    key: PartitionKey, joining: Joining, contents: Subject, plans: Mapping[PartitionKey, JoinPlan]
) -> bool:
    """Tells whether a partition has no rows because of a feed, or because a merge has moved them all out."""
    if may_leave_empty(joining.ctx.contract, joining.batch):
        return key in plans or contents.rows(key) > 0  # its deletes have left no row, or it could not be applied
    return key in joining.moving and key in plans and not plans[key].rows and not contents.rows(key)


def _of_emptied(standing: Sequence[CheckResult], checked: Sequence[CheckResult]) -> list[CheckResult]:
    """Returns an emptied partition's results. Of the checks on rows, only a reconciliation can find fault with it."""
    return [emptied(), *standing, *(result for result in checked if result.kind is Kind.RECONCILE)]


def judge_emptied(
    ctx: TableContext, contents: Subject, keys: Collection[PartitionKey], audit_ctx: AuditContext
) -> dict[PartitionKey, PartitionReport]:
    """Judges the partitions that a replacement empties."""
    found: Results = {}
    if keys and ctx.resolved.contract.reconcile:
        runner = plan_runners(ctx, contents, audit_ctx.now, audit_ctx.parameters, audit_ctx.batch).gate
        found, _ = replace(runner, checks=[each for each in runner.checks if each.kind is Kind.RECONCILE]).run([*keys])
    results = {key: _of_emptied(audit_ctx.objections[key], found.get(key, ())) for key in keys}
    return {key: PartitionReport(key, 0, tuple(own)) for key, own in results.items()}


def _check_and_profile(
    runner: CheckRunner, joined: Joined | None, contents: Subject, audit_ctx: AuditContext
) -> tuple[Results, dict[PartitionKey, Profile]]:
    """Runs the main checks and the profile in one scan, and saves the states that the next append builds on."""
    joining = audit_ctx.joining
    growing = joining.growing(joined.plans) if joining and joined else {}
    scanned = scan_metrics(runner.scanner.scope)
    metrics = [*runner.metrics, *(metric for own in scanned.values() for metric in own.values())]
    if joined and joining and joining.batch.mode is Mode.MERGE:
        runner = replace(runner, scanner=with_merged_states(runner.scanner, growing, joined, metrics))
    else:
        runner = replace(runner, scanner=with_saved_states(runner.scanner, growing))
    checked, profiles = audit_ctx.scheduler.run(
        runner, Profiler(runner.scanner, scanned), contents.keys, contents.folder
    )
    checked = runner.with_samples(excused(joining, runner, joined.brought, checked) if joining and joined else checked)
    save_states(runner.scanner, metrics, kept_folder(contents.folder, audit_ctx.id), growing)
    return checked, profiles


def _row_counts(
    key: PartitionKey, contents: Subject, kept: Rows, candidate: Rows, batch: Batch | None
) -> PartitionReport:
    """Returns a partition's report with its row counts, and no results yet."""
    # A batch of no rows may have the partition judged as it stands.
    in_place = batch and (batch.mode is Mode.RECHECK or batch.complete)
    rows = contents.rows(key) or (candidate.rows(key) if in_place else 0)
    return PartitionReport(key, rows, (), contents.staged.rows(key) - kept.rows(key))


def _fit_of_candidate(
    ctx: TableContext, contents: Subject, counts: Sequence[PartitionReport], candidate: Rows, audit_ctx: AuditContext
) -> Results:
    moving, rows = audit_ctx.joining.moving if audit_ctx.joining else (), {}
    for each in counts:
        # An addition of nothing but quarantined rows leaves the partition with those that it had.
        left = candidate.rows(each.key) if each.quarantined or each.key in moving else 0
        rows[each.key] = each.rows - each.quarantined or left
    return fit_results(ctx, candidate.schema, contents.declared, rows, audit_ctx.table, audit_ctx.replaced)


def _failures_in_table(runners: CheckRunners, rows: Rows, keys: Sequence[PartitionKey], of_batch: Results) -> Results:
    """Fails the quarantine rules that the table's own rows break, as it is too late to set those rows aside."""

    def combined(whole: CheckResult, own: CheckResult) -> CheckResult:
        if whole is not own and whole.unexpected:
            return replace(whole, status=Status.FAIL, message=f"{whole.message}, which are in the table already")
        return whole if whole.holds else own

    runner = replace(runners.gate.of(rows), checks=list(runners.in_table.values()))
    found = runner.run_with_samples(keys) if keys and runner.checks else {}
    whole = {key: dict(zip(runners.in_table, results, strict=True)) for key, results in found.items()}
    return {key: [combined(whole[key].get(i, own), own) for i, own in enumerate(of_batch[key])] for key in found}


def judge_anomalies(
    ctx: TableContext,
    profiles: Mapping[PartitionKey, Profile],
    others: Results,
    audit_ctx: AuditContext,
    plans: Mapping[PartitionKey, JoinPlan],
) -> Results:
    """Compares each profile with history. A partition that fails in `others` is no history for the rest."""
    if audit_ctx.history is None or not ctx.resolved.contract.anomalies.enabled:
        return {}
    log.info("Comparing with history")
    judged = {key: profile for key, profile in profiles.items() if key not in audit_ctx.settled}
    failed = {key for key in judged if any(result.holds for result in others[key])}
    unlearnt, incomplete = {*failed, *audit_ctx.unlearnt}, {key for key, plan in plans.items() if not plan.complete}
    learnt = {name: factor for each in ctx.extensions.contributors for name, factor in each.sensitivity(ctx).items()}
    mutes = [*audit_ctx.mutes, *audit_ctx.ingested.mutes]
    given = AnomalyContext(audit_ctx.history(judged), unlearnt, audit_ctx.always_history, mutes, incomplete, learnt)
    kept = {key: [c for c in own.checks if c.kind is Kind.ANOMALY] for key, own in audit_ctx.settled.items()}
    return kept | anomaly_results(judged, ctx.resolved.contract.anomalies, replace(given, zone=ctx.contract.timezone))


def fit_results(
    ctx: TableContext,
    schema: pa.Schema,
    declared: Collection[PartitionKey],
    rows: Mapping[PartitionKey, int],
    table: Snapshot | None,
    replaced: Mapping[PartitionKey, int],
) -> Results:
    """Checks that the columns fit the contract and the table, and that each partition's value and size are sound."""
    columns = schema_results(schema, ctx.resolved.contract, required_columns(ctx, table, schema))
    if_empty = no_rows(schema, ctx.resolved.contract, table and table.schema)
    return {
        key: columns + partition_results(key, count, replaced.get(key, 0), declared=key in declared, if_empty=if_empty)
        for key, count in rows.items()
    }


def _without_quarantined(quarantine: CheckRunner, results: Results, folder: Location) -> Rows:
    """Returns the rows that pass the quarantine rules, and writes the partitions that lose rows to `folder`."""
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

    save(f"NOT coalesce({failing}, FALSE)", split, folder)
    if isinstance(staged, StagedRows):
        return overlaid(staged, seal(folder, staged.schema, staged.partition_by, {}), split)
    if whole := staged.files.keys() - split:  # one relation cannot hold both a table's rows and files
        save("TRUE", whole, folder / "rows=whole")  # named as a partition's folder, which sealing looks into
    return seal(folder, staged.schema, staged.partition_by, {})

"""Runs the checks that an audit left out, on its partitions as they were published."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from wap.adapters.tables.format import Snapshot
from wap.core.checks.model import Check
from wap.core.checks.plan import plan_checks
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Mode, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.report import CheckResult, Kind, PartitionReport, Status
from wap.core.privacy.masking import masked
from wap.core.profile.build import scan_metrics
from wap.core.profile.model import Profile
from wap.core.profile.strays import mask_strays
from wap.features.budget.offers import ANOMALY, anomaly_finds
from wap.gate.audit.carry import save_states, with_saved_states
from wap.gate.audit.history import history_of
from wap.gate.audit.judge import AuditContext, judge_anomalies
from wap.gate.audit.profile import Profiler
from wap.gate.audit.runner import CheckRunner, scanner_of
from wap.gate.context import TableContext
from wap.gate.state.candidates import Candidate, kept_folder, new_files, published_schema


@dataclass(frozen=True)
class DeferredResults:
    partitions: Mapping[PartitionKey, PartitionReport]
    profiles: Mapping[PartitionKey, Profile]
    failed: set[PartitionKey]  # in a way that nobody has overridden
    found: Mapping[str, bool]  # whether each check that ran found a fault


def run_deferred(
    ctx: TableContext, audit: Audit, table: Snapshot, histories: Mapping[PartitionKey, PartitionHistory]
) -> DeferredResults:
    """Runs the checks that an audit deferred, with that audit's clock and parameters and the current contract."""
    keys, batch = list(audit.partitions), ctx.ledger.batch(audit.batch)
    deferred, folder = {id_ for each in audit.partitions.values() for id_ in each.deferred}, ctx.folder(batch)
    growing = {key: histories[key] for key in keys if audit.mode is Mode.APPEND}
    scanner = with_saved_states(scanner_of(ctx, _rows(ctx, batch, audit, table), audit.at, audit.parameters), growing)
    all_checks = CheckRunner(scanner, plan_checks(ctx.resolved, scanner.scope))
    replaced = _replaced_ids(all_checks.checks, audit, is_current=audit.terms == ctx.resolved.fingerprint)
    runner = replace(all_checks, checks=[check for check in all_checks.checks if check.id in replaced])
    profiler = Profiler(scanner, scan_metrics(scanner.scope))
    checked, measured = runner.run(keys, profiler.metrics if ANOMALY in deferred else ())
    profiles = profiler.profiles(keys, folder, measured) if ANOMALY in deferred else {}
    checked = runner.with_samples(checked)
    save_states(scanner, [*all_checks.metrics, *profiler.metrics], kept_folder(folder, audit.id), growing)

    ids = [check.id for check in runner.checks]
    found = {id_: any(checked[key][i].status is not Status.PASS for key in keys) for i, id_ in enumerate(ids)}
    late: dict[PartitionKey, dict[str, list[CheckResult]]] = {key: {id_: [] for id_ in deferred} for key in keys}
    for key in keys:
        for id_, result in zip(ids, checked[key], strict=True):
            late[key][replaced[id_]].append(result)
    if ANOMALY in deferred:
        history, mutes = partial(history_of, ctx, batch=batch.id), ctx.ledger.mutes.in_force()
        audit_ctx = AuditContext(audit.id, audit.at, audit.parameters, table, history, mutes=mutes)
        anomalies = judge_anomalies(ctx, profiles, checked, audit_ctx, audit.plans)
        found |= anomaly_finds((each for own in anomalies.values() for each in own), scanner.rows.schema.names)
        for key in keys:
            late[key][ANOMALY] = _not_overridden(audit.partitions[key], anomalies.get(key, []))
    before = {each.key: each for each in masked(audit, ctx.resolved)}
    partitions = {key: _amended(audit.partitions[key], before[key], late[key]) for key in keys}
    failed = {key for key in keys if any(r.holds for id_ in audit.partitions[key].deferred for r in late[key][id_])}
    return DeferredResults(*mask_strays(scanner.scope.secrets, partitions, profiles), failed, found)


def _replaced_ids(checks: Sequence[Check], audit: Audit, *, is_current: bool) -> dict[str, str]:
    """Maps the id of each check that must run to the id of the skipped check whose result it replaces."""
    results = [result for partition in audit.partitions.values() for result in partition.checks]
    skipped = {id_: (each.check, each.column) for each in results if (id_ := each.deferred) and id_ != ANOMALY}
    if is_current or not skipped:
        return {id_: id_ for id_ in skipped}
    # Under a changed contract an id may mean another check, so every check runs that the audit may not have run.
    ran = {(each.check, each.column) for each in results} - set(skipped.values())
    unrun = (check for check in checks if (check.name, check.column) not in ran and check.on_fail != "quarantine")
    return dict.fromkeys((check.id for check in unrun), min(skipped))


def _rows(ctx: TableContext, batch: Batch, audit: Audit, table: Snapshot) -> Candidate:
    """Returns the rows to check. Where the batch's files are the whole partition it uses those, as they read faster."""
    is_whole = audit.mode is not Mode.APPEND and all(plan.dropped is None for plan in audit.plans.values())
    contents = ctx.contents(batch) if is_whole else None
    if contents and (files := new_files(contents, audit)):
        return Candidate(files)
    sent = published_schema(ctx, audit.mode, batch.schema, table)
    schema = pa.schema([field for field in sent if field.name in table.schema.names])
    rows = {key: audit.plans[key].rows if audit.plans else audit.kept(key) for key in audit.partitions}
    return Candidate(StagedRows(schema, batch.partition_by, {}), table, rows)


def _amended(stored: PartitionReport, shown: PartitionReport, late: Mapping[str, list[CheckResult]]) -> PartitionReport:
    """Puts the late results into a report. The whole profile's anomalies replace a partial one's, unless overridden."""
    checks: list[CheckResult] = []
    for own, result in zip(stored.checks, shown.checks, strict=True):
        if own.deferred:
            checks += late[own.deferred]
        elif not (own.kind is Kind.ANOMALY and ANOMALY in late) or own.holds:
            checks.append(result)
    return replace(stored, checks=tuple(checks))


def _not_overridden(stored: PartitionReport, anomalies: list[CheckResult]) -> list[CheckResult]:
    """Drops the anomalies that would hold a partition which a person has already accepted as unusual."""
    is_accepted = any(each.kind is Kind.ANOMALY and each.holds for each in stored.checks)
    return [each for each in anomalies if not (is_accepted and each.kind is Kind.ANOMALY and each.holds)]

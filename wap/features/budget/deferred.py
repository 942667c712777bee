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
from wap.core.profile.model import Profile
from wap.core.profile.strays import mask_strays
from wap.features.budget.offers import ANOMALY, anomaly_finds
from wap.gate.audit.carry import leave_states, merging
from wap.gate.audit.history import history_of
from wap.gate.audit.judge import AuditContext, judge_anomalies
from wap.gate.audit.profile import Profiler
from wap.gate.audit.runner import CheckRunner, scanner_of
from wap.gate.context import TableContext
from wap.gate.state.candidates import Candidate, kept_folder, new_files


@dataclass(frozen=True)
class Completed:
    partitions: Mapping[PartitionKey, PartitionReport]
    profiles: Mapping[PartitionKey, Profile]
    failed: set[PartitionKey]  # in a way that nobody has overridden
    found: Mapping[str, bool]  # by each check that ran


def completed(
    ctx: TableContext, audit: Audit, table: Snapshot, histories: Mapping[PartitionKey, PartitionHistory]
) -> Completed:
    """With that audit's clock and parameters, and today's checks."""
    keys, batch = list(audit.partitions), ctx.ledger.batch(audit.batch)
    owed, folder = {id_ for each in audit.partitions.values() for id_ in each.deferred}, ctx.folder(batch)
    growing = {key: histories[key] for key in keys if audit.mode is Mode.APPEND}
    scanner = merging(scanner_of(ctx, _rows(ctx, batch, audit, table), audit.at, audit.parameters), growing)
    every = CheckRunner(scanner, plan_checks(ctx.resolved, scanner.scope))
    places = _places(every.checks, audit, is_current=audit.terms == ctx.resolved.fingerprint)
    gate = replace(every, checks=[check for check in every.checks if check.id in places])
    profiler = Profiler(scanner)
    checked, measured = gate.run(keys, profiler.metrics if ANOMALY in owed else ())
    profiles = profiler.profiles(keys, folder, measured) if ANOMALY in owed else {}
    checked = gate.with_samples(checked)
    leave_states(scanner, [*every.metrics, *profiler.metrics], kept_folder(folder, audit.id), growing)

    ids = [check.id for check in gate.checks]
    found = {id_: any(checked[key][i].status is not Status.PASS for key in keys) for i, id_ in enumerate(ids)}
    late: dict[PartitionKey, dict[str, list[CheckResult]]] = {key: {id_: [] for id_ in owed} for key in keys}
    for key in keys:
        for id_, result in zip(ids, checked[key], strict=True):
            late[key][places[id_]].append(result)
    if ANOMALY in owed:
        history, mutes = partial(history_of, ctx, batch=batch.id), ctx.ledger.mutes.in_force()
        audit_ctx = AuditContext(audit.id, audit.at, audit.parameters, table, history, mutes=mutes)
        anomalies = judge_anomalies(ctx, profiles, checked, audit_ctx, audit.plans)
        found |= anomaly_finds((each for own in anomalies.values() for each in own), scanner.rows.schema.names)
        for key in keys:
            late[key][ANOMALY] = _not_overridden(audit.partitions[key], anomalies.get(key, []))
    before = {each.key: each for each in masked(audit, ctx.resolved)}
    partitions = {key: _amended(audit.partitions[key], before[key], late[key]) for key in keys}
    failed = {key for key in keys if any(r.holds for id_ in audit.partitions[key].deferred for r in late[key][id_])}
    return Completed(*mask_strays(scanner.scope.secrets, partitions, profiles), failed, found)


def _places(checks: Sequence[Check], audit: Audit, *, is_current: bool) -> dict[str, str]:
    """For each of today's checks that must run, the id of the skipped one whose place its result takes.

    An id may mean another check once the terms have changed, so then all run that the audit may not have run.
    """
    results = [result for partition in audit.partitions.values() for result in partition.checks]
    skipped = {id_: (each.check, each.column) for each in results if (id_ := each.deferred) and id_ != ANOMALY}
    if is_current or not skipped:
        return {id_: id_ for id_ in skipped}
    ran = {(each.check, each.column) for each in results} - set(skipped.values())
    unrun = (check for check in checks if (check.name, check.column) not in ran and check.on_fail != "quarantine")
    return dict.fromkeys((check.id for check in unrun), min(skipped))


def _rows(ctx: TableContext, batch: Batch, audit: Audit, table: Snapshot) -> Candidate:
    """From the batch's own files where they are the whole partition, as those are quicker to read."""
    contents = None if audit.mode is Mode.APPEND else ctx.contents(batch)
    if contents and (files := new_files(contents, audit)):
        return Candidate(files)
    schema = pa.schema([field for field in batch.schema if field.name in table.schema.names])
    rows = {key: audit.plans[key].rows if audit.plans else audit.kept(key) for key in audit.partitions}
    return Candidate(StagedRows(schema, batch.partition_by, {}), table, rows)


def _amended(stored: PartitionReport, shown: PartitionReport, late: Mapping[str, list[CheckResult]]) -> PartitionReport:
    """The findings of a partial profile give way to those of the whole, bar any that a person has overridden."""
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

"""Judges each partition of a batch as it would be once published."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

import pyarrow as pa

from wap.adapters.tables.delta.snapshot import Snapshot
from wap.adapters.tables.delta.staging import seal
from wap.core.checks.fit import emptied, partition_results, schema_results
from wap.core.location import Location
from wap.core.model.audit import Plan
from wap.core.model.batch import Batch, Mode, Rows, StagedRows, Subject
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, PartitionReport, Status
from wap.core.profile.anomalies import Circumstances, anomaly_results
from wap.core.profile.history import Past
from wap.core.profile.model import Profile
from wap.core.profile.mutes import Mute
from wap.core.profile.strays import concealed
from wap.core.sql.relations import BATCH
from wap.core.sql.text import any_of, quote_all
from wap.features.budget.scheduler import Ration
from wap.features.incidents.learning import leniency
from wap.gate.audit.carry import leave_states, merging
from wap.gate.audit.excuses import excused
from wap.gate.audit.ingest import Awareness
from wap.gate.audit.join import Joining
from wap.gate.audit.profile import Profiler
from wap.gate.audit.required import required_columns
from wap.gate.audit.runner import Examination, Results, plan_examinations
from wap.gate.context import Workspace
from wap.gate.state.candidates import kept_folder, overlaid, rewritten_folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Occasion:
    """What an audit depends on, besides the rows and the terms."""

    id: str
    now: datetime
    parameters: Mapping[str, Any]
    table: Snapshot | None
    history: Callable[[Collection[PartitionKey]], Sequence[Past]] | None  # None judges the rows by themselves
    standing: Collection[PartitionKey] = ()  # they count as history whatever their verdict
    mutes: Sequence[Mute] = ()
    unlearnt: Collection[PartitionKey] = ()  # only their earlier publications count as history
    settled: Mapping[PartitionKey, PartitionReport] = field(default_factory=dict)  # they keep their anomaly results
    batch: Batch | None = None
    replaced: Mapping[PartitionKey, int] = field(default_factory=dict)  # the table's rows that would go
    objections: Mapping[PartitionKey, list[CheckResult]] = field(default_factory=dict)  # to publishing them
    barred: Mapping[PartitionKey, list[CheckResult]] = field(default_factory=dict)  # by a broken circuit upstream
    awareness: Awareness = field(default_factory=Awareness)
    joining: Joining | None = None  # where the rows are added to the table's
    ration: Ration | None = None  # where a budget may leave soft checks out


@dataclass(frozen=True)
class Judgement:
    partitions: dict[PartitionKey, PartitionReport]
    profiles: dict[PartitionKey, Profile]
    plans: Mapping[PartitionKey, Plan]


def judge(workspace: Workspace, contents: Subject, occasion: Occasion) -> Judgement:
    keys = contents.keys
    plan = plan_examinations(workspace, contents, occasion.now, occasion.parameters, occasion.batch)
    uncast = plan.casts.with_samples(plan.casts.run(keys)[0]) if plan.casts else {}
    spelt = plan.spelling.with_samples(plan.spelling.run(keys)[0])
    set_aside = plan.quarantine.with_samples(plan.quarantine.run(keys)[0])
    kept = _without_quarantined(plan.quarantine, set_aside, kept_folder(contents.folder, occasion.id))
    joined = None
    if occasion.joining and isinstance(kept, StagedRows):
        joined = occasion.joining.join(kept, rewritten_folder(contents.folder, occasion.id))
    gate = plan.gate.of(joined.candidate if joined else kept)
    growing = occasion.joining.growing() if occasion.joining else {}
    gate = replace(gate, scanner=merging(gate.scanner, growing))
    profiler, ration = Profiler(gate.scanner), occasion.ration
    checked, profiles = (ration.examine if ration else _in_full)(gate, profiler, keys, contents.folder)
    checked = gate.with_samples(excused(occasion.joining, gate, kept, checked) if occasion.joining else checked)
    leave_states(gate.scanner, [*gate.metrics, *profiler.metrics], kept_folder(contents.folder, occasion.id), growing)

    quarantined = {key: contents.staged.rows(key) - kept.rows(key) for key in keys}
    # A batch of no rows may have the partition judged as it stands.
    in_place = occasion.batch and (occasion.batch.mode is Mode.RECHECK or occasion.batch.complete)
    rows = {key: contents.rows(key) or (gate.scanner.rows.rows(key) if in_place else 0) for key in keys}
    # An addition of nothing but quarantined rows leaves the partition with those that it had.
    moving = occasion.joining.moving if occasion.joining else ()
    left = {key: gate.scanner.rows.rows(key) if quarantined[key] or key in moving else 0 for key in keys}
    sent = {key: rows[key] - quarantined[key] or left[key] for key in keys}
    fit = fit_results(workspace, contents.staged.schema, contents.declared, sent, occasion.table, occasion.replaced)
    plans, joins = (joined.plans, joined.results) if joined else ({}, {})
    if joined and plans and occasion.joining:
        set_aside |= _past_setting_aside(plan.quarantine.of(joined.candidate), occasion.joining.unaudited(), set_aside)
    results = {
        key: [
            *(r for r in uncast.get(key, ()) if r.holds),
            *fit[key],
            *occasion.awareness.results.get(key, ()),
            *joins.get(key, ()),
            *occasion.objections.get(key, ()),
            *occasion.barred.get(key, ()),
            *set_aside[key],
            *spelt[key],
            *checked[key],
        ]
        for key in keys
    }
    for key in (key for key in moving if key in plans and not plans[key].rows and not contents.rows(key)):
        results[key] = [emptied(), *occasion.objections.get(key, ())]
        profiles.pop(key, None)
    compare = partial(judge_anomalies, workspace, profiles, results, occasion, plans)
    for key, found in (ration.anomalies(keys, compare) if ration else compare()).items():
        results[key] += found
    reports = {key: PartitionReport(key, rows[key], tuple(results[key]), quarantined[key]) for key in keys}
    reports, profiles = concealed(gate.scanner.scope.secrets, reports, profiles)
    return Judgement(reports, {} if ration and not ration.has_whole_profiles else profiles, plans)


def _in_full(
    gate: Examination, profiler: Profiler, keys: Sequence[PartitionKey], folder: Location
) -> tuple[Results, dict[PartitionKey, Profile]]:
    checked, measured = gate.run(keys, profiler.metrics)  # the checks and the profile share their scan
    return checked, profiler.profiles(keys, folder, measured)


def _past_setting_aside(quarantine: Examination, keys: Sequence[PartitionKey], of_the_batch: Results) -> Results:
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
    workspace: Workspace,
    profiles: Mapping[PartitionKey, Profile],
    others: Results,
    occasion: Occasion,
    plans: Mapping[PartitionKey, Plan],
) -> Results:
    if occasion.history is None or not workspace.terms.contract.anomalies.enabled:
        return {}
    log.info("Comparing with history")
    judged = {key: profile for key, profile in profiles.items() if key not in occasion.settled}
    failed = {key for key in judged if any(result.holds for result in others[key])}
    unlearnt, incomplete = {*failed, *occasion.unlearnt}, {key for key, plan in plans.items() if not plan.complete}
    learnt = leniency(workspace.ledger.incidents.with_feedback()) if workspace.has_ledger else {}
    mutes = [*occasion.mutes, *occasion.awareness.mutes]
    given = Circumstances(occasion.history(judged), unlearnt, occasion.standing, mutes, incomplete, learnt)
    kept = {key: [c for c in partition.checks if c.check == "anomaly"] for key, partition in occasion.settled.items()}
    return kept | anomaly_results(judged, workspace.terms.contract.anomalies, given)


def fit_results(
    workspace: Workspace,
    schema: pa.Schema,
    declared: Collection[PartitionKey],
    rows: Mapping[PartitionKey, int],
    table: Snapshot | None,
    replaced: Mapping[PartitionKey, int],
) -> dict[PartitionKey, list[CheckResult]]:
    columns = schema_results(schema, workspace.terms.contract, required_columns(workspace, table, schema))
    return {
        key: columns + partition_results(key, count, replaced.get(key, 0), declared=key in declared)
        for key, count in rows.items()
    }


def _without_quarantined(quarantine: Examination, results: Results, folder: Location) -> Rows:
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
        scanner.workspace.engine.save(query, staged.schema, target, staged.partition_by)

    save(f"NOT ({failing})", split, folder)
    if isinstance(staged, StagedRows):
        return overlaid(staged, seal(folder, staged.schema, staged.partition_by, {}), split)
    if whole := staged.files.keys() - split:  # one relation cannot hold both a table's rows and files
        save("TRUE", whole, folder / "rows=whole")  # named as a partition's folder, which sealing looks into
    return seal(folder, staged.schema, staged.partition_by, {})

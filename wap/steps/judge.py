"""Judges each partition of a batch as it would be once published."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from wap.batch.model import CANDIDATES, Contents, Rows, StagedRows, Subject
from wap.batch.partition import PartitionKey
from wap.checks.fit import partition_results, schema_results
from wap.contract.model import Contract
from wap.lake.snapshot import Snapshot
from wap.lake.staging import open_staged, seal
from wap.profile.anomalies import Circumstances, anomaly_results
from wap.profile.history import Past
from wap.profile.model import Profile
from wap.profile.mutes import Mute
from wap.sql.relations import BATCH
from wap.sql.text import any_of, quote_all
from wap.steps.examine import Examination, Results, plan_examinations
from wap.steps.profile import profile_metrics, profiles_of
from wap.steps.workspace import Workspace
from wap.verdict.report import CheckResult, PartitionReport, Status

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


def judge(
    workspace: Workspace, contents: Subject, occasion: Occasion
) -> tuple[dict[PartitionKey, PartitionReport], dict[PartitionKey, Profile]]:
    contract, keys = workspace.terms.contract, contents.keys
    plan = plan_examinations(workspace, contents, occasion.now, occasion.parameters)
    uncast = plan.casts.with_samples(plan.casts.run(keys)[0]) if plan.casts else {}
    set_aside = plan.quarantine.with_samples(plan.quarantine.run(keys)[0])
    candidate = _without_quarantined(plan.quarantine, set_aside, _candidate_folder(contents, occasion.id))
    gate = plan.gate.of(candidate)
    checked, measured = gate.run(keys, profile_metrics(gate.scanner))  # the checks and the profile share their scan
    profiles, checked = profiles_of(gate.scanner, keys, contents.folder, measured), gate.with_samples(checked)

    quarantined = {key: contents.staged.rows(key) - candidate.rows(key) for key in keys}
    fit = fit_results(contract, contents, quarantined, occasion.table, replacing=occasion.history is not None)
    results = {
        key: [*(r for r in uncast.get(key, ()) if r.holds), *fit[key], *set_aside[key], *checked[key]] for key in keys
    }
    if contract.anomalies.enabled:
        for key, found in _anomalies(contract, profiles, results, occasion).items():
            results[key] += found
    reports = {key: PartitionReport(key, contents.rows(key), tuple(results[key]), quarantined[key]) for key in keys}
    return reports, profiles


def _anomalies(
    contract: Contract, profiles: Mapping[PartitionKey, Profile], others: Results, occasion: Occasion
) -> Results:
    if occasion.history is None:
        return {}
    log.info("Comparing with history")
    judged = {key: profile for key, profile in profiles.items() if key not in occasion.settled}
    failed = {key for key in judged if any(result.holds for result in others[key])}
    given = Circumstances(occasion.history(judged), {*failed, *occasion.unlearnt}, occasion.standing, occasion.mutes)
    kept = {key: [c for c in partition.checks if c.check == "anomaly"] for key, partition in occasion.settled.items()}
    return kept | anomaly_results(judged, contract.anomalies, given)


def fit_results(
    contract: Contract,
    contents: Subject,
    quarantined: Mapping[PartitionKey, int],
    table: Snapshot | None,
    *,
    replacing: bool = True,
) -> dict[PartitionKey, list[CheckResult]]:
    schema = schema_results(contents.staged.schema, contract, table.schema if table else None)
    return {
        key: schema
        + partition_results(
            key,
            contents.rows(key) - left_out,
            table.rows(key) if table and replacing else 0,
            declared=key in contents.declared,
        )
        for key, left_out in quarantined.items()
    }


def candidate_rows(
    contents: Contents, audit: str, partitions: Mapping[PartitionKey, PartitionReport]
) -> StagedRows | None:
    """The files that an audit judged. None where they are no longer as they were."""
    split = [key for key, partition in partitions.items() if partition.quarantined]
    if not split:
        return contents.staged
    kept = open_staged(_candidate_folder(contents, audit))
    return kept and _overlaid(contents.staged, kept, split)


def _candidate_folder(contents: Subject, audit: str) -> Path:
    return contents.folder / CANDIDATES / audit


def _overlaid(staged: StagedRows, kept: StagedRows, split: Collection[PartitionKey]) -> StagedRows:
    return replace(staged, files={**staged.files, **{key: kept.files.get(key, ()) for key in split}})


def _without_quarantined(quarantine: Examination, results: Results, folder: Path) -> Rows:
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

    def save(where: str, keys: Collection[PartitionKey], target: Path) -> None:
        query = scanner.query(f"SELECT {columns} FROM {BATCH} WHERE {where}", keys)
        scanner.workspace.engine.save(query, staged.schema, target, staged.partition_by)

    save(f"NOT ({failing})", split, folder)
    if isinstance(staged, StagedRows):
        return _overlaid(staged, seal(folder, staged.schema, staged.partition_by, {}), split)
    if whole := staged.files.keys() - split:  # one relation cannot hold both a table's rows and files
        save("TRUE", whole, folder / "rows=whole")  # named as a partition's folder, which sealing looks into
    return seal(folder, staged.schema, staged.partition_by, {})

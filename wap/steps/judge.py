"""Judges each partition of a batch as it would be once published."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from wap.batch.model import CANDIDATES, Contents, StagedRows
from wap.batch.partition import PartitionKey
from wap.checks.fit import partition_results, schema_results
from wap.contract.model import Contract
from wap.errors import CheckError, ServiceError
from wap.lake.snapshot import Snapshot
from wap.lake.staging import open_staged, seal
from wap.profile.anomalies import Past, anomaly_results
from wap.profile.model import Profile, build_profile, scan_metrics
from wap.sql.relations import BATCH
from wap.sql.text import any_of, quote_all
from wap.steps.examine import Examination, Results, plan_examinations
from wap.steps.sample import samples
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


def judge(
    workspace: Workspace, contents: Contents, occasion: Occasion
) -> tuple[dict[PartitionKey, PartitionReport], dict[PartitionKey, Profile]]:
    contract, keys = workspace.terms.contract, contents.keys
    plan = plan_examinations(workspace, contents, occasion.now, occasion.parameters)
    uncast = plan.casts.with_samples(plan.casts.run(keys)[0]) if plan.casts else {}
    set_aside = plan.quarantine.with_samples(plan.quarantine.run(keys)[0])
    candidate = _without_quarantined(plan.quarantine, set_aside, _candidate_folder(contents, occasion.id))
    checked, profiles = _gate(plan.gate.of(candidate), contents)

    quarantined = {key: contents.staged.rows(key) - candidate.rows(key) for key in keys}
    fit = fit_results(contract, contents, quarantined, occasion.table, replacing=occasion.history is not None)
    results = {
        key: [*(r for r in uncast.get(key, ()) if r.holds), *fit[key], *set_aside[key], *checked[key]] for key in keys
    }
    if contract.anomalies.enabled and occasion.history:
        log.info("Comparing with history")
        failed = {key for key in keys if any(result.holds for result in results[key])}
        for key, found in anomaly_results(profiles, failed, occasion.history(profiles), contract.anomalies).items():
            results[key] += found
    reports = {key: PartitionReport(key, contents.rows(key), tuple(results[key]), quarantined[key]) for key in keys}
    return reports, profiles


def fit_results(
    contract: Contract,
    contents: Contents,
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


def _candidate_folder(contents: Contents, audit: str) -> Path:
    return contents.folder / CANDIDATES / audit


def _overlaid(staged: StagedRows, kept: StagedRows, split: Collection[PartitionKey]) -> StagedRows:
    return replace(staged, files={**staged.files, **{key: kept.files.get(key, ()) for key in split}})


def _without_quarantined(quarantine: Examination, results: Results, folder: Path) -> StagedRows:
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
    kept = scanner.query(
        f"SELECT {', '.join(quote_all(staged.schema.names))} FROM {BATCH} WHERE NOT ({failing})", split
    )
    scanner.workspace.engine.save(kept, staged.schema, folder, staged.partition_by)
    return _overlaid(staged, seal(folder, staged.schema, staged.partition_by, {}), split)


def _gate(gate: Examination, contents: Contents) -> tuple[Results, dict[PartitionKey, Profile]]:
    """The checks and the profile share their scan."""
    rows, counted = gate.scanner.rows, scan_metrics(gate.scanner.scope)
    results, measured = gate.run(contents.keys, counted.values())
    for fault in (values[metric] for values in measured.values() for metric in counted.values()):
        if isinstance(fault, CheckError):
            raise ServiceError(f"The batch's rows could not be read: {fault}. Repeat the call, or send them again.")
    drawn = samples(gate.scanner, [key for key in contents.keys if rows.rows(key)], contents.folder)
    profiles = {key: build_profile(rows.rows(key), counted, measured[key], sample) for key, sample in drawn}
    return gate.with_samples(results), profiles

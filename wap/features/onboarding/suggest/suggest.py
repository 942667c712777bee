"""Drafts a contract and a suite from data, and keeps only what that data passes."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wap.adapters.sources import open_source
from wap.adapters.sources.model import Source
from wap.adapters.staging.sealed import seal
from wap.adapters.tables.format import Snapshot
from wap.core.checks.fit import partition_results, schema_results
from wap.core.checks.model import Aggregate
from wap.core.checks.scope import Scope
from wap.core.contract.documents import parse_yaml, read_text
from wap.core.contract.files import save
from wap.core.contract.paths import has_path
from wap.core.contract.project import SUITE_FOLDERS, Layout, check_table_name
from wap.core.contract.suite import parse_suite
from wap.core.contract.time_partitions import as_stated, source_columns
from wap.core.errors import CheckError, PermanentError, UsageError, did_you_mean
from wap.core.location import Location
from wap.core.model.batch import Contents
from wap.core.model.partition import PartitionKey, Selection
from wap.core.model.report import Status
from wap.core.model.timeline import place
from wap.core.model.words import counted
from wap.core.profile.anomalies import AnomalyContext, anomaly_results
from wap.core.sql.relations import BATCH, Query
from wap.core.sql.text import quote_all
from wap.features.onboarding.suggest import contract
from wap.features.onboarding.suggest.draft import Addition, Draft
from wap.features.onboarding.suggest.expectations import expectations_for
from wap.features.onboarding.suggest.survey import Measure, survey
from wap.gate.audit.profile import profiles_of
from wap.gate.audit.runner import plan_runners, scanner_of
from wap.gate.context import TableContext, scratch
from wap.gate.write.intake import expected_columns
from wap.gate.write.stage import Staging

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Suggestion:
    files: Mapping[Path, str]  # the contract and the suite
    made: Sequence[Path]  # those of them that were written
    rows: int
    partitions: int
    problems: Sequence[str]  # why the data would be held all the same, by what the table already had


def suggest(
    ctx: TableContext, data: Any, partition_by: Sequence[str], sensitive: Sequence[str], *, force: bool, dry_run: bool
) -> Suggestion:
    draft = _with_arguments(_existing(ctx.layout, ctx.name), partition_by, sensitive)
    _require_free(draft, replacing=force or dry_run)
    drafted = ctx.with_contract(draft.resolved)
    location = drafted.table
    table = location.snapshot()
    if data is None and table is None:
        raise UsageError(f"There is no table at {location} to draft from. Name the data: wap suggest {ctx.name} SOURCE")
    with _temporary_folder(drafted.staging) as folder, TemporaryDirectory() as kept:
        draft, contents, uncast = _staged(ctx, draft, data, table, folder, Path(kept))
        draft, problems = _judged(ctx, _drafted(ctx, draft, contents), contents, table)
        draft = _accepting_unusual_days(ctx, draft, contents)
    if uncast:
        problems.append(f"{counted(uncast, 'row')} did not cast to the stated types, and had no part in the draft")
    _require_free(draft, replacing=force or dry_run)  # again, as the work may have taken minutes
    made = [] if dry_run else save(ctx.layout, draft.files, force=True)
    return Suggestion(draft.files, made, contents.total_rows, len(contents.keys), problems)


def _existing(layout: Layout, table: str) -> Draft:
    """Returns a draft of only the contract and the suites that the table already has."""
    check_table_name(table)
    path = layout.contract_file(table)
    stated = layout.parse_contract(text := read_text(path) if path.exists() else "", path)
    suite = layout.root / SUITE_FOLDERS[0] / f"{table}.json"
    if layout.suite_files(table) not in ([], [suite]):  # it would hide, or be hidden by, another suite of that name
        suite = suite.with_stem(f"{table}_suggested")
    others = []
    for name in stated.suites:
        if name.removesuffix(".json") != suite.stem:
            if not (found := layout.suite_files(name)):
                raise UsageError(f"{path} names the suite {name}, which does not exist. Take it out of suites.")
            others.append(parse_suite(name, read_text(found[0]), found[0]))
    return Draft(table, path, suite, text, tuple(others), layout.parse_contract)


def _with_arguments(draft: Draft, partition_by: Sequence[str], sensitive: Sequence[str]) -> Draft:
    stated = draft.resolved.contract
    keys = list({name.lower(): name for name in partition_by}.values())
    hidden = {name.lower(): name for name in sensitive if not stated.is_sensitive(name)}
    if both := [name for name in keys or stated.partition_by if name.lower() in hidden or stated.is_sensitive(name)]:
        raise UsageError(f"{both[0]} cannot be sensitive: as a partition column it names every signal. Choose one.")
    if keys and keys != as_stated(stated.partition_by):
        draft = draft.plus(Addition("partition_by", keys, "As given.", replaces=True))
    return draft.plus(Addition("sensitive", [*hidden.values()], "As given.")) if hidden else draft


def _require_free(draft: Draft, *, replacing: bool) -> None:
    path = draft.contract_path
    taken = [path] if path.exists() and parse_yaml(read_text(path), path) else []
    taken += [draft.suite_path] if draft.suite_path.exists() else []
    if taken and not replacing:
        raise UsageError(
            f"The draft would replace {' and '.join(map(str, taken))}. Nothing was written. See it with --dry-run, "
            "or add --force, which keeps what the contract states and replaces the suite."
        )


@contextmanager
def _temporary_folder(staging: Location) -> Iterator[Location]:
    absent = [f for f in (staging, *staging.parents) if not f.exists()] if isinstance(staging, Path) else []
    try:
        with scratch(staging) as folder:
            yield folder
    finally:
        for folder in absent:
            with suppress(OSError):  # another call has put something there
                folder.rmdir()


def _staged(
    ctx: TableContext, draft: Draft, data: Any, table: Snapshot | None, folder: Location, kept: Path
) -> tuple[Draft, Contents, int]:
    """Stages the data. Returns the draft with `partition_by` settled, the rows, and how many did not cast."""
    if table and data is None:
        source = Source(
            f"{ctx.with_contract(draft.resolved).table}, version {table.version}", None, lambda _: table.relation()
        )
    else:
        source = open_source(data, expected_columns(ctx.with_contract(draft.resolved), table), ctx.layout.locate)
    rows = source.open(kept)
    settled = "partition_by" in draft.resolved.contract.model_fields_set
    published = table if table and table.schema else None  # its layout binds, even if that is none
    delta = published or source.table
    if not settled and delta and (published or delta.partition_by):
        draft, settled = draft.plus(Addition("partition_by", as_stated(delta.partition_by), "The table's own.")), True
    expected = expected_columns(ctx.with_contract(draft.resolved), table)
    for name in (*source_columns(expected.contract.partition_by), *expected.contract.sensitive):
        if not has_path(rows.schema, name):
            advice = did_you_mean(name, rows.schema.names) or " Check partition_by and sensitive."
            raise UsageError(f"{source.description} has no column {name}.{advice}")
    staging = Staging(ctx.engine, expected, Selection({}), folder / "staged")
    contents = staging.stage(replace(source, open=lambda _: rows), {})
    staged, uncast = contents.staged, sum(map(contents.rejected.rows, contents.keys)) if contents.rejected else 0
    if not staged.files:
        fault = "No row casts to the stated types" if uncast else "There are no rows"
        raise UsageError(f"{fault} in {source.description}, so there is nothing to draft from. Name other data.")
    contents = replace(contents, rejected=None)
    if not settled and (day := contract.day_column(*_scope_and_measure(ctx, draft, contents))):
        everything = f"SELECT {', '.join(quote_all(staged.schema.names))} FROM {BATCH}"
        by_day = folder / "by_day"
        ctx.engine.save(Query(everything, {BATCH: staged.relation(staged.files)}), staged.schema, by_day, [day])
        contents = replace(contents, folder=by_day, staged=seal(by_day, staged.schema, [day], {}))
        comment = "A guess: the evident day column. A batch replaces its days."
        draft = draft.plus(Addition("partition_by", [day], comment))
    return draft, contents, uncast


def _scope_and_measure(ctx: TableContext, draft: Draft, contents: Contents) -> tuple[Scope, Measure]:
    scanner = scanner_of(ctx.with_contract(draft.resolved), contents.staged, datetime.now(UTC), {})
    # Which columns are personal is not known yet, so an engine's error may quote none.
    masked = replace(scanner, scope=replace(scanner.scope, hidden=frozenset(scanner.scope.schema.names)))

    def measure(metrics: Iterable[Aggregate]) -> dict[Aggregate, list[Any]]:
        listed = list(metrics)
        measured = masked.measure(listed, contents.keys)
        series = {metric: [measured[key][metric] for key in contents.keys] for metric in listed}
        if fault := next((v for values in series.values() for v in values if isinstance(v, CheckError)), None):
            raise PermanentError(f"The rows could not be measured: {fault}. Mend them, or try the other engine.")
        return series

    return scanner.scope, measure


def _drafted(ctx: TableContext, draft: Draft, contents: Contents) -> Draft:
    log.info("Drafting")
    stated, (scope, measure) = draft.resolved.contract, _scope_and_measure(ctx, draft, contents)
    columns, suite = survey(scope, measure), draft.suite_path.stem
    draft = draft.plus(*contract.types(columns, stated))
    if "key" not in stated.model_fields_set:
        draft = draft.plus(*contract.key(columns, draft.table, scope, measure))
    if len(draft.other_suites) == len(stated.suites):
        draft = draft.plus(Addition("suites", [suite], "Nulls, ranges, sets and shapes. A guess there only warns."))
    draft = draft.plus(*contract.rules(columns, stated, measure), *contract.sensitive(columns, scope))
    found = [expectations_for(facts, partitions_by=facts.column.name in scope.partition_by) for facts in columns]
    return replace(draft, expectations=tuple(saved for each in found for saved in each))


def _accepting_unusual_days(ctx: TableContext, draft: Draft, contents: Contents) -> Draft:
    drafted = ctx.with_contract(draft.resolved)
    settings = drafted.contract.anomalies
    if not settings.enabled or len(contents.keys) == 1:
        return draft
    profiles = profiles_of(scanner_of(drafted, contents.staged, datetime.now(UTC), {}), contents.keys, contents.folder)
    found = anomaly_results(profiles, settings, AnomalyContext(always_history=profiles.keys()))
    days = {at.date() for key, results in found.items() if any(r.holds for r in results) and (at := place(key).moment)}
    if not days:
        return draft
    comment = "Unusual days of the data, which anomaly checks would hold. Take out those that were faults."
    return draft.plus(Addition("anomalies", {"accept": sorted(map(str, days | settings.accept))}, comment))


def _judged(ctx: TableContext, draft: Draft, contents: Contents, table: Snapshot | None) -> tuple[Draft, list[str]]:
    """Drops each drafted expectation that any partition does not pass, and names the other checks that hold one."""
    log.info("Judging the rows by the draft")
    drafted = ctx.with_contract(draft.resolved)
    plan = plan_runners(drafted, contents, datetime.now(UTC), {})
    results, set_aside = plan.gate.run(contents.keys)[0], plan.quarantine.run(contents.keys)[0]
    first = len(plan.gate.checks) - len(draft.expectations)
    failed = {i for found in results.values() for i, r in enumerate(found[first:]) if r.status is not Status.PASS}
    fit = schema_results(contents.staged.schema, drafted.contract, table.schema if table else None)
    held: dict[str, set[PartitionKey]] = defaultdict(set)
    for key in contents.keys:
        own = [*partition_results(key, contents.rows(key), 0, declared=False), *set_aside[key], *results[key][:first]]
        for result in own:
            if result.holds:
                held[result.check + (f" on {result.column}" if result.column else "")].add(key)
    problems = [f"{check} holds {counted(len(keys), 'partition')}" for check, keys in held.items()]
    if table and table.schema and set(table.partition_by) != set(contents.staged.partition_by):
        columns = ", ".join(as_stated(table.partition_by))
        problems.append(f"the table is partitioned by [{columns}], so only Spark can publish to it, and only on Delta")
    return draft.without(failed), [*(result.message for result in fit if result.holds), *problems]

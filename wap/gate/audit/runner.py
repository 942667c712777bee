"""Runs a table's checks on a batch's rows, and finds the rows that fail them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from typing import Any

import pyarrow as pa

from wap.core.checks.model import Check, Metric
from wap.core.checks.plan import plan_checks
from wap.core.checks.row_checks import cast_checks, constraint_checks, period_checks
from wap.core.checks.scope import Scope, hidden_columns
from wap.core.checks.splitting import split_for_merge
from wap.core.errors import CheckError
from wap.core.model.batch import Batch, Rows, StagedRows, Subject
from wap.core.model.columns import ORIGIN
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, FailingRow, Status, plain
from wap.core.sql.relations import BATCH, RESERVED_PREFIX, ROW_NUMBER, WRITTEN_ORDER, Query, Stacked, Table
from wap.core.sql.text import any_of, quote_all
from wap.core.sql.values import python_rows
from wap.gate.audit.as_sent import split_off_spelling
from wap.gate.audit.measure import Measured, Scanner, keys_of
from wap.gate.context import TableContext
from wap.gate.privacy.secrets import secrets_of
from wap.gate.state.candidates import Candidate, audited_candidate
from wap.gate.state.sync import sync_ledger
from wap.gate.state.verify import verify_files

_SAMPLE_ROWS = 3
_SAMPLED_CHECKS = 50  # of a partition; each keeps whole rows, so all of a wide table's would cost its width squared
_HEAD_ROWS = 20_000  # are searched first for failing rows, in a partition that is several times as large
_SAMPLE_CHARACTERS = 200  # of a value; the ledger is no place for a document
Results = dict[PartitionKey, list[CheckResult]]  # in the order of the checks
Failures = Mapping[PartitionKey, Sequence[int]]  # positions among the checks


@dataclass(frozen=True)
class CheckRunner:
    """Some checks, with the scanner of the rows that they run on."""

    scanner: Scanner
    checks: Sequence[Check]

    def of(self, rows: Rows) -> "CheckRunner":
        return replace(self, scanner=self.scanner.of(rows))

    @property
    def metrics(self) -> list[Metric]:
        return [metric for check in self.checks for metric in check.metrics]

    def run(self, keys: Sequence[PartitionKey], also: Iterable[Metric] = ()) -> tuple[Results, Measured]:
        """Returns the results and the measured values. The metrics in `also` share the scan."""
        measured = self.scanner.measure([*self.metrics, *also], keys)
        return {key: [check.result(measured[key]) for check in self.checks] for key in keys}, measured

    def run_with_samples(self, keys: Sequence[PartitionKey]) -> Results:
        return self.with_samples(self.run(keys)[0])

    def flagged(
        self, results: Results, *, tolerated: bool = False, among: str = "TRUE"
    ) -> Iterator[tuple[Query, Failures]]:
        """Yields queries for the failing rows, with a column `_wap_fails_<position>` for each failed check."""
        by_errors: dict[tuple[int, ...], dict[PartitionKey, list[int]]] = defaultdict(dict)
        for key, found in results.items():
            if failed := self._failed(found, tolerated=tolerated):
                # A predicate that raises on one partition's values must not be run there for another's sake.
                by_errors[tuple(i for i, result in enumerate(found) if result.status is Status.ERROR)][key] = failed
        for failures in by_errors.values():
            for group in self.scanner.groups(failures):
                checks = {i: self.checks[i] for key in group for i in failures[key]}
                flags = [f"coalesce({check.failing}, FALSE) AS {flag(i)}" for i, check in checks.items()]
                columns = ", ".join([*quote_all(self.scanner.rows.schema.names), WRITTEN_ORDER, *flags])
                sql = f"SELECT * FROM (SELECT {columns} FROM {BATCH} WHERE {among}) WHERE {any_of(map(flag, checks))}"
                tables = {table for check in checks.values() for table in check.tables}
                yield self.scanner.query(sql, group, tables), {key: failures[key] for key in group}

    def with_samples(self, results: Results) -> Results:
        """Adds a few failing rows to each result. For row-level checks it tries the quickest rows first."""
        failed = {key: own for key, checked in results.items() if (own := self._failed(checked)[:_SAMPLED_CHECKS])}
        by_row = [key for key in failed if all(self.checks[i].is_by_row for i in self._failed(results[key]))]
        rows, found = self.scanner.rows, {}
        enough: list[PartitionKey] = []
        if isinstance(rows, StagedRows):
            heads = {key: rows.files[key][:1] for key in by_row if rows.rows(key) > 5 * _HEAD_ROWS}
            searched = self.of(replace(rows, files=heads))
            found = searched._samples({key: results[key] for key in heads}, f"{ROW_NUMBER} < {_HEAD_ROWS}")
            enough = [key for key in heads if all(len(found.get((key, i), ())) == _SAMPLE_ROWS for i in failed[key])]
        elif isinstance(rows, Candidate):  # the rows beneath were shown when they came
            added = [key for key in by_row if rows.new.rows(key)]
            found = self.of(rows.new)._samples({key: results[key] for key in added})
            enough = [key for key in added if all((key, i) in found for i in failed[key] if results[key][i].holds)]
        found |= self._samples({key: results[key] for key in failed if key not in enough})
        return {
            key: [replace(r, sample=tuple(found[key, i])) if (key, i) in found else r for i, r in enumerate(checked)]
            for key, checked in results.items()
        }

    def _failed(self, results: Sequence[CheckResult], *, tolerated: bool = False) -> list[int]:
        counted = (i for i, result in enumerate(results) if tolerated or result.status is not Status.PASS)
        return [i for i in counted if self.checks[i].has_failing_rows(results[i])]

    def _samples(self, results: Results, among: str = "TRUE") -> dict[tuple[PartitionKey, int], list[FailingRow]]:
        found: dict[tuple[PartitionKey, int], list[FailingRow]] = defaultdict(list)
        for query, failures in self.flagged(results, among=among):
            flags = sorted({flag(i) for failed in failures.values() for i in failed})
            place = f"row_number() {self.scanner.scope.over(*flags, order=WRITTEN_ORDER)} AS _wap_place"
            sql = f"SELECT * FROM (SELECT *, {place} FROM ({query.sql})) WHERE _wap_place <= {_SAMPLE_ROWS}"
            rows = self.scanner.ctx.engine.fetch(replace(query, sql=sql))
            rows = rows.sort_by([(name, "ascending") for name in WRITTEN_ORDER.split(", ")])
            for key, row in zip(keys_of(rows, self.scanner.rows), python_rows(rows), strict=True):
                failed = [i for i in failures[key] if row[flag(i)]]
                for i in set(failed).intersection(failures[key][:_SAMPLED_CHECKS]):
                    if len(found[key, i]) < _SAMPLE_ROWS:
                        found[key, i].append(self._sample_row(row, failed))
        return dict(found)

    def _sample_row(self, row: Mapping[str, Any], failed: Sequence[int]) -> FailingRow:
        values = {
            name: _shortened(plain(self.scanner.scope.masked(name, value)))
            for name, value in row.items()
            if not name.startswith(RESERVED_PREFIX)
        }
        origin = row.get(ORIGIN) and self.scanner.scope.masked_origin(row[ORIGIN])
        return FailingRow(tuple(dict.fromkeys(self.checks[i].name for i in failed)), values, origin)


def flag(position: int) -> str:
    return f"_wap_fails_{position}"


def _shortened(value: Any) -> Any:
    too_long = isinstance(value, str | list | dict) and len(str(value)) > _SAMPLE_CHARACTERS
    return str(value)[:_SAMPLE_CHARACTERS] + "..." if too_long else value


@dataclass(frozen=True)
class CheckRunners:
    """A batch's checks, by the rows that they look at."""

    casts: CheckRunner | None  # the rejected rows
    quarantine: CheckRunner  # the rows as staged
    gate: CheckRunner  # the rows as they would be published, once `of` has been given them
    spelling: CheckRunner  # the text that typed values were sent as
    feed: CheckRunner  # the rows as staged, for checks on the columns of a change feed that the table does not get
    in_table: Mapping[int, Check]  # the quarantine rules, by position, as they apply to the table's own rows


def plan_runners(
    ctx: TableContext,
    contents: Subject,
    now: datetime,
    parameters: Mapping[str, Any],
    batch: Batch | None = None,
    merged: pa.Schema | None = None,
) -> CheckRunners:
    """Plans the contract's checks for these rows. `batch` is given where they are on their way into the table.

    `merged` is given for a merge, and has the columns of the rows that it leaves.
    """
    staged, scanner = contents.staged, scanner_of(ctx, contents.staged, now, parameters, batch)
    scope, checks = scanner.scope, plan_checks(ctx.resolved, scanner.scope)
    checks, texts, spelling = split_off_spelling(checks, scanner, contents, batch)
    constraints = table.constraints if batch and (table := ctx.snapshot()) else ()
    periods = ctx.contract.partition_by if batch else ()
    quarantine = [check for check in checks if check.on_fail == "quarantine"]
    others = [check for check in checks if check.on_fail != "quarantine"]
    gate = CheckRunner(scanner, [*others, *constraint_checks(scope, constraints), *period_checks(scope, periods)])
    feed, in_table = list[Check](), dict(enumerate(quarantine))
    if ctx.contract.changes or ctx.contract.missing_columns == "keep":
        split = split_for_merge(ctx.resolved, scope, merged or staged.schema, checks, merging=merged is not None)
        quarantine, feed, in_table = split.quarantine, split.feed, split.in_table
        own = (*constraint_checks(split.scope, constraints), *period_checks(split.scope, periods))
        gate = CheckRunner(replace(scanner, scope=split.scope), [*split.gate, *own])
    casts = None
    if rejected := contents.rejected:
        as_sent = replace(scope, schema=rejected.schema)
        casts = CheckRunner(replace(scanner, rows=rejected, scope=as_sent), cast_checks(as_sent, staged.schema))
    on_sent = partial(CheckRunner, scanner)
    return CheckRunners(casts, on_sent(quarantine), gate, CheckRunner(texts, spelling), on_sent(feed), in_table)


def scanner_of(
    ctx: TableContext, rows: Rows, now: datetime, parameters: Mapping[str, Any], batch: Batch | None = None
) -> Scanner:
    contract = ctx.resolved.contract
    opened = cache(partial(_other_table, ctx, batch.group if batch else {}))

    @cache
    def beside(table: str) -> Scope:
        other, (relation, keys) = ctx.other(table), opened(table)
        hidden = hidden_columns(other.contract, relation.schema)
        return replace(
            scope,
            schema=relation.schema,
            partition_by=(),
            hidden=hidden,
            secrets=secrets_of(other),
            table=table,
            signalled=keys,
        )

    scope = Scope(
        rows.schema,
        rows.partition_by,
        now,
        lambda table: opened(table)[0].schema,
        hidden_columns(contract, rows.schema),
        {**contract.parameters, **parameters},
        secrets=secrets_of(ctx, rows),
        beside=beside,
    )
    return Scanner(ctx, rows, scope, lambda table: opened(table)[0])


def _other_table(ctx: TableContext, group: Mapping[str, str], table: str) -> tuple[Table, set[PartitionKey]]:
    """Returns a table's signalled rows and keys. One in the batch's group is seen as it will be once published."""
    other = ctx.other(table)
    state = verify_files(other, sync_ledger(other)) if ctx.has_ledger else None
    snapshot, signals = (state.snapshot, state.signals) if state else (None, {})
    if table in group and table != ctx.name:
        batch, audit = other.ledger.batch(group[table]), other.ledger.audits.latest(group[table])
        contents = other.contents(batch)
        if not (audit and contents and (candidate := audited_candidate(other, contents, audit))):
            raise CheckError(f"batch {batch.id} of {table} is in this group, and has yet to be audited")
        own = sync_ledger(other, audit.partitions)
        planned = audit.plans if audit.mode.adds else audit.partitions
        coming = {key for key in planned if not own.history(key).superseding(batch)}
        new = candidate.relation(key for key in coming if candidate.rows(key))
        parts = [part for part in (new.parts if isinstance(new, Stacked) else [new]) if getattr(part, "paths", True)]
        if snapshot and (staying := signals.keys() - coming):
            parts.append(snapshot.relation(staying, numbered=True))
        if parts:
            return Stacked(tuple(parts), candidate.schema), {*signals, *coming}
    if snapshot is None or not signals:
        raise CheckError(f"{table} has nothing published yet. Publish it, then audit this batch again")
    return snapshot.relation(None if snapshot.has_only(signals) else signals), set(signals)

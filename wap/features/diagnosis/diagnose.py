"""Samples held partitions and their normal neighbours, and ranks the causes that their rows show."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property, partial
from heapq import nsmallest

import pyarrow as pa

from wap.adapters.ledger.history import Entry
from wap.adapters.tables.format import Snapshot
from wap.core.checks.scope import hidden_columns
from wap.core.model.audit import Audit
from wap.core.model.batch import Contents, Rows
from wap.core.model.incident import Cause
from wap.core.model.partition import PartitionKey
from wap.core.model.report import Kind
from wap.core.model.timeline import place
from wap.core.privacy.secrets import Secrets
from wap.core.profile.history import MEMORY
from wap.core.sql.types import find_field
from wap.core.sql.values import python_values
from wap.features.diagnosis.case import Case, discounts_of
from wap.features.diagnosis.ranking import ranked, suspicions_of
from wap.features.diagnosis.renames import missing_columns
from wap.features.diagnosis.sample import Sample
from wap.gate.audit.in_place import TableRows
from wap.gate.audit.runner import scanner_of
from wap.gate.audit.sampling import samples_of
from wap.gate.context import TableContext
from wap.gate.privacy.secrets import secrets_of
from wap.gate.state.row_counts import rows_present

log = logging.getLogger(__name__)
_NEIGHBOURS = 8  # enough to include each weekday
_AT_ONCE = 40  # held partitions, whose samples and whose neighbours' are in memory together
_COLUMNS = 48  # that are sampled besides those which the audit names
_SHOWN_BY_ROWS = (Kind.ANOMALY, Kind.SCHEMA)  # failures that a sample can explain even if they name no column


def diagnose(
    ctx: TableContext, contents: Contents, audit: Audit, keys: Sequence[PartitionKey]
) -> dict[PartitionKey, tuple[Cause, ...]]:
    """Returns each partition's causes. Any that it fails on is left out, and its incident names the failed checks."""
    found = {}
    try:
        for key, case in cases_of(ctx, contents, audit, keys):
            found[key] = ranked(case, suspicions_of(case))
    except Exception as error:  # the verdicts must be stored whatever goes wrong here
        # The error's message may quote a sensitive value.
        log.warning("No diagnosis was made, for a %s. The incidents name the failed checks.", type(error).__name__)
    return found


def cases_of(
    ctx: TableContext, contents: Contents, audit: Audit, keys: Sequence[PartitionKey]
) -> Iterator[tuple[PartitionKey, Case]]:
    for start in range(0, len(keys), _AT_ONCE):
        log.info("Diagnosing partitions %d to %d of %d", start + 1, min(start + _AT_ONCE, len(keys)), len(keys))
        yield from _CaseBuilder(ctx, contents, audit, ctx.snapshot()).cases(keys[start : start + _AT_ONCE])


def _tainted(secrets: Secrets, sample: Sample | None) -> set[str]:
    """Returns the columns that sensitive values have strayed into, of which the evidence then gives no figure."""
    if not (secrets and sample):
        return set()
    return {name for name in sample.names if secrets.is_tainted(name, python_values(sample.table[name]))}


@dataclass(frozen=True)
class _CaseBuilder:
    ctx: TableContext
    contents: Contents
    audit: Audit
    table: Snapshot | None

    def cases(self, keys: Sequence[PartitionKey]) -> Iterator[tuple[PartitionKey, Case]]:
        contract, staged = self.ctx.resolved.contract, self.contents.staged
        checks = {key: self.audit.partitions[key].checks for key in keys}
        named = {key: discounts_of(checks[key], contract, staged.schema) for key in keys}
        explainable = [k for k in keys if named[k] or any(c.holds and c.kind in _SHOWN_BY_ROWS for c in checks[k])]
        near = {key: found for key in explainable if staged.rows(key) and (found := self._nearest(key, _NEIGHBOURS))}
        columns = {*staged.schema.names[:_COLUMNS], *(name for key in near for name in named[key])}
        columns |= {field.name for field in missing_columns(staged.schema, self._expected)}
        others = {other for some in near.values() for other in some}
        samples = self._samples(staged, [*near, *(others & self._passed)], columns)
        normal = {key: samples[key] for key in samples.keys() & self._passed}
        normal |= self._published(others - self._passed, columns)
        hidden = hidden_columns(contract, staged.schema) | hidden_columns(contract, self._expected)
        secrets = secrets_of(self.ctx, staged)
        for key in keys:
            own = hidden | _tainted(secrets, samples.get(key))
            neighbours = [normal[other] for other in near.get(key, ()) if other in normal]
            known = (checks[key], contract, staged.schema, self._expected, own, samples.get(key), neighbours)
            yield key, Case(*known, cache(partial(self._has_repeats, key)), secrets)

    @cached_property
    def _expected(self) -> pa.Schema:
        stated = pa.schema(self.ctx.resolved.contract.columns.items())
        published = self.table.schema if self.table else ()
        return pa.schema([*(field for field in published if not find_field(stated, field.name)), *stated])

    @cached_property
    def _passed(self) -> set[PartitionKey]:
        """The batch's own partitions that passed, which are all that a first backfill has to go by."""
        whole = () if self.audit.mode.adds else self.audit.partitions.items()
        return {key for key, each in whole if not each.held and self.contents.staged.rows(key)}

    @cached_property
    def _entries(self) -> Mapping[PartitionKey, Entry]:
        latest = {entry.key: entry for entry in self.ctx.ledger.history.entered()} if self.table else {}
        return {key: entry for key, entry in latest.items() if not entry.excluded}

    @cached_property
    def _series(self) -> Mapping[PartitionKey, list[PartitionKey]]:
        series = defaultdict(list)
        for key in self._entries.keys() | self._passed:
            series[place(key).series].append(key)
        return series

    def _nearest(self, key: PartitionKey, count: int) -> list[PartitionKey]:
        """Returns the partitions nearest in time, either side. A key with no time has only its own published rows."""
        moment, series = place(key).moment, self._series.get(place(key).series, [])
        if moment is None:
            return series

        def apart(other: PartitionKey) -> tuple[object, datetime]:
            return abs((at := place(other).moment or moment) - moment), at

        return nsmallest(count, (other for other in series if other != key), key=apart)

    def _has_repeats(self, key: PartitionKey) -> bool:
        entries = [self._entries[other] for other in self._nearest(key, 3 * MEMORY) if other in self._entries]
        return any(past.profile.repeats for past in self.ctx.ledger.history.profiles(entries))

    def _published(self, keys: Collection[PartitionKey], columns: set[str]) -> dict[PartitionKey, Sample]:
        if self.table is None or not keys:
            return {}
        counts = rows_present(self.ctx.engine, self.table, keys, self.ctx.ledger.signals.current(keys))
        sizes = {key: {"": count} for key, count in counts.items() if count and key in keys}
        return self._samples(TableRows(self.table, self.contents.staged.partition_by, sizes, -1), list(sizes), columns)

    def _samples(self, rows: Rows, keys: Sequence[PartitionKey], columns: set[str]) -> dict[PartitionKey, Sample]:
        scanner = scanner_of(self.ctx, rows, self.audit.at, self.audit.parameters)
        narrow = pa.schema([field for field in rows.schema if field.name in columns])
        drawn = samples_of(replace(scanner, scope=replace(scanner.scope, schema=narrow)), keys, self.contents.folder)
        return {key: Sample(key, rows.rows(key), table) for key, table in drawn if len(table)}

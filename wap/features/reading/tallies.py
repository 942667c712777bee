"""Counts the doubtful rows among those that a query touches."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import pyarrow as pa
from sqlglot import exp

from wap.core.checks.scope import Scope, hidden_columns
from wap.core.errors import CheckError, NotSignalled, QueryError, Unsupported
from wap.core.model.partition import PartitionKey
from wap.core.sql.relations import BATCH, Query, Table
from wap.core.sql.text import all_of, quote, quote_all
from wap.features.reading.coverage import SignalledTable
from wap.features.reading.quality.dimensions import Dimension
from wap.features.reading.quality.doubts import Doubt, doubts_about, unmatched
from wap.features.reading.quality.questions import Standard
from wap.features.reading.quality.tracing import Stage, TableScan
from wap.gate.context import TableContext
from wap.gate.privacy.secrets import secrets_of

DOUBTFUL = "_wap_doubtful"


class Tables:
    """The project's tables as one query sees them, by their names in lower case."""

    def __init__(self, ctx: TableContext, now: datetime) -> None:
        self.ctx, self._now = ctx, now
        self._seen: dict[str, SignalledTable] = {}

    @cached_property
    def _names(self) -> dict[str, str]:
        return {name.lower(): name for name in self.ctx.layout.table_names()}

    def __getitem__(self, name: str) -> SignalledTable:
        if (key := name.lower()) not in self._seen:
            other = self.ctx.other(self._names.get(key, name))
            other.contract  # noqa: B018  (refuses a name that has none)
            self._seen[key] = SignalledTable.of(other)
        return self._seen[key]

    def scope(self, name: str) -> Scope:
        def published(other: str) -> pa.Schema:
            try:
                return self[other].snapshot.schema
            except NotSignalled as error:
                raise CheckError(str(error)) from None

        table = self[name]
        schema, contract = table.snapshot.schema, table.ctx.contract
        hidden, secrets = hidden_columns(contract, schema), secrets_of(table.ctx)
        return Scope(schema, table.partition_by, self._now, published, hidden, contract.parameters, secrets=secrets)

    def relations(self, names: Iterable[str]) -> dict[str, Table]:
        return {name.lower(): self[name].relation() for name in names}


def flagged(source: str, columns: Sequence[str], flags: Mapping[str, Doubt]) -> str:
    """Returns SQL for the rows of `source`, with a boolean column for each doubt."""
    values = [*quote_all(columns), *(f"coalesce({doubt.failing}, FALSE) AS {name}" for name, doubt in flags.items())]
    return f"WITH {BATCH} AS (SELECT * FROM {quote(source)}) SELECT {', '.join(values)}, TRUE AS _wap_here FROM {BATCH}"


@dataclass(frozen=True)
class Probe:
    """A doubt, and the rows among which it is counted."""

    scan: TableScan
    doubt: Doubt
    among: str
    provided: str = "TRUE"  # a doubtful row counts only if this is not false


@dataclass(frozen=True)
class Tally:
    table: str
    doubt: Doubt
    rows: int
    doubtful: int

    @property
    def share(self) -> float:
        return (self.rows - self.doubtful) / self.rows


@dataclass(frozen=True)
class DoubtCounter:
    tables: Tables
    read: Mapping[str, Collection[PartitionKey]]  # the partitions in range, by table
    standard: Standard
    notes: list[str]

    def tallies(self, stages: Sequence[Stage]) -> list[Tally]:
        """Returns the worst tally for each table, dimension and column."""
        probed = (each for stage in stages for each in self._probes(stage))
        found = [tally for rows, probes in probed for tally in self._count(rows, probes)]
        worst_last = sorted((tally for tally in found if tally.rows), key=lambda tally: -tally.share)
        return list({(each.table, each.doubt.dimension, each.doubt.column): each for each in worst_last}.values())

    def _probes(self, stage: Stage) -> Iterator[tuple[exp.Select, list[Probe]]]:
        kept, probes = _sql(stage.filters), []
        if stage.has_blind_join:
            self.notes.append("A join on a subquery or an expression was not checked for rows that find no partner.")
        for scan in stage.scans:
            scope, before_joining = self.tables.scope(scan.table), []
            for doubt in (self._screened(scan, each) for each in self._asked(scan, self._doubts(scan, scope))):
                probes.append(Probe(scan, doubt, kept))
                name = (doubt.column or "").lower()
                if doubt.dimension is not Dimension.COMPLETENESS or doubt.column in scope.partition_by:
                    continue
                # A filter or a join drops a row whose value is missing, though it might have matched.
                if (others := _without(stage.filters, scan.alias, name)) != list(stage.filters):
                    probes.append(Probe(scan, doubt, _sql(others), kept))
                if name in scan.joining and not self._is_key(scan, {name}):
                    own = _sql(_without(scan.filters, scan.alias, name))
                    before_joining.append(Probe(scan, doubt, own, _sql(scan.filters)))
            for other, pairs in self._lookups(stage, scan):
                lost = self._asked(scan, unmatched(scope, scan.table, pairs, other))
                before_joining += [Probe(scan, doubt, _sql(scan.filters)) for doubt in lost]
            yield exp.Select().from_(exp.table_(scan.table, quoted=True, alias=scan.alias)), before_joining
        yield stage.rows, probes

    def _doubts(self, scan: TableScan, scope: Scope) -> Iterator[Doubt]:
        for doubt in doubts_about(self.tables[scan.table].ctx.resolved, scope, scan.columns):
            if doubt.dimension is not Dimension.COMPLETENESS or str(doubt.column).lower() not in scan.only_tested:
                yield doubt

    def _screened(self, scan: TableScan, doubt: Doubt) -> Doubt:
        """Spares the query a doubt that its screen rules out for every row in range."""
        if (screen := doubt.screen) is None:
            return doubt
        table, keys = self.tables[scan.table], self.read[scan.table]
        if doubt.dimension is Dimension.UNIQUENESS and not (keys := table.may_repeat_keys(keys)):
            return replace(doubt, failing="FALSE")
        rows = table.relation(keys)
        with suppress(QueryError, Unsupported):
            found = self.tables.ctx.engine.fetch(Query(f"SELECT {screen.sql} FROM {screen.source}", {BATCH: rows}))
            return doubt if found[0][0].as_py() else replace(doubt, failing="FALSE")
        return doubt

    def _asked(self, scan: TableScan, doubts: Iterable[Doubt]) -> list[Doubt]:
        return [d for d in doubts if self.standard.wanted(d.dimension, scan.table, d.column) is not None]

    def _lookups(self, stage: Stage, scan: TableScan) -> Iterator[tuple[str, Sequence[tuple[str, str]]]]:
        """Yields the scan's joins that look up another table's key, or that follow a reference."""
        for other in (each for each in stage.scans if each.alias in scan.joined):
            pairs = scan.joined[other.alias]
            own, theirs = ({pair[side] for pair in pairs} for side in (0, 1))
            declared = self.tables[scan.table].ctx.contract.references.items()
            follows = any(
                to.table.lower() == other.table and {mine.lower() for mine, _ in to.pairs(name)} == own
                for name, to in declared
            )
            # A join of two keys, or of a table to itself, may be meant to narrow the rows down.
            looks_up = self._is_key(other, theirs) and other.table != scan.table
            if follows or (not self._is_key(scan, own) and looks_up):
                yield other.table, pairs

    def _is_key(self, scan: TableScan, columns: set[str]) -> bool:
        key = {name.lower() for name in self.tables[scan.table].ctx.contract.row_key}
        return bool(key) and key <= columns

    def _count(self, rows: exp.Select, probes: Sequence[Probe]) -> list[Tally]:
        """Counts the probes in one query. One that fails is halved, until the doubt that fails stands alone."""
        if not probes:
            return []
        try:
            counts = [column[0].as_py() for column in self.tables.ctx.engine.fetch(self._query(rows, probes))]
        except (QueryError, Unsupported):
            if half := len(probes) // 2:
                return [*self._count(rows, probes[:half]), *self._count(rows, probes[half:])]
            table, doubt = probes[0].scan.table, probes[0].doubt
            subject = f"{table}.{doubt.column}" if doubt.column else table
            self.notes.append(f"The {doubt.dimension} of {subject} could not be measured on this engine.")
            return []
        counted = zip(probes, counts[::2], counts[1::2], strict=True)
        return [Tally(probe.scan.table, probe.doubt, total, doubtful) for probe, total, doubtful in counted]

    def _query(self, rows: exp.Select, probes: Sequence[Probe]) -> Query:
        rows, definitions, counts = rows.copy(), [], []
        tables = self.tables.relations({*self.read, *(table for probe in probes for table in probe.doubt.tables)})
        flags = {doubt: f"_wap_doubt_{n}" for n, doubt in enumerate(dict.fromkeys(probe.doubt for probe in probes))}
        for table in list(rows.find_all(exp.Table)):
            if own := {flags[p.doubt]: p.doubt for p in probes if p.scan.alias == table.alias}:
                seen, source = self.tables[table.name], f"_wap_read{table.alias}"
                tables[source] = seen.relation(self.read[table.name.lower()])
                definitions.append(f"{source}_flagged AS ({flagged(source, seen.snapshot.schema.names, own)})")
                table.set("this", exp.to_identifier(f"{source}_flagged"))
        tests = {sql: f"_wap_test_{n}" for n, sql in enumerate({sql for p in probes for sql in (p.among, p.provided)})}
        values = [f"{sql} AS {name}" for sql, name in tests.items()]
        for n, probe in enumerate(probes):
            alias, among = quote(probe.scan.alias), f"_wap_here_{n} AND {tests[probe.among]}"
            values += [f"{alias}._wap_here AS _wap_here_{n}", f"{alias}.{flags[probe.doubt]} AS {DOUBTFUL}_{n}"]
            counts += [among, f"{among} AND {DOUBTFUL}_{n} AND coalesce({tests[probe.provided]}, TRUE)"]
        inner = f"WITH {', '.join(definitions)} SELECT {', '.join(values)} {rows.sql('spark').removeprefix('SELECT')}"
        return Query(f"SELECT {', '.join(f'count_if({each})' for each in counts)} FROM ({inner})", tables)


def _sql(conditions: Iterable[exp.Expr]) -> str:
    return all_of(f"({each.sql('spark')})" for each in conditions)


def _without(conditions: Iterable[exp.Expr], alias: str, column: str) -> list[exp.Expr]:
    return [
        c for c in conditions if not any((each.table, each.name) == (alias, column) for each in c.find_all(exp.Column))
    ]

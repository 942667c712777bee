"""Finds the partitions in a query's range: which are read, which are not, and how current they are."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import pyarrow as pa
from sqlglot import exp

from wap.adapters.engines import open_engine
from wap.adapters.storage.parquet import data_files, write_partitions
from wap.adapters.tables.format import Snapshot
from wap.core.errors import NotSignalled, QueryError, Unsupported
from wap.core.model.batch import Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Signal
from wap.core.model.timeline import in_time_order, place
from wap.core.model.words import counted, duration
from wap.core.profile.cadence import Cadence
from wap.core.sql.relations import BATCH, Files, Query, Table, TableVersion
from wap.core.sql.text import quote
from wap.core.sql.types import find_field
from wap.features.monitoring.deadlines import timetable
from wap.features.reading.quality.answer import Measure, PartitionStatus
from wap.features.reading.quality.dimensions import Dimension
from wap.features.reading.quality.expected import absent, named_outright, on_partitions
from wap.features.reading.quality.questions import Standard
from wap.features.reading.quality.tracing import TableScan
from wap.gate.context import TableContext, scratch
from wap.gate.state.row_counts import unsignalled
from wap.gate.state.sync import TableState, sync_ledger
from wap.gate.state.verify import verify_files

_UNREAD = ("held", "missing", "unsignalled")


@dataclass(frozen=True)
class SignalledTable:
    """A table as one query sees it."""

    ctx: TableContext
    state: TableState
    snapshot: Snapshot

    @classmethod
    def of(cls, ctx: TableContext) -> "SignalledTable":
        state = verify_files(ctx, sync_ledger(ctx)) if ctx.has_ledger else None
        if state is None or state.snapshot is None or not state.signals:
            raise NotSignalled(f"{ctx.name} has nothing published yet. See: wap status {ctx.name}")
        return cls(ctx, state, state.snapshot)

    def relation(self, keys: Collection[PartitionKey] | None = None) -> TableVersion:
        keys = self.state.signals if keys is None else keys
        return self.snapshot.relation(None if self.snapshot.has_only(keys) else keys)

    def may_repeat_keys(self, keys: Collection[PartitionKey]) -> list[PartitionKey]:
        """Leaves out the partitions whose rows were all sent at once, and passed the key of today's contract."""
        versions, terms = self.ctx.ledger.versions.of(keys), self.ctx.resolved.fingerprint

        def passed(signal: Signal) -> bool:
            return not (signal.overridden_by or signal.adopted) and any(
                (last.publication, last.mode, last.terms) == (signal.publication, Mode.REPLACE, terms)
                for last in versions.get(signal.key, [])[-1:]
            )

        return [key for key in keys if not (self.ctx.contract.key and passed(self.state.signals[key]))]

    @cached_property
    def partition_by(self) -> tuple[str, ...]:
        return tuple(next(iter(self.state.signals)).columns)

    @cached_property
    def statuses(self) -> dict[PartitionKey, str | None]:
        """The status of each known partition, which is None for one that simply passed."""
        held = {incident.key for incident in self.ctx.ledger.incidents.held()}
        found: dict[PartitionKey, str | None] = dict.fromkeys(unsignalled(self.ctx, self.state), "unsignalled")
        found |= dict.fromkeys(held, "held")
        for key, signal in self.state.signals.items():
            marks = {"overridden": signal.overridden_by, "outdated": key in held, "incomplete": not signal.complete}
            found[key] = next((mark for mark, is_so in {**marks, "adopted": signal.adopted}.items() if is_so), None)
        return {key: status for key, status in found.items() if tuple(key.columns) == self.partition_by}


class Coverage:
    def __init__(
        self, table: SignalledTable, scans: Sequence[TableScan], now: datetime, tables: Mapping[str, Table]
    ) -> None:
        self._table, self._now, self._name = table, now, table.ctx.name
        self._times = timetable(table.ctx.contract)
        self._zone = self._times.zone if self._times else table.ctx.contract.timezone
        self._cadence = Cadence.of(table.statuses, zone=self._zone)
        self._tables = tables  # for a filter's subqueries
        self.notes: list[str] = []
        self.statuses: dict[PartitionKey, str | None] = {}
        for scan in scans:
            found = self._in_range(scan)
            if scans[1:] and not scan.filters and self._only_looks_up_partitions(scan):
                # As in max(day), which only what has yet to follow the last signal could change.
                in_turn = in_time_order(found)
                last = max(n for n, key in enumerate(in_turn) if key in table.state.signals)
                found = {key: found[key] for key in in_turn[last + 1 :]}
            self.statuses |= found
        self.read = [key for key, status in self.statuses.items() if status not in _UNREAD]
        if not self.statuses:
            self.notes.append(f"No partition of {self._name} falls in the query's range.")

    def exceptions(self) -> list[PartitionStatus]:
        """Returns the partitions in range that did not simply pass."""
        keys = in_time_order(self.statuses)
        return [PartitionStatus(self._name, key, status) for key in keys if (status := self.statuses[key])]

    def measures(self, standard: Standard) -> Iterator[Measure]:
        if (wanted := standard.wanted(Dimension.COMPLETENESS, self._name, None)) is not None and self.statuses:
            lacking = len(self.statuses) - len(self.read)
            message = f"the answer lacks {lacking:,} of the {counted(len(self.statuses), 'partition')} in its range"
            share = len(self.read) / len(self.statuses)
            yield Measure(Dimension.COMPLETENESS, self._name, None, share, wanted, message)
        wanted = standard.wanted(Dimension.TIMELINESS, self._name, None)
        if wanted is not None and (span := self._freshness(standard.volatility)):
            currency, volatility = max(self._now - span[0], timedelta()), span[1] - span[0]
            observed = 1 if currency <= volatility else max(volatility / currency, 0)
            message = f"the newest rows are {duration(currency)} old, and stay current for {duration(volatility)}"
            evidence = {"currency": currency.total_seconds(), "volatility": volatility.total_seconds()}
            yield Measure(Dimension.TIMELINESS, self._name, None, observed, wanted, message, (), evidence)

    def _freshness(self, volatility: timedelta | None) -> tuple[datetime, datetime] | None:
        """Returns the moment that the rows stand for, and when they turn stale."""
        if not (arrived := {key: self._table.state.signals[key].signalled_at for key in self.read}):
            return None
        newest = max((at for key in arrived if (at := place(key).moment)), default=None)
        if volatility is not None:
            as_of = max(arrived.values())
            if self._cadence and newest:
                as_of = min(as_of, self._cadence.instant(self._cadence.start(self._cadence.number(newest) + 1)))
            return as_of, as_of + volatility
        if self._times is None:
            return None
        as_of, stale = self._times.freshness(arrived, self._cadence)
        # A range that has ended does not age.
        awaits_more = not newest or any(
            status == "incomplete" or (place(key).moment or newest) > newest for key, status in self.statuses.items()
        )
        reaches_now = not newest or all((place(key).moment or newest) <= newest for key in self._table.state.signals)
        return (as_of, stale) if reaches_now and (awaits_more or self._now < stale) else None

    def _only_looks_up_partitions(self, scan: TableScan) -> bool:
        names = {name.lower() for name in self._table.partition_by}
        return scan.is_inside_a_filter and set(scan.columns) <= names

    def _in_range(self, scan: TableScan) -> dict[PartitionKey, str | None]:
        table, known = self._table, self._table.statuses
        columns = {name.lower() for name in table.partition_by}
        filters = [loose for each in scan.filters if (loose := on_partitions(each, scan.alias, columns))]
        statuses = {**dict.fromkeys(self._absent(filters), "missing"), **known}
        return {key: statuses[key] for key in self._meeting(list(statuses), filters, scan.alias)}

    def _absent(self, filters: Sequence[exp.Expr]) -> Collection[PartitionKey]:
        table, cadence = self._table, self._cadence
        if cadence is None:
            fields = [find_field(table.snapshot.schema, name) for name in table.partition_by]
            return list(named_outright(fields[0], filters)) if len(fields) == 1 else []
        ended = cadence.start(cadence.number(cadence.spelt(self._now)))
        due = self._times.due_until(cadence, self._now) if self._times else ended
        if (found := absent(table.statuses, filters, due, self._zone, until_due=self._times is not None)) is None:
            self.notes.append(f"The range of {self._name} is too long to list its missing partitions.")
        return found or []

    def _meeting(self, keys: list[PartitionKey], filters: Sequence[exp.Expr], alias: str) -> list[PartitionKey]:
        """Returns the keys that meet the filters. A filter that the engine refuses rules none out."""
        # The embedded engine tests them, as it starts at once.
        if not filters:
            return keys
        schema = pa.schema([self._table.snapshot.schema.field(name) for name in self._table.partition_by])
        rows = pa.Table.from_pylist([key.values(schema) for key in keys], schema)
        rows = rows.append_column("_wap_place", pa.array(range(len(keys))))
        places = set(range(len(keys)))
        with scratch(None) as folder:
            write_partitions(rows.to_batches(), folder, ())
            files = {**self._tables, BATCH: Files(tuple(path for path, _ in data_files(folder)), rows.schema)}
            for each in filters:
                sql = f"SELECT _wap_place FROM {BATCH} AS {quote(alias)} WHERE {each.sql('spark')}"
                try:
                    places &= set(open_engine("embedded").fetch(Query(sql, files))[0].to_pylist())
                except (QueryError, Unsupported):
                    self.notes.append(f"A filter on {self._name} was not followed, so the range may be told too wide.")
        return [keys[place_] for place_ in sorted(places)]

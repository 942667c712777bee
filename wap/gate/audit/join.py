"""Builds the partitions that an append or a merge would leave, from a batch's rows and the table's."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from wap.adapters.staging.sealed import seal
from wap.adapters.tables.format import Snapshot
from wap.core.checks.fit import cannot_join, clashing_columns, late_rows
from wap.core.location import Location
from wap.core.model.audit import JoinPlan
from wap.core.model.batch import Batch, Mode, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.report import CheckResult
from wap.core.sql.relations import Files, Query, Stacked, Table
from wap.core.sql.text import all_of, quote, quote_all
from wap.core.sql.types import find_field
from wap.gate.audit.related_batches import RelatedBatches
from wap.gate.audit.repeats import Repeats
from wap.gate.context import TableContext
from wap.gate.state.candidates import Candidate, kept_rows, overlaid

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Joined:
    candidate: Candidate
    plans: Mapping[PartitionKey, JoinPlan]
    results: Mapping[PartitionKey, list[CheckResult]]


@dataclass(frozen=True)
class Joining:
    """An append or a merge of one batch into one version of the table."""

    ctx: TableContext
    batch: Batch
    table: Snapshot | None
    histories: Mapping[PartitionKey, PartitionHistory]
    found: Mapping[PartitionKey, int]  # each partition's row count in the table
    related: RelatedBatches
    moving: Collection[PartitionKey] = ()  # those that a merge moves rows between
    vacated: Collection[PartitionKey] = ()  # these two are as in `AffectedPartitions`
    final: Collection[PartitionKey] = ()

    def join(self, kept: StagedRows, folder: Location) -> Joined:
        """Joins `kept`, the batch's rows that were not quarantined, to the table's. New files go in `folder`."""
        merging, repeats = self.batch.mode is Mode.MERGE, dict[PartitionKey, CheckResult]()
        shared = [key for key, rows in self.found.items() if rows or key in self.moving]
        newer = self._newer(shared) if merging else []
        if shared and (reason := self._obstacle(kept.schema, newer)):
            return Joined(Candidate(kept), {}, {key: [cannot_join(reason)] for key in self.found})
        if merging:
            new, rewritten = self._merged(kept, shared, newer or [], folder) if shared else kept, set(shared)
        elif self.table:
            finder = Repeats(self.ctx, self.batch, self.table, self.histories, self.found, kept, self.related)
            done = finder.new_rows(folder)
            new, rewritten, repeats = done.missing, done.trimmed, done.results
        else:
            new, rewritten = kept, set()
        candidate = Candidate(overlaid(kept, new, rewritten), self.table, {} if merging else self.found)
        plans = {}
        for key, found in self.found.items():
            after = self.histories[key].latest_publication
            plans[key] = JoinPlan(candidate.rows(key), found, key in rewritten, self._is_complete(key), after)
        added = {key: kept.rows(key) if merging else plan.rows - plan.found for key, plan in plans.items()}
        results = {key: [*([repeats[key]] if key in repeats else ()), *self._late(key, added[key])] for key in plans}
        return Joined(candidate, plans, results)

    def growing(self) -> Mapping[PartitionKey, PartitionHistory]:
        """Returns the partitions whose states are carried between audits. One being completed is read whole."""
        return self.histories if self.batch.mode is Mode.APPEND and not self.batch.complete else {}

    def unaudited(self) -> list[PartitionKey]:
        """Returns the partitions with rows in the table that no signal vouches for."""
        return [key for key, rows in self.found.items() if rows and self.histories[key].signal is None]

    def _obstacle(self, sent: pa.Schema, newer: list[Files] | None) -> str | None:
        """Returns why the rows cannot be joined to the table's, or None if they can."""
        if newer is None:
            return "a newer batch's rows must win over them, and those are no longer staged. Use a new batch id"
        if newer and self._has_lost_rollback():
            return "the ledger has lost a rollback, which may have undone a newer batch of them. Use a new batch id"
        if clashes := clashing_columns(sent, self.table and self.table.schema):
            return f"{clashes[0]} has another type or spelling in the table"
        key = self.ctx.contract.key if self.batch.mode is Mode.MERGE else ()
        if self.batch.mode is Mode.MERGE and not key:
            return "the contract has no key to merge on"
        return next((f"the batch lacks the key column {name}" for name in key if not find_field(sent, name)), None)

    def _has_lost_rollback(self) -> bool:
        """Tells whether the table's log has a rollback, since a newer batch went in, that the ledger does not."""
        lost = self.ctx.ledger.recovered.rollbacks()
        newer = (entry for history in self.histories.values() for entry in history.newer_than(self.batch))
        return any(entry.at < max(lost) for entry in newer) if lost else False

    def _is_complete(self, key: PartitionKey) -> bool:
        last = self.histories[key].last
        by_default = self.batch.mode is Mode.RECHECK and not Mode(self.ctx.contract.mode).adds
        return (self.batch.complete and key not in self.vacated) or (last.change.complete if last else by_default)

    def _late(self, key: PartitionKey, added: int) -> Iterator[CheckResult]:
        history = self.histories[key]
        is_complete = self.found[key] and history.last and history.last.change.complete
        if added and is_complete and history.of_batch(self.batch)[0] is None:
            yield late_rows(added, self.ctx.contract.late)

    def _merged(self, kept: StagedRows, keys: list[PartitionKey], newer: list[Files], folder: Location) -> StagedRows:
        log.info("Merging %d partitions", len(keys))
        required = self.table.columns_to_send(kept.schema) if self.table else ()
        lacking = (f for f in required if f.name not in kept.schema.names)
        schema = pa.schema([*kept.schema, *lacking])
        key = [field.name for name in self.ctx.contract.key if (field := find_field(schema, name))]
        matched = list(dict.fromkeys([*key, *(() if self.moving else kept.partition_by)]))
        same = all_of(f"_wap_a.{name} <=> _wap_b.{name}" for name in quote_all(matched))
        columns = ", ".join(f"_wap_a.{quote(name)}" for name in schema.names)

        def without(rows: str, others: str) -> str:
            return f"SELECT {columns} FROM {rows} AS _wap_a LEFT ANTI JOIN {others} AS _wap_b ON {same}"

        tables: dict[str, Table] = {"_wap_present": self._present(keys, schema)}
        sql, sent = f"SELECT {columns} FROM _wap_present AS _wap_a", "_wap_sent"
        # Rows that will not be published must not take their keys out of other partitions.
        live = [key for key in keys if not (self.moving and self.histories[key].superseding(self.batch))]
        if (own := kept.relation(live)).paths:
            tables[sent] = Stacked((own,), schema)
            if winners := (*newer, *(self._present(self.final, schema).parts if self.final else ())):
                tables["_wap_newer"] = Stacked(winners, pa.schema(map(schema.field, matched)))
                sent = f"({without(sent, '_wap_newer')})"
            sql = f"{without('_wap_present', sent)} UNION ALL SELECT {columns} FROM {sent} AS _wap_a"
        self.ctx.engine.save(Query(sql, tables), schema, folder, kept.partition_by)
        return seal(folder, schema, kept.partition_by, {})

    def _newer(self, keys: Collection[PartitionKey]) -> list[Files] | None:
        """Returns the rows that later batches have added, or None if they are no longer staged.

        Those rows win over this batch's, in whichever order the two are published.
        """
        ctx, by_audit, found = self.ctx, defaultdict(list), []
        for entry in (e for key in keys for e in self.histories[key].newer_than(self.batch)):
            if entry.mode.adds:
                by_audit[entry.batch, entry.audit].append(entry.key)
        for (id_, audit), own in by_audit.items():
            contents = ctx.contents(ctx.ledger.batch(id_))
            if not contents or not (rows := kept_rows(contents, ctx.ledger.audits.get(audit, own))):
                return None
            found.append(rows.relation(own))
        return [files for files in found if files.paths]

    def _present(self, keys: Collection[PartitionKey], schema: pa.Schema) -> Stacked:
        assert self.table is not None
        return Stacked((self.table.relation(keys, numbered=True),), schema)

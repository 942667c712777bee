"""Makes the candidates of an append or a merge, from a batch's rows and the table's."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from wap.batch.model import Batch, Mode, StagedRows
from wap.batch.partition import PartitionKey
from wap.checks.fit import cannot_join, clashing_columns, late_rows, resent_rows
from wap.errors import UsageError
from wap.lake.demands import columns_to_send
from wap.lake.snapshot import Snapshot
from wap.lake.staging import open_contents, seal
from wap.location import Location
from wap.publication.lineage import Lineage
from wap.sql.relations import Files, Query, Stacked, Table
from wap.sql.text import all_of, quote, quote_all
from wap.sql.types import find_field
from wap.steps.candidates import Candidate, kept_rows, overlaid
from wap.steps.workspace import Workspace
from wap.verdict.audit import Plan
from wap.verdict.report import CheckResult

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Joined:
    candidate: Candidate
    plans: Mapping[PartitionKey, Plan]
    results: Mapping[PartitionKey, list[CheckResult]]


@dataclass(frozen=True)
class Joining:
    workspace: Workspace
    batch: Batch
    table: Snapshot | None
    lineages: Mapping[PartitionKey, Lineage]
    found: Mapping[PartitionKey, int]  # the table's rows

    def join(self, kept: StagedRows, folder: Location) -> Joined:
        """`kept` are the batch's rows that were not quarantined. Any files that it needs to write go in `folder`."""
        shared = [key for key, rows in self.found.items() if rows]
        if shared and (reason := self._obstacle(kept.schema)):
            return Joined(Candidate(kept), {}, {key: [cannot_join(reason)] for key in self.found})
        if self.batch.mode is Mode.MERGE:
            rewritten, staying = shared, {}
            new = overlaid(kept, self._merged(kept, shared, folder), shared) if shared else kept
        else:
            rewritten = [key for key in shared if self.lineages[key].of_batch(self.batch)[0]]
            staying = dict(self.found)
            new = overlaid(kept, self._missing(kept, rewritten, folder), rewritten) if rewritten else kept
        candidate, again = Candidate(new, self.table, staying), set(rewritten)
        plans = {k: Plan(candidate.rows(k), rows, k in again, self._is_complete(k)) for k, rows in self.found.items()}
        return Joined(candidate, plans, {key: list(self._results(key, kept, new, plans[key])) for key in plans})

    def _obstacle(self, sent: pa.Schema) -> str | None:
        if clashes := clashing_columns(sent, self.table and self.table.schema):
            return f"{clashes[0]} has another type or spelling in the table"
        key = self.workspace.contract.key if self.batch.mode is Mode.MERGE else ()
        if self.batch.mode is Mode.MERGE and not key:
            return "the contract has no key to merge on"
        return next((f"the batch lacks the key column {name}" for name in key if not find_field(sent, name)), None)

    def _is_complete(self, key: PartitionKey) -> bool:
        last = self.lineages[key].last
        by_default = self.batch.mode is Mode.RECHECK and not Mode(self.workspace.contract.mode).adds
        return self.batch.complete or (last.change.complete if last else by_default)

    def _results(self, key: PartitionKey, kept: StagedRows, new: StagedRows, plan: Plan) -> Iterator[CheckResult]:
        lineage = self.lineages[key]
        if not lineage.of_batch(self.batch)[0]:
            if kept.rows(key) and lineage.last and lineage.last.change.complete and plan.found:
                yield late_rows(kept.rows(key), self.workspace.contract.late)
        # Rows that were deleted can come back. Rows that were updated would be doubled.
        elif self.batch.mode is Mode.APPEND and new.rows(key):
            yield resent_rows(new.rows(key), plan.rows <= max(e.change.rows for e in lineage.since_replacement))

    def _missing(self, kept: StagedRows, keys: list[PartitionKey], folder: Location) -> StagedRows:
        """Of a batch that has been appended before: the rows that something outside wap has since taken away."""
        if doubtful := [key for key in keys if kept.rows(key) and not self.lineages[key].of_batch(self.batch)[1]]:
            columns = ", ".join(quote_all(kept.schema.names))
            sql = f"SELECT {columns} FROM _wap_sent EXCEPT ALL SELECT {columns} FROM _wap_present"
            tables: dict[str, Table] = {
                "_wap_sent": kept.relation(doubtful),
                "_wap_present": self._present(doubtful, kept.schema),
            }
            self.workspace.engine.save(Query(sql, tables), kept.schema, folder, kept.partition_by)
        return seal(folder, kept.schema, kept.partition_by, {})

    def _merged(self, kept: StagedRows, keys: list[PartitionKey], folder: Location) -> StagedRows:
        log.info("Merging %d partitions", len(keys))
        lacking = (f for f in columns_to_send(self.table, kept.schema) or () if f.name not in kept.schema.names)
        schema = pa.schema([*kept.schema, *lacking])
        key = [field.name for name in self.workspace.contract.key if (field := find_field(schema, name))]
        same = [f"_wap_a.{name} = _wap_b.{name}" for name in quote_all(key)]
        same += [f"_wap_a.{name} <=> _wap_b.{name}" for name in quote_all(kept.partition_by)]
        columns = ", ".join(f"_wap_a.{quote(name)}" for name in schema.names)

        def without(rows: str, others: str) -> str:
            return f"SELECT {columns} FROM {rows} AS _wap_a LEFT ANTI JOIN {others} AS _wap_b ON {all_of(same)}"

        tables: dict[str, Table] = {"_wap_present": self._present(keys, schema)}
        sql, sent = f"SELECT {columns} FROM _wap_present AS _wap_a", "_wap_sent"
        if (own := kept.relation(keys)).paths:
            tables[sent] = Stacked((own,), schema)
            if newer := tuple(self._newer(keys)):
                tables["_wap_newer"] = Stacked(newer, pa.schema(map(schema.field, {*key, *kept.partition_by})))
                sent = f"({without(sent, '_wap_newer')})"
            sql = f"{without('_wap_present', sent)} UNION ALL SELECT {columns} FROM {sent} AS _wap_a"
        self.workspace.engine.save(Query(sql, tables), schema, folder, kept.partition_by)
        return seal(folder, schema, kept.partition_by, {})

    def _newer(self, keys: Collection[PartitionKey]) -> Iterator[Files]:
        """What batches that were sent later have added. Their rows win, in whichever order the two are published."""
        workspace, by_audit = self.workspace, defaultdict(list)
        for edition in (e for key in keys for e in self.lineages[key].newer_than(self.batch)):
            if edition.mode.adds:
                by_audit[edition.batch, edition.audit].append(edition.key)
        for (id_, audit), own in by_audit.items():
            batch = workspace.batch(id_)
            contents = open_contents(workspace.folder(batch), batch)
            if not contents or not (rows := kept_rows(contents, workspace.ledger.audits.get(audit, own))):
                raise UsageError(
                    f"Batch {self.batch.id} is older than batch {id_}, whose rows must win but are no longer staged. "
                    f"Send the rows again, or give them up with: wap discard {batch.table} {self.batch.id}"
                )
            if (files := rows.relation(own)).paths:
                yield files

    def _present(self, keys: Collection[PartitionKey], schema: pa.Schema) -> Stacked:
        assert self.table is not None
        return Stacked((self.table.relation(keys, numbered=True),), schema)

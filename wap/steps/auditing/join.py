"""Makes the candidates of an append or a merge, from a batch's rows and the table's."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from wap.batch.model import Batch, Mode, StagedRows
from wap.batch.partition import PartitionKey
from wap.checks.fit import already_there, cannot_join, clashing_columns, late_rows, resent_rows
from wap.lake.demands import columns_to_send
from wap.lake.snapshot import Snapshot
from wap.lake.staging import seal
from wap.location import Location
from wap.publication.lineage import Lineage
from wap.sql.relations import Files, Query, Stacked, Table
from wap.sql.text import all_of, quote, quote_all
from wap.sql.types import find_field
from wap.steps.auditing.candidates import Candidate, kept_rows, overlaid
from wap.steps.publishing.compare import comparable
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
        shared, merging = [key for key, rows in self.found.items() if rows], self.batch.mode is Mode.MERGE
        newer = self._newer(shared) if merging else []
        if shared and (reason := self._obstacle(kept.schema, newer)):
            return Joined(Candidate(kept), {}, {key: [cannot_join(reason)] for key in self.found})
        if merging:
            new, rewritten = self._merged(kept, shared, newer or [], folder) if shared else kept, set(shared)
        else:
            new, rewritten = self._not_yet_there(kept, shared, folder)
        candidate = Candidate(overlaid(kept, new, rewritten), self.table, {} if merging else self.found)
        plans = {
            key: Plan(candidate.rows(key), rows, key in rewritten, self._is_complete(key), lineage.latest_publication)
            for key, rows in self.found.items()
            if (lineage := self.lineages[key])
        }
        results = {key: list(self._results(key, kept.rows(key), plan)) for key, plan in plans.items()}
        return Joined(candidate, plans, results)

    def growing(self) -> Mapping[PartitionKey, Lineage]:
        """Those whose states are carried from one audit to the next. One that is being completed is read whole."""
        return self.lineages if self.batch.mode is Mode.APPEND and not self.batch.complete else {}

    def unaudited(self) -> list[PartitionKey]:
        """Those with rows in the table that no signal vouches for."""
        return [key for key, rows in self.found.items() if rows and self.lineages[key].signal is None]

    def _obstacle(self, sent: pa.Schema, newer: list[Files] | None) -> str | None:
        if newer is None:
            return "a newer batch's rows must win over them, and those are no longer staged. Send these again"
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

    def _results(self, key: PartitionKey, sent: int, plan: Plan) -> Iterator[CheckResult]:
        lineage, added = self.lineages[key], plan.rows - plan.found
        was_in = lineage.of_batch(self.batch)[0] is not None
        if self.batch.mode is Mode.APPEND and plan.rewritten and added and (was_in or added < sent):
            # Rows that were deleted can come back. Rows that were updated would be doubled, which a key would show.
            deleted = added == sent and plan.rows <= max((e.change.rows for e in lineage.since_replacement), default=0)
            yield resent_rows(added, safe=deleted or bool(self.workspace.contract.key))
        elif self.batch.mode is Mode.APPEND and sent and not added and not was_in:
            yield already_there(sent)
        elif sent and not was_in and plan.found and lineage.last and lineage.last.change.complete:
            yield late_rows(sent, self.workspace.contract.late)

    def _not_yet_there(
        self, kept: StagedRows, keys: list[PartitionKey], folder: Location
    ) -> tuple[StagedRows, set[PartitionKey]]:
        """For the partitions that may have some of the batch's rows already, the rest of them."""
        inside = {key for key in keys if self.lineages[key].of_batch(self.batch)[1]}
        doubtful = {key for key in keys if self.lineages[key].may_hold(self.batch)}
        echoes = self._echoes(kept, set(keys) - inside - doubtful)
        if not (inside or doubtful or echoes):
            return kept, set()
        if compared := [key for key in (*doubtful, *echoes) if kept.rows(key)]:
            sql = self._lacking(kept.schema)
            tables: dict[str, Table] = {
                "_wap_sent": kept.relation(compared),
                "_wap_present": self._present(compared, kept.schema),
            }
            self.workspace.engine.save(Query(sql, tables), kept.schema, folder, kept.partition_by)
        missing = seal(folder, kept.schema, kept.partition_by, {})
        return missing, inside | doubtful | {key for key in echoes if not missing.rows(key)}

    def _lacking(self, schema: pa.Schema) -> str:
        """The rows sent, less those present, copy for copy."""
        columns, compared = ", ".join(quote_all(schema.names)), comparable(self.workspace, schema)
        if compared == columns:
            return f"SELECT {columns} FROM _wap_sent EXCEPT ALL SELECT {columns} FROM _wap_present"
        # What is compared in a column's stead cannot be turned back into it.
        sides = enumerate(("_wap_present", "_wap_sent"))
        both = " UNION ALL ".join(f"SELECT {columns}, {is_sent} AS _wap_new FROM {name}" for is_sent, name in sides)
        copy = f"row_number() OVER (PARTITION BY {compared} ORDER BY _wap_new) AS _wap_copy"
        there = f"count_if(_wap_new = 0) OVER (PARTITION BY {compared}) AS _wap_there"
        return f"SELECT {columns} FROM (SELECT *, {copy}, {there} FROM ({both})) WHERE _wap_copy > 2 * _wap_there"

    def _echoes(self, kept: StagedRows, keys: Collection[PartitionKey]) -> set[PartitionKey]:
        """A file that was held in part, and is sent again corrected, repeats the partitions that went in."""
        alike = {key: {edition.batch for edition in self.lineages[key].appends_of(kept.rows(key))} for key in keys}
        if not (batches := set[str]().union(*alike.values())):
            return set()
        corrected = self.workspace.ledger.incidents.ever_held(batches, self.found)
        return {key for key in keys if alike[key] & corrected}

    def _merged(self, kept: StagedRows, keys: list[PartitionKey], newer: list[Files], folder: Location) -> StagedRows:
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
            if newer:
                tables["_wap_newer"] = Stacked(tuple(newer), pa.schema(map(schema.field, {*key, *kept.partition_by})))
                sent = f"({without(sent, '_wap_newer')})"
            sql = f"{without('_wap_present', sent)} UNION ALL SELECT {columns} FROM {sent} AS _wap_a"
        self.workspace.engine.save(Query(sql, tables), schema, folder, kept.partition_by)
        return seal(folder, schema, kept.partition_by, {})

    def _newer(self, keys: Collection[PartitionKey]) -> list[Files] | None:
        """What batches that were sent later have added. Their rows win, in whichever order the two are published."""
        workspace, by_audit, found = self.workspace, defaultdict(list), []
        for edition in (e for key in keys for e in self.lineages[key].newer_than(self.batch)):
            if edition.mode.adds:
                by_audit[edition.batch, edition.audit].append(edition.key)
        for (id_, audit), own in by_audit.items():
            contents = workspace.contents(workspace.batch(id_))
            if not contents or not (rows := kept_rows(contents, workspace.ledger.audits.get(audit, own))):
                return None
            found.append(rows.relation(own))
        return [files for files in found if files.paths]

    def _present(self, keys: Collection[PartitionKey], schema: pa.Schema) -> Stacked:
        assert self.table is not None
        return Stacked((self.table.relation(keys, numbered=True),), schema)

"""Builds the partitions that an append or a merge would leave, from a batch's rows and the table's."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Self

import pyarrow as pa

from wap.adapters.tables.format import Snapshot
from wap.core.checks.fit import cannot_join, clashing_columns, late_rows
from wap.core.contract.changes import VALID_FROM
from wap.core.errors import CheckError, QueryError
from wap.core.location import Location
from wap.core.model.audit import JoinPlan
from wap.core.model.batch import SCRATCH, Batch, Contents, Mode, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.report import CheckResult
from wap.core.sql.relations import Files
from wap.core.sql.types import find_field
from wap.gate.audit.merge import merging
from wap.gate.audit.related_batches import RelatedBatches
from wap.gate.audit.repeats import Repeats
from wap.gate.context import TableContext
from wap.gate.state.candidates import Candidate, kept_rows, overlaid, published_schema


@dataclass(frozen=True)
class Joined:
    candidate: Candidate
    plans: Mapping[PartitionKey, JoinPlan]
    results: Mapping[PartitionKey, list[CheckResult]]
    brought: Callable[[], StagedRows]  # gives the candidate's rows that come from the batch
    replaced: Callable[[], StagedRows] | None = None  # gives the table's rows that those take the place of, if known


@dataclass(frozen=True)
class Joining:
    """An append or a merge of one batch into one version of the table."""

    ctx: TableContext
    batch: Batch
    table: Snapshot | None
    histories: Mapping[PartitionKey, PartitionHistory]
    found: Mapping[PartitionKey, int]  # each partition's row count in the table
    related: RelatedBatches | None  # only an append needs them
    moving: Collection[PartitionKey] = ()  # those that a merge moves rows between
    vacated: Collection[PartitionKey] = ()  # these two are as in `AffectedPartitions`
    final: Collection[PartitionKey] = ()
    now: datetime = field(default_factory=partial(datetime.now, UTC))
    scratch: Location | None = None  # lasts until the rows are judged; by default, the folder for new files does
    remembers: bool = False  # a change feed's deletes are kept for later batches

    @classmethod
    def alone(cls, ctx: TableContext, contents: Contents) -> Self:
        """Returns a merge into no rows, for a change feed that is judged by itself."""
        staged, histories = contents.staged, dict.fromkeys(contents.keys, PartitionHistory())
        stated = (ctx.name, "", contents.folder.name, "", None, staged.schema, staged.partition_by)
        batch = Batch(*stated, frozenset(), contents.total_rows, "", datetime.now(UTC), Mode.MERGE)
        return cls(ctx, batch, None, histories, dict.fromkeys(histories, 0), None)

    def schema(self, sent: pa.Schema) -> pa.Schema:
        """Returns the columns that the rows are judged with."""
        return published_schema(self.ctx, self.batch.mode, sent, self.table)

    def join(self, kept: StagedRows, folder: Location) -> Joined:
        """Joins `kept`, the batch's rows that were not quarantined, to the table's. New files go in `folder`."""
        try:
            return self._merge(kept, folder) if self.batch.mode is Mode.MERGE else self._append(kept, folder)
        except QueryError:
            raise
        except CheckError as error:
            nothing = StagedRows(self.schema(kept.schema), kept.partition_by, {})
            rows = kept if kept.schema == nothing.schema else nothing
            return Joined(Candidate(rows), {}, {key: [cannot_join(str(error))] for key in self.found}, lambda: rows)

    def _append(self, kept: StagedRows, folder: Location) -> Joined:
        if any(self.found.values()):
            self._require_fit(kept.schema)
        new, rewritten, repeats = kept, set[PartitionKey](), dict[PartitionKey, CheckResult]()
        if self.table and self.related:
            finder = Repeats(self.ctx, self.batch, self.table, self.histories, self.found, kept, self.related)
            done = finder.new_rows(folder)
            new, rewritten, repeats = done.missing, done.trimmed, done.results
        candidate = Candidate(overlaid(kept, new, rewritten), self.table, self.found)
        plans = {key: self._plan(key, candidate, rewritten) for key in self.found}
        late = {key: self._late(key, plan.rows - plan.found) for key, plan in plans.items()}
        results = {key: [*([repeats[key]] if key in repeats else ()), *late[key]] for key in plans}
        return Joined(candidate, plans, results, lambda: candidate.new)

    def _merge(self, kept: StagedRows, folder: Location) -> Joined:
        contract, schema = self.ctx.contract, self.schema(kept.schema)
        shared = [key for key, rows in self.found.items() if rows or key in self.moving]
        # A row keeps the columns that a newer batch sent, wherever it has moved since.
        follows_rows = contract.missing_columns == "keep" and contract.key_scope == "table"
        histories = self._all_if_overtaken() if follows_rows else {key: self.histories[key] for key in shared}
        newer = [] if contract.changes else self._newer(histories)  # a feed's own order decides
        if shared or newer or schema != kept.schema or contract.changes:
            self._require_fit(schema)
            self._require_key(kept.schema)
        if contract.changes and self.final:
            raise CheckError("some of its keys are in a partition that this batch has published. Use a new batch id")
        moves = bool(
            self.moving or (follows_rows and newer) or (contract.changes and contract.key_scope != "partition")
        )
        # Rows that will not be published must not take their keys out of other partitions.
        live = [key for key in self.found if not (moves and self.histories[key].superseding(self.batch))]
        stated = (self.ctx, self.batch, self.table, kept, schema, self.found, live, moves)
        own = merging.Merging(*stated, folder, self.scratch or folder / SCRATCH)
        if contract.changes:
            merged = own.apply(contract.changes, self.now, remembers=self.remembers)
        else:
            merged = own.overwrite(newer, self.final)
        plans = {
            key: replace(
                self._plan(key, merged.candidate, merged.rewritten),
                dropped=merged.dropped.get(key),
                remembered=merged.remembered.get(key, ()),
                deleted_share=merged.deleted_share,
            )
            for key in self.found
        }
        results = {key: [*merged.results.get(key, ()), *self._late(key, kept.rows(key))] for key in plans}
        return Joined(merged.candidate, plans, results, merged.changed, merged.replaced)

    def _plan(self, key: PartitionKey, candidate: Candidate, rewritten: Collection[PartitionKey]) -> JoinPlan:
        rows, after = candidate.rows(key), self.histories[key].latest_publication
        complete = self._is_complete(key) and bool(rows or self.found[key] or not key.has_null)
        added = [file.checksum for file in candidate.new.files.get(key, ())]
        return JoinPlan(rows, self.found[key], key in rewritten, complete, after, added=added)

    def growing(self, plans: Mapping[PartitionKey, JoinPlan]) -> Mapping[PartitionKey, PartitionHistory]:
        """Returns the partitions whose states are carried between audits. One being completed is read whole."""
        if self.batch.complete or self.batch.mode is Mode.RECHECK:
            return {}
        large = {key: self.histories[key] for key, plan in plans.items() if plan.rows >= merging.LARGE}
        return large if self.batch.mode is Mode.MERGE else self.histories

    def unaudited(self) -> list[PartitionKey]:
        """Returns the partitions with rows in the table that no signal vouches for."""
        return [key for key, rows in self.found.items() if rows and self.histories[key].signal is None]

    def _require_fit(self, schema: pa.Schema) -> None:
        clashes, changes = clashing_columns(schema, self.table and self.table.schema), self.ctx.contract.changes
        if changes and changes.history and VALID_FROM in clashes:
            raise CheckError("its history has positions of another type. Give order_by its earlier columns and types")
        if clashes:
            raise CheckError(f"{clashes[0]} has another type or spelling in the table")

    def _require_key(self, sent: pa.Schema) -> None:
        if not self.ctx.contract.key:
            raise CheckError("the contract has no key to merge on")
        if absent := [name for name in self.ctx.contract.key if not find_field(sent, name)]:
            raise CheckError(f"the batch lacks the key column {absent[0]}")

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

    def _all_if_overtaken(self) -> dict[PartitionKey, PartitionHistory]:
        """Returns the history of every partition of the table, or of none if no batch was sent after this one."""
        ledger = self.ctx.ledger
        if not self.table or all(last.position <= self.batch.position for last in ledger.batches.recent(1)):
            return {}
        return {key: PartitionHistory.of(own) for key, own in ledger.versions.of(None, self.table.id).items()}

    def _newer(self, histories: Mapping[PartitionKey, PartitionHistory]) -> list[Files]:
        """Returns the rows that later batches have added.

        Those rows win over this batch's, in whichever order the two are published.
        """
        ctx, by_audit, found = self.ctx, defaultdict(list), []
        for entry in (e for history in histories.values() for e in history.newer_than(self.batch)):
            if entry.mode.adds:
                by_audit[entry.batch, entry.audit].append(entry.key)
        for (id_, audit), own in by_audit.items():
            contents = ctx.contents(ctx.ledger.batch(id_))
            if not contents or not (rows := kept_rows(contents, ctx.ledger.audits.get(audit, own))):
                raise CheckError(
                    "a newer batch's rows must win over them, and those are no longer staged. Use a new batch id"
                )
            found.append(rows.relation(own))
        if (found := [files for files in found if files.paths]) and self._has_lost_rollback():
            raise CheckError(
                "the ledger has lost a rollback, which may have undone a newer batch of them. Use a new batch id"
            )
        return found

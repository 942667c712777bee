"""Merges a batch into the partitions that it touches, and rewrites only the files that hold its keys."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, cached_property

import pyarrow as pa

from wap.adapters.staging.sealed import seal
from wap.adapters.tables.format import Snapshot
from wap.core.checks import feeds
from wap.core.checks.fit import lacking_column
from wap.core.checks.scope import Scope
from wap.core.contract.changes import VALID_FROM, VALID_TO, Changes
from wap.core.errors import CheckError, QueryError
from wap.core.location import Location
from wap.core.model.batch import Batch, StagedRows
from wap.core.model.feed import delete_condition, order_fields, with_lacking
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult
from wap.core.model.source_notes import SourceNotes
from wap.core.schema_path import SchemaPath
from wap.core.sql.evolution import grown_schema, in_types_of
from wap.core.sql.relations import BATCH, Files, Query, Stacked, Table
from wap.core.sql.types import find_field, type_name
from wap.gate.audit.merge.feed import Feed, Tally, mark_schema, retyped_marks
from wap.gate.audit.merge.files import PRESENT, SENT, Touched, on_same, touched_by, with_keys_of
from wap.gate.audit.merge.rows import Overwriting, listed, rewriting
from wap.gate.audit.required import required_columns
from wap.gate.context import TableContext
from wap.gate.state.candidates import Candidate, overlaid
from wap.gate.state.compare import keys_in
from wap.gate.state.remembered import Remembered, new_layer, position_column

log = logging.getLogger(__name__)
LARGE = 200_000  # rows; fewer are as quick to read again as to keep apart
Results = dict[PartitionKey, list[CheckResult]]


@dataclass(frozen=True)
class Merged:
    candidate: Candidate
    rewritten: Collection[PartitionKey]  # their new files are not the batch's own
    dropped: Mapping[PartitionKey, Sequence[str]]  # these three are as in `JoinPlan`
    changed: Callable[[], StagedRows]  # gives the rows that the batch's keys have afterwards
    replaced: Callable[[], StagedRows] | None  # and those that they had, unless some keys yield to a newer batch
    results: Results = field(default_factory=dict)
    remembered: Mapping[PartitionKey, Sequence[str]] = field(default_factory=dict)
    deleted_share: float = 0


@dataclass(frozen=True)
class Merging:
    """One merge into one version of the table. It raises CheckError where the rows cannot be merged at all."""

    ctx: TableContext
    batch: Batch
    table: Snapshot | None
    kept: StagedRows  # the batch's rows that were not quarantined
    schema: pa.Schema  # of the rows that are judged
    found: Mapping[PartitionKey, int]  # each partition's row count in the table
    live: Collection[PartitionKey]  # whose sent rows count
    moves: bool  # a key is matched in any of the partitions
    folder: Location  # for the new files
    scratch: Location

    def overwrite(self, newer: Sequence[Files], final: Collection[PartitionKey]) -> Merged:
        """Merges rows that say what their keys' rows are to be. `newer` rows, and those in `final`, win over them."""
        touched, sent = self._touched, self._sent
        lacking = [name for name in self.schema.names if name not in sent.schema.names]
        fixed = [self.table.relation(final, numbered=True)] if self.table and final else []
        rule = Overwriting(sent.relation(sent.files), self._stored, self._matched, newer, fixed)
        # Where no row gives way, the batch's own files are added as they are.
        others = self.found.keys() - set(self.live)
        rewritten = list(self.found if lacking or newer or fixed else {*touched.keys, *others})
        gone = coming = changed = None
        if rule.sent.paths and (lacking or (newer and self._keeps_columns)):
            gone, coming = rule.keys(), rule.in_part(self._of_sent_keys)
        elif rule.sent.paths:
            gone, own = rule.whole(), replace(rule, sent=sent.relation(rewritten), name="_wap_own")
            coming, changed = own.whole() if own.sent.paths else None, gone if newer or fixed else sent
        merged = self._saved(gone, coming, rewritten, changed)
        merged = replace(merged, replaced=None) if newer or fixed else merged
        return replace(merged, results=self._of_some_columns(lacking)) if self._keeps_columns else merged

    def apply(self, changes: Changes, now: datetime, *, remembers: bool) -> Merged:
        """Applies a change feed. Unless it `remembers`, it writes nothing outside its own folders."""
        remembered, sent = Remembered(self.ctx, self.table, self.found), self._sent
        self._require_feed(changes, remembered)
        scope = Scope(sent.schema, sent.partition_by, now, lambda _: None)
        is_delete, _ = scope.condition(delete_condition(changes, sent.schema))
        results: Results = defaultdict(list, {key: [feeds.forgotten(place)] for key, place in remembered.lost.items()})
        if not any(sent.files.values()):
            return replace(self._saved(None, None, self.found), results=results, remembered=remembered.layers)
        stated = (self.ctx.engine, changes, sent, is_delete, self._stored, self._key, self._matched, self._of_sent_keys)
        feed = Feed(*stated, remembered, self.scratch / "entries")
        try:
            tallies = feed.tallies
        except QueryError as error:  # its words may quote a row
            raise CheckError(f"delete_when fails: {'a value does not fit' if error.on_values else error}") from None
        for key, tally in tallies.items():
            results[key] += self._objections(changes, key, tally)
        for key, count in feed.outdated(doubtful).items() if (doubtful := remembered.doubtful()) else ():
            results[key].append(feeds.may_be_outdated(count))
        share, unusual = self._deletes(changes, sum(tally.deleted for tally in tallies.values()))
        for key in (key for key, tally in tallies.items() if tally.deleted):
            results[key] += unusual
        gone = Query("SELECT * FROM _wap_gone", {"_wap_gone": sent.relation(sent.files)})
        merged = self._saved(gone, feed.rows(), self.found)
        layers = {**remembered.layers, **(feed.remember(new_layer(self.ctx), self.batch.id) if remembers else {})}
        return replace(merged, results=results, remembered=layers, deleted_share=share)

    def _saved(
        self,
        gone: Query | None,
        coming: Query | None,
        rewritten: Collection[PartitionKey],
        changed: Query | StagedRows | None = None,
    ) -> Merged:
        """Writes the touched rows, less the keys in `gone`, with `coming`. `changed` is needed if that is not all."""
        touched, new = self._touched, replace(self.kept, schema=self.schema)
        if rewritten:
            log.info("Merging %d partitions", len(rewritten))
            rows = self._staged(rewriting(self._present, gone, coming, self._matched), self.folder, rewritten)
            new = overlaid(new, rows, rewritten)
        dropped = {key: [file.logged_path for file in own] for key, own in touched.dropped.items()}

        @cache
        def brought() -> StagedRows:
            if isinstance(changed, StagedRows):
                return changed
            return self._staged(changed or coming, self.scratch / "changed", self.found)

        candidate = Candidate(new, touched.rest(), touched.staying_rows())
        return Merged(candidate, rewritten, dropped, brought, lambda: self._replaced)

    def _staged(self, query: Query | None, folder: Location, keys: Collection[PartitionKey]) -> StagedRows:
        columns = self.kept.partition_by
        if query:  # the rows of one partition need no sorting
            self.ctx.engine.save(query, self._stored, folder, columns if len(keys) > 1 else ())
        return seal(folder, self._stored, columns, {})

    def _of_some_columns(self, lacking: Sequence[str]) -> Results:
        """Warns of new keys, which get nulls, and holds JSON records that do not all have the same columns."""
        sent, notes = self._sent, SourceNotes.from_json(self.batch.provenance.notes)
        counts = {key: sent.rows(key) for key in sent.files}
        if lacking and any(counts.values()) and (present := self._of_sent_keys):
            keys = listed(sent.partition_by)
            new = f"{BATCH} AS _wap_a LEFT ANTI JOIN {PRESENT} AS _wap_b ON {on_same(self._matched)}"
            sql = f"SELECT {keys}, count(*) FROM {new} GROUP BY {keys}" if keys else f"SELECT count(*) FROM {new}"
            found = self.ctx.engine.fetch(Query(sql, {BATCH: sent.relation(sent.files), PRESENT: present}))
            own = keys_in(found, sent.schema, sent.partition_by)
            counts = dict(zip(own, found.columns[-1].to_pylist(), strict=True))
        uneven = [feeds.left_out_by_some(name) for name in sent.schema.names if name.lower() in notes.left_out]
        warned = {key: [feeds.new_keys_in_part(count, lacking)] for key, count in counts.items() if count and lacking}
        return {key: [*uneven, *warned.get(key, ())] for key in sent.files}

    def _require_feed(self, changes: Changes, remembered: Remembered) -> None:
        sent = self.kept.schema
        if absent := [name for name in changes.order_by if find_field(sent, name) is None]:
            raise CheckError(f"the batch lacks {absent[0]}, which is under order_by. Send the change feed")
        if changes.history and (taken := [name for name in (VALID_FROM, VALID_TO) if find_field(sent, name)]):
            raise CheckError(f"the batch has a column {taken[0]}, which history fills in. Rename it")
        if not changes.history and {VALID_FROM, VALID_TO} <= set(self._lacking):
            raise CheckError("the table has a history, which they would wipe out. State history: true under changes")
        if nested := [each.name for each in order_fields(changes, sent) if pa.types.is_nested(each.type)]:
            raise CheckError(f"{nested[0]} is a nested column, which gives no order. Name a plain one under order_by")
        marks = mark_schema(changes, self.kept, self._key)
        for old in (old for files in remembered.sure() for old in retyped_marks(files.schema, marks)):
            raise CheckError(
                f"{old.name.removeprefix(position_column(''))} had the type {type_name(old.type)} in earlier changes. "
                "State that type under columns, and send the rows again"
            )

    def _objections(self, changes: Changes, key: PartitionKey, tally: Tally) -> list[CheckResult]:
        found = []
        if tally.unplaced:
            found.append(feeds.unplaced_changes(tally.unplaced, [*self._key, *changes.order_by]))
        if tally.rivals:
            found.append(feeds.rival_changes(tally.rivals, changes.order_by))
        if tally.deletes and not (self.moves or tally.rows or self.found.get(key)):
            found += [feeds.deletes_from_nowhere(tally.deletes, name) for name, text in key.parts if text is None][:1]
        if tally.rows:  # a delete needs only its key
            found += map(lacking_column, self._lacking)
        return found

    @cached_property
    def _lacking(self) -> list[str]:
        """The columns of the table that a feed's rows must have, and do not."""
        changes, sent = self.ctx.contract.changes, self.kept.schema
        filled = (VALID_FROM, VALID_TO) if changes and changes.history else ()
        required = required_columns(self.ctx, self.table, with_lacking(sent, pa.schema(map(self.schema.field, filled))))
        return [each.name for each in required or () if each.name not in (*filled, *sent.names)]

    def _deletes(self, changes: Changes, deleted: int) -> tuple[float, list[CheckResult]]:
        """Returns the share of the table's keys that the batch deletes, and the anomaly if that is unusual."""
        ctx, table = self.ctx, self.table
        if not (table and deleted and ctx.resolved.contract.anomalies.enabled):
            return 0, []
        if changes.history or not table.has_plain_files or not table.files:
            current = f" WHERE {VALID_TO} IS NULL" * (changes.history and VALID_TO in table.schema.names)
            keys = ctx.engine.fetch(Query(f"SELECT count(*) FROM {BATCH}{current}", {BATCH: table.relation()}))
            count = int(keys[0][0].as_py())
        else:
            count = sum(table.rows_in(file) for files in table.files.values() for file in files)
        if deleted < feeds.FEWEST_UNUSUAL_DELETES:
            return deleted / count, []
        earlier = ctx.ledger.versions.deleted_shares(table.id, feeds.RECENT_BATCHES)
        muted = any(mute.covers([]) for mute in ctx.ledger.mutes.in_force())
        return deleted / count, feeds.unusual_deletes(deleted, count, earlier, muted=muted)

    @property
    def _keeps_columns(self) -> bool:
        return self.ctx.contract.missing_columns == "keep"

    @cached_property
    def _sent(self) -> StagedRows:
        return self.kept.only(set(self.live))

    @cached_property
    def _stored(self) -> pa.Schema:
        """The columns of the new files. They keep the table's, even those that an overridden batch lacks."""
        table = grown_schema(self.table.columns_to_send(self.schema), self.schema) if self.table else pa.schema([])
        return in_types_of(with_lacking(self.schema, table), table)

    @cached_property
    def _key(self) -> list[str]:
        return [each.name for name in self.ctx.contract.key if (each := find_field(self.schema, name))]

    @cached_property
    def _matched(self) -> list[str]:
        return list(dict.fromkeys([*self._key, *(() if self.moves else self.kept.partition_by)]))

    @cached_property
    def _touched(self) -> Touched:
        keys = [key for key, rows in self.found.items() if rows]
        if isinstance(self.folder, SchemaPath):  # only Spark publishes such rows, and it replaces whole partitions
            return Touched(self.table, keys, {})
        return touched_by(self.ctx, self.table, self._sent, keys, self._matched)

    @cached_property
    def _present(self) -> Table | None:
        return Stacked((rows,), self._stored) if (rows := self._touched.rows()) else None

    @cached_property
    def _replaced(self) -> StagedRows:
        """The table's rows that have the batch's keys."""
        sent, query = self._sent, None
        if self._present and any(sent.files.values()):
            sql = f"SELECT {listed(self._stored.names)} FROM {with_keys_of(sent, self._matched)}"
            query = Query(sql, {PRESENT: self._present, SENT: sent.relation(sent.files)})
        return self._staged(query, self.scratch / "replaced", self._touched.keys)

    @cached_property
    def _of_sent_keys(self) -> Table | None:
        """Rows of the table, among which are all that have the batch's keys. A large table is searched only once."""
        if sum(self.found[key] for key in self._touched.keys) < LARGE:
            return self._present
        files = self._replaced.relation(self._replaced.files)
        return Stacked((files,), self._stored) if files.paths else None

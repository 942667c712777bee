"""Finds the rows of an append that the table has had already, so that none is added twice."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

from wap.adapters.staging.sealed import seal
from wap.adapters.storage.statistics import staged_ranges
from wap.adapters.tables.format import Snapshot
from wap.core.checks import resending
from wap.core.location import Location
from wap.core.model.batch import Batch, Mode, StagedRows, stream_of
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import PartitionVersion
from wap.core.model.report import CheckResult
from wap.core.sql.relations import Query, Stacked, Table
from wap.gate.audit.related_batches import RelatedBatches
from wap.gate.context import TableContext
from wap.gate.state.candidates import new_files
from wap.gate.state.compare import lacking, overlap

Addition = tuple[PartitionVersion, int]  # with the rows that it added


@dataclass
class NewRows:
    missing: StagedRows  # the batch's rows that the table lacks
    trimmed: set[PartitionKey] = field(default_factory=set)  # the partitions to which only those are added
    results: dict[PartitionKey, CheckResult] = field(default_factory=dict)


@dataclass(frozen=True)
class Repeats:
    """Compares the rows of an append with those that its partitions have had."""

    ctx: TableContext
    batch: Batch
    table: Snapshot
    histories: Mapping[PartitionKey, PartitionHistory]
    found: Mapping[PartitionKey, int]  # each partition's row count in the table
    kept: StagedRows  # the batch's rows that were not quarantined
    related: RelatedBatches

    def new_rows(self, folder: Location) -> NewRows:
        """Writes the rows that the table lacks to `folder`. It compares rows only where the ledger gives a reason."""
        shared = [key for key, rows in self.found.items() if rows]
        inside = {key for key in shared if self.histories[key].of_batch(self.batch)[1]}
        sent = [key for key in self.found if key not in inside and self.kept.rows(key)]
        expected = [key for key in sent if self.found[key] and self._is_expected(key)]
        doubtful = [key for key in sent if self.found[key] and key not in expected and self._has_suspects(key)]
        done, kept = NewRows(self.kept, inside), self.kept
        if compared := [*expected, *self._may_overlap(doubtful)]:
            tables: dict[str, Table] = {"_wap_sent": kept.relation(compared), "_wap_present": self._present(compared)}
            query = Query(lacking(self.ctx.engine, kept.schema), tables)
            self.ctx.engine.save(query, kept.schema, folder, kept.partition_by)
        if compared or inside:
            done.missing = seal(folder, kept.schema, kept.partition_by, {})
        for key in sent:
            missing = done.missing.rows(key) if key in compared else kept.rows(key)
            result, trimmed = self._judge(key, missing)
            done.results |= {key: result} if result else {}
            done.trimmed |= {key} if trimmed and key in compared else set()
        if self._has_updated_rows(done.results):
            for key in (key for key in sent if not (key in done.results and done.results[key].holds)):
                if missing := (done.missing if key in done.trimmed else kept).rows(key):
                    done.results[key] = resending.updated_elsewhere(missing)
        return done

    def _has_updated_rows(self, results: Mapping[PartitionKey, CheckResult]) -> bool:
        """Tells whether a source table has changed rows that were published, which may have changed partition."""
        if self.batch.provenance.version is None or not self.related.contained:
            return False
        if any(result.evidence.get(resending.UPDATED) for result in results.values()):
            return True
        ledger = self.ctx.ledger
        had = ledger.audits.partitions_of([each.id for each in ledger.batches.with_identities(self.related.contained)])
        contents = self.ctx.contents(self.batch)
        left = {key for keys in had.values() for key in keys}.difference(contents.keys if contents else ())
        histories = map(PartitionHistory.of, ledger.versions.of(left, self.table.id).values())
        return any(each.identity in self.related.contained for own in histories for each in own.since_replacement)

    def _judge(self, key: PartitionKey, missing: int) -> tuple[CheckResult | None, bool]:
        """Returns a partition's result, if there is one, and whether only its missing rows are to be added."""
        history, sent = self.histories[key], self.kept.rows(key)
        if replacement := self._replacement_since(key):
            return resending.replaced_after(replacement, missing), True
        if self.batch.provenance.version is not None and missing and history.has_undone(self.related.contained):
            return resending.rolled_back(missing), True
        if not self.found[key]:
            return None, False
        if self._may_hold(key):
            own = history.of_batch(self.batch)[0]
            if not missing or not (own or missing < sent):
                return None if own or missing else resending.already_there(sent), True
            # Rows that were deleted can come back. Rows that were updated would be doubled, which a key would show.
            most = max((entry.change.rows for entry in history.since_replacement), default=0)
            deleted = missing == sent and (bool(own and own.is_lost) or self.found[key] + missing <= most)
            return resending.resent_rows(missing, safe=deleted or bool(self.ctx.contract.key)), True
        if contained := self._contained(key):
            sure = [(entry, rows) for entry, rows in contained if entry.identity in self.related.contained]
            if sent - missing in {sum(rows for _, rows in some) for some in (sure, contained) if some}:
                return resending.only_new_rows(sent - missing, missing), True
            if sure:
                return resending.source_changed(self._describe(sure[0][0]), missing), True
        return self._judge_suspects(key, missing)

    def _judge_suspects(self, key: PartitionKey, missing: int) -> tuple[CheckResult | None, bool]:
        sent, batch = self.kept.rows(key), self.batch
        for entry, rows in self._suspects(key):
            is_related = self._is_related(key, entry)
            if missing < sent and (is_related or not missing):
                common = overlap(self.ctx.engine, self.kept, key, self._rows_of(entry))
                is_same = common.shared == sent == rows
                if is_same and self._was_held_elsewhere(entry) and not self._was_held(key):
                    return resending.already_there(sent), True  # its file was corrected, and is sent again whole
                if is_same and not batch.is_named:
                    return resending.same_rows(self._describe(entry), sent), False
                if is_related and common.is_no_chance and not self.ctx.contract.key:
                    return resending.shared_rows(self._describe(entry), common.shared, missing), True
            was_held = self._was_held(key) or (entry.batch, key) in self._held
            if was_held and entry.identity in self.related.same_file and self._came_since(entry):
                return resending.corrected_since(self._describe(entry)), False
            # A folder whose files are all overwritten holds the latest extract. One that keeps its files does not.
            if self.batch.provenance.left_out and entry.identity in self.related.same_file - self.related.sharing:
                return resending.file_rewritten(self._describe(entry)), False
        if missing < sent and self._has_unknown_rows(key):
            if self.related.recovered and not missing:
                return resending.already_there(sent), True
            if self.related.recovered or overlap(self.ctx.engine, self.kept, key, self._present([key])).is_no_chance:
                return resending.unknown_rows(sent - missing, missing), True
        return None, False

    def _is_expected(self, key: PartitionKey) -> bool:
        """Tells whether the ledger knows that the partition has had some of these rows."""
        return bool(self._may_hold(key) or self._contained(key) or self._replacement_since(key))

    def _may_hold(self, key: PartitionKey) -> bool:
        history = self.histories[key]
        is_logged = any(each.identity == self.batch.identity for each in self.related.recovered)
        return history.may_hold(self.batch) or (is_logged and history.has_unknown_rows)

    def _contained(self, key: PartitionKey) -> list[Addition]:
        """Returns the additions whose source is, or may be, a part of this batch's."""
        known = self.related.contained | self.related.same_place
        return [each for each in self.histories[key].additions() if each[0].identity in known] if known else []

    def _replacement_since(self, key: PartitionKey) -> str | None:
        """Returns the batch that replaced the partition after these rows went in, unless it was made before that."""
        history, own = self.histories[key], {self.batch.identity, *self.related.contained}
        if history.superseding(self.batch):
            return None
        went_in = [each.at for each in history.versions if each.identity in own and each.mode is Mode.APPEND]
        if not (went_in := went_in + [each.at for each in self.related.recovered if each.mode is Mode.APPEND]):
            return None
        base = history.since_replacement[-1] if history.versions else None
        is_back = any(each.identity == self.batch.identity for each in history.since_replacement)
        is_replaced = base and base.mode is Mode.REPLACE and not is_back
        if base and is_replaced and (self.ctx.ledger.batch(base.batch).written_at or base.at) > min(went_in):
            return base.batch
        logged = self.ctx.ledger.recovered.all() if history.has_unknown_rows else []
        return next((each.batch for each in logged if each.mode is Mode.REPLACE and each.at > min(went_in)), None)

    def _has_suspects(self, key: PartitionKey) -> bool:
        return self._has_unknown_rows(key) or bool(self._suspects(key))

    def _has_unknown_rows(self, key: PartitionKey) -> bool:
        can_double = not self.ctx.contract.key or bool(self.related.recovered)
        return can_double and self.histories[key].has_unknown_rows

    def _suspects(self, key: PartitionKey) -> list[Addition]:
        """Returns the additions that may have these rows: related ones, and those of just as many rows."""
        sent, can_double = self.kept.rows(key), not self.ctx.contract.key
        return [
            (entry, rows)
            for entry, rows in self.histories[key].additions()
            if entry.mode in (Mode.APPEND, Mode.REPLACE, Mode.MERGE) and entry.identity != self.batch.identity
            if (can_double and self._is_related(key, entry))
            or (rows == sent and ((can_double and not self.batch.is_named) or self._was_held_elsewhere(entry)))
        ]

    def _is_related(self, key: PartitionKey, entry: PartitionVersion) -> bool:
        """Tells whether the two batches share a source, or one of them may have been sent to correct the other."""
        shares_source = self._is_of_earlier_stream(entry) or entry.identity in self.related.same_source
        return shares_source or self._may_correct(key, entry)

    def _may_correct(self, key: PartitionKey, entry: PartitionVersion) -> bool:
        """Tells whether one batch had to wait while the other was sent, which may then be its correction."""
        if self.batch.is_named:  # its id says that it is a write of its own, so the signs must be stronger
            return self._came_since(entry) and (self._was_held(key) or entry.mode is Mode.REPLACE)
        return self._came_since(entry) or self._stems_from_hold(key, entry)

    def _stems_from_hold(self, key: PartitionKey, entry: PartitionVersion) -> bool:
        """Tells whether the addition may have rows of a held batch, or either batch has a file that was held."""
        # A replacement may have kept the rows that a held batch brought to this partition.
        if entry.mode is Mode.REPLACE and any(e.batch in self._held_batches for e in self.histories[key].versions):
            return True
        if (entry.repairs or entry.batch) in self._held_batches:
            return True
        batches = (self.batch, self.ctx.ledger.batch(entry.batch)) if self._held_files else ()
        return any(tuple(each.provenance.paths) in self._held_files for each in batches)

    def _is_of_earlier_stream(self, entry: PartitionVersion) -> bool:
        """Tells whether an earlier stream made the addition. A new checkpoint may read its records again."""
        own, other = stream_of(self.batch.id), stream_of(entry.batch)
        return bool(own and other) and own != other and entry.at < self._stream_began

    def _came_since(self, entry: PartitionVersion) -> bool:
        return self.batch.written_at is not None and entry.at > self.batch.written_at

    def _was_held(self, key: PartitionKey) -> bool:
        return (self.batch.repairs or self.batch.id, key) in self._held

    def _was_held_elsewhere(self, entry: PartitionVersion) -> bool:
        return entry.batch in self._held_batches and (entry.batch, entry.key) not in self._held

    def _may_overlap(self, keys: Collection[PartitionKey]) -> list[PartitionKey]:
        """Returns the partitions whose files' statistics do not rule out that they have some of the rows."""
        if not keys or not self.table.is_laid_out_by(self.kept.partition_by):
            return list(keys)
        names = [name for name in self.kept.schema.names if name not in self.kept.partition_by]
        return list(self.table.pruned(staged_ranges(self.kept, keys, names)).files_of(keys))

    def _rows_of(self, entry: PartitionVersion) -> Table:
        contents = self.ctx.contents(self.ctx.ledger.batch(entry.batch))
        rows = contents and new_files(contents, self.ctx.ledger.audits.get(entry.audit, [entry.key]))
        if rows and rows.rows(entry.key) and all(each in self.table.schema for each in rows.schema):
            return Stacked((rows.relation([entry.key]),), self.kept.schema)
        return self._present([entry.key])

    def _present(self, keys: Collection[PartitionKey]) -> Stacked:
        return Stacked((self.table.relation(keys, numbered=True),), self.kept.schema)

    def _describe(self, entry: PartitionVersion) -> str:
        return f"batch {entry.batch} ({self.ctx.ledger.batch(entry.batch).source})"

    @cached_property
    def _stream_began(self) -> datetime:
        return self.ctx.ledger.batches.first_written(stream_of(self.batch.id)) or self.batch.sent_at

    @cached_property
    def _held(self) -> set[tuple[str, PartitionKey]]:
        return self.ctx.ledger.incidents.ever_held(self.found)

    @cached_property
    def _held_batches(self) -> set[str]:
        return {batch for batch, _ in self._held if batch}

    @cached_property
    def _held_files(self) -> set[tuple[str, ...]]:
        """The files that have been held in these partitions. What comes from one later may be its correction."""
        batches = (self.ctx.ledger.batch(id_) for id_ in self._held_batches)
        return {tuple(each.provenance.paths) for each in batches if any(Path(p).suffix for p in each.provenance.paths)}

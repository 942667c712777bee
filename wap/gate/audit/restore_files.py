"""Puts audited rows back in the place of a table's damaged files, when a batch for their partition is sent."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from wap.adapters.tables.files import Replacement, TableFile, file_prefix
from wap.adapters.tables.format import Snapshot
from wap.core.location import Location
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Contents, DataFile, Mode, StagedRows, digest
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import PartitionVersion
from wap.core.model.report import CheckResult, Kind, PartitionReport, Status
from wap.core.sql.evolution import rewrites
from wap.gate.audit.join import Joining
from wap.gate.context import TableContext, scratch
from wap.gate.state.candidates import kept_rows, new_files
from wap.gate.state.sync import TableState, sync_ledger
from wap.gate.state.verify import MEND_ADVICE, Damage, is_intact, known_damage, sound_contents, verify_files

log = logging.getLogger(__name__)
_MANY_APPENDS = 64  # past this, a new append leaves the files beneath it to readers and to watch, so its cost is flat


def prepare_table(ctx: TableContext, batch: Batch, keys: Collection[PartitionKey]) -> TableState:
    """Syncs the ledger, verifies the files that the batch builds on or has published, and restores what it can.

    A restored partition stays without its signal until the batch's own audit has judged it again.
    """
    state = sync_ledger(ctx, keys)
    relied_on = [key for key in keys if _relies_on_files(batch, state.history(key))]
    state = verify_files(ctx, state, relied_on)
    if (table := state.snapshot) is None or batch.mode not in (Mode.APPEND, Mode.MERGE):
        return state
    damage = known_damage(ctx.ledger, table, relied_on)
    if not damage or not ctx.table.can_replace_files(table, batch.partition_by):
        return state
    with scratch(ctx.staging) as folder:
        _Restoring(ctx, batch, table, state.past_versions, folder).restore(damage)
    return sync_ledger(ctx, keys)


def held_for_damage(
    ctx: TableContext,
    state: TableState,
    contents: Contents,
    published: Collection[PartitionKey],
    unverified: Collection[PartitionKey],
) -> dict[PartitionKey, PartitionReport]:
    """Returns a failing report for each partition with a damaged file, as nothing can be built on its rows.

    `unverified` are those that the batch was found to touch after `prepare_table`.
    """

    def failure(damage: Sequence[Damage]) -> CheckResult:
        others = f", as were {len(damage) - 1:,} more" if damage[1:] else ""
        return CheckResult(Kind.FILES, None, Status.FAIL, f"{damage[0]}{others}. {MEND_ADVICE}", cause="infrastructure")

    verify_files(ctx, state, unverified)
    damaged = known_damage(ctx.ledger, state.snapshot, [key for key in contents.keys if key not in published])
    return {key: PartitionReport(key, contents.rows(key), (failure(damage),)) for key, damage in damaged.items()}


def _relies_on_files(batch: Batch, history: PartitionHistory) -> bool:
    if batch.mode is Mode.REPLACE:
        return any(entry.identity == batch.identity for entry in history.since_replacement)
    is_new_append = batch.mode is Mode.APPEND and history.signal and not (batch.complete or history.of_batch(batch)[0])
    return not is_new_append or len(history.since_replacement) <= _MANY_APPENDS


@dataclass(frozen=True)
class _Restoring:
    ctx: TableContext
    sent: Batch
    table: Snapshot
    past_versions: Mapping[PartitionKey, list[PartitionVersion]]
    folder: Location  # for files that are made again
    _opened: dict[str, Contents | None] = field(default_factory=dict)  # by batch

    def restore(self, damage: Mapping[PartitionKey, Sequence[Damage]]) -> None:
        """Commits what it can restore. Where it loses a race, the partitions are held until the next call."""
        files = self.table.files_of(damage)
        found = [each for key, own in damage.items() for each in self._replacements(key, files[key], own)]
        if found and self.ctx.table.replace_files(self.table, found):
            advice = f"If this batch is held, signal their rows with: wap recheck {self.ctx.name}"
            log.warning("Restored damaged files, starting with those of %s. %s", found[0].key, advice)

    def _replacements(
        self, key: PartitionKey, files: Sequence[TableFile], damage: Sequence[Damage]
    ) -> Iterator[Replacement]:
        sent = self._contents(self.sent)
        staged = sent.staged.files.get(key, ()) if sent else ()
        by_checksum = {file.checksum: file for file in staged if file.checksum}
        for entry in self.past_versions.get(key, ()):
            prefix = file_prefix(entry.publication)
            if not (damaged := [each for each in damage if each.file.path.startswith(prefix)]):
                continue
            own, again = [file for file in files if file.path.startswith(prefix)], self._files_of(entry)
            # Fewer rows are left where some were deleted on purpose, and those must not come back.
            if again and sum(file.rows for file in again) == sum(map(self.table.rows_in, own)):
                yield Replacement(entry.publication, key, own, again)
                continue
            known = by_checksum | {file.checksum: file for file in again}
            for each in damaged:
                if each.state.checksum and (same := known.get(each.state.checksum)):
                    yield Replacement(entry.publication, key, [each.file], [same])

    def _contents(self, batch: Batch) -> Contents | None:
        """Opens a batch's rows or, if they are damaged, those of the batch just sent if it has the same content."""
        if batch.id not in self._opened:
            is_resent = batch.id != self.sent.id and batch.content and batch.content == self.sent.content
            own = sound_contents(self.ctx, batch)
            self._opened[batch.id] = own or (self._contents(self.sent) if is_resent else None)
        return self._opened[batch.id]

    def _files_of(self, entry: PartitionVersion) -> Sequence[DataFile]:
        """Returns staged files with the rows that this version added to the table, or none if those are lost."""
        if entry.mode is Mode.ROLLBACK:
            earlier = self.past_versions[entry.key][: self.past_versions[entry.key].index(entry) + 1]
            parts = PartitionHistory.of(earlier).parts() or ()
            own = ((self._files_of(part), gone) for part, gone in parts if part.mode is not Mode.RECHECK)
            files = [file for found, gone in own for file in found if file.checksum not in gone]
            return [] if entry.change.unvouched else files
        batch = self.ctx.ledger.batch(entry.batch)
        if (contents := self._contents(batch)) is None:
            return ()
        audit = self.ctx.ledger.audits.get(entry.audit, [entry.key])
        rows = new_files(contents, audit)
        if rows is None and entry.mode is Mode.MERGE and not self.ctx.contract.changes:
            rows = self._merged_again(entry, batch, contents, audit)
        return rows.files.get(entry.key, ()) if rows and not rewrites(rows.schema, self.table.schema) else ()

    def _merged_again(
        self, entry: PartitionVersion, batch: Batch, contents: Contents, audit: Audit
    ) -> StagedRows | None:
        """Repeats the merge on the version of the table that it was audited on."""
        key, history = entry.key, self.past_versions[entry.key]
        past = None if audit.base_version is None else self.table.at(audit.base_version)
        if (kept := kept_rows(contents, audit)) is None or past is None or not is_intact(self.ctx.ledger, past, [key]):
            return None
        earlier = history[: history.index(entry)]
        then = PartitionHistory.of([replace(each, position=each.position_then) for each in earlier])
        as_sent = replace(batch, mode=Mode.MERGE, position=entry.position_then)
        joining = Joining(self.ctx, as_sent, past, {key: then}, {key: audit.plans[key].found}, None)
        joined = joining.join(kept.only([key]), self.folder / f"{entry.publication}-{digest(key.to_json())[:12]}")
        return joined.candidate.new if joined.plans else None

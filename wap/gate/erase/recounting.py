"""Works out the counts that batches, audits and publications have without the erased rows.

Rollbacks and retries go by those counts. Each is taken from the files and none is subtracted, so this can be repeated.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from wap.adapters.ledger.redacting import Recount
from wap.adapters.staging.purging import StagedFolder
from wap.core.model.audit import Audit
from wap.core.model.batch import REJECTED, Batch, Contents, DataFile, Mode, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import follow
from wap.core.model.publication import PartitionVersion, Signal
from wap.gate.context import TableContext
from wap.gate.erase.findings import Findings
from wap.gate.erase.inventory import Inventory
from wap.gate.state.candidates import kept_rows, new_files


def recount(ctx: TableContext, inventory: Inventory, found: Findings) -> Recount:
    counting = _Counting(ctx, found, {batch.id: (batch, folder) for batch, folder in inventory.staged()})
    for batch, folder in counting.staged.values():
        if folder.has(found.hits):
            counting.batch(batch, folder)
    keys = found.redactor.partitions
    signals = ctx.ledger.signals.current(keys)
    for key, versions in ctx.ledger.versions.of(keys, inventory.table.id).items() if inventory.table else ():
        counting.partition(key, versions, signals.get(key))
    return counting.counts


class _Files:
    """The files of a version: its own, on top of those of the version beneath."""

    def __init__(self, own: Mapping[str | None, int | None], beneath: "_Files | None" = None) -> None:
        self._own, self._beneath = own, beneath  # the rows that each keeps, by its checksum. None once gc has it
        counts = [*own.values(), beneath.rows if beneath else 0]
        self.rows: int | None = None if None in counts else sum(filter(None, counts))

    def without(self, dropped: Container[str | None]) -> "_Files":
        kept: dict[str | None, int | None] = {}
        files: _Files | None = self
        while files:
            for name, rows in ((name, rows) for name, rows in files._own.items() if name not in dropped):
                kept[name] = None if rows is None or (before := kept.get(name, 0)) is None else before + rows
            files = files._beneath
        return _Files(kept)


@dataclass
class _Counting:
    ctx: TableContext
    found: Findings
    staged: Mapping[str, tuple[Batch, StagedFolder]]
    counts: Recount = field(default_factory=Recount)
    _audits: dict[str, tuple[Audit, StagedRows | None]] = field(default_factory=dict)

    def batch(self, batch: Batch, folder: StagedFolder) -> None:
        contents = _contents(batch, folder)
        left = {key: self._left(contents.staged, key) + self._left(contents.rejected, key) for key in contents.keys}
        self.counts.batches[batch.id] = sum(left.values())
        self.counts.emptied |= {(batch.id, key) for key in folder.erased(self.found.hits) if not left[key]}
        for id_ in self.ctx.ledger.audits.ids_of(batch.id):
            audit, new = self._audit(batch.id, id_)
            kept = kept_rows(contents, audit)
            for key in folder.erased(self.found.hits).keys() & audit.partitions.keys():
                lost = self._left(contents.staged, key) - self._left(kept, key) if kept else 0
                self._verdict(id_, key, rows=left[key], quarantined=lost)
            for key, plan in audit.plans.items():
                if new and (rows := self._left(new, key)) < new.rows(key):
                    # With no `after`, a batch that has yet to be published is audited again.
                    own = replace(plan, after="", rows=rows if plan.rows == new.rows(key) else plan.rows)
                    self._verdict(id_, key, plan=vars(own))

    def partition(self, key: PartitionKey, versions: Sequence[PartitionVersion], signal: Signal | None) -> None:
        """Counts each version that can be rebuilt from staging, and then the present one from the table.

        Any other version can be restored only from the table's past, and so only if it had no erased row.
        """
        made: dict[str | None, _Files | None] = {None: _Files({})}
        live: list[PartitionVersion] = []
        beneath: dict[str, str | None] = {}
        for entry in versions:
            beneath[entry.publication] = below = live[-1].publication if live else None
            follow(live, entry)
            made[entry.publication] = self._files(
                entry, made.get(entry.change.restores if entry.mode is Mode.ROLLBACK else below)
            )
        rows = {id_: files.rows if files else None for id_, files in made.items()}
        present = signal.rows - self.found.live.get(key, 0) if signal else None
        for entry in reversed(live):
            if present is None or rows[entry.publication] is not None:
                break
            rows[entry.publication], added = present, _Files(self._own(entry)).rows
            is_stacked = entry.mode.adds and not (entry.is_whole or entry.dropped or entry.change.unvouched)
            present = present - added if is_stacked and added is not None else None
        for entry in versions:
            if (count := rows[entry.publication]) is not None and count != entry.change.rows:
                self.counts.versions[entry.publication, key] = count
                if entry.mode.adds and entry.batch in self.staged:
                    plan, found = self._audit(entry.batch, entry.audit)[0].plans[key], rows[beneath[entry.publication]]
                    found = plan.found if found is None or entry.change.unvouched else found
                    self._verdict(entry.audit, key, plan=vars(replace(plan, rows=count, found=found)))

    def _files(self, entry: PartitionVersion, base: _Files | None) -> _Files | None:
        """Returns the files that make up a version, or None if some were never staged."""
        if entry.is_whole:
            return _Files(self._own(entry))
        if base is None or entry.change.unvouched or entry.mode is Mode.ADOPT or None in (entry.dropped or ()):
            return None
        if entry.mode is Mode.ROLLBACK:
            return base
        return _Files(self._own(entry), base.without(entry.dropped) if entry.dropped else base)

    def _own(self, entry: PartitionVersion) -> dict[str | None, int | None]:
        if entry.batch not in self.staged or (new := self._audit(entry.batch, entry.audit)[1]) is None:
            return dict.fromkeys([None] if entry.added is None else entry.added)
        own: dict[str | None, int | None] = {}
        for file in new.files.get(entry.key, ()):
            own[file.checksum] = (own.get(file.checksum) or 0) + self._left_in([file])
        return own

    def _audit(self, batch: str, id_: str) -> tuple[Audit, StagedRows | None]:
        if id_ not in self._audits:
            audit = self.ctx.ledger.audits.get(id_, self.found.redactor.partitions)
            self._audits[id_] = audit, new_files(_contents(*self.staged[batch]), audit)
        return self._audits[id_]

    def _left(self, rows: StagedRows | None, key: PartitionKey) -> int:
        return self._left_in(rows.files.get(key, ())) if rows else 0

    def _left_in(self, files: Sequence[DataFile]) -> int:
        return sum(file.rows - len(self.found.hits.get(file.path, ())) for file in files)

    def _verdict(self, audit: str, key: PartitionKey, **values: object) -> None:
        self.counts.verdicts.setdefault((audit, key), {}).update(values)


def _contents(batch: Batch, folder: StagedFolder) -> Contents:
    return Contents(folder.path, folder.tables[""], folder.tables.get(REJECTED), batch.declared)

"""A partition as it would be once published, and the files that make it so."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from wap.adapters.ledger import Ledger
from wap.adapters.staging.sealed import open_staged
from wap.adapters.tables.format import Snapshot
from wap.core.location import Location
from wap.core.model.audit import Audit
from wap.core.model.batch import CANDIDATES, Contents, Mode, StagedRows
from wap.core.model.feed import merged_schema
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import CommitChanges, Publication
from wap.core.sql.relations import Stacked, Table
from wap.gate.context import TableContext

_REWRITTEN = "_rewritten"


@dataclass(frozen=True)
class Candidate:
    """Partitions as they would be once published: new files, beside those of the table that stay."""

    new: StagedRows
    table: Snapshot | None = None
    staying: Mapping[PartitionKey, int] = field(default_factory=dict)  # counts of the table's rows

    @property
    def schema(self) -> pa.Schema:
        return self.new.schema

    @property
    def partition_by(self) -> tuple[str, ...]:
        return self.new.partition_by

    @property
    def files(self) -> Mapping[PartitionKey, object]:
        return {**self.staying, **self.new.files}

    def rows(self, key: PartitionKey) -> int:
        return self.new.rows(key) + self.staying.get(key, 0)

    def relation(self, keys: Iterable[PartitionKey]) -> Table:
        wanted = list(keys)
        new, joined = self.new.relation(wanted), [key for key in wanted if self.staying.get(key)]
        if self.table is None or not joined:
            return new
        return Stacked((self.table.relation(joined, numbered=True), *([new] if new.paths else [])), self.schema)


def kept_folder(batch_folder: Location, audit: str) -> Location:
    """Returns an audit's folder, which has the partitions that a quarantine has split."""
    return batch_folder / CANDIDATES / audit


def rewritten_folder(batch_folder: Location, audit: str) -> Location:
    """Returns an audit's folder for the partitions whose files depend on the table's rows."""
    return kept_folder(batch_folder, audit) / _REWRITTEN


def rollback_folder(ctx: TableContext, publication: str) -> Location:
    return ctx.staging / rollback_name(publication)


def rollback_name(publication: str) -> str:
    return f"rollback-{publication}"


def overlaid(under: StagedRows, over: StagedRows, keys: Collection[PartitionKey]) -> StagedRows:
    """Returns `under` with the files of these partitions taken from `over`."""
    return replace(under, files={**under.files, **{key: over.files.get(key, ()) for key in keys}})


def kept_rows(contents: Contents, audit: Audit) -> StagedRows | None:
    """Returns the batch's rows that were not quarantined, or None if their files have changed."""
    planned = audit.plans if audit.mode.adds else audit.partitions
    if not (split := [key for key in planned if audit.partitions[key].quarantined]):
        return contents.staged
    kept = open_staged(kept_folder(contents.folder, audit.id))
    return kept and overlaid(contents.staged, kept, split)


def new_files(contents: Contents, audit: Audit) -> StagedRows | None:
    """Returns the files that publishing adds to the table, or None if they have changed."""
    kept, keys = kept_rows(contents, audit), [key for key, plan in audit.plans.items() if plan.rewritten]
    if kept is None or not keys:
        return kept
    rewritten = open_staged(rewritten_folder(contents.folder, audit.id))
    # A merge keeps the table's columns, even those that an overridden batch lacks.
    return rewritten and replace(overlaid(kept, rewritten, keys), schema=rewritten.schema)


def audited_candidate(ctx: TableContext, contents: Contents, audit: Audit) -> Candidate | None:
    """Rebuilds the partitions that an audit judged, or returns None if their files have changed."""
    if (new := new_files(contents, audit)) is None:
        return None
    staying = {key: plan.rows - new.rows(key) for key, plan in audit.plans.items()}
    if not any(staying.values()):
        return Candidate(_as_judged(ctx, contents, audit, new))
    latest = ctx.snapshot()
    table = latest.at(audit.base_version or 0) if latest and latest.id == audit.table_id else None
    if table and (dropped := {path for plan in audit.plans.values() for path in plan.dropped or ()}):
        table = table.without([file for file in table.files_holding(staying) if file.logged_path in dropped])
    is_readable = table and table.is_readable([key for key, rows in staying.items() if rows])
    return Candidate(_as_judged(ctx, contents, audit, new), table, staying) if is_readable else None


def _as_judged(ctx: TableContext, contents: Contents, audit: Audit, new: StagedRows) -> StagedRows:
    sent = contents.staged.schema
    return replace(new, schema=merged_schema(ctx.contract, sent, new.schema) if audit.mode is Mode.MERGE else sent)


def published_schema(ctx: TableContext, mode: Mode, sent: pa.Schema, table: Snapshot | None) -> pa.Schema:
    """Returns the columns that a batch's rows are judged and published with."""
    if mode is not Mode.MERGE:
        return sent
    return merged_schema(ctx.contract, sent, table.columns_to_send(sent) if table else None)


def changes_of(ctx: TableContext, publication: Publication, audit: Audit | None) -> CommitChanges | None:
    """Returns what a publication commits, or None if its files have changed. `audit` is None for a rollback."""
    note: dict[str, object] = {}
    if audit is None:
        rows = open_staged(rollback_folder(ctx, publication.id))
    else:
        contents = ctx.contents(batch := ctx.ledger.batch(publication.batch))
        rows = new_files(contents, audit) if contents else None
        note = {"identity": batch.identity, "whole": audit.partitions.keys() <= publication.changes.keys()}
        note |= {"parts": ctx.ledger.parts.of(batch.identity)} if audit.mode.adds else {}
        note |= {"written_at": (batch.written_at or batch.sent_at).isoformat()} if audit.mode is Mode.MERGE else {}
    keys, mode = publication.keys, publication.mode
    plans = audit.plans if audit else {}
    dropped = {key: own for key in keys if key in plans and (own := plans[key].dropped) is not None}
    replaced = () if mode in (Mode.APPEND, Mode.RECHECK) else tuple(key for key in keys if key not in dropped)
    built_on = keys if mode.adds or mode is Mode.ERASE else ()
    return CommitChanges(rows.only(publication.changes), replaced, built_on, note, dropped=dropped) if rows else None


def audit_of(ledger: Ledger, publication: Publication) -> Audit | None:
    return None if publication.mode in (Mode.ROLLBACK, Mode.ERASE) else ledger.audits.get(publication.audit)

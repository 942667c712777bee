"""Carries an intended publication to its end, whoever began it: it lands, or it is fenced off."""

import logging
from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from wap.adapters.engines import Engine
from wap.adapters.tables.format import Snapshot
from wap.core.checks.fit import clashing_columns
from wap.core.errors import Rejected, ServiceError
from wap.core.model.audit import Audit
from wap.core.model.batch import Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import CommitChanges, Publication, Signal
from wap.core.model.report import Kind
from wap.core.sql.evolution import retypings
from wap.gate.audit.affected import is_unaffected
from wap.gate.audit.judge import fit_results, may_leave_empty
from wap.gate.audit.replacing import guarded_from_shrinking
from wap.gate.context import ATTEMPTS, TableContext, clear
from wap.gate.privacy.secrets import with_statistics
from wap.gate.state.candidates import audit_of, changes_of, published_schema, rollback_folder
from wap.gate.state.compare import changed_since
from wap.gate.state.ownership import require_own
from wap.gate.state.row_counts import rows_present
from wap.gate.state.sync import TableState, record_outcome, sync_ledger
from wap.gate.validate import checks_across_tables

log = logging.getLogger(__name__)


def sync_and_finish(ctx: TableContext, keys: Collection[PartitionKey] | None = None) -> TableState:
    """Syncs the ledger with the table, finishes any interrupted publication, and returns the table's state."""
    for _ in range(ATTEMPTS):
        state = sync_ledger(ctx, keys)
        if not state.unfinished:
            return state
        if rejection := finish(ctx, state.unfinished):
            log.warning("An interrupted publication was given up. %s", rejection)
    raise ctx.too_many_races()


def finish(ctx: TableContext, publication: Publication, audits: Collection[Audit] = ()) -> Rejected | None:
    """Commits or fences off a publication and the rest of its group, and returns the table's rejection, if any.

    The call that intended them passes their `audits`. With none, the publication counts as interrupted.
    """
    known = {audit.id: audit for audit in audits}
    members = [
        _Commit(own := ctx.other(member.table), member, known.get(member.audit) or audit_of(own.ledger, member))
        for member in ctx.ledger.publications.with_its_group(publication)
    ]
    # Once one of a group is fenced off, the others would only replace signalled rows with unsignalled ones.
    should_land, rejection = len(members) == 1 or all(member.can_succeed() for member in members), None
    if not audits:  # it was interrupted, and the tables that it refers to have had time to change
        own_tables = {member.ctx.name for member in members}
        should_land &= not any(m.audit and references_have_changed(m.ctx, m.audit, but=own_tables) for m in members)
    for member in members:
        try:
            should_land &= member.carry_out(should_land)
        except Rejected as error:
            should_land, rejection = member.carry_out(False), error
    if record_outcome(ctx, publication) and publication.mode in (Mode.ROLLBACK, Mode.ERASE):
        clear(rollback_folder(ctx, publication.id))
    return rejection


def references_have_changed(ctx: TableContext, audit: Audit, *, but: Container[str] = ()) -> bool:
    """Tells whether a reference, or a suite's query on a table, could now have another result."""
    readers = checks_across_tables(ctx, audit.parameters)
    for table in (name for name in sorted(readers) if name not in but):
        sync_ledger(other := ctx.other(table), ())
        changes = other.ledger.upstream.changes_since(audit.at)
        # Rows that were only added cannot leave a reference without its row.
        if changes - {"append", "recheck"} if readers[table] == {Kind.REFERENCES} else changes:
            return True
    return False


def verdicts_hold(
    ctx: TableContext,
    audit: Audit,
    keys: Collection[PartitionKey],
    table: Snapshot | None,
    signals: Mapping[PartitionKey, Signal],
) -> bool:
    """Tells whether the audit's verdicts on these partitions hold for the table as it now is."""
    batch = ctx.ledger.batch(audit.batch)
    schema = published_schema(ctx, audit.mode, batch.schema, table)
    if audit.terms != ctx.resolved.fingerprint or clashing_columns(schema, table and table.schema):
        return False
    if not is_unaffected(ctx, batch, audit, keys, table):
        return False
    passed = {key: audit.kept(key) for key in keys if not audit.partitions[key].held}
    if audit.mode.adds:
        if not _builds_on_present_rows(ctx.engine, audit, keys, table):
            return False
        if not _can_drop_files(ctx, audit, keys, table):
            return False
        passed, replaced = {key: audit.plans[key].rows for key in passed}, {}
    else:
        replaced = rows_present(ctx.engine, table, guarded_from_shrinking(ctx.contract, batch, passed), signals)
    may_empty = may_leave_empty(ctx.contract, batch)
    passed = {key: rows for key, rows in passed.items() if rows or not (may_empty or audit.partitions[key].bundle)}
    results = fit_results(ctx, schema, batch.declared, passed, table, replaced)
    return not any(result.holds for found in results.values() for result in found)


def _builds_on_present_rows(
    engine: Engine, audit: Audit, keys: Collection[PartitionKey], table: Snapshot | None
) -> bool:
    if not all(key in audit.plans for key in keys):
        return False
    if table and table.id == audit.table_id and audit.base_version is not None:
        return not changed_since(engine, table, audit.base_version, keys)
    return not any(audit.plans[key].found for key in keys) and not any(rows_present(engine, table, keys, {}).values())


def _can_drop_files(ctx: TableContext, audit: Audit, keys: Collection[PartitionKey], table: Snapshot | None) -> bool:
    """Tells whether the files that a merge takes out are still there. A compaction keeps the rows, but not those."""
    if not (dropped := {key: own for key in keys if (own := audit.plans[key].dropped) is not None}):
        return True
    if not (table and ctx.table.can_replace_files(table, next(iter(dropped)).columns)):
        return False
    present = {file.logged_path for file in table.files_holding(dropped)}
    return all(present.issuperset(own) for own in dropped.values())


@dataclass(frozen=True)
class _Commit:
    ctx: TableContext
    publication: Publication
    audit: Audit | None  # None for a rollback

    def can_succeed(self) -> bool:
        """Tells whether the publication has landed, or still may."""
        table = self.ctx.snapshot()
        outcome = self.ctx.table.outcome(table, self.publication)
        return outcome.landed if outcome else self._may_land(table)

    def carry_out(self, should_land: bool) -> bool:
        """Commits the publication if it should and may land, or else fences it off. Tells whether it landed."""
        ctx, publication = self.ctx, self.publication
        ctx.table.create()
        failure, failed_on = None, None
        for _ in range(ATTEMPTS):
            table = ctx.snapshot()
            if outcome := ctx.table.outcome(table, publication):
                if table and outcome.landed:
                    ctx.table.finish(table, publication, outcome)
                return outcome.landed
            require_own(ctx, table)  # even a fence would take it over
            version = table.version if table else -1
            if failure and version == failed_on:
                raise failure  # no race was lost, so trying again would end the same
            changes = self._changes if should_land and self._may_land(table) else None
            try:
                if changes:
                    ctx.table.commit(table, publication, changes)
                else:
                    log.info("Fencing off publication %d", publication.sequence)
                    ctx.table.fence(table, publication)
            except (ServiceError, OSError) as error:  # it may have landed all the same
                failure, failed_on = error, version
        raise ctx.too_many_races()

    @cached_property
    def _changes(self) -> CommitChanges | None:
        changes = changes_of(self.ctx, self.publication, self.audit)
        return replace(with_statistics(self.ctx, changes), key=self.ctx.contract.row_key) if changes else None

    def _may_land(self, table: Snapshot | None) -> bool:
        publication, audit = self.publication, self.audit
        if self._changes is None or publication.table_id not in (None, table and table.id):
            return False
        if table and retypings(table.schema, self._changes.rows.schema):  # a table is widened before the intent
            return False
        # An erasure has the rows that stay, and so would undo another writer's commit.
        is_erasure, since = publication.mode is Mode.ERASE, publication.base_version or 0
        if is_erasure and table and changed_since(self.ctx.engine, table, since, publication.keys):
            return False
        if audit is None:
            return not clashing_columns(self._changes.rows.schema, table and table.schema)
        # Columns can change with no new version.
        has_its_columns = table is None or set(table.schema) <= set(self._changes.rows.schema)
        if has_its_columns and (table and table.version) == publication.base_version:  # it was intended on this one
            return audit.terms == self.ctx.resolved.fingerprint
        return verdicts_hold(self.ctx, audit, publication.keys, table, {})

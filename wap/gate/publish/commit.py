"""Carries an intended publication to its end, whoever began it: it lands, or it is fenced off."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from wap.adapters.tables.delta.committer import Committer, Rejected, outcome_of
from wap.adapters.tables.delta.link import LinkCommitter
from wap.adapters.tables.delta.manifests import has_stale_manifests
from wap.adapters.tables.delta.snapshot import Snapshot
from wap.core.checks.fit import clashing_columns
from wap.core.errors import ServiceError
from wap.core.model.audit import Audit
from wap.core.model.batch import Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Publication, Signal, Swap
from wap.gate.audit.judge import fit_results
from wap.gate.audit.reach import is_reach_unchanged
from wap.gate.audit.references import references_have_changed
from wap.gate.audit.replacing import guarded
from wap.gate.context import ATTEMPTS, Workspace, clear
from wap.gate.privacy.secrets import with_statistics
from wap.gate.state.candidates import audit_of, rollback_folder, swap_of
from wap.gate.state.compare import changed_since
from wap.gate.state.row_counts import rows_present
from wap.gate.state.sync import Standing, catch_up, record_outcome

log = logging.getLogger(__name__)


def caught_up_and_finished(workspace: Workspace, keys: Collection[PartitionKey] | None = None) -> Standing:
    """With no publication left unfinished."""
    for _ in range(ATTEMPTS):
        standing = catch_up(workspace, keys)
        if not standing.unfinished:
            return standing
        if rejection := finish(workspace, standing.unfinished):
            log.warning("An interrupted publication was given up. %s", rejection)
    raise workspace.overrun()


def finish(workspace: Workspace, publication: Publication, audits: Collection[Audit] = ()) -> Rejected | None:
    """With the others of its group. `audits` spares reading them again."""
    known = {audit.id: audit for audit in audits}
    members = [
        _Commit(own := workspace.other(member.table), member, known.get(member.audit) or audit_of(own, member))
        for member in workspace.ledger.publications.with_its_group(publication)
    ]
    # Once one of a group is fenced off, the others would only replace signalled rows with unsignalled ones.
    hopeful, rejection = len(members) == 1 or all(member.is_hopeful() for member in members), None
    if not audits:  # it was interrupted, and the tables that it refers to have had time to change
        own_tables = {member.workspace.table for member in members}
        hopeful &= not any(m.audit and references_have_changed(m.workspace, m.audit, but=own_tables) for m in members)
    for member in members:
        try:
            hopeful &= member.carry_out(hopeful)
        except Rejected as error:
            hopeful, rejection = member.carry_out(False), error
    if record_outcome(workspace, publication) and publication.mode is Mode.ROLLBACK:
        clear(rollback_folder(workspace, publication.id))
    return rejection


def still_stands(
    workspace: Workspace,
    audit: Audit,
    keys: Collection[PartitionKey],
    table: Snapshot | None,
    signals: Mapping[PartitionKey, Signal],
) -> bool:
    """Whether the audit's verdicts on these partitions hold for the table as it now is."""
    batch = workspace.batch(audit.batch)
    if audit.terms != workspace.terms.fingerprint or clashing_columns(batch.schema, table and table.schema):
        return False
    if not is_reach_unchanged(workspace, batch, audit, keys, table):
        return False
    passed = {key: audit.kept(key) for key in keys if not audit.partitions[key].held}
    if audit.mode.adds:
        if not _builds_on_present_rows(workspace, audit, keys, table):
            return False
        passed, replaced = {key: audit.plans[key].rows for key in passed}, {}
    else:
        replaced = rows_present(workspace, table, guarded(workspace.contract, batch, passed), signals)
    passed = {key: rows for key, rows in passed.items() if rows or not audit.partitions[key].bundle}  # else emptied
    results = fit_results(workspace, batch.schema, batch.declared, passed, table, replaced)
    return not any(result.holds for found in results.values() for result in found)


def _builds_on_present_rows(
    workspace: Workspace, audit: Audit, keys: Collection[PartitionKey], table: Snapshot | None
) -> bool:
    if not all(key in audit.plans for key in keys):
        return False
    if table and table.id == audit.delta_id and audit.base_version is not None:
        return not changed_since(workspace, table, audit.base_version, keys)
    return not any(audit.plans[key].found for key in keys) and not any(
        rows_present(workspace, table, keys, {}).values()
    )


@dataclass(frozen=True)
class _Commit:
    workspace: Workspace
    publication: Publication
    audit: Audit | None  # None for a rollback

    def is_hopeful(self) -> bool:
        table = self.workspace.snapshot()
        outcome = outcome_of(table, self.publication, self.workspace.ledger.writer)
        return outcome.landed if outcome else self._may_land(table)

    def carry_out(self, hopeful: bool) -> bool:
        """Returns whether it has landed."""
        workspace, publication = self.workspace, self.publication
        link = LinkCommitter(workspace.created_location(), workspace.ledger.writer)
        failure, failed_on = None, None
        for _ in range(ATTEMPTS):
            table = workspace.snapshot()
            if outcome := outcome_of(table, publication, workspace.ledger.writer):
                is_stale = table and outcome.landed and has_stale_manifests(table, outcome.version)
                if is_stale and (rewriter := workspace.rewriter(table, publication.columns)):
                    rewriter.write_manifests()
                return outcome.landed
            workspace.require_own(table)  # even a fence would take it over
            version = table.version if table else -1
            if failure and version == failed_on:
                raise failure  # no race was lost, so trying again would end the same
            landing = self._swap if hopeful and self._may_land(table) else None
            committer: Committer = workspace.rewriter(table, publication.columns) or link
            try:
                if landing:
                    committer.commit(table, publication, landing)
                else:
                    log.info("Fencing off publication %d", publication.sequence)
                    committer.fence(table, publication)
            except (ServiceError, OSError) as error:  # it may have landed all the same
                failure, failed_on = error, version
        raise workspace.overrun()

    @cached_property
    def _swap(self) -> Swap | None:
        swap = with_statistics(self.workspace, swap_of(self.workspace, self.publication, self.audit))
        return replace(swap, key=self.workspace.contract.key) if swap else None

    def _may_land(self, table: Snapshot | None) -> bool:
        publication, audit = self.publication, self.audit
        if self._swap is None or publication.delta_id not in (None, table and table.id):
            return False
        if audit is None:
            return not clashing_columns(self._swap.rows.schema, table and table.schema)
        if (table and table.version) == publication.base_version:  # it was intended on this very version
            return audit.terms == self.workspace.terms.fingerprint
        return still_stands(self.workspace, audit, publication.keys, table, {})

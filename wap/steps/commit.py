"""Carries an intended publication to its end, whoever began it: it lands, or it is fenced off."""

import logging

from wap.batch.model import Contents, StagedRows
from wap.checks.fit import clashing_columns
from wap.errors import ServiceError
from wap.lake.snapshot import Snapshot
from wap.lake.staging import open_contents
from wap.publication import Publication
from wap.steps.judge import candidate_rows, fit_results
from wap.steps.reconcile import Standing, catch_up, record_outcome
from wap.steps.workspace import Workspace
from wap.verdict.audit import Audit

log = logging.getLogger(__name__)
ATTEMPTS = 50  # each lost race means that another writer got through, so only a flood of them uses these up


def caught_up_and_finished(workspace: Workspace) -> Standing:
    """With no publication left unfinished."""
    for _ in range(ATTEMPTS):
        standing = catch_up(workspace)
        if not (unfinished := standing.unfinished):
            return standing
        finish(workspace, unfinished, workspace.ledger.audits.get(unfinished.audit))
    raise ServiceError(f"Other writers kept changing {workspace.table}. Repeat the call.")


def finish(workspace: Workspace, publication: Publication, audit: Audit) -> None:
    committer, batch = workspace.committer, workspace.batch(publication.batch)
    contents = open_contents(workspace.folder(batch), batch)
    rows = contents and candidate_rows(contents, audit.id, audit.partitions)
    placed, failure, failed_on = None, None, None
    for _ in range(ATTEMPTS):
        snapshot = Snapshot.latest(workspace.location)
        if record_outcome(workspace, publication, snapshot):
            return
        version = snapshot.version if snapshot else -1
        if failure and version == failed_on:
            raise failure  # no race was lost, so trying again would end the same
        committer.require_linkable(snapshot, batch.partition_by)
        try:
            if contents and rows and _may_land(workspace, publication, audit, contents, rows, snapshot):
                if placed is None or not committer.still_placed(placed):
                    placed = committer.place(publication, rows)
                committer.commit(snapshot, publication, rows, placed)
            else:
                log.info("Fencing off publication %d", publication.sequence)
                committer.fence(snapshot, publication)
        except ServiceError as error:  # it may have landed all the same
            failure, failed_on = error, version
    raise ServiceError(f"Other writers kept changing {workspace.location}. Repeat the call.")


def _may_land(
    workspace: Workspace,
    publication: Publication,
    audit: Audit,
    contents: Contents,
    rows: StagedRows,
    table: Snapshot | None,
) -> bool:
    same_table = publication.delta_id is None or (table is not None and table.id == publication.delta_id)
    if (
        not same_table
        or audit.terms != workspace.terms.fingerprint
        or clashing_columns(rows.schema, table and table.schema)
    ):
        return False
    return publication.override is not None or still_fit(workspace, audit, contents, publication, table)


def still_fit(
    workspace: Workspace, audit: Audit, contents: Contents, publication: Publication, table: Snapshot | None
) -> bool:
    """The table may have gained columns or rows since the audit."""
    quarantined = {key: audit.partitions[key].quarantined for key in publication.keys}
    results = fit_results(workspace.terms.contract, contents, quarantined, table)
    return not any(result.holds for found in results.values() for result in found)

"""Adopt: takes over a Delta table that is already there. It is profiled and signalled as it stands."""

import logging
import uuid
from datetime import UTC, datetime

from wap.core.checks.fit import schema_results
from wap.core.errors import Unsupported, UsageError
from wap.core.model.audit import Audit
from wap.core.model.batch import ADOPTED, Batch, Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Change, Publication, new_publication_id
from wap.core.model.report import CheckResult, PartitionReport, Report, Status
from wap.gate.audit.history import still_excluded
from wap.gate.audit.in_place import TableRows, in_place, table_rows
from wap.gate.audit.profile import profiles_of
from wap.gate.audit.runner import scanner_of
from wap.gate.context import ATTEMPTS, Workspace
from wap.gate.publish.commit import caught_up_and_finished
from wap.gate.state.recovery import take_over
from wap.gate.state.sync import Standing

log = logging.getLogger(__name__)
_TAKEN = CheckResult("adoption", None, Status.PASS, "taken as it stood, with no check of its rows")


def adopt(workspace: Workspace) -> Report:
    """Partitions that have a signal keep it."""
    workspace.layout.require_own_location(workspace.table)
    if workspace.other_writer(table := workspace.snapshot()):
        if table and table.schema:
            _require_contracted_columns(workspace, table_rows(workspace, table))
        take_over(workspace)
    for _ in range(ATTEMPTS):
        standing = caught_up_and_finished(workspace)
        _require_publishable(workspace, standing)
        rows = table_rows(workspace, standing.snapshot)
        _require_contracted_columns(workspace, rows)
        new = rows.only(key for key in rows.files if key not in standing.signals)
        batch = _signalled(workspace, standing, new) if new.files else None
        if batch or not new.files:
            partitions = (
                PartitionReport(key, rows.rows(key), (_TAKEN,), published=True, adopted=True)
                if (signal := standing.signals.get(key)) is None or signal.adopted
                else PartitionReport(key, signal.rows, (), published=True, overridden_by=signal.overridden_by)
                for key in rows.files
            )
            return Report(workspace.table, batch, tuple(partitions))
    raise workspace.overrun()


def _require_publishable(workspace: Workspace, standing: Standing) -> None:
    try:
        workspace.require_publishable(standing.snapshot)
    except Unsupported as error:
        raise Unsupported(f"{error} To audit it and leave the writing as it is: wap shadow {workspace.table}") from None


def _require_contracted_columns(workspace: Workspace, rows: TableRows) -> None:
    for result in schema_results(rows.schema, workspace.contract, None):
        if result.holds:
            problem = result.message.replace("the batch", "the table")
            raise UsageError(f"{problem}, so no batch could be published. Mend `columns` in the contract.")


def _signalled(workspace: Workspace, standing: Standing, rows: TableRows) -> str | None:
    """The id of the batch that stands for these rows. None where another writer got in first."""
    log.info("Profiling %d partitions", len(rows.files), extra={"table": workspace.table})
    now, table, ledger = datetime.now(UTC), rows.snapshot, workspace.ledger
    with in_place(workspace, rows) as subject:
        profiles = profiles_of(scanner_of(workspace, rows, now, {}), subject.keys, subject.folder)
    partitions = {key: PartitionReport(key, rows.rows(key), (_TAKEN,)) for key in rows.files}
    id_, source = f"adopted-{uuid.uuid4().hex[:8]}", f"version {table.version} of the table"
    total = sum(partition.rows for partition in partitions.values())
    stated = (workspace.table, id_, ADOPTED, source, None, rows.schema, rows.partition_by, frozenset[PartitionKey]())
    ledger.batches.add(Batch(*stated, total, id_, now))
    terms, engine = workspace.terms.fingerprint, workspace.engine.name
    audit = Audit(uuid.uuid4().hex, workspace.table, id_, terms, engine, now, {}, partitions)
    ledger.audits.add(audit, profiles, excluded=still_excluded(workspace, profiles))
    complete = not Mode(workspace.contract.mode).adds
    changes = {key: Change(partition.rows, complete, unvouched=True) for key, partition in partitions.items()}
    sequence = workspace.next_sequence(standing.sequence, table)
    publication = Publication(
        new_publication_id(), workspace.table, sequence, Mode.ADOPT, id_, audit.id, changes, table.id, table.version
    )
    return id_ if ledger.publications.adopt(publication, after=standing.sequence) else None

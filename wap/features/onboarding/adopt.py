"""Takes over a table that already exists."""

import logging
import uuid
from datetime import UTC, datetime

from wap.core.checks.fit import schema_results
from wap.core.contract.model import Contract
from wap.core.errors import Unsupported, UsageError
from wap.core.model.audit import Audit
from wap.core.model.batch import ADOPTED, Batch, Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Change, Publication, new_publication_id
from wap.core.model.report import CheckResult, Kind, PartitionReport, Report, Status
from wap.gate.audit.history import still_excluded
from wap.gate.audit.in_place import TableRows, in_place, table_rows
from wap.gate.audit.profile import profiles_of
from wap.gate.audit.runner import scanner_of
from wap.gate.context import ATTEMPTS, TableContext
from wap.gate.publish.commit import sync_and_finish
from wap.gate.state.ownership import next_sequence, other_writer, require_publishable
from wap.gate.state.recovery import take_over
from wap.gate.state.sync import TableState

log = logging.getLogger(__name__)
_TAKEN = CheckResult(Kind.ADOPTION, None, Status.PASS, "taken as it stood, with no check of its rows")


def adopt(ctx: TableContext) -> Report:
    """Profiles and signals the table's partitions as they stand. Those that have a signal keep it."""
    ctx.layout.require_own_location(ctx.name)
    if other_writer(ctx.ledger.writer, table := ctx.snapshot()):
        if table and table.schema:
            _require_contracted_columns(ctx.contract, table_rows(ctx, table))
        take_over(ctx)
    for _ in range(ATTEMPTS):
        state = sync_and_finish(ctx)
        _require_publishable(ctx, state)
        rows = table_rows(ctx, state.snapshot)
        _require_contracted_columns(ctx.contract, rows)
        new = rows.only(key for key in rows.files if key not in state.signals)
        batch = _signal(ctx, state, new) if new.files else None
        if batch or not new.files:
            partitions = (
                PartitionReport(key, rows.rows(key), (_TAKEN,), published=True, adopted=True)
                if (signal := state.signals.get(key)) is None or signal.adopted
                else PartitionReport(key, signal.rows, (), published=True, overridden_by=signal.overridden_by)
                for key in rows.files
            )
            return Report(ctx.name, batch, tuple(partitions))
    raise ctx.too_many_races()


def _require_publishable(ctx: TableContext, state: TableState) -> None:
    try:
        require_publishable(ctx, state.snapshot)
    except Unsupported as error:
        raise Unsupported(f"{error} To audit it and leave the writing as it is: wap shadow {ctx.name}") from None


def _require_contracted_columns(contract: Contract, rows: TableRows) -> None:
    for result in schema_results(rows.schema, contract, None):
        if result.holds:
            problem = result.message.replace("the batch", "the table")
            raise UsageError(f"{problem}, so no batch could be published. Mend `columns` in the contract.")


def _signal(ctx: TableContext, state: TableState, rows: TableRows) -> str | None:
    """Signals these rows, and returns the id of their batch, or None where another writer got in first."""
    log.info("Profiling %d partitions", len(rows.files), extra={"table": ctx.name})
    now, table, ledger = datetime.now(UTC), rows.snapshot, ctx.ledger
    with in_place(ctx, rows) as subject:
        profiles = profiles_of(scanner_of(ctx, rows, now, {}), subject.keys, subject.folder)
    partitions = {key: PartitionReport(key, rows.rows(key), (_TAKEN,)) for key in rows.files}
    id_, source = f"adopted-{uuid.uuid4().hex[:8]}", f"version {table.version} of the table"
    total = sum(partition.rows for partition in partitions.values())
    stated = (ctx.name, id_, ADOPTED, source, None, rows.schema, rows.partition_by, frozenset[PartitionKey]())
    ledger.batches.add(Batch(*stated, total, id_, now))
    fingerprint, engine = ctx.resolved.fingerprint, ctx.engine.name
    audit = Audit(uuid.uuid4().hex, ctx.name, id_, fingerprint, engine, now, {}, partitions)
    ledger.audits.add(audit, profiles, excluded=still_excluded(ctx.ledger, profiles))
    complete = not Mode(ctx.contract.mode).adds
    changes = {key: Change(partition.rows, complete, unvouched=True) for key, partition in partitions.items()}
    sequence = next_sequence(ctx, state.sequence, table)
    publication = Publication(
        new_publication_id(), ctx.name, sequence, Mode.ADOPT, id_, audit.id, changes, table.id, table.version
    )
    return id_ if ledger.publications.adopt(publication, after=state.sequence) else None

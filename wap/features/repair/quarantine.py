"""Lists and releases the rows that a repair set aside, until they expire."""

from dataclasses import replace
from datetime import UTC, datetime

from wap.core.errors import UsageError
from wap.core.location import Location
from wap.core.model.batch import Batch, Contents, Mode
from wap.core.model.publication import Decision
from wap.core.model.repair import RepairRecord
from wap.core.model.report import CheckResult, Kind, Report
from wap.features.incidents.masking import masked_records
from wap.features.recipes.apply import removed_rows
from wap.features.repair.carry_out import derived_batch
from wap.gate.arguments import require_named
from wap.gate.audit.audit import last_parameters
from wap.gate.context import TableContext
from wap.gate.pipeline import audit_and_override
from wap.gate.state.sync import TableState, sync_ledger
from wap.gate.write.write import batch_contents
from wap.recipe import Recipe


def quarantined(ctx: TableContext) -> list[RepairRecord]:
    """Returns the repairs whose quarantined rows can still be released."""
    now = datetime.now(UTC)
    found = [record for record in masked_records(ctx) if record.expires_at and record.expires_at > now]
    state = sync_ledger(ctx, {record.key for record in found})
    return [r for r in found if r.batch in (own := _batches_in(state, r)) and _release_id(r) not in own]


def release(ctx: TableContext, plan: str, decision: Decision) -> Report:
    """Adds a plan's quarantined rows to their partition, overriding only the checks that had held them."""
    require_named(decision.by, decision.reason, "Releasing quarantined rows")
    record = next((each for each in ctx.ledger.decisions.all() if each.id == plan), None)
    if record is None or record.batch is None or record.expires_at is None:
        raise UsageError(f"Plan {plan} has no rows in quarantine. See: wap quarantine {ctx.name}")
    if record.expires_at < datetime.now(UTC):
        raise UsageError(f"The quarantine of plan {plan} expired on {record.expires_at:%Y-%m-%d}. Send the rows again.")
    if record.batch not in _batches_in(sync_ledger(ctx, [record.key]), record):
        raise UsageError(f"{record.key} no longer has the rows of that repair. Nothing was released.")
    held = ctx.ledger.batch(ctx.ledger.batch(record.batch).repairs or "")
    first = ctx.ledger.audits.latest(held.id, [record.key])
    first_checks = first.partitions[record.key].checks if first else ()
    known = {check.identity for check in first_checks if check.unexpected or check.holds}

    def accept(check: CheckResult) -> None:
        if check.identity not in known and check.kind is not Kind.LATE_ROWS:
            why = f"{check.check}: {check.message}"
            raise UsageError(f"With those rows {record.key} would fail {why}. Nothing was released.")

    batch, parameters = _rows_taken_out(ctx, held, record), last_parameters(ctx.ledger, held)
    report = audit_and_override(ctx, batch, parameters, replace(decision, one_off=True), accept)
    ctx.ledger.decisions.mark_released(plan, decision.by, decision.reason)
    return report


def _batches_in(state: TableState, record: RepairRecord) -> set[str]:
    return {entry.batch for entry in state.history(record.key).since_replacement}


def _release_id(record: RepairRecord) -> str:
    return f"release-{record.id}"


def _rows_taken_out(ctx: TableContext, held: Batch, record: RepairRecord) -> Batch:
    def stage(folder: Location, tags: dict[str, str]) -> Contents:
        recipes = {record.key: Recipe.from_json(record.plan["recipe"])}
        return removed_rows(ctx, batch_contents(ctx, held), recipes, folder, tags)

    id_, mode = _release_id(record), Mode.MERGE if held.mode is Mode.MERGE else Mode.APPEND
    like = replace(held, id=id_, identity=id_, source=f"the quarantine of plan {record.id}", repairs=held.id)
    return derived_batch(ctx, replace(like, mode=mode, complete=False), stage)

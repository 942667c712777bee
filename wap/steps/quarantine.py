"""Rows that a repair set aside. They can be looked at and released until they expire."""

from dataclasses import replace
from datetime import UTC, datetime

from wap.batch.model import Batch, Contents, Mode
from wap.errors import UsageError
from wap.location import Location
from wap.publication import Decision
from wap.recipe import Recipe
from wap.repair.plans import Record, State
from wap.steps.audit import audit, last_parameters
from wap.steps.carry_out import derived_batch
from wap.steps.dossier import discreet_records
from wap.steps.history import require_named
from wap.steps.publish import Request, publish
from wap.steps.recipes import removed_rows
from wap.steps.reconcile import catch_up
from wap.steps.workspace import Workspace
from wap.steps.write import batch_contents
from wap.verdict.report import Report


def quarantined(workspace: Workspace) -> list[Record]:
    records, now = discreet_records(workspace), datetime.now(UTC)
    return [
        r for r in records if r.state is State.APPLIED and r.expires_at and r.expires_at > now and not r.released_by
    ]


def release(workspace: Workspace, plan: str, decision: Decision) -> Report:
    """Adds them to their partition. They meet the audit, and what they fail is overridden in the person's name."""
    require_named(decision.by, decision.reason, "Releasing quarantined rows")
    record = next((each for each in workspace.ledger.decisions.all() if each.id == plan and each.expires_at), None)
    if record is None or record.batch is None or record.expires_at is None or record.state is not State.APPLIED:
        raise UsageError(f"Plan {plan} has no rows in quarantine. See: wap quarantine {workspace.table}")
    if record.expires_at < datetime.now(UTC):
        raise UsageError(f"The quarantine of plan {plan} expired on {record.expires_at:%Y-%m-%d}. Send the rows again.")
    repair = workspace.batch(record.batch)
    if catch_up(workspace, [record.key]).lineage(record.key).of_batch(repair)[0] is None:
        raise UsageError(
            f"{record.key} has been replaced since, so the rows would be out of date. Nothing was released."
        )
    held = workspace.batch(repair.repairs or "")
    batch = _rows_taken_out(workspace, held, record)
    judged = audit(workspace, batch, last_parameters(workspace, held))
    failing = {key for key, partition in judged.partitions.items() if partition.held}
    report = publish(Request(workspace, batch, judged, overridden=failing), replace(decision, one_off=True))[0]
    if not record.released_by:
        workspace.ledger.decisions.mark_released(plan, decision.by, decision.reason)
    return report


def _rows_taken_out(workspace: Workspace, held: Batch, record: Record) -> Batch:
    def stage(folder: Location, tags: dict[str, str]) -> Contents:
        recipes = {record.key: Recipe.from_json(record.plan["recipe"])}
        return removed_rows(workspace, batch_contents(workspace, held), recipes, folder, tags)

    id_, mode = f"release-{record.id}", Mode.MERGE if held.mode is Mode.MERGE else Mode.APPEND
    like = replace(held, id=id_, identity=id_, source=f"the quarantine of plan {record.id}", repairs=held.id)
    return derived_batch(workspace, replace(like, mode=mode, complete=False), stage)

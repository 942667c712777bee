"""Handles an incident's forms: previewing a repair, approving it, and giving feedback."""

from collections.abc import Mapping
from typing import Any

from wap.adapters.ledger import Ledger
from wap.api import Project
from wap.core.account import acting_as
from wap.core.errors import UsageError, WapError
from wap.features.incidents.feedback import give_feedback
from wap.gate.context import TableContext
from wap.web.access import Visitor
from wap.web.signing import Signature, signature_of
from wap.web.worker_pool import Work, WorkerPool

PREVIEW, APPROVE, FEEDBACK = "preview", "approve", "feedback"
_PREVIEW = Work("preview", "Run it with wap repair --dry-run.")
# It plans again, and then writes, audits and publishes. A repair that is killed is safe, and applies once.
_APPROVAL = Work("repair", "If its approval shows under Decisions, wap repair or wap watch finishes it.", 5)


def take_step(
    pool: WorkerPool, ctx: TableContext, incident: int, visitor: Visitor, form: Mapping[str, str]
) -> dict[str, Any]:
    """Carries out the form's step. An error is returned, to be shown beside the form."""
    step, outcome = form.get("step"), dict[str, Any]()
    if step not in (PREVIEW, APPROVE, FEEDBACK):
        raise UsageError("This form names no step. Send it from the incident's view.")
    try:
        if step == PREVIEW:
            outcome["plans"] = pool.do(_PREVIEW, _preview, ctx.name, incident)
        elif step == APPROVE:
            if not (plan := form.get("plan")):
                raise UsageError("This form names no plan, so nothing was approved. Preview the repair first.")
            outcome["plans"] = pool.do(_APPROVAL, _approve, ctx.name, incident, plan, signature_of(visitor, form))
        else:
            _give_feedback(ctx.ledger, incident, signature_of(visitor, form), form)
    except WapError as error:
        outcome["error"] = str(error)
    return {"step": step, **outcome}


def _give_feedback(ledger: Ledger, incident: int, signature: Signature, form: Mapping[str, str]) -> None:
    alarm, cause = {"true": True, "false": False}.get(form.get("alarm", "")), form.get("cause") or None
    if alarm is None and cause is None:
        raise UsageError("Nothing was recorded. Choose whether the alarm was true, or what the cause was.")
    with acting_as(signature.account):
        give_feedback(ledger, incident, signature.name, alarm, cause, None)


def _preview(project: Project, table: str, incident: int) -> list[dict[str, Any]]:
    return [plan.to_json() for plan in project.table(table).repair(incident=incident, dry_run=True).plans]


def _approve(project: Project, table: str, incident: int, plan: str, signature: Signature) -> list[dict[str, Any]]:
    with acting_as(signature.account):
        report = project.table(table).repair(incident=incident, plan=plan, by=signature.name)
    return [each.to_json() for each in report.plans]

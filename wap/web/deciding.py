"""Handles an incident's forms: previewing a repair, approving it, and giving feedback."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wap import api
from wap.adapters.ledger import Ledger
from wap.core.errors import UsageError, WapError
from wap.features.incidents.feedback import give_feedback
from wap.gate.context import TableContext
from wap.web.worker_pool import Work, WorkerPool

PREVIEW, APPROVE, FEEDBACK = "preview", "approve", "feedback"
LONGEST_NAME = 200
_PREVIEW = Work("preview", "Run it with wap repair --dry-run.")
# It plans again, and then writes, audits and publishes. A repair that is killed is safe, and applies once.
_APPROVAL = Work("repair", "If its approval shows under Decisions, wap repair or wap watch finishes it.", 5)


def decide(pool: WorkerPool, ctx: TableContext, incident: int, form: Mapping[str, str]) -> dict[str, Any]:
    """Carries out the form's step. An error is returned, to be shown beside the form."""
    step, outcome = form.get("step"), dict[str, Any]()
    if step not in (PREVIEW, APPROVE, FEEDBACK):
        raise UsageError("This form names no step. Send it from the incident's view.")
    try:
        if step == PREVIEW:
            outcome["plans"] = pool.do(_PREVIEW, _repair, ctx.name, {"incident": incident, "dry_run": True})
        elif step == APPROVE:
            if not (plan := form.get("plan")):
                raise UsageError("This form names no plan, so nothing was approved. Preview the repair first.")
            asked = {"incident": incident, "by": _name(form), "plan": plan}
            outcome["plans"] = pool.do(_APPROVAL, _repair, ctx.name, asked)
        else:
            _give_feedback(ctx.ledger, incident, form)
    except WapError as error:
        outcome["error"] = str(error)
    return {"step": step, **outcome}


def _give_feedback(ledger: Ledger, incident: int, form: Mapping[str, str]) -> None:
    alarm, cause = {"true": True, "false": False}.get(form.get("alarm", "")), form.get("cause") or None
    if alarm is None and cause is None:
        raise UsageError("Nothing was recorded. Choose whether the alarm was true, or what the cause was.")
    give_feedback(ledger, incident, _name(form), alarm, cause, None)


def _name(form: Mapping[str, str]) -> str:
    name = form.get("by", "").strip()
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise UsageError(f"Nothing was recorded. Give your name, in up to {LONGEST_NAME} printable characters.")
    return name


def _repair(root: Path, engine: str | None, table: str, asked: dict[str, Any]) -> list[dict[str, Any]]:
    return [plan.to_json() for plan in api.open(root, engine=engine).table(table).repair(**asked).plans]

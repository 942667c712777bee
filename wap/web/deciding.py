"""Handles the view on which a person previews an override, a discard, a rollback or a dismissal, and confirms it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request

from wap.api import Project
from wap.api.calls import notifying_receivers, storage_errors
from wap.core.account import acting_as
from wap.core.errors import UsageError, WapError
from wap.core.model.partition import PartitionKey
from wap.core.model.preview import Action, Preview
from wap.core.model.publication import Decision
from wap.features.incidents.feedback import incident_of
from wap.features.monitoring.deadlines import dismiss
from wap.gate.context import TableContext
from wap.gate.publish import preview
from wap.gate.publish.preview import PreparedDecision
from wap.gate.state.sync import sync_ledger
from wap.web.signing import require_decider, signature_of
from wap.web.views import NotFound, key_of
from wap.web.worker_pool import Work, WorkerPool

LONGEST_REASON = 1000
# Either may audit the batch again.
_PREVIEW = Work("preview", "Use the command that the partition's view shows.", 5)
_DECISION = Work("decision", "The partition's history shows whether it was made.", 5)


@dataclass(frozen=True)
class Subject:
    """What a decision is on, as its address names it."""

    action: Action
    batch: str
    key: PartitionKey | None  # None in a rollback of the whole batch
    incident: int = 0  # in a dismissal


def decide(pool: WorkerPool, form: Mapping[str, str] | None, ctx: TableContext, request: Request) -> dict[str, Any]:
    """Previews the decision or, if the form names a preview, carries it out. An error is shown beside the form."""
    require_decider(request.state.visitor)
    subject = _subject(ctx, request)
    shown: dict[str, Any] = {"subject": subject, "preview": None, "done": None, "error": None}
    if form is None:
        return shown
    try:
        if form.get("step") == "confirm":
            try:
                return shown | _confirm(pool, ctx.name, subject, form, request)
            except UsageError as error:
                shown["error"] = str(error)
        shown["preview"] = pool.do(_PREVIEW, _preview, ctx.name, subject)
    except WapError as error:
        shown["error"] = shown["error"] or str(error)
    return shown


def _confirm(
    pool: WorkerPool, table: str, subject: Subject, form: Mapping[str, str], request: Request
) -> dict[str, Any]:
    signature, reason = signature_of(request.state.visitor, form), " ".join(form.get("reason", "").split())
    if not (0 < len(reason) <= LONGEST_REASON and reason.isprintable()):
        raise UsageError(f"Nothing was done. Give a reason, in up to {LONGEST_REASON:,} printable characters.")
    decision = Decision(signature.name, reason, one_off=subject.action is Action.OVERRIDE and "one_off" in form)
    done = pool.do(_DECISION, _carry_out, table, subject, form.get("preview", ""), decision, signature.account)
    return {"preview": done, "done": decision}


def _subject(ctx: TableContext, request: Request) -> Subject:
    stated = request.query_params
    if stated.get("action") not in list(Action) or not ctx.has_ledger:
        raise NotFound("This address names no decision. Start from a partition or an incident.")
    action, key, id_ = Action(stated["action"]), key_of(request, "key"), stated.get("incident", "")
    if action is Action.DISMISS:
        incident = incident_of(ctx.ledger, int(id_) if id_.isascii() and id_.isdigit() and not id_[10:] else 0)
        return Subject(action, "", incident.key, incident.id)
    batch = ctx.ledger.batch(stated.get("batch", ""))
    if not (key.columns == sorted(batch.partition_by) if key else action is Action.ROLLBACK):
        raise NotFound("This address names no partition. Start from a partition or an incident.")
    return Subject(action, batch.id, key)


def _prepare(ctx: TableContext, subject: Subject) -> PreparedDecision:
    key = subject.key or PartitionKey()
    if subject.action is Action.DISMISS:
        effect = preview.unchanged(ctx, sync_ledger(ctx, [key]), key)
        if (incident := incident_of(ctx.ledger, subject.incident)).closed_at or incident.batch:
            raise UsageError(f"Incident {incident.id} is not waiting for data now. Its view shows what became of it.")
        shown = preview.preview_of(ctx, Action.DISMISS, [effect] if key.parts else [], [incident.id], {})
        return PreparedDecision(shown, lambda decision: dismiss(ctx.ledger, [incident.id], decision))
    batch = ctx.ledger.batch(subject.batch)
    if subject.action is Action.ROLLBACK:
        return preview.prepare_rollback(ctx, batch, subject.key)
    return (preview.prepare_override if subject.action is Action.OVERRIDE else preview.prepare_discard)(ctx, batch, key)


@storage_errors
def _preview(project: Project, table: str, subject: Subject) -> Preview:
    return _prepare(project.context(table), subject).preview


@storage_errors
def _carry_out(project: Project, table: str, subject: Subject, shown: str, decision: Decision, account: str) -> Preview:
    ctx = project.context(table)
    if (prepared := _prepare(ctx, subject)).preview.id != shown:
        raise UsageError("What this would do has changed since your preview, so nothing was done. Check it again.")
    tables = {table, *(e.table for e in prepared.preview.effects), *(e.table for e in prepared.preview.downstream)}
    with acting_as(account), notifying_receivers(lambda: map(project.context, sorted(tables))):
        prepared.carry_out(decision)
    return prepared.preview

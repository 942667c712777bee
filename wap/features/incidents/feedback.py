"""Records a person's feedback on an incident, which adjusts thresholds, the ranking of causes, and autonomy."""

from dataclasses import replace

from wap.adapters.ledger import Ledger
from wap.core.errors import UsageError, did_you_mean
from wap.core.model.incident import KINDS, Feedback, Incident
from wap.core.model.repair import CONTAINING, RepairState
from wap.core.profile.mutes import Leniency
from wap.features.incidents.learning import learnt_sensitivity, symptom
from wap.gate.arguments import require_named
from wap.gate.context import TableContext
from wap.gate.extensions import AuditContributor


def incident_of(ledger: Ledger, id_: int) -> Incident:
    if (incident := ledger.incidents.get(id_)) is None or incident.table != ledger.table:
        raise UsageError(f"{ledger.table} has no incident {id_}. See: wap incidents {ledger.table}")
    return incident


def give_feedback(
    ledger: Ledger, id_: int, by: str, true_alarm: bool | None, cause: str | None, repair: str | None
) -> Feedback:
    """Stores feedback on an incident. Later feedback on the same point replaces earlier feedback."""
    require_named(by, "feedback", "Feedback")
    if true_alarm is None and cause is None and repair is None:
        raise UsageError("Say what you found: --true-alarm or --false-alarm, --cause KIND, or --repair kept|undone.")
    if cause not in (None, "right", "wrong", *KINDS):
        advice = did_you_mean(str(cause), KINDS) or f" Give right, wrong, or one of {', '.join(KINDS)}."
        raise UsageError(f"There is no cause named {cause}.{advice}")
    if repair not in (None, "kept", "undone"):
        raise UsageError(f"A repair was kept or undone, not {repair}. Give one of the two.")
    incident, decisions = incident_of(ledger, id_), ledger.decisions
    repairs = [r for r in decisions.all() if r.incident == id_ and r.playbook not in (None, *CONTAINING)]
    applied = [record.id for record in repairs if record.state is RepairState.APPLIED]
    if repair and not applied and not (repair == "undone" and any(r.state is RepairState.UNDONE for r in repairs)):
        raise UsageError(f"Incident {id_} has no repair in force. See: wap explain {ledger.table} {id_}")
    feedback = replace(incident.feedback or Feedback(by, symptom(incident.causes), _metrics(ledger, incident)), by=by)
    if true_alarm is not None:
        feedback = replace(feedback, true_alarm=true_alarm, alarm_by=by)
    if cause:
        kind = {"right": incident.causes[0].kind, "wrong": "unknown"}.get(cause, cause)
        feedback = replace(feedback, cause=kind, cause_by=by)
    if repair == "undone":
        decisions.end(applied, RepairState.UNDONE, f"{by} reported it as undone")
    ledger.incidents.give_feedback(id_, feedback)
    return feedback


def _metrics(ledger: Ledger, incident: Incident) -> tuple[tuple[str, str | None], ...]:
    audit = ledger.audits.latest(incident.batch, [incident.key]) if incident.batch else None
    checks = (check for judged in (audit.partitions.values() if audit else ()) for check in judged.checks)
    return tuple((each.evidence["metric"], each.column) for each in checks if each.holds and "metric" in each.evidence)


class LearntSensitivity(AuditContributor):
    """Makes the anomaly checks less sensitive to the metrics that people have called false alarms."""

    def sensitivity(self, ctx: TableContext) -> Leniency:
        return learnt_sensitivity(ctx.ledger.incidents.with_feedback()) if ctx.has_ledger else {}

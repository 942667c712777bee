"""Gathers a table's scorecard from the ledger."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from statistics import fmean

from wap.adapters.ledger import Ledger
from wap.core.model.incident import Incident
from wap.core.model.repair import CONTAINING
from wap.features.incidents.policy import Policy, Stance
from wap.features.repair.plans import Option
from wap.features.repair.ruling import PolicyRuling, TrackRecord
from wap.features.repair.scorecard import Playbook, Scorecard, calibration, median_seconds
from wap.gate.context import TableContext
from wap.gate.state.dependencies import Dependencies


def scorecard(ctx: TableContext) -> Scorecard:
    found, playbooks = ctx.ledger.incidents.recent(), list(_playbooks(ctx))
    alarms = [each.feedback.true_alarm for each in found if each.feedback and each.feedback.true_alarm is not None]
    return Scorecard(
        ctx.name,
        len(found),
        median_seconds(list(_times_to_detect(ctx.ledger, found))),
        median_seconds([each.closed_at - each.opened_at for each in found if each.closed_at]),
        1 - fmean(alarms) if alarms else None,
        calibration(found),
        playbooks,
        _readiness(ctx, playbooks),
    )


def _times_to_detect(ledger: Ledger, found: Sequence[Incident]) -> Iterator[timedelta]:
    """Yields how long each incident took to open, from when its rows were sent or were due."""
    batches = {id_: ledger.batches.find(id_) for id_ in {each.batch for each in found if each.batch}}
    for each in found:
        if each.awaited:
            yield max(each.opened_at - datetime.fromisoformat(each.awaited["due"]), timedelta())
        elif (batch := batches.get(each.batch)) and batch.sent_at <= each.opened_at:
            yield each.opened_at - batch.sent_at


def _playbooks(ctx: TableContext) -> Iterator[Playbook]:
    records = ctx.ledger.decisions.all()
    rules = PolicyRuling(Policy.of(ctx.layout.root), ctx.contract.tier, "", records)
    for name in sorted({record.playbook for record in records if record.playbook} - set(CONTAINING)):
        record, (stance, _) = TrackRecord.of(name, records), rules.ruling(Option(tuple(name.split("+")), ""))
        if record.kept or record.failed:
            yield Playbook(name, record.kept, record.failed, stance is Stance.EXECUTE)


def _readiness(ctx: TableContext, playbooks: Sequence[Playbook]) -> dict[str, bool]:
    contract, dependencies, last = ctx.contract, Dependencies(ctx), ctx.ledger.batches.recent(5)
    history = len(ctx.ledger.history.entered())
    return {
        "an owner": bool(contract.owner),
        "a receiver of its alerts": any(r.serves(contract.owner) for r in ctx.layout.settings.alerts.values()),
        "a schedule": bool(contract.schedule),
        "stated column types": bool(contract.columns),
        "a key": bool(contract.key),
        "rules or suites": bool(contract.rules or contract.suites or contract.checks or contract.reconcile),
        "enough history for anomaly checks": contract.anomalies.enabled and history >= contract.anomalies.min_history,
        "known inputs or consumers": bool(contract.consumers or dependencies.parents(ctx.name)),
        "a job's version, or a source to replay": any(b.provenance.code or b.provenance.paths for b in last),
        "a playbook with more kept repairs than failed": any(each.kept > each.failed for each in playbooks),
    }

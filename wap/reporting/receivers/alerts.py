"""Decides which events make an alert, and what it says."""

import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from wap.adapters.ledger import Ledger
from wap.adapters.ledger.alarms import ALARM_CLEARED, ALARM_RAISED, HELD_UP
from wap.adapters.ledger.decisions import ESCALATED
from wap.adapters.ledger.events import Delivery, Event
from wap.core.contract.model import Contract
from wap.core.contract.receivers import Route, Severity
from wap.core.model.incident import Incident
from wap.core.model.partition import PartitionKey
from wap.core.model.repair import RepairState
from wap.core.model.report import PartitionReport, Verdict
from wap.core.model.words import as_options, counted
from wap.core.printable import printable
from wap.core.privacy.masking import masked
from wap.features.incidents.masking import masked_incident
from wap.features.monitoring.deadlines import AT_RISK
from wap.gate.context import TableContext
from wap.reporting.explain import affected
from wap.reporting.receivers.delivery import expand_setting, send_or_shorten

_PARTITIONS, _CAUSES = 5, 3  # enough to see a pattern on a phone
AlertText = tuple[str, Sequence[str], Sequence[str]]  # the title, the evidence and the commands


@dataclass(frozen=True)
class AlertReceiver:
    name: str
    route: Route

    @property
    def kinds(self) -> Collection[str]:
        return _ALERTS

    def concerns(self, ctx: TableContext, event: Event, delivery: Delivery) -> bool:
        if event.kind in (ALARM_CLEARED, ESCALATED):  # whatever has become of the owner or the severity since
            return event.details["alarm"] in delivery.alarms
        if not (self.route.serves(ctx.contract.owner) and self.route.takes(_severity(ctx.contract, event))):
            return False
        if event.at >= delivery.since:
            return True
        return event.kind == ALARM_RAISED and not all(each.closed_at for each in _incidents(ctx.ledger, event))

    def send(self, ctx: TableContext, event: Event) -> bool:
        from wap.reporting.receivers.services import LINE_CHARACTERS, Alert, send

        severity, describe = _ALERTS[event.kind]
        if (text := describe(ctx, event)) is None:
            return False
        title, evidence, commands = text
        subject = f"event-{event.id}" if severity else f"alarm-{event.details['alarm']}"
        alert = Alert(
            key=f"{ctx.ledger.writer}:{subject}",
            resolved=event.kind == ALARM_CLEARED,
            severity=_severity(ctx.contract, event),
            table=ctx.name,
            owner=ctx.contract.owner,
            batch=event.details.get("batch") or None,
            at=event.at,
            title=printable(f"{ctx.name}: {title}"),
            evidence=[printable(line)[:LINE_CHARACTERS] for line in evidence],
            commands=list(map(printable, commands)),
        )
        service, address = self.route.service
        endpoint = self.route.endpoint and expand_setting(self.route.endpoint, ctx.layout)
        address = expand_setting(address, ctx.layout)
        send_or_shorten(lambda each: send(each, self.name, service, address, endpoint), alert, alert.shortened())
        return True


def _severity(contract: Contract, event: Event) -> Severity:
    return _ALERTS[event.kind][0] or contract.severity


def _incidents(ledger: Ledger, event: Event) -> list[Incident]:
    found = ledger.incidents.between(event.details["first"], event.details["last"])
    return [each for each in found if each.batch == event.details["batch"]]


def _first_few(lines: Sequence[Sequence[str]]) -> list[str]:
    """Returns the first few lines of the first few partitions, and counts the other partitions."""
    shown = [line for own in lines[:_PARTITIONS] for line in own[:_CAUSES]]
    return [*shown, f"and {counted(len(rest), 'more partition')}"] if (rest := lines[_PARTITIONS:]) else shown


def _raised(ctx: TableContext, event: Event) -> AlertText:
    found = [masked_incident(ctx, each) for each in _incidents(ctx.ledger, event)]
    table = shlex.quote(ctx.name)
    evidence = _first_few([[f"{each.key}: {c.label}: {c.evidence}" for c in each.causes] for each in found])
    if affects := [name for names in affected(ctx) for name in names]:
        evidence.append(f"It affects {', '.join(affects)}")
    commands = [f"See why:  wap explain {table} {found[0].id}", f"Try a repair:  wap repair {table} --dry-run"]
    if all(each.is_stale for each in found):
        return f"{counted(len(found), 'signal')} withdrawn, for a fault upstream", evidence, commands[:1]
    if not (batch := event.details["batch"]):
        commands.append(f"If it will not come:  wap dismiss {table} --by NAME --reason TEXT")
        return f"{counted(len(found), 'partition') if found[0].key.parts else 'data'} late", evidence, commands
    named = f"{table} {shlex.quote(batch)}"
    commands += [
        f"See the rows:  wap rows {named}",
        f"Publish anyway:  wap override {named}{as_options(found[0].key)} --by NAME --reason TEXT",
    ]
    return f"{counted(len(found), 'partition')} held in batch {batch}", evidence, commands


def _held_up(ctx: TableContext, event: Event) -> AlertText:
    title, evidence, commands = _raised(ctx, event)
    return f"{title}, for a fault upstream", evidence, commands[:1]


def _escalated(ctx: TableContext, event: Event) -> AlertText | None:
    if not (found := [each for each in _incidents(ctx.ledger, event) if not each.closed_at]):
        return None
    own = {each.id for each in found}
    records = [r for r in ctx.ledger.decisions.all() if r.incident in own and r.state is RepairState.ESCALATED]
    evidence = _first_few([[f"{record.key}: {record.plan['why']}"] for record in records])
    title = f"{counted(event.details['count'], 'incident')} for a person to decide"
    return title, evidence, [f"See why:  wap explain {shlex.quote(ctx.name)} {found[0].id}"]


def _at_risk(ctx: TableContext, event: Event) -> AlertText:
    return "a deadline is at risk", [event.details["why"]], [f"See:  wap explain {shlex.quote(ctx.name)}"]


def _cleared(_: TableContext, event: Event) -> AlertText:
    batch, because = event.details["batch"], event.details["because"]
    what = f"batch {batch} is no longer held" if batch else "what was late is no longer awaited"
    return f"resolved, {what}", [because], []


def _published(ctx: TableContext, event: Event) -> AlertText | None:
    publication = ctx.ledger.publications.get(event.details["publication"])
    judged = masked(ctx.ledger.audits.get(publication.audit, publication.keys), ctx.resolved)
    if not (warned := _findings(judged, Verdict.WARN)):
        return None
    title = f"{counted(len(warned), 'partition')} of batch {publication.batch} published with warnings"
    first = next(each.key for each in judged if each.verdict is Verdict.WARN)
    return title, _first_few(warned), [f"See the change:  wap diff {ctx.name}{as_options(first)}"]


def _shadowed(ctx: TableContext, event: Event) -> AlertText | None:
    if not event.details["held"]:
        return None
    judged = masked(ctx.ledger.audits.get(event.details["id"]), ctx.resolved)
    title = f"{counted(event.details['held'], 'partition')} failed in shadow"
    return title, _first_few(_findings(judged, Verdict.FAIL)), [f"See all:  wap shadow {ctx.name} --again"]


def _findings(judged: Sequence[PartitionReport], verdict: Verdict) -> list[list[str]]:
    return [
        [f"{each.key}: {check.message}" for check in each.checks if check.holds or check.status.value == verdict.value]
        for each in judged
        if each.verdict is verdict
    ]


def _changed_outside(ctx: TableContext, event: Event) -> AlertText:
    first, damage = PartitionKey.of(event.details["first"]), event.details.get("damage")
    title = f"{counted(event.details['partitions'], 'signal')} withdrawn"
    evidence = f"{first}: {damage}" if damage else f"The rows were changed outside wap, starting with {first}"
    return title, [evidence], [f"Audit them:  wap recheck {shlex.quote(ctx.name)}"]


def _decided(verb: str) -> Callable[[TableContext, Event], AlertText]:
    def describe(ctx: TableContext, event: Event) -> AlertText:
        by, reason = event.details["by"], event.details["reason"]
        title = f"{counted(event.details['partitions'], 'partition')} {verb}{f' by {by}' if by else ''}"
        return title, [reason] if reason else [], [f"See what happened:  wap history {shlex.quote(ctx.name)}"]

    return describe


# Each kind of event, with its severity (None for the contract's) and the function that words its alert.
_ALERTS: dict[str, tuple[Severity | None, Callable[[TableContext, Event], AlertText | None]]] = {
    ALARM_RAISED: (None, _raised),
    ALARM_CLEARED: (None, _cleared),
    ESCALATED: (None, _escalated),
    HELD_UP: ("warning", _held_up),
    AT_RISK: ("warning", _at_risk),
    "changed_outside": ("warning", _changed_outside),
    "batch_published": ("warning", _published),
    "shadow_audited": ("warning", _shadowed),
    "verdict_overridden": ("info", _decided("overridden")),
    "rolled_back": ("info", _decided("rolled back")),
}

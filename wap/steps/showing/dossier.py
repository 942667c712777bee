"""One partition's checks, incidents and past, with nothing in them that today's contract calls sensitive."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from wap.batch.partition import PartitionKey
from wap.checks.scope import hidden_columns
from wap.contract.model import Contract
from wap.contract.project import Terms
from wap.ledger.survey import Facts, Judged
from wap.repair.learning import OUTSIDE
from wap.repair.plans import Record, State
from wap.steps.showing.chronicle import Occurrence, publications_in
from wap.steps.workspace import Workspace
from wap.verdict.audit import Audit
from wap.verdict.incident import Cause, Incident
from wap.verdict.masking import masked
from wap.verdict.report import HIDDEN, PartitionReport


def hidden_among(contract: Contract, columns: Iterable[str]) -> frozenset[str]:
    return hidden_columns(contract, pa.schema((name, pa.null()) for name in columns))


def report_of(workspace: Workspace, judged: Judged) -> PartitionReport:
    audit = workspace.ledger.audits.get(judged.audit, only=[judged.key])
    if not workspace.contract.sensitive:
        return audit.partitions[judged.key]
    return masked(audit, _widened(workspace, audit))[0]


def discreet_incident(workspace: Workspace, incident: Incident) -> Incident:
    """A closed one keeps the evidence of an audit that a later one may have followed, under other terms."""
    if not (workspace.contract.sensitive and incident.batch):
        return incident
    audit = workspace.ledger.audits.latest(incident.batch, only=[incident.key])
    if audit is None:
        return without_evidence(incident)
    if audit.terms == workspace.terms.fingerprint and not incident.closed_at:
        return incident
    is_sensitive = _widened(workspace, audit).contract.is_sensitive

    def discreet(cause: Cause) -> Cause:
        is_safe = cause.kind in OUTSIDE or (cause.column and not is_sensitive(cause.column))
        # That of a swap speaks of two columns.
        return cause if is_safe and cause.kind != "swapped_columns" else replace(cause, evidence=HIDDEN)

    return replace(incident, causes=tuple(map(discreet, incident.causes)))


def discreet_records(workspace: Workspace) -> list[Record]:
    """Of those made under another contract, only what cannot hold a value."""

    def discreet(record: Record) -> Record:
        if not workspace.contract.sensitive or record.basis.startswith(workspace.terms.fingerprint[:16]):
            return record
        kept = {name: value for name, value in record.plan.items() if name not in ("causes", "options", "recipe")}
        outcome = HIDDEN if record.state is State.FAILED else record.outcome
        return replace(record, plan=kept | {"words": record.playbook or "no repair", "outcome": None}, outcome=outcome)

    return list(map(discreet, workspace.ledger.decisions.all()))


def without_evidence(incident: Incident) -> Incident:
    """For where it cannot be told what is sensitive."""
    return replace(incident, causes=tuple(replace(cause, evidence="") for cause in incident.causes))


def _widened(workspace: Workspace, audit: Audit) -> Terms:
    """Where the audited rows lack a sensitive column, it may be among them under another name."""
    terms, batch = workspace.terms, workspace.ledger.batches.find(audit.batch)
    checked = {check.column for each in audit.partitions.values() for check in each.checks if check.column}
    hidden = hidden_among(terms.contract, batch.schema.names if batch else checked)
    return replace(
        terms, contract=terms.contract.model_copy(update={"sensitive": (*terms.contract.sensitive, *hidden)})
    )


def past_of(workspace: Workspace, facts: Facts, key: PartitionKey) -> list[Occurrence]:
    """The newest first."""
    ledger = workspace.ledger
    found = [Occurrence(key, e.at, "audited", e.batch, e.rows, verdict=e.verdict) for e in facts.judged if e.key == key]
    found += publications_in(ledger.editions.of([key]).get(key, []))
    withdrawals = ledger.signals.changes(0, only_withdrawals=True)
    found += [Occurrence(key, c.at, "withdrawn", c.batch, reason=c.reason) for c in withdrawals if c.key == key]
    return sorted(found, key=lambda each: each.at, reverse=True)

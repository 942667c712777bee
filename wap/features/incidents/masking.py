"""Masks the stored incidents and repairs that may show a value which the contract now calls sensitive."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from wap.core.checks.scope import hidden_columns
from wap.core.contract.model import Contract
from wap.core.contract.project import Terms
from wap.core.model.audit import Audit
from wap.core.model.incident import Incident
from wap.core.model.repair import Record, State
from wap.core.model.report import HIDDEN
from wap.core.scrubber import discreet_cause
from wap.gate.context import Workspace


def hidden_among(contract: Contract, columns: Iterable[str]) -> frozenset[str]:
    return hidden_columns(contract, pa.schema((name, pa.null()) for name in columns))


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
    return replace(incident, causes=tuple(discreet_cause(cause, is_sensitive) for cause in incident.causes))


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

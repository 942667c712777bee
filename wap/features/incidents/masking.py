"""Masks the stored incidents and repairs that may show a value which the contract now calls sensitive."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from wap.core.checks.scope import hidden_columns
from wap.core.contract.model import Contract
from wap.core.contract.project import ResolvedContract
from wap.core.model.audit import Audit
from wap.core.model.incident import Incident
from wap.core.model.repair import RepairRecord, RepairState
from wap.core.model.report import HIDDEN
from wap.core.scrubber import masked_cause
from wap.gate.context import TableContext


def hidden_among(contract: Contract, columns: Iterable[str]) -> frozenset[str]:
    return hidden_columns(contract, pa.schema((name, pa.null()) for name in columns))


def masked_incident(ctx: TableContext, incident: Incident) -> Incident:
    """Masks sensitive values in the causes. A closed incident's evidence may date from an earlier contract."""
    if not (ctx.contract.sensitive and incident.batch):
        return incident
    audit = ctx.ledger.audits.latest(incident.batch, only=[incident.key])
    if audit is None:
        return without_evidence(incident)
    if audit.terms == ctx.resolved.fingerprint and not incident.closed_at:
        return incident
    is_sensitive = contract_for_masking(ctx, audit).contract.is_sensitive
    return replace(incident, causes=tuple(masked_cause(cause, is_sensitive) for cause in incident.causes))


def masked_records(ctx: TableContext) -> list[RepairRecord]:
    """Returns the repair records. Of those made under another contract, it keeps only what cannot hold a value."""

    def masked(record: RepairRecord) -> RepairRecord:
        if not ctx.contract.sensitive or record.basis.startswith(ctx.resolved.fingerprint[:16]):
            return record
        kept = {name: value for name, value in record.plan.items() if name not in ("causes", "options", "recipe")}
        outcome = HIDDEN if record.state is RepairState.FAILED else record.outcome
        return replace(record, plan=kept | {"words": record.playbook or "no repair", "outcome": None}, outcome=outcome)

    return list(map(masked, ctx.ledger.decisions.all()))


def without_evidence(incident: Incident) -> Incident:
    """Drops all evidence, for when it cannot be told what is sensitive."""
    return replace(incident, causes=tuple(replace(cause, evidence="") for cause in incident.causes))


def contract_for_masking(ctx: TableContext, audit: Audit) -> ResolvedContract:
    """Returns the contract with more columns marked sensitive: those that may be a missing sensitive one, renamed."""
    contract, batch = ctx.resolved.contract, ctx.ledger.batches.find(audit.batch)
    checked = {check.column for each in audit.partitions.values() for check in each.checks if check.column}
    hidden = hidden_among(contract, batch.schema.names if batch else checked)
    return replace(ctx.resolved, contract=contract.model_copy(update={"sensitive": (*contract.sensitive, *hidden)}))

"""Explain: an incident's causes, whom it affects, and what was decided. It reads no rows."""

from collections.abc import Sequence
from typing import Any

from wap.adapters.ledger import Ledger
from wap.core.model.incident import Incident
from wap.features.incidents.feedback import incident_of
from wap.features.incidents.learning import symptom
from wap.features.incidents.masking import masked_incident, masked_records
from wap.features.monitoring.deadlines import open_incidents
from wap.features.monitoring.outages import FAILED
from wap.gate.context import TableContext
from wap.gate.state.dependencies import Dependencies
from wap.reporting.explanation import Explanation

_SIMILAR, _FAILURES_RECALLED = 3, 50


def explain(ctx: TableContext, id_: int | None) -> list[Explanation]:
    """With no id, each that is open."""
    found = open_incidents(ctx)
    return explanations(ctx, found if id_ is None else [masked_incident(ctx, incident_of(ctx.ledger, id_))])


def affected(ctx: TableContext) -> tuple[list[str], list[str]]:
    """The tables that are made from it, and the consumers of all of them."""
    dependencies = Dependencies(ctx)
    tables = dependencies.downstream(ctx.name)
    return tables, dependencies.consumers([ctx.name, *tables])


def explanations(ctx: TableContext, found: Sequence[Incident]) -> list[Explanation]:
    if not found:
        return []
    ledger, (tables, consumers) = ctx.ledger, affected(ctx)
    past, decisions = ledger.incidents.recent(), masked_records(ctx)
    following = ledger.incidents.following({each.id for each in found})
    runs = {batch: _run(ctx.ledger, batch) for batch in {each.batch for each in found}}
    alike: dict[object, list[Incident]] = {}
    for each in (each for each in past if each.closed_at):
        alike.setdefault(symptom(each.causes), []).append(each)
    return [
        Explanation(
            each,
            ledger.incidents.get(each.part_of) if each.part_of else None,
            [other for other in following if other.part_of == each.id],
            tables,
            consumers,
            runs[each.batch],
            [other for other in alike.get(symptom(each.causes), ()) if other.id != each.id][-_SIMILAR:],
            [record for record in decisions if record.incident == each.id],
        )
        for each in found
    ]


def _run(ledger: Ledger, id_: str) -> dict[str, Any]:
    if (batch := ledger.batches.find(id_)) is None:
        return {}
    failures = ledger.events.last([FAILED], _FAILURES_RECALLED)
    made = batch.provenance
    return {
        "source": batch.source,
        "code": made.code,
        "inputs": ", ".join(made.inputs) or None,
        "seconds": made.seconds,
        "failures": sum(failure.details["batch"] == id_ for failure in failures),
    }

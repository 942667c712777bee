"""Explains an incident: its causes, whom it affects, and what was decided. It reads no rows."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wap.adapters.ledger import Ledger
from wap.core.model.incident import Incident
from wap.core.model.repair import RepairRecord
from wap.core.model.report import plain
from wap.core.model.words import with_account
from wap.core.printable import printable
from wap.features.incidents.feedback import incident_of
from wap.features.incidents.learning import symptom
from wap.features.incidents.masking import masked_incident, masked_records
from wap.features.monitoring.deadlines import open_incidents
from wap.features.monitoring.outages import FAILED
from wap.gate.context import TableContext
from wap.gate.state.dependencies import Dependencies

_CAUSES_SHOWN = 4
_SIMILAR, _FAILURES_SEARCHED = 3, 50


@dataclass(frozen=True)
class Explanation:
    """All that is known of an incident."""

    incident: Incident
    root: Incident | None  # upstream, if it is part of one
    following: Sequence[Incident]  # downstream, and part of it
    tables: Sequence[str]  # that are made from its table
    consumers: Sequence[str]
    run: Mapping[str, Any]  # what is known of the job
    similar: Sequence[Incident]
    decisions: Sequence[RepairRecord]
    accounts: Mapping[str, Mapping[str, str | None]]  # of the approvers, by plan and name

    def approvers(self, record: RepairRecord) -> str:
        accounts = self.accounts.get(record.id, {})
        return " and ".join(with_account(name, accounts.get(name)) for name in record.approvals)

    def to_json(self) -> dict[str, Any]:
        def brief(each: Incident) -> dict[str, Any]:
            return {"id": each.id, "table": each.table, "key": dict(each.key.parts), "ended": each.closed_because}

        incident = self.incident
        return {
            **incident.to_json(),
            "table": incident.table,
            "closed_at": plain(incident.closed_at),
            "closed_because": incident.closed_because,
            "affects": {"tables": self.tables, "consumers": self.consumers, "incidents": [*map(brief, self.following)]},
            "run": plain(self.run),
            "similar": list(map(brief, self.similar)),
            "decisions": [{**each.to_json(), "accounts": self.accounts.get(each.id, {})} for each in self.decisions],
            "feedback": plain(vars(incident.feedback)) if incident.feedback else None,
        }

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        incident, table = self.incident, shlex.quote(self.incident.table)
        state = f"closed, as {incident.closed_because}" if incident.closed_at else "open"
        what = f"held in batch {incident.batch}" if incident.batch else "stale" if incident.is_stale else "not come"
        yield f"Incident {incident.id}: {incident.table}, {incident.key}, {what}; {state}"
        if self.root:
            yield f"It is part of incident {self.root.id}:  wap explain {shlex.quote(self.root.table)} {self.root.id}"
        yield ""
        for cause in incident.causes[:_CAUSES_SHOWN]:
            yield cause.label
            yield f"  for:      {cause.evidence}"
            yield from (f"  against:  {doubt}" for doubt in cause.against)
        facts = {
            "Affects": ", ".join([*self.tables, *self.consumers]),
            "Holds up": "; ".join(f"{each.table}, {each.key}" for each in self.following),
            "The run": "; ".join(f"{name}: {value}" for name, value in self.run.items() if value),
        }
        yield ""
        yield from (f"{name}: {text}" for name, text in facts.items() if text)
        yield from (f"Like it: incident {e.id}, {e.key}: {e.closed_because or 'still open'}" for e in self.similar)
        for each in self.decisions:
            who = f", approved by {self.approvers(each)}" if each.approvals else ""
            words = each.plan.get("words", "no repair")
            yield f"Plan {each.id} ({words}): {each.state}{who}; {each.outcome or each.plan['why']}"
        if not incident.closed_at:
            yield f"Try a repair:  wap repair {table} --incident {incident.id} --dry-run"
        yield f"Tell wap:      wap feedback {table} {incident.id} --by NAME --cause right|KIND [--false-alarm]"


def explain(ctx: TableContext, id_: int | None) -> list[Explanation]:
    """Explains one incident or, with no id, each open one."""
    found = open_incidents(ctx)
    return explanations(ctx, found if id_ is None else [masked_incident(ctx, incident_of(ctx.ledger, id_))])


def affected(ctx: TableContext) -> tuple[list[str], list[str]]:
    """Returns the tables that are built from this one, and the consumers of all of them."""
    dependencies = Dependencies(ctx)
    tables = dependencies.downstream(ctx.name)
    return tables, dependencies.consumers([ctx.name, *tables])


def explanations(ctx: TableContext, found: Sequence[Incident]) -> list[Explanation]:
    if not found:
        return []
    ledger, (tables, consumers) = ctx.ledger, affected(ctx)
    past, decisions = ledger.incidents.recent(), masked_records(ctx)
    accounts = ledger.decisions.accounts() if decisions else {}
    following = ledger.incidents.following({each.id for each in found})
    runs = {batch: _run(ledger, batch) for batch in {each.batch for each in found}}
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
            accounts,
        )
        for each in found
    ]


def _run(ledger: Ledger, id_: str) -> dict[str, Any]:
    if (batch := ledger.batches.find(id_)) is None:
        return {}
    failures = ledger.events.last([FAILED], _FAILURES_SEARCHED)
    made = batch.provenance
    return {
        "source": batch.source,
        "code": made.code,
        "inputs": ", ".join(made.inputs) or None,
        "seconds": made.seconds,
        "failures": sum(failure.details["batch"] == id_ for failure in failures),
    }

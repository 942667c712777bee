"""Adds the states that only the page shows, such as published by a repair, and tells how an incident ended."""

import re
from collections.abc import Iterable
from dataclasses import replace

from wap.adapters.ledger import Ledger
from wap.adapters.ledger.survey import Facts, SignalSummary
from wap.core.model.incident import DISCARDED, DISMISSED, Incident
from wap.core.model.partition import PartitionKey
from wap.core.model.repair import RepairRecord, RepairState
from wap.gate.context import TableContext
from wap.reporting import board
from wap.reporting.board import State, Tile

REPAIRED, OUTAGE = "repaired", "outage"
# By the words of why it was closed. The first match counts, as a person's reason may have any words.
_ENDINGS = {
    "discarded": DISCARDED,
    "dismissed": DISMISSED,
    "overridden": r" overrode batch ",
    "undone": r"^it was repaired",  # or its repair would be in force
    "repaired": r"^it was taken in again",
    "published": r"^batch .* was published$",
    "passed": r"^it passed a later audit",
    "came": r"^it came in batch",
    "adopted": r"^the table's own rows were adopted",
}
_ENDING = re.compile("|".join(f"(?P<{name}>{words})" for name, words in _ENDINGS.items()))


class Repaired(SignalSummary):
    """The signal of rows that a repair published."""

    incident: int


def facts_of(ctx: TableContext, key: PartitionKey | None = None) -> Facts:
    facts = board.facts_of(ctx, key)
    return with_repairs(ctx.ledger, facts) if facts.signals else facts  # `ctx.ledger` would create a missing ledger


def with_repairs(ledger: Ledger, facts: Facts) -> Facts:
    """Returns the facts with each signal that came from a repair marked as `Repaired`."""
    if not facts.signals:
        return facts
    applied: dict[str | None, list[tuple[PartitionKey, int]]] = {}
    for record in repairs_among(ledger.decisions.all()):
        applied.setdefault(record.batch, []).append((record.key, record.incident))
    signals = dict(facts.signals)
    for key, signal in facts.signals.items():
        for own, incident in applied.get(signal.batch, ()):
            if set(own.parts) <= set(key.parts):
                signals[key] = repaired = Repaired(*signal)
                repaired.incident = incident
    return replace(facts, signals=signals)


def repairs_among(records: Iterable[RepairRecord]) -> list[RepairRecord]:
    """Returns the repairs that published rows and are still in force."""
    return [record for record in records if record.state is RepairState.APPLIED and record.batch]


def kind_of(incident: Incident) -> str:
    return State.HELD if incident.batch else OUTAGE if (incident.awaited or {}).get("call") else State.LATE


def outcome_of(incident: Incident, is_repaired: bool) -> str:
    """Returns an open incident's kind, or in one word how a closed one ended."""
    if not incident.closed_at:
        return kind_of(incident)
    if is_repaired:
        return REPAIRED
    found = _ENDING.search(incident.closed_because or "")
    return (found and found.lastgroup) or "closed"


def shown_state(tile: Tile) -> str:
    if tile.given_up:
        return "discarded" if tile.given_up.batch else "dismissed"
    if tile.incident and tile.state is State.LATE:
        return kind_of(tile.incident)
    is_repaired = isinstance(tile.signal, Repaired) and tile.state not in (State.HELD, State.OVERRIDDEN)
    return REPAIRED if is_repaired else tile.state

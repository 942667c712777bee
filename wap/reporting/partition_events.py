"""Lists all that has happened to a partition."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from wap.adapters.ledger import Ledger
from wap.adapters.ledger.survey import Facts
from wap.core.errors import UsageError
from wap.core.model.batch import Mode
from wap.core.model.incident import DISCARDED, Incident
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import PartitionVersion
from wap.core.model.report import plain
from wap.gate.arguments import select
from wap.gate.context import TableContext
from wap.gate.state.sync import sync_ledger

_DONE = {Mode.REPLACE: "published", Mode.APPEND: "appended", Mode.MERGE: "merged", Mode.RECHECK: "rechecked"}


@dataclass(frozen=True)
class PartitionEvent:
    key: PartitionKey
    at: datetime
    event: str
    batch: str | None  # in a rollback, the one that came back
    rows: int | None = None
    version: int | None = None
    verdict: str | None = None
    complete: bool | None = None
    by: str | None = None
    reason: str | None = None

    @property
    def note(self) -> str | None:
        return self.verdict or ": ".join(filter(None, (self.by, self.reason))) or None

    def to_json(self) -> dict[str, Any]:
        return dict(plain({**vars(self), "key": dict(self.key.parts)}))


def partition_events(ctx: TableContext, partition: Mapping[str, object] | None) -> list[PartitionEvent]:
    """Returns the events of the named partitions, oldest first."""
    sync_ledger(ctx, ())
    ledger, selection = ctx.ledger, select(ctx, partition)
    keys = selection.whole_keys(ctx.contract.partition_by) or None
    found = [
        PartitionEvent(key, at, "audited", batch, rows, verdict=verdict)
        for key, batch, at, verdict, rows in ledger.audits.verdicts_on(keys)
    ]
    found += [each for history in ledger.versions.of(keys).values() for each in _publications(history)]
    withdrawals = ledger.signals.changes(0, only_withdrawals=True)
    found += [PartitionEvent(each.key, each.at, "withdrawn", each.batch, reason=each.reason) for each in withdrawals]
    for key, at, rows, version, by, reason in ledger.erasures.published():
        found.append(PartitionEvent(key, at, "erased", None, rows, version, by=by, reason=reason))
    found += map(_discard, ledger.incidents.discarded())
    found = [each for each in found if selection.covers(each.key)]
    if absent := selection.absent_from(each.key for each in found):
        raise UsageError(f"{ctx.name} has never had {absent[0]}. See: wap signals {ctx.name}")
    return sorted(found, key=lambda each: (each.at, each.key.order()))


def _discard(incident: Incident) -> PartitionEvent:
    assert incident.closed_at and incident.closed_because
    by, _, reason = incident.closed_because.partition(DISCARDED)
    return PartitionEvent(incident.key, incident.closed_at, "discarded", incident.batch, by=by, reason=reason)


def _publications(history: list[PartitionVersion]) -> Iterator[PartitionEvent]:
    batches = {entry.publication: entry.batch for entry in history}
    for e in history:
        if e.mode is Mode.ROLLBACK:
            event, batch = "rolled_back", None if e.change.unvouched else batches.get(e.change.restores or "")
        else:
            event, batch = _DONE.get(e.mode, "adopted"), e.batch
        yield PartitionEvent(
            e.key, e.at, event, batch, e.change.rows, e.version, None, e.change.complete, e.decided_by, e.reason
        )


def past_of(ledger: Ledger, facts: Facts, key: PartitionKey) -> list[PartitionEvent]:
    """Returns a partition's audits, publications and withdrawals, newest first. It does not sync the ledger."""
    audits = (each for each in facts.judged if each.key == key)
    found = [PartitionEvent(key, each.at, "audited", each.batch, each.rows, verdict=each.verdict) for each in audits]
    found += _publications(ledger.versions.of([key]).get(key, []))
    withdrawals = ledger.signals.changes(0, only_withdrawals=True)
    found += [PartitionEvent(key, c.at, "withdrawn", c.batch, reason=c.reason) for c in withdrawals if c.key == key]
    return sorted(found, key=lambda each: each.at, reverse=True)

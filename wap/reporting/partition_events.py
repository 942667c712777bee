"""Lists all that has happened to a partition."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from wap.adapters.ledger import Ledger
from wap.adapters.ledger.survey import Facts
from wap.core.errors import UsageError
from wap.core.model.batch import Mode
from wap.core.model.incident import DISCARDED, DISMISSED, Incident
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import PartitionVersion
from wap.core.model.report import plain
from wap.core.model.words import with_account
from wap.gate.arguments import select
from wap.gate.context import TableContext
from wap.gate.state.sync import sync_ledger

Accounts = Mapping[str | int, str]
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
    account: str | None = None  # that made the decision

    @property
    def note(self) -> str | None:
        return self.verdict or ": ".join(filter(None, (self.who, self.reason))) or None

    @property
    def who(self) -> str | None:
        return with_account(self.by, self.account) if self.by else self.account and f"account {self.account}"

    def to_json(self) -> dict[str, Any]:
        return dict(plain({**vars(self), "key": dict(self.key.parts)}))


def partition_events(ctx: TableContext, partition: Mapping[str, object] | None) -> list[PartitionEvent]:
    """Returns the events of the named partitions, oldest first."""
    sync_ledger(ctx, ())
    ledger, selection = ctx.ledger, select(ctx, partition)
    keys, accounts = selection.whole_keys(ctx.contract.partition_by) or None, ledger.events.accounts()
    found = [
        PartitionEvent(key, at, "audited", batch, rows, verdict=verdict)
        for key, batch, at, verdict, rows in ledger.audits.verdicts_on(keys)
    ]
    found += [each for history in ledger.versions.of(keys).values() for each in _publications(history, accounts)]
    withdrawals = ledger.signals.changes(0, only_withdrawals=True)
    found += [PartitionEvent(each.key, each.at, "withdrawn", each.batch, reason=each.reason) for each in withdrawals]
    found += [_giving_up(each, accounts) for each in ledger.incidents.given_up() if each.batch]
    found += _erasures(ledger)
    found = [each for each in found if selection.covers(each.key)]
    if absent := selection.absent_from(each.key for each in found):
        raise UsageError(f"{ctx.name} has never had {absent[0]}. See: wap signals {ctx.name}")
    return sorted(found, key=lambda each: (each.at, each.key.order()))


def _erasures(ledger: Ledger) -> Iterator[PartitionEvent]:
    for key, at, rows, version, by, reason in ledger.erasures.published():
        yield PartitionEvent(key, at, "erased", None, rows, version, by=by, reason=reason)


def _giving_up(incident: Incident, accounts: Accounts) -> PartitionEvent:
    assert incident.closed_at and incident.closed_because
    event, words = ("discarded", DISCARDED) if incident.batch else ("dismissed", DISMISSED)
    by, _, reason = incident.closed_because.partition(words)
    made = PartitionEvent(incident.key, incident.closed_at, event, incident.batch or None, by=by, reason=reason)
    return replace(made, account=accounts.get(incident.id))


def _publications(history: list[PartitionVersion], accounts: Accounts) -> Iterator[PartitionEvent]:
    batches = {entry.publication: entry.batch for entry in history}
    for e in history:
        if e.mode is Mode.ROLLBACK:
            event, batch = "rolled_back", None if e.change.unvouched else batches.get(e.change.restores or "")
        else:
            event, batch = _DONE.get(e.mode, "adopted"), e.batch
        account = accounts.get(e.publication) if e.decided_by or e.mode is Mode.ROLLBACK else None
        decision = (e.decided_by, e.reason, account)
        yield PartitionEvent(e.key, e.at, event, batch, e.change.rows, e.version, None, e.change.complete, *decision)


def past_of(ledger: Ledger, facts: Facts, key: PartitionKey) -> list[PartitionEvent]:
    """Returns a partition's audits, decisions, publications and withdrawals, newest first. It syncs nothing."""
    audits, accounts = (each for each in facts.judged if each.key == key), ledger.events.accounts()
    found = [PartitionEvent(key, each.at, "audited", each.batch, each.rows, verdict=each.verdict) for each in audits]
    found += _publications(ledger.versions.of([key]).get(key, []), accounts)
    found += [_giving_up(each, accounts) for each in facts.given_up if each.key == key]
    found += [each for each in _erasures(ledger) if each.key == key]
    withdrawals = ledger.signals.changes(0, only_withdrawals=True)
    found += [PartitionEvent(key, c.at, "withdrawn", c.batch, reason=c.reason) for c in withdrawals if c.key == key]
    return sorted(found, key=lambda each: each.at, reverse=True)

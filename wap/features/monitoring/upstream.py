"""Finds what is wrong in the tables that a partition is made from."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from wap.core.errors import WapError
from wap.core.model.batch import Batch
from wap.core.model.incident import Cause, Incident
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Signal
from wap.core.model.repair import BREAK
from wap.core.model.report import CheckResult, Kind, Status
from wap.gate.audit.runner import Results
from wap.gate.context import TableContext
from wap.gate.extensions import AuditContributor
from wap.gate.state.dependencies import Dependencies, corresponds
from wap.gate.state.sync import sync_ledger

log = logging.getLogger(__name__)
# How likely each sign makes it that the fault came from there.
_SAME_PARTITION_OPEN, _OVERRIDDEN, _ABSENT, _WARNED_ALIKE, _OTHER_OPEN, _UNRELATED = 0.9, 0.85, 0.8, 0.7, 0.4, 0.2
_ONE_INCIDENT = 0.8  # the confidence from which the upstream incident stands for this one too


@dataclass(frozen=True)
class Lead:
    """A possible cause in a table upstream, with that table's incident if it has one."""

    cause: Cause
    incident: Incident | None = None

    @property
    def root(self) -> int | None:
        """The id of the upstream incident that stands for this one too, where the cause is likely enough."""
        if self.incident is None or (self.cause.confidence or 0) < _ONE_INCIDENT:
            return None
        return self.incident.part_of or self.incident.id


class Upstream:
    def __init__(self, ctx: TableContext) -> None:
        dependencies, self._ctx = Dependencies(ctx), ctx
        self._feeding = dependencies.feeding(ctx.name)
        self._parents = [_Parent(ctx.other(name)) for name in dependencies.parents(ctx.name)]

    def lead(self, key: PartitionKey, failed: Sequence[CheckResult] = ()) -> Lead | None:
        """Returns the likeliest upstream cause of the `failed` checks or, with none, of the partition's absence."""
        leads: list[Lead] = []
        references = self._ctx.contract.references
        orphaned = {
            each.table
            for name, each in references.items()
            for check in failed
            if check.kind is Kind.REFERENCES and (check.column or name).lower() == name.lower()
        }
        for parent in self._parents:
            try:
                leads += parent.leads(key, failed, parent.name in self._feeding, parent.name in orphaned)
            except (WapError, OSError) as error:
                log.warning("%s could not be looked into: %s", parent.name, error)
        return max(leads, key=lambda lead: lead.cause.confidence or 0, default=None)


class _Parent:
    def __init__(self, ctx: TableContext) -> None:
        self._ctx, self.name = ctx, ctx.name

    @cached_property
    def _state(self) -> tuple[dict[PartitionKey, Signal], list[Incident]]:
        return dict(sync_ledger(self._ctx).signals), self._ctx.ledger.incidents.open()

    def leads(self, key: PartitionKey, failed: Sequence[CheckResult], feeds: bool, orphaned: bool) -> Iterator[Lead]:
        signals, incidents = self._state
        own = [signal for each, signal in signals.items() if corresponds(key, each)]
        for incident in incidents:
            same = corresponds(key, incident.key)
            blocks = feeds and (same or (same is None and not failed))
            if same is not False or orphaned:
                confidence = _SAME_PARTITION_OPEN if blocks or orphaned else _OTHER_OPEN if feeds else _UNRELATED
                what = "held" if incident.batch else "stale" if incident.is_stale else "late"
                words = f"{incident.key} is {what} there (incident {incident.id}, {incident.causes[0].kind})"
                against = () if blocks or orphaned else (f"nothing ties that partition to {key}",)
                yield Lead(self._cause(words, confidence, against), incident)
        if not feeds:
            return
        # A job may read an earlier partition than it writes, so an absence explains only a lack of rows.
        lacks_rows = not failed or any(check.cause in ("rows_lost", "segment_lost", "stale") for check in failed)
        if lacks_rows and not own and any(corresponds(key, each) is False for each in signals):
            yield Lead(self._cause(f"it has no signal for {key}", _ABSENT))
        columns = {check.column for check in failed}
        for signal in own if failed else ():
            if signal.overridden_by:
                words = f"{signal.key} failed there, and {signal.overridden_by} overrode it"
                yield Lead(self._cause(words, _OVERRIDDEN))
            elif audit := self._ctx.ledger.audits.latest(signal.batch, [signal.key]):
                checks = (check for judged in audit.partitions.values() for check in judged.checks)
                for check in (each for each in checks if each.status is Status.WARN and each.column in columns):
                    words = f"{signal.key} had a warning on {check.column or 'its rows'} there"
                    yield Lead(self._cause(words, _WARNED_ALIKE, ("it passed its own audit",)))

    def _cause(self, words: str, confidence: float, against: tuple[str, ...] = ()) -> Cause:
        return Cause("upstream", None, f"it depends on {self.name}, and {words}", against, confidence)


class BrokenCircuits(AuditContributor):
    """Holds rows that were made while an incident upstream had broken the circuit, until their job has run again."""

    def results(self, ctx: TableContext, batch: Batch, keys: Collection[PartitionKey]) -> Results:
        if not (broken := ctx.ledger.decisions.containing(BREAK, batch.sent_at)):
            return {}
        above, found = Dependencies(ctx).upstream(ctx.name), dict[PartitionKey, list[CheckResult]]()
        for table, record in broken:
            why = f"incident {record.incident} broke the circuit below {table}, at {record.key}"
            message = f"{why}. Run the job again after it"
            result = CheckResult(Kind.CIRCUIT, None, Status.FAIL, message, record.incident, cause="upstream")
            found |= {key: [result] for key in keys if table in above and corresponds(key, record.key) is not False}
        return found

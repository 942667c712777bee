"""One partition's checks, incidents and past, with nothing in them that today's contract calls sensitive."""

from wap.adapters.ledger.survey import Facts, Judged
from wap.core.model.partition import PartitionKey
from wap.core.model.report import PartitionReport
from wap.core.privacy.masking import masked
from wap.features.incidents.masking import _widened
from wap.gate.context import TableContext
from wap.reporting.partition_events import PartitionEvent, publications_in


def report_of(ctx: TableContext, judged: Judged) -> PartitionReport:
    audit = ctx.ledger.audits.get(judged.audit, only=[judged.key])
    if not ctx.contract.sensitive:
        return audit.partitions[judged.key]
    return masked(audit, _widened(ctx, audit))[0]


def past_of(ctx: TableContext, facts: Facts, key: PartitionKey) -> list[PartitionEvent]:
    """The newest first."""
    ledger = ctx.ledger
    found = [
        PartitionEvent(key, e.at, "audited", e.batch, e.rows, verdict=e.verdict) for e in facts.judged if e.key == key
    ]
    found += publications_in(ledger.versions.of([key]).get(key, []))
    withdrawals = ledger.signals.changes(0, only_withdrawals=True)
    found += [PartitionEvent(key, c.at, "withdrawn", c.batch, reason=c.reason) for c in withdrawals if c.key == key]
    return sorted(found, key=lambda each: each.at, reverse=True)

"""Sums up a table: its signals, incidents and last batch."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from wap.core.model.report import plain
from wap.features.monitoring.deadlines import watch_deadlines
from wap.gate.context import TableContext
from wap.gate.state.row_counts import unsignalled
from wap.gate.state.sync import sync_signals
from wap.gate.state.withdrawing import stale_partitions


@dataclass(frozen=True)
class TableStatus:
    table: str
    location: str
    version: int | None
    signalled: int
    rows: int
    latest: dict[str, str | None] | None  # the last signalled key
    unsignalled: int  # partitions that are in the table, but that wap does not vouch for
    shadow_failures: int | None  # None where it has had no shadow audit
    incidents: int
    last_batch: str | None
    last_written_at: datetime | None
    unfinished_batch: str | None  # its publication was interrupted; empty for a rollback
    stale: dict[str, str]  # why each partition that must be built again lost its signal

    def to_json(self) -> dict[str, Any]:
        return dict(plain(vars(self)))


def status(ctx: TableContext) -> TableStatus:
    if ctx.is_reachable:
        watch_deadlines(ctx)
    location, state = str(ctx.table), sync_signals(ctx)
    snapshot, signals = state.snapshot, state.signals
    seen = ctx.ledger.history.shadow_results()
    batch = next(iter(ctx.ledger.batches.recent(1)), None)
    return TableStatus(
        table=ctx.name,
        location=location,
        version=snapshot.version if snapshot else None,
        signalled=len(signals),
        rows=sum(signal.rows for signal in signals.values()),
        latest=dict(list(signals)[-1].parts) if signals else None,
        unsignalled=len(unsignalled(ctx, state)),
        shadow_failures=sum(each.failed for key, each in seen.items() if key not in signals) if seen else None,
        incidents=len(ctx.ledger.incidents.open()),
        last_batch=batch.id if batch else None,
        last_written_at=batch.sent_at if batch else None,
        unfinished_batch=state.unfinished.batch if state.unfinished else None,
        stale={str(key): reason for key, reason in stale_partitions(ctx.ledger).items()},
    )

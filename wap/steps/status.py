"""A table at a glance."""

from dataclasses import dataclass
from datetime import datetime

from wap.steps.reconcile import catch_up
from wap.steps.workspace import Workspace


@dataclass(frozen=True)
class TableStatus:
    table: str
    location: str
    version: int | None
    signalled: int
    rows: int
    latest: dict[str, str | None] | None  # the last signalled key
    unsignalled: int  # partitions that are in the table, but that wap does not vouch for
    incidents: int
    last_batch: str | None
    last_written_at: datetime | None
    unfinished_batch: str | None  # its publication was interrupted, and the next publish finishes it


def status(workspace: Workspace) -> TableStatus:
    location, standing = str(workspace.location), catch_up(workspace)
    snapshot, signals = standing.snapshot, standing.signals
    batch = next(iter(workspace.ledger.batches.recent(1)), None)
    return TableStatus(
        table=workspace.table,
        location=location,
        version=snapshot.version if snapshot else None,
        signalled=len(signals),
        rows=sum(signal.rows for signal in signals.values()),
        latest=dict(list(signals)[-1].parts) if signals else None,
        unsignalled=len(snapshot.files.keys() - signals.keys()) if snapshot else 0,
        incidents=len(workspace.ledger.incidents.open()),
        last_batch=batch.id if batch else None,
        last_written_at=batch.written_at if batch else None,
        unfinished_batch=standing.unfinished.batch if standing.unfinished else None,
    )

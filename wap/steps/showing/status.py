"""A table at a glance."""

import logging
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from wap.errors import ServiceError
from wap.steps.auditing.present import unsignalled
from wap.steps.publishing.reconcile import catch_up
from wap.steps.showing.dossier import discreet_incident
from wap.steps.watching.deadlines import watch_deadlines
from wap.steps.watching.withdrawing import stale_partitions
from wap.steps.workspace import Workspace
from wap.verdict.incident import Incident
from wap.verdict.report import plain

log = logging.getLogger(__name__)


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


def incidents(workspace: Workspace) -> list[Incident]:
    try:
        catch_up(workspace, ())
    except (ServiceError, OSError) as error:  # an outage has incidents too
        log.warning("%s could not be reached, so its incidents may be out of date: %s", workspace.table, error)
    watch_deadlines(workspace)
    return [discreet_incident(workspace, each) for each in workspace.ledger.incidents.open()]


def status(workspace: Workspace) -> TableStatus:
    watch_deadlines(workspace)
    location, standing = str(workspace.destination), catch_up(workspace)
    snapshot, signals = standing.snapshot, standing.signals
    seen = workspace.ledger.history.sightings()
    batch = next(iter(workspace.ledger.batches.recent(1)), None)
    return TableStatus(
        table=workspace.table,
        location=location,
        version=snapshot.version if snapshot else None,
        signalled=len(signals),
        rows=sum(signal.rows for signal in signals.values()),
        latest=dict(list(signals)[-1].parts) if signals else None,
        unsignalled=len(unsignalled(workspace, standing)),
        shadow_failures=sum(each.failed for key, each in seen.items() if key not in signals) if seen else None,
        incidents=len(workspace.ledger.incidents.open()),
        last_batch=batch.id if batch else None,
        last_written_at=batch.sent_at if batch else None,
        unfinished_batch=standing.unfinished.batch if standing.unfinished else None,
        stale={str(key): reason for key, reason in stale_partitions(workspace).items()},
    )

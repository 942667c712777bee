"""Does the upkeep that no job does: notices late data, repairs by the policy, and sends pending alerts."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from wap.api.calls import storage_errors
from wap.core.errors import ServiceError, WapError
from wap.core.model.repair import RepairState
from wap.features.budget.settle import settle
from wap.features.monitoring.damage import watch_files
from wap.features.monitoring.deadlines import detach_incidents, open_incidents, warn_ahead
from wap.features.repair.by_policy import repair_by_policy
from wap.gate.context import TableContext
from wap.gate.privacy.scrub import scrub
from wap.reporting.receivers import receivers_of
from wap.reporting.receivers.delivery import deliver, report_refusals

log = logging.getLogger(__name__)


@dataclass
class Watched:
    """What one watch found and did for a table."""

    table: str
    held: int = 0
    late: int = 0
    repaired: int = 0
    sent: int = 0
    failures: tuple[str, ...] = ()
    outage: bool = False  # at least one of the failures may pass by itself

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "outage"}


def watch(ctx: TableContext) -> Watched:
    """Watches one table. A failing step is recorded and the rest still run, so a broken table's alerts are sent."""
    log.info("Watching %s", ctx.name)
    watched = Watched(ctx.name)
    repair, count, send = (partial(step, watched=watched) for step in (_repair, _count_incidents, _send))
    steps: list[Callable[[TableContext], object]] = [watch_files, settle, repair, count, scrub, send]
    for step in steps:
        try:
            storage_errors(step)(ctx)
        except WapError as error:
            watched.failures = tuple(dict.fromkeys([*watched.failures, str(error)]))
            watched.outage |= error.exit_status == ServiceError.exit_status
    return watched


def _repair(ctx: TableContext, watched: Watched) -> None:
    report = repair_by_policy(ctx)
    watched.repaired = sum(plan.state is RepairState.APPLIED for plan in report.plans) if report else 0


def _count_incidents(ctx: TableContext, watched: Watched) -> None:
    found = open_incidents(ctx)
    detach_incidents(ctx.ledger)
    warn_ahead(ctx)
    watched.held = sum(bool(incident.batch) for incident in found)
    watched.late = len(found) - watched.held


def _send(ctx: TableContext, watched: Watched) -> None:
    for receiver in receivers_of(ctx.layout):
        done = deliver(ctx, receiver, after_call=False)
        watched.sent += done.sent
        watched.failures += (done.failure,) if done.failure else ()
        watched.outage |= done.outage
    watched.failures += tuple(report_refusals(ctx.ledger))

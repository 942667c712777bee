"""Opens an incident for data that is past its deadline."""

from collections.abc import Collection
from datetime import UTC, datetime

from wap.errors import UsageError
from wap.publication import Decision
from wap.publication.lateness import Timetable
from wap.steps.history import require_named
from wap.steps.reconcile import catch_up
from wap.steps.workspace import ATTEMPTS, Workspace
from wap.verdict.incident import Incident


def timetable(workspace: Workspace) -> Timetable | None:
    contract = workspace.contract
    return Timetable(contract.schedule, contract.deadline) if contract.schedule else None


def watch_deadlines(workspace: Workspace, now: datetime | None = None) -> None:
    if (times := timetable(workspace)) is None:
        return
    now, ledger = now or datetime.now(UTC), workspace.ledger
    deadline = times.last_deadline(now)
    for _ in range(ATTEMPTS):
        watched, last_event = ledger.incidents.watched()
        if watched and watched >= deadline:
            return
        # What is held has an incident of its own.
        arrived = ledger.incidents.last_held() | {key: seen.at for key, seen in ledger.history.sightings().items()}
        for key, signal in catch_up(workspace).signals.items():
            arrived[key] = max(signal.signalled_at, arrived.get(key, signal.signalled_at))
        if ledger.incidents.open_late(times.late(arrived, watched, now), deadline, last_event):
            return
    raise workspace.overrun()


def dismiss(workspace: Workspace, ids: Collection[int], decision: Decision) -> list[Incident]:
    """Closes incidents for data that will not come. With no `ids`, all of them."""
    require_named(decision.by, decision.reason, "Dismissing an incident")
    table, found = workspace.table, {each.id: each for each in workspace.ledger.incidents.open()}
    for id_ in ids:
        if id_ not in found:
            raise UsageError(f"{table} has no open incident {id_}. See: wap incidents {table}")
        if batch := found[id_].batch:
            raise UsageError(f"Incident {id_} is of held rows. Give them up with: wap discard {table} {batch}")
    if not (late := [each for each in found.values() if not each.batch and (not ids or each.id in ids)]):
        raise UsageError(f"Nothing of {table} is late. See: wap incidents {table}")
    workspace.ledger.incidents.close([each.id for each in late], f"{decision.by} dismissed it: {decision.reason}")
    return late

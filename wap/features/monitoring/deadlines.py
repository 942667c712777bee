"""Opens an incident for data that has not come: it is past its deadline, or the call that was to bring it failed."""

import logging
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from wap.adapters.ledger import Ledger
from wap.core.contract.model import Contract
from wap.core.errors import ServiceError, UsageError, WapError
from wap.core.model.incident import DISMISSED, Diagnosis, Incident, MissingData
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Decision
from wap.core.model.words import clock
from wap.features.incidents.learning import rank_causes
from wap.features.incidents.masking import masked_incident
from wap.features.monitoring.lateness import Timetable
from wap.features.monitoring.outages import FAILED, describe_failures, failures_since_publishing, unresolved
from wap.features.monitoring.upstream import Upstream
from wap.gate.arguments import require_named
from wap.gate.context import ATTEMPTS, TableContext
from wap.gate.state.dependencies import Dependencies
from wap.gate.state.sync import sync_ledger

log = logging.getLogger(__name__)

AT_RISK = "deadline_at_risk"
_TIME_TO_FOLLOW = timedelta(hours=1)  # for a job to run again, once what held it up is mended
_RECENT_RUNS = 30


def timetable(contract: Contract) -> Timetable | None:
    if (schedule := contract.schedule) is None:
        return None
    if contract.timezone and "timezone" not in schedule.model_fields_set:
        schedule = schedule.model_copy(update={"timezone": contract.timezone})
    return Timetable(schedule, contract.deadline, contract.timezone)


def watch_deadlines(ctx: TableContext, now: datetime | None = None, *, upstream_first: bool = True) -> None:
    """Opens an incident for each missed deadline and each failed call since it last looked."""
    now, ledger, times = now or datetime.now(UTC), ctx.ledger, timetable(ctx.contract)
    for _ in range(ATTEMPTS):
        watched, deadline = ledger.incidents.watched(), times.last_deadline(now) if times else None
        failures = ledger.events.after(watched.failure or 0, [FAILED])
        has_passed = deadline and (watched.deadline is None or watched.deadline < deadline)
        if not failures and not has_passed:
            return
        found = [(awaited, Diagnosis((cause,))) for awaited, cause in unresolved(ctx, failures)]
        if times and has_passed and (late := times.late(_arrival_times(ctx), watched.deadline, now)):
            if upstream_first:
                watch_upstream(ctx, now)
            found += _diagnosed(ctx, late)
        seen = replace(watched, failure=failures[-1].id) if failures else watched
        if ledger.incidents.open_awaited(found, replace(seen, deadline=deadline) if has_passed else seen):
            return
    raise ctx.too_many_races()


def watch_upstream(ctx: TableContext, now: datetime | None = None) -> None:
    """Watches the tables upstream, the farthest first, so that a fault has its incident before its effects do."""
    for table in reversed(Dependencies(ctx).upstream(ctx.name)):
        with suppress(WapError, OSError):  # reported when that table is watched
            watch_deadlines(ctx.other(table), now, upstream_first=False)


def _arrival_times(ctx: TableContext) -> dict[PartitionKey, datetime]:
    """Returns when each partition last came. A held one counts, as it has an incident of its own."""
    ledger = ctx.ledger
    with suppress(ServiceError, OSError):  # a table that cannot be reached is late all the more
        sync_ledger(ctx, ())
    arrived = ledger.incidents.last_held() | {key: seen.at for key, seen in ledger.history.shadow_results().items()}
    for key, signal in ledger.signals.current().items():
        arrived[key] = max(signal.signalled_at, arrived.get(key, signal.signalled_at))
    return arrived


def _diagnosed(ctx: TableContext, late: Collection[MissingData]) -> Iterator[tuple[MissingData, Diagnosis]]:
    upstream = Upstream(ctx)
    for awaited in late:
        lead = upstream.lead(awaited.key)
        yield (
            awaited,
            Diagnosis(rank_causes([awaited.cause, *([lead.cause] if lead else [])]), lead.root if lead else None),
        )


def warn_ahead(ctx: TableContext, now: datetime | None = None) -> None:
    """Records a warning, once for each deadline, when the next one is likely to be missed."""
    now, events, times = now or datetime.now(UTC), ctx.ledger.events, timetable(ctx.contract)
    if times is None or (warning := deadline_at_risk(ctx, now)) is None:
        return
    due = times.next_deadline(now).isoformat()
    if all(event.details["due"] != due for event in events.last([AT_RISK])):
        events.add(AT_RISK, {"due": due, "why": warning})


def deadline_at_risk(ctx: TableContext, now: datetime) -> str | None:
    """Returns why the next deadline is likely to be missed, if it is and the run's own time has come."""
    if (times := timetable(ctx.contract)) is None or (deadline := times.next_deadline(now)) - times.deadline > now:
        return None
    if not (missing := times.late(_arrival_times(ctx), None, deadline + timedelta(seconds=1))):
        return None
    due = f"{missing[0].key if missing[0].key.parts else 'New data'} is due by {clock(deadline)}"
    if (lead := Upstream(ctx).lead(missing[0].key)) and lead.root:
        return f"{due}, but {lead.cause.evidence}"
    if failures := failures_since_publishing(ctx.ledger):
        return f"{due}, but {describe_failures(failures)}"
    published = [event.at for event in ctx.ledger.events.last(["batch_published"], _RECENT_RUNS)]
    return f"{due}, and is later than any recent run was" if times.is_behind(published, now) else None


def detach_incidents(ledger: Ledger, now: datetime | None = None) -> None:
    """Lets an incident raise its own alarm once it has outlasted the one that it followed from."""
    cutoff = (now or datetime.now(UTC)) - _TIME_TO_FOLLOW
    following = [each for each in ledger.incidents.open() if each.part_of]
    roots = {id_: ledger.incidents.get(id_) for id_ in {each.part_of for each in following} if id_}
    over = {id_ for id_, root in roots.items() if root is None or (root.closed_at and root.closed_at < cutoff)}
    if ids := [each.id for each in following if each.part_of in over]:
        ledger.incidents.stand_alone(ids)


def dismiss(ledger: Ledger, ids: Collection[int], decision: Decision) -> list[Incident]:
    """Closes the incidents for data that will not come: those with these `ids` or, with none, all of them."""
    require_named(decision.by, decision.reason, "Dismissing an incident")
    table, found = ledger.table, {each.id: each for each in ledger.incidents.open()}
    for id_ in ids:
        if id_ not in found:
            raise UsageError(f"{table} has no open incident {id_}. See: wap incidents {table}")
        if batch := found[id_].batch:
            raise UsageError(f"Incident {id_} is of held rows. Give them up with: wap discard {table} {batch}")
    if not (late := [each for each in found.values() if not each.batch and (not ids or each.id in ids)]):
        raise UsageError(f"Nothing of {table} is late. See: wap incidents {table}")
    ledger.incidents.dismiss([each.id for each in late], decision.by + DISMISSED + decision.reason)
    return late


def open_incidents(ctx: TableContext) -> list[Incident]:
    """Brings the table's incidents up to date, and returns the open ones with sensitive values masked."""
    try:
        sync_ledger(ctx, ())
    except (ServiceError, OSError) as error:  # an outage has incidents too
        log.warning("%s could not be reached, so its incidents may be out of date: %s", ctx.name, error)
    watch_deadlines(ctx)
    return [masked_incident(ctx, each) for each in ctx.ledger.incidents.open()]

"""Tells a consumer whether a table's rows of one day are safe to read, and what that rests on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from enum import StrEnum
from zoneinfo import ZoneInfo

from wap.adapters.ledger.survey import Facts
from wap.core.contract.model import Contract
from wap.core.model.deferred import WorkKind
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import PartitionVersion
from wap.core.model.report import Status
from wap.core.model.timeline import period
from wap.core.model.words import clock, counted
from wap.core.profile.cadence import Cadence
from wap.features.monitoring.deadlines import timetable
from wap.gate.context import TableContext
from wap.reporting.board import State, Tile, survey, tiles_of, urgency, with_gaps
from wap.web.overdue import arrivals
from wap.web.states import OUTAGE, REPAIRED, facts_of, kind_of, shown_state, with_repairs

_DAY = timedelta(days=1)
_CHECKED = 100  # partitions whose checks are counted; each is a read of the ledger
_NAMED = 3  # checks or people in one sentence
_NO_SIGNAL = {
    State.HELD: "is held",
    State.LATE: "is late",
    State.MISSING: "has not come",
    OUTAGE: "was lost to an outage",
    "discarded": "was discarded",
    "dismissed": "will not come",
}


class Safety(StrEnum):
    SAFE = "safe"
    QUALIFIED = "safe, with a caveat"
    UNSAFE = "not safe"
    PENDING = "not due yet"
    ABSENT = "no data"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class DaySafety:
    verdict: Safety
    day: date | None = None  # None where the table's keys have no time, so that it is judged as it stands
    tiles: Sequence[Tile] = ()
    doubts: Sequence[str] = ()  # why it is not plainly safe
    basis: str = ""  # the signalled rows, where they came from and what they passed
    is_provisional: bool = False  # checks have yet to run, and leave no mark in the ledger's events if they pass


def zone_of(contract: Contract) -> str:
    times = timetable(contract)
    return (times.zone if times else contract.timezone) or "UTC"


def yesterday(contract: Contract, now: datetime) -> date:
    return now.astimezone(ZoneInfo(zone_of(contract))).date() - _DAY


def safety_of(ctx: TableContext, day: date, recent: Sequence[Tile], now: datetime) -> DaySafety:
    """Judges one day. `recent` has the table's latest tiles, with those that are overdue."""
    if not any(tile.judged for tile in recent):
        return DaySafety(Safety.ABSENT, day, doubts=["Nothing has been audited yet."])
    if not any(tile.moment for tile in recent):
        facts = facts_of(ctx)
        return _judged(ctx, None, tiles := tiles_of(facts), list(_awaited(ctx, facts, tiles, now)))
    start, zone = datetime.combine(day, time()), zone_of(ctx.contract)
    # A day wider on each side, as keys in UTC may be up to 14 hours from the table's own day.
    facts = with_repairs(ctx.ledger, survey(ctx).facts_around(ctx.name, start - _DAY, start + 2 * _DAY))
    around = tiles_of(facts)
    come = {tile.moment for tile in around if tile.judged}
    others = (tile for tile in recent if not (tile.given_up and tile.moment in come))
    known = {tile.key: tile for tile in (*others, *around) if tile.moment}
    cadence = Cadence.of(known, zone=zone)
    assert cadence is not None
    first, end = cadence.days.utc(start), cadence.days.utc(start + _DAY)

    def of_day(tiles: Sequence[Tile]) -> list[Tile]:
        return [tile for tile in tiles if (span := period(tile.key)) and span[0] < end and first < span[1]]

    # Only up to a day that has begun to come, or a stale table would list every period since.
    until = end if any(tile.judged for tile in of_day(around)) else None
    found = {tile.key: tile for tile in of_day([*with_gaps(around, zone, until), *known.values()])}
    tiles = sorted(found.values(), key=_moment)
    times = timetable(ctx.contract)
    due = times.due_until(cadence, now) if times else datetime.max
    lacking = [tile for tile in tiles if not tile.signal]
    is_ahead = all(t.state is State.MISSING and not t.given_up and _moment(t) >= due for t in lacking)
    if times and is_ahead and (lacking or (not tiles and end > due)):
        part = f"{len(tiles) - len(lacking):,} of {counted(len(tiles), 'partition')} have come. " if tiles else ""
        return DaySafety(Safety.PENDING, day, tiles, [f"{part}The next deadline is {clock(times.next_deadline(now))}."])
    if not tiles:
        newest = max((tile for tile in known.values() if tile.judged), key=_moment, default=None)
        latest = f" The latest is {newest.key}." if newest else ""
        return DaySafety(Safety.ABSENT, day, doubts=[f"It has no partition for this day.{latest}"])
    longer = (tile for tile in tiles if (span := period(tile.key)) and span[1] - span[0] > _DAY)
    # By any audit of the signalled batch, as a later one brings no more rows.
    sent = {(each.key, each.batch) for each in facts.judged if each.at < cadence.instant(end)}
    early = (tile for tile in longer if tile.signal and (tile.key, tile.signal.batch) in sent)
    return _judged(ctx, day, tiles, [f"{tile.key} was sent before this day had ended." for tile in early][:1])


def _moment(tile: Tile) -> datetime:
    return tile.moment or datetime.min


def _awaited(ctx: TableContext, facts: Facts, tiles: Sequence[Tile], now: datetime) -> Iterator[str]:
    """Yields what a table with no time in its keys is waiting for."""
    kinds, times = {kind_of(each) for each in facts.incidents if not each.key.parts}, timetable(ctx.contract)
    if OUTAGE in kinds:
        yield "A call that was to bring new rows has failed."
    elif State.LATE in kinds or (times and (arrived := arrivals(tiles)) and times.late(arrived, None, now)):
        yield "New rows are late."


def _judged(ctx: TableContext, day: date | None, tiles: Sequence[Tile], doubts: list[str]) -> DaySafety:
    tiles, signalled = sorted(tiles, key=urgency), [tile for tile in tiles if tile.signal]
    if lacking := [tile for tile in tiles if not tile.signal]:
        share = f"{len(lacking):,} of {counted(len(tiles), 'partition')} cannot be read. " if tiles[1:] else ""
        doubts = [f"{share}{_why_not(lacking[0])}", *doubts]
    if not signalled:
        return DaySafety(Safety.UNSAFE, day, tiles, doubts)
    keys = {tile.key for tile in signalled}
    past = ctx.ledger.versions.of(keys, ctx.ledger.signals.marks().table_id)
    versions = [each for own in past.values() for each in PartitionHistory.of(own).since_replacement]
    is_provisional = any(each.kind is WorkKind.CHECKS and each.key in keys for each in ctx.ledger.budgets.deferred())
    passed, warned = _checks(ctx, signalled)
    doubts = [*doubts, *_caveats(signalled, versions, warned)]
    doubts += ["Some checks were left until later, and have yet to run."] * is_provisional
    if not all(PartitionHistory.of(own).versions[-1].change.complete for own in past.values()) and day:
        doubts.append("It is not marked as complete, so more rows may come.")
    verdict = Safety.UNSAFE if lacking else Safety.QUALIFIED if doubts else Safety.SAFE
    return DaySafety(verdict, day, tiles, doubts, _basis(signalled, versions, passed), is_provisional)


def _why_not(tile: Tile) -> str:
    if tile.incident and tile.incident.is_stale:
        return f"{tile.key} must be built again, as rows that it was made from were taken back."
    subject = tile.key if tile.key.parts else "The table"
    return f"{subject} {_NO_SIGNAL.get(shown_state(tile), 'has no signal')}."


def _checks(ctx: TableContext, signalled: Sequence[Tile]) -> tuple[int | None, list[str]]:
    """Returns how many checks passed, unless there are too many partitions to tell, and the names that warned."""
    own = [tile for tile in sorted(signalled, key=urgency) if tile.judged and not tile.incident]
    stored = survey(ctx).checks([tile.judged for tile in own[:_CHECKED] if tile.judged])
    checks = [check for each in stored for check in each]
    passed = sum(check.status is Status.PASS for check in checks) if len(stored) == len(signalled) else None
    return passed, [check.check for check in checks if check.status is Status.WARN]


def _caveats(signalled: Sequence[Tile], versions: Sequence[PartitionVersion], warned: Sequence[str]) -> Iterator[str]:
    if any(map(_has_failed_since, signalled)):
        yield "Its rows failed an audit after they were published, and readers still get them."
    if any(tile.state is State.HELD and not _has_failed_since(tile) for tile in signalled):
        yield "A newer batch is held, so readers get the rows from before it."
    if any(tile.state is State.LATE and tile.key.parts for tile in signalled):
        yield "A call that was to change it has failed."
    if overrides := [f"{each.decided_by} ({each.reason})" for each in versions if each.decided_by]:
        yield f"It failed its audit, and was overridden by {_some(overrides)}."
    if any(tile.signal and tile.signal.adopted for tile in signalled):
        yield "It was adopted, and met no check."
    if REPAIRED in map(shown_state, signalled) or any(each.repairs for each in versions):
        yield "It was repaired."
    if quarantined := sum(each.quarantined for each in versions):
        yield f"{counted(quarantined, 'row')} went to quarantine."
    if warned:
        yield f"It has a warning from {_some(warned)}."


def _has_failed_since(tile: Tile) -> bool:
    """Tells whether the signalled batch itself has failed a later audit, as it can under a stricter contract."""
    is_own = tile.signal and tile.judged and tile.judged.batch == tile.signal.batch
    return bool(is_own) and tile.state in (State.HELD, State.FAILED)


def _basis(signalled: Sequence[Tile], versions: Sequence[PartitionVersion], passed: int | None) -> str:
    rows = counted(sum(tile.signal.rows for tile in signalled if tile.signal), "row")
    basis = f"{rows} in {counted(len(signalled), 'partition')}" if signalled[1:] else rows
    if batches := sorted({each.batch for each in versions}):
        source = f"{len(batches):,} batches" if batches[1:] else f"batch {batches[0]}"
        basis += f" from {source}, published {clock(max(each.at for each in versions))}"
    return f"{basis}. {counted(passed, 'check')} passed." if passed else f"{basis}."


def _some(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_NAMED]) + (f" and {len(distinct) - _NAMED:,} more" if distinct[_NAMED:] else "")

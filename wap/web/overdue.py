"""Adds tiles for the partitions that have not come, whether or not a watch has opened an incident for each."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from wap.adapters.ledger.survey import Facts
from wap.core.contract.model import Contract
from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import in_time_order, place
from wap.core.profile.cadence import Cadence
from wap.features.monitoring.deadlines import timetable
from wap.features.monitoring.lateness import Timetable
from wap.reporting.board import State, Tile, by_moment, with_gaps
from wap.web.calendar import grain_of

Arrivals = dict[PartitionKey, datetime]
_EARLIER_ROWS = {"hour": 7, "day": 2, "month": 1}  # of the calendar, before today's; the rest would bury what has come


def with_absent(facts: Facts, tiles: Sequence[Tile], contract: Contract) -> list[Tile]:
    """Adds the partitions that are late, dismissed or missing."""
    every = [*tiles, *overdue_tiles(facts, tiles, contract, datetime.now(UTC))]
    return with_gaps(every, contract.timezone)


def overdue_tiles(facts: Facts, tiles: Sequence[Tile], contract: Contract, now: datetime) -> list[Tile]:
    """Returns, in order, the late and the dismissed partitions that `tiles` lacks."""
    periods = by_moment(tiles)

    def is_lacking(key: PartitionKey) -> bool:
        moment, parts = place(key).moment, set(key.parts)
        others = (set(tile.key.parts) for tile in periods.get(moment or datetime.min, ()))
        return bool(moment) and not any(parts <= other or other <= parts for other in others)

    dismissed = (each for each in facts.given_up if not each.batch and is_lacking(each.key))
    found = {each.key: Tile(each.key, State.MISSING, given_up=each) for each in dismissed}
    # A first watch opens an incident for the last deadline alone, so dismissing that one stands for those before it.
    settled = max((tile.moment for tile in found.values() if tile.moment), default=datetime.min)
    for key in _late(times, arrivals(tiles), now) if (times := timetable(contract)) else ():
        if is_lacking(key) and (moment := place(key).moment):
            found.setdefault(key, Tile(key, State.LATE if moment > settled else State.MISSING))
    return [found[key] for key in in_time_order(found)]


def arrivals(tiles: Sequence[Tile]) -> Arrivals:
    """Returns when each partition came. As for a watch, one that is held has come and one that was given up has not."""
    return {tile.key: tile.judged.at for tile in tiles if tile.judged and tile.state is not State.UNPUBLISHED}


def leaves_some_out(tiles: Sequence[Tile], contract: Contract, now: datetime) -> bool:
    """Tells whether a table has been late for so long that `overdue_tiles` skips whole rows of the calendar."""
    spans = _spans(times, arrivals(tiles), now) if (times := timetable(contract)) else None
    return spans is not None and spans.row_end < spans.recent


class _Spans(NamedTuple):
    """Late partitions are listed from the newest that came to the end of its row, and from `recent` on."""

    cadence: Cadence
    newest: datetime
    row_end: datetime
    recent: datetime


def _spans(times: Timetable, arrived: Arrivals, now: datetime) -> _Spans | None:
    if (cadence := Cadence.of(arrived, zone=times.zone)) is None:
        return None
    today, grain = cadence.spelt(now), grain_of(cadence)
    moments = (at for key in arrived if (at := place(key).moment) and datetime(1970, 1, 1) < at <= today)
    if (newest := max(moments, default=None)) is None:
        return None

    def row_start(at: datetime, later_by: int) -> datetime:
        return cadence.days.utc(cadence.days.local(at) + grain.row_start + grain.row * later_by)

    recent = max(row_start(today, -_EARLIER_ROWS[grain.part]), newest)
    return _Spans(cadence, newest, min(row_start(newest, 1), recent), recent)


def _late(times: Timetable, arrived: Arrivals, now: datetime) -> Iterator[PartitionKey]:
    if (spans := _spans(times, arrived, now)) is None:
        return
    cadence, newest, row_end, recent = spans
    for first, end in ((newest, row_end), (recent, datetime.max)):
        if first < end:
            last = now if end == datetime.max else min(now, _deadline_of(times, cadence, end))
            late = (each.key for each in times.late(arrived, cadence.instant(first), last))
            yield from (key for key in late if (at := place(key).moment) and first <= at < end and at > newest)


def _deadline_of(times: Timetable, cadence: Cadence, moment: datetime) -> datetime:
    """Returns a time by which the partitions before `moment` are past their deadlines."""
    ready = cadence.instant(cadence.start(cadence.number(moment) + times.schedule.brings))
    return next(times.schedule.runs(ready)) + times.deadline + timedelta(seconds=1)

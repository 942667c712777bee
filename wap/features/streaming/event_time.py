"""Works out how far a table's streams have come in event time, and which partitions that leaves behind."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.stream import Progress
from wap.core.model.timeline import is_instant, place

CLOCK_SKEW = timedelta(minutes=1)  # an event that is further ahead of this machine's clock has not happened


@dataclass(frozen=True)
class EventTime:
    column: str
    lateness: timedelta  # how far behind the newest event another may come
    idle: timedelta  # by the clock; a stream that has sent nothing for so long no longer holds back the others
    zone: tzinfo = UTC  # of dates, and of times that state none


def table_watermark(own: Progress, streams: Iterable[Progress], now: datetime) -> datetime | None:
    """Returns the table's watermark, which is the earliest among its active streams, or None while one has none."""
    marks = [each.watermark for each in (own, *streams) if each is own or (each.awaited_until or now) > now]
    return None if None in marks else min(filter(None, marks))


def left_behind(keys: Collection[PartitionKey], watermark: datetime, zone: tzinfo) -> list[PartitionKey]:
    """Returns the partitions that have ended. A key tells only a start, so one ends when a later one has started."""
    starts = {key: start for key in keys if (start := _start(key, zone)) and start <= watermark}
    current = max(starts.values(), default=watermark)
    return in_order(key for key, start in starts.items() if start < current)


def _start(key: PartitionKey, zone: tzinfo) -> datetime | None:
    at = place(key)
    return at.moment and at.moment.replace(tzinfo=UTC if is_instant(key) else zone)

"""How far a table's streams have come in event time, and which partitions that leaves behind."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Self

from wap.batch.partition import PartitionKey, in_order
from wap.profile.timeline import place

MOST_DOUBTED = 100  # of a micro-batch's newest rows; more would leave the last days of a long backlog open
_DOUBTED_SHARE = 0.01  # a fault in more rows than this is one for a rule to catch
CLOCK_SKEW = timedelta(minutes=1)  # an event that is further ahead of this machine's clock has not happened


@dataclass(frozen=True)
class EventTime:
    column: str
    lateness: timedelta  # how far behind the newest event another may come
    idle: timedelta  # by the clock; a stream that has sent nothing for so long no longer holds back the others
    zone: tzinfo = UTC  # of dates, and of times that state none


@dataclass(frozen=True)
class Progress:
    """One stream's, as of its last finished micro-batch."""

    query: str
    checkpoint: str  # a digest of its location
    epoch: int
    heard_at: datetime  # when it last sent rows
    awaited_until: datetime | None = None  # None for one without event times
    watermark: datetime | None = None
    newest: datetime | None = None  # event of its last micro-batch

    def after(self, newest: Sequence[datetime], rows: int, lateness: timedelta) -> Self:
        """`newest` are the latest event times among a micro-batch's `rows`, in falling order.

        The very latest are doubted, so that a wild one moves nothing. A lone row has the last micro-batch as witness.
        """
        if not newest:
            return self
        witnesses = sorted([*newest, self.newest], reverse=True) if len(newest) == 1 and self.newest else newest
        doubted = min(max(int(rows * _DOUBTED_SHARE), 1), MOST_DOUBTED)
        marks = [self.watermark, *(at - lateness for at in witnesses[doubted : doubted + 1])]
        return replace(self, watermark=max(filter(None, marks), default=None), newest=newest[0])


def slowest(own: Progress, streams: Iterable[Progress], now: datetime) -> datetime | None:
    """The table's watermark. None while a stream has none."""
    marks = [each.watermark for each in (own, *streams) if each is own or (each.awaited_until or now) > now]
    return None if None in marks else min(filter(None, marks))


def left_behind(keys: Collection[PartitionKey], watermark: datetime, zone: tzinfo) -> list[PartitionKey]:
    """A key tells when its partition starts and not how long it is, so it has ended once a later one has started."""
    starts = {key: start for key in keys if (start := _start(key, zone)) and start <= watermark}
    current = max(starts.values(), default=watermark)
    return in_order(key for key, start in starts.items() if start < current)


def _start(key: PartitionKey, zone: tzinfo) -> datetime | None:
    at = place(key)
    is_utc = any(text and text.endswith("Z") for name, text in key.parts if name not in at.series.columns)
    return at.moment and at.moment.replace(tzinfo=UTC if is_utc else zone)

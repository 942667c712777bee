"""Reads a span of time through its signals, and finds the partitions that it lacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from wap.adapters.tables.format import Snapshot
from wap.core.errors import NotSignalled, UsageError
from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import in_time_order, place
from wap.core.profile.cadence import Cadence, stated_step
from wap.core.profile.clocks import Clock
from wap.features.reading.read import rows_of
from wap.gate.arguments import parse_time, select
from wap.gate.context import TableContext
from wap.gate.state.row_counts import unsignalled
from wap.gate.state.sync import sync_signals
from wap.gate.state.verify import verify_files
from wap.gate.write.readings import note_read

Moment = str | date | datetime
_GAPS_SHOWN = 10


@dataclass(frozen=True)
class Gap:
    at: datetime  # in UTC
    key: PartitionKey  # of one that is missing, only the columns that are not time
    reason: str  # missing, held, unsignalled or incomplete

    def to_json(self) -> dict[str, Any]:
        return {"at": self._when, "key": dict(self.key.parts), "reason": self.reason}

    def __str__(self) -> str:
        named = [self._when] * (self.reason == "missing") + [str(self.key)] * bool(self.key.parts)
        return f"{', '.join(named)} is {self.reason}"

    @property
    def _when(self) -> str:
        return self.at.date().isoformat() if self.at.time() == time() else f"{self.at.isoformat()}Z"


@dataclass(frozen=True)
class Span:
    first: Moment
    last: Moment  # a date stands for its whole day, by the table's clock
    partition: Mapping[str, object] | None = None
    every: str | None = None
    complete: bool = False


@dataclass(frozen=True)
class RangeRead:
    rows: Any  # an Arrow table or, on Spark, a DataFrame
    keys: Sequence[PartitionKey]
    gaps: Sequence[Gap]


class Gaps(NotSignalled):
    def __init__(self, table: str, gaps: Sequence[Gap]) -> None:
        more = f"; and {len(gaps) - _GAPS_SHOWN:,} more" if gaps[_GAPS_SHOWN:] else ""
        named = "; ".join(map(str, gaps[:_GAPS_SHOWN]))
        super().__init__(f"The range of {table} has gaps: {named}{more}. Wait for them, or pass allow_gaps=True.")
        self.gaps = gaps


def read_range(ctx: TableContext, span: Span, *, allow_gaps: bool) -> RangeRead:
    if not ctx.is_reachable:
        ctx.snapshot()  # raises, and says why
    table, keys, gaps = survey(ctx, span)
    if gaps and (not allow_gaps or not keys):
        raise Gaps(ctx.name, gaps)
    if table is None or not keys:
        raise NotSignalled(f"No partition of {ctx.name} falls in the range. See: wap signals {ctx.name}")
    rows = rows_of(ctx, table, keys)
    note_read(ctx, rows, table.version, keys, named=True)
    return RangeRead(rows, keys, gaps)


def survey(ctx: TableContext, span: Span) -> tuple[Snapshot | None, list[PartitionKey], list[Gap]]:
    """Returns the snapshot, the span's partitions that are safe to read, and its gaps."""
    first, last = parse_time(span.first, time()), parse_time(span.last, time.max)
    if first > last:
        raise UsageError(f"The range starts at {span.first}, after its end at {span.last}. Swap the two.")
    state, selection = sync_signals(ctx), select(ctx, span.partition)
    incidents, zone = ctx.ledger.incidents.held(), ctx.contract.timezone
    if known_so_far := Cadence.of({*state.signals, *(each.key for each in incidents)}, zone=zone):
        first, last = _bound(span.first, time(), known_so_far.days), _bound(span.last, time.max, known_so_far.days)
    named = (key for key in state.signals if selection.covers(key))
    state = verify_files(ctx, state, [k for k in named if (at := place(k).moment) and first <= at <= last])
    reasons: dict[PartitionKey, str | None] = dict.fromkeys(unsignalled(ctx, state), "unsignalled")
    reasons |= {incident.key: "held" for incident in incidents}
    reasons |= {k: "incomplete" if span.complete and not s.complete else None for k, s in state.signals.items()}
    if span.complete:  # rows that are held are still to come
        adding = {id_ for id_ in {incident.batch for incident in incidents} if ctx.ledger.batch(id_).mode.adds}
        reasons |= {incident.key: "held" for incident in incidents if incident.batch in adding}
    if not (moments := {key: at for key in reasons if (at := place(key).moment)}) and reasons:
        raise UsageError(f"The partitions of {ctx.name} tell no time, so it has no ranges. Read them by name.")
    inside = in_time_order(key for key, at in moments.items() if first <= at <= last and selection.covers(key))
    gaps = [Gap(moments[key], key, reason) for key in inside if (reason := reasons[key])]
    # A region that has stopped is a gap, but one that ended before the range is not.
    eve = max((at for at in moments.values() if at < first), default=min(moments.values(), default=None))
    near = (key for key, at in moments.items() if at == eve or first <= at <= last)
    series = {place(key).series for key in near if selection.covers(key)}
    series |= {key for key in selection.absent_from(moments) if not place(key).moment}
    known = {(place(key).series, moments[key]) for key in inside}
    cadence = Cadence.of(moments, span.every, zone) or Cadence(first, stated_step(span.every or "1d"))
    for at in cadence.between(first, last):
        gaps += [Gap(at, each, "missing") for each in series or [PartitionKey()] if (each, at) not in known]
    gaps.sort(key=lambda gap: (gap.at, gap.key.order()))
    return state.snapshot, [key for key in inside if not reasons[key]], gaps


def _bound(stated: Moment, of_a_date: time, days: Clock) -> datetime:
    """Returns one end of a range. A date is by the clock of the table's days."""
    at, next_day = parse_time(stated, time()), timedelta(days=1) if of_a_date == time.max else timedelta()
    if at == parse_time(stated, time.max) or at.date() == date.max:
        return parse_time(stated, of_a_date)
    return days.utc(at + next_day) - timedelta.resolution * bool(next_day)

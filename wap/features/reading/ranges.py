"""A span of time, read through its signals: which partitions it has, and which it lacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

from wap.adapters.tables.delta.snapshot import Snapshot
from wap.core.errors import NotSignalled, UsageError
from wap.core.model.partition import PartitionKey
from wap.core.profile.cadence import Cadence, stated_step
from wap.core.profile.timeline import in_time_order, place
from wap.gate.arguments import moment_of, select
from wap.gate.context import Workspace
from wap.gate.state.row_counts import unsignalled
from wap.gate.state.sync import catch_up
from wap.gate.state.verify import verified
from wap.gate.write.readings import note_read

Moment = str | date | datetime
_GAPS_NAMED = 10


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
    last: Moment  # a date stands for its whole day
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
        more = f"; and {len(gaps) - _GAPS_NAMED:,} more" if gaps[_GAPS_NAMED:] else ""
        named = "; ".join(map(str, gaps[:_GAPS_NAMED]))
        super().__init__(f"The range of {table} has gaps: {named}{more}. Wait for them, or pass allow_gaps=True.")
        self.gaps = gaps


def read_range(workspace: Workspace, span: Span, *, allow_gaps: bool) -> RangeRead:
    table, keys, gaps = survey(workspace, span)
    if gaps and (not allow_gaps or not keys):
        raise Gaps(workspace.table, gaps)
    if table is None or not keys:
        raise NotSignalled(f"No partition of {workspace.table} falls in the range. See: wap signals {workspace.table}")
    rows = workspace.engine.load(table.relation(keys))
    note_read(workspace, rows, table.version, keys, named=True)
    return RangeRead(rows, keys, gaps)


def survey(workspace: Workspace, span: Span) -> tuple[Snapshot | None, list[PartitionKey], list[Gap]]:
    """The snapshot, the partitions that are safe to read, and the gaps."""
    first, last = moment_of(span.first, time()), moment_of(span.last, time.max)
    if first > last:
        raise UsageError(f"The range starts at {span.first}, after its end at {span.last}. Swap the two.")
    standing, selection = catch_up(workspace), select(workspace, span.partition)
    named = (key for key in standing.signals if selection.covers(key))
    standing = verified(workspace, standing, [k for k in named if (at := place(k).moment) and first <= at <= last])
    incidents = workspace.ledger.incidents.held()
    reasons: dict[PartitionKey, str | None] = dict.fromkeys(unsignalled(workspace, standing), "unsignalled")
    reasons |= {incident.key: "held" for incident in incidents}
    reasons |= {k: "incomplete" if span.complete and not s.complete else None for k, s in standing.signals.items()}
    if span.complete:  # rows that are held are still to come
        adding = {id_ for id_ in {incident.batch for incident in incidents} if workspace.batch(id_).mode.adds}
        reasons |= {incident.key: "held" for incident in incidents if incident.batch in adding}
    if not (moments := {key: at for key in reasons if (at := place(key).moment)}) and reasons:
        raise UsageError(f"The partitions of {workspace.table} tell no time, so it has no ranges. Read them by name.")
    inside = in_time_order(key for key, at in moments.items() if first <= at <= last and selection.covers(key))
    gaps = [Gap(moments[key], key, reason) for key in inside if (reason := reasons[key])]
    # A region that has stopped is a gap, but one that ended before the range is not.
    eve = max((at for at in moments.values() if at < first), default=min(moments.values(), default=None))
    series = {
        place(k).series for k, at in moments.items() if (at == eve or first <= at <= last) and selection.covers(k)
    }
    series |= {key for key in selection.absent_from(moments) if not place(key).moment}
    known = {(place(key).series, moments[key]) for key in inside}
    cadence = Cadence.of(moments, span.every) or Cadence(first, stated_step(span.every or "1d"))
    for at in cadence.between(first, last):
        gaps += [Gap(at, each, "missing") for each in series or [PartitionKey()] if (each, at) not in known]
    return (
        standing.snapshot,
        [key for key in inside if not reasons[key]],
        sorted(gaps, key=lambda gap: (gap.at, gap.key.order())),
    )

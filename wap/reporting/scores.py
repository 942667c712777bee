"""Scores the dimensions of quality over time, from stored checks and profiles."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from itertools import islice

import numpy as np

from wap.adapters.ledger.survey import Facts
from wap.core.model.report import CheckResult, Kind, Status
from wap.core.model.timeline import place
from wap.core.profile.trace import LINE, STATS, Trace
from wap.features.monitoring.deadlines import timetable
from wap.features.reading.quality.dimensions import Dimension, dimension_of
from wap.gate.context import TableContext
from wap.reporting.board import State, Tile, survey

_UNSCORED = {Kind.ANOMALY, Kind.ADOPTION}  # unusual is not wrong, and an adoption checks nothing
_DEADLINES = 30  # each is worked out afresh from what had come by then
_ARRIVALS = 1000  # the newest partitions, which cover those deadlines for a daily job that brings hours


@dataclass(frozen=True)
class Score:
    share: float
    reason: str  # names checks and columns, and never a value
    tile: Tile | None = None


def scores(ctx: TableContext, periods: Sequence[Sequence[Tile]]) -> dict[Dimension, list[Score | None]]:
    """Returns each dimension's score in each period: the lowest share that any measure gave in any partition."""
    tiles = [(number, tile, tile.judged) for number, period in enumerate(periods) for tile in period if tile.judged]
    found: dict[Dimension, list[Score | None]] = defaultdict(lambda: [None] * len(periods))
    if not tiles:
        return {}
    reader, judged, dimension = survey(ctx), [each for *_, each in tiles], cache(dimension_of)
    stored = zip(tiles, reader.checks(judged), reader.traces(judged), strict=True)
    for (number, tile, own), checks, (trace, _) in stored:
        measures = list(_profiled(trace)) if trace else []
        # The checks of an append or a merge judge the whole partition, whose rows the profile has.
        whole = max(int(np.frombuffer(trace.lines, LINE)["rows"][0]) if trace else 0, own.rows)
        for check in checks:
            if check.kind not in _UNSCORED and check.status is not Status.SKIPPED:
                label = f"{check.check} on {check.column}" if check.column else check.check
                share = _share(check, own.rows if check.is_of_intake else whole)
                measures.append((dimension(check.kind, check.name, check.column), share, label))
        for name, share, reason in measures:
            if (lowest := found[name][number]) is None or share < lowest.share:
                found[name][number] = Score(share, reason, tile)
    return dict(found)


def _share(check: CheckResult, rows: int) -> float:
    """Returns the share of rows that passed. A check of a whole partition gives 1 or 0, and one with an error 0."""
    if check.unexpected and rows:
        return max(1 - check.unexpected / rows, 0)
    return float(check.status is Status.PASS)


def _profiled(trace: Trace) -> Iterator[tuple[Dimension, float, str]]:
    stats = np.frombuffer(trace.lines, LINE)["stats"]
    nulls, repeats = stats[1:, STATS.index("nulls")], stats[0, STATS.index("repeats")]
    if len(nulls := nulls[np.isfinite(nulls)]):
        yield Dimension.COMPLETENESS, 1 - float(nulls.mean()), "cells that are not null"
    if np.isfinite(repeats):
        yield Dimension.UNIQUENESS, 1 - float(repeats), "rows that are no copy of another"


def timeliness(ctx: TableContext, facts: Facts, tiles: Sequence[Tile], now: datetime) -> dict[datetime, Score]:
    """Returns, for each of the last deadlines, the share of what was due that had come."""
    if (times := timetable(ctx.contract)) is None:
        return {}
    keys = {tile.key for tile in tiles[-_ARRIVALS:] if tile.state is not State.UNPUBLISHED}
    audits, found = [each for each in facts.judged if each.key in keys], {}
    for run in islice(times.schedule.runs(now - times.deadline, backwards=True), _DEADLINES):
        due = run + times.deadline
        if not (arrived := {each.key: each.at for each in audits if each.at <= due}):
            break
        late = times.late(arrived, None, due + timedelta(seconds=1))
        period = late[0].period if late else None
        come = sum(period[0] <= at < period[1] for key in arrived if (at := place(key).moment)) if period else 0
        reason = f"{late[0].key if late[0].key.parts else 'new rows'} had not come" if late else "nothing was late"
        found[due] = Score(come / (come + len(late)) if late else 1, reason)
    return dict(reversed(found.items()))

"""Each metric of a series over time, with the range that an audit expects of it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from wap.core.profile.history import Past
from wap.core.profile.metrics import KINDS, Metric, Scale
from wap.core.profile.model import Profile
from wap.core.profile.readings import MetricReader
from wap.core.profile.relations import Relations
from wap.core.profile.signs import SignFinder
from wap.core.profile.sketch import ENTRY, PAIR_BITS
from wap.core.profile.trace import LINE
from wap.core.profile.vectors import Places
from wap.core.profile.walk import FIRST_GROSS, Step, walk


@dataclass(frozen=True)
class ChartPoint:
    """One partition's place on the chart of a series."""

    moment: datetime | None
    shown: Past | None  # the rows to read against the band
    normal: Past | None  # the rows that later bands rest on


class Reading(NamedTuple):
    """A metric's value and expected range, in its own unit. NaN stands for none."""

    value: float
    low: float = math.nan
    high: float = math.nan


def bands(points: Sequence[ChartPoint], like: Profile, columns: Sequence[str]) -> dict[Metric, list[Reading]]:
    """Returns a reading at each shown point, for each metric of exactly these columns of `like`."""
    like = replace(like, columns={name: like.columns[name] for name in columns})
    points = [ChartPoint(p.moment, _narrowed(p.shown, columns), _narrowed(p.normal, columns)) for p in points]
    reader = MetricReader([like], [past for point in points for past in (point.shown, point.normal) if past])
    places = np.flatnonzero([set(metric.columns) == set(columns) for metric in reader.metrics])
    rows = list(_walk(points, reader, places)) if len(places) else []
    return {reader.metrics[place]: [row[i] for row in rows] for i, place in enumerate(places)}


def _walk(points: Sequence[ChartPoint], reader: MetricReader, places: Places) -> Iterator[list[Reading]]:
    for stretch in walk(list(map(_step, points)), reader):
        positions = stretch.positions
        for position in (position for position in stretch.steps if position < FIRST_GROSS):
            seen = stretch.baseline.values[position]
            yield [Reading(KINDS[reader.metrics[at].kind].scale.back(float(seen[at]))) for at in places]
        if len(positions):
            forecast = stretch.baseline.forecast(positions.repeat(len(places)), np.tile(places, len(positions)))
            yield from (list(_BandFinder(stretch, at, forecast.of(at)).readings()) for at in positions.tolist())


def _step(point: ChartPoint) -> Step:
    shown, normal = point.shown, point.normal
    if shown and normal and normal.trace.lines == shown.trace.lines and not normal.muted:
        return Step(point.moment, normal, normal)
    return Step(point.moment, shown and replace(shown, muted=()), normal)


class _BandFinder(SignFinder):
    """Finds the ranges that signs are measured against, for chosen metrics, whether or not they have moved."""

    def readings(self) -> Iterator[Reading]:
        lowest = np.fmin.reduce(self._forecast.record, initial=math.inf)
        counts = np.isfinite(self._forecast.record).sum(axis=0)
        for i, place in enumerate(self._places):
            metric, expected = self._reader.metrics[place], float(self._forecast.expected[i])
            scale = KINDS[metric.kind].scale
            seen = scale.back(float(self._values[place]))
            if not counts[i] or math.isnan(seen) or math.isnan(expected):
                yield Reading(seen)
                continue
            unit = self._habits.unit(metric, expected)
            low, high = map(scale.back, self._range(metric, i, unit, int(counts[i])).bounds())
            is_positive = scale is Scale.VALUE and min(lowest[i], seen) >= 0 <= high
            yield Reading(seen, max(low, 0) if is_positive else low, high)


def _narrowed(past: Past | None, columns: Sequence[str]) -> Past | None:
    """Returns the partition with only these columns, so that a wide table costs no more than a narrow one."""
    if past is None:
        return None
    trace, lines = past.trace, np.frombuffer(past.trace.lines, LINE)
    kept = [0, *(number for number, name in enumerate(trace.columns, 1) if name in columns)]

    def parts(packed: bytes, lengths: Places) -> bytes:
        ends = lengths.cumsum()
        return b"".join(packed[ends[line] - lengths[line] : ends[line]] for line in kept)

    narrow = replace(
        trace,
        columns=tuple(trace.columns[line - 1] for line in kept[1:]),
        lines=b"".join(trace.lines[line * LINE.itemsize : (line + 1) * LINE.itemsize] for line in kept),
        entries=parts(trace.entries, lines["entries"].astype(np.intp) * ENTRY.itemsize),
        pairs=parts(trace.pairs, lines["has_pairs"] * (PAIR_BITS // 8)),
        relations=trace.relations if len(columns) > 1 else Relations(),
    )
    return replace(past, trace=narrow)

"""Reads partitions as the metrics that are followed over time."""

import math
from calendar import monthrange
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from wap.core.profile.columns import LARGEST
from wap.core.profile.history import Past
from wap.core.profile.metrics import KINDS, Metric, Scale, Support, Tally
from wap.core.profile.model import Form, Profile
from wap.core.profile.novelty import COMPARED, compared
from wap.core.profile.relations import RELATIONS, ROWS, UNKNOWN, is_strong
from wap.core.profile.segment_moves import segment_moves
from wap.core.profile.segments import CONTRASTS
from wap.core.profile.stack import TraceStack
from wap.core.profile.trace import STATS, Names
from wap.core.profile.vectors import Places, Vector

_KINDS_OF = {
    Form.NUMBER: (
        *("commonest", "distinct", "frozen", "absent", "unbounded", "zeros", "negatives", "whole", "magnitude"),
        *("spread", "peak", "centre", "p10", "p50", "p90", "min", "max", "ceiling", "floor", "step"),
        *("copies", "fit", "segment_size", "segment_rank"),
    ),
    Form.TEXT: (
        *("commonest", "distinct", "frozen", "absent", "unseen", "mix", "spellings", "length", "padded", "blank"),
        *("capitals", "small", "digits", "foreign", "marks", "longest", "copies", "fit"),
    ),
    Form.TIME: (
        *("commonest", "distinct", "frozen", "lag_min", "lag_p10", "lag_p50", "lag_p90", "lag_max"),
        *("outside", "span", "gap", "step", "morning", "daytime", "fit", "segment_rank"),
    ),
    Form.FLAG: ("true",),
    Form.OTHER: (),
}
_OF_ANY = ("nulls", "lone_nulls", "segment_nulls", "near_repeats")
_RANKS = ("min", "p10", "p50", "p90", "max")
_READ = (*STATS, *(f"lag_{rank}" for rank in _RANKS), "outside", *COMPARED, *CONTRASTS)
_RANK_STATS, _LAGS = [STATS.index(rank) for rank in _RANKS], slice(len(STATS), len(STATS) + len(_RANKS))
_SIZED_BY = {"rows": "rows", "nulls": "rows", "magnitude": "nonzero", "whole": "nonzero"}  # the rest, by "sampled"
_LIMITS = np.array(
    [[(way.z, way.reach, way.size) if way else [math.nan] * 3 for way in (k.fall, k.rise)] for k in KINDS.values()]
)
_FLAGS = ("can_be_tied", "is_share", "counts_values", "is_rows", "may_be_strong")
_TRAITS = np.array(
    [
        (
            0 if kind.tally or kind.scale is Scale.COUNT else kind.noise,  # of those, it follows the forecast
            kind.weight_if_fixed,
            kind.can_be_tied,
            kind.scale is Scale.SHARE,
            kind.scale is Scale.SHARE and kind.support is Support.VALUES,
            kind.tally is Tally.ROWS,
            name == "fit",
        )
        for name, kind in KINDS.items()
    ],
    [("noise", float), ("weight_if_fixed", float), *((flag, bool) for flag in _FLAGS)],
)
_AT_ONCE = 4096  # partitions whose relations are in one array
_KIND_NUMBERS = {name: number for number, name in enumerate(KINDS)}

Moments = Sequence[datetime | None]


class MetricReader:
    """Gives each metric of some profiles a position, so that each partition reads as one vector."""

    def __init__(self, judged: Iterable[Profile], earlier: Sequence[Past]) -> None:
        forms = {(name, column.form): None for profile in judged for name, column in profile.columns.items()}
        self._numbers = {name: number for number, name in enumerate(dict.fromkeys([None, *(n for n, _ in forms)]))}
        own = [Metric(kind, (name,)) for name, form in forms for kind in (*_OF_ANY, *_KINDS_OF[form])]
        single = list(dict.fromkeys([*map(Metric, ("rows", "repeats", "stale")), *own]))
        # A relation that was never strong is never judged.
        pairs = [pair for pair in _ever_strong(earlier) if all(name in self._numbers for name in pair.columns)]
        self.metrics = [*single, *pairs]
        self.places: dict[tuple[str, tuple[str, ...]], int] = {m: place for place, m in enumerate(self.metrics)}
        self.kinds = np.array([metric.kind for metric in self.metrics])
        self.lasting = ~np.isin(self.kinds, [*COMPARED, *CONTRASTS])  # the metrics that a profile gives by itself
        self.kind_numbers = np.array([_KIND_NUMBERS[metric.kind] for metric in self.metrics])
        self.traits = _TRAITS[self.kind_numbers]
        self.limits = _LIMITS[self.kind_numbers]  # by metric, fall or rise, and z, reach or size
        scales = np.array([kind.scale.value for kind in KINDS.values()])[self.kind_numbers]
        self.scales = {scale: np.flatnonzero(scales == scale.value) for scale in Scale}
        levels = (self.metrics[place].columns for place in self.scales[Scale.VALUE])
        self.spreads = np.array([self.places["spread", columns] for columns in levels], np.intp)  # of their columns
        self._cells = np.array(
            [self._numbers[m.columns[0] if m.columns else None] * len(_READ) + _READ.index(m.kind) for m in single]
        )
        numbered = [(RELATIONS.index(m.kind), *(self._numbers[name] for name in m.columns)) for m in pairs]
        self._pairs = np.array(numbered, np.intp).reshape(-1, 3).T

    def read(self, pasts: Sequence[Past], moments: Moments, first_compared: int) -> tuple[Vector, Vector]:
        """Returns each metric on its scale, or NaN, and the number of values that it comes from.

        Both have a row for each of `moments`, which are those of the last of `pasts`. From position `first_compared`
        on, `pasts` are also compared with those before them.
        """
        stack, first = TraceStack(pasts, self._numbers), len(pasts) - len(moments)
        values, sizes, sampled = _by_column(stack, first, moments)
        for found in compared(stack, first_compared):
            at = stack.partition[found.lines] - first, stack.column[found.lines], _READ.index(found.kind)
            values[at], sizes[at] = found.values, found.sizes
        if first_compared < len(pasts):
            values[first_compared - first :, :, -len(CONTRASTS) :] = segment_moves(pasts, first_compared, self._numbers)
        related = np.minimum(ROWS, np.minimum(sampled[:, self._pairs[1]], sampled[:, self._pairs[2]]))
        values = np.hstack([values.reshape(len(moments), -1)[:, self._cells], self._related(pasts[first:])])
        sizes = np.hstack([sizes.reshape(len(moments), -1)[:, self._cells], related])
        sizes, values = np.where(np.isnan(values), np.nan, sizes.clip(min=1)), values.clip(-LARGEST, LARGEST)
        for scale, places in self.scales.items():
            values[:, places] = scale.onto(values[:, places])
        return values, sizes

    def blank_muted(self, values: Vector, pasts: Sequence[Past]) -> None:
        """Sets the metrics of each partition's muted columns to NaN, so that no baseline learns them."""
        for row, past in zip(values, pasts, strict=True):
            if past.muted:
                row[[any(name in past.muted for name in m.columns or (None,)) for m in self.metrics]] = np.nan

    def _related(self, pasts: Sequence[Past]) -> Vector:
        values = np.full((len(pasts), self._pairs.shape[1]), np.nan)
        for names, (positions, percents) in _bands(pasts).items():
            within = np.full(len(self._numbers) + 1, -1)
            within[[self._numbers.get(name, -1) for name in names]] = np.arange(len(names))
            kinds, ones, others = self._pairs[0], *within[self._pairs[1:]]
            places = np.flatnonzero((ones >= 0) & (others >= 0))
            found = percents[:, kinds[places], ones[places], others[places]]
            values[positions[:, None], places] = np.where(found == UNKNOWN, np.nan, found / 100)
        return values


def _by_column(stack: TraceStack, first: int, moments: Moments) -> tuple[Vector, Vector, Vector]:
    """Returns values and sizes by partition, column and kind, and how many values of each column were sampled."""
    start = stack.partition.searchsorted(first)
    lines, partitions, columns = stack.lines[start:], stack.partition[start:] - first, stack.column[start:]
    values = np.full((len(moments), stack.shape[1], len(_READ)), np.nan)
    values[partitions, columns, : len(STATS)] = lines["stats"]
    times = np.flatnonzero(lines["is_time"])
    starts = np.array([moment.replace(tzinfo=UTC).timestamp() if moment else math.nan for moment in moments])
    lags = (lines["stats"][times][:, _RANK_STATS] - starts[partitions[times], None]) / 86_400
    values[partitions[times], columns[times], _LAGS] = lags
    values[partitions[times], columns[times], _READ.index("outside")] = _outside(lags, moments, partitions[times])
    sampled = np.zeros(values.shape[:2])
    sampled[partitions, columns] = lines["sampled"]
    sizes = np.repeat(sampled[:, :, None], len(_READ), axis=2)
    for kind, field in _SIZED_BY.items():
        sizes[partitions, columns, _READ.index(kind)] = lines[field]
    return values, sizes, sampled


def _outside(lags: Vector, moments: Moments, partitions: Places) -> Vector:
    """Tells whether times that fill a month run over its ends. A shift of hours is lost in such a month's quantiles."""
    days = np.array([monthrange(at.year, at.month)[1] if at and at.day == 1 else math.nan for at in moments])[
        partitions
    ]
    earliest, early, _, late, latest = lags.T
    return np.where(late - early > days / 3, (earliest < 0) | (latest >= days), np.nan)


def _bands(pasts: Sequence[Past]) -> dict[Names, tuple[Places, NDArray[np.int8]]]:
    """Returns, for each set of related columns, the positions of the partitions that have it, and their percents."""
    found: dict[Names, dict[int, NDArray[np.int8]]] = defaultdict(dict)
    for position, past in enumerate(pasts):
        for band in past.trace.relations.bands:
            found[band.names][position] = band.percents
    return {names: (np.array(list(each)), np.array(list(each.values()))) for names, each in found.items()}


def _ever_strong(pasts: Sequence[Past]) -> list[Metric]:
    found: dict[Metric, None] = {}
    for start in range(0, len(pasts), _AT_ONCE):
        for names, (_, percents) in _bands(pasts[start : start + _AT_ONCE]).items():
            # Less one, UNKNOWN wraps round to the top of its type, and so is never the least.
            ends = np.array([(percents - np.int8(1)).min(axis=0) + np.int8(1), percents.max(axis=0)])
            for kind, of_kind in zip(RELATIONS, ends.swapaxes(0, 1), strict=True):
                strong = np.argwhere(((of_kind != UNKNOWN) & is_strong(kind, of_kind / 100)).any(axis=0)).tolist()
                found |= {Metric(kind, (names[one], names[other])): None for one, other in strong}
    return list(found)

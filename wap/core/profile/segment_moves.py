"""Reduces all segments to one figure for each column: how far the worst has left its own recent range.

That figure has a history like any metric, so more segments do not mean more false alarms.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from wap.core.profile.history import Past
from wap.core.profile.relations import UNKNOWN
from wap.core.profile.segments import CONTRASTS
from wap.core.profile.trace import Names
from wap.core.profile.vectors import Places, Vector

_RECALLED, _FEWEST = 14, 5  # partitions that set a segment's range; two weeks show each weekday twice
# The share of those that a segment must be in, for each contrast. One that comes and goes has other kinds of rows each
# time, and so other ranks.
_REGULAR = np.array([0, 0, 0.8])[:, None]
_SLACK = 1.25  # of that range's width, on either side
_NOISE = np.array([0.5, 1, 0.2])[:, None]  # of each contrast in one row; it falls with the root of the rows
_STEPS = np.array([*CONTRASTS.values()])[:, None]


def segment_moves(pasts: Sequence[Past], first: int, numbers: Mapping[str | None, int]) -> Vector:
    """Returns the moves by partition, column and contrast, from position `first` on. NaN stands for none."""

    @cache
    def numbered(columns: Names) -> Places:
        return np.array([numbers.get(name, len(numbers)) for name in columns], np.intp)

    start = max(first - _RECALLED, 0)
    pasts, first = pasts[start:], first - start
    found = np.full((len(pasts) - first, len(CONTRASTS), len(numbers) + 1), np.nan)
    each = [past.trace.segments for past in pasts]
    counts = [len(segments.entries) for segments in each]
    if not any(counts[first:]):
        return found.swapaxes(1, 2)
    partition, ends = np.repeat(np.arange(len(pasts)), counts), np.cumsum(counts).tolist()
    entries = np.frombuffer(b"".join(segments.entries.tobytes() for segments in each), each[0].entries.dtype)
    contrasts = np.full((len(entries) + 1, *found.shape[1:]), UNKNOWN, np.int8)  # the last stands for no segment
    for segments, end, count in zip(each, ends, counts, strict=True):
        if count:
            contrasts[end - count : end, :, numbered(segments.columns)] = segments.contrasts
    own = np.arange(ends[first] - counts[first], len(entries))
    now = contrasts[own]
    for past, end, count in zip(pasts, ends, counts, strict=True):
        if past.muted:
            contrasts[end - count : end, :, [numbers.get(name, -1) for name in past.muted]] = UNKNOWN

    # In this order, a segment's earlier entries come just before its own.
    slots = entries["key"].astype(np.int64) << 24 | partition + _RECALLED
    order = slots.argsort()
    places = slots[order].searchsorted(slots[own]) - np.arange(1, _RECALLED + 1)[:, None]
    is_recalled = (places >= 0) & (slots[order].take(places, mode="clip") >= slots[own] - _RECALLED)
    before = contrasts[np.where(is_recalled, order.take(places, mode="clip"), -1)]
    # Less one, UNKNOWN wraps round to the top of its type, and so is never the least.
    low, high = (before - np.int8(1)).min(axis=0) + 1.0, before.max(axis=0).astype(float)
    moves = (np.maximum(low - now, now - high) - _SLACK * (high - low)) * _STEPS
    moves = (moves - _NOISE / np.sqrt(entries["rows"][own].astype(float))[:, None, None]).clip(min=0)
    fewest = np.maximum(_FEWEST, _REGULAR * np.minimum(partition[own], _RECALLED)[:, None, None])
    moves[(now == UNKNOWN) | ((before != UNKNOWN).sum(axis=0, dtype=np.int8) < fewest)] = np.nan
    filled = np.flatnonzero(counts[first:])
    found[filled] = np.fmax.reduceat(moves, partition[own].searchsorted(filled + first))
    return found.swapaxes(1, 2)

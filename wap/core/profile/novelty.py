"""Measures what each partition has that the ones before it had not, and what it lacks that they had."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wap.core.profile.history import MEMORY
from wap.core.profile.sketch import EVERY_HASH
from wap.core.profile.stack import NO_LINE, ROWS_LINE, TraceStack
from wap.core.profile.trace import STATS
from wap.core.profile.vectors import Flags, Places, Vector

COMPARED = ("stale", "frozen", "spellings", "unseen", "absent", "mix")
_REGULAR = 0.9  # of the remembered partitions have a value that is regular
_HEAVY = 0.05  # of the values; one this common stands for itself, and not for others that the sketch left out
_FEW_VALUES = 32  # distinct; the shares of more than this are mostly noise
_VARIED = 8  # distinct values; fewer can come out the same twice by chance
_DRAWN_ALIKE = 5  # samples; a profile has at least half of a draw's rows, so these have 97% of them
Keys = NDArray[np.int64]
_SLOT_BITS = 31  # below the hash's 32, which leaves the sign alone
_BITS_IN_BYTE = np.array([byte.bit_count() for byte in range(256)], np.uint8)


class HashIndex:
    """Finds which recent partitions had each hash of a stack's sketches. An entry is one hash of one line."""

    def __init__(self, stack: TraceStack) -> None:
        self._lengths = stack.lines["entries"].astype(np.intp)
        self._starts = self._lengths.cumsum() - self._lengths
        self.line = np.repeat(np.arange(len(self._lengths)), self._lengths)
        self.hashes, self.counts = stack.entries["hash"].astype(np.int64), stack.entries["count"]
        self._totals = stack.lines["total"]
        # Columns lie further apart than memory reaches, so a range of keys is one hash in one column over time.
        self._slots = stack.column * (stack.shape[0] + MEMORY) + stack.partition + MEMORY
        keys = self.hashes << _SLOT_BITS | np.repeat(self._slots, self._lengths)
        order = keys.argsort()
        remembered = np.repeat(stack.remembered, self._lengths)[order]
        self._indexed = order[remembered]
        self._keys = keys[self._indexed]
        self._ranks = np.empty_like(order)  # how many indexed keys lie below each entry's
        self._ranks[order] = remembered.cumsum() - remembered
        self._by_line = self.line << 32 | self.hashes

    def entries_of(self, lines: Places) -> tuple[Places, Places]:
        """Returns the lines' entries, and the position in `lines` that each belongs to."""
        return _ranges(self._starts[lines], self._lengths[lines])

    def shares(self, entries: Places) -> Vector:
        return np.asarray(self.counts[entries] / self._totals[self.line[entries]])

    def has(self, lines: Places, hashes: Keys) -> Flags:
        wanted = lines << 32 | hashes
        return np.asarray(self._by_line.take(self._by_line.searchsorted(wanted), mode="clip") == wanted)

    def count_up_to(self, lines: Places, hashes: Keys) -> Places:
        return np.asarray(self._by_line.searchsorted(lines << 32 | hashes, "right") - self._starts[lines])

    def came_before(self, entries: Places, lines: Places, times: Places | int = 1) -> Flags:
        """Tells whether each hash came so many times before its own entry, as far back as the line remembers."""
        ranks = self._ranks[entries] - times
        earliest = self._key(entries, lines) - MEMORY
        return np.asarray((ranks >= 0) & (self._keys.take(ranks, mode="clip") >= earliest))

    def earlier(self, entries: Places, lines: Places) -> tuple[Places, Places]:
        """Returns the remembered entries with the same hashes, oldest first, and which of `entries` each matches."""
        keys = self._key(entries, lines)
        first = self._keys.searchsorted(keys - MEMORY)
        ranks, owners = _ranges(first, self._keys.searchsorted(keys) - first)
        return self._indexed[ranks], owners

    def _key(self, entries: Places, lines: Places) -> Keys:
        return np.asarray(self.hashes[entries] << _SLOT_BITS | self._slots[lines])


def _ranges(starts: Places, lengths: Places) -> tuple[Places, Places]:
    """Returns the numbers of all the ranges in turn, and the range that each belongs to."""
    owners = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(owners)) + np.repeat(starts - lengths.cumsum() + lengths, lengths), owners


class MetricValues(NamedTuple):
    """One kind of metric, for the lines that have it."""

    kind: str
    lines: Places
    values: NDArray[Any]
    sizes: NDArray[Any]  # how many values each comes from


def compared(stack: TraceStack, first: int) -> Iterator[MetricValues]:
    """Yields the metrics that compare a partition with earlier ones, for the partitions from `first` on."""
    fields, wanted = stack.lines, stack.comparable & (stack.partition >= first)
    wanted &= ~_drawn_anew(stack, wanted)
    yield _frozen(stack, wanted)
    yield _spellings(stack, wanted)
    sketched = fields["entries"] > 0
    lines, before = _with_memory(stack, wanted & sketched, sketched)
    if len(lines):
        index, of_rows, text = HashIndex(stack), stack.column[lines] == ROWS_LINE, fields["is_text"][lines]
        few = text & (fields["whole_to"][lines] == EVERY_HASH) & (fields["entries"][lines] <= _FEW_VALUES)
        for read, chosen in ((_stale, of_rows), (_unseen, text), (_mix, few), (_absent, ~of_rows)):
            if chosen.any():
                yield read(stack, index, lines[chosen], before[chosen])


def _drawn_anew(stack: TraceStack, wanted: Flags) -> Flags:
    """Marks the lines of many values whose samples have only just come to be drawn by their text.

    Those have other rows than earlier samples even of the same data, so their values would look new.
    """
    by_text = stack.lines["by_text"]
    anew = wanted & by_text & (stack.lines["whole_to"] != EVERY_HASH)
    if len(lines := np.flatnonzero(anew)):
        alike, others = (_how_many(stack.before(lines, among)) for among in (by_text, ~by_text))
        anew[lines] = (others > 0) & (alike < np.where(stack.column[lines] == ROWS_LINE, 1, _DRAWN_ALIKE))
    return np.asarray(anew)


def _with_memory(stack: TraceStack, wanted: Flags, among: Flags) -> tuple[Places, Places]:
    """Returns the wanted lines that remember any of `among`, and the lines that each remembers."""
    lines = np.flatnonzero(wanted)
    before = stack.before(lines, among)
    known = before.max(axis=1) != NO_LINE
    return lines[known], before[known]


def _frozen(stack: TraceStack, wanted: Flags) -> MetricValues:
    digests, distinct = stack.lines["digest"], stack.lines["stats"][:, STATS.index("distinct")]
    lines, before = _with_memory(stack, wanted & (distinct >= _VARIED), stack.comparable)
    return MetricValues("frozen", lines, digests[lines] == digests[before.max(axis=1)], distinct[lines])


def _spellings(stack: TraceStack, wanted: Flags) -> MetricValues:
    spelt = stack.lines["has_pairs"]
    lines, before = _with_memory(stack, wanted & spelt, spelt)
    places = spelt.cumsum() - 1
    before = np.where(before == NO_LINE, before.max(axis=1, keepdims=True), before)
    new = stack.pairs[places[lines]] & ~np.bitwise_or.reduce(stack.pairs[places[before.T]], axis=0)
    return MetricValues(
        "spellings", lines, _BITS_IN_BYTE[new.view(np.uint8)].sum(axis=1), stack.lines["sampled"][lines]
    )


def _stale(stack: TraceStack, index: HashIndex, lines: Places, before: Places) -> MetricValues:
    """Measures the largest share of a partition's rows that one recent partition has too."""
    whole_to, lengths = stack.lines["whole_to"], stack.lines["entries"][lines]
    own, owners = index.entries_of(lines)
    seen = index.came_before(own, lines[owners]) & (index.hashes[own] <= whole_to[lines][owners])
    theirs, which = index.earlier(own[seen], lines[owners[seen]])
    others, owners = index.line[theirs], owners[seen][which]
    fair, memory = index.hashes[theirs] <= whole_to[others], before.shape[1]
    places = owners * memory + stack.partition[others] - stack.partition[lines][owners] + memory
    shared = np.bincount(places[fair], minlength=before.size).reshape(before.shape)
    limits = np.minimum(whole_to[lines, None], whole_to[before]).astype(np.int64)
    comparable = np.maximum(index.count_up_to(lines[:, None], limits), np.minimum(_VARIED, lengths)[:, None])
    return MetricValues("stale", lines, (shared / comparable).max(axis=1), lengths)


def _unseen(stack: TraceStack, index: HashIndex, lines: Places, before: Places) -> MetricValues:
    """Measures the share of a column's values that are new."""
    whole_to = stack.lines["whole_to"].astype(np.int64)
    theirs = np.sort(np.where(before == NO_LINE, EVERY_HASH, whole_to[before]))
    limits = np.minimum(whole_to[lines], theirs[np.arange(len(lines)), _how_many(before) // 2])
    own, owners = index.entries_of(lines)
    counts, fair = index.counts[own], index.hashes[own] <= limits[owners]
    heavy = counts >= np.maximum(3, _HEAVY * stack.lines["total"][lines])[owners]
    weights = counts * np.where(heavy, 1, fair * (2**32 / (limits + 1))[owners])
    new = ~index.came_before(own, lines[owners])
    of_new, of_all = _sums(weights[new], owners[new], len(lines)), _sums(weights, owners, len(lines))
    sizes, weighed = np.bincount(owners, counts * (heavy | fair), len(lines)), of_all > 0
    return MetricValues("unseen", lines[weighed], of_new[weighed] / of_all[weighed], sizes[weighed])


def _mix(stack: TraceStack, index: HashIndex, lines: Places, before: Places) -> MetricValues:
    """Measures the share of a column's rows that has moved between its known values."""
    own, owners = index.entries_of(lines)
    others = _how_many(before)[owners]
    usual, times = _usual_shares(index, own, lines[owners], others)
    gains = (index.shares(own) - usual * others / times.clip(min=1)).clip(min=0)
    moved = _sums(gains[times > 0], owners[times > 0], len(lines))
    return MetricValues("mix", lines, moved, stack.lines["total"][lines])


def _absent(stack: TraceStack, index: HashIndex, lines: Places, before: Places) -> MetricValues:
    """Measures the usual share of the regular values that the partition before had, and this one lacks."""
    others = _how_many(before)
    last, owners = index.entries_of(before.max(axis=1))
    regular = index.came_before(last, lines[owners], np.ceil(_REGULAR * others).astype(np.intp)[owners] - 1)
    last, owners = last[regular], owners[regular]
    gone = ~index.has(lines[owners], index.hashes[last])
    last, owners = last[gone], owners[gone]
    usual, _ = _usual_shares(index, last, lines[owners], others[owners])
    missed = (index.hashes[last] <= stack.lines["whole_to"][lines[owners]]) | (usual > _HEAVY)
    return MetricValues("absent", lines, _sums(usual[missed], owners[missed], len(lines)), stack.lines["total"][lines])


def _usual_shares(index: HashIndex, entries: Places, lines: Places, others: Places) -> tuple[Vector, Places]:
    """Returns each hash's mean share in the `others` partitions that its line remembers, and how many had it."""
    theirs, which = index.earlier(entries, lines)
    usual = np.bincount(which, index.shares(theirs) / others[which], len(entries))
    return usual.astype(np.float64), np.bincount(which, minlength=len(entries))


def _how_many(before: Places) -> Places:
    return np.asarray((before != NO_LINE).sum(axis=1))


def _sums(values: Vector, owners: Places, count: int) -> Vector:
    """Sums the values by owner, given in order. Each sum starts with a zero, as reduceat has no empty ranges."""
    led = np.zeros(len(values) + count)
    led[np.arange(len(values)) + owners + 1] = values
    return np.add.reduceat(led, owners.searchsorted(np.arange(count)) + np.arange(count))

"""Finds which of the partitions just before it had each of a partition's hashes."""

import numpy as np
from numpy.typing import NDArray

from wap.core.profile.history import MEMORY
from wap.core.profile.stack import Stack
from wap.core.profile.vectors import Flags, Places, Vector

Keys = NDArray[np.int64]
_SLOT_BITS = 31  # below the hash's 32, which leaves the sign alone


class Recall:
    """An index of a stack's sketches. An entry is one hash of one line."""

    def __init__(self, stack: Stack) -> None:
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
        """With the position in `lines` that each belongs to."""
        return _ranges(self._starts[lines], self._lengths[lines])

    def shares(self, entries: Places) -> Vector:
        return np.asarray(self.counts[entries] / self._totals[self.line[entries]])

    def has(self, lines: Places, hashes: Keys) -> Flags:
        wanted = lines << 32 | hashes
        return np.asarray(self._by_line.take(self._by_line.searchsorted(wanted), mode="clip") == wanted)

    def count_up_to(self, lines: Places, hashes: Keys) -> Places:
        return np.asarray(self._by_line.searchsorted(lines << 32 | hashes, "right") - self._starts[lines])

    def came_before(self, entries: Places, lines: Places, times: Places | int = 1) -> Flags:
        """Whether each hash came so many times before its own entry, as far back as the line remembers."""
        ranks = self._ranks[entries] - times
        earliest = self._key(entries, lines) - MEMORY
        return np.asarray((ranks >= 0) & (self._keys.take(ranks, mode="clip") >= earliest))

    def earlier(self, entries: Places, lines: Places) -> tuple[Places, Places]:
        """The entries with each one's hash that the line remembers, oldest first, and the position of that one."""
        keys = self._key(entries, lines)
        first = self._keys.searchsorted(keys - MEMORY)
        ranks, owners = _ranges(first, self._keys.searchsorted(keys) - first)
        return self._indexed[ranks], owners

    def _key(self, entries: Places, lines: Places) -> Keys:
        return np.asarray(self.hashes[entries] << _SLOT_BITS | self._slots[lines])


def _ranges(starts: Places, lengths: Places) -> tuple[Places, Places]:
    """The numbers of all the ranges in turn, and which range each is of."""
    owners = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(owners)) + np.repeat(starts - lengths.cumsum() + lengths, lengths), owners

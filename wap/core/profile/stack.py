"""Consecutive partitions' traces side by side, so that one operation reads them all."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from wap.core.profile.history import MEMORY, Past
from wap.core.profile.sketch import ENTRY, PAIR_BITS
from wap.core.profile.trace import LINE, Names
from wap.core.profile.vectors import Flags, Places

ROWS_LINE = 0  # the number that stands for the rows, among those of the columns
NO_LINE = -1


class TraceStack:
    """Traces as arrays with an item for each line. A line is one column of one partition, or its rows."""

    def __init__(self, pasts: Sequence[Past], numbers: Mapping[str | None, int]) -> None:
        """Stacks the traces. `numbers` has the columns that are followed, and all others share the next number."""

        @cache
        def numbered(columns: Names) -> Places:
            return np.array([numbers.get(name, len(numbers)) for name in (None, *columns)])

        traces = [past.trace for past in pasts]
        self.shape = len(pasts), len(numbers) + 1
        self.lines = np.frombuffer(b"".join(trace.lines for trace in traces), LINE)
        self.entries = np.frombuffer(b"".join(trace.entries for trace in traces), ENTRY)
        self.pairs = np.frombuffer(b"".join(trace.pairs for trace in traces), np.uint64).reshape(-1, PAIR_BITS // 64)
        self.partition = np.repeat(np.arange(len(traces)), [len(trace.columns) + 1 for trace in traces])
        self.column = np.concatenate([numbered(trace.columns) for trace in traces])
        muted = np.zeros(self.shape, bool)
        for position, past in enumerate(pasts):
            for name in past.muted:
                muted[position, numbers.get(name, -1)] = name is not None
        self.comparable = (self.column == ROWS_LINE) | ((self.lines["digest"] != 0) & (self.column < len(numbers)))
        self.remembered = self.comparable & ~muted[self.partition, self.column]

    def before(self, lines: Places, among: Flags) -> Places:
        """Returns each line's column in the partitions that it remembers, oldest first. NO_LINE fills the gaps."""
        grid, known = np.full((self.shape[1], MEMORY + self.shape[0]), NO_LINE), np.flatnonzero(among & self.remembered)
        grid[self.column[known], MEMORY + self.partition[known]] = known
        windows = np.lib.stride_tricks.sliding_window_view(grid, MEMORY, axis=1)
        return np.asarray(windows[self.column[lines], self.partition[lines]])

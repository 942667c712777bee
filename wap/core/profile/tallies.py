"""Counts the distinct values of many lines at once. A line is one column of one partition's sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wap.core.profile.vectors import Flags, Places, Vector


@dataclass(frozen=True)
class Tallies:
    """Each line's distinct values in ascending order, one line after another."""

    lines: int
    line: Places
    values: NDArray[Any]
    counts: Places
    starts: Places  # where each first stands in its sorted line

    @classmethod
    def of(cls, ordered: NDArray[Any], known: Flags | None = None) -> Self:
        """Tallies the `known` values of an array whose rows are each sorted."""
        edges = np.ones(ordered.size + 1, bool)  # of the stretches of equal values
        opens = edges[:-1].reshape(ordered.shape)
        np.not_equal(ordered[:, 1:], ordered[:, :-1], out=opens[:, 1:])
        places = np.flatnonzero(edges)
        places, counts = places[:-1], places[1:] - places[:-1]
        if known is not None and not (kept := known.ravel()[places]).all():
            places, counts = places[kept], counts[kept]
        line = places // max(ordered.shape[1], 1)
        return cls(len(ordered), line, ordered.ravel()[places], counts, places - line * ordered.shape[1])

    def where(self, kept: Flags) -> "Tallies":
        return Tallies(self.lines, self.line[kept], self.values[kept], self.counts[kept], self.starts[kept])

    @cached_property
    def edges(self) -> Places:
        """Where each line's values begin, and where the last one's end."""
        return self.line.searchsorted(np.arange(self.lines + 1))

    @cached_property
    def distinct(self) -> Places:
        return self.edges[1:] - self.edges[:-1]

    @cached_property
    def ranks(self) -> Places:
        """Each value's place among those of its line."""
        return np.asarray(np.arange(len(self.line)) - self.each(self.edges[:-1]))

    @cached_property
    def rows(self) -> Vector:
        return self.reduced(np.add, self.counts)

    def each(self, by_line: NDArray[Any]) -> NDArray[Any]:
        """Repeats a line's figure for each of its values."""
        return by_line.repeat(self.distinct)

    def reduced(self, how: np.ufunc, figures: NDArray[Any]) -> Vector:
        """Reduces a figure of each value to one for each line. A line with no values gets NaN."""
        found, filled = np.full(self.lines, np.nan), self.distinct > 0
        found[filled] = how.reduceat(figures, self.edges[:-1][filled])
        return found

    def mean(self, figures: NDArray[Any]) -> Vector:
        """Returns the mean of a figure of each value, over the rows of each line."""
        return self.reduced(np.add, figures * self.counts) / self.rows

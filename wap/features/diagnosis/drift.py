"""Measures how far a column lies from that of its neighbours, in units of how far they lie from each other."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wap.core.profile.columns import Numbers
from wap.core.profile.model import Form
from wap.features.diagnosis.sample import Values

IN_LINE = 3  # usual distances; real partitions seldom lie further out
_MIXED = 12  # values whose shares make up a mix
_Shares = Callable[[Values], Mapping[str | float, float]]


@dataclass(frozen=True)
class Scale:
    """Measures distances to the nearest of some points, so that a recent change of level does not mislead."""

    points: Numbers

    @cached_property
    def usual(self) -> float:
        if len(self.points) < 2:
            return 0
        apart = np.abs(self.points[:, None] - self.points).mean(axis=2)
        return float(np.quantile(np.sort(apart)[:, 1], 0.75))

    def distance(self, point: Numbers | float, noise: float) -> float:
        return float(np.abs(self.points - point).mean(axis=1).min()) / (self.usual + noise) if len(self.points) else 0


@dataclass(frozen=True)
class Vocabulary:
    neighbours: Sequence[Values]
    shares: _Shares

    @cached_property
    def known(self) -> Counter[str | float]:
        """The number of neighbours that have each value."""
        return Counter(value for each in self.neighbours for value in self.shares(each))

    @cached_property
    def usual(self) -> list[float]:
        """The share of each neighbour's values that no other neighbour has, in ascending order."""
        return sorted(sum(s for v, s in self.shares(each).items() if self.known[v] == 1) for each in self.neighbours)

    def new(self, values: Values) -> float:
        return sum(share for value, share in self.shares(values).items() if value not in self.known)

    def distance(self, values: Values) -> float:
        # One neighbour has all of its values alone, which tells nothing; then only its rare ones count.
        usual = self.usual if len(self.neighbours) > 1 else [_rare(self.neighbours[0], self.shares)]
        middle, top = usual[(len(usual) - 1) // 2], usual[max(len(usual) - 2, 0)]
        return max(self.new(values) - middle, 0) / (top - middle + 0.02 + 1 / max(values.present, 1))


def _rare(values: Values, shares: _Shares) -> float:
    return sum(share for share in shares(values).values() if share * values.present < 1.5)


class DriftScorer:
    def __init__(self, neighbours: Sequence[Values]) -> None:
        self.neighbours = neighbours
        self.filled = [each for each in neighbours if each.present]
        self.values = Vocabulary(self.filled, lambda each: each.shares)
        self.shapes = Vocabulary(self.filled, lambda each: each.shapes)
        self._measured: dict[Values, dict[str, float]] = {}
        self._nulls = _scale([_angle(each.nulls) for each in neighbours])

    def distances(self, values: Values) -> dict[str, float]:
        if values not in self._measured:
            self._measured[values] = self._distances(values)
        return self._measured[values]

    def _distances(self, values: Values) -> dict[str, float]:
        found = {"nulls": self._nulls.distance(_angle(values.nulls), 0.04 + _noise(len(values.drawn.hashes)))}
        if not values.present or not self.filled:
            return found
        found["new"] = self.values.distance(values)
        if values.form is Form.TEXT:
            length = self._lengths.distance(math.log1p(values.length), 0.03 + _noise(values.present) / 4)
            return found | {"shape": self.shapes.distance(values), "length": length}
        zeros = self._zeros.distance(_angle(_zeros(values)), 0.04 + _noise(values.present))
        return found | {"level": self.level(values.quantiles), "zeros": zeros}

    def distance(self, values: Values) -> float:
        return max(self.distances(values).values())

    def strangeness(self, values: Values) -> float:
        """Sums the distances into a score that adds up like a logarithm of odds."""
        return sum(map(math.log1p, self.distances(values).values()))

    def mix(self, values: Values) -> float:
        """Returns how far the shares of the commonest known values are from the usual ones."""
        known = [value for value, _ in self.values.known.most_common(_MIXED)]
        own, *usual = (
            np.array([_angle(min(each.shares.get(v, 0), 1)) for v in known]) for each in (values, *self.filled)
        )
        return Scale(np.array(usual)).distance(own, _noise(values.present) / 2)

    def level(self, quantiles: Numbers) -> float:
        return self.levels.distance(np.arcsinh(quantiles / self.size), self._level_noise) if len(quantiles) else 0

    @cached_property
    def size(self) -> float:
        sizes = [np.median(np.abs(each.quantiles)) for each in self.filled if len(each.quantiles)]
        return float(np.median(sizes)) if sizes else 1

    @cached_property
    def centre(self) -> float:
        return float(np.median([each.median for each in self.filled if len(each.numbers)] or [0]))

    @cached_property
    def spread(self) -> float:
        return float(np.median([each.spread for each in self.filled] or [0])) or self.size / 10

    @cached_property
    def levels(self) -> Scale:
        """The neighbours' quantiles, on a scale that is linear around zero and logarithmic far from it."""
        return Scale(np.array([np.arcsinh(each.quantiles / self.size) for each in self.filled if len(each.quantiles)]))

    @cached_property
    def _level_noise(self) -> float:
        rows = np.median([len(each.nonzero) for each in self.filled if len(each.nonzero)] or [1])
        spread = np.median(self.levels.points.std(axis=1)) if len(self.levels.points) else 0
        return float(0.001 + spread * (0.02 + 0.5 / math.sqrt(rows)))

    @cached_property
    def _zeros(self) -> Scale:
        return _scale([_angle(_zeros(each)) for each in self.filled])

    @cached_property
    def _lengths(self) -> Scale:
        return _scale([math.log1p(each.length) for each in self.filled])


def _scale(numbers: Sequence[float]) -> Scale:
    return Scale(np.array(numbers, float)[:, None])


def _zeros(values: Values) -> float:
    return 1 - len(values.nonzero) / max(len(values.numbers), 1)


def _angle(share: float) -> float:
    return math.asin(math.sqrt(share))


def _noise(rows: int) -> float:
    """Returns the standard error of a share's angle."""
    return 0.5 / math.sqrt(max(rows, 1))

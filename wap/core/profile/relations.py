"""Measures how columns relate to each other. Real change keeps these relations, and a broken column does not."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wap.core.profile.sketch import Hashes, packed, unpacked

Matrix = NDArray[np.float64]
RELATIONS = ("correlation", "order", "dependence")
BAND = 24  # columns related to each other; all pairs of a wide table would cost the square of its width
ROWS = 512  # enough to tell a relation to a few points
FIT_ROWS = 256  # enough to tell a fit to a twentieth
_FEWEST_ROWS, _FEWEST_FOR_FIT = 8, 16
UNKNOWN = -128


@dataclass(frozen=True)
class Band:
    names: tuple[str, ...]
    percents: NDArray[np.int8]  # by relation, column and other column


@dataclass(frozen=True)
class Relations:
    bands: tuple[Band, ...] = ()

    def __iter__(self) -> Iterator[tuple[str, str, str, float]]:
        """Yields each known relation's kind, its two columns and its value."""
        for band in self.bands:
            known = band.percents != UNKNOWN
            places, percents = np.argwhere(known).tolist(), band.percents[known].tolist()
            for (kind, first, second), percent in zip(places, percents, strict=True):
                yield RELATIONS[kind], band.names[first], band.names[second], percent / 100

    def between(self, kind: str, *pair: str) -> float:
        """Returns one relation of two columns, or NaN."""
        for band in (band for band in self.bands if set(pair) <= set(band.names)):
            percent = band.percents[(RELATIONS.index(kind), *map(band.names.index, pair))]
            return np.nan if percent == UNKNOWN else percent / 100
        return np.nan

    def where(self, test: Callable[[str, Matrix], NDArray[np.bool_]]) -> Iterator[tuple[str, str, str]]:
        for band in self.bands:
            for kind, percents in zip(RELATIONS, band.percents, strict=True):
                found = np.argwhere((percents != UNKNOWN) & test(kind, percents / 100)).tolist()
                yield from ((kind, band.names[first], band.names[second]) for first, second in found)

    def to_json(self) -> list[Any]:
        return [[list(band.names), packed(band.percents.tobytes())] for band in self.bands]

    @classmethod
    def from_json(cls, bands: Sequence[Any]) -> Self:
        flat = ((tuple(names), np.frombuffer(unpacked(text), np.int8)) for names, text in bands)
        return cls(tuple(Band(names, percents.reshape(-1, len(names), len(names))) for names, percents in flat))


def is_strong(relation: str, values: Matrix) -> NDArray[np.bool_]:
    """Tells whether a relation says enough about the rows for its loss to be a sign."""
    if relation == "dependence":
        return values >= 0.865
    return np.abs(2 * values - 1) >= 0.55 if relation == "order" else np.abs(values) >= 0.495


def relate(names: Sequence[str], numbers: Matrix, ranks: Matrix, hashes: Hashes) -> Band:
    """Measures the relations of each pair of columns. Each array has a row a column, with NaN or 0 for no value."""
    with np.errstate(divide="ignore", invalid="ignore"):
        found = np.array([_correlations(ranks), _orders(numbers), _dependences(hashes)])
    return Band(tuple(names), np.where(np.isfinite(found), (found * 100).round(), UNKNOWN).astype(np.int8))


def best_fits(band: Band, ranks: Matrix, hashes: Hashes) -> Matrix:
    """Returns how well the best of the other columns predicts each column of a band."""
    correlations = np.where(band.percents[0] == UNKNOWN, 0, band.percents[0] / 100) ** 2
    straight = np.maximum(correlations, correlations.T).max(axis=0)  # which is less noisy, where it applies
    return np.asarray(np.maximum(np.fmax.reduce(fits(ranks, hashes)), straight))


def fits(ranks: Matrix, hashes: Hashes) -> Matrix:
    """Returns how well each column predicts each other, from about 0 to 1, in whatever way.

    This is Chatterjee's coefficient: in the order of the first column, how much nearer the second is from row to row
    than at random. Labels are either equal or not. A column has only NaN ranks if it has labels.
    """
    ranks, hashes = ranks[:, :FIT_ROWS], hashes[:, :FIT_ROWS]
    furthest = 2 * ROWS
    labels = np.where(hashes == 0, np.nan, (hashes >> np.uint64(50)) * float(furthest))
    scores = np.where(np.isnan(ranks).all(axis=1, keepdims=True), labels, ranks).astype(np.float32)
    at_random = (np.arange(scores.shape[1]) + np.arange(1, 5)[:, None] * (scores.shape[1] // 9 + 1)) % scores.shape[1]
    order = scores.argsort(kind="stable")
    ordered = scores.take(order, axis=1)
    steps = (np.diff(ordered), scores.take(at_random, axis=1) - scores[:, None])
    (near, pairs), (far, chances) = (_distances(each, furthest) for each in steps)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = 1 - near / pairs / (far.sum(axis=1) / chances.sum(axis=1))[:, None]
    found[(pairs < _FEWEST_FOR_FIT) | ~np.isfinite(found)] = np.nan
    np.fill_diagonal(found, np.nan)
    return np.asarray(found.T)


def _distances(steps: NDArray[np.float32], furthest: int) -> tuple[Matrix, Matrix]:
    """Returns the sum and the number of the known steps along the last axis. They are whole, so the sum is exact."""
    np.minimum(np.abs(steps, out=steps), furthest, out=steps)
    known = steps.shape[-1] - np.isnan(steps).sum(axis=-1, dtype=np.int16)
    return np.fmax(steps, 0, out=steps).sum(axis=-1).astype(np.float64), known.astype(np.float64)


def _correlations(ranks: Matrix) -> Matrix:
    """Returns Spearman's correlations. The ranks are whole numbers, so the sums are exact on every machine."""
    present = np.isfinite(ranks).astype(np.float64)
    ranks = np.where(present > 0, ranks, 0)
    rows, sums = present @ present.T, ranks @ present.T
    spread = (ranks * ranks) @ present.T - sums * sums / rows
    found = (ranks @ ranks.T - sums * sums.T / rows) / np.sqrt(spread * spread.T)
    return np.where(np.triu((rows >= _FEWEST_ROWS) & (spread * spread.T > 1), 1), found.clip(-1, 1), np.nan)


def _orders(numbers: Matrix) -> Matrix:
    """Returns the share of unequal pairs in which the first is smaller. Ranges that lie apart say nothing: NaN."""
    below = np.count_nonzero(numbers[:, None] < numbers, axis=2)
    ordered, last = np.sort(numbers), np.maximum(np.isfinite(numbers).sum(axis=1) - 1, 0)
    low, middle, high = (ordered[np.arange(len(numbers)), (last * share).astype(int)] for share in (0.05, 0.5, 0.95))
    amid = (low[:, None] < middle) & (middle < high[:, None])
    return np.where(np.triu(amid & amid.T & (below + below.T >= _FEWEST_ROWS), 1), below / (below + below.T), np.nan)


def _dependences(hashes: Hashes) -> Matrix:
    """Returns, of the rows that agree on the first column, the share that agree on the second."""
    found = np.full((len(hashes), len(hashes)), np.nan)
    by_row = np.ascontiguousarray(hashes.T)
    for position, (column, order) in enumerate(zip(hashes, hashes.argsort(kind="stable"), strict=True)):
        ordered = column[order]
        same = (ordered[1:] == ordered[:-1]) & (ordered[1:] != 0)
        if np.count_nonzero(same) >= _FEWEST_ROWS:
            one, next_ = by_row[order[:-1][same]], by_row[order[1:][same]]
            both = (one != 0) & (next_ != 0)
            pairs = both.sum(axis=0)
            found[position] = np.where(pairs >= _FEWEST_ROWS, (both & (one == next_)).sum(axis=0) / pairs, np.nan)
    np.fill_diagonal(found, np.nan)
    return found

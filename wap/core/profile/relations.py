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
_FEWEST_ROWS = 8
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

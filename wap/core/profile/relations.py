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
_PLACE_BITS = np.uint64(ROWS.bit_length())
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
    return Band(tuple(names), relate_each(numbers[None], ranks[None], hashes[None])[0])


def relate_each(numbers: Matrix, ranks: Matrix, hashes: Hashes) -> NDArray[np.int8]:
    """Returns a band's percents for each of several samples. The arrays are by sample, column and row."""
    with np.errstate(divide="ignore", invalid="ignore"):
        found = np.stack([_correlations(ranks), _orders(numbers), _dependences(hashes)], axis=1)
    return np.where(np.isfinite(found), (found * 100).round(), UNKNOWN).astype(np.int8)


def best_fits(percents: NDArray[np.int8], fitted: Matrix, among: NDArray[np.bool_]) -> Matrix:
    """Returns how well the best of the other columns `among` predicts each column, for each sample."""
    correlations = np.where(percents[:, 0] == UNKNOWN, 0, percents[:, 0] / 100) ** 2
    straight = np.maximum(correlations, _flipped(correlations))  # which is less noisy, where it applies
    best = np.fmax.reduce(np.where(among[..., None], fitted, np.nan), axis=1)
    return np.where(among, np.maximum(best, (straight * among[..., None]).max(axis=1)), np.nan)


def fits(ranks: Matrix, hashes: Hashes) -> Matrix:
    """Returns `fit_each` for one sample."""
    return np.asarray(fit_each(ranks[None], hashes[None], np.array([ranks.shape[1]]))[0])


def fit_each(ranks: Matrix, hashes: Hashes, sizes: NDArray[np.intp]) -> Matrix:
    """Returns how well each column predicts each other, from about 0 to 1, for samples of these sizes.

    This is Chatterjee's coefficient: in the order of the first column, how much nearer the second is from row to row
    than at random. Labels are either equal or not. A column has only NaN ranks if it has labels.
    """
    ranks, hashes, sizes = ranks[..., :FIT_ROWS], hashes[..., :FIT_ROWS], sizes.clip(max=FIT_ROWS)[:, None, None]
    furthest = 2 * ROWS
    labels = np.where(hashes == 0, np.nan, (hashes >> np.uint64(50)) * float(furthest))
    scores = np.where(np.isnan(ranks).all(axis=-1, keepdims=True), labels, ranks).astype(np.float32)
    at_random = (np.arange(scores.shape[-1]) + np.arange(1, 5)[:, None] * (sizes // 9 + 1)) % sizes
    _, order = _sorted(np.fmin(scores, 2**24).astype(np.uint64) << _PLACE_BITS)
    steps = (np.diff(_in_orders(scores, order)), _in_orders(scores, at_random) - scores[:, :, None])
    (near, pairs), (far, chances) = (_distances(each, furthest) for each in steps)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = 1 - near / pairs / (far.sum(axis=-1) / chances.sum(axis=-1))[..., None]
    found[(pairs < _FEWEST_FOR_FIT) | ~np.isfinite(found) | np.eye(found.shape[1], dtype=bool)] = np.nan
    return _flipped(found)


def _sorted(keys: Hashes) -> tuple[Hashes, NDArray[np.intp]]:
    """Sorts along the last axis by all but the lowest bits, which carry each key's place. It beats a stable argsort."""
    ordered = np.sort(keys >> _PLACE_BITS << _PLACE_BITS | np.arange(keys.shape[-1], dtype=np.uint64))
    places = ordered & np.uint64(2 ** int(_PLACE_BITS) - 1)
    return ordered >> _PLACE_BITS, places.astype(np.intp)


def _in_orders(values: NDArray[Any], orders: NDArray[np.intp]) -> NDArray[Any]:
    """Returns each column in each order of its own sample, by sample, column, order and row."""
    found = np.empty((*values.shape[:2], *orders.shape[1:]), values.dtype)
    for own, order, out in zip(values, orders, found, strict=True):
        own.take(order, axis=1, out=out, mode="clip")
    return found


def _flipped(pairs: NDArray[Any]) -> NDArray[Any]:
    return pairs.swapaxes(-1, -2)


def _counted(flags: NDArray[np.bool_]) -> Matrix:
    return np.asarray(flags.view(np.uint8).sum(axis=-1, dtype=np.uint16), np.float64)


def _distances(steps: NDArray[np.float32], furthest: int) -> tuple[Matrix, Matrix]:
    """Returns the sum and the number of the known steps along the last axis. They are whole, so the sum is exact."""
    np.minimum(np.abs(steps, out=steps), furthest, out=steps)
    known = _counted(steps == steps)
    return np.fmax(steps, 0, out=steps).sum(axis=-1).astype(np.float64), known


def _correlations(ranks: Matrix) -> Matrix:
    """Returns Spearman's correlations. The ranks are whole numbers, so the sums are exact on every machine."""
    present = np.isfinite(ranks).astype(np.float64)
    ranks = np.where(present > 0, ranks, 0)
    rows, sums = present @ _flipped(present), ranks @ _flipped(present)
    spread = (ranks * ranks) @ _flipped(present) - sums * sums / rows
    spreads = spread * _flipped(spread)
    found = (ranks @ _flipped(ranks) - sums * _flipped(sums) / rows) / np.sqrt(spreads)
    return np.where(np.triu((rows >= _FEWEST_ROWS) & (spreads > 1), 1), found.clip(-1, 1), np.nan)


def _orders(numbers: Matrix) -> Matrix:
    """Returns the share of unequal pairs in which the first is smaller. Ranges that lie apart say nothing: NaN."""
    below = _counted(numbers[:, :, None] < numbers[:, None])
    ordered, last = np.sort(numbers), np.maximum(_counted(np.isfinite(numbers)) - 1, 0)[..., None]
    low, middle, high = (np.take_along_axis(ordered, (last * share).astype(int), -1) for share in (0.05, 0.5, 0.95))
    amid, unequal = (low < _flipped(middle)) & (_flipped(middle) < high), below + _flipped(below)
    return np.where(np.triu(amid & _flipped(amid) & (unequal >= _FEWEST_ROWS), 1), below / unequal, np.nan)


def _dependences(hashes: Hashes) -> Matrix:
    """Returns, of the rows that agree on the first column, the share that agree on the second."""
    ordered, order = _sorted(hashes)
    numbered = (np.diff(ordered, prepend=np.uint64(0)) != 0).cumsum(axis=-1, dtype=np.uint16)  # a null stays 0
    codes = np.empty_like(numbered)  # which are quicker to move about than hashes
    np.put_along_axis(codes, order, numbered, -1)
    same = (numbered[..., 1:] == numbered[..., :-1]) & (numbered[..., 1:] != 0)
    others = _in_orders(codes, order)
    known = others != 0
    both = known[..., 1:] & known[..., :-1] & same[:, None]
    pairs, agreeing = _counted(both), _counted(both & (others[..., 1:] == others[..., :-1]))
    is_told = (pairs >= _FEWEST_ROWS) & ~np.eye(hashes.shape[1], dtype=bool)
    return _flipped(np.where(is_told, agreeing / pairs, np.nan))

"""Measures how the rows of one value of a category differ from the rest. A fault can hide in such a segment."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wap.core.profile.relations import UNKNOWN, Matrix
from wap.core.profile.sketch import Hashes, Sketch, packed, unpacked

# Each is a segment's mean less that of the other rows. It is kept in steps of this size.
CONTRASTS = {"segment_nulls": 0.01, "segment_size": 0.1, "segment_rank": 0.01}
SEGMENT = np.dtype([("key", "<u4"), ("rows", "<u2")])
MOST_VALUES = 40  # of a column that counts as a category
_MOST_CATEGORIES, _MOST_OF_ONE, _MOST = 4, 12, 24  # what a profile has room for
_AT_ONCE = 20  # measures; for more, NumPy starts threads that cost more than the product
_SMALLEST, _FEWEST_ROWS = 0.03, 3  # a share of the rows, and a count


@dataclass(frozen=True, eq=False)
class Segments:
    """The largest segments. Each is known by its value's hash, mixed with its category's name."""

    columns: tuple[str, ...] = ()  # that are measured
    entries: NDArray[Any] = field(default_factory=lambda: np.empty(0, SEGMENT))
    contrasts: NDArray[np.int8] = field(default_factory=lambda: np.empty((0, len(CONTRASTS), 0), np.int8))

    def known_to(self, sketches: Mapping[str, Sketch]) -> Self:
        """Returns the segments whose values these sketches have. What leaves a sketch thus leaves the profile."""
        keys = {key for name, sketch in sketches.items() for key in _keys(name, sketch.hashes).tolist()}
        kept = [key in keys for key in self.entries["key"].tolist()]
        return self if all(kept) else replace(self, entries=self.entries[kept], contrasts=self.contrasts[kept])

    def to_bytes(self) -> bytes:
        return self.entries.tobytes() + self.contrasts.tobytes()

    @classmethod
    def from_bytes(cls, columns: tuple[str, ...], data: bytes) -> Self:
        count = len(data) // (SEGMENT.itemsize + len(CONTRASTS) * len(columns))
        contrasts = np.frombuffer(data, np.int8, offset=count * SEGMENT.itemsize)
        return cls(columns, np.frombuffer(data, SEGMENT, count), contrasts.reshape(count, len(CONTRASTS), len(columns)))

    def to_json(self) -> list[Any]:
        return [list(self.columns), packed(self.to_bytes())] if len(self.entries) else []

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Self:
        return cls.from_bytes(tuple(fields[0]), unpacked(fields[1])) if fields else cls()


def segments_of(
    names: Sequence[str], categories: Sequence[str], amounts: Matrix, ranks: Matrix, hashes: Hashes
) -> Segments:
    """Measures the segments of the first categories. Each array has a row a column, with NaN or 0 for no value."""
    keys, members, owners, rows = list[int](), list[NDArray[np.bool_]](), list[int](), hashes.shape[1]
    for name in categories[:_MOST_CATEGORIES]:
        owner = names.index(name)
        values, counts = np.unique(hashes[owner], return_counts=True)
        largest = np.argsort(-counts, kind="stable")[: min(_MOST_OF_ONE, _MOST - len(keys))]
        fits = (counts >= max(_SMALLEST * rows, _FEWEST_ROWS)) & (counts <= rows - _FEWEST_ROWS) & (values != 0)
        values = values[largest[fits[largest]]]
        keys += _keys(name, (values >> np.uint64(32)).astype(np.uint32)).tolist()
        members.append(hashes[owner] == values[:, None])
        owners += [owner] * len(values)
    if not keys:
        return Segments()
    inside = np.concatenate(members).astype(np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Whole numbers, so that the sums are exact on every machine.
        measures = np.concatenate([hashes == 0, (np.log(np.abs(amounts)) * 100).round(), ranks])
        known = np.isfinite(measures)
        measures, known = np.where(known, measures, 0), known.astype(np.float64)
        sums, filled = _summed(inside, measures), _summed(inside, known)
        others = known.sum(axis=1) - filled
        found = sums / filled - (measures.sum(axis=1) - sums) / others
        found[np.minimum(filled, others) < _FEWEST_ROWS] = np.nan
        units = np.concatenate([np.ones(len(names)), np.full(len(names), 100), 2 * known[-len(names) :].sum(axis=1)])
        found = (found / units).reshape(len(keys), len(CONTRASTS), -1) / np.array([*CONTRASTS.values()])[:, None]
    found[np.arange(len(keys)), :, owners] = np.nan
    entries = np.empty(len(keys), SEGMENT)
    entries["key"], entries["rows"] = keys, inside.sum(axis=1)
    contrasts = np.where(np.isfinite(found), found.round().clip(-126, 126), UNKNOWN).astype(np.int8)
    return Segments(tuple(names), entries, contrasts)


def _summed(inside: Matrix, measures: Matrix) -> Matrix:
    """Returns the sum of each measure over each segment's rows."""
    return np.hstack([inside @ measures[start : start + _AT_ONCE].T for start in range(0, len(measures), _AT_ONCE)])


def _keys(category: str, hashes: NDArray[np.uint32]) -> NDArray[np.uint32]:
    return hashes ^ np.uint32(zlib.crc32(category.encode()))

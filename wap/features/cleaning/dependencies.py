"""Discovers columns that follow from other columns, and the rows that break such a dependency."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wap.features.cleaning.sample import Codes, Sample, Series

Mask = NDArray[np.bool_]
_HOLDS = 0.8  # of the rows that share a group with an earlier one have its usual value
_COVERS = 0.2  # of the rows must share one, or nothing is tested
_LEAST_TESTED = 8  # rows
_LEFT = 0.3  # of the variety in a column may be left within the groups
_NEIGHBOURS = 40  # columns on each side that are tried, which keeps a wide table's work linear
_SCATTER = 0.75  # of the groups that chance would hit; real exceptions keep to a few
_CLUSTER_ROWS, _CLUSTER_SHARE, _CLUSTER_CHANCE = 3, 0.6, 0.01


@dataclass(frozen=True)
class Dependency:
    """The finding that `column` follows from `by`. Each array has an entry for each row."""

    by: Series
    column: Series
    winner: Codes  # the value of most of the row's group, if at least two rows have it; or -1
    votes: Codes  # that the winner has
    own: Codes  # that the row's value has
    tested: int  # rows that share a group with an earlier one
    agreement: float  # the share of them that have its usual value

    @cached_property
    def agrees(self) -> Mask:
        return np.asarray((self.winner >= 0) & (self.winner == self.column.codes))

    @cached_property
    def dissents(self) -> Mask:
        return np.asarray((self.winner >= 0) & (self.column.codes >= 0) & ~self.agrees)

    @cached_property
    def is_informative(self) -> bool:
        """Whether the column varies enough to tell. Any groups would seem to determine one that is nearly constant."""
        return 1 - self.agreement <= _LEFT * _variety(self.column.codes[self.column.codes >= 0])

    def is_scattered(self, rows: Mask) -> bool:
        """Tells whether these rows are spread over the groups by chance, as typos would be."""
        sizes = np.bincount(self.by.codes[self.winner >= 0])
        by_chance = np.sum(1 - (1 - rows.sum() / sizes.sum()) ** sizes)
        return bool(len(np.unique(self.by.codes[rows])) >= _SCATTER * by_chance)

    def explained(self, others: Sequence[Series]) -> dict[str, Mask]:
        """Finds real exceptions: for each other column, the dissenting rows whose value of it mostly dissents."""
        found, tested = {}, self.agrees | self.dissents
        rate = self.dissents.sum() / max(tested.sum(), 1)
        for other in others if self.dissents.sum() >= _CLUSTER_ROWS else ():
            if other.name in (self.by.name, self.column.name):
                continue
            codes, size = other.codes + 1, len(other.values) + 1
            hits, rows = (np.bincount(codes[mask], minlength=size) for mask in (self.dissents, tested))
            # The chance of so many is at most that of any such choice of its rows, times the values that were tried.
            chance = hits * np.log(rate * np.e * np.maximum(rows, 1) / np.maximum(hits, 1)) + np.log(size)
            clusters = (hits >= _CLUSTER_ROWS) & (hits >= _CLUSTER_SHARE * rows) & (chance < np.log(_CLUSTER_CHANCE))
            if clusters.any():
                found[other.name] = clusters[codes] & self.dissents
        return found


def discover(sample: Sample) -> Iterator[Dependency]:
    columns = [series for series in sample.columns.values() if len(series.values) > 1]
    for position, by in enumerate(columns):
        if by.counts.total() - len(by.values) < max(_COVERS * len(sample), _LEAST_TESTED):
            continue
        for column in columns[max(position - _NEIGHBOURS, 0) : position + _NEIGHBOURS]:
            if column is not by and (found := _dependency(by, column)):
                yield found


def _dependency(by: Series, column: Series) -> Dependency | None:
    known, width = (by.codes >= 0) & (column.codes >= 0), len(column.values)
    pair_codes = by.codes[known] * width + column.codes[known]
    pairs, inverse, counts = np.unique(pair_codes, return_inverse=True, return_counts=True)
    groups, values = np.divmod(pairs, width)
    # The last entry is for rows of no group, whose code is -1.
    sizes, top = np.bincount(by.codes[known], minlength=len(by.values) + 1), np.zeros(len(by.values) + 1, np.int64)
    np.maximum.at(top, groups, counts)
    present = np.count_nonzero(sizes)
    tested = int(sizes.sum() - present)
    if tested < max(_COVERS * column.counts.total(), _LEAST_TESTED) or top.sum() - present < _HOLDS * tested:
        return None
    wins, winners = (2 * counts > sizes[groups]) & (counts > 1), np.full(len(sizes), -1)
    winners[groups[wins]] = values[wins]
    # Typos aside, the groups must account for the column's variety.
    rows = known & np.isin(column.codes, values[wins]) & (sizes[by.codes] > 1)
    variety = _variety(column.codes[rows])
    if not variety or np.mean(winners[by.codes[rows]] != column.codes[rows]) > _LEFT * variety:
        return None
    own = np.zeros(len(known), np.int64)
    own[known] = counts[inverse]
    return Dependency(by, column, winners[by.codes], top[by.codes], own, tested, float(top.sum() - present) / tested)


def _variety(codes: Codes) -> float:
    """Returns the share of the rows that do not have the commonest value."""
    return float(1 - np.bincount(codes).max() / len(codes)) if len(codes) else 0

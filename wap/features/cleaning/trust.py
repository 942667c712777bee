"""Estimates how often each source is right in a column, from how the sources agree and from a user's labels."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wap.features.cleaning.errors import Unknown
from wap.features.cleaning.labels import ColumnLabels
from wap.features.cleaning.reports import Reports, joined
from wap.features.cleaning.sample import Codes, Series, is_known

Floats = NDArray[np.float64]
_ROUNDS = 20
_FIRST_GUESS, _GUESS_ROWS = 0.6, 2  # a source's accuracy before any evidence, and the rows that this counts for
_WAYS_TO_ERR = 2  # wrong values for a thing; few, as real sources tend to make the same mistakes
_COPIED, _COPIED_SHARE = 3, 0.8  # minority values that two sources share, and their share of all that either has
_CAMP, _IN_CAMPS = (
    1 / 3,
    1 / 3,
)  # of the winner's rows make a camp; with this share of the losers in one, it may be right
_TOLD = 3  # disputed things whose value the labels tell, before they can weigh the sources alone
_MISSES = 0.1  # of those things; agreement that gets more of them wrong is no guide
_SIGMAS = 4  # by which the sources' error rates must differ, for the errors to be the sources' own


class Claims:
    """What the sources say in one column. A claim is one value for one thing."""

    def __init__(self, reports: Reports, series: Series, labels: ColumnLabels) -> None:
        claims = joined(np.where(reports.source.codes >= 0, reports.things, -1), series.codes)
        self.rows = np.flatnonzero(claims >= 0)
        self.claim, self._source = claims[self.rows], reports.source.codes[self.rows]  # of each of those rows
        self._things, self._sources = int(reports.things.max()) + 1, len(reports.source.values)
        self.votes = np.bincount(self.claim)
        self.thing, value = np.zeros((2, len(self.votes)), np.int64)  # of each claim
        self.thing[self.claim], value[self.claim] = reports.things[self.rows], series.codes[self.rows]
        self._told, self._possible = np.zeros(self._things, bool), np.ones(len(self.votes), bool)
        codes = {cell: code for code, cell in enumerate(series.values)}
        for row, cell in ({row: series.cells[row] for row in labels.right} | dict(labels.wrong)).items():
            if cell is not Unknown.VALUE and is_known(cell) and (thing := reports.things[row]) >= 0:
                self._told[thing] = True
                self._possible &= (self.thing != thing) | (value == codes.get(cell, -1))
        self._possible[[claims[row] for row in labels.wrong if claims[row] >= 0]] = False

    def weights(self, copying: Codes) -> Floats | None:
        """Returns the log of the odds that each source adds to a value, or None if only more labels could tell.

        Sources that copy each other, in this column or by the `copying` of all columns, share one voice.
        """
        voice = _voices(self.copying, copying)
        if not self._has_camps and self._misses(by_agreement := self._fitted(voice, unlabelled=True)) <= _MISSES:
            return by_agreement
        if len(np.unique(self.thing[self._told[self.thing] & ~self._possible])) < _TOLD:
            return None
        # Sources that are outvoted together may copy, or may simply be right. Few labels leave both possible.
        wary = self._fitted(voice, unlabelled=False)
        return (wary + self._fitted(_voices(self._sharing(self.loses(self.scores(wary)))), unlabelled=False)) / 2

    def scores(self, weights: Floats) -> Floats:
        return np.asarray(np.bincount(self.claim, weights[self._source]))

    def chances(self, scores: Floats) -> Floats:
        """Returns the chance that each claim is right. It may be that none of a thing's claims is."""
        top = self.top(scores)
        odds = np.exp(scores - top[self.thing]) * self._possible
        unclaimed = (1 + _WAYS_TO_ERR - np.bincount(self.thing, minlength=self._things)).clip(min=0) * ~self._told
        total = np.bincount(self.thing, odds, self._things) + unclaimed * np.exp(-top)
        return np.asarray(odds / total[self.thing].clip(min=1e-300))

    @cached_property
    def outvoted(self) -> NDArray[np.bool_]:
        """Whether each of `rows` has fewer votes than another value for its thing."""
        return self.loses(self.votes)

    def loses(self, scores: Floats | Codes) -> NDArray[np.bool_]:
        return np.asarray((scores < self.top(scores)[self.thing])[self.claim])

    @property
    def sources_differ(self) -> bool:
        """Whether some sources are outvoted more often than others. If none is, the values may really vary."""
        rate, rows = self.outvoted.mean(), np.bincount(self._source).astype(float)
        excess = (np.bincount(self._source, self.outvoted) - rate * rows)[rows > 0] ** 2 / rows[rows > 0]
        return bool(excess.sum() > rate * (1 - rate) * (len(excess) + _SIGMAS * np.sqrt(2 * len(excess))))

    @property
    def _has_camps(self) -> bool:
        """Whether the losers stand together. Agreement alone cannot then tell which side is right."""
        is_camp = (self.votes > 1) & (self.votes >= _CAMP * self.top(self.votes)[self.thing])
        return bool((is_camp[self.claim] & self.outvoted).sum() > _IN_CAMPS * self.outvoted.sum())

    def _fitted(self, voice: Floats, *, unlabelled: bool) -> Floats:
        """Takes turns at estimating the sources from the claims, and the claims from the sources."""
        counts = np.ones(len(self.claim)) if unlabelled else (self._told[self.thing] | ~self._possible)[self.claim]
        rows = np.bincount(self._source, counts, self._sources) + _GUESS_ROWS
        weights = voice
        for _ in range(_ROUNDS if unlabelled else 1):
            hits = np.bincount(self._source, self.chances(self.scores(weights))[self.claim] * counts, self._sources)
            accuracy = (hits + _FIRST_GUESS * _GUESS_ROWS) / rows
            weights = np.log(_WAYS_TO_ERR * accuracy / (1 - accuracy)).clip(min=0) * voice
        return weights

    def _misses(self, weights: Floats) -> float:
        """Returns the share of the labelled things for which these weights favour a wrong value."""
        scores = self.scores(weights)
        wins = (scores == self.top(scores)[self.thing]) & self._told[self.thing]
        return float(np.mean(~self._possible[wins])) if wins.any() else 0

    @cached_property
    def copying(self) -> Codes:
        """For each pair of sources, the minority values that they share, and the things for which either has one."""
        return self._sharing(self.outvoted)

    def _sharing(self, loses: NDArray[np.bool_]) -> Codes:
        said, lost = np.full((self._things, self._sources), -1), np.zeros((self._things, self._sources), bool)
        things, found = self.thing[self.claim], np.zeros((2, self._sources, self._sources), np.int64)
        said[things, self._source], lost[things, self._source] = self.claim, loses
        for source in range(self._sources):
            own = things[self._source == source]
            telling = (said[own] >= 0) & (lost[own] | lost[own, source, None])
            found[:, source] = (telling & (said[own] == said[own, source, None])).sum(axis=0), telling.sum(axis=0)
        return found

    def top(self, scores: Floats | Codes) -> Floats:
        """Returns the highest score among each thing's claims."""
        top = np.zeros(self._things)
        np.maximum.at(top, self.thing, scores)
        return top


def _voices(*copying: Codes) -> Floats:
    """Returns each source's share of the one voice that it has with its copies."""
    copies = [(shared >= _COPIED) & (shared >= _COPIED_SHARE * of) for shared, of in copying]
    return np.asarray(1 / np.any(copies, axis=0).sum(axis=1).clip(min=1))

"""Compares a batch's Parquet footer statistics with those of recent good batches."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

ROWS = ""  # in place of a column's name
BYTES = "bytes"  # the one figure that the order of the rows can move
_TELLING = 3  # figures that seldom repeat; fewer may all do so by chance
_RECALLED, _FEWEST = 28, 4  # batches; four weeks of daily ones show each weekday's range
_RISING = 0.8  # of its steps; such a figure, a time or a serial number, is followed by its steps


class Figure(NamedTuple):
    value: float
    slack: float  # a change that tells nothing, even where the figure has never moved


FooterStats = Mapping[tuple[str, str], Figure]  # by column and kind


@dataclass(frozen=True)
class FooterHistory:
    audits: tuple[str, ...] = ()  # oldest first
    names: tuple[tuple[str, str], ...] = ()
    values: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 0)))  # a row for each audit

    def drift(self, stats: FooterStats) -> dict[str, float]:
        """Scores each column from 0 to 1. A figure that is past its record by its usual spread scores a half."""
        if len(self.audits) < _FEWEST or not stats:
            return {}
        past, (now, slack) = self._aligned(stats), np.array(list(stats.values())).T
        steps = np.diff(past, axis=0)
        rising = (steps > 0).mean(axis=0) >= _RISING
        seen = np.sort(np.where(rising, np.vstack([steps[:1], steps]), past), axis=0)  # NaN last
        last, figures = (~np.isnan(seen)).sum(axis=0) - 1, np.arange(len(now))
        low, lower, upper, high = (seen[np.rint(last * rank).astype(int), figures] for rank in (0, 0.1, 0.9, 1))
        with np.errstate(all="ignore"):
            now = np.where(rising, now - past[-1], now)
            excess = np.fmax(np.fmax(low - now, now - high), 0) / (upper - lower + slack)
            scores = np.nan_to_num(1 - 1 / (1 + excess)).round(3)
        found: dict[str, float] = {}
        for (column, _), score in zip(stats, scores.tolist(), strict=True):
            found[column] = max(found.get(column, 0), score)
        return found

    def echoes(self, stats: FooterStats) -> bool:
        """Tells whether the figures that seldom repeat are mostly those of one recent batch, as if it were resent."""
        if len(self.audits) < _FEWEST or not stats:
            return False
        past, now = self._aligned(stats), np.array([figure.value for figure in stats.values()])
        changes = (np.diff(np.sort(past, axis=0), axis=0) > 0).mean(axis=0)
        telling = (changes > 1 / 2) & np.array([kind != BYTES for _, kind in stats])
        return bool((past == now)[:, telling].sum(axis=1).max() >= max(telling.sum() * 3 / 4, _TELLING))

    def with_(self, audit: str, stats: FooterStats) -> "FooterHistory":
        values = np.vstack([self._aligned(stats), [figure.value for figure in stats.values()]])
        return FooterHistory((*self.audits, audit)[-_RECALLED:], tuple(stats), values[-_RECALLED:])

    def without(self, audit: str) -> "FooterHistory":
        kept = [row for row, each in enumerate(self.audits) if each != audit]
        return FooterHistory(tuple(self.audits[row] for row in kept), self.names, self.values[kept])

    def _aligned(self, stats: FooterStats) -> NDArray[np.float64]:
        places = {name: place for place, name in enumerate(self.names)}
        padded = np.hstack([self.values, np.full((len(self.values), 1), np.nan)])
        return padded[:, [places.get(name, -1) for name in stats]]

    def to_json(self) -> list[Any]:
        return [self.audits, self.names, base64.b64encode(self.values.astype("<f8").tobytes()).decode()]

    @classmethod
    def from_json(cls, fields: list[Any]) -> Self:
        audits, names, packed = fields
        values = np.frombuffer(base64.b64decode(packed), "<f8").reshape(len(audits), len(names))
        return cls(tuple(audits), tuple(map(tuple, names)), values)

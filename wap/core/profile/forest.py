"""Scores how unusual a partition is across all its metrics at once. This is evidence, and holds no partition."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from wap.core.model.timeline import place
from wap.core.profile.history import Past
from wap.core.profile.readings import MetricReader
from wap.core.profile.vectors import quantile

log = logging.getLogger(__name__)
_LEVEL = 7  # partitions whose median is taken off, so that a trend does not make the newest look unusual
_FEWEST, _MOST = 21, 120  # partitions of history


@dataclass(frozen=True)
class Isolation:
    score: float  # about 0.5 or less is ordinary, and near 1 is far apart
    rank: float  # the share of the earlier partitions that score lower
    history: int


def isolation(own: Past, earlier: Sequence[Past]) -> Isolation | None:
    """Scores the partition against the earlier ones. Returns None with too few of those, or without scikit-learn."""
    if len(earlier) < _FEWEST:
        return None
    if find_spec("sklearn") is None:
        log.warning('For an isolation forest\'s score too, run: pip install "lakehouse-wap[outliers]"')
        return None
    from sklearn.ensemble import IsolationForest

    reader, series = MetricReader([own.profile], ()), [*earlier[-_MOST - _LEVEL :], own]
    values = reader.read(series, [place(past.key).moment for past in series], first_compared=len(series))[0]
    moves = np.nan_to_num([values[i] - quantile(values[i - _LEVEL : i], 0.5) for i in range(_LEVEL, len(values))])
    moves /= np.abs(moves).max(axis=0).clip(min=1e-12)
    scores = -IsolationForest(random_state=0).fit(moves).score_samples(moves)
    return Isolation(round(float(scores[-1]), 3), round(float((scores[:-1] < scores[-1]).mean()), 3), len(scores) - 1)

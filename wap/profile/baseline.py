"""Forecasts a series' metrics from its earlier partitions, and remembers how wrong each way of doing so has been."""

from collections import deque
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

LOOK_BACK = 35  # partitions that a forecast reads: five weeks of days
ERRORS_KEPT = 120  # partitions whose errors set the fences: long enough for a tail, short enough to follow a change
HISTORY = LOOK_BACK + ERRORS_KEPT  # no verdict depends on anything older
_NORMAL_80TH_PERCENTILE = 1.28  # of an absolute error, in standard deviations


@dataclass(frozen=True)
class Forecast:
    """Each field has a value for each metric, NaN where there is no history of it."""

    expected: Vector
    usual_error: Vector
    top_error: Vector
    lowest: Vector
    highest: Vector
    observations: Vector


class Baseline:
    def __init__(self) -> None:
        self._moments: deque[datetime | None] = deque(maxlen=ERRORS_KEPT)
        self._values: deque[Vector] = deque(maxlen=ERRORS_KEPT)
        self._errors: deque[Vector] = deque(maxlen=ERRORS_KEPT)

    def __len__(self) -> int:
        return len(self._values)

    def add(self, moment: datetime | None, values: Vector) -> None:
        if self._values:
            self._errors.append(np.abs(values - self._guesses(moment)))
        self._moments.append(moment)
        self._values.append(values)

    def forecast(self, moment: datetime | None) -> Forecast:
        """Needs two partitions."""
        errors, values = np.array(self._errors), np.array(self._values)
        mean_error = np.nansum(errors, axis=0) / np.maximum(np.isfinite(errors).sum(axis=0), 1)
        best, metrics = mean_error.argmin(axis=0), np.arange(values.shape[1])
        errors = errors[:, best, metrics]
        return Forecast(
            expected=self._guesses(moment)[best, metrics],
            usual_error=_quantile(errors, 0.8) / _NORMAL_80TH_PERCENTILE,
            top_error=_quantile(errors, 0.99),
            lowest=np.fmin.reduce(values),
            highest=np.fmax.reduce(values),
            observations=np.isfinite(values).sum(axis=0),
        )

    def _guesses(self, moment: datetime | None) -> Vector:
        recent, moments = np.array(list(self._values)[-LOOK_BACK:]), list(self._moments)[-LOOK_BACK:]
        short = _quantile(recent[-5:], 0.5)
        alike = [i for i, past in enumerate(moments) if moment and past and _phase(past) == _phase(moment)]
        seasonal = _quantile(recent[alike[-4:]], 0.5) if alike else short
        guesses = np.array([recent[-1], short, _quantile(recent[-30:], 0.5), seasonal])
        return np.where(np.isnan(guesses), guesses[2], guesses)


def _phase(moment: datetime) -> tuple[int, int]:
    return (moment.weekday(), 0) if moment.hour == 0 else (-1, moment.hour)


def _quantile(rows: Vector, share: float) -> Vector:
    """Down each column, leaving NaN out. NumPy's own loops over the columns in Python."""
    ordered = np.sort(rows, axis=0)
    position = share * np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    columns = np.arange(ordered.shape[1])
    below, above = ordered[np.floor(position).astype(int), columns], ordered[np.ceil(position).astype(int), columns]
    return np.asarray(below + (above - below) * (position % 1))

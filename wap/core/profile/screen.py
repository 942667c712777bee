"""Rules out, as arrays, the metrics that cannot be signs. Few are left to be weighed one by one.

Each test here is an upper bound on the strength that `signs` would give a metric, so it changes no verdict.
"""

import numpy as np

from wap.core.profile.baseline import Forecast
from wap.core.profile.forecasters import Method
from wap.core.profile.habits import least_units
from wap.core.profile.signs import FAINTEST, FEWEST_VALUES, RANGE_Z, STRONG, PastErrors, shortness
from wap.core.profile.vectors import Flags, Places, Vector
from wap.core.profile.walk import Stretch


class Screen:
    """The forecasts that a stretch's signs need. No sign's strength is multiplied by more than `sensitivity`."""

    def __init__(self, stretch: Stretch, z_factor: float, sensitivity: float) -> None:
        self._stretch, self._z_factor, self._floor = stretch, z_factor, FAINTEST / max(sensitivity, 1)
        self._reader, self._baseline, self._positions = stretch.reader, stretch.baseline, stretch.positions
        self._values, self._sizes = self._baseline.values[self._positions], self._baseline.sizes[self._positions]
        self._units = least_units(self._reader, stretch.guesses[Method.LONG_MEDIAN])
        lowest, highest = stretch.guesses.min(axis=0), stretch.guesses.max(axis=0)
        self._moved = np.maximum(self._values - lowest, highest - self._values) > 1e-9
        for row, position in enumerate(self._positions.tolist()):
            for values in self._baseline.month_edges(position):
                lowest[row], highest[row] = np.fmin(lowest[row], values), np.fmax(highest[row], values)
        rows, places = self._moved.nonzero()
        values = self._values[rows, places]
        ends = np.minimum(lowest[rows, places], values), np.maximum(highest[rows, places], values)
        kept = np.logical_or(*(self._may_reach(self._floor, rows, places, values, end) for end in ends))
        self._forecast, self._outside = self._with_companions(rows[kept], places[kept])

    def suspects(self, position: int) -> tuple[Forecast, Places] | None:
        """Returns a partition's forecasts, and which of them may be signs. The others may be tied to those."""
        if self._forecast is None or not self._outside[row := self._positions.searchsorted(position)].any():
            return None
        forecast = self._forecast.of(position)
        return forecast, np.flatnonzero(self._outside[row, forecast.places])

    def past_errors(self, position: int) -> tuple[Forecast, PastErrors]:
        """Returns the forecasts of all of a partition's metrics that move, and their past errors that may have held."""
        row = int(self._positions.searchsorted(position))
        places = np.flatnonzero(self._moved[row])
        forecast = self._baseline.forecast(np.full(len(places), position), places)
        errors, usual, found = np.nan_to_num(forecast.errors), forecast.usual_error, []
        before = np.vstack([np.zeros(len(places)), -errors[:-1]])
        errors = errors - errors.clip(before.clip(max=0), before.clip(min=0))  # a return to normal is no surprise
        for way, top, edge in ((1, forecast.top_rise, forecast.high), (-1, forecast.top_fall, forecast.low)):
            when, worst = (way * errors).argmax(axis=0), (way * errors).max(axis=0)
            values = edge + way * worst
            may_hold = self._may_reach(1, np.full(len(places), row), places, values, edge, usual, top)
            kept = np.flatnonzero(may_hold & (worst > np.fmax(3 * self._z_factor * usual, 1.2 * top)))
            found.append((kept, values[kept], len(errors) - when[kept]))
        return forecast, PastErrors(*map(np.concatenate, zip(*found, strict=True)))

    def _with_companions(self, rows: Places, places: Places) -> tuple[Forecast | None, Flags]:
        outside, reader = np.zeros_like(self._moved), self._reader
        if not len(rows):
            return None, outside
        forecast = self._baseline.forecast(self._positions[rows], places)
        outside[rows, places] = self._lies_outside(rows, forecast)
        rows, places = (outside & reader.traits["can_be_tied"]).nonzero()
        if not len(rows):
            return forecast, outside
        kinds = np.zeros((len(outside), reader.kind_numbers.max() + 1), bool)
        kinds[rows, reader.kind_numbers[places]] = True
        rows, places = (outside | (self._moved & kinds[:, reader.kind_numbers])).nonzero()
        return self._baseline.forecast(self._positions[rows], places), outside

    def _lies_outside(self, rows: Places, forecast: Forecast) -> Flags:
        places, usual = forecast.places, forecast.usual_error
        values = self._values[rows, places]
        nearest = values.clip(forecast.low, forecast.high)
        errors, rose = np.abs(values - nearest), values > forecast.high
        z, reach, _ = self._reader.limits[places, rose.astype(int)].T
        top = np.where(rose, forecast.top_rise, forecast.top_fall)
        # A metric within its bounds is no sign, unless it is surprising enough for another column to narrow them.
        is_surprising = errors > FAINTEST * np.fmax(z * self._z_factor * usual, reach * top)
        is_outside = errors > np.fmax(RANGE_Z * usual, top)
        is_outside |= is_surprising & self._reader.traits["can_be_tied"][places]
        is_outside &= errors > np.fmax(usual, np.fmin(forecast.top_rise, forecast.top_fall) / 2)
        top = top * shortness(forecast.observations.clip(min=1))
        return np.asarray(is_outside & self._may_reach(self._floor, rows, places, values, nearest, usual, top))

    def _may_reach(
        self,
        strength: float,
        rows: Places,
        places: Places,
        values: Vector,
        nearest: Vector,
        usual: Vector | float = 0,
        top: Vector | float = 0,
    ) -> Flags:
        """Tells whether each value may be a sign of this strength, given the `nearest` end of its range."""
        sizes, units = self._sizes[rows, places], self._units[rows, places]
        traits, errors = self._reader.traits[places], np.abs(values - nearest)
        z, reach, least = self._reader.limits[places, (values > nearest).astype(int)].T
        noise = traits["noise"] * units / np.sqrt(sizes)
        limit = np.fmax(z * self._z_factor * np.sqrt(usual**2 + noise**2), reach * top)
        may = errors * np.where(traits["may_be_strong"], STRONG, 1) >= strength * limit
        size, shares = errors / units, np.flatnonzero(traits["is_share"] & may)
        size[shares] = np.abs(np.sin(values[shares]) ** 2 - np.sin(nearest[shares].clip(0, np.pi / 2)) ** 2)
        may &= size * traits["weight_if_fixed"] >= strength * least
        may &= ~traits["counts_values"] | (size * sizes >= strength * FEWEST_VALUES)
        return np.asarray(may | traits["is_rows"])  # its direction says whether a partition is still filling

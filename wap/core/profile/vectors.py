"""Arithmetic on all of a partition's metrics at once."""

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]  # a value for each metric, NaN where there is none
Places = NDArray[np.intp]
Flags = NDArray[np.bool_]

_FEW_ROWS, _MANY_COLUMNS = 8, 2000  # from here, swapping whole rows is quicker than sorting each column


def quantile(rows: Vector, share: float) -> Vector:
    """Returns the quantile of each column, leaving NaN out. NumPy's own would loop over the columns in Python."""
    if not len(rows):
        return np.full(rows.shape[1], np.nan)
    ordered = _sorted(rows)
    position = share * (len(rows) - 1)
    lower = int(position)
    found = ordered[lower] + (ordered[lower + (position > lower)] - ordered[lower]) * (position - lower)
    if len(gapped := (np.isnan(ordered[-1]) & ~np.isnan(ordered[0])).nonzero()[0]):
        ordered = ordered[:, gapped]
        positions = share * np.maximum(len(rows) - 1 - np.isnan(ordered).sum(axis=0), 0)
        lowers, columns = positions.astype(np.intp), np.arange(len(gapped))
        below, above = ordered[lowers, columns], ordered[lowers + (positions > lowers), columns]
        found[gapped] = below + (above - below) * (positions - lowers)
    return np.asarray(found)


def medians(groups: Vector) -> Vector:
    """Returns the medians down the first of three axes."""
    return quantile(groups.reshape(len(groups), -1), 0.5).reshape(groups.shape[1:])


def distinct_columns(rows: Vector) -> tuple[Places, Places]:
    """Returns the positions of the distinct columns, and the position of each column among those."""
    places: dict[bytes, int] = {}
    alike = np.array([places.setdefault(column.tobytes(), len(places)) for column in np.ascontiguousarray(rows.T)])
    return np.unique(alike, return_index=True)[1], alike


def _sorted(rows: Vector) -> Vector:
    """Sorts each column, with NaN last."""
    if len(rows) > _FEW_ROWS or rows.shape[1] < _MANY_COLUMNS:
        return np.sort(rows, axis=0)
    ordered = rows.copy()
    for turn in range(len(rows)):
        for upper, lower in zip(ordered[turn % 2 :: 2], ordered[turn % 2 + 1 :: 2], strict=False):
            least = np.fmin(upper, lower)
            np.maximum(upper, lower, out=lower)
            upper[:] = least
    return ordered

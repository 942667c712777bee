"""Measures how far a column's distribution lies from another's. This is evidence, and holds no partition."""

import numpy as np
from numpy.typing import NDArray

from wap.core.profile.columns import LARGEST
from wap.core.profile.model import ColumnProfile, Form
from wap.core.profile.sketch import Sketch

Shares = NDArray[np.float64]
_REPEATS = 3  # rows to a value, below which two samples of one source share few values
_EMPTY_BIN = 1e-4  # stands for no rows in the PSI, which is infinite otherwise


@np.errstate(all="ignore")  # the steps between the tiniest doubles have no finite slope
def distances(before: ColumnProfile, after: ColumnProfile) -> dict[str, float]:
    """Returns the population stability index, Jensen-Shannon divergence (in bits) and Wasserstein distance."""
    found, one, other = {}, before.deciles, after.deciles
    bins = None
    if one is not None and other is not None and after.form is Form.NUMBER:
        one, other = one.clip(-LARGEST, LARGEST), other.clip(-LARGEST, LARGEST)
        found["wasserstein"] = np.abs(one - other).mean()
        bins = _binned(one, one), _binned(other, one)
    if before.values and after.values and all(c.sampled >= _REPEATS * c.stats["distinct"] for c in (before, after)):
        bins = _by_value(before.values, after.values)
    if "true" in before.stats and "true" in after.stats:
        was, now = before.stats["true"], after.stats["true"]
        bins = np.array([was, 1 - was]), np.array([now, 1 - now])
    if bins:
        p, q = (shares.clip(min=_EMPTY_BIN) for shares in bins)
        found["psi"] = ((q - p) * np.log(q / p)).sum()
        found["jensen_shannon"] = sum((each * np.log2(2 * each / (p + q))).sum() for each in (p, q)) / 2
    return {name: float(f"{max(value, 0):.4g}") for name, value in found.items() if np.isfinite(value)}


def _binned(deciles: Shares, edges: Shares) -> Shares:
    """Returns the shares between the edges. Past the outer deciles, the distribution is extended in a straight line."""
    points = np.r_[2 * deciles[0] - deciles[1], deciles, 2 * deciles[-1] - deciles[-2]]
    return np.diff(np.interp(np.unique(edges), points, np.linspace(0, 1, len(points))), prepend=0, append=1)


def _by_value(one: Sketch, other: Sketch) -> tuple[Shares, Shares]:
    """Returns the shares of the values that both sketches would have kept, which are a fair sample of all values."""
    known = np.union1d(one.hashes, other.hashes)
    known = known[known <= min(one.whole_to, other.whole_to)]
    first, second = (sketch.counts[places] * found for sketch in (one, other) for places, found in [sketch.find(known)])
    return first / max(first.sum(), 1), second / max(second.sum(), 1)

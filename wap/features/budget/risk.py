"""A batch's risk from cheap signs, and the level of effort that follows it."""

import math
from typing import NamedTuple


class Signs(NamedTuple):
    """Each lies from 0 to 1."""

    drift: float = 0  # of the files' statistics, from those of recent good batches
    recent: float = 0  # failures among the last few audits
    distrust: float = 0  # the chance that a batch from this source fails
    schema: float = 0  # its columns are not the table's
    haste: float = 0  # the share of the time up to the deadline that has gone


# In log odds. With no sign the risk is 8%. Strong drift or another schema is enough by itself, and haste spends less.
_BIAS, _WEIGHTS = -2.5, Signs(drift=6, recent=4, distrust=3, schema=5, haste=-1.5)
_UPSHIFT, _DOWNSHIFT = 0.05, 0.15  # how far the risk must be from the level to move it
_COOLDOWN = 2  # audits after a move, in which the level does not fall
_INERTIA = 0.5  # of a fall; a rise is taken at once


def risk_of(signs: Signs) -> float:
    odds = _BIAS + sum(weight * sign for weight, sign in zip(_WEIGHTS, signs, strict=True))
    return round(1 / (1 + math.exp(-odds)), 4)


def level_after(level: float, steady: int, risk: float) -> float:
    """`steady` is the number of audits since the level last moved."""
    if risk > level + _UPSHIFT:
        return risk
    if risk < level - _DOWNSHIFT and steady >= _COOLDOWN:
        return round(_INERTIA * level + (1 - _INERTIA) * risk, 4)
    return level

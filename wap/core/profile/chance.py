"""Controls false alarms over all of a series' metrics together.

Each metric has a small chance of a false alarm, and a table with many has many such chances. So the bar for a hold
follows the strongest sign that each normal partition had in any metric: more metrics raise the bar, and not the alarms.
"""

from collections.abc import Iterable

from wap.core.profile.signs import Sign

_STEP = 0.05  # that each such partition adds; one alone may have been a true incident
_HIGHEST = 2  # times a metric's own limits, so that a history full of incidents does not switch the checks off


def bar_of(past: Iterable[tuple[int, Sign]]) -> float:
    """Returns the strength that it takes to hold. `past` has the signs of normal partitions, each with its position."""
    holding = [(position, sign.strength) for position, sign in past if sign.alone and sign.strength >= 1]
    strongest = max((strength for _, strength in holding), default=1)
    return min(strongest, 1 + _STEP * len({position for position, _ in holding}), _HIGHEST)

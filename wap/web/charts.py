"""Works out the geometry of a line chart with a band. A template draws it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from wap.core.profile.bands import Reading
from wap.reporting.board import State

WIDTH, HEIGHT = 540, 150
LEFT, RIGHT, TOP, BOTTOM = 62, 532, 10, 126  # of the plot, with room for the labels
_STEPS = 5  # between ticks, at most, before the ends are rounded
_BAND_SHOWN = 0.9  # of the points have their whole band in view; a young series' wide bands would flatten the line


@dataclass(frozen=True)
class Point:
    label: str
    reading: Reading
    state: State | None = None
    href: str | None = None
    note: str = ""


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    title: str
    href: str | None
    kind: str  # held, outside, lone, or empty for one that only shows under the pointer


@dataclass(frozen=True)
class Chart:
    title: str
    latest: str
    is_flat: bool
    line: str
    band: str
    marks: Sequence[Mark]
    ticks: Sequence[tuple[float, str]]
    ends: tuple[str, str]
    step: float


Formatter = Callable[[float, float], str]  # takes a value, and how far the nearest is that it must be label from


def chart(title: str, points: Sequence[Point], spell: Formatter, ceiling: float = math.inf) -> Chart:
    """Lays out a chart. At least one point must have a value."""
    values = [point.reading.value for point in points if math.isfinite(point.reading.value)]
    ticks = _ticks(*_extent(values, [point.reading for point in points if _has_band(point.reading)], ceiling))
    low, high = ticks[0], ticks[-1]
    step = (RIGHT - LEFT) / len(points)
    placed = [(round(LEFT + step * (number + 0.5), 1), point) for number, point in enumerate(points)]

    def y(value: float) -> float:
        return round(BOTTOM - (min(max(value, low), high) - low) / (high - low) * (BOTTOM - TOP), 1)

    def mark(x: float, point: Point, is_lone: bool) -> Mark:
        value, least, most = point.reading
        label = f"{point.label}: {spell(value, high - low)}"
        if _has_band(point.reading):
            label += f", expected {spell(least, most - least)} to {spell(most, most - least)}"
        is_outside = not (math.isclose(value, least) or math.isclose(value, most)) and (value < least or value > most)
        kind = "held" if point.state in (State.HELD, State.FAILED) else "outside" if is_outside else "lone" * is_lone
        return Mark(x, y(value), label + (f" ({point.note})" if point.note else ""), point.href, kind)

    lines = _runs(placed, lambda reading: math.isfinite(reading.value))
    outlines = [
        [*((x, y(p.reading.high)) for x, p in run), *((x, y(p.reading.low)) for x, p in reversed(run))]
        for run in _runs(placed, _has_band)
    ]
    return Chart(
        title,
        latest=spell(values[-1], high - low),
        is_flat=len(values) > 1 and math.isclose(min(values), max(values), abs_tol=1e-12),
        line="".join(_path([(x, y(point.reading.value)) for x, point in run]) for run in lines),
        band="".join(_path(outline) + "Z" for outline in outlines),
        marks=[mark(x, point, len(run) == 1) for run in lines for x, point in run],
        ticks=[(y(value), spell(value, ticks[1] - low)) for value in ticks],
        ends=(points[0].label, points[-1].label),
        step=round(step, 2),
    )


def _has_band(reading: Reading) -> bool:
    return math.isfinite(reading.low) and math.isfinite(reading.high)


def _extent(values: Sequence[float], banded: Sequence[Reading], ceiling: float) -> tuple[float, float]:
    low, high = min(values), max(values)
    if banded:
        rank = int((len(banded) - 1) * _BAND_SHOWN)
        low = min(low, sorted((each.low for each in banded), reverse=True)[rank])
        high = max(high, sorted(each.high for each in banded)[rank])
    if not math.isclose(low, high, abs_tol=1e-12):
        return low, high
    margin = abs(low) / 10 or 0.1
    return max(low - margin, 0) if low >= 0 else low - margin, min(high + margin, ceiling)


def _ticks(low: float, high: float) -> list[float]:
    """Returns evenly spaced round numbers that enclose `low` and `high`."""
    least = (high - low) / _STEPS
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least * (1 - 1e-9))
    return [step * number for number in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]


def _runs(placed: Sequence[tuple[float, Point]], has: Callable[[Reading], bool]) -> list[list[tuple[float, Point]]]:
    return [list(run) for present, run in groupby(placed, lambda each: has(each[1].reading)) if present]


def _path(corners: Sequence[tuple[float, float]]) -> str:
    return "M" + "L".join(f"{x},{y}" for x, y in corners)

"""Lays partitions out as a grid: a row for each day, month or year, and a cell for each of its parts."""

from calendar import month_abbr
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from dateutil.relativedelta import relativedelta

from wap.core.profile.cadence import Cadence
from wap.reporting.board import State, Tile, by_moment, urgency
from wap.web.states import REPAIRED, shown_state

ROWS = 18  # of a page; a year and a half of days fills a screen


@dataclass(frozen=True)
class Cell:
    """One square of the grid. It has no tiles if nothing was due there."""

    label: str
    tiles: Sequence[Tile] = ()
    state: str | None = None

    @classmethod
    def of(cls, tiles: Sequence[Tile], period: str = "") -> "Cell":
        first = min(tiles, key=lambda tile: (urgency(tile), not tile.given_up, shown_state(tile) != REPAIRED))
        state = shown_state(first)
        if not tiles[1:]:
            batch = f", batch {first.judged.batch}" if first.judged and not first.moment else ""
            return cls(f"{first.key}{batch}: {state}", tiles, state)
        count = sum(shown_state(tile) == state for tile in tiles)
        return cls(f"{period}: {count:,} of {len(tiles):,} partitions {state}", tiles, state)


@dataclass(frozen=True)
class Calendar:
    headings: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell], bool]]  # the newest first; each tells whether empty ones lie before it
    has_older: bool


@dataclass(frozen=True)
class Grain:
    row_start: relativedelta  # takes a moment to the start of its row
    row: relativedelta
    part: str  # of a moment, which tells its cell
    first: int  # that part, in the first cell
    row_format: str
    cell_format: str
    headings: Sequence[str]


_MIDNIGHT = relativedelta(hour=0, minute=0, second=0, microsecond=0)
_MONTH_START, _YEAR_START = _MIDNIGHT + relativedelta(day=1), _MIDNIGHT + relativedelta(month=1, day=1)
_HOUR_NAMES, _DAY_NAMES = [f"{n:02}" for n in range(24)], [str(n) for n in range(1, 32)]
_HOURS = Grain(_MIDNIGHT, relativedelta(days=1), "hour", 0, "%a %d %b %Y", "%Y-%m-%d %H:00", _HOUR_NAMES)
_DAYS = Grain(_MONTH_START, relativedelta(months=1), "day", 1, "%b %Y", "%Y-%m-%d", _DAY_NAMES)
_MONTHS = Grain(_YEAR_START, relativedelta(years=1), "month", 1, "%Y", "%Y-%m", month_abbr[1:])


def grain_of(cadence: Cadence) -> Grain:
    return _MONTHS if isinstance(cadence.step, int) else _DAYS if cadence.step.days else _HOURS


def calendar(tiles: Sequence[Tile], page: int = 0) -> Calendar | None:
    """Lays out one page of the grid, or returns None if no key has a time."""
    if (cadence := Cadence.of([tile.key for tile in tiles])) is None:
        return None
    grain = grain_of(cadence)
    rows: dict[datetime, dict[int, list[Tile]]] = {}
    for at, own in by_moment(tiles).items():
        moment = cadence.days.local(at)
        rows.setdefault(moment + grain.row_start, {}).setdefault(getattr(moment, grain.part), []).extend(own)

    def name(at: datetime | None) -> str:
        return f"{at and cadence.days.local(at):{grain.cell_format}}"

    def cells(row: Mapping[int, list[Tile]]) -> list[Cell]:
        parts = (row.get(grain.first + number) for number in range(len(grain.headings)))
        return [Cell.of(own, name(own[0].moment)) if own else Cell("") for own in parts]

    # A row with only gaps is left out, so that a stray date costs one line.
    come = (tile.moment for tile in tiles if tile.moment and (tile.state is not State.MISSING or tile.given_up))
    known = {cadence.days.local(at) + grain.row_start for at in come}
    starts = sorted(known, reverse=True)[page * ROWS :]
    gaps = {start for start, before in pairwise(starts) if before + grain.row < start}
    shown = [(start.strftime(grain.row_format), cells(rows[start]), start in gaps) for start in starts[:ROWS]]
    return Calendar(grain.headings, shown, has_older=bool(starts[ROWS:]))


def period_name(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")

"""Lays partitions out as a grid: a row for each day, month or year, and a cell for each of its parts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from dateutil.relativedelta import relativedelta

from wap.profile.cadence import Cadence
from wap.steps.board import State, Tile, worst

ROWS = 18  # of a page; a year and a half of days fills a screen
_INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True)
class Cell:
    """With no tiles and no state, nothing was due there."""

    label: str
    tiles: Sequence[Tile] = ()
    state: State | None = None

    @classmethod
    def of(cls, tiles: Sequence[Tile], period: str = "") -> "Cell":
        first = worst(tiles)
        if not tiles[1:]:
            batch = f", batch {first.judged.batch}" if first.judged and not first.moment else ""
            return cls(f"{first.key}{batch}: {first.state}", tiles, first.state)
        count = sum(tile.state is first.state for tile in tiles)
        return cls(f"{period}: {count:,} of {len(tiles):,} partitions {first.state}", tiles, first.state)


@dataclass(frozen=True)
class Calendar:
    headings: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell]]]  # the newest first
    has_older: bool


@dataclass(frozen=True)
class _Grain:
    row_start: relativedelta  # takes a moment to the start of its row
    row: relativedelta
    cell: relativedelta | timedelta
    part: str  # of a moment, which tells its cell
    first: int  # that part, in the first cell
    row_format: str
    cell_format: str
    headings: Sequence[str]


_MIDNIGHT = relativedelta(hour=0, minute=0, second=0, microsecond=0)
_HOURS = _Grain(
    *(_MIDNIGHT, relativedelta(days=1), timedelta(hours=1), "hour", 0, "%a %d %b %Y", "%Y-%m-%d %H:00"),
    headings=[f"{hour:02}" for hour in range(24)],
)
_DAYS = _Grain(
    *(_MIDNIGHT + relativedelta(day=1), relativedelta(months=1), timedelta(days=1), "day", 1, "%b %Y", "%Y-%m-%d"),
    headings=[str(day) for day in range(1, 32)],
)
_MONTHS = _Grain(
    *(_MIDNIGHT + relativedelta(month=1, day=1), relativedelta(years=1), relativedelta(months=1), "month", 1),
    *("%Y", "%Y-%m"),
    headings=[f"{datetime(2000, month, 1):%b}" for month in range(1, 13)],
)


def calendar(tiles: Sequence[Tile], page: int = 0) -> Calendar | None:
    """None where no key tells a time. Rows with no partition are left out, so a stray date makes no long gap."""
    if (cadence := Cadence.of([tile.key for tile in tiles])) is None:
        return None
    grain = _MONTHS if isinstance(cadence.step, int) else _DAYS if cadence.step.days else _HOURS
    timed = [(moment, tile) for tile in tiles if (moment := tile.moment)]
    rows: dict[datetime, dict[int, list[Tile]]] = {}
    for moment, tile in timed:
        rows.setdefault(moment + grain.row_start, {}).setdefault(getattr(moment, grain.part), []).append(tile)

    def cell(row: datetime, number: int) -> Cell:
        with suppress(OverflowError, ValueError):  # at the end of the year 9999
            start = row + grain.cell * number
            period = start.strftime(grain.cell_format)
            if own := rows[row].get(number + grain.first):
                return Cell.of(own, period)
            due = cadence.start(cadence.number(start + grain.cell - _INSTANT))
            if start <= due < row + grain.row and timed[0][0] < due < timed[-1][0]:
                return Cell(f"{period}: missing", state=State.MISSING)
        return Cell("")

    starts = sorted(rows, reverse=True)[page * ROWS :]
    shown = [(at.strftime(grain.row_format), [cell(at, n) for n in range(len(grain.headings))]) for at in starts[:ROWS]]
    return Calendar(grain.headings, shown, has_older=bool(starts[ROWS:]))


def period_name(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")

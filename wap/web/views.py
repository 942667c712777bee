"""One table's views. Each returns what its template needs."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from starlette.requests import Request

from wap.adapters.ledger.survey import Facts
from wap.core.errors import UsageError
from wap.core.model.incident import KINDS, Incident
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.timeline import place
from wap.features.incidents.masking import masked_incident
from wap.features.reading.quality.dimensions import Dimension
from wap.gate.context import TableContext
from wap.reporting.board import State, Tile, tiles_of, versions_of
from wap.reporting.explain import explanations
from wap.reporting.scorecard import scorecard as scorecard_of
from wap.reporting.trends import trends
from wap.web import graphs
from wap.web.calendar import Cell, calendar, period_name
from wap.web.overdue import with_absent
from wap.web.overview import latest_batches
from wap.web.partition_details import details_of
from wap.web.states import facts_of, repairs_among, shown_state

Context = dict[str, Any]
_LISTED = 200  # partitions to a page, where there is no calendar for them
_PAGE_DIGITS = 6


class NotFound(UsageError):
    """The address names something that does not exist."""


def partitions(ctx: TableContext, request: Request) -> Context:
    facts = facts_of(ctx)
    every = with_absent(facts, tiles_of(facts), ctx.contract)
    series = key_of(request, "series")
    tiles = every if series is None else _of_series(every, series)
    return {**partition_layout(facts, tiles, page_of(request)), "series": series, "choices": _series(every, timed=True)}


def partition_layout(facts: Facts, tiles: Sequence[Tile], page: int = 0) -> Context:
    grid = calendar(tiles, page)
    untimed = [tile for tile in tiles if not tile.moment]
    is_whole = len(tiles) == 1 and not tiles[0].key.parts
    listed = (latest_batches(facts, untimed)[::-1] if is_whole and facts.judged else untimed)[page * _LISTED :]
    return {
        "calendar": grid,
        "listed": [Cell.of([tile]) for tile in listed[:_LISTED]],
        "counts": Counter(map(shown_state, tiles)),
        "rows": sum(tile.signal.rows for tile in tiles if tile.signal),
        "overdue": [each for each in facts.incidents if not each.batch and not each.key.parts],
        "page": page,
        "has_more": bool(listed[_LISTED:] or (grid and grid.has_older)),
    }


def period(ctx: TableContext, request: Request) -> Context:
    facts = facts_of(ctx)
    every = with_absent(facts, tiles_of(facts), ctx.contract)
    try:
        first, last = (datetime.fromisoformat(request.query_params[end]) for end in ("first", "last"))
        tiles = [tile for tile in every if tile.moment and first <= tile.moment <= last]
    except (KeyError, ValueError, TypeError):
        raise UsageError("This address names no period. Choose one in the calendar.") from None
    name = " to ".join(dict.fromkeys(map(period_name, (first, last))))
    return {"name": name, "listed": [Cell.of([tile]) for tile in tiles]}


def partition(ctx: TableContext, request: Request) -> Context:
    key, batch = key_of(request, "key") or PartitionKey(), request.query_params.get("batch")
    facts = facts_of(ctx, key)
    tile = _tile(facts, key, batch)
    if tile is None and not batch:  # only the other partitions tell whether it is late
        whole = facts_of(ctx)
        absent = with_absent(whole, tiles_of(whole), ctx.contract)
        tile = next((each for each in absent if each.key == key and (each.given_up or each.state is State.LATE)), None)
    if tile is None:
        raise NotFound(f"{ctx.name} has no audit of {key}{f' in batch {batch}' if batch else ''}.")
    return {"details": details_of(ctx, facts, tile), "series": place(key).series}


def named_incident(ctx: TableContext, request: Request) -> Incident:
    id_ = request.path_params["id"]
    found = ctx.ledger.incidents.get(id_) if ctx.has_ledger else None
    if found is None or found.table != ctx.name:
        raise NotFound(f"{ctx.name} has no incident {id_}.")
    return found


def incident(ctx: TableContext, request: Request) -> Context:
    own = named_incident(ctx, request)
    facts = facts_of(ctx, own.key)
    awaited = None if own.closed_at else Tile(own.key, State.LATE, None, own, facts.signals.get(own.key))
    tile = _tile(facts, own.key, own.batch) if own.batch else awaited
    details = tile and details_of(ctx, facts, tile)
    (explanation,) = explanations(ctx, [masked_incident(ctx, own)])
    return {
        "incident": explanation.incident,
        "explanation": explanation,
        "is_repaired": bool(repairs_among(explanation.decisions)),
        "details": details,
        "series": place(own.key).series,
        "kinds": KINDS,
    }


def scorecard(ctx: TableContext, request: Request) -> Context:
    return {"card": scorecard_of(ctx) if ctx.has_ledger else None}


def metrics(ctx: TableContext, request: Request) -> Context:
    facts, page = facts_of(ctx), page_of(request)
    every = [tile for tile in tiles_of(facts) if tile.judged]
    choices = _series(every, timed=any(tile.moment for tile in every))
    series = key_of(request, "series") or next(iter(choices), PartitionKey())
    tiles = graphs.history(facts, [tile for tile in every if place(tile.key).series == series])
    if near := request.query_params.get("near"):
        page = sum(str(tile.moment) > near for tile in tiles) // graphs.POINTS
    end = max(len(tiles) - page * graphs.POINTS, 0)
    chosen = list(dict.fromkeys(request.query_params.getlist("column")))[:2]
    found = trends(ctx, facts, tiles[max(end - graphs.POINTS, 0) : end], chosen)
    return {
        "trends": found,
        "charts": graphs.metric_charts(ctx.name, found, request.state.links),
        "chosen": chosen,
        "series": series if series.parts else None,
        "choices": choices,
        "page": page,
        "has_more": end > graphs.POINTS,
    }


def quality(ctx: TableContext, request: Request) -> Context:
    facts, page = facts_of(ctx), page_of(request)
    periods, has_more = graphs.periods_of(facts, tiles_of(facts), page)
    charts = graphs.quality_charts(ctx, facts, periods, request.state.links)
    return {"charts": charts, "dimensions": list(Dimension), "page": page, "has_more": has_more}


def page_of(request: Request) -> int:
    stated = request.query_params.get("page", "0")
    if not (stated.isascii() and stated.isdigit() and len(stated) <= _PAGE_DIGITS):
        raise UsageError("page in this address is not a page's number. Take it out.")
    return int(stated)


def key_of(request: Request, name: str) -> PartitionKey | None:
    if not (stated := request.query_params.get(name)):
        return None
    with suppress(ValueError, AttributeError, RecursionError):
        key = PartitionKey.from_json(stated)
        key.to_json().encode()
        return key
    raise UsageError(f'{name} in this address names no partition. Write it as {{"day": "2024-03-01"}}.')


def _tile(facts: Facts, key: PartitionKey, batch: str | None) -> Tile | None:
    if batch:
        return next((tile for tile in versions_of(facts, key) if tile.judged and tile.judged.batch == batch), None)
    return next((tile for tile in tiles_of(facts) if tile.key == key), None)


def _series(tiles: Sequence[Tile], *, timed: bool) -> list[PartitionKey]:
    return in_order({place(tile.key).series for tile in tiles if tile.judged and bool(tile.moment) == timed})


def _of_series(tiles: Sequence[Tile], series: PartitionKey) -> list[Tile]:
    """Returns the tiles of one series. A whole period that is late counts as late in each series."""
    return [tile for tile in tiles if set(place(tile.key).series.parts) <= set(series.parts)]

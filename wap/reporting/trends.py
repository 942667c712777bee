"""Follows the metrics of a series of partitions over time, from stored profiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from wap.adapters.ledger.survey import Facts, LedgerReader, PartitionVerdict
from wap.core.errors import UsageError, did_you_mean
from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import place
from wap.core.profile.bands import ChartPoint, Reading, bands
from wap.core.profile.build import SAFE_STATS
from wap.core.profile.clocks import Clock
from wap.core.profile.history import UNTIMED_REACH, Past
from wap.core.profile.metrics import Metric
from wap.core.profile.model import Profile
from wap.features.incidents.masking import hidden_among
from wap.gate.context import TableContext
from wap.reporting.board import Tile, survey
from wap.reporting.profile_view import ProfileView


@dataclass(frozen=True)
class Trends:
    columns: Sequence[str] = ()  # all that have metrics
    related: Sequence[str] = ()  # to the first column asked for
    hidden: bool = False  # the metrics that tell of values are left out
    tiles: Sequence[Tile] = ()
    readings: dict[Metric, list[Reading]] = field(default_factory=dict)  # one for each tile
    lacking: int = 0  # of the tiles, how many do not have the columns asked for


def trends(ctx: TableContext, facts: Facts, tiles: Sequence[Tile], columns: Sequence[str]) -> Trends:
    """Returns the metrics of one column, of the relation of two, or with none of the rows.

    `tiles` must belong to one series, and be in order.
    """
    if not (judged := [tile.judged for tile in tiles if tile.judged]):
        return Trends()
    reader = survey(ctx)
    shown = _pasts(reader, judged)
    if not (tiles := [tile for tile in tiles if tile.judged in shown]):
        return Trends()
    shapes = list(dict.fromkeys(past.trace.columns for past in reversed(shown.values())))
    known = list(dict.fromkeys(name for shape in shapes for name in shape))
    _require_known(ctx, columns, known)
    if not (having := [past for past in shown.values() if set(columns) <= set(past.trace.columns)]):
        return Trends(known, tiles=tiles, lacking=len(tiles))
    like = having[-1].profile
    # A shape at a time, as a column may be a sensitive one renamed only where that one is absent.
    hidden = {name for shape in shapes for name in hidden_among(ctx.contract, [*shape, *tiles[0].key.columns])}
    points = _timed(ctx, tiles, shown) if tiles[0].moment else _untimed(ctx, facts, tiles[0].key, shown)
    is_hidden = not hidden.isdisjoint(columns)
    readings = {
        metric: found
        for metric, found in bands(points, like, columns).items()
        if (metric.kind in SAFE_STATS or not is_hidden) and not all(math.isnan(each.value) for each in found)
    }
    strong = ProfileView(ctx.name, tiles[-1].key, "", like).without(hidden.__contains__).strong_relations
    related = {name for pair in strong if columns and columns[0] in pair.columns for name in pair.columns}
    return Trends(known, sorted(related - set(columns[:1])), is_hidden, tiles, readings, len(shown) - len(having))


def _require_known(ctx: TableContext, columns: Sequence[str], shown: Sequence[str]) -> None:
    """Refuses a column that no batch has ever had."""
    if unseen := [name for name in columns if name not in shown]:
        ever = {name for batch in ctx.ledger.batches.recent(None) for name in batch.schema.names}
        for name in (name for name in unseen if name not in ever):
            raise UsageError(f"{ctx.name} has no profile of a column {name}.{did_you_mean(name, shown)}")


def _timed(ctx: TableContext, tiles: Sequence[Tile], shown: dict[PartitionVerdict, Past]) -> list[ChartPoint]:
    own = {tile.moment: shown[tile.judged] for tile in tiles if tile.judged}
    earlier = ctx.ledger.history.needed_for([tile.key for tile in tiles], None, ctx.contract.timezone)
    normal = {at: past for past in earlier if (at := place(past.key).moment)}
    holiday = ctx.contract.anomalies.holiday
    moments: list[datetime] = sorted({*filter(None, own), *normal})
    local = Clock.of(tiles[0].key, ctx.contract.timezone).local
    return [ChartPoint(local(at), own.get(at), None if holiday(local(at)) else normal.get(at)) for at in moments]


def _untimed(
    ctx: TableContext, facts: Facts, key: PartitionKey, shown: dict[PartitionVerdict, Past]
) -> list[ChartPoint]:
    entered = {entry.audit for entry in ctx.ledger.history.entered() if entry.key == key and not entry.excluded}
    every = [each for each in facts.judged if each in shown or (each.key == key and each.audit in entered)]
    first, last = (every.index(each) for each in (next(iter(shown)), next(reversed(shown))))
    every = every[max(first - UNTIMED_REACH, 0) : last + 1]
    pasts = _pasts(survey(ctx), [each for each in every if each not in shown]) | shown
    return [ChartPoint(None, shown.get(each), pasts.get(each) if each.audit in entered else None) for each in every]


def _pasts(reader: LedgerReader, audits: Sequence[PartitionVerdict]) -> dict[PartitionVerdict, Past]:
    def profile(judged: PartitionVerdict) -> Profile:
        found = reader.profile(judged)
        assert found is not None
        return found

    stored = zip(audits, reader.traces(audits), strict=True)
    return {each: Past(each.key, trace, partial(profile, each), muted) for each, (trace, muted) in stored if trace}

"""Turns a table's metrics and quality scores into charts."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

from wap.adapters.ledger.survey import Facts
from wap.core.model.words import figure
from wap.core.profile.bands import Reading
from wap.core.profile.metrics import KINDS, Metric, Scale
from wap.features.reading.quality.dimensions import Dimension
from wap.gate.context import TableContext
from wap.reporting.board import Tile, by_moment, tiles_of, versions_of, worst
from wap.reporting.scores import Score, scores, timeliness
from wap.reporting.trends import Trends
from wap.web.calendar import period_name
from wap.web.charts import Chart, Formatter, Point, chart
from wap.web.links import Links
from wap.web.rendering import percent

POINTS = 60  # of a chart; each band is a forecast of its own, and two months of days show the weeks
_SCORED_PARTITIONS = 600  # each has its checks read; with many series, fewer periods are shown
_LONGEST_FIGURE = 9  # characters that fit beside a chart


def history(facts: Facts, tiles: Sequence[Tile]) -> list[Tile]:
    """Returns the tiles to chart for one series. If its key has no time, these are its batches."""
    return [tile for tile in tiles if tile.moment] or [each for t in tiles[:1] for each in versions_of(facts, t.key)]


def metric_charts(table: str, found: Trends, links: Links) -> list[Chart]:
    shared = [(_label(tile), tile.state, links.tiles(table, tile)) for tile in found.tiles]

    def drawn(metric: Metric, readings: Sequence[Reading]) -> Chart:
        points = [Point(label, each, state, href) for (label, state, href), each in zip(shared, readings, strict=True)]
        words = metric.words.removeprefix("the ").removesuffix(",")
        title = f"whether {words} repeats the partition before" if metric.kind == "frozen" else words
        is_share = KINDS[metric.kind].scale is Scale.SHARE
        spell: Formatter = percent if is_share else _count if metric.kind in ("rows", "distinct") else _number
        return chart(title, points, spell, 1 if is_share else math.inf)

    charts = [drawn(metric, readings) for metric, readings in found.readings.items()]
    return sorted(charts, key=lambda each: len(each.marks) < len(shared) / 2)  # those that are seldom known come last


def quality_charts(
    ctx: TableContext, facts: Facts, periods: Sequence[Sequence[Tile]], links: Links
) -> dict[Dimension, Chart]:
    labels = [_label(worst(period)) for period in periods]
    series: dict[Dimension, Sequence[tuple[str, Score | None]]] = {
        dimension: list(zip(labels, found, strict=True)) for dimension, found in scores(ctx, periods).items()
    }
    if due := timeliness(ctx, facts, tiles_of(facts), datetime.now(UTC)):
        series[Dimension.TIMELINESS] = [(f"due {period_name(at)}", score) for at, score in due.items()]

    def point(label: str, score: Score | None) -> Point:
        if score is None:
            return Point(label, Reading(math.nan))
        tile, reason = score.tile, score.reason if score.share < 1 else ""
        state, href = (tile.state, links.tiles(ctx.name, tile)) if tile else (None, None)
        return Point(label, Reading(score.share), state, href, reason)

    return {name: chart(name, [point(*each) for each in found], percent, 1) for name, found in series.items()}


def periods_of(facts: Facts, tiles: Sequence[Tile], page: int = 0) -> tuple[list[list[Tile]], bool]:
    """Returns one chart's periods, and whether there are older ones. If keys have no time, a batch is a period."""
    periods = list(by_moment(tile for tile in tiles if tile.judged).values())
    if not periods:
        by_batch: dict[str, list[Tile]] = {}
        versions = [each for tile in tiles[-_SCORED_PARTITIONS:] for each in versions_of(facts, tile.key)]
        for judged, tile in sorted(((e.judged, e) for e in versions if e.judged), key=lambda pair: pair[0].at):
            by_batch.setdefault(judged.batch, []).append(tile)
        periods = list(by_batch.values())
    widest = max(map(len, periods[-POINTS:]), default=1)
    count = max(min(POINTS, _SCORED_PARTITIONS // widest), 1)
    end = max(len(periods) - page * count, 0)
    return periods[max(end - count, 0) : end], end > count


def _label(tile: Tile) -> str:
    moment = tile.moment or (tile.judged and tile.judged.at)
    return period_name(moment) if moment else str(tile.key)


def _count(value: float, width: float) -> str:
    return _number(round(value, 1) if width < 1 else round(value), 0)


def _number(value: float, width: float) -> str:
    text = figure(value, width)
    return text if len(text) <= _LONGEST_FIGURE else f"{value:.4g}"

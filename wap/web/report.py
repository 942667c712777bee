"""Builds one HTML file on a table or a batch, from the page's own templates."""

from dataclasses import replace
from datetime import UTC, datetime

from wap.adapters.ledger.survey import Facts
from wap.api import Project
from wap.core.errors import UsageError
from wap.core.model.batch import ADOPTED
from wap.core.model.report import PartitionReport, Verdict
from wap.core.model.timeline import in_time_order, place
from wap.features.reading.quality.dimensions import Dimension
from wap.gate.audit.audit import report_on
from wap.gate.context import TableContext
from wap.gate.state.sync import sync_ledger
from wap.reporting.board import State, Tile, tiles_of, urgency
from wap.reporting.trends import trends
from wap.web import graphs
from wap.web.links import Anchors
from wap.web.overdue import leaves_some_out, with_absent
from wap.web.partition_details import details_of
from wap.web.poller import problems_of
from wap.web.rendering import FILE_POLICY, render
from wap.web.site import Entry
from wap.web.states import facts_of, shown_state
from wap.web.views import partition_layout

_DETAILED = 50  # partitions in full, the most pressing first, which keeps the file small enough to send
_PAGES = 7  # of the calendar: ten years of days


def report(project: Project, table: str, batch: str | None) -> str:
    ctx = project.context(table)
    entry = Entry(table, ctx.contract, problems_of(project, table, watching=False))
    facts = facts_of(ctx)
    tiles = _of_batch(ctx, facts, batch) if batch else tiles_of(facts)
    newest_first = tiles[::-1]
    ranked = sorted(newest_first, key=urgency)
    notable = [tile for tile in ranked if shown_state(tile) not in (State.PASS, State.ADOPTED)]
    detailed = (notable or ranked[:1])[:_DETAILED]
    links = Anchors({(t.key, t.judged.batch): number for number, t in enumerate(detailed, 1) if t.judged})
    shown = (Facts(), tiles) if batch else (facts, with_absent(facts, tiles, ctx.contract))
    layouts = [partition_layout(*shown)]
    while layouts[-1]["has_more"] and len(layouts) < _PAGES:
        layouts.append(partition_layout(*shown, len(layouts)))
    around = _up_to(facts, tiles)
    series = next((place(tile.key).series for tile in ranked if tile.judged), None)
    own = graphs.history(facts, [tile for tile in around if tile.judged and place(tile.key).series == series])
    return render(
        "report",
        links=links,
        policy=FILE_POLICY,
        entry=entry,
        batch=batch,
        now=datetime.now(UTC),
        layouts=layouts,
        has_more_late=not batch and leaves_some_out(tiles, ctx.contract, datetime.now(UTC)),
        detailed=[details_of(ctx, facts, tile) for tile in detailed],
        left_out=len(notable[_DETAILED:]),
        series=series,
        metrics=graphs.metric_charts(table, trends(ctx, facts, own[-graphs.POINTS :], ()), links),
        charts=graphs.quality_charts(ctx, facts, graphs.periods_of(facts, around)[0], links),
        dimensions=list(Dimension),
    )


def _up_to(facts: Facts, tiles: list[Tile]) -> list[Tile]:
    """Returns these tiles, together with the table's other partitions that are no later."""
    last = max((tile.moment for tile in tiles if tile.moment), default=None)
    earlier = [tile for tile in tiles_of(facts) if not (last and tile.moment and tile.moment > last)]
    every = {tile.key: tile for tile in (*earlier, *tiles)}
    return [every[key] for key in in_time_order(every)]


def _of_batch(ctx: TableContext, facts: Facts, id_: str) -> list[Tile]:
    batch = ctx.ledger.batch(id_)
    if (audit := ctx.ledger.audits.latest(id_)) is None:
        raise UsageError(f"Batch {id_} has not been audited. Run: wap audit {ctx.name} {id_}")
    judged = {each.key: each for each in facts.judged if each.audit == audit.id}
    held = {each.key: each for each in facts.incidents if each.batch == id_}
    reports = {each.key: each for each in report_on(ctx, batch, audit, sync_ledger(ctx, audit.partitions)).partitions}
    tiles = []
    for key in in_time_order(judged):
        state = State.ADOPTED if batch.folder == ADOPTED else State.HELD if key in held else _state(reports[key])
        tile, signal = Tile(key, state, judged[key], held.get(key)), facts.signals.get(key)
        tiles.append(
            replace(tile, signal=signal)
            if key in held or (signal and signal.batch in (id_, reports[key].repaired_in))
            else tile
        )
    return tiles


def _state(partition: PartitionReport) -> State:
    if partition.overridden_by:
        return State.OVERRIDDEN
    if partition.verdict is Verdict.FAIL:
        return State.FAILED
    return State(partition.verdict.value) if partition.published or partition.superseded_by else State.UNPUBLISHED

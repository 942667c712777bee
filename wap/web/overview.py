"""The views across tables: a summary of each, and their incidents."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from wap.adapters.ledger.survey import Facts, LedgerReader
from wap.core.errors import WapError
from wap.core.model.incident import Incident
from wap.features.incidents.masking import masked_incident, without_evidence
from wap.features.monitoring.deadlines import timetable
from wap.gate.context import TableContext
from wap.gate.state.dependencies import Dependencies
from wap.reporting.board import State, Tile, by_moment, survey, tiles_of, versions_of, worst
from wap.web.calendar import Cell, period_name
from wap.web.overdue import leaves_some_out, overdue_tiles
from wap.web.safety import DaySafety, Safety, safety_of, yesterday, zone_of
from wap.web.site import Entry, Site
from wap.web.states import OUTAGE, kind_of, repairs_among, with_repairs

STRIP = 21  # periods; three weeks of days
INCIDENTS_PER_PAGE = 50


@dataclass(frozen=True)
class TableSummary:
    entry: Entry
    strip: Sequence[Cell]
    latest: Tile | None
    held: int
    late: int
    outages: int
    published_at: datetime | None
    recent: Sequence[Tile]
    safety: DaySafety
    has_more_late: bool  # than are counted
    sources: Sequence[tuple[str, DaySafety]] = ()  # the tables that it is made from, the nearest first

    @property
    def needs_attention(self) -> bool:
        troubles = (self.entry.errors, self.entry.risk, self.held, self.late, self.outages)
        return any(troubles) or self.safety.verdict is Safety.UNSAFE


class _Known(NamedTuple):
    basis: object  # the ledger's stamp and the contract
    until: datetime  # the next midnight or deadline
    summary: TableSummary


class Overview:
    """Keeps each table's summary, and makes it again only after something has happened to the table, or is due."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._known: dict[str, _Known] = {}

    def summaries(self, day: date | None = None, of: str | None = None) -> list[TableSummary]:
        """Returns each table's summary, with those that need attention first. The day is yesterday by default.

        `of` narrows them to one table and those that it is made from.
        """
        entries, now = self._site.entries(), datetime.now(UTC)
        if not entries:
            return []
        dependencies = Dependencies(self._site.among_others(self._site.context(entries[of or next(iter(entries))])))
        entries = {name: entries[name] for name in [of, *dependencies.sources(of)]} if of else entries
        found = {}
        for name, summary in self._current(entries, now).items():
            if entries[name].errors:  # the ledger may be behind a table that cannot be reached
                summary = replace(summary, safety=DaySafety(Safety.UNKNOWN, day))
            elif day:
                summary = replace(
                    summary, safety=safety_of(self._site.context(entries[name]), day, summary.recent, now)
                )
            found[name] = replace(summary, entry=entries[name])
        sourced = (
            replace(each, sources=[(other, found[other].safety) for other in dependencies.sources(name)])
            for name, each in found.items()
        )
        return sorted(sourced, key=lambda each: not each.needs_attention)

    def _current(self, entries: Mapping[str, Entry], now: datetime) -> dict[str, TableSummary]:
        reader, known = _survey(self._site, entries), dict(self._known)
        stamps = reader.stamps() if reader else {}
        bases = {name: (stamps.get(name), entry.contract) for name, entry in entries.items()}
        changed = [n for n in entries if n not in known or known[n].basis != bases[n] or known[n].until <= now]
        facts = reader.recent_facts(changed, STRIP) if reader and changed else {}
        for name in changed:
            ctx = self._site.context(entry := entries[name])
            summary = _summary(ctx, entry, with_repairs(ctx.ledger, facts[name]) if facts else Facts(), now)
            known[name] = _Known(bases[name], _lasts_until(summary, now), summary)
        self._known = known
        return {name: known[name].summary for name in entries}


def _summary(ctx: TableContext, entry: Entry, facts: Facts, now: datetime) -> TableSummary:
    tiles, contract = tiles_of(facts), entry.contract
    overdue = overdue_tiles(facts, tiles, contract, now) if contract else []
    tiles = sorted([*tiles, *overdue], key=lambda tile: tile.moment or datetime.min)
    # Open incidents from before the periods that were read would make those look like one run.
    first = min((tile.moment for tile in tiles if tile.judged and tile.moment), default=datetime.min)
    if periods := [(period_name(at), own) for at, own in by_moment(tiles).items() if at >= first]:
        strip = [Cell.of(own, name) for name, own in periods[-STRIP:]]
        audited = [tile for _, own in periods if (tile := worst(own)).judged]
    else:
        audited = latest_batches(facts, tiles)[-STRIP:]
        strip = [Cell.of([tile]) for tile in audited]
    latest = next((tile for tile in reversed(audited) if tile.judged), None)
    kinds = Counter(map(kind_of, facts.incidents))
    counts = kinds[State.HELD], kinds[State.LATE] + sum(tile.state is State.LATE for tile in overdue), kinds[OUTAGE]
    safety = safety_of(ctx, yesterday(contract, now), tiles, now) if contract else DaySafety(Safety.UNKNOWN)
    has_more_late = contract is not None and leaves_some_out(tiles, contract, now)
    return TableSummary(entry, strip, latest, *counts, facts.published_at, tiles, safety, has_more_late)


def _lasts_until(summary: TableSummary, now: datetime) -> datetime:
    if (contract := summary.entry.contract) is None or summary.safety.is_provisional:
        return now
    midnight = datetime.combine(yesterday(contract, now) + timedelta(days=2), time(), ZoneInfo(zone_of(contract)))
    return min(midnight, times.next_deadline(now)) if (times := timetable(contract)) else midnight


def latest_batches(facts: Facts, tiles: Sequence[Tile]) -> list[Tile]:
    """Returns the tiles for keys with no time: every batch if there is one key, or else each key's last batch."""
    if len(tiles) != 1:
        return list(tiles)
    return versions_of(facts, tiles[0].key) + [tile for tile in tiles if tile.state is State.LATE]


def incidents(site: Site, entries: Mapping[str, Entry], *, closed: bool, page: int) -> tuple[list[Incident], int]:
    """Returns one page of incidents, and how many there are in all."""
    if (reader := _survey(site, entries)) is None:
        return [], 0
    found, total = reader.incidents(entries, closed=closed, skip=page * INCIDENTS_PER_PAGE, count=INCIDENTS_PER_PAGE)
    contexts = {each.table: site.context(entries[each.table]) for each in found}

    def masked(incident: Incident) -> Incident:
        try:
            return masked_incident(contexts[incident.table], incident)
        except WapError:  # its contract is broken, which its own views say
            return without_evidence(incident)

    return list(map(masked, found)), total


def annotations(site: Site, found: Sequence[Incident]) -> dict[str, object]:
    """Returns the incidents that these are part of, and the ids of those that a repair closed."""
    ledgers = {table: site.project.context(table).ledger for table in {each.table for each in found}}
    parts = {each.part_of: each.table for each in found if each.part_of}
    closed = {each.table for each in found if each.closed_at}
    return {
        "roots": {id_: ledgers[table].incidents.get(id_) for id_, table in parts.items()},
        "repaired": {record.incident for table in closed for record in repairs_among(ledgers[table].decisions.all())},
    }


def _survey(site: Site, entries: Mapping[str, Entry]) -> LedgerReader | None:
    ctx = next(map(site.context, entries.values()), None)
    return survey(ctx) if ctx and ctx.has_ledger else None

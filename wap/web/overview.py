"""The views across tables: a summary of each, and their incidents."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from wap.adapters.ledger.survey import Facts, LedgerReader
from wap.core.errors import WapError
from wap.core.model.incident import Incident
from wap.features.incidents.masking import masked_incident, without_evidence
from wap.reporting.board import State, Tile, by_moment, survey, tiles_of, versions_of, worst
from wap.web.calendar import Cell, period_name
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

    @property
    def needs_attention(self) -> bool:
        return bool(self.entry.errors or self.entry.risk or self.held or self.late or self.outages)


class Overview:
    """Keeps each table's summary, and reads it again only after something has happened to the table."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._known: dict[str, tuple[object, TableSummary]] = {}

    def summaries(self) -> list[TableSummary]:
        """Returns each table's summary, with those that need attention first."""
        entries, known = self._site.entries(), dict(self._known)
        reader = _survey(self._site, entries)
        stamps = reader.stamps() if reader else {}
        changed = [name for name in entries if name not in known or known[name][0] != stamps.get(name)]
        facts = reader.recent_facts(changed, STRIP) if reader and changed else {}
        facts = {name: with_repairs(self._site.context(entries[name]).ledger, own) for name, own in facts.items()}
        known |= {name: (stamps.get(name), _summary(entries[name], facts.get(name, Facts()))) for name in changed}
        self._known = known
        found = [replace(known[name][1], entry=entry) for name, entry in entries.items()]
        return sorted(found, key=lambda each: not each.needs_attention)


def _summary(entry: Entry, facts: Facts) -> TableSummary:
    tiles = tiles_of(facts)
    # Open incidents from before the periods that were read would make those look like one run.
    first = min((tile.moment for tile in tiles if tile.judged and tile.moment), default=datetime.min)
    if periods := [(period_name(at), own) for at, own in by_moment(tiles).items() if at >= first]:
        strip = [Cell.of(own, name) for name, own in periods[-STRIP:]]
    else:
        strip = [Cell.of([tile]) for tile in latest_batches(facts, tiles)[-STRIP:]]
    kinds = Counter(map(kind_of, facts.incidents))
    audited = [tile for cell in strip if (tile := worst(cell.tiles)).judged]
    counts = kinds[State.HELD], kinds[State.LATE], kinds[OUTAGE]
    return TableSummary(entry, strip, audited[-1] if audited else None, *counts, facts.published_at)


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

"""Works out the state of each partition. It reads only the ledger, so it is quick and needs no storage."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from wap.adapters.ledger.survey import Facts, LedgerReader, PartitionVerdict, SignalSummary
from wap.core.errors import PermanentError
from wap.core.model.incident import Incident
from wap.core.model.partition import PartitionKey
from wap.core.model.report import Verdict
from wap.core.model.timeline import in_time_order, place
from wap.features.reading.quality.expected import absent
from wap.gate.context import TableContext


class State(StrEnum):
    """A partition's state. The members are in order of urgency, the most urgent first."""

    HELD = "held"
    FAILED = "failed"  # in a shadow audit, or in a batch that was given up or replaced
    LATE = "late"
    MISSING = "missing"
    UNPUBLISHED = "unpublished"
    OVERRIDDEN = "overridden"
    WARN = "warn"
    PASS = "pass"
    ADOPTED = "adopted"


_URGENCY = {state: rank for rank, state in enumerate(State)}
_OF_VERDICT: dict[str, State] = {Verdict.PASS: State.PASS, Verdict.WARN: State.WARN, Verdict.FAIL: State.FAILED}


@dataclass(frozen=True, slots=True)
class Tile:
    """A partition with its state, and the records that the state rests on."""

    key: PartitionKey
    state: State
    judged: PartitionVerdict | None = None  # the audit that its state rests on
    incident: Incident | None = None
    signal: SignalSummary | None = None
    given_up: Incident | None = None  # that a person closed by discarding its batch, or dismissing it

    @property
    def moment(self) -> datetime | None:
        return place(self.key).moment


def urgency(tile: Tile) -> int:
    return _URGENCY[tile.state]


def worst(tiles: Iterable[Tile]) -> Tile:
    return min(tiles, key=urgency)


def survey(ctx: TableContext) -> LedgerReader:
    return LedgerReader(ctx.database())


def facts_of(ctx: TableContext, key: PartitionKey | None = None) -> Facts:
    """Reads the verdicts, signals and open incidents of a table, or of one partition. It creates no ledger."""
    return survey(ctx).facts(ctx.name, key) if ctx.has_ledger else Facts()


def tiles_of(facts: Facts) -> list[Tile]:
    """Returns a tile for each partition, in time order."""
    audits: dict[PartitionKey, list[PartitionVerdict]] = defaultdict(list)
    for each in facts.judged:
        audits[each.key].append(each)
    # What is held comes before what is late. A late incident with no key is of the table, and of no partition.
    ranked = sorted(facts.incidents, key=lambda each: bool(each.batch))
    troubled = {each.key: each for each in ranked if each.key.parts or each.key in audits}
    keys = in_time_order({*audits, *troubled})
    tiles = [_tile(key, audits.get(key, []), facts.signals.get(key), troubled.get(key)) for key in keys]
    return _with_discards(facts, tiles)


def with_gaps(tiles: Sequence[Tile], zone: str | None = None, until: datetime | None = None) -> list[Tile]:
    """Adds a tile for each partition that a query would call missing, from the first to the last, or to `until`."""
    own, come = {tile.key: tile for tile in tiles}, [tile.key for tile in tiles if tile.judged]
    gaps = absent(come, (), until or datetime.max, zone, until_due=bool(until)) or ()
    return [own.get(key) or Tile(key, State.MISSING) for key in in_time_order({*own, *gaps})]


def _tile(
    key: PartitionKey, audits: Sequence[PartitionVerdict], signal: SignalSummary | None, incident: Incident | None
) -> Tile:
    def last_of(batch: str) -> PartitionVerdict | None:
        return next((each for each in reversed(audits) if each.batch == batch), None)

    if incident:
        own = last_of(incident.batch or (signal.batch if signal else ""))
        own = own or (audits[-1] if incident.is_stale and audits else None)  # it has come, and lost its signal
        return Tile(key, State.HELD if incident.batch else State.LATE, own, incident, signal)
    if signal:
        judged = last_of(signal.batch) or audits[-1]
        decided = State.ADOPTED if signal.adopted else State.OVERRIDDEN if signal.overridden_by else None
        return Tile(key, decided or _OF_VERDICT[judged.verdict], judged, None, signal)
    last = audits[-1]
    return Tile(key, _OF_VERDICT[last.verdict] if last.shadow else State.UNPUBLISHED, last)


def versions_of(facts: Facts, key: PartitionKey) -> list[Tile]:
    """Returns a tile for each batch of a partition, oldest first. This is the history of a key that has no time."""
    lasts = {each.batch: each for each in facts.judged if each.key == key}
    held = {each.batch: each for each in facts.incidents if each.key == key}
    signal, found = facts.signals.get(key), []
    for each in sorted(lasts.values(), key=lambda each: each.at):
        if each.batch in held or (signal and signal.batch == each.batch):
            found.append(_tile(key, [each], signal, held.get(each.batch)))
        else:
            found.append(Tile(key, _OF_VERDICT[each.verdict], each))
    return _with_discards(facts, found)


def _with_discards(facts: Facts, tiles: list[Tile]) -> list[Tile]:
    if not (discards := {(each.key, each.batch): each for each in facts.given_up}):
        return tiles
    return [
        replace(t, given_up=discards.get((t.key, t.judged.batch))) if t.judged and not (t.signal or t.incident) else t
        for t in tiles
    ]


def by_moment(tiles: Iterable[Tile]) -> dict[datetime, list[Tile]]:
    found: dict[datetime, list[Tile]] = {}
    for tile in tiles:
        if moment := tile.moment:
            found.setdefault(moment, []).append(tile)
    return found


def require_reachable(ctx: TableContext) -> None:
    """Raises if the table has signals but is not in storage, which the ledger alone cannot tell."""
    if not ctx.table.exists() and ctx.has_ledger and ctx.ledger.signals.columns() is not None:
        raise PermanentError(
            f"{ctx.name} has signals, but there is no table at {ctx.table}. "
            "Check its location in the contract, and that its storage is mounted."
        )

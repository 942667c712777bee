"""Brings the ledger level with the table's log, which decides what has been published."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from wap.adapters.ledger import Ledger
from wap.adapters.tables.files import file_prefix
from wap.adapters.tables.format import Changes, Snapshot
from wap.core.errors import ServiceError, Unsupported, UsageError
from wap.core.model.batch import Mode, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import Outcome, PartitionVersion, Publication, Signal
from wap.gate.context import TableContext
from wap.gate.state.candidates import audit_of, changes_of
from wap.gate.state.compare import changed_since
from wap.gate.state.mirror import mirror_signals
from wap.gate.state.overwritten import withdraw_overwritten
from wap.gate.state.recovery import recover
from wap.gate.state.withdrawing import follow_upstream

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableState:
    """Some partitions of a table, and their records in the ledger, at one moment."""

    snapshot: Snapshot | None
    sequence: int
    unfinished: Publication | None  # intended, and not yet signalled
    signals: Mapping[PartitionKey, Signal] = field(default_factory=dict)
    past_versions: Mapping[PartitionKey, list[PartitionVersion]] = field(default_factory=dict)

    def history(self, key: PartitionKey) -> PartitionHistory:
        return PartitionHistory.of(self.past_versions.get(key, ()), self.signals.get(key))


def sync_ledger(ctx: TableContext, keys: Collection[PartitionKey] | None = None, *, alone: bool = False) -> TableState:
    """Signals a publication whose commit has landed, and withdraws signals whose rows something else has changed.

    With no `keys` it has every signal, and no histories. `alone` leaves out the tables upstream and downstream.
    """
    ledger, signals_changed = ctx.ledger, False
    while True:
        sequence, unfinished = before = ledger.publications.last()
        marks, snapshot = ledger.signals.marks(), ctx.snapshot()
        if unfinished and record_outcome(ctx, unfinished):
            continue
        if snapshot is None:
            if ledger.signals.columns() is not None:  # they stay, as a mistyped location or lost mount may be why
                log.warning("%s has signals, but there is no table at %s", ctx.name, ctx.table)
            return TableState(None, sequence, unfinished)
        if withdraw_overwritten(ctx, snapshot):
            signals_changed = True
            continue
        since = marks.version if snapshot.id == marks.table_id else None
        commits = None if since is None else snapshot.changes_since(since)
        expiring = _expiring_signals(ctx.ledger, snapshot, commits)
        has_moved = (snapshot.id, snapshot.version) != (marks.table_id, marks.version)
        if has_moved or _has_lost_keys(snapshot, ledger.signals.columns() or ()):
            overtaken = _overtaken(ctx, snapshot, unfinished)
            own = set(overtaken)
            changed = [s for s in _changed_outside(ctx, snapshot, commits, since or 0, sequence) if s not in own]
            if ledger.publications.last() != before:
                continue
            recover(ctx.ledger, snapshot, since)
            if expiring := list(set(expiring) - own - set(changed)):  # before the mark moves past the reason for it
                ledger.signals.move(expiring, snapshot.version)
            ledger.signals.reconcile(overtaken, changed, snapshot.id, snapshot.version, sequence - bool(unfinished))
            for key in (signal.key for signal in changed):
                log.warning("The signal of %s, %s is withdrawn: its rows were changed outside wap", ctx.name, key)
            signals_changed = True
        elif expiring and ledger.publications.last() == before:
            with suppress(ServiceError, OSError):  # a consumer need not be allowed to write
                ledger.signals.move(expiring, snapshot.version)
                signals_changed = True
        signals_changed |= not alone and follow_upstream(ctx, lambda other: sync_ledger(other, (), alone=True))
        signals = ledger.signals.current(keys)
        past_versions = {} if keys is None else ledger.versions.of(keys, snapshot.id)
        if ledger.publications.last() == before:  # else the signals may be ahead of the snapshot
            break
    if signals_changed or keys is None or marks.cursor != marks.mirrored:
        try:
            mirror_signals(ctx, verify=signals_changed or keys is None)
        except (ServiceError, OSError, Unsupported) as error:  # a consumer need not be allowed to write
            log.warning("The mirror of the signals is behind: %s", error)
    return TableState(snapshot, sequence, unfinished, signals, past_versions)


def sync_signals(ctx: TableContext, keys: Collection[PartitionKey] | None = None) -> TableState:
    """Syncs for a call that needs only the signals. Where it cannot reach the table, it takes the ledger's word."""
    if ctx.is_reachable:
        if (table := (state := sync_ledger(ctx, keys)).snapshot) is None or table.id_at(table.version) is None:
            return state
        named = {key: replace(each, snapshot_id=table.id_at(each.version)) for key, each in state.signals.items()}
        return replace(state, signals=named)
    follow_upstream(ctx, lambda other: sync_ledger(other, (), alone=True))
    return TableState(None, *ctx.ledger.publications.last(), ctx.ledger.signals.current(keys))


def with_partitions(ledger: Ledger, state: TableState, keys: Collection[PartitionKey]) -> TableState:
    """Adds the records of more partitions. Should they be ahead of the snapshot, publishing audits again."""
    if not keys or state.snapshot is None:
        return state
    signals = ledger.signals.current(keys)
    past_versions = ledger.versions.of(keys, state.snapshot.id)
    return replace(state, signals={**signals, **state.signals}, past_versions={**past_versions, **state.past_versions})


def record_outcome(ctx: TableContext, publication: Publication) -> bool:
    """Records in the ledger how a publication and the rest of its group ended, and signals them if all landed.

    Returns False, and records nothing, while one of them has no commit with its number or has yet to be finished.
    """
    ended = []
    for member in ctx.ledger.publications.with_its_group(publication):
        try:
            outcome = _outcome(ctx.other(member.table), member)
        except UsageError as error:
            if member.table == ctx.name:
                raise
            raise UsageError(f"{ctx.name} has a publication to finish with {member.table}. {error}") from None
        if outcome is None:
            return False
        ended.append((member, outcome))
    vouched = all(outcome.landed and outcome.vouched for _, outcome in ended)
    ctx.ledger.publications.conclude([(member, replace(outcome, vouched=vouched)) for member, outcome in ended])
    return True


def _outcome(ctx: TableContext, publication: Publication) -> Outcome | None:
    table = ctx.snapshot()
    outcome = ctx.table.outcome(table, publication)
    if table is None or outcome is None or not outcome.landed:
        return outcome

    def staged() -> StagedRows | None:
        changes = changes_of(ctx, publication, audit_of(ctx.ledger, publication))
        return changes.rows if changes else None

    is_whole = ctx.table.confirm(table, publication, outcome, staged)
    return None if is_whole is None else replace(outcome, vouched=is_whole and outcome.version is not None)


def _overtaken(ctx: TableContext, table: Snapshot, unfinished: Publication | None) -> list[Signal]:
    """Returns the signals whose rows have given way to those of a publication that waits for its group."""
    outcome = unfinished and ctx.table.outcome(table, unfinished)
    return [*ctx.ledger.signals.current(unfinished.keys).values()] if unfinished and outcome and outcome.landed else []


def _has_lost_keys(table: Snapshot, columns: Collection[str]) -> bool:
    """Tells whether the signals name a column that the table lacks. Renaming one need not make a new version."""
    return any(table.schema.get_field_index(name) < 0 for name in columns)


def _expiring_signals(ledger: Ledger, table: Snapshot, commits: Changes | None) -> list[Signal]:
    """Returns the signals whose version is expiring, or has files that a VACUUM may now take."""
    signals = ledger.signals
    if (oldest := signals.oldest_version()) is None or oldest >= table.version:
        return []
    # In another layout, any commit may have rewritten a file that has rows of any partition.
    keys = commits.compacted() if commits and table.is_laid_out_by(signals.columns() or ()) else None
    if keys is None or table.is_expiring(oldest):  # all move at once, as each move rewrites the mirror
        return signals.older_than(table.version)
    return [signal for signal in signals.current(keys).values() if signal.version < table.version] if keys else []


def _changed_outside(
    ctx: TableContext, table: Snapshot, commits: Changes | None, since: int, sequence: int
) -> list[Signal]:
    """Returns the signals whose rows another writer has changed."""
    signals = ctx.ledger.signals
    if (columns := signals.columns()) is None:
        return []
    if _has_lost_keys(table, columns):
        return [*signals.current().values()]
    if commits is not None and not table.is_laid_out_by(columns):
        return [] if commits.are_all_by(ctx.ledger.writer, sequence) else _changed_in_other_layout(ctx, table, since)
    if commits is not None and (changes := commits.last_changes()) is not None:
        return [signal for signal in signals.current(changes).values() if changes[signal.key] > signal.version]
    past_versions = ctx.ledger.versions.of(None, table.id)
    current = ((signal, past_versions.get(key, [])) for key, signal in signals.current().items())
    return [
        s for s, past in current if not (_has_its_own_files(table, s, past) or _has_no_newer(table, s, past, since))
    ]


def _changed_in_other_layout(ctx: TableContext, table: Snapshot, since: int) -> list[Signal]:
    """Compares the rows themselves to find the changed signals, as a file may hold many partitions."""
    signals, by_version = ctx.ledger.signals.current(), defaultdict(list)
    for key, signal in signals.items():
        by_version[max(signal.version, since)].append(key)
    changed = (changed_since(ctx.engine, table, version, keys) for version, keys in by_version.items())
    return [signals[key] for keys in changed for key in keys]


def _has_its_own_files(table: Snapshot, signal: Signal, history: list[PartitionVersion]) -> bool:
    """Tells whether a partition has the very files that wap linked, for when the log cannot tell."""
    if not table.is_laid_out_by(signal.key.columns) or not table.has_plain_files:
        return False
    own = (signal.publication, *(each.entry.publication for each in PartitionHistory.of(history).parts() or ()))
    files = table.files.get(signal.key, ())
    linked = all(file.path.startswith(tuple(map(file_prefix, own))) for file in files)
    return linked and sum(map(table.rows_in, files)) == signal.rows


def _has_no_newer(table: Snapshot, signal: Signal, history: list[PartitionVersion], since: int) -> bool:
    """Tells the same by the versions of its files, which outlast a compaction. Older ones would mean a step back."""
    files = table.files.get(signal.key, ()) if table.is_laid_out_by(signal.key.columns) else ()
    if not (versions := [file.version for file in files if file.version is not None]):
        return False
    # The signal is of an earlier table under this name, or this one was set back to before its rows were checked.
    if not history or table.version < (history[-1].version or 0):
        return False
    written = next((each.version for each in reversed(history) if each.mode not in (Mode.RECHECK, Mode.ADOPT)), 0)
    is_checked = written is not None and written <= max(versions) <= max(since, signal.version)
    return is_checked and sum(map(table.rows_in, files)) == signal.rows

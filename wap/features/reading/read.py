"""Reads only what is signalled, and waits for signals."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa

from wap.adapters.sources import is_dataframe
from wap.adapters.tables.format import Snapshot
from wap.core.errors import NotSignalled, PermanentError, ServiceError, TimedOut, UsageError
from wap.core.model import repair
from wap.core.model.partition import PartitionKey, Selection, in_order
from wap.core.model.publication import Signal, SignalChange
from wap.core.sql.types import find_field
from wap.gate.arguments import parse_length, require_count
from wap.gate.context import TableContext
from wap.gate.state.row_counts import unsignalled
from wap.gate.state.sync import TableState, sync_signals
from wap.gate.state.verify import MEND_ADVICE, known_damage, verify_files
from wap.gate.state.withdrawing import require_not_stale
from wap.gate.write.readings import note_read

log = logging.getLogger(__name__)
STALE = "_wap_stale"
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 5


def read(ctx: TableContext, partition: Mapping[str, object]) -> Any:
    """Returns the signalled rows of the partitions named. Stale rows that stand in for them get a marker column."""
    snapshot, signals = readable(ctx, partition, stale=True)
    keys = [signal.key for signal in signals]
    rows = rows_of(ctx, snapshot, keys)
    note_read(ctx, rows, snapshot.version, keys, named=bool(partition))
    if (asked := signals[0].stands_in_for) is None:
        return rows
    log.warning("%s of %s has an incident, so the stale rows of %s stand in for it", asked, ctx.name, keys[0])
    if is_dataframe(rows):
        return rows.selectExpr("*", f"TRUE AS {STALE}")
    return rows.append_column(STALE, pa.repeat(True, len(rows)))


def rows_of(ctx: TableContext, snapshot: Snapshot, keys: list[PartitionKey]) -> Any:
    """Returns the rows of these partitions, with only the columns that the table's other readers see."""
    rows = ctx.engine.load(snapshot.relation(None if snapshot.has_only(keys) else keys))
    if hidden := list(snapshot.hidden_columns):
        return rows.drop(*hidden) if is_dataframe(rows) else rows.drop_columns(hidden)
    return rows


def readable(
    ctx: TableContext, partition: Mapping[str, object] | None, *, stale: bool = False
) -> tuple[Snapshot, list[Signal]]:
    """Returns what `signalled` does, and refuses a table whose rows this engine cannot reach."""
    if not ctx.is_reachable:
        ctx.snapshot()  # raises, and says why
    snapshot, signals = signalled(ctx, partition, stale=stale)
    assert snapshot
    return snapshot, signals


def signalled(
    ctx: TableContext, partition: Mapping[str, object] | None, *, complete: bool = False, stale: bool = False
) -> tuple[Snapshot | None, list[Signal]]:
    """Returns the snapshot and the named partitions' signals, or raises NotSignalled. `stale` accepts a stand-in."""
    selection, table = Selection.of(partition, ctx.contract.partition_by), ctx.name
    snapshot = (state := sync_signals(ctx)).snapshot
    if not (schema := snapshot and snapshot.schema if ctx.is_reachable else ctx.known_schema()):
        stated = pa.schema(ctx.contract.columns.items())
        # So that a value that can never be signalled is refused now.
        Selection({name: texts for name, texts in selection.allowed.items() if find_field(stated, name)}).typed(stated)
        raise NotSignalled(f"{table} has nothing published yet. See: wap status {table}")
    selection = selection.typed(schema)
    state = verify_files(ctx, state, [key for key in state.signals if selection.covers(key)])
    signals, last_good = state.signals, _stand_in(ctx, state, selection) if stale else None
    if last_good and last_good.key in verify_files(ctx, state, [last_good.key]).signals:
        return snapshot, [last_good]
    found = [signal for key, signal in signals.items() if selection.covers(key)]
    if selection.allowed:
        require_not_stale(ctx.ledger, selection)
        held = {incident.key for incident in ctx.ledger.incidents.held()}
        known = {*selection.absent_from(signals), *unsignalled(ctx, state), *held}
        for key in in_order(key for key in known if selection.covers(key) and key not in signals):
            why = f"it is held. See: wap incidents {table}" if key in held else "it has not been audited and published"
            if snapshot and (damage := known_damage(ctx.ledger, snapshot, [key]).get(key)):
                why = f"{damage[0]}. {MEND_ADVICE}"
            raise NotSignalled(f"{key} of {table} has no signal: {why}")
    if not found:
        raise NotSignalled(f"{table} has no signal{f' for {selection}' if selection.allowed else ''}. See: wap status")
    for signal in (signal for signal in found if complete and not signal.complete):
        raise NotSignalled(f"{signal.key} of {table} is not complete. Its job marks it so with: wap complete {table}")
    return snapshot, found


def _stand_in(ctx: TableContext, state: TableState, selection: Selection) -> Signal | None:
    """Returns the signal of the last good partition, where it is served in place of a held or late one."""
    # Only a call that names just that partition gets it, so that no row is read twice.
    keys = selection.whole_keys(ctx.contract.partition_by)
    if len(keys) != 1 or keys[0] in state.signals:
        return None
    for table, record in ctx.ledger.decisions.containing(repair.STALE, datetime.now(UTC)):
        signal = state.signals.get(PartitionKey.of(record.plan["stand_in"]))
        if signal and (table, record.key) == (ctx.name, keys[0]):
            return replace(signal, stands_in_for=record.key)
    return None


def wait(look: Callable[[], list[Signal]], stated: float | str | timedelta | None) -> list[Signal]:
    """Calls `look` until it finds the signals or the timeout passes. It waits out a ledger or store that is down."""
    timeout = None if stated is None else _seconds(stated)
    if timeout is not None and not timeout >= 0:
        raise UsageError(f"{timeout} is no timeout. Give a number of seconds, from 0 up.")
    end, pause = time.monotonic() + (math.inf if timeout is None else timeout), _FIRST_PAUSE_SECONDS
    while True:
        try:
            return look()
        except PermanentError:
            raise
        except (NotSignalled, ServiceError) as error:
            if (left := end - time.monotonic()) <= 0:
                if isinstance(error, ServiceError):
                    raise
                raise TimedOut(f"Waited {timeout:g} s. {error}") from None
            log.info("Waiting: %s", error)
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)


def _seconds(stated: float | str | timedelta) -> float:
    if not isinstance(stated, timedelta):
        with suppress(ValueError):
            return float(stated)
    return parse_length("timeout", stated if isinstance(stated, timedelta) else str(stated)).total_seconds()


def changes(ctx: TableContext, after: int, limit: int | None) -> list[SignalChange]:
    """Returns the signals given or withdrawn since the cursor `after`."""
    require_count("--limit", limit)
    if after < 0:
        raise UsageError("A cursor is a number from 0 up. Start with 0.")
    sync_signals(ctx, ())
    if after > (latest := ctx.ledger.signals.marks().cursor):
        raise UsageError(
            f"The cursor {after} is ahead of the signals of {ctx.name}, which are at {latest}. It is another "
            "table's, or the ledger was restored. Start again from 0."
        )
    return ctx.ledger.signals.changes(after, limit)

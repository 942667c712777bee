"""Copies a table's signals from the ledger to the table that mirrors them."""

import logging
from typing import TYPE_CHECKING

from wap.adapters.mirror.linked import Mirror
from wap.core.errors import ServiceError, WapError
from wap.gate.context import ATTEMPTS, TableContext

if TYPE_CHECKING:
    from wap.adapters.mirror.named import NamedMirror

log = logging.getLogger(__name__)


def mirror_signals(ctx: TableContext, *, verify: bool = False) -> None:
    """Brings the mirror up to date. `verify` looks at it even where the ledger says that it is."""
    signals = ctx.ledger.signals
    for _ in range(ATTEMPTS):
        if not verify and (behind := signals.marks()).cursor == behind.mirrored:
            return
        mirror = _open_mirror(ctx, by_name=ctx.table.is_by_name)
        marks = signals.marks()
        # Where the two disagree, one was restored, removed or interrupted, and the mirror is written whole.
        in_step = mirror.cursor == marks.mirrored and mirror.is_whole()
        if in_step and marks.cursor == marks.mirrored:
            return
        is_told = in_step and mirror.cursor and marks.moved <= marks.mirrored  # a move is not among the changes
        changed = {change.key for change in signals.changes(marks.mirrored)} if is_told else None
        if mirror.write(signals.current(changed).values(), changed, marks.cursor):
            if ctx.layout.spark_name(ctx.contract):
                _follow_in_other(ctx)
            signals.mark_mirrored(marks.cursor)
            return
    raise ServiceError(f"Other writers kept changing {mirror}. Repeat the call.")


def _follow_in_other(ctx: TableContext) -> None:
    """Updates the mirror that the table had when it was published in the other way, if this call can reach it."""
    for _ in range(ATTEMPTS):
        try:
            mirror = _open_mirror(ctx, by_name=not ctx.table.is_by_name)
            cursor = ctx.ledger.signals.marks().cursor
            if not mirror.cursor or mirror.write(ctx.ledger.signals.current().values(), None, cursor):
                return
        except (WapError, OSError) as error:
            log.info("No other mirror of the signals was updated: %s", error)
            return


def _open_mirror(ctx: TableContext, *, by_name: bool) -> "Mirror | NamedMirror":
    if by_name and ctx.engine.spark:
        from wap.adapters.mirror.named import NamedMirror

        return NamedMirror(ctx.engine.spark, str(ctx.table), ctx.name)
    return Mirror(ctx.layout.mirror, ctx.name, ctx.ledger.writer)

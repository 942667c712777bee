"""Copies a table's signals from the ledger to the table that mirrors them."""

from wap.adapters.mirror import Mirror
from wap.core.errors import ServiceError
from wap.gate.context import ATTEMPTS, TableContext


def mirror_signals(ctx: TableContext, *, verify: bool = False) -> None:
    """Brings the mirror up to date. `verify` looks at it even where the ledger says that it is."""
    signals = ctx.ledger.signals
    for _ in range(ATTEMPTS):
        if not verify and (behind := signals.marks()).cursor == behind.mirrored:
            return
        mirror = Mirror(ctx.layout.mirror, ctx.name, ctx.ledger.writer)
        marks = signals.marks()
        # Where the two disagree, one was restored, removed or interrupted, and the mirror is written whole.
        in_step = mirror.cursor == marks.mirrored and mirror.is_whole()
        if in_step and marks.cursor == marks.mirrored:
            return
        is_told = in_step and mirror.cursor and marks.moved <= marks.mirrored  # a move is not among the changes
        changed = {change.key for change in signals.changes(marks.mirrored)} if is_told else None
        if mirror.write(signals.current(changed).values(), changed, marks.cursor):
            signals.mark_mirrored(marks.cursor)
            return
    raise ServiceError(f"Other writers kept changing {ctx.layout.mirror}. Repeat the call.")

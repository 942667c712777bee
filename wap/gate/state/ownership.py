"""Checks that this ledger may publish to a table, and numbers its publications."""

import pyarrow as pa

from wap.adapters.tables.format import Snapshot
from wap.core.errors import UsageError
from wap.gate.context import TableContext


def require_publishable(ctx: TableContext, table: Snapshot | None, schema: pa.Schema | None = None) -> None:
    """Refuses a table that another ledger owns, that has other partitions, or that its format cannot write."""
    require_own(ctx, table)
    signalled, columns = ctx.ledger.signals.columns() if table else None, ctx.contract.partition_by
    if signalled is not None and {name.lower() for name in signalled} != {name.lower() for name in columns}:
        raise UsageError(
            f"The signals of {ctx.name} are partitioned by [{', '.join(signalled)}], and the contract says "
            f"[{', '.join(columns)}]. Make partition_by match, or give another location."
        )
    ctx.table.validate(table, columns, schema)


def require_own(ctx: TableContext, table: Snapshot | None) -> None:
    if writer := other_writer(ctx.ledger.writer, table):
        raise UsageError(
            f"Another ledger publishes the table at {ctx.table} ({writer}). If that is another project's, "
            "give this contract a table of its own. If this project's ledger was lost, it is behind the table: "
            f"restore it, or take the table over with: wap adopt {ctx.name}"
        )


def other_writer(own: str, table: Snapshot | None) -> str | None:
    """Returns the ledger that last committed to the table, unless that is `own`."""
    writer = table.last_writer() if table else None
    return None if writer == own else writer


def next_sequence(ctx: TableContext, last: int, table: Snapshot | None) -> int:
    """Returns the next publication's number. The table is ahead of `last` only after the ledger was restored."""
    return max(last, ctx.table.last_sequence(table)) + 1

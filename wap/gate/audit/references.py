"""Tells whether the tables that an audit's checks looked into have changed since."""

from collections.abc import Container

from wap.core.model.audit import Audit
from wap.gate.context import TableContext
from wap.gate.state.sync import sync_ledger
from wap.gate.validate import checks_across_tables


def references_have_changed(ctx: TableContext, audit: Audit, *, but: Container[str] = ()) -> bool:
    """Tells whether a reference, or a suite's query on a table, could now have another result."""
    readers = checks_across_tables(ctx, audit.parameters)
    for table in (name for name in sorted(readers) if name not in but):
        sync_ledger(other := ctx.other(table), ())
        changes = other.ledger.upstream.changes_since(audit.at)
        # Rows that were only added cannot leave a reference without its row.
        if changes - {"append", "recheck"} if readers[table] == {"references"} else changes:
            return True
    return False

"""Finds the columns of a table that a batch must have."""

import pyarrow as pa

from wap.adapters.tables.format import Snapshot
from wap.core.sql.evolution import field_changes, without_fields
from wap.core.sql.nesting import dotted
from wap.gate.context import TableContext


def required_columns(ctx: TableContext, table: Snapshot | None, sent: pa.Schema) -> pa.Schema | None:
    """Returns the table's columns, less those that `sent` may lack: computed ones, and those that were rolled back."""
    if table is None:
        return None
    columns = table.columns_to_send(sent)
    changes = field_changes(pa.struct(columns), pa.struct(sent), ())
    lacking = {dotted(each.path) for each in changes if each.new is None and not each.in_map}
    if not lacking or not ctx.has_ledger:
        return columns
    undone = lacking & ctx.ledger.columns.rolled_back(table.id)
    return pa.schema(without_fields(pa.struct(columns), (), lambda path: dotted(path) in undone))

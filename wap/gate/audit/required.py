"""Finds the columns of a table that a batch must have."""

import pyarrow as pa

from wap.adapters.tables.format import Snapshot
from wap.core.sql.types import find_field
from wap.gate.context import TableContext


def required_columns(ctx: TableContext, table: Snapshot | None, sent: pa.Schema) -> pa.Schema | None:
    """Returns the table's columns, less those that `sent` may lack: computed ones, and those that were rolled back."""
    if table is None:
        return None
    columns = table.columns_to_send(sent)
    lacking = {field.name for field in columns if find_field(sent, field.name) is None}
    if not lacking or not ctx.has_ledger:
        return columns
    undone = lacking & ctx.ledger.columns.rolled_back(table.id)
    return pa.schema([field for field in columns if field.name not in undone])

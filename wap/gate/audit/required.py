"""Which of a table's columns a batch must have."""

import pyarrow as pa

from wap.adapters.tables.delta.demands import columns_to_send
from wap.adapters.tables.delta.snapshot import Snapshot
from wap.core.sql.types import find_field
from wap.gate.context import TableContext


def required_columns(ctx: TableContext, table: Snapshot | None, sent: pa.Schema) -> pa.Schema | None:
    """Returns the table's columns, less those that `sent` may lack: computed ones, and those that were rolled back."""
    columns = columns_to_send(table, sent)
    lacking = {field.name for field in columns or () if find_field(sent, field.name) is None}
    if table is None or columns is None or not lacking or not ctx.has_ledger:
        return columns
    undone = lacking & ctx.ledger.columns.rolled_back(table.id)
    return pa.schema([field for field in columns if field.name not in undone])

"""Tells a key that JSON records may leave out from a column that the source has lost."""

from wap.adapters.tables.format import Snapshot
from wap.core.contract.imputation import IMPUTED
from wap.core.sql.relations import BATCH, Query
from wap.core.sql.text import quote
from wap.gate.context import TableContext
from wap.gate.extensions import BatchTransform
from wap.gate.write.shapes import recent_notes


def is_optional(ctx: TableContext, table: Snapshot | None, transform: BatchTransform, column: str) -> bool:
    """Whether earlier records lacked this column of the table too."""
    if table is None:
        return False
    filled_otherwise = (IMPUTED, *ctx.contract.partition_by, *table.computed_columns, *transform.added_columns)
    if column.lower() in map(str.lower, filled_otherwise):
        return False
    notes = recent_notes(ctx)
    if any(column.lower() in each.left_out for each in notes):
        return True
    if any(column.lower() in each.nulled for each in notes):  # this source writes its nulls out
        return False
    nulls = Query(f"SELECT 1 FROM {BATCH} WHERE {quote(column)} IS NULL LIMIT 1", {BATCH: table.relation()})
    return bool(ctx.engine.fetch(nulls).num_rows)

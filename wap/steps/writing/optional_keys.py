"""Tells a key that JSON records may leave out from a column that the source has lost."""

from wap.contract.imputation import IMPUTED
from wap.lake.demands import computed_columns
from wap.lake.snapshot import Snapshot
from wap.recipe import Add
from wap.recipe.intake import Intake
from wap.sql.relations import BATCH, Query
from wap.sql.text import quote
from wap.steps.workspace import Workspace
from wap.steps.writing.shapes import recent_notes


def is_optional(workspace: Workspace, table: Snapshot | None, intake: Intake, column: str) -> bool:
    """Whether earlier records lacked this column of the table too."""
    if table is None:
        return False
    added = (each.column for each in intake.mapping if isinstance(each, Add))
    filled_otherwise = (IMPUTED, *workspace.contract.partition_by, *computed_columns(table), *added)
    if column.lower() in map(str.lower, filled_otherwise):
        return False
    notes = recent_notes(workspace)
    if any(column.lower() in each.left_out for each in notes):
        return True
    if any(column.lower() in each.nulled for each in notes):  # this source writes its nulls out
        return False
    nulls = Query(f"SELECT 1 FROM {BATCH} WHERE {quote(column)} IS NULL LIMIT 1", {BATCH: table.relation()})
    return bool(workspace.engine.fetch(nulls).num_rows)

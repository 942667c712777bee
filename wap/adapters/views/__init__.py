"""Writes the view of a table's signalled partitions, for each engine that consumers use."""

import re

from wap.adapters.views import duckdb_view, spark_view, trino_view
from wap.adapters.views.model import ViewedTable, identifier
from wap.core.contract.model import NAME_PART, name_parts
from wap.core.errors import UsageError
from wap.core.sql.text import quote

__all__ = ["DIALECTS", "ViewedTable", "view_sql"]

DIALECTS = {"spark": spark_view.select, "trino": trino_view.select, "duckdb": duckdb_view.select}


def view_sql(table: ViewedTable, dialect: str, name: str | None, *, replace: bool) -> str:
    """Returns one statement. By default the view is named after the table and, in a catalog, stands beside it."""
    if name is not None and not re.fullmatch(rf"{NAME_PART}(\.{NAME_PART}){{0,2}}", name):
        raise UsageError(f"{name!r} cannot name a view. Write it as view, schema.view or catalog.schema.view.")
    *schema, last = {"spark": table.parts, "trino": table.trino_parts, "duckdb": [table.name]}[dialect]
    parts = name_parts(name) if name else [*schema, re.sub(r"\W", "_", last) + "_signalled"]
    spelt = ".".join(map(quote if dialect == "spark" else identifier, parts))
    return f"CREATE {'OR REPLACE ' * replace}VIEW {spelt} AS\n{DIALECTS[dialect](table)};"

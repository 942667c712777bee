"""Leaves out the columns that a query cannot read, so that it costs no more over a wide table than a narrow one."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from wap.sql.relations import Files, Table


def narrowed(tables: Mapping[str, Table], query: exp.Expr) -> Mapping[str, Table]:
    named = set()
    for node in query.walk():
        if _takes_every_column(node):
            return tables
        if isinstance(node, exp.Identifier):
            named.add(node.name.lower())
        elif isinstance(node, exp.Column):  # whose parts may be keywords, which are not parsed as names
            named.update(part.name.lower() for part in node.parts)
    return {name: _with_only(table, named) if isinstance(table, Files) else table for name, table in tables.items()}


def _takes_every_column(node: exp.Expr) -> bool:
    if isinstance(node, exp.Table):
        return bool(node.alias_column_names)
    if not isinstance(node, exp.Select) or not any(selected.is_star for selected in node.expressions):
        return False
    sources = [node.args.get("from_"), *(node.args.get("joins") or ())]
    return any(isinstance(source.this, exp.Table) for source in sources if source)


def _with_only(table: Files, named: set[str]) -> Files:
    kept = [position for position, name in enumerate(table.schema.names) if name.lower() in named or not position]
    return replace(table, schema=pa.schema(map(table.schema.field, kept)))

"""Leaves out the columns that a query cannot read, so that it costs no more over a wide table than a narrow one."""

from collections.abc import Mapping

import pyarrow as pa
from sqlglot import exp


def prune_columns(schemas: Mapping[str, pa.Schema], query: exp.Expr) -> Mapping[str, pa.Schema]:
    named = set()
    for node in query.walk():
        if _takes_every_column(node):
            return schemas
        if isinstance(node, exp.Identifier):
            named.add(node.name.lower())
        elif isinstance(node, exp.Column):  # whose parts may be keywords, which are not parsed as names
            named.update(part.name.lower() for part in node.parts)
    return {name: _with_only(schema, named) for name, schema in schemas.items()}


def _takes_every_column(node: exp.Expr) -> bool:
    if isinstance(node, exp.Table):
        return bool(node.alias_column_names)
    if not isinstance(node, exp.Select) or not any(selected.is_star for selected in node.expressions):
        return False
    sources = [node.args.get("from_"), *(node.args.get("joins") or ())]
    return any(isinstance(source.this, exp.Table) for source in sources if source)


def _with_only(schema: pa.Schema, named: set[str]) -> pa.Schema:
    kept = [position for position, name in enumerate(schema.names) if name.lower() in named or not position]
    return pa.schema(map(schema.field, kept))

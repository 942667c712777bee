"""Keeps sensitive values out of answers. A query sees a mask in place of each, so it must not depend on them."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from wap.core.contract.paths import Path, overlaps
from wap.core.model.report import HIDDEN
from wap.core.privacy.forms import Personal
from wap.core.sql.values import python_values
from wap.features.reading.quality.tracing import Trace, is_set


def depends_on(trace: Trace, hidden: Mapping[str, Collection[str]]) -> Iterator[str]:
    """Yields the hidden columns that the query does more with than list, count or test for null."""

    def secrets(column: exp.Column) -> Iterator[str]:
        if table := trace.table_of(column.table):
            yield from [column.name] if column.name in hidden[table] else []
        for value in trace.values_of(column):
            yield from secrets(value) if isinstance(value, exp.Column) else ()

    for column in trace.query.find_all(exp.Column):
        if not _ignores_value(column):
            yield from secrets(column)


def _ignores_value(column: exp.Column) -> bool:
    parent, select = column.parent, column.parent_select
    if isinstance(parent, exp.Is):
        return isinstance(parent.expression, exp.Null)
    if isinstance(parent, exp.AnonymousAggFunc):
        return parent.name.lower() == "count"
    if select is None or not isinstance(parent, exp.Alias) or is_set(select) or select.args.get("group"):
        return False
    around = select.parent
    while isinstance(around, exp.Subquery | exp.SetOperation):
        around = around.parent
    return around is None or isinstance(around, exp.From | exp.Join)


def reads_only_open_fields(trace: Trace, table: str, column: str, parts: Collection[Path]) -> bool:
    """Tells whether each use of a column takes a field that has none of its sensitive `parts`, so needs no mask."""
    uses = [c for c in trace.query.find_all(exp.Column) if (trace.table_of(c.table), c.name) == (table, column.lower())]
    secret = [".".join((column, *part)) for part in parts]
    return bool(uses) and not any(overlaps(_path_read(use), path) for use in uses for path in secret)


def _path_read(column: exp.Column) -> str:
    names, node = [column.name], cast(exp.Expr, column)
    while isinstance(parent := node.parent, exp.Dot) and parent.this is node:
        if not isinstance(parent.expression, exp.Identifier):
            break
        names, node = [*names, parent.expression.name], parent
    return ".".join(names)


def without_personal(rows: pa.Table, kinds: Collection[Personal]) -> pa.Table:
    """Masks each value of an answer that has one of these kinds in it, whichever column it was published in."""
    pattern = "|".join(f"(?:{kind.pattern})" for kind in kinds)

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: masked(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(masked, value))
        return HIDDEN if isinstance(value, str) and re.search(pattern, value) else value

    for position, column in enumerate(rows.columns if kinds else ()):
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = pc.if_else(pc.match_substring_regex(column, pattern), pa.scalar(HIDDEN, column.type), column)
        elif pa.types.is_nested(column.type) and (new := masked(old := python_values(column))) != old:
            column = pa.array(new, column.type)
        rows = rows.set_column(position, rows.field(position), column)
    return rows

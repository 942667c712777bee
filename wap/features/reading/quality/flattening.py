"""Makes a copy of a query in which each column names its source, and each filter stands next to its table.

The copy is used only to inspect the query and to measure. The answer comes from the user's own SQL.
"""

from collections.abc import Iterator, Mapping

import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.merge_subqueries import merge_subqueries
from sqlglot.optimizer.qualify import qualify

from wap.core.errors import QueryError
from wap.core.sql.parser import parse

_MOST_PARTS = 50_000  # of a query whose WITH is written out, which can double at each step
_AGGREGATES = {"mean", "std", "every", "some", "any", "bool_and", "bool_or", "bit_and", "bit_or", "bit_xor"}
_AGGREGATES |= {"collect_list", "collect_set", "percentile", "percentile_approx", "approx_percentile"}
_AGGREGATES |= {"var_samp", "var_pop", "try_sum", "try_avg", "listagg", "string_agg"}
_AGGREGATES |= {name.lower() for f in exp.ALL_FUNCTIONS if issubclass(f, exp.AggFunc) for name in f.sql_names()}


class Untraceable(Exception):
    """The error for a query that may be right, but whose columns cannot be followed to their tables."""


def flattened(sql: str, schemas: Mapping[str, pa.Schema]) -> exp.Query:
    try:
        query = _inline_ctes(parse(sql).unnest())
        for call in list(query.find_all(exp.Anonymous)):
            if call.name.lower() in _AGGREGATES:
                call.replace(exp.AnonymousAggFunc(this=call.name, expressions=call.expressions))
        for exists in list(query.find_all(exp.Exists)):
            if isinstance(exists.this, exp.Select) and exists.this.is_star:
                exists.this.set("expressions", [exp.Literal.number(1)])
        known: dict[str, object] = {
            exp.to_identifier(table, True).sql("spark"): {
                exp.to_identifier(name, True).sql("spark"): "unknown" for name in schema.names
            }
            for table, schema in schemas.items()
        }
        query = merge_subqueries(qualify(query, dialect="spark", schema=known, canonicalize_table_aliases=True))
    except (SqlglotError, QueryError) as error:
        raise Untraceable from error
    if not isinstance(query, exp.Query) or any(not _counts_rows(star) for star in query.find_all(exp.Star)):
        raise Untraceable
    for select in list(query.find_all(exp.Select)):  # the outer ones first
        _push_filters(select)
    return query


def _counts_rows(star: exp.Star) -> bool:
    return isinstance(star.parent, exp.AnonymousAggFunc) and star.parent.name.lower() == "count"


def _inline_ctes(query: exp.Expr) -> exp.Expr:
    """Gives each use of a WITH a copy of its own, as each may be filtered in its own way."""
    parts = 0
    for with_ in reversed(list(query.find_all(exp.With))):  # the inner ones first
        owner = with_.parent
        if with_.recursive or owner is None:
            raise Untraceable
        ctes = with_.pop().expressions
        for position, cte in enumerate(ctes):
            size = sum(1 for _ in cte.walk())
            users = (table for user in (*ctes[position + 1 :], owner) for table in user.find_all(exp.Table))
            for table in [table for table in users if table.name.lower() == cte.alias.lower()]:
                if (parts := parts + size) > _MOST_PARTS:
                    raise Untraceable
                alias = cte.args["alias"].copy()
                alias.set("this", exp.to_identifier(table.alias_or_name, True))
                table.replace(exp.Subquery(this=cte.this.copy(), alias=alias))
    return query


def conjuncts(clause: exp.Expr | None) -> list[exp.Expr]:
    """Returns the conditions that a clause joins with AND."""
    condition = clause.this if isinstance(clause, exp.Where | exp.Having) else clause
    if condition is None:
        return []
    condition = condition.unnest() if isinstance(condition, exp.Paren) else condition
    return [*conjuncts(condition.left), *conjuncts(condition.right)] if isinstance(condition, exp.And) else [condition]


def sources(select: exp.Select) -> list[exp.Expr]:
    return [part.this for part in (select.args.get("from_"), *(select.args.get("joins") or ())) if part]


def optional_sources(select: exp.Select) -> set[str]:
    """Returns the aliases of the sources that an outer join may fill with nulls."""
    names, optional = [source.alias for source in sources(select)], set()
    for position, join in enumerate(select.args.get("joins") or (), 1):
        optional |= {names[position]} if join.side in ("LEFT", "FULL") or join.kind == "ANTI" else set()
        optional |= set(names[:position]) if join.side in ("RIGHT", "FULL") else set()
    return optional


def branches(query: exp.Expr) -> Iterator[exp.Select]:
    """Yields each SELECT of a set operation, or the query's only one."""
    if isinstance(query, exp.Select):
        yield query
    elif isinstance(query, exp.Subquery):
        yield from branches(query.this)
    elif isinstance(query, exp.SetOperation):
        yield from (*branches(query.left), *branches(query.right))
    else:
        raise Untraceable


def owners(condition: exp.Expr) -> set[str]:
    """Returns the aliases of the sources that a condition reads, less those of its own subqueries."""
    inner = {source.alias for select in condition.find_all(exp.Select) for source in sources(select)}
    return {column.table for column in condition.find_all(exp.Column)} - inner - {""}


def _push_filters(select: exp.Select) -> None:
    for condition in conjuncts(select.args.get("having")):
        if not condition.find(exp.AggFunc) and all(column.table for column in condition.find_all(exp.Column)):
            select.where(condition.copy(), copy=False)
    for source in sources(select):
        if isinstance(source, exp.Subquery) and source.alias not in optional_sources(select):
            for condition in conjuncts(select.args.get("where")):
                if owners(condition) == {source.alias} and not condition.find(exp.Select):
                    _push_into(source, condition)


def _push_into(source: exp.Subquery, condition: exp.Expr) -> None:
    if source.find(exp.Limit, exp.Offset):
        return
    names = source.named_selects
    for branch in branches(source):
        values = dict(zip(names, (selected.unalias() for selected in branch.selects), strict=True))
        needed = [values[column.name] for column in condition.find_all(exp.Column)]
        windows = [window for value in values.values() for window in value.find_all(exp.Window)]
        if any(value.find(exp.AggFunc, exp.Window) for value in needed) or any(
            value not in (window.args.get("partition_by") or ()) for window in windows for value in needed
        ):
            continue
        pushed = exp.paren(condition)
        for column in list(pushed.find_all(exp.Column)):
            value = values[column.name].copy()
            column.replace(value if isinstance(value, exp.Column) else exp.paren(value, copy=False))
        branch.where(pushed, copy=False)

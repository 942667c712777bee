"""Spark SQL to DuckDB's. This module resolves a query's names; `expressions` lists all that may stand in it."""

from collections.abc import Mapping

import pyarrow as pa
import sqlglot
from pyarrow import types as kinds
from sqlglot import exp
from sqlglot.errors import SqlglotError

from wap.engines.embedded.expressions import RULES, aggregate_rule
from wap.engines.embedded.terms import Term, identifier, refusal
from wap.errors import QueryError
from wap.sql.relations import FILE_NAME, ROW_NUMBER, Files, Query
from wap.sql.types import find_field

# Clauses that both engines read alike. sqlglot writes them, around expressions that are already translated.
_CLAUSES = (
    *(exp.Where, exp.Group, exp.Having, exp.Order, exp.Ordered, exp.Limit, exp.Distinct, exp.Alias, exp.Star),
    *(exp.Window, exp.WindowSpec, exp.Identifier),
)
_Columns = dict[str, pa.Field]  # by lower-case name
_Sources = dict[str, _Columns]


def translate(query: Query) -> str:
    try:
        parsed = sqlglot.parse_one(query.sql, read="spark")
    except SqlglotError as error:
        raise QueryError(str(error).splitlines()[0]) from None
    position = [pa.field(FILE_NAME, pa.string()), pa.field(ROW_NUMBER, pa.int64())]
    tables = {
        name.lower(): _by_name([*table.schema, *(position if isinstance(table, Files) else ())])
        for name, table in query.tables.items()
    }
    Translator(tables).query(parsed)
    return _written(parsed)


def _by_name(fields: list[pa.Field]) -> _Columns:
    return {field.name.lower(): field for field in fields}


def _written(node: exp.Expr) -> str:
    return node.sql("duckdb", identify=True, copy=False, comments=False)


class Translator:
    """Rewrites a parsed query in place."""

    def __init__(self, tables: Mapping[str, _Columns]) -> None:
        self._tables = dict(tables)
        self._scopes: list[_Sources] = []

    def query(self, node: exp.Expr) -> _Columns:
        for cte in node.ctes if isinstance(node, exp.Query) else ():
            self._tables[cte.alias.lower()] = self.query(cte.this)
        if isinstance(node, exp.Subquery):
            return self.query(node.this)
        if isinstance(node, exp.SetOperation):
            return self.query(node.expression) and self.query(node.this)
        if not isinstance(node, exp.Select) or node.args.get("laterals") or node.args.get("sample"):
            raise refusal(node.sql("spark"))
        joins = node.args.get("joins") or []
        origins = [clause.this for clause in (node.args.get("from_"), *joins) if clause]
        sources = {origin.alias_or_name.lower(): self._source(origin) for origin in origins}
        self._scopes.append(sources)
        outputs = _by_name([field for selected in list(node.expressions) for field in self._output(selected, sources)])
        self._scopes[-1] = {**sources, "_wap_outputs": outputs}
        for clause in (
            *map(node.args.get, ("where", "group", "having", "order", "limit")),
            *(j.args.get("on") for j in joins),
        ):
            if clause:
                self._rewrite(clause)
        self._scopes.pop()
        return outputs

    def _source(self, origin: exp.Expr) -> _Columns:
        if not isinstance(origin, exp.Table):
            return self.query(origin)
        if origin.db or origin.name.lower() not in self._tables or origin.args.get("sample"):
            raise refusal(f"the table {origin.sql('spark')}")
        return self._tables[origin.name.lower()]

    def _output(self, selected: exp.Expr, sources: _Sources) -> list[pa.Field]:
        if isinstance(selected, exp.Star) or (isinstance(selected, exp.Column) and selected.is_star):
            owner = selected.text("table").lower()
            return [f for name, columns in sources.items() if owner in ("", name) for f in columns.values()]
        name, value = selected.alias_or_name, selected.unalias()
        term = self.term(value)
        value.replace(exp.Var(this=term.sql))
        return [pa.field(name, term.type)]

    def _rewrite(self, node: exp.Expr) -> None:
        if not isinstance(node, _CLAUSES):
            node.replace(exp.Var(this=self.term(node).sql))
            return
        for child in list(node.iter_expressions()):
            self._rewrite(child)

    def term(self, node: exp.Expr) -> Term:
        if isinstance(node, exp.Column):
            return self._column([part.name for part in node.parts])
        if isinstance(node, exp.Query):
            first, *_ = self.query(node).values()
            return Term(f"({_written(node)})", first.type)
        if isinstance(node, exp.Window):
            function = node.args.pop("this")
            self._rewrite(node)
            return aggregate_rule(self.term, function, " " + _written(node).strip())
        if (rule := RULES.get(type(node))) is None:
            raise refusal(node.sql("spark"))
        return rule(self.term, node)

    def _column(self, parts: list[str]) -> Term:
        names = [part.lower() for part in parts]
        for sources in reversed(self._scopes):
            if len(names) > 1 and names[1] in sources.get(names[0], ()):
                return _field_path(identifier(parts[0]) + ".", sources[names[0]][names[1]], parts[2:])
            for columns in sources.values():
                if names[0] in columns:
                    return _field_path("", columns[names[0]], parts[1:])
        return Term(".".join(map(identifier, parts)), pa.null())  # DuckDB reports it, unless only vetting


def _field_path(owner: str, column: pa.Field, inner: list[str]) -> Term:
    sql, type_ = owner + identifier(column.name), column.type
    for name in inner:
        if not kinds.is_struct(type_) and not kinds.is_null(type_):
            raise refusal(f"the field {name} of {column.name}, which is not a struct")
        field = (find_field(type_, name) if kinds.is_struct(type_) else None) or pa.field(name, pa.null())
        sql, type_ = f"({sql}).{identifier(field.name)}", field.type
    return Term(sql, type_)

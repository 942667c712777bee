"""Translates a query's clauses from Spark SQL to DuckDB's. `expressions` lists all that may stand in them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import count
from typing import Self

import pyarrow as pa
from sqlglot import exp

from wap.adapters.engines.embedded import logic
from wap.adapters.engines.embedded.casts import coerce
from wap.adapters.engines.embedded.errors import refusal
from wap.adapters.engines.embedded.expressions import allow_only
from wap.adapters.engines.embedded.narrowing import prune_columns
from wap.adapters.engines.embedded.scope import Column, Relation, Scope, order_by
from wap.adapters.engines.embedded.terms import NULL, Term, identifier
from wap.adapters.engines.embedded.types import BIGINT, MICROS, MONTHS, STRING
from wap.core.errors import QueryError
from wap.core.sql.parser import parse
from wap.core.sql.relations import FILE_NAME, ROW_NUMBER, Files, Query, Table
from wap.core.sql.user_sql import room_to_recurse

_SHARED_CLAUSES = ("with_", "order", "limit", "offset")
_JOINS = {"", "INNER", "OUTER", "CROSS", "SEMI", "ANTI"}
_MAX_CACHED_BYTES = 50_000  # of a query and its schemas, which keeps the cache to some tens of MB at worst


@dataclass(frozen=True)
class _Result:
    """The SQL of a whole query or of a table's name, with the fields that it gives."""

    sql: str
    fields: Sequence[tuple[str, pa.DataType]]


@dataclass(frozen=True)
class _Shape:
    """The facts of a table that a translation depends on, so that one batch's translation serves the next."""

    name: str
    schema: pa.Schema = field(compare=False)
    serialized: bytes  # stands for the schema, which is slow to hash
    is_files: bool
    numbered: bool

    @classmethod
    def of(cls, name: str, table: Table) -> Self:
        return cls(name, table.schema, table.schema.serialize().to_pybytes(), isinstance(table, Files), table.numbered)


def translate(query: Query, *, vetting: bool = False) -> Query:
    """Returns the query in DuckDB's SQL, over only the columns that it needs.

    With `vetting`, a column that the tables lack is taken to be one whose type is not known yet.
    """
    shapes = tuple(_Shape.of(name, table) for name, table in query.tables.items())
    size = len(query.sql) + sum(len(shape.serialized) for shape in shapes)
    sql, schemas = (_cached_translation if size < _MAX_CACHED_BYTES else _translation)(query.sql, shapes, vetting)
    return Query(sql, {n: replace(t, schema=schemas[n]) if n in schemas else t for n, t in query.tables.items()})


def _translation(sql: str, shapes: Sequence[_Shape], vetting: bool) -> tuple[str, Mapping[str, pa.Schema]]:
    """Returns DuckDB's SQL, and the schemas of the tables that it needs only some columns of."""
    try:
        with room_to_recurse():
            parsed = parse(sql)
            try:
                schemas = prune_columns({shape.name: shape.schema for shape in shapes if shape.is_files}, parsed)
                return _translated(parsed, shapes, schemas, vetting), schemas
            except QueryError:  # again with every column, so that the error can suggest the one that was meant
                return _translated(parsed, shapes, {}, vetting), {}
    except RecursionError:
        raise refusal("SQL that is nested this deeply") from None


_cached_translation = lru_cache(maxsize=256)(_translation)


def _translated(parsed: exp.Expr, shapes: Sequence[_Shape], schemas: Mapping[str, pa.Schema], vetting: bool) -> str:
    known = {}
    for shape in shapes:
        columns = [(each.name, each.type) for each in schemas.get(shape.name, shape.schema)]
        position = [(FILE_NAME, STRING), (ROW_NUMBER, BIGINT)] if shape.numbered else []
        known[shape.name.lower()] = _Result(identifier(shape.name), [*columns, *position])
    return _Translator(known, count(), vetting).query(parsed, None).sql


@dataclass(frozen=True)
class _Translator:
    tables: Mapping[str, _Result]
    numbers: Iterator[int]  # every table gets a name of its own, so that DuckDB resolves no name by its own rules
    vetting: bool

    def query(self, node: exp.Expr, outer: Scope | None) -> _Result:
        inner, definitions = self, []
        if with_ := node.args.get("with_"):
            allow_only(with_, "expressions")
            for cte in with_.expressions:
                allow_only(cte, "this", "alias")
                body, name = inner.query(cte.this, outer), f"_wap_with_{next(self.numbers)}"
                fields = _renamed(body.fields, cte)
                definitions.append(f"{name}({', '.join(_distinct_names(fields))}) AS ({body.sql})")
                inner = replace(inner, tables={**inner.tables, cte.alias.lower(): _Result(name, fields)})
        result = inner._body(node, outer)
        return replace(result, sql=f"WITH {', '.join(definitions)} {result.sql}") if definitions else result

    def _body(self, node: exp.Expr, outer: Scope | None) -> _Result:
        scope = Scope(lambda query, around: self._relation(self.query(query, around)), self.vetting, outer)
        if isinstance(node, exp.Select):
            return self._select(node, scope)
        if isinstance(node, exp.Subquery):
            allow_only(node, "this", "alias", *_SHARED_CLAUSES)
            result = self.query(node.this, outer)
        elif isinstance(node, exp.SetOperation):
            allow_only(node, "this", "expression", "distinct", *_SHARED_CLAUSES)
            result = self._set_operation(node, outer)
        else:
            raise refusal(node.sql("spark"))
        if not any(map(node.args.get, _SHARED_CLAUSES)):
            return result
        rows = self._relation(result)
        ending = _order_and_limit(node, replace(scope, columns=rows.columns))
        return _selected(rows.columns, [f"FROM {rows.sql}", *ending])

    def _set_operation(self, node: exp.SetOperation, outer: Scope | None) -> _Result:
        left, right = (self._relation(self.query(side, outer)) for side in (node.this, node.expression))
        if len(left.columns) != len(right.columns):
            if self.vetting:
                return _selected(left.columns, [])
            raise QueryError(f"the two sides of {node.key.upper()} have different numbers of columns")
        pairs = [(a.name, coerce([a.term, b.term])) for a, b in zip(left.columns, right.columns, strict=True)]
        first, second = (
            _selected([Column(name, terms[side]) for name, terms in pairs], [f"FROM {relation.sql}"])
            for side, relation in enumerate((left, right))
        )
        return replace(first, sql=f"{first.sql} {node.key}{'' if node.args['distinct'] else ' ALL'} {second.sql}")

    def _relation(self, result: _Result, origin: exp.Expr | None = None) -> Relation:
        alias, fields = f"_wap_from_{next(self.numbers)}", _renamed(result.fields, origin)
        owner, names = origin.alias_or_name.lower() if origin else "", _distinct_names(fields)
        columns = [Column(name, Term(f"{alias}.{sql}", t), owner) for (name, t), sql in zip(fields, names, strict=True)]
        if isinstance(origin, exp.Table) and not origin.alias_column_names:
            return Relation(f"{result.sql} AS {alias}", columns)
        source = result.sql if isinstance(origin, exp.Table) else f"({result.sql})"
        return Relation(f"{source} AS {alias}({', '.join(names)})", columns)

    def _source(self, origin: exp.Expr, scope: Scope) -> Relation:
        if not isinstance(origin, exp.Table):
            return self._relation(self.query(origin, scope.outer), origin)
        allow_only(origin, "this", "alias")
        if origin.name.lower() not in self.tables:
            raise refusal(f"the table {origin.sql('spark')}")
        return self._relation(self.tables[origin.name.lower()], origin)

    def _joined(self, left: Relation, join: exp.Join, scope: Scope) -> Relation:
        allow_only(join, "this", "on", "using", "side", "kind")
        if join.kind not in _JOINS or (join.kind in ("SEMI", "ANTI") and join.side not in ("", "LEFT")):
            raise refusal(join.sql("spark"))
        right = self._source(join.this, scope)
        columns, tests, shared = [*left.columns, *right.columns], [], []
        for name in join.args.get("using") or ():
            a, b = (replace(scope, columns=side.columns).term(exp.column(name.name)) for side in (left, right))
            tests.append(logic.comparison("=", a, b))
            either = logic.FUNCTIONS["coalesce"](a, b)
            shared.append(Column(name.name, {"RIGHT": b, "FULL": either}.get(join.side, a)))
            visible = (column for column in columns if column.owner or column.term not in (a, b))
            columns = [replace(column, merged=column.merged or column.term in (a, b)) for column in visible]
        if on := join.args.get("on"):
            tests.append(replace(scope, columns=columns).term(on))
        test = logic.combine("AND", tests).sql if tests else "TRUE"
        if join.kind in ("SEMI", "ANTI"):
            return Relation(f"{left.sql} {join.kind} JOIN {right.sql} ON {test}", left.columns)
        return Relation(f"{left.sql} {join.side} JOIN {right.sql} ON {test}", [*shared, *columns])

    def _select(self, node: exp.Select, scope: Scope) -> _Result:
        allow_only(node, "expressions", "distinct", "from_", "joins", "where", "group", "having", *_SHARED_CLAUSES)
        clauses = []
        if origin := node.args.get("from_"):
            rows = self._source(origin.this, scope)
            for join in node.args.get("joins") or ():
                rows = self._joined(rows, join, scope)
            scope = replace(scope, columns=rows.columns)
            clauses.append(f"FROM {rows.sql}")
        if where := node.args.get("where"):
            clauses.append(f"WHERE {logic.condition(scope.term(where.this))}")
        outputs = [column for selected in node.expressions for column in _outputs(selected, scope)]
        keys: list[str] = []
        if group := node.args.get("group"):
            allow_only(group, "expressions", "all")
            keys = [_key(key, scope) for key in group.expressions]
            clauses.append(f"GROUP BY {', '.join(keys) or 'ALL'}")
        if having := node.args.get("having"):
            grouped = {column.name.lower() for column in scope.columns if column.term.sql in keys}
            aliases = {name: term for name, term in scope.aliases.items() if name not in grouped}
            after_grouping = replace(scope, aliases=aliases, aliases_first=True)
            clauses.append(f"HAVING {logic.condition(after_grouping.term(having.this))}")
        if distinct := node.args.get("distinct"):
            allow_only(distinct)
        return _selected(outputs, [*clauses, *_order_and_limit(node, scope, outputs)], distinct=bool(distinct))


def _outputs(selected: exp.Expr, scope: Scope) -> list[Column]:
    if isinstance(selected, exp.Star) or (isinstance(selected, exp.Column) and selected.is_star):
        allow_only(selected if isinstance(selected, exp.Star) else selected.this)
        owner = selected.text("table").lower()
        columns = [column for column in scope.columns if (column.owner == owner if owner else not column.merged)]
        if not columns and not scope.vetting:
            raise refusal(selected.sql("spark"))
        return columns or [Column("", NULL)]
    term = scope.term(selected.unalias())
    if term.type in (MICROS, MONTHS):
        raise refusal(f"{selected.sql('spark')}, an interval that is neither compared nor added to a time")
    if isinstance(selected, exp.Alias):
        scope.aliases[selected.alias.lower()] = Term(term.sql, term.type)
    return [Column(selected.output_name, term)]


def _key(node: exp.Expr, scope: Scope) -> str:
    """Translates a key of GROUP BY or ORDER BY. A plain number is a position among the outputs."""
    return node.name if isinstance(node, exp.Literal) and node.is_int else scope.term(node).sql


def _order_and_limit(node: exp.Expr, scope: Scope, outputs: Sequence[Column] = ()) -> Iterator[str]:
    if order := node.args.get("order"):
        sorting = replace(scope, aliases={output.name.lower(): output.term for output in outputs}, aliases_first=True)
        yield order_by(order, lambda key: _key(key, sorting))
    for word in ("limit", "offset"):
        if clause := node.args.get(word):
            allow_only(clause, "expression")
            yield f"{word} {scope.term(clause.expression).sql}"


def _selected(outputs: Sequence[Column], clauses: Sequence[str], *, distinct: bool = False) -> _Result:
    fields = [(output.name, output.term.type) for output in outputs]
    listed = ", ".join(f"{c.term.sql} AS {name}" for c, name in zip(outputs, _distinct_names(fields), strict=True))
    return _Result(" ".join([f"SELECT {'DISTINCT ' * distinct}{listed}", *clauses]), fields)


def _renamed(fields: Sequence[tuple[str, pa.DataType]], origin: exp.Expr | None) -> Sequence[tuple[str, pa.DataType]]:
    if not (names := origin.alias_column_names if origin else None):
        return fields
    if len(names) != len(fields):
        raise QueryError(f"({', '.join(names)}) names {len(names)} columns, but there are {len(fields)}")
    return [(name, type_) for name, (_, type_) in zip(names, fields, strict=True)]


def _distinct_names(fields: Sequence[tuple[str, pa.DataType]]) -> list[str]:
    uses = Counter(name.lower() for name, _ in fields)
    names = (name if name and uses[name.lower()] == 1 else f"_wap_{i}th" for i, (name, _) in enumerate(fields))
    return [identifier(name) for name in names]

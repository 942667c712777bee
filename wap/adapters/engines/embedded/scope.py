"""The names that an expression can see, and the parts of an expression that depend on its query."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

from sqlglot import exp

from wap.adapters.engines.embedded import aggregates, logic, nested
from wap.adapters.engines.embedded.aggregates import Rows
from wap.adapters.engines.embedded.errors import Unlisted, refusal
from wap.adapters.engines.embedded.expressions import RULES, allow_only, apply_function, rule_key
from wap.adapters.engines.embedded.terms import Term, constant_integer, identifier
from wap.adapters.engines.embedded.types import BOOLEAN, INT, VOID
from wap.core.errors import QueryError, did_you_mean
from wap.core.sql.nesting import MAX_LAMBDA_LEVELS

_LONGEST_SQL = 20_000_000  # characters for one expression
_WITH_LAMBDAS = ("transform", "forall")


@dataclass(frozen=True)
class Column:
    name: str
    term: Term
    owner: str = ""  # the lower-case name of its table
    merged: bool = False  # by a join's USING, so it is seen only by its table's name


@dataclass(frozen=True)
class Relation:
    sql: str
    columns: Sequence[Column]


@dataclass(frozen=True)
class Scope:
    """The columns, aliases and lambda variables in sight, by which it translates an expression."""

    subquery: Callable[[exp.Expr, "Scope"], Relation]
    vetting: bool  # the tables may have more columns than are known
    outer: "Scope | None" = None
    columns: Sequence[Column] = ()
    aliases: dict[str, Term] = field(default_factory=dict)
    aliases_first: bool = False
    variables: tuple[tuple[str, Term], ...] = ()  # of the lambdas round the expression, innermost first

    def term(self, node: exp.Expr) -> Term:
        try:
            term = self._term(node)
        except Unlisted as unlisted:
            raise refusal(", ".join([node.sql("spark", normalize_functions=False), *unlisted.args])) from None
        if len(term.sql) > _LONGEST_SQL:
            raise refusal("an expression that is nested this deeply")
        return term

    def _term(self, node: exp.Expr) -> Term:
        if isinstance(node, exp.Column) and not node.is_star:
            return self._column([part.name for part in node.parts])
        if isinstance(node, exp.Query):
            relation = self._one_column(node)
            return Term(f"(SELECT * FROM {relation.sql})", relation.columns[0].term.type)
        if isinstance(node, exp.Exists) and isinstance(node.this, exp.Query):
            return Term(f"(EXISTS (SELECT 1 FROM {self.subquery(node.this, self).sql}))", BOOLEAN)
        if isinstance(node, exp.In) and (query := node.args.get("query")):
            subject, relation = self.term(node.this), self._one_column(query)
            subject, value = logic.comparable([subject, relation.columns[0].term])
            return Term(f"({subject.sql} IN (SELECT {value.sql} FROM {relation.sql}))", BOOLEAN)
        if isinstance(node, exp.Window | exp.Filter) or rule_key(node) in aggregates.FUNCTIONS:
            return self._aggregate(node, Rows())
        if rule_key(node) in _WITH_LAMBDAS:
            return self._over_elements(node)
        if isinstance(node, exp.Identifier):  # how sqlglot gives a lambda's variable
            return self._column([node.name])
        if (rule := RULES.get(rule_key(node))) is None:
            raise Unlisted
        return rule(self.term, node)

    def _over_elements(self, node: exp.Expr) -> Term:
        array, function = node.expressions if len(node.expressions) == 2 else (None, None)
        if array is None or not isinstance(function, exp.Lambda) or len(function.expressions) != 1:
            raise Unlisted
        if len(self.variables) == MAX_LAMBDA_LEVELS:
            raise refusal(f"more than {MAX_LAMBDA_LEVELS} lambdas inside one another")

        def body(variable: Term) -> Term:
            named = (function.expressions[0].name.lower(), variable)
            return replace(self, variables=(named, *self.variables)).term(function.this)

        return nested.over_elements(node.name.lower(), self.term(array), f"_wap_lambda_{len(self.variables)}", body)

    def _one_column(self, query: exp.Expr) -> Relation:
        relation = self.subquery(query, self)
        if len(relation.columns) != 1:
            raise QueryError("a query that stands for a value must have one column")
        return relation

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], list[Term]]:
        index: dict[tuple[str, str], list[Term]] = {}
        for column in self.columns:
            for owner in {column.owner} if column.merged else {column.owner, ""}:
                index.setdefault((owner, column.name.lower()), []).append(column.term)
        return index

    def _column(self, parts: list[str]) -> Term:
        first = parts[0].lower()
        alias = [self.aliases[first]] if first in self.aliases else []
        readings = [
            ([term for name, term in self.variables if name == first][:1], parts[1:]),
            (self._by_name.get((first, parts[1].lower())) if parts[1:] else None, parts[2:]),
            (alias if self.aliases_first else None, parts[1:]),
            (self._by_name.get(("", first)) or alias, parts[1:]),
        ]
        for found, fields in readings:
            if found and len(set(found)) > 1:
                raise QueryError(f"{'.'.join(parts)} could be either of two columns; name its table")
            if found:
                return reduce(nested.field, fields, found[0])
        if self.outer and self.outer.columns:
            return self.outer._column(parts)
        if self.vetting:
            return Term(identifier(parts[-1]), VOID)
        known = (column.name for column in self.columns)
        raise QueryError(f"there is no column {'.'.join(parts)}.{did_you_mean(parts[-1], known)}")

    def _aggregate(self, node: exp.Expr, rows: Rows) -> Term:
        if isinstance(node, exp.Window):
            return self._aggregate(node.this, replace(rows, over=self._window(node)))
        inner = replace(self, aliases_first=False) if self.aliases_first else self
        if isinstance(node, exp.Filter):
            return self._aggregate(node.this, rows.having(logic.condition(inner.term(node.expression.this))))
        if (function := aggregates.FUNCTIONS.get(str(rule_key(node)))) is None:
            raise Unlisted
        given = node.expressions
        if len(given) == 1 and isinstance(given[0], exp.Distinct):
            given, rows = given[0].expressions, replace(rows, distinct=True)
        all_rows = rule_key(node) == "count" and given == [exp.Star()]
        return apply_function(node.name, function, [rows, *([Term("*", INT)] if all_rows else map(inner.term, given))])

    def _window(self, node: exp.Window) -> str:
        allow_only(node, "this", "partition_by", "order", "spec", "over")
        clauses = []
        if keys := node.args.get("partition_by"):
            clauses.append(f"PARTITION BY {', '.join(self.term(key).sql for key in keys)}")
        if order := node.args.get("order"):
            clauses.append(order_by(order, lambda key: self.term(key).sql))
        if frame := node.args.get("spec"):
            allow_only(frame, "kind", "start", "start_side", "end", "end_side")
            start, end = self._bound(frame, "start"), self._bound(frame, "end")
            clauses.append(f"{frame.text('kind')} BETWEEN {start} AND {end}")
        return f" OVER ({' '.join(clauses)})"

    def _bound(self, frame: exp.WindowSpec, end: str) -> str:
        bound = frame.args.get(end) or "CURRENT ROW"
        if not isinstance(bound, str):
            if frame.text("kind").upper() != "ROWS":
                raise Unlisted("whose RANGE has a distance")
            bound = constant_integer(self.term(bound))
        return f"{bound} {frame.text(f'{end}_side')}"


def order_by(order: exp.Order, key: Callable[[exp.Expr], str]) -> str:
    def ordered(node: exp.Ordered) -> str:
        allow_only(node, "this", "desc", "nulls_first")
        direction = "DESC" if node.args.get("desc") else "ASC"
        return f"{key(node.this)} {direction} NULLS {'FIRST' if node.args['nulls_first'] else 'LAST'}"

    allow_only(order, "expressions")
    return f"ORDER BY {', '.join(map(ordered, order.expressions))}"

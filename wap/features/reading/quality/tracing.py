"""Traces which columns and rows of which tables a query touches."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from sqlglot import exp

from wap.features.reading.quality.flattening import Untraceable, branches, conjuncts, optional_sources, owners, sources

_REJECTS_NULL = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In)


@dataclass(frozen=True)
class TableScan:
    """One mention of a table in a query."""

    table: str
    alias: str
    columns: Sequence[str]  # that bear on the answer
    only_tested: frozenset[str]  # the query asks whether they are null, and no more
    joining: frozenset[str]  # a join's condition reads them
    filters: Sequence[exp.Expr]  # that its rows must meet, whatever the other tables hold
    joined: Mapping[str, Sequence[tuple[str, str]]]  # by the other's alias: its own columns, each with the other's
    is_inside_a_filter: bool = False


@dataclass(frozen=True)
class Stage:
    """One SELECT that reads tables."""

    scans: Sequence[TableScan]
    rows: exp.Select  # with its joins, and nothing selected
    filters: Sequence[exp.Expr]  # the rest of its WHERE
    has_blind_join: bool = False  # of something other than two tables' own columns


class Trace:
    def __init__(self, query: exp.Query) -> None:
        self.query = query
        self.selects = list(query.find_all(exp.Select))
        self._sources = {source.alias: source for select in self.selects for source in sources(select)}
        if len(self._sources) != sum(len(sources(select)) for select in self.selects) or any(
            source.args.get("joins") or source.args.get("pivots") for source in self._sources.values()
        ):
            raise Untraceable

    def table_of(self, alias: str) -> str | None:
        return source.name.lower() if isinstance(source := self._sources.get(alias), exp.Table) else None

    def values_of(self, column: exp.Column) -> list[exp.Expr]:
        """Returns the expressions that a subquery or the select list gives under a name; none for a table's column."""
        named = self._sources.get(column.table) if column.table else column.find_ancestor(exp.Select, exp.SetOperation)
        if not isinstance(named, exp.Query) or column.name not in named.named_selects:
            return []
        position = named.named_selects.index(column.name)
        values = [branch.selects[position].unalias() for branch in branches(named)]
        return [value for value in values if all(part is not column for part in value.walk())]

    def uses(self, nodes: Iterable[exp.Expr]) -> list[exp.Column]:
        """Returns the tables' columns that these expressions come from."""
        found, seen, waiting = [], set(), list(nodes)
        while waiting:
            if id(node := waiting.pop()) not in seen:
                seen.add(id(node))
                for column in node.find_all(exp.Column):
                    found += [column] if self.table_of(column.table) else []
                    waiting += self.values_of(column)
        return found

    @cached_property
    def outputs(self) -> list[list[exp.Expr]]:
        """The expressions of each column of the answer, one for each branch of a union."""
        listed = ([selected.unalias() for selected in branch.selects] for branch in branches(self.query))
        return [list(values) for values in zip(*listed, strict=True)]

    @cached_property
    def steering(self) -> list[exp.Expr]:
        """The expressions that decide which rows there are, and which go together."""
        found: list[exp.Expr] = []
        for select in self.selects:
            found += filter(None, (select.args.get(name) for name in ("where", "group", "having", "qualify")))
            found += filter(None, (join.args.get("on") for join in select.args.get("joins") or ()))
            found += select.args.get("laterals") or ()
            found += filter(None, [select.args.get("limit") and select.args.get("order")])
            if is_set(select) or ((group := select.args.get("group")) and group.args.get("all")):
                found += [selected for selected in select.selects if not selected.find(exp.AggFunc)]
        return found

    @cached_property
    def stages(self) -> list[Stage]:
        order = [order for order in [self.query.args.get("order")] if order]
        uses = defaultdict(list)
        for column in self.uses([*(value for values in self.outputs for value in values), *self.steering, *order]):
            uses[column.table].append(column)
        return [stage for select in self.selects if (stage := self._stage(select, uses)).scans]

    def _stage(self, select: exp.Select, uses: Mapping[str, list[exp.Column]]) -> Stage:
        own = {source.alias for source in sources(select)} | {each.alias for each in select.args.get("laterals") or ()}
        where = [each for each in conjuncts(select.args.get("where")) if owners(each) <= own]  # not those correlated
        rows = exp.Select(**{name: select.copy().args.get(name) for name in ("from_", "joins", "laterals")})
        joining = [each for each in where if len(owners(each)) > 1]
        joins = select.args.get("joins") or ()
        on = [each for join in joins for each in conjuncts(join.args.get("on"))]
        join_columns = [column for each in (*joining, *on) for column in each.find_all(exp.Column)]
        scans, in_filter = [], bool(select.find_ancestor(exp.Where))
        for alias in (source.alias for source in sources(select)):
            if table := self.table_of(alias):
                columns = list(dict.fromkeys(name for column in uses[alias] for name in _paths(column)))
                valued = {column.name for column in uses[alias] if not isinstance(column.parent, exp.Is)}
                tested = frozenset(column.name for column in uses[alias]) - valued
                joins_on = frozenset(c.name for c in join_columns if c.table == alias)
                ties = defaultdict(list)
                for mine, theirs in _equalities(alias, [*where, *on]):
                    ties[theirs.table].append((mine.name, theirs.name))
                filters = _filters(select, alias, where)
                scans.append(TableScan(table, alias, columns, tested, joins_on, filters, ties, in_filter))
        tied = {other for scan in scans for other in scan.joined if self.table_of(other)}
        is_blind = any(join.args.get("on") and join.this.alias not in tied for join in joins)
        return Stage(scans, rows.where(*joining), [each for each in where if len(owners(each)) <= 1], is_blind)


def _paths(column: exp.Column) -> Iterator[str]:
    """Yields the column's name, and the path of each field that is taken from it."""
    node: exp.Expr = column
    yield (path := column.name)
    while isinstance(parent := node.parent, exp.Dot) and parent.this is node:
        node = parent
        yield (path := f"{path}.{node.name.lower()}")


def is_set(select: exp.Select) -> bool:
    """Tells whether a SELECT's rows are compared as wholes, as by DISTINCT."""
    parent = select.parent
    while isinstance(parent, exp.Subquery) and not parent.alias:
        parent = parent.parent
    compared = isinstance(parent, exp.SetOperation) and (parent.args["distinct"] or not isinstance(parent, exp.Union))
    return bool(select.args.get("distinct") or compared)


def _conditions(select: exp.Select, alias: str, where: Sequence[exp.Expr]) -> Iterator[exp.Expr]:
    """Yields the conditions that a row of this source must meet to count."""
    optional = alias in optional_sources(select)
    yield from (c for c in where if not optional or (isinstance(c, _REJECTS_NULL) and isinstance(c.this, exp.Column)))
    for join in select.args.get("joins") or ():
        is_own = join.this.alias == alias
        if join.kind == "ANTI" and not is_own:
            continue
        if not join.side or join.kind == "SEMI" or join.side == ("LEFT" if is_own else "RIGHT"):
            yield from conjuncts(join.args.get("on"))


def _equalities(alias: str, conditions: Iterable[exp.Expr]) -> Iterator[tuple[exp.Column, exp.Column]]:
    for equal in (each for each in conditions if isinstance(each, exp.EQ)):
        for mine, theirs in ((equal.left, equal.right), (equal.right, equal.left)):
            if isinstance(mine, exp.Column) and isinstance(theirs, exp.Column) and mine.table == alias != theirs.table:
                yield mine, theirs


def _filters(select: exp.Select, alias: str, where: Sequence[exp.Expr]) -> list[exp.Expr]:
    """Returns a source's own filters, and those on a column that one of its columns must equal."""
    conditions = list(_conditions(select, alias, where))

    def own_side(node: exp.Expr) -> exp.Expr:  # USING makes one column of both sides'
        sides = node.find_all(exp.Column) if isinstance(node, exp.Coalesce) else ()
        return next((side.copy() for side in sides if side.table == alias), node)

    merged = (each.transform(own_side) for each in where if each.find(exp.Coalesce))
    found = [each for each in (*conditions, *merged) if owners(each) == {alias}]
    for mine, theirs in _equalities(alias, conditions):
        for each in _conditions(select, theirs.table, where):
            if set(each.find_all(exp.Column)) == {theirs}:
                found.append(
                    each.transform(lambda node, mine=mine: mine.copy() if isinstance(node, exp.Column) else node)
                )
    return found


def untraced(query: exp.Expr, schemas: Mapping[str, pa.Schema]) -> list[Stage]:
    """Returns stages for a query that cannot be traced: all rows of each table, and each column that it could mean."""
    named = {identifier.name.lower() for identifier in query.find_all(exp.Identifier)}
    every = any(not isinstance(star.parent, exp.Count) for star in query.find_all(exp.Star))
    stages = []
    for table, schema in schemas.items():
        columns = [name.lower() for name in schema.names if every or name.lower() in named]
        rows = exp.Select().from_(exp.table_(table, quoted=True, alias="_0"))
        stages.append(Stage([TableScan(table, "_0", columns, frozenset(), frozenset(), (), {})], rows, ()))
    return stages

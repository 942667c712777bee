"""Compares a partition's figures with those of the same partition of another table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.checks.model import Check, Comparison, Outcome
from wap.core.checks.row_checks import only_name
from wap.core.checks.scope import UNKNOWN, Column, Scope
from wap.core.checks.whole_checks import as_figure, masked_figure
from wap.core.contract.reconcile import Reconciliation, Tolerance
from wap.core.errors import CheckError
from wap.core.model.report import HIDDEN
from wap.core.model.words import counted
from wap.core.sql.aggregates import Call, parse_summary
from wap.core.sql.nesting import fields_within
from wap.core.sql.relations import BATCH
from wap.core.sql.text import all_of, any_of, is_in, quote
from wap.core.sql.types import a_type, is_number
from wap.core.sql.user_sql import embed

_GROUPS_SHOWN = 3
_FLOAT_NOISE = 1e-12  # of a figure; the order in which millions of floats are added changes their sum by less


@dataclass(frozen=True)
class Compared:
    """The value of a comparison for one partition."""

    groups: Sequence[Mapping[str, Any]]  # the rows of `comparison_query`, the worst first
    is_signalled: bool  # the other table vouches for this partition, even if it has no rows there


@dataclass(frozen=True)
class _Side:
    sql: str
    calls: Sequence[Call]
    columns: Sequence[Column]

    @classmethod
    def of(cls, scope: Scope, sql: str) -> "_Side":
        summary = parse_summary(sql)
        assert summary is not None
        return cls(" ".join(sql.split()), summary.calls, [scope.column(name) for name in summary.columns])

    def masked(self, value: Any) -> Any:
        return masked_figure(value, self.calls, self.columns)


def reconcile_check(scope: Scope, name: str, stated: Reconciliation, own_table: str) -> Check:
    if stated.table == own_table:
        raise CheckError("a table cannot be reconciled with itself. For its own figures, use a rule")
    other = scope.of_table(stated.table)
    this, that = _Side.of(scope, stated.this), _Side.of(other, stated.that)
    keys = [_paired(scope, other, each, stated.table) for each in scope.partition_by]
    by = [_paired(scope, other, each, stated.table) for each in stated.by]
    read = [*this.columns, *that.columns, *(column for pair in by for column in pair)]
    types = (field.type for _, field in fields_within(pa.field(c.name, c.type) for c in (*this.columns, *that.columns)))
    metric = Comparison(
        stated.table,
        embed(stated.this, scope.now),
        embed(stated.that, scope.now),
        tuple((own.sql, theirs.sql) for own, theirs in keys),
        tuple((own.sql, theirs.sql) for own, theirs in by),
        _allowed(stated.tolerance, has_floats=any(map(kinds.is_floating, types))),
        any(column.hidden for column in read),
    )

    def figures(row: Mapping[str, Any]) -> dict[str, Any]:
        found = {"this": this.masked(row["_wap_this"]), "that": that.masked(row["_wap_that"])}
        found["difference"] = HIDDEN if any(each is HIDDEN for each in found.values()) else row["_wap_difference"]
        group = {own.name: theirs.masked(own.masked(row[f"_wap_by_{i}"])) for i, (own, theirs) in enumerate(by)}
        return {"by": group, **found} if by else found

    def words(row: Mapping[str, Any]) -> str:
        found = figures(row)
        group = ", ".join(f"{column} {as_figure(value)}" for column, value in found.get("by", {}).items())
        here = f"{this.sql} is {as_figure(found['this'])}" if row["_wap_in_this"] else "there are no rows here"
        there = f"{that.sql} of {stated.table} is {as_figure(found['that'])}"
        there = there if row["_wap_in_that"] else f"{stated.table} has no signalled rows"
        return f"{f'for {group}, ' if by else ''}{here} and {there}, a difference of {as_figure(found['difference'])}"

    def judge(compared: Compared) -> Outcome:
        rows, within = compared.groups, f" (the tolerance is {stated.tolerance})" if stated.tolerance.size else ""
        differing = [row for row in rows if row["_wap_differs"]]
        if not (differing or compared.is_signalled):
            raise CheckError(f"{stated.table} has no signal for this partition. Publish it, then audit this again")
        if not rows:
            return Outcome(True, f"there are no rows here, and none in {stated.table}")
        message = "; ".join(map(words, differing or rows[:1]))
        if by:
            message = (
                f"it differs in {rows[0]['_wap_differing']:,} of {counted(rows[0]['_wap_groups'], 'group')}: {message}"
            )
        return Outcome(not differing, message + within, figures(rows[0]))

    return Check(name, None if by else only_name(this.columns), (metric,), judge, on_fail=stated.on_fail)


def _paired(scope: Scope, other: Scope, name: str, table: str) -> tuple[Column, Column]:
    own, theirs = scope.column(name), other.column(name)
    types = (own.type, theirs.type)
    if own.type != theirs.type and UNKNOWN not in types and not all(map(is_number, types)):
        raise CheckError(
            f"{own.name} is {a_type(own.type)} and {table}.{theirs.name} is {a_type(theirs.type)}. "
            "Give them one type under columns in the contracts"
        )
    return own, theirs


def _allowed(tolerance: Tolerance, *, has_floats: bool) -> str:
    """Returns the SQL of the greatest difference that passes."""
    share = tolerance.size / 100 * tolerance.is_percent + _FLOAT_NOISE * has_floats
    size = 0 if tolerance.is_percent else tolerance.size
    return f"{size:.17e} + {share:.17e} * abs(CAST(coalesce(_wap_that, 0) AS DOUBLE))"


def comparison_query(metric: Comparison, partitions: Sequence[Sequence[Any]], *, has_rows: bool = True) -> str:
    """Returns a query for each partition's groups that differ most. `partitions` has the values of their keys."""
    keys = [f"_wap_key_{i}" for i in range(len(metric.keys))]
    groups = [*keys, *(f"_wap_by_{i}" for i in range(len(metric.by)))]

    def side(position: int, figure: str, source: str) -> str:
        own = [pair[position] for pair in (*metric.keys, *metric.by)]
        values = [f"{sql} AS {name}" for sql, name in zip(own, groups, strict=True)]
        for name, is_own in (("this", not position), ("that", position)):
            values.append(f"{figure if is_own else 'CAST(NULL AS TINYINT)'} AS _wap_{name}")
            values.append(f"{'count(*)' if is_own else '0'} AS _wap_in_{name}")
        return f"SELECT {', '.join(values)} FROM {source}{_grouped(own)}"

    # A filter on each column alone lets the engines skip files. The caller drops the other partitions that pass it.
    near = all_of(_among(theirs, [each[i] for each in partitions]) for i, (_, theirs) in enumerate(metric.keys))
    sides = [side(0, metric.this, BATCH)] * has_rows + [side(1, metric.that, f"{quote(metric.table)} WHERE {near}")]
    # A union pairs groups as a full join would, and takes null for a value like any other.
    both = [*groups, *(f"max({name}) AS {name}" for name in ("_wap_this", "_wap_that", "_wap_in_this", "_wap_in_that"))]
    paired = f"SELECT {', '.join(both)} FROM ({' UNION ALL '.join(sides)}){_grouped(groups)}"
    difference = "coalesce(_wap_this, 0) - coalesce(_wap_that, 0)"
    gap = f"abs(CAST({difference} AS DOUBLE))"
    agrees = f"{gap} < CAST('inf' AS DOUBLE) AND {gap} <= {metric.allowed}"  # NaN agrees with nothing
    judged = (
        f"SELECT *, {difference} AS _wap_difference, {gap} AS _wap_gap, NOT ({agrees}) AS _wap_differs FROM ({paired})"
    )
    window = f"PARTITION BY {', '.join(keys)}" if keys else ""
    order = ", ".join(["_wap_differs DESC", "_wap_gap DESC", *groups])
    ranked = (
        f"SELECT *, count(*) OVER ({window}) AS _wap_groups, count_if(_wap_differs) OVER ({window}) AS _wap_differing, "
        f"row_number() OVER ({window} ORDER BY {order}) AS _wap_place FROM ({judged})"
    )
    return f"SELECT * FROM ({ranked}) WHERE _wap_place <= {_GROUPS_SHOWN} ORDER BY _wap_place"


def _grouped(columns: Sequence[str]) -> str:
    return f" GROUP BY {', '.join(columns)}" if columns else ""


def _among(column: str, values: Sequence[Any]) -> str:
    present = is_in(column, dict.fromkeys(value for value in values if value is not None))
    return any_of([present, f"{column} IS NULL"]) if None in values else present

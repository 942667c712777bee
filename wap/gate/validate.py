"""Finds what is wrong with a contract and its suites, with no data."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from wap.core.checks.model import Aggregate, Check, Comparison, GxMetric
from wap.core.checks.plan import StatedCheck, plan_checks, stated_checks
from wap.core.checks.reconcile import comparison_query
from wap.core.checks.scope import UNKNOWN, Scope
from wap.core.contract.model import Contract
from wap.core.contract.project import Layout, ResolvedContract
from wap.core.errors import CheckError, QueryError, UsageError
from wap.core.model.report import Kind
from wap.core.sql.relations import BATCH, Files, Query
from wap.core.sql.types import find_field
from wap.gate.context import TableContext
from wap.gate.state.dependencies import Dependencies

_PROBLEMS_SHOWN = 10
_KEYS = {
    Kind.KEY: "key",
    Kind.RULE: "rules",
    Kind.FRESHNESS: "freshness",
    Kind.RECONCILE: "reconcile",
    Kind.REFERENCES: "references",
    Kind.PYTHON: "checks",
}


def validate(ctx: TableContext, parameters: Mapping[str, Any], *, on_engine: bool) -> int:
    """Refuses a contract, suite or recipe that has a fault, and otherwise returns the number of checks."""
    ctx.layout.require_own_location(ctx.name)
    Dependencies(ctx).require_known(ctx.contract.upstream, ctx.contract.origin("upstream"))
    for hook in ctx.extensions.hooks:
        hook.validate(ctx)
    found = [
        f"{_where(ctx.contract, each)}{'' if each.name in each.place else f' ({each.name})'}: {problem}."
        for each, problem in problems(ctx, ctx.resolved, parameters, on_engine=on_engine)
    ]
    if found:
        more = [f"and {len(found) - _PROBLEMS_SHOWN} more."] if found[_PROBLEMS_SHOWN:] else []
        raise UsageError("\n".join([*found[:_PROBLEMS_SHOWN], *more, "Mend it, then check with: wap validate"]))
    return len(list(stated_checks(ctx.resolved)))


def _where(contract: Contract, check: StatedCheck) -> str:
    """Names a check's place. One that the contract states has its file and line, as it may be inherited."""
    if (key := _KEYS.get(check.kind)) is None or not contract.layers:
        return check.place
    return f"{contract.origin(key, check.column or check.name)}: {check.place}"


def problems(
    ctx: TableContext, resolved: ResolvedContract, parameters: Mapping[str, Any], *, on_engine: bool
) -> Iterator[tuple[StatedCheck, str]]:
    """Yields each faulty check with its fault. With `on_engine`, SQL that the engine would refuse is one too."""
    scope = scope_without_data(ctx.layout, resolved.contract, parameters)
    for each in stated_checks(resolved):
        try:
            _vet(ctx, scope, each.build(scope), on_engine)
        except (CheckError, UsageError) as error:
            yield each, str(error).rstrip(".")


def tables_read(ctx: TableContext) -> set[str]:
    """Returns the project's other tables that this table's checks read."""
    return checks_across_tables(ctx, {}).keys() - {ctx.name}


def checks_across_tables(ctx: TableContext, parameters: Mapping[str, Any]) -> dict[str, set[Kind]]:
    """Returns each published table that the checks read, with the kinds of those checks."""
    found: dict[str, set[Kind]] = {}
    for check in plan_checks(ctx.resolved, scope_without_data(ctx.layout, ctx.contract, parameters)):
        for table in check.tables:
            found.setdefault(table, set()).add(check.kind)
    return found


def scope_without_data(layout: Layout, contract: Contract, parameters: Mapping[str, Any]) -> Scope:
    def require_contract(table: str) -> None:
        layout.contract(table)

    def beside(table: str) -> Scope:
        return replace(scope_without_data(layout, layout.contract(table), parameters), table=table)

    schema = pa.schema(contract.columns.items())
    for name in contract.partition_by:
        schema = schema if find_field(schema, name) else schema.append(pa.field(name, UNKNOWN))
    keys = tuple(field.name for name in contract.partition_by if (field := find_field(schema, name)))
    every = {**contract.parameters, **parameters}
    return Scope(schema, keys, datetime.now(UTC), require_contract, parameters=every, without_data=True, beside=beside)


def _vet(ctx: TableContext, scope: Scope, check: Check, on_engine: bool) -> None:
    tables = {BATCH: Files((), scope.schema), **{table: Files((), pa.schema([])) for table in check.tables}}
    for metric in check.metrics:
        if isinstance(metric, GxMetric):
            ctx.gx.expectation(metric)
        elif on_engine and isinstance(metric, Aggregate | Comparison):
            try:
                ctx.engine.validate(Query(_sql_of(metric), tables))
            except QueryError:
                continue  # Spark finds these only in the audit, and the engines must end alike


def _sql_of(metric: Aggregate | Comparison) -> str:
    return (
        comparison_query(metric, []) if isinstance(metric, Comparison) else f"SELECT {metric.sql} FROM {metric.source}"
    )

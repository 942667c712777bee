"""Runs recipes on a batch's rows. The batch itself is never changed."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

import pyarrow as pa

from wap.adapters.staging.sealed import seal, sealed_batch
from wap.adapters.storage.parquet import find_files
from wap.core.errors import UsageError
from wap.core.location import Location
from wap.core.model.batch import REJECTED, Contents, StagedRows, schema_version
from wap.core.model.columns import ORIGIN
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.recipe_step import Step
from wap.core.sql.relations import BATCH, Query, Table
from wap.core.sql.values import python_rows
from wap.gate.audit.measure import Scanner, keys_of
from wap.gate.audit.runner import scanner_of
from wap.gate.context import TableContext
from wap.recipe import Quarantine, Recipe, draft
from wap.recipe.draft import QUARANTINED, Draft, uncast
from wap.recipe.trace import Trace

log = logging.getLogger(__name__)
Recipes = Mapping[PartitionKey, Recipe]


@dataclass(frozen=True)
class Run:
    """One recipe, on the partitions that share it."""

    draft: Draft
    keys: Sequence[PartitionKey]
    own: Mapping[str, Table]
    published: Callable[[str], Table]

    def query(self, sql: str) -> Query:
        return Query(sql, {**self.own, **{table: self.published(table) for table in self.draft.tables}})


def stage_repaired(
    ctx: TableContext, contents: Contents, recipes: Recipes, folder: Location, tags: Mapping[str, str]
) -> Contents:
    """Stages the partitions in `recipes`, each through its own recipe. `folder` must be new."""
    staged, rejected = _stage(ctx, contents, recipes, folder, tags, f"NOT {QUARANTINED}")
    return Contents(folder, staged, rejected, contents.declared.intersection(recipes))


def removed_rows(
    ctx: TableContext, contents: Contents, recipes: Recipes, folder: Location, tags: Mapping[str, str]
) -> Contents:
    """Stages the rows that the recipes quarantine, as their other operations leave them."""
    quarantining = {
        key: recipe for key, recipe in recipes.items() if any(isinstance(each, Quarantine) for each in recipe)
    }
    return Contents(folder, *_stage(ctx, contents, quarantining, folder, tags, QUARANTINED), frozenset())


def trace_recipe(ctx: TableContext, contents: Contents, recipe: Recipe) -> dict[PartitionKey, tuple[Step, ...]]:
    """Returns what each step does to each partition that has rows. It stores nothing."""
    found: dict[PartitionKey, tuple[Step, ...]] = {}
    for run in runs_of(ctx, contents, dict.fromkeys(contents.keys, Recipe())):
        trace = Trace(recipe, run.draft)
        rows: dict[PartitionKey, list[dict[str, Any]]] = defaultdict(list)
        for result in (ctx.engine.fetch(run.query(sql)) for sql in trace.queries):
            for key, row in zip(keys_of(result, contents.staged), python_rows(result), strict=True):
                rows[key].append(row)
        found |= {key: trace.steps(rows[key]) for key in run.keys}
    return found


def runs_of(ctx: TableContext, contents: Contents, recipes: Recipes) -> Iterator[Run]:
    """Yields a run for each distinct recipe, over those of its partitions that have rows."""
    if unknown := in_order(recipes.keys() - set(contents.keys)):
        raise UsageError(f"The batch has no partition {unknown[0]}, so no recipe can run on it.")
    scanner = _scanner(ctx, contents)
    sharing: dict[Recipe, list[PartitionKey]] = defaultdict(list)
    for key in in_order(key for key in recipes if contents.rows(key)):
        sharing[recipes[key]].append(key)
    for recipe, keys in sharing.items():
        parts = {BATCH: contents.staged, draft.REJECTED: contents.rejected}
        own = {name: files for name, rows in parts.items() if rows and (files := rows.relation(keys)).paths}
        rejected = own[draft.REJECTED].schema if draft.REJECTED in own else None
        built = recipe.apply(Draft(ctx.resolved, scanner.scope, rejected, staged=BATCH in own))
        yield Run(built, keys, own, scanner.published)


def _scanner(ctx: TableContext, contents: Contents) -> Scanner:
    """Returns a scanner with the clock and parameters of the batch's last audit, so that checks find the same rows."""
    id_ = sealed_batch(contents.folder) if ctx.has_ledger else None
    if id_ and (audit := ctx.ledger.audits.latest(id_, only=())):
        return scanner_of(ctx, contents.staged, audit.at, audit.parameters, ctx.ledger.batch(id_))
    return scanner_of(ctx, contents.staged, datetime.now(UTC), {})


def _stage(
    ctx: TableContext, contents: Contents, recipes: Recipes, folder: Location, tags: Mapping[str, str], where: str
) -> tuple[StagedRows, StagedRows | None]:
    runs, partition_by = list(runs_of(ctx, contents, recipes)), contents.staged.partition_by
    schema = _common_schema(runs) if runs else contents.staged.schema
    lost = dict(sorted(((p, type_) for run in runs for p, type_ in run.draft.as_sent.items()), key=itemgetter(0)))
    fields = [field.with_type(lost.get(position, field.type)) for position, field in enumerate(schema)]
    as_sent = pa.schema([*fields, *((uncast(position), pa.bool_()) for position in lost), (ORIGIN, pa.string())])
    for number, run in enumerate(runs):
        log.info("Running recipe %d of %d", number + 1, len(runs))
        built, part = run.draft, f"recipe={number}"  # named as a partition's folder, which sealing looks into
        values = [built.value_of(field) for field in schema]
        rows = run.query(built.rows(values, f"{where} AND NOT ({built.is_uncast})"))
        ctx.engine.save(rows, schema, folder / part, partition_by)
        if built.as_sent:
            values = [built.rejected_value(p, lost[p]) if p in lost else value for p, value in enumerate(values)]
            values += [*(uncast(position) if position in built.as_sent else "FALSE" for position in lost), ORIGIN]
            rows = run.query(built.rows(values, f"{where} AND ({built.is_uncast})"))
            ctx.engine.save(rows, as_sent, folder / REJECTED / part, partition_by)
    tags = {**tags, "schema_version": schema_version(schema)}
    has_rejected = bool(lost and find_files(folder / REJECTED, as_sent, partition_by))
    rejected = seal(folder / REJECTED, as_sent, partition_by, tags) if has_rejected else None
    return seal(folder, schema, partition_by, tags), rejected


def _common_schema(runs: Sequence[Run]) -> pa.Schema:
    """Returns the schema that all runs give. Only the column that marks imputed rows may be lacking in some."""
    widest = max(runs, key=lambda run: len(run.draft.schema))
    for run in runs:
        if list(run.draft.schema) != list(widest.draft.schema)[: len(run.draft.schema)]:
            raise UsageError(
                f"The recipes give {run.keys[0]} other columns than {widest.keys[0]}, and a batch has one schema. "
                "Repair them one at a time."
            )
    return widest.draft.schema

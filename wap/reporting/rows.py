"""Streams every failing or quarantined row of a batch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.adapters.staging.sealed import open_folder
from wap.adapters.storage.heads import staged_heads
from wap.adapters.storage.parquet import find_files, read_batches
from wap.core.checks.scope import Scope
from wap.core.errors import UsageError
from wap.core.model.batch import SET_ASIDE, Batch, Contents, Mode
from wap.core.model.columns import ORIGIN
from wap.core.model.feed import with_lacking
from wap.core.model.partition import PartitionKey, Selection
from wap.core.model.report import CHECKS, COLUMNS, HIDDEN, CheckResult, Kind, Status
from wap.core.privacy.secrets import Secrets, fitted, masked_type
from wap.core.sql.relations import WRITTEN_ORDER
from wap.core.sql.text import quote_all
from wap.core.sql.values import python_values
from wap.gate.audit.audit import current_audit
from wap.gate.audit.runner import CheckRunner, flag, plan_runners
from wap.gate.context import TableContext, scratch
from wap.gate.state.candidates import audited_candidate
from wap.gate.write.write import batch_contents


def failing_rows(
    ctx: TableContext, batch: Batch, partition: Mapping[str, object] | None, *, tolerated: bool, reveal: bool
) -> pa.RecordBatchReader:
    selection = Selection.of(partition, batch.partition_by).typed(batch.schema)
    audit, contents = current_audit(ctx, batch), batch_contents(ctx, batch)
    if (candidate := audited_candidate(ctx, contents, audit)) is None:
        raise UsageError(f"The rows that were audited are gone. Run: wap audit {batch.table} {batch.id}")
    merged = candidate.schema if audit.mode is Mode.MERGE else None
    plan = plan_runners(ctx, contents, audit.at, audit.parameters, batch, merged)
    failing = (
        key for key, judged in audit.partitions.items() if any(has_failing_rows(c, tolerated) for c in judged.checks)
    )
    keys = list(filter(selection.covers, failing))
    sent, left = plan.quarantine.scanner.scope, plan.gate.scanner.scope
    scope = replace(sent, schema=with_lacking(sent.schema, left.schema), hidden=sent.hidden | left.hidden)
    scope = replace(scope, hidden=frozenset(), secrets=Secrets()) if reveal else scope
    set_aside = open_folder(contents.folder / SET_ASIDE)
    schema = _schema([contents, *filter(None, [set_aside])], scope)
    in_table = replace(plan.gate.of(candidate), checks=list(plan.in_table.values())) if audit.plans else None
    runners = filter(None, (plan.casts, plan.quarantine, plan.spelling, plan.feed, in_table, plan.gate.of(candidate)))
    found = (rows for each in runners for rows in _flagged_rows(each, keys, contents, tolerated))
    every = chain(found, _set_aside(set_aside, selection) if set_aside else ())
    return pa.RecordBatchReader.from_batches(schema, (_conformed(rows, schema, scope) for rows in every))


def has_failing_rows(check: CheckResult, tolerated: bool = False) -> bool:
    return bool(check.sample or (check.unexpected and (tolerated or check.status is not Status.PASS)))


def _set_aside(contents: Contents, selection: Selection) -> Iterator[pa.RecordBatch]:
    for rows in filter(None, (contents.staged, contents.rejected)):
        for batch in read_batches(rows.relation(filter(selection.covers, contents.keys)).paths, rows.schema):
            labelled = batch.append_column(CHECKS, pa.repeat(pa.scalar([Kind.RECIPE.value]), len(batch)))
            yield labelled.append_column(COLUMNS, pa.repeat(pa.scalar([], pa.list_(pa.string())), len(batch)))


def _schema(parts: Sequence[Contents], scope: Scope) -> pa.Schema:
    """Returns the output's schema. A column is text if some values did not cast, and so is anything masked."""
    as_sent = [part.rejected.schema for part in parts if part.rejected]
    sent = staged_heads(parts[0].staged) if scope.secrets else []

    def type_of(field: pa.Field) -> pa.DataType:
        if field in parts[0].staged.schema and not all(field in each for each in as_sent):
            return pa.string()
        if kinds.is_nested(field.type) or field.name in scope.hidden:
            return masked_type(field.type, scope.hidden_parts(field))
        values = (
            value for head in sent if field.name in head.column_names for value in python_values(head[field.name])
        )
        is_tainted = field.name not in scope.partition_by and scope.secrets.is_tainted(field.name, values)
        return pa.string() if is_tainted else field.type

    own = [field.with_type(type_of(field)) for field in scope.schema]
    return pa.schema([(CHECKS, pa.list_(pa.string())), (COLUMNS, pa.list_(pa.string())), *own, (ORIGIN, pa.string())])


def _flagged_rows(
    runner: CheckRunner, keys: Sequence[PartitionKey], contents: Contents, tolerated: bool
) -> Iterator[pa.RecordBatch]:
    rows = runner.scanner.rows
    for query, failures in runner.flagged(runner.run(keys)[0], tolerated=tolerated):
        flags = sorted({flag(i) for failed in failures.values() for i in failed})
        schema = pa.schema([*rows.schema, *((name, pa.bool_()) for name in flags)])
        ordered = f"SELECT {', '.join(quote_all(schema.names))} FROM ({query.sql}) ORDER BY {WRITTEN_ORDER}"
        with scratch(contents.folder) as folder:
            runner.scanner.ctx.engine.save(replace(query, sql=ordered), schema, folder, rows.partition_by)
            for key, files in find_files(folder, schema, rows.partition_by).items():
                for batch in read_batches((file.path for file in files), schema):
                    yield _labelled(batch, runner, failures[key])


def _labelled(batch: pa.RecordBatch, runner: CheckRunner, failed: Sequence[int]) -> pa.RecordBatch:
    """Keeps the rows that fail a check, and adds the names and columns of the checks that each fails."""
    flags = np.column_stack([batch[flag(i)].to_numpy(zero_copy_only=False) for i in failed])
    patterns, pattern_of_row = np.unique(flags, axis=0, return_inverse=True)
    checks = [[runner.checks[i] for i, raised in zip(failed, pattern, strict=True) if raised] for pattern in patterns]
    for name, attribute in ((CHECKS, "name"), (COLUMNS, "column")):
        labels = [list(dict.fromkeys(filter(None, (getattr(c, attribute) for c in some)))) for some in checks]
        batch = batch.append_column(name, pa.array(labels, pa.list_(pa.string())).take(pattern_of_row.ravel()))
    return batch.filter(flags.any(axis=1))


def _conformed(batch: pa.RecordBatch, schema: pa.Schema, scope: Scope) -> pa.RecordBatch:
    """Casts the rows to the output's schema, and masks what is sensitive."""

    def column(field: pa.Field) -> pa.Array:
        if field.name in scope.hidden and not kinds.is_nested(field.type):
            return pa.repeat(HIDDEN, len(batch))
        if field.name not in batch.schema.names:
            return pa.nulls(len(batch), field.type)
        is_spelt_out = kinds.is_nested(batch[field.name].type) and not kinds.is_nested(field.type)
        if not (scope.secrets or is_spelt_out) or field.name in (CHECKS, COLUMNS, *scope.partition_by):
            return batch[field.name].cast(field.type)
        return _masked(batch[field.name], field, scope)

    return pa.RecordBatch.from_arrays([column(field) for field in schema], schema=schema)


def _masked(values: pa.Array, field: pa.Field, scope: Scope) -> pa.Array:
    """Masks sensitive fields, and sensitive values found in other columns. A type that cannot hold a mask gets null."""
    if kinds.is_nested(values.type):
        masked = (scope.masked(field.name, value) for value in python_values(values))
        return pa.array([fitted(value, field.type) for value in masked], field.type)
    distinct = values.drop_null().unique()
    mask = scope.masked_origin if field.name == ORIGIN else partial(scope.masked, field.name)
    strays = distinct.filter(pa.array([mask(v) is not v for v in python_values(distinct)], pa.bool_()))
    if not len(strays):
        return values.cast(field.type)
    filler = pa.scalar(HIDDEN if kinds.is_string(field.type) else None, field.type)
    return pc.if_else(pc.is_in(values, strays), filler, values.cast(field.type))

"""Every failing or quarantined row of a batch, as a stream."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from wap.batch.columns import ORIGIN
from wap.batch.model import SET_ASIDE, Batch, Contents
from wap.batch.partition import PartitionKey, Selection
from wap.errors import UsageError
from wap.lake.parquet import find_files, read_batches
from wap.lake.staging import open_folder
from wap.sql.relations import WRITTEN_ORDER
from wap.sql.text import quote_all
from wap.sql.values import python_values
from wap.steps.auditing.audit import current_audit
from wap.steps.auditing.candidates import audited_candidate
from wap.steps.auditing.examine import Examination, flag, plan_examinations
from wap.steps.workspace import Workspace, scratch
from wap.steps.writing.write import batch_contents
from wap.verdict.cells import as_text
from wap.verdict.report import CHECKS, COLUMNS, HIDDEN, RECIPE, CheckResult, Status


def failing_rows(
    workspace: Workspace, batch: Batch, partition: Mapping[str, object] | None, *, tolerated: bool, reveal: bool
) -> pa.RecordBatchReader:
    selection = Selection.of(partition, batch.partition_by).typed(batch.schema)
    audit, contents = current_audit(workspace, batch), batch_contents(workspace, batch)
    if (candidate := audited_candidate(workspace, contents, audit)) is None:
        raise UsageError(f"The rows that were audited are gone. Run: wap audit {batch.table} {batch.id}")
    plan = plan_examinations(workspace, contents, audit.at, audit.parameters, batch)
    failing = (key for key, judged in audit.partitions.items() if any(_has_rows(c, tolerated) for c in judged.checks))
    keys = list(filter(selection.covers, failing))
    hidden = frozenset() if reveal else plan.gate.scanner.scope.hidden
    set_aside = open_folder(contents.folder / SET_ASIDE)
    schema = _schema([contents, *filter(None, [set_aside])], hidden)
    in_table = plan.quarantine.of(candidate) if audit.plans else None
    examinations = filter(None, (plan.casts, plan.quarantine, plan.spelling, in_table, plan.gate.of(candidate)))
    found = (rows for each in examinations for rows in _found(each, keys, contents, tolerated))
    every = chain(found, _set_aside(set_aside, selection) if set_aside else ())
    return pa.RecordBatchReader.from_batches(schema, (_conformed(rows, schema, hidden) for rows in every))


def _has_rows(check: CheckResult, tolerated: bool) -> bool:
    return bool(check.sample or (check.unexpected and (tolerated or check.status is not Status.PASS)))


def _set_aside(contents: Contents, selection: Selection) -> Iterator[pa.RecordBatch]:
    for rows in filter(None, (contents.staged, contents.rejected)):
        for batch in read_batches(rows.relation(filter(selection.covers, contents.keys)).paths, rows.schema):
            labelled = batch.append_column(CHECKS, pa.repeat(pa.scalar([RECIPE]), len(batch)))
            yield labelled.append_column(COLUMNS, pa.repeat(pa.scalar([], pa.list_(pa.string())), len(batch)))


def _schema(parts: Sequence[Contents], hidden: frozenset[str]) -> pa.Schema:
    """A column is text where it is masked, or where some of its values did not cast."""
    as_sent = [part.rejected.schema for part in parts if part.rejected]
    is_typed = [f.name not in hidden and all(f in each for each in as_sent) for f in parts[0].staged.schema]
    own = [f if typed else f.with_type(pa.string()) for f, typed in zip(parts[0].staged.schema, is_typed, strict=True)]
    return pa.schema([(CHECKS, pa.list_(pa.string())), (COLUMNS, pa.list_(pa.string())), *own, (ORIGIN, pa.string())])


def _found(
    each: Examination, keys: Sequence[PartitionKey], contents: Contents, tolerated: bool
) -> Iterator[pa.RecordBatch]:
    rows = each.scanner.rows
    for query, failures in each.flagged(each.run(keys)[0], tolerated=tolerated):
        flags = sorted({flag(i) for failed in failures.values() for i in failed})
        schema = pa.schema([*rows.schema, *((name, pa.bool_()) for name in flags)])
        ordered = f"SELECT {', '.join(quote_all(schema.names))} FROM ({query.sql}) ORDER BY {WRITTEN_ORDER}"
        with scratch(contents.folder) as folder:
            each.scanner.workspace.engine.save(replace(query, sql=ordered), schema, folder, rows.partition_by)
            for key, files in find_files(folder, schema, rows.partition_by).items():
                for batch in read_batches((file.path for file in files), schema):
                    yield _labelled(batch, each, failures[key])


def _labelled(batch: pa.RecordBatch, each: Examination, failed: Sequence[int]) -> pa.RecordBatch:
    flags = np.column_stack([batch[flag(i)].to_numpy(zero_copy_only=False) for i in failed])
    patterns, pattern_of_row = np.unique(flags, axis=0, return_inverse=True)
    checks = [[each.checks[i] for i, raised in zip(failed, pattern, strict=True) if raised] for pattern in patterns]
    for name, attribute in ((CHECKS, "name"), (COLUMNS, "column")):
        labels = [list(dict.fromkeys(filter(None, (getattr(c, attribute) for c in some)))) for some in checks]
        batch = batch.append_column(name, pa.array(labels, pa.list_(pa.string())).take(pattern_of_row.ravel()))
    return batch.filter(flags.any(axis=1))


def _conformed(batch: pa.RecordBatch, schema: pa.Schema, hidden: frozenset[str]) -> pa.RecordBatch:
    def column(field: pa.Field) -> pa.Array:
        if field.name in hidden:
            return pa.repeat(HIDDEN, len(batch))
        if (
            field.type == pa.string()
            and field.name in batch.schema.names
            and pa.types.is_nested(batch[field.name].type)
        ):
            return pa.array(map(as_text, python_values(batch[field.name])), pa.string())
        return (
            batch[field.name].cast(field.type) if field.name in batch.schema.names else pa.nulls(len(batch), field.type)
        )

    return pa.RecordBatch.from_arrays([column(field) for field in schema], schema=schema)

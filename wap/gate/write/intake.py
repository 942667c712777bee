"""Stages a source as it came, and then puts it through the table's transform."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import pyarrow as pa

from wap.adapters.ledger import Ledger
from wap.adapters.sources.model import Source
from wap.adapters.staging.sealed import open_folder
from wap.adapters.tables.format import Snapshot
from wap.core.checks.expectations import checked_as_text
from wap.core.contract.imputation import IMPUTED
from wap.core.location import Location
from wap.core.model.batch import RAW, Contents, Provenance
from wap.core.model.columns import ExpectedColumns
from wap.core.model.erasure import ErasedKeys
from wap.core.model.feed import feed_schema
from wap.core.model.partition import Selection
from wap.core.sql.relations import BATCH, Query
from wap.core.sql.text import quote
from wap.gate.context import TableContext
from wap.gate.extensions import BatchTransform, Ingested
from wap.gate.privacy.screening import screened
from wap.gate.privacy.secrets import stage_masking_errors
from wap.gate.write.shapes import recent_notes
from wap.gate.write.stage import Staging


def expected_columns(
    ctx: TableContext, table: Snapshot | None, transform: BatchTransform | None = None
) -> ExpectedColumns:
    """Returns what the contract, the table and the transform expect of a source's columns."""
    contract, transform = ctx.resolved.contract, transform or ctx.transform
    if transform.dates:
        spelt = contract.format.model_copy(update={"dates": (*contract.format.dates, *transform.dates)})
        contract = contract.model_copy(update={"format": spelt})
    return ExpectedColumns(
        contract,
        feed_schema(contract.changes, table.schema) if table else pa.schema([]),
        transform.aliases,
        checked_as_text=checked_as_text(ctx.resolved.suites),
        is_optional=partial(_is_optional, ctx, table, transform),
    )


def _is_optional(ctx: TableContext, table: Snapshot | None, transform: BatchTransform, column: str) -> bool:
    """Tells whether JSON records may leave this column out, as earlier ones did. Otherwise the source has lost it."""
    if table is None or ctx.contract.missing_columns == "keep" or column not in table.schema.names:
        return False
    filled_otherwise = (IMPUTED, *ctx.contract.partition_by, *table.computed_columns, *transform.added_columns)
    if column.lower() in map(str.lower, filled_otherwise):
        return False
    notes = recent_notes(ctx)
    was_left_out = any(column.lower() in each.left_out for each in notes)
    if was_left_out and not ctx.contract.changes:  # a feed's deletes may leave out any column
        return True
    if not was_left_out and any(column.lower() in each.nulled for each in notes):  # this source writes its nulls out
        return False
    nulls = Query(f"SELECT 1 FROM {BATCH} WHERE {quote(column)} IS NULL LIMIT 1", {BATCH: table.relation()})
    return bool(ctx.engine.fetch(nulls).num_rows)


def ingest(
    ctx: TableContext,
    source: Source,
    expected: ExpectedColumns,
    declared: Selection,
    folder: Location,
    tags: Mapping[str, str],
    transform: BatchTransform | None = None,
) -> Ingested:
    """Stages a source in `folder`, and puts it through the transform."""
    transform = transform or ctx.transform
    staging = Staging(ctx.engine, expected, declared, folder / RAW if transform.rewrites else folder)
    raw = stage_masking_errors(ctx, source, lambda opened: staging.stage(opened, tags))
    keys = ctx.ledger.erasures.keys() if ctx.has_ledger else ErasedKeys("")
    raw, erased = screened(ctx, raw, keys)
    if not transform.rewrites:
        return Ingested(raw, erased=erased)
    done = transform.apply(raw, folder, tags)
    contents, more = screened(ctx, done.contents, keys)  # the transform may have mended a key
    return replace(done, contents=contents, erased=Counter(erased) + Counter(more))


def record_ingest(
    ledger: Ledger, batch: str, ingested: Ingested, transform: BatchTransform, provenance: Provenance
) -> Provenance:
    """Records what the transform did. Call it before recording the batch, so that no audit can miss it."""
    folder = ingested.contents.folder.name
    if ingested.steps:
        ledger.cleanings.add(folder, batch, ingested.steps)
    cleaning, notes = folder if ingested.steps else None, ingested.contents.notes.to_json()
    erased = {key.to_json(): rows for key, rows in ingested.erased.items()}
    return replace(provenance, intake=transform.id, cleaning=cleaning, fault=ingested.fault, notes=notes, erased=erased)


def raw_contents(contents: Contents) -> Contents:
    """Returns the rows as they were before the standing recipe."""
    return open_folder(contents.folder / RAW, contents.declared) or contents

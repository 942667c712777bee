"""Widens a table's columns to those of a batch that has passed its audit. No value changes, so the signals stay."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

import pyarrow as pa

from wap.adapters.staging.sealed import seal
from wap.adapters.tables.format import Snapshot
from wap.core.checks.fit import unstated_widenings
from wap.core.errors import PermanentError, UsageError
from wap.core.location import Location
from wap.core.model.batch import Batch, DataFile, StagedRows
from wap.core.model.partition import PartitionKey, grouped
from wap.core.model.publication import CommitChanges
from wap.core.sql.evolution import grown_schema, rewrites
from wap.core.sql.nesting import dotted
from wap.core.sql.relations import BATCH, WRITTEN_ORDER, Files, Query, Stacked
from wap.core.sql.text import quote_all
from wap.gate.context import TableContext, scratch
from wap.gate.privacy.secrets import with_statistics
from wap.gate.state.candidates import published_schema
from wap.gate.state.sync import sync_ledger
from wap.gate.state.verify import MEND_ADVICE, known_damage, verify_files

log = logging.getLogger(__name__)
_PARTITIONS_AT_ONCE = 1000  # which keeps the filter of each query short


def widen(ctx: TableContext, table: Snapshot | None, batch: Batch) -> bool:
    """Widens the table, in a commit of its own, if the batch has wider types. Tells whether it had to."""
    sent = published_schema(ctx, batch.mode, batch.schema, table)
    if table is None or not (changes := rewrites(table.schema, sent)):
        return False
    for result in unstated_widenings(sent, ctx.contract, table.schema):
        raise UsageError(f"{result.message}.")
    log.info("Widening %s of %s", ", ".join(dotted(each.path) for each in changes), ctx.name)
    schema = grown_schema(table.schema, sent)
    with scratch(ctx.staging) as folder:
        return ctx.table.widen(table, schema, lambda: _rewritten(ctx, table, schema, folder))


def widen_files(
    ctx: TableContext, files: Mapping[Location, pa.Schema], schema: pa.Schema, columns: Sequence[str], folder: Location
) -> tuple[Location, ...]:
    """Writes the staged files from before a widening to `folder`, in `schema`. Returns the others, which fit it."""
    by_schema: dict[pa.Schema, list[Location]] = defaultdict(list)
    for path, own in files.items():
        by_schema[own].append(path)
    if narrow := {own: Files(tuple(paths), own) for own, paths in by_schema.items() if rewrites(own, schema)}:
        # Its name is that of a partition's folder, which sealing looks into, and sorts before the later rows.
        _save(ctx, Stacked(tuple(narrow.values()), schema), columns, folder / "narrow=widened")
    return tuple(path for path, own in files.items() if own not in narrow)


def _rewritten(ctx: TableContext, table: Snapshot, schema: pa.Schema, folder: Location) -> StagedRows:
    """Stages all of the table's rows in the wider types."""
    verify_files(ctx, sync_ledger(ctx), table.files, read_all=ctx.engine.is_local())  # else damage gets a new checksum
    for key, damage in known_damage(ctx.ledger, table, table.files).items():
        raise UsageError(
            f"{ctx.name} cannot be widened, as {key} is damaged: {damage[0]}. Mend it under the narrower type first. "
            f"{MEND_ADVICE}."
        )
    counts = {key: sum(map(table.rows_in, files)) for key, files in table.files.items()}
    files: dict[PartitionKey, tuple[DataFile, ...]] = {}
    for number, keys in enumerate(grouped(counts.items(), ctx.engine.rows_per_scan, _PARTITIONS_AT_ONCE)):
        log.info("Rewriting partitions %d to %d of %d", len(files) + 1, len(files) + len(keys), len(counts))
        rows = Stacked((table.relation(keys, numbered=True),), schema)
        _save(ctx, rows, table.partition_by, folder / str(number))
        files |= seal(folder / str(number), schema, table.partition_by, {}).files
    staged = StagedRows(schema, table.partition_by, files)
    for key in (key for key in counts.keys() | files.keys() if staged.rows(key) != counts.get(key, 0)):
        raise PermanentError(f"{ctx.name} was not widened, as the rows of {key} are not those that its log counts.")
    return with_statistics(ctx, CommitChanges(staged, ())).rows


def _save(ctx: TableContext, rows: Stacked, partition_by: Sequence[str], folder: Location) -> None:
    # Checks of order go by the order of the files. Spark keeps none through a write, so it is spared the sort.
    order = "" if ctx.engine.spark else f" ORDER BY {WRITTEN_ORDER}"
    query = Query(f"SELECT {', '.join(quote_all(rows.schema.names))} FROM {BATCH}{order}", {BATCH: rows})
    ctx.engine.save(query, rows.schema, folder, partition_by)

"""Write: stages a source as a batch. A retry finds the batch that it already made."""

import logging
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from wap.adapters.engines import Engine
from wap.adapters.ledger import Ledger
from wap.adapters.sources import open_source
from wap.core.checks.fit import clashing_columns, unstated_widenings
from wap.core.errors import ErasureUnderWay, NoRows, UsageError
from wap.core.location import Location
from wap.core.model.batch import ADOPTED, UNNAMED, Batch, Contents, Mode, Part, Provenance, StagedRows, digest
from wap.core.model.columns import ORIGIN, ExpectedColumns
from wap.core.model.partition import PartitionKey, Selection, in_order
from wap.core.model.words import counted
from wap.core.sql.relations import Query
from wap.gate.context import TableContext, child, clear
from wap.gate.state.compare import comparable
from wap.gate.state.ownership import require_publishable
from wap.gate.write.intake import expected_columns, ingest, raw_contents, record_ingest
from wap.gate.write.restage import needs_restaging, restaged
from wap.gate.write.shapes import record_shape
from wap.gate.write.unread import Unread, parts_of

log = logging.getLogger(__name__)
_LONGEST_ID = 250


@dataclass(frozen=True)
class WriteOptions:
    """What a caller says about a write."""

    partition: Mapping[str, object] | None = None
    batch_id: str | None = None
    mode: str | None = None  # by default, the contract's
    complete: bool = False
    provenance: Provenance = field(default_factory=Provenance)
    grouped: bool = False  # if False, a batch that is sent again leaves its group
    holds_strays: bool = False  # if False, a row that belongs to no partition gets the whole source refused

    @property
    def options(self) -> dict[str, Any]:
        """The options that are recorded with a failed call, so that it can be made again."""
        named = {name: list(v) if isinstance(v, set) else v for name, v in (self.partition or {}).items()}
        return {"partition": named, "batch_id": self.batch_id, "mode": self.mode, "complete": self.complete}


def write(ctx: TableContext, data: Any, options: WriteOptions) -> Batch:
    """Stages a source. An append or a merge that has nothing new gives a batch with no partitions."""
    try:
        return write_rows(ctx, data, options)
    except NoRows as error:
        if (mode := require_valid_options(ctx, options)) is Mode.REPLACE:
            raise
        id_, columns = f"empty-{uuid.uuid4().hex[:12]}", ctx.contract.partition_by
        stated = (ctx.name, id_, new_folder(ctx).name, str(error), None, pa.schema([]), columns)
        empty = Batch(*stated, frozenset(), 0, id_, datetime.now(UTC), mode)
        return ctx.ledger.batches.add(empty) or empty


def write_rows(ctx: TableContext, data: Any, options: WriteOptions) -> Batch:
    """Stages a source, and raises `NoRows` where it has nothing to publish."""
    named, mode = options.batch_id, require_valid_options(ctx, options)
    contract, table = ctx.resolved.contract, ctx.snapshot()
    declared = Selection.of(options.partition, contract.partition_by)
    expected = replace(expected_columns(ctx, table), holds_strays=options.holds_strays)
    source = open_source(data, expected, ctx.layout.locate)
    require_publishable(ctx, table)
    completed: frozenset[PartitionKey] = frozenset()
    if mode.adds and source.parts:
        unread = Unread(ctx, source, mode, declared, named, options.provenance.paths)
        source = unread.narrowed()
        left_out = len(unread.source.parts) - len(source.parts)
        completed = frozenset(unread.published() if options.complete and left_out else ())
        provenance = replace(options.provenance, left_out=left_out, lost_files=unread.has_lost_files())
        options = replace(options, provenance=provenance)
    parts = parts_of(ctx.ledger, ctx.layout, source, options.provenance.paths)
    # The same bytes stage as other rows once the contract's types, format or recipe change.
    shape = contract.model_dump(include={"partition_by", "columns", "format"})
    shape |= {"recipe": ctx.resolved.recipe} if contract.recipe else {}
    shape |= {"completes": in_order(completed)} if completed else {}
    content = source.content and digest(source.content, sorted(declared.allowed.items()), shape)
    id_ = named or (_id_by_content(ctx, content, expected) if content else uuid.uuid4().hex[:12])
    while (earlier := ctx.ledger.batches.find(id_)) and _was_held_for_intake(ctx, earlier, content):
        id_ = retaken_id(earlier, ctx.transform.id)
    if earlier and content and earlier.content == content and not needs_restaging(ctx, earlier):
        if batch := _retried(ctx.ledger, earlier, mode, options, parts):
            return batch
    elif earlier and earlier.expired:
        raise UsageError(f"Batch {id_} of {ctx.name} was used, and wap gc has removed it. Choose a new batch id.")

    now, folder = datetime.now(UTC), new_folder(ctx)
    try:
        tags = {"batch": id_, "written_at": now.isoformat()}
        ingested = ingest(ctx, source, expected, declared, folder, tags)
        contents, seconds = ingested.contents, max(round((datetime.now(UTC) - now).total_seconds(), 2), 0.01)
        if ingested.erased:
            contents = _after_screening(ctx, contents, ingested.erased, mode, source.description)
        if mode.adds and not options.complete and not raw_contents(contents).total_rows:
            raise NoRows(f"There are no rows in {source.description}.")
        version = source.table.version if source.table else None
        provenance = replace(options.provenance, content=source.content, version=version, seconds=seconds)
        provenance = record_shape(ctx.ledger, provenance, contents.shape)
        provenance = record_ingest(ctx.ledger, id_, ingested, ctx.transform, provenance)
    except BaseException:
        clear(folder)
        raise
    staged = Batch(
        table=ctx.name,
        id=id_,
        folder=folder.name,
        source=source.description,
        content=content,
        schema=contents.staged.schema,
        partition_by=contents.staged.partition_by,
        declared=contents.declared | completed,
        rows=contents.total_rows,
        identity=named or source.content or UNNAMED + id_,
        sent_at=now,
        mode=mode,
        complete=options.complete,
        provenance=provenance,
        selection=declared,
    )
    try:
        batch = ctx.ledger.batches.add(staged, parts)
    except ErasureUnderWay:
        clear(folder)  # it may have rows that were erased after it was screened
        raise
    if batch is None:
        return _settle_taken_id(ctx, staged, contents, options)
    log.info("Staged batch %s", id_, extra={"table": ctx.name, "batch": id_, "rows": batch.rows})
    return batch


def _after_screening(
    ctx: TableContext, contents: Contents, erased: Mapping[PartitionKey, int], mode: Mode, source: str
) -> Contents:
    """Declares the partitions that a replacement has only erased rows for, so that it is held if they have others."""
    log.warning("Left out %s of %s, which wap has erased", counted(sum(erased.values()), "row"), source)
    table = ctx.snapshot() if mode is Mode.REPLACE else None
    emptied = (key for key in erased if not contents.rows(key) and table and table.may_have_rows([key]))
    if not (contents := replace(contents, declared=contents.declared.union(emptied))).keys:
        raise NoRows(f"There are no rows in {source} but those of erased keys.")
    return contents


def require_valid_options(ctx: TableContext, options: WriteOptions) -> Mode:
    """Refuses a bad batch id or mode, and returns the mode to use."""
    named, mode = options.batch_id, options.mode or ctx.resolved.contract.mode
    if named is not None and not (0 < len(named) <= _LONGEST_ID and named.isprintable()):
        raise UsageError(f"A batch id must be 1 to {_LONGEST_ID} printable characters. Choose another.")
    if mode not in (Mode.REPLACE, Mode.APPEND, Mode.MERGE):
        raise UsageError(f"There is no mode named {mode}. Use replace, append or merge.")
    if mode == Mode.MERGE and not ctx.contract.key:
        raise UsageError(f"A merge matches rows on a key, and {ctx.name} has none. Add one, such as key: [id]")
    return Mode(mode)


def new_folder(ctx: TableContext) -> Location:
    return child(ctx.staging, f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:12]}")


def retaken_id(batch: Batch, transform: str | None) -> str:
    """Returns the id for a batch's rows under a changed transform. A repair and a resend then make one batch."""
    return f"adapted-{digest(batch.id, transform)[:12]}"


def _was_held_for_intake(ctx: TableContext, earlier: Batch, content: str | None) -> bool:
    """Tells whether these rows were held for how they were read or transformed, and that has changed since."""
    if earlier.content != content or earlier.provenance.intake == ctx.transform.id:
        return False
    audit = ctx.ledger.audits.latest(earlier.id)
    return bool(audit and any(c.holds and c.is_of_intake for each in audit.partitions.values() for c in each.checks))


def batch_contents(ctx: TableContext, batch: Batch) -> Contents:
    """Opens a batch's staged rows, or raises a UsageError that says why they cannot be used."""
    if batch.folder == ADOPTED:
        raise UsageError(
            f"Batch {batch.id} stands for an adoption, and has no rows of its own. To audit the table's: "
            f"wap backtest {batch.table}"
        )
    if batch.is_empty:
        raise UsageError(f"Batch {batch.id} has no rows, as its source had nothing new.")
    if batch.expired:
        raise UsageError(f"Batch {batch.id} was past its retention, and wap gc has removed it. Send the rows again.")
    if (contents := ctx.contents(batch)) is None:
        raise UsageError(
            f"Batch {batch.id} is no longer as wap wrote it: {ctx.folder(batch)} was changed or removed. "
            "Send the rows again, under a new batch id if you gave one."
        )
    if [name.lower() for name in batch.partition_by] != [name.lower() for name in ctx.contract.partition_by]:
        raise UsageError(f"partition_by has changed since batch {batch.id} was written. Send the rows again.")
    return contents


def _id_by_content(ctx: TableContext, content: str, expected: ExpectedColumns) -> str:
    """Returns the id of the batch that has this content and can still serve, or else an unused one."""
    id_ = digest(content)[:12]
    # Another batch may have given the table its types since this one guessed them.
    if (earlier := ctx.ledger.batches.find(id_)) and (clashes := _outdated_columns(earlier.schema, expected)):
        id_ = digest(content, [(expected.name(name), str(expected.type(name))) for name in clashes])[:12]
    while (earlier := ctx.ledger.batches.find(id_)) and not earlier.expired:
        if ctx.contents(earlier):
            break
        id_ = digest(id_)[:12]
    return id_


def _outdated_columns(staged: pa.Schema, expected: ExpectedColumns) -> list[str]:
    widenings = unstated_widenings(staged, expected.contract, expected.table)
    return [*clashing_columns(staged, expected.table), *(str(each.column) for each in widenings)]


def _retried(
    ledger: Ledger, batch: Batch, mode: Mode, options: WriteOptions, parts: Sequence[Part] = ()
) -> Batch | None:
    """Records that a batch was sent again, and returns it. Returns None if gc has removed its rows."""
    log.info("Batch %s already has these rows", batch.id, extra={"table": ledger.table, "batch": batch.id})
    ledger.upstream.made_again(batch, options.provenance)
    group = batch.group if options.grouped else {}
    return ledger.batches.sent_again(replace(batch, mode=mode, complete=options.complete, group=group), parts)


def _settle_taken_id(ctx: TableContext, batch: Batch, contents: Contents, options: WriteOptions) -> Batch:
    """Treats a write under an id that exists as a retry if it has the same rows, and refuses it otherwise."""
    renewed = restaged(ctx, batch, contents)
    if renewed and (again := _retried(ctx.ledger, renewed, batch.mode, options)):
        return again
    try:
        earlier = ctx.ledger.batch(batch.id)
        kept = batch_contents(ctx, earlier)
        same = (batch.content and batch.content == earlier.content) or (
            kept.declared == contents.declared
            and _same_rows(ctx.engine, kept.staged, contents.staged)
            and _same_rows(ctx.engine, kept.rejected, contents.rejected)
        )
    finally:
        clear(contents.folder)
    if not same:
        raise UsageError(
            f"Batch {batch.id} of {ctx.name} already exists, and its content differs from {batch.source}. "
            "(A change to the contract's columns, format or recipe does that too.) Nothing was staged. "
            "Send these rows under a new batch id, or with none."
        )
    if again := _retried(ctx.ledger, earlier, batch.mode, options):
        return again
    raise ctx.too_many_races()


def _same_rows(engine: Engine, first: StagedRows | None, second: StagedRows | None) -> bool:
    if first is None or second is None:
        return first is second
    sizes = [{key: rows.rows(key) for key in rows.files} for rows in (first, second)]
    if set(first.schema) != set(second.schema) or sizes[0] != sizes[1]:
        return False
    if not first.files:
        return True
    columns = comparable(engine, (each for each in first.schema if each.name != ORIGIN))
    difference = f"SELECT count(*) FROM (SELECT {columns} FROM _wap_a EXCEPT ALL SELECT {columns} FROM _wap_b)"
    tables = {"_wap_a": first.relation(first.files), "_wap_b": second.relation(second.files)}
    return bool(engine.fetch(Query(difference, tables))[0][0].as_py() == 0)

"""Takes one micro-batch of a stream through write, audit and publish. Spark replays the last one after any failure."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import count
from typing import Any

from wap.adapters.ledger import Ledger
from wap.adapters.sources import is_dataframe
from wap.core.errors import NoPartition, NoRows, UsageError
from wap.core.model.batch import STREAM, Batch, Provenance
from wap.core.model.partition import PartitionKey
from wap.core.model.stream import Progress
from wap.core.model.words import counted
from wap.features.streaming.event_time import EventTime, table_watermark
from wap.features.streaming.watermark import advance_watermark, complete_behind
from wap.gate.context import TableContext
from wap.gate.extensions import Attempt
from wap.gate.pipeline import never_published, reporting_failure, run_once
from wap.gate.validate import validate
from wap.gate.write.write import WriteOptions, write_rows

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StreamOptions:
    """A caller's options for a stream."""

    checkpoint: str  # a digest of its location
    mode: str
    event_time: EventTime | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    provenance: Provenance = field(default_factory=Provenance)
    # A cache that spares the ledger: the partitions, as of a publication, that were audited whole and stay incomplete.
    given_up: set[tuple[PartitionKey, str]] = field(default_factory=set)


@dataclass(frozen=True)
class MicroBatch:
    query: str  # its id lasts as long as its checkpoint
    epoch: int
    rows: Any
    planned_at: Callable[[], datetime | None] = lambda: None  # when its records were chosen; asked only of a replay


def run_micro_batch(
    ctx: TableContext, options: StreamOptions, micro: MicroBatch, writing: TableContext | None = None
) -> None:
    """Publishes a micro-batch once, and moves the watermark. `writing` stages the rows if another engine audits."""
    validate(ctx, options.parameters, on_engine=True)
    attempt = Attempt("run")

    def stage() -> Batch | None:
        batch = _stage_once(writing or ctx, options, micro)
        attempt.batch = batch.id if batch else None
        return batch

    with reporting_failure(ctx, attempt):
        progress, keys = _progress(ctx.ledger, options, micro), list[PartitionKey]()
        if progress.epoch == micro.epoch and (done := _next_id_and_last_batch(ctx.ledger, micro)[1]):
            _accept_replay(micro, done)
        elif batch := run_once(ctx, stage, options.parameters):
            progress = _mark_active(options, progress)
            if options.event_time:
                progress, keys = advance_watermark(ctx, options.event_time, progress, batch)
        progress = replace(progress, epoch=micro.epoch)
        others = ctx.ledger.streams.record(progress)
        if options.event_time and (watermark := table_watermark(progress, others, datetime.now(UTC))):
            complete_behind(ctx, watermark, options.event_time, keys, options.parameters, options.given_up)


def _progress(ledger: Ledger, options: StreamOptions, micro: MicroBatch) -> Progress:
    """Returns the stream's progress. A new stream is recorded at once, so that others complete nothing ahead of it."""
    known = ledger.streams.all()
    if (progress := known.get(micro.query)) is None:
        # One that the ledger has forgotten may still have batches, the last of which may be unfinished.
        staged = ledger.batches.ids_from(prefix := _id_prefix(micro))
        last = max((int(id_.removeprefix(prefix).partition(".")[0]) for id_ in staged), default=-1)
        epoch = last if last > micro.epoch else -1
        progress = _mark_active(options, Progress(micro.query, options.checkpoint, epoch, datetime.now(UTC)))
        ledger.streams.record(progress)
    if micro.epoch < progress.epoch:
        raise _old_checkpoint(ledger.table, f"It is at micro-batch {micro.epoch}, and the table at {progress.epoch}")
    return replace(progress, checkpoint=options.checkpoint)


def _old_checkpoint(table: str, evidence: str) -> UsageError:
    return UsageError(
        f"The checkpoint is older than the table {table}. {evidence}, so it is an old copy, and new rows would pass "
        "for a replay. Put the latest checkpoint back, or start from a new one with mode='merge'."
    )


def _mark_active(options: StreamOptions, progress: Progress) -> Progress:
    now = datetime.now(UTC)
    return replace(progress, heard_at=now, awaited_until=now + options.event_time.idle if options.event_time else None)


def _id_prefix(micro: MicroBatch) -> str:
    return f"{STREAM}{micro.query}-"


def _next_id_and_last_batch(ledger: Ledger, micro: MicroBatch) -> tuple[str, Batch | None]:
    """Returns an unused batch id for the micro-batch, and the batch that its rows were last staged as."""
    first, batch = f"{_id_prefix(micro)}{micro.epoch}", None
    ids = (f"{first}.{attempt}" if attempt else first for attempt in count())
    while found := ledger.batches.find(id_ := next(ids)):
        batch = found if found.rows else batch
    return id_, batch


def _stage_once(ctx: TableContext, options: StreamOptions, micro: MicroBatch) -> Batch | None:
    """Returns the batch to publish, if any. The rows that were staged first stand, whatever a replay computes."""
    id_, batch = _next_id_and_last_batch(ctx.ledger, micro)
    if batch and ((is_there := bool(ctx.contents(batch))) or _is_spent(ctx, batch)):
        _accept_replay(micro, batch)
        return batch if is_there else None
    write_options = WriteOptions(batch_id=id_, mode=options.mode, provenance=options.provenance)
    try:  # asking beforehand would slow every micro-batch
        batch = write_rows(ctx, micro.rows, write_options)
    except NoRows:
        return None
    except NoPartition:
        batch = write_rows(ctx, micro.rows, replace(write_options, holds_strays=True))
    return batch if batch.rows else None


def _is_spent(ctx: TableContext, batch: Batch) -> bool:
    """Tells whether a batch whose files are gone got as far as the table or a hold. If not, it is staged again."""
    if (judged := ctx.ledger.audits.latest(batch.id)) is None:
        return False
    rest = never_published(ctx, batch, judged)
    return rest | batch.discarded != set(judged.partitions) or all(judged.partitions[key].held for key in rest)


def _accept_replay(micro: MicroBatch, batch: Batch) -> None:
    """Lets a replay go by, and refuses a micro-batch that only has the number of an earlier one.

    A stateful query saves its state only as its rows are read, so a replay reads them too.
    """
    if (planned := micro.planned_at()) and planned > batch.sent_at:
        raise _old_checkpoint(batch.table, f"It has chosen the records of micro-batch {micro.epoch} a second time")
    rows = micro.rows.count() if is_dataframe(micro.rows) else len(micro.rows)
    if rows != batch.rows:
        differs = f"Micro-batch {micro.epoch} had {counted(batch.rows, 'row')}, and now has {rows:,}"
        if planned is None and rows > batch.rows:
            raise _old_checkpoint(batch.table, differs)
        log.warning("%s. The first stand", differs)

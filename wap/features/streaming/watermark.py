"""Moves a stream's watermark by the rows that it has published, and completes the partitions behind it."""

import logging
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime, tzinfo
from typing import Any

import pyarrow as pa

from wap.adapters.tables.format import Snapshot
from wap.core.errors import UsageError, did_you_mean
from wap.core.model.batch import Batch, digest
from wap.core.model.partition import PartitionKey
from wap.core.model.report import Verdict
from wap.core.model.stream import MOST_DOUBTED, Progress
from wap.core.model.timeline import as_instant, place
from wap.core.sql.relations import BATCH, Query
from wap.core.sql.text import literal, quote, quote_all
from wap.core.sql.types import TIMESTAMP, a_type, find_field, is_time
from wap.features.streaming.event_time import CLOCK_SKEW, EventTime, left_behind
from wap.gate.audit.in_place import partition_columns
from wap.gate.context import TableContext
from wap.gate.pipeline import publish_once
from wap.gate.recheck import COMPLETION, batch_of_no_rows
from wap.gate.state.candidates import kept_rows
from wap.gate.state.compare import keys_in
from wap.gate.state.sync import sync_ledger
from wap.gate.write.write import batch_contents

log = logging.getLogger(__name__)
_EARLIEST = datetime(1900, 1, 1, tzinfo=UTC)  # year 1 stands for "no time", and nothing can be subtracted from it


def event_field(schema: pa.Schema, column: str) -> pa.Field:
    """Returns the event-time column, or raises UsageError if it is absent or is no time."""
    if (field := find_field(schema, column)) is None:
        advice = did_you_mean(column, schema.names) or " Check event_time."
        raise UsageError(f"The stream has no column {column}.{advice}")
    if not is_time(field.type):
        raise UsageError(f"{column} is {a_type(field.type)}, so it is no event time. Cast it to a timestamp.")
    return field


def advance_watermark(
    ctx: TableContext, event_time: EventTime, progress: Progress, batch: Batch
) -> tuple[Progress, list[PartitionKey]]:
    """Returns the progress after the batch's rows that passed, and their partitions."""
    judged = ctx.ledger.audits.latest(batch.id)
    # Held and quarantined rows vouch for no time.
    kept = judged and kept_rows(batch_contents(ctx, batch), judged)
    passed = [key for key, each in judged.partitions.items() if not each.held] if judged else []
    if not kept or not (rows := sum(map(kept.rows, passed))):
        return progress, []
    if not progress.newest and not any(place(key).moment for key in passed):
        log.warning("%s tells no time, so no watermark can complete it. Check partition_by", passed[0])
    field = event_field(batch.schema, event_time.column)
    first, last = (_as_value(at, field.type, event_time.zone) for at in (_EARLIEST, batch.sent_at + CLOCK_SKEW))
    column = quote(field.name)
    sql = f"SELECT {column} FROM {BATCH} WHERE {column} BETWEEN {literal(first)} AND {literal(last)}"
    query = Query(f"{sql} ORDER BY {column} DESC LIMIT {MOST_DOUBTED + 1}", {BATCH: kept.relation(passed)})
    newest = [as_instant(at, event_time.zone) for at in ctx.engine.fetch(query)[0].to_pylist()]
    return progress.after(newest, rows, event_time.lateness), passed


def complete_behind(
    ctx: TableContext,
    watermark: datetime,
    event_time: EventTime,
    seen: Collection[PartitionKey],
    parameters: Mapping[str, Any],
    given_up: set[tuple[PartitionKey, str]],
) -> None:
    """Completes the partitions behind the watermark that are not held. `seen` are those known to have started."""
    filling = ctx.ledger.streams.filling()
    behind = left_behind({*filling, *seen}, watermark, event_time.zone)
    due = {key: filling[key] for key in behind if key in filling and (key, filling[key]) not in given_up}
    for incident in ctx.ledger.incidents.held() if due else ():  # its held rows may yet come
        due.pop(incident.key, None)
    given_up |= {(key, due.pop(key)) for key in _audited_whole(ctx, due)}
    if not due or (table := ctx.snapshot()) is None:
        return
    for key in _still_filling(ctx, table, due, watermark, event_time):
        del due[key]
    if not due:
        return
    # Named by what it judges, so that a replay or another stream finds the same batch and its audit.
    id_ = f"{COMPLETION}-{digest(*((key.parts, publication) for key, publication in due.items()))[:12]}"
    batch = batch_of_no_rows(ctx, table, list(due), id_, complete=True)
    publish_once(ctx, batch, parameters)


def _still_filling(
    ctx: TableContext, table: Snapshot, keys: Collection[PartitionKey], watermark: datetime, event_time: EventTime
) -> list[PartitionKey]:
    """Returns the partitions with rows ahead of the watermark. What seemed the next partition was a stray value."""
    field, columns = event_field(table.schema, event_time.column), partition_columns(ctx, table)
    since, now = (literal(_as_value(at, field.type, event_time.zone)) for at in (watermark, datetime.now(UTC)))
    ahead = f"{quote(field.name)} > {since} AND {quote(field.name)} <= {now}"
    sql = f"SELECT DISTINCT {', '.join(quote_all(columns))} FROM {BATCH} WHERE {ahead}"
    rows = ctx.engine.fetch(Query(sql, {BATCH: table.relation(keys, numbered=True)}))
    return keys_in(rows, table.schema, columns)


def _audited_whole(ctx: TableContext, keys: Collection[PartitionKey]) -> set[PartitionKey]:
    """Returns the partitions that were audited whole since their last rows came."""
    # They are still incomplete because a person has discarded the failure, or has rolled the completion back.
    if not keys:
        return set()
    state = sync_ledger(ctx, keys)
    histories = {key: state.history(key) for key in keys}
    return {
        key
        for key, batch, at, verdict, _ in ctx.ledger.audits.verdicts_on(keys)
        if batch.startswith(f"{COMPLETION}-")
        and (last := histories[key].last)
        and at > last.at
        and (verdict == Verdict.FAIL or any(entry.batch == batch for entry in histories[key].all_versions))
    }


def _as_value(at: datetime, type_: pa.DataType, zone: tzinfo) -> date:
    local = at.astimezone(zone).replace(tzinfo=None)
    return at if type_ == TIMESTAMP else local.date() if type_ == pa.date32() else local

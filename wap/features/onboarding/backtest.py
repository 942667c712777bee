"""Finds what a contract would have held. It stores nothing."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from wap.adapters.sources import open_source
from wap.adapters.tables.format import Snapshot
from wap.core.model.batch import Contents, Mode
from wap.core.model.partition import PartitionKey, Selection, in_order
from wap.core.model.report import PartitionReport
from wap.core.model.timeline import in_time_order
from wap.core.profile.history import history_needed
from wap.features.onboarding.backtest_report import Backtest, Trial
from wap.gate.arguments import require_count
from wap.gate.audit.history import history_of
from wap.gate.audit.in_place import in_place, table_rows
from wap.gate.audit.ingest import ingest_results, trial_results
from wap.gate.audit.judge import AuditContext, judge
from wap.gate.context import TableContext, scratch
from wap.gate.reaudit import held_batches
from wap.gate.state.row_counts import rows_present
from wap.gate.validate import validate
from wap.gate.write.intake import expected_columns, ingest
from wap.gate.write.write import batch_contents

log = logging.getLogger(__name__)


def backtest(ctx: TableContext, data: Any, last: int | None, parameters: Mapping[str, Any]) -> Backtest:
    """Audits `data` or, with none, the table's partitions and those that are held."""
    require_count("--last", last)
    validate(ctx, parameters, on_engine=True)
    audit_ctx = AuditContext("backtest", datetime.now(UTC), parameters, None, partial(history_of, ctx))
    table = ctx.snapshot()
    if data is not None:
        return Backtest(ctx.name, tuple(_of_source(ctx, data, last, replace(audit_ctx, table=table))))
    held = list(_of_held(ctx, replace(audit_ctx, table=table)))
    published = () if held and table is None else _of_table(ctx, table, last, audit_ctx)
    return Backtest(ctx.name, (*published, *held))


def _latest(keys: Iterable[PartitionKey], last: int | None) -> list[PartitionKey]:
    return in_time_order(keys)[-(last or 0) :]


def _of_table(ctx: TableContext, table: Snapshot | None, last: int | None, audit_ctx: AuditContext) -> Iterator[Trial]:
    rows = table_rows(ctx, table)
    entries = {entry.key: entry for entry in ctx.ledger.history.entered()} if ctx.has_ledger else {}
    tried = set(_latest(rows.files, last))
    unknown = [key for key in in_time_order(rows.files) if key not in tried and key not in entries]
    needed = history_needed(unknown, tried, ctx.contract.timezone)
    rows = rows.only(in_order({*tried, *(unknown[i] for i in needed)}))
    log.info("Auditing %d partitions in place", len(rows.files))
    # Each counts as history whatever its verdict, so a lasting change shows once, as it would with an override.
    normal = {key for key in rows.files if key not in entries or not entries[key].excluded}
    audit_ctx = replace(audit_ctx, always_history=normal, unlearnt=rows.files.keys() - normal)
    with in_place(ctx, rows) as subject:
        partitions = judge(ctx, subject, audit_ctx).partitions if rows.files else {}
    return (Trial(partition, "published") for key, partition in partitions.items() if key in tried)


def _as_sent(
    ctx: TableContext, contents: Contents, audit_ctx: AuditContext, mode: Mode
) -> dict[PartitionKey, PartitionReport]:
    """Audits the rows as a batch. Rows that would be added to a partition are judged without those that it has."""
    replaced = {} if mode.adds else rows_present(ctx.engine, audit_ctx.table, contents.keys, {})
    return judge(ctx, contents, replace(audit_ctx, replaced=replaced)).partitions


def _of_held(ctx: TableContext, audit_ctx: AuditContext) -> Iterator[Trial]:
    for batch, keys in held_batches(ctx.ledger) if ctx.has_ledger else ():
        if batch.mode is Mode.RECHECK:  # its rows are the table's own
            continue
        with scratch(ctx.folder(batch)) as folder:
            contents = replace(batch_contents(ctx, batch).only(keys), folder=folder)
            batch_ctx = replace(audit_ctx, ingested=ingest_results(ctx, batch, keys))
            judged = _as_sent(ctx, contents, batch_ctx, batch.mode)
            yield from (Trial(found, "held", batch.id) for found in judged.values())


def _of_source(ctx: TableContext, data: Any, last: int | None, audit_ctx: AuditContext) -> Iterator[Trial]:
    expected = expected_columns(ctx, audit_ctx.table)
    with scratch(ctx.staging) as folder:
        taken = ingest(ctx, open_source(data, expected, ctx.layout.locate), expected, Selection({}), folder, {})
        audit_ctx = replace(audit_ctx, ingested=trial_results(ctx.transform, taken))
        partitions = _as_sent(ctx, taken.contents, audit_ctx, Mode(ctx.contract.mode))
    return (Trial(partitions[key], None) for key in _latest(partitions, last))

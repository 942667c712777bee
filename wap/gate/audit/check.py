"""Checks rows by themselves, for unit tests."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from wap.adapters.sources import open_source
from wap.core.model.partition import Selection
from wap.core.model.report import Report
from wap.gate.audit.ingest import trial_results
from wap.gate.audit.judge import AuditContext, judge
from wap.gate.context import TableContext, scratch
from wap.gate.validate import validate
from wap.gate.write.intake import expected_columns, ingest


def check(
    ctx: TableContext, data: Any, partition: Mapping[str, object] | None, parameters: Mapping[str, Any]
) -> Report:
    """Audits rows and stores nothing. They are not compared with the size or the history of real partitions."""
    validate(ctx, parameters, on_engine=True)
    table = ctx.snapshot()
    expected, declared = expected_columns(ctx, table), Selection.of(partition, ctx.contract.partition_by)
    with scratch(None if ctx.engine.is_local() else ctx.staging) as folder:
        ingested = ingest(ctx, open_source(data, expected, ctx.layout.locate), expected, declared, folder, {})
        results = trial_results(ctx.transform, ingested)
        audit_ctx = AuditContext("check", datetime.now(UTC), parameters, table, None, ingested=results)
        judged = judge(ctx, ingested.contents, audit_ctx)
    return Report(ctx.name, None, tuple(judged.partitions.values()))

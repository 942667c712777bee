"""Refuses, before a query starts, what would stop it or would hold every one of its micro-batches."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from wap.adapters.sources import open_source
from wap.core.checks.feeds import misread_feed
from wap.core.checks.fit import schema_results
from wap.core.contract.time_partitions import source_columns
from wap.core.errors import UsageError
from wap.core.model.batch import Mode
from wap.core.model.columns import plan_columns
from wap.core.model.partition import Selection
from wap.core.sql.types import find_field
from wap.features.streaming.stream import StreamOptions
from wap.features.streaming.watermark import event_field
from wap.gate.audit.required import required_columns
from wap.gate.context import TableContext
from wap.gate.state.candidates import published_schema
from wap.gate.state.ownership import require_publishable
from wap.gate.validate import validate
from wap.gate.write.intake import expected_columns
from wap.gate.write.write import WriteOptions, require_valid_options


def validate_stream(ctx: TableContext, options: StreamOptions, no_rows: Any) -> None:
    """Raises UsageError for a stream that cannot work. `no_rows` is an empty source with the stream's columns."""
    validate(ctx, options.parameters, on_engine=True)
    if options.mode not in (Mode.APPEND, Mode.MERGE):
        raise UsageError(f"A stream adds to its partitions, so its mode cannot be {options.mode}. Use append or merge.")
    require_valid_options(ctx, WriteOptions(mode=options.mode))
    contract, table = ctx.resolved.contract, ctx.snapshot()
    require_publishable(ctx, table)
    if options.event_time and not contract.partition_by:
        raise UsageError(f"{ctx.name} has no partitions to complete. Add partition_by, or leave event_time out.")
    if options.event_time and contract.is_sensitive(name := options.event_time.column):
        raise UsageError(f"{name} is sensitive, and a watermark would put it in the ledger. Use another event_time.")
    expected = expected_columns(ctx, table)
    sent = open_source(no_rows, expected).open(Path()).schema
    if contract.recipe:  # it may change any column
        return
    if lacking := [name for name in source_columns(contract.partition_by) if not find_field(sent, name)]:
        raise UsageError(f"The stream has no column {lacking[0]}, which the table is partitioned by. Add it.")
    columns = plan_columns(sent, expected, Selection({}), {})
    schema = pa.schema([(column.name, column.type) for column in columns])
    mode, present = Mode(options.mode), table and table.schema
    left = published_schema(ctx, mode, schema, table)
    fit = schema_results(left, contract, required_columns(ctx, table, left))
    for result in (*misread_feed(contract, mode, schema, present), *fit):
        if result.holds:
            raise UsageError(f"Every micro-batch would be held: {result.message}. Mend the job or the contract.")
    if options.event_time:
        event_field(schema, options.event_time.column)

"""Gathers what a view of a table's signalled partitions is made from."""

import pyarrow as pa

from wap.adapters.views import DIALECTS, ViewedTable, view_sql
from wap.core.contract.time_partitions import time_partitions
from wap.core.errors import NotSignalled, Unsupported, UsageError, did_you_mean
from wap.core.schema_path import IN_SCHEMA
from wap.core.sql.types import find_field
from wap.gate.context import TableContext
from wap.gate.state.sync import sync_signals


def view(ctx: TableContext, dialect: str, name: str | None, *, replace: bool, extension: bool) -> str:
    """Returns a CREATE VIEW that joins the table to the mirror of its signals."""
    if dialect not in DIALECTS:
        advice = did_you_mean(dialect, DIALECTS) or f" Use one of {', '.join(DIALECTS)}."
        raise UsageError(f"There is no dialect named {dialect}.{advice}")
    if extension and dialect != "duckdb":
        raise UsageError("--extension goes only with --dialect duckdb. Leave it out.")
    listed = ctx.layout.catalog_name(ctx.contract)
    snapshot = sync_signals(ctx).snapshot if ctx.has_ledger else None
    if ctx.is_reachable:
        schema, is_by_name, location = snapshot and snapshot.schema, ctx.table.is_by_name, ctx.table.location
    else:  # only Spark could ask the catalog, but the last batch shows how the table is published
        last = next(iter(ctx.ledger.batches.recent(1)), None) if ctx.has_ledger else None
        schema, is_by_name, location = ctx.known_schema(), bool(last and last.folder.endswith(IN_SCHEMA)), None
    if not schema or ctx.ledger.signals.marks().version is None:
        raise NotSignalled(f"{ctx.name} has nothing published yet, so a view could not be created. Publish first.")
    if dialect == "duckdb" and location is None:
        why = "it is published by name" if is_by_name else "only Spark knows where they are. Use --engine spark"
        raise Unsupported(f"DuckDB reads a table's files, and wap cannot name those of {listed}, as {why}.")
    if dialect == "duckdb" and listed and not ctx.layout.spark_name(ctx.contract):
        raise Unsupported(f"wap has no DuckDB view of an Iceberg table. Query {listed} with wap ask, Spark or Trino.")
    keys = [find_field(schema, column) for column in ctx.contract.partition_by]
    if any(key is None for key in keys):
        raise UsageError(f"{ctx.name} lacks a column that is under partition_by. Check the contract.")
    viewed = ViewedTable(
        ctx.name,
        listed,
        location,
        None if is_by_name else ctx.layout.mirror,
        schema,
        pa.schema(keys),
        snapshot.partition_by if snapshot and snapshot.has_plain_files and not extension else None,
        ctx.contract.writer_timezone,
        time_partitions(snapshot.hidden_columns if snapshot else ()),
    )
    return view_sql(viewed, dialect, name, replace=replace)

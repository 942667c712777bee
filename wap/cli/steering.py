"""The commands by which people steer the anomaly checks."""

import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Option

from wap.cli.app import Call, command
from wap.cli.options import By, Partitions, Reason, TableName, partition_values
from wap.cli.output import Output, columns, listed
from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.api import Table
    from wap.core.model.partition import PartitionKey

MutedColumn = Annotated[str | None, Option("--column", metavar="NAME", help="By default, the whole table.")]


@command
def mute(
    call: Call,
    table: TableName,
    until: Annotated[str, Option(metavar="WHEN", help="A date or time in UTC, or a span: 90m, 12h, 7d, 2w.")],
    by: By,
    reason: Reason,
    column: MutedColumn = None,
) -> Output:
    """Turn anomalies into warnings for a while; `exclude` changes what counts as normal."""
    muted = call.table(table)
    muted.mute(column, until=until, by=by, reason=reason)
    return _mutes(muted, f"\n\nAudit what is held again:  wap reaudit {table}" if muted.incidents() else "")


@command
def unmute(call: Call, table: TableName, by: By, column: MutedColumn = None) -> Output:
    """End a `mute` early."""
    muted = call.table(table)
    muted.unmute(column, by=by)
    return _mutes(muted)


@command
def mutes(call: Call, table: TableName) -> Output:
    """List each `mute` that is in force."""
    return _mutes(call.table(table))


@command
def exclude(call: Call, table: TableName, by: By, reason: Reason, partition: Partitions = None) -> Output:
    """Stop counting past partitions as normal; unlike after `rollback`, they stay published."""
    keys = call.table(table).exclude(partition=partition_values(partition), by=by, reason=reason)
    return _partitions(table, "excluded", keys, "no longer counts as normal")


@command
def include(call: Call, table: TableName, by: By, reason: Reason, partition: Partitions = None) -> Output:
    """Count past partitions as normal after all, such as after `exclude` or a one-off override."""
    keys = call.table(table).include(partition=partition_values(partition), by=by, reason=reason)
    return _partitions(table, "included", keys, "counts as normal")


def _partitions(table: str, change: str, keys: list["PartitionKey"], effect: str) -> Output:
    summary = {"table": table, change: [dict(key.parts) for key in keys]}
    return Output(lambda: summary, lambda: (printable(f"{key} {effect}") for key in keys))


def _mutes(table: "Table", advice: str = "") -> Output:
    found = table.mutes()
    lines = ((m.column or "(all)", f"{m.until:%Y-%m-%d %H:%M}Z", m.by, m.reason) for m in found)
    text = columns(("COLUMN", "UNTIL", "BY", "REASON"), lines) if found else f"{shlex.quote(table.name)} has no mutes."
    return listed(found, lambda: text + advice)

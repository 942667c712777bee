"""The commands by which people steer the anomaly checks."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from wap.cli.app import Call, command
from wap.cli.options import By, Partitions, Reason, TableName, partition_values
from wap.cli.output import Output, columns
from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.api import Table

MutedColumn = Annotated[str | None, typer.Option("--column", metavar="NAME", help="By default, the whole table.")]


@command
def mute(
    call: Call,
    table: TableName,
    until: Annotated[str, typer.Option(metavar="WHEN", help="A date or time in UTC, or a span: 90m, 12h, 7d, 2w.")],
    by: By,
    reason: Reason,
    column: MutedColumn = None,
) -> Output:
    """Let anomalies only warn, for a while."""
    muted = call.open().table(table)
    muted.mute(column, until=until, by=by, reason=reason)
    return _mutes(muted, f"\n\nAudit what is held again:  wap reaudit {table}" if muted.incidents() else "")


@command
def unmute(call: Call, table: TableName, by: By, column: MutedColumn = None) -> Output:
    """End a mute early."""
    muted = call.open().table(table)
    muted.unmute(column, by=by)
    return _mutes(muted)


@command
def mutes(call: Call, table: TableName) -> Output:
    """List the mutes that are in force."""
    return _mutes(call.open().table(table))


@command
def exclude(call: Call, table: TableName, by: By, reason: Reason, partition: Partitions = None) -> Output:
    """Take past partitions out of the anomaly history. They stay published."""
    keys = call.open().table(table).exclude(partition=partition_values(partition), by=by, reason=reason)
    lines = [f"{key} no longer counts as normal" for key in keys]
    return _lines({"table": table, "excluded": [dict(key.parts) for key in keys]}, lines)


@command
def include(call: Call, table: TableName, by: By, reason: Reason, partition: Partitions = None) -> Output:
    """Count past partitions as normal: excluded ones, one-off overrides, or those that failed a shadow audit."""
    keys = call.open().table(table).include(partition=partition_values(partition), by=by, reason=reason)
    return _lines(
        {"table": table, "included": [dict(key.parts) for key in keys]}, [f"{key} counts as normal" for key in keys]
    )


def _lines(value: dict[str, object], lines: list[str]) -> Output:
    return Output(lambda: value, lambda: map(printable, lines))


def _mutes(table: "Table", advice: str = "") -> Output:
    found = table.mutes()
    lines = ((m.column or "(all)", f"{m.until:%Y-%m-%d %H:%M}Z", m.by, m.reason) for m in found)
    text = columns(("COLUMN", "UNTIL", "BY", "REASON"), lines) if found else f"{shlex.quote(table.name)} has no mutes."
    return Output(lambda: [each.to_json() for each in found], lambda: text + advice)

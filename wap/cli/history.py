"""The commands that start a table's history, and those by which people steer the anomaly checks."""

import shlex
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wap.cli.app import (
    By,
    Call,
    Output,
    Parameters,
    Partitions,
    Reason,
    TableName,
    command,
    parameter_values,
    partition_values,
)
from wap.cli.look import columns
from wap.errors import UsageError
from wap.printable import printable

if TYPE_CHECKING:
    from wap.api import Table

MutedColumn = Annotated[str | None, typer.Option("--column", metavar="NAME", help="By default, the whole table.")]


@command
def adopt(call: Call, table: TableName) -> Output:
    """Take over the Delta table at the table's location: profile and signal each partition as it stands."""
    report = call.open().table(table).adopt()
    return Output(report.to_json, lambda: f"{report}\n\nSee what the contract would have held:  wap backtest {table}")


@command
def shadow(
    call: Call,
    table: TableName,
    again: Annotated[bool, typer.Option("--again", help="Also audit those that failed before.")] = False,
    parameter: Parameters = None,
) -> Output:
    """Audit what something else has written to the table since the last call, and hold nothing."""
    report = call.open().table(table).shadow(again=again, parameters=parameter_values(parameter))
    return Output(report.to_json, lambda: str(report) if report.partitions else f"{table} has nothing new to audit.")


@command
def backtest(
    call: Call,
    table: TableName,
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE...]", help="By default, the published and the held rows."),
    ] = None,
    contract: Annotated[Path | None, typer.Option(metavar="FILE", help="Try this in place of the table's.")] = None,
    last: Annotated[int | None, typer.Option(metavar="N", help="Only the latest N partitions.")] = None,
    parameter: Parameters = None,
) -> Output:
    """Show what a contract would have held. Nothing is stored."""
    found = (
        call.open()
        .table(table)
        .backtest(sources or None, contract=contract, last=last, parameters=parameter_values(parameter))
    )
    return Output(found.to_json, found.__str__)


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
    muted.mute(column, until=_moment(until), by=by, reason=reason)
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
    """Take past partitions out of the baseline. They stay published."""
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
    from wap.verdict.report import plain

    found = table.mutes()
    lines = ((m.column or "(all)", f"{m.until:%Y-%m-%d %H:%M}Z", m.by, m.reason) for m in found)
    text = columns(("COLUMN", "UNTIL", "BY", "REASON"), lines) if found else f"{shlex.quote(table.name)} has no mutes."
    return Output(lambda: [plain(vars(each)) for each in found], lambda: text + advice)


def _moment(text: str) -> datetime:
    from wap.contract.durations import parse_duration

    with suppress(ValueError):
        return datetime.now(UTC) + parse_duration(text.lower())
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        raise UsageError(f"--until {text} is no time. Write it as 2024-03-08, 2024-03-08T18:00, 12h or 7d.") from None

"""The commands for the first day with a table that is already there."""

from pathlib import Path
from typing import Annotated

import typer

from wap.cli.app import Call, command
from wap.cli.options import Parameters, TableName, parameter_values
from wap.cli.output import Output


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

"""The commands that take rows through the gate."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wap.cli.app import (
    BatchId,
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

if TYPE_CHECKING:
    from wap.verdict.report import Report

Sources = Annotated[
    list[Path],
    typer.Argument(
        metavar="SOURCE...", readable=False, help="CSV, TSV, JSON Lines or Parquet files, folders, or a Delta table."
    ),
]
NewBatchId = Annotated[str | None, typer.Option(metavar="ID", help="Names the write. Sending it again is a retry.")]


def _reported(report: "Report") -> Output:
    return Output(report.to_json, report.__str__, int(bool(report.held)))


@command
def run(
    call: Call,
    table: TableName,
    sources: Sources,
    partition: Partitions = None,
    batch_id: NewBatchId = None,
    parameter: Parameters = None,
) -> Output:
    """Write, audit and publish."""
    from wap.verdict.held import Held

    named, parameters = partition_values(partition), parameter_values(parameter)
    try:
        return _reported(
            call.open().table(table).run(sources, partition=named, batch_id=batch_id, parameters=parameters)
        )
    except Held as held:
        return _reported(held.report)


@command
def write(
    call: Call, table: TableName, sources: Sources, partition: Partitions = None, batch_id: NewBatchId = None
) -> Output:
    """Stage a batch."""
    batch = call.open().table(table).write(sources, partition=partition_values(partition), batch_id=batch_id)
    text = f"{table}: staged batch {batch}\n\nAudit it:  wap audit {shlex.join([table, batch])}"
    return Output(lambda: {"table": table, "batch": batch}, lambda: text)


@command
def audit(call: Call, table: TableName, batch: BatchId, parameter: Parameters = None) -> Output:
    """Judge a batch, and open an incident for each held partition."""
    return _reported(call.open().table(table).audit(batch, parameters=parameter_values(parameter)))


@command
def publish(call: Call, table: TableName, batch: BatchId) -> Output:
    """Publish the partitions of a batch that passed."""
    return _reported(call.open().table(table).publish(batch))


@command
def override(
    call: Call,
    table: TableName,
    batch: BatchId,
    by: By,
    reason: Reason,
    partition: Partitions = None,
    one_off: Annotated[
        bool, typer.Option("--one-off", help="Keep it out of the history that sets what is normal.")
    ] = False,
) -> Output:
    """Publish a held partition, on a named person's decision."""
    target = call.open().table(table)
    report = target.override(batch, partition=partition_values(partition), by=by, reason=reason, one_off=one_off)
    behind = f"\n\nAudit the others that are held again:  wap reaudit {table}"
    return Output(
        report.to_json,
        lambda: f"{report}{behind if target.incidents() and not one_off else ''}",
        int(bool(report.held)),
    )


@command
def reaudit(call: Call, table: TableName) -> Output:
    """Audit every held partition again, oldest first, and publish those that now pass."""
    reports = call.open().table(table).reaudit()
    return Output(
        lambda: [report.to_json() for report in reports],
        lambda: "\n\n".join(map(str, reports)) or f"{table} has nothing held.",
        int(any(report.held for report in reports)),
    )

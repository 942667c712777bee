"""The commands that take rows through the gate."""

import shlex
from collections.abc import Sequence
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
    by_table,
    command,
    parameter_values,
    partition_values,
)
from wap.errors import UsageError
from wap.printable import printable

if TYPE_CHECKING:
    from wap.verdict.report import Report

Sources = Annotated[
    list[str],
    typer.Argument(metavar="SOURCE...", help="CSV, TSV, JSON Lines or Parquet files, folders, or a Delta table."),
]
NewBatchId = Annotated[str | None, typer.Option(metavar="ID", help="Names the write. Sending it again is a retry.")]
Mode = Annotated[str | None, typer.Option(metavar="replace|append|merge", help="Overrides the contract's mode.")]
Complete = Annotated[bool, typer.Option("--complete", help="No more rows are expected for its partitions.")]
Code = Annotated[str | None, typer.Option(metavar="VERSION", help="Of the job that made the rows, for diagnosis.")]
Inputs = Annotated[list[str] | None, typer.Option("--input", metavar="TABLE", help="A table that the job read.")]
OptionalBy = Annotated[str, typer.Option(metavar="NAME", help="Who decides.", show_default=False)]
OptionalReason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the record.", show_default=False)]


def _all_reported(reports: Sequence["Report"], nothing: str = "") -> Output:
    return Output(
        lambda: [report.to_json() for report in reports],
        lambda: "\n\n".join(map(str, reports)) or nothing,
        int(any(report.held for report in reports)),
    )


def _reported(report: "Report", nothing: str = "") -> Output:
    return Output(report.to_json, lambda: str(report) if report.partitions else nothing, int(bool(report.held)))


@command
def run(
    call: Call,
    table: TableName,
    sources: Sources,
    partition: Partitions = None,
    batch_id: NewBatchId = None,
    mode: Mode = None,
    complete: Complete = False,
    parameter: Parameters = None,
    code: Code = None,
    inputs: Inputs = None,
) -> Output:
    """Write, audit and publish."""
    from wap.verdict.held import Held

    named, parameters = partition_values(partition), parameter_values(parameter)
    try:
        target = call.open().table(table)
        return _reported(
            target.run(
                sources,
                partition=named,
                batch_id=batch_id,
                mode=mode,
                complete=complete,
                parameters=parameters,
                code=code,
                inputs=inputs,
            )
        )
    except Held as held:
        return _reported(held.report)


@command
def write(
    call: Call,
    table: TableName,
    sources: Sources,
    partition: Partitions = None,
    batch_id: NewBatchId = None,
    mode: Mode = None,
    complete: Complete = False,
    code: Code = None,
    inputs: Inputs = None,
) -> Output:
    """Stage a batch."""
    target, named = call.open().table(table), partition_values(partition)
    batch = target.write(
        sources, partition=named, batch_id=batch_id, mode=mode, complete=complete, code=code, inputs=inputs
    )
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
    return _all_reported(call.open().table(table).reaudit(), f"{table} has nothing held.")


@command
def discard(
    call: Call, table: TableName, batch: BatchId, by: By, reason: Reason, partition: Partitions = None
) -> Output:
    """Give up a batch's held partitions, and close their incidents."""
    keys = call.open().table(table).discard(batch, partition=partition_values(partition), by=by, reason=reason)
    told = {"table": table, "batch": batch, "discarded": [dict(key.parts) for key in keys]}
    return Output(lambda: told, lambda: (printable(f"{key} of batch {batch} is discarded") for key in keys))


@command
def complete(call: Call, table: TableName, partition: Partitions = None, parameter: Parameters = None) -> Output:
    """Audit an appended partition as a whole, and mark it as complete."""
    target = call.open().table(table)
    report = target.complete(partition=partition_values(partition), parameters=parameter_values(parameter))
    return _reported(report, "It is complete already.")


@command
def recheck(call: Call, table: TableName, partition: Partitions = None, parameter: Parameters = None) -> Output:
    """Audit the partitions that were changed outside wap as they stand, and signal those that pass."""
    target = call.open().table(table)
    report = target.recheck(partition=partition_values(partition), parameters=parameter_values(parameter))
    return _reported(report, f"{table} has no partition without a signal.")


@command
def rollback(
    call: Call,
    table: TableName,
    partition: Partitions = None,
    batch: Annotated[
        str | None, typer.Option("--batch", metavar="BATCH", help="All that this batch published.")
    ] = None,
    by: OptionalBy = "",
    reason: OptionalReason = "",
) -> Output:
    """Take a partition back to its previous publication."""
    target = call.open().table(table)
    return _reported(target.rollback(partition=partition_values(partition), batch=batch, by=by, reason=reason))


@command
def run_group(
    call: Call,
    sources: Annotated[list[str], typer.Argument(metavar="TABLE=SOURCE...", help="Repeat a table for more sources.")],
    partition: Partitions = None,
    batch_id: NewBatchId = None,
    mode: Mode = None,
    complete: Complete = False,
    parameter: Parameters = None,
) -> Output:
    """Write and audit several tables, and publish them only if all of them pass."""
    from wap.verdict.held import Held

    data, named = by_table(sources, "orders=orders.csv"), partition_values(partition)
    try:
        reports = call.open().run_group(
            data,
            partition=named,
            batch_id=batch_id,
            mode=mode,
            complete=complete,
            parameters=parameter_values(parameter),
        )
    except Held as held:
        return _all_reported(held.reports)
    return _all_reported(reports)


@command
def publish_group(
    call: Call,
    batches: Annotated[list[str], typer.Argument(metavar="TABLE=BATCH...")],
    by: OptionalBy = "",
    reason: OptionalReason = "",
) -> Output:
    """Publish a batch of each table, only if all of them pass. --by and --reason override all that is held."""
    named = by_table(batches, "orders=BATCH")
    if repeated := [table for table, ids in named.items() if len(ids) > 1]:
        raise UsageError(f"{repeated[0]} is named twice. A group has one batch of each table.")
    return _all_reported(call.open().publish_group({t: id_ for t, (id_,) in named.items()}, by=by, reason=reason))

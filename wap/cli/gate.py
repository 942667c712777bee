"""The commands that write, audit and publish."""

import shlex
from typing import Annotated

from typer import Argument, Option

from wap.cli import junit
from wap.cli.app import Call, command
from wap.cli.options import (
    BatchId,
    By,
    Parameters,
    Partitions,
    Reason,
    TableName,
    by_table,
    parameter_values,
    partition_values,
)
from wap.cli.output import Output, all_reported, reported
from wap.core.errors import UsageError

Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE...",
        help="CSV, TSV, JSON Lines, Parquet or Avro files, folders, or a Delta table. "
        "Or a query, as a .sql file or as 'sql:SELECT ...'. Or table:NAME, of the project or of Spark's catalog.",
    ),
]
NewBatchId = Annotated[str | None, Option(metavar="ID", help="Names the write. Sending it again is a retry.")]
Mode = Annotated[str | None, Option(metavar="replace|append|merge", help="Overrides the contract's mode.")]
Complete = Annotated[bool, Option("--complete", help="No more rows are expected for its partitions.")]
Code = Annotated[str | None, Option(metavar="VERSION", help="The version of the job, for diagnosis.")]
Inputs = Annotated[list[str] | None, Option("--input", metavar="TABLE", help="A table that the job read.")]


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
    xml: junit.JUnit = None,
) -> Output:
    """Write rows, audit them, and publish the partitions that pass."""
    from wap.core.model.held import Held

    junit.require_savable(xml)
    named, parameters = partition_values(partition), parameter_values(parameter)
    try:
        report = call.table(table).run(
            sources,
            partition=named,
            batch_id=batch_id,
            mode=mode,
            complete=complete,
            parameters=parameters,
            code=code,
            inputs=inputs,
        )
    except Held as held:
        report = held.report
    junit.save(xml, junit.of_report(report))
    return reported(report)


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
    """Stage rows as a batch: the first step of `run`, alone."""
    target, named = call.table(table), partition_values(partition)
    batch = target.write(
        sources, partition=named, batch_id=batch_id, mode=mode, complete=complete, code=code, inputs=inputs
    )
    text = f"{table}: staged batch {batch}\n\nAudit it:  wap audit {shlex.join([table, batch])}"
    return Output(lambda: {"table": table, "batch": batch}, lambda: text)


@command
def audit(
    call: Call, table: TableName, batch: BatchId, parameter: Parameters = None, xml: junit.JUnit = None
) -> Output:
    """Check one staged batch and publish nothing: the second step of `run`."""
    junit.require_savable(xml)
    report = call.table(table).audit(batch, parameters=parameter_values(parameter))
    junit.save(xml, junit.of_report(report))
    return reported(report)


@command
def publish(call: Call, table: TableName, batch: BatchId, partition: Partitions = None) -> Output:
    """Publish what passed in one batch: the last step of `run`."""
    return reported(call.table(table).publish(batch, partition=partition_values(partition)))


@command
def complete(call: Call, table: TableName, partition: Partitions = None, parameter: Parameters = None) -> Output:
    """Audit an appended partition as a whole and mark it as complete; `audit` judges one batch."""
    report = call.table(table).complete(partition=partition_values(partition), parameters=parameter_values(parameter))
    return reported(report, "It is complete already.")


@command
def run_group(
    call: Call,
    sources: Annotated[list[str], Argument(metavar="TABLE=SOURCE...", help="Repeat a table for more sources.")],
    partition: Partitions = None,
    batch_id: NewBatchId = None,
    mode: Mode = None,
    complete: Complete = False,
    parameter: Parameters = None,
) -> Output:
    """Do `run` for several tables, and publish them only if all pass."""
    from wap.core.model.held import Held

    data, named = by_table(sources, "orders=orders.csv"), partition_values(partition)
    project, parameters = call.open(), parameter_values(parameter)
    try:
        reports = project.run_group(
            data, partition=named, batch_id=batch_id, mode=mode, complete=complete, parameters=parameters
        )
    except Held as held:
        return all_reported(held.reports)
    return all_reported(reports)


@command
def publish_group(
    call: Call,
    batches: Annotated[list[str], Argument(metavar="TABLE=BATCH...", help="One for each table.")],
    by: By = "",
    reason: Reason = "",
) -> Output:
    """Do `publish` for a batch of each table, only if all pass or --by and --reason override."""
    named = by_table(batches, "orders=BATCH")
    if repeated := [table for table, ids in named.items() if len(ids) > 1]:
        raise UsageError(f"{repeated[0]} is named twice. A group has one batch of each table.")
    return all_reported(call.open().publish_group({t: id_ for t, (id_,) in named.items()}, by=by, reason=reason))


@command
def settle(call: Call, table: TableName) -> Output:
    """Run the checks that a time budget deferred, and withdraw what fails; `budget` only lists them."""
    report = call.table(table).settle()
    after = f"\n\nWhat failed has lost its signal. See: wap incidents {table}" if report.held else ""
    text = f"{report}{after}" if report.partitions else f"{table} has no checks left to run."
    return Output(report.to_json, lambda: text, int(bool(report.held)))

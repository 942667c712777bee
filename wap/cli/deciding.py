"""The commands by which people decide on partitions that are held, late or wrong."""

from typing import Annotated

from typer import Argument, Option

from wap.cli.app import Call, command
from wap.cli.options import BatchId, By, Parameters, Partitions, Reason, TableName, parameter_values, partition_values
from wap.cli.output import Output, all_reported, listed, reported
from wap.core.printable import printable


@command
def override(
    call: Call,
    table: TableName,
    batch: BatchId,
    by: By,
    reason: Reason,
    partition: Partitions = None,
    one_off: Annotated[bool, Option("--one-off", help="Keep it out of the history that sets what is normal.")] = False,
) -> Output:
    """Publish held partitions despite their audit, and record who decided."""
    target = call.table(table)
    report = target.override(batch, partition=partition_values(partition), by=by, reason=reason, one_off=one_off)
    advice, status = f"\n\nAudit the others that are held again:  wap reaudit {table}", int(bool(report.held))
    return Output(report.to_json, lambda: f"{report}{advice if target.incidents() and not one_off else ''}", status)


@command
def discard(
    call: Call, table: TableName, batch: BatchId, by: By, reason: Reason, partition: Partitions = None
) -> Output:
    """Give up rows that came and are held; `dismiss` is for rows that never came."""
    keys = call.table(table).discard(batch, partition=partition_values(partition), by=by, reason=reason)
    summary = {"table": table, "batch": batch, "discarded": [dict(key.parts) for key in keys]}
    return Output(lambda: summary, lambda: (printable(f"{key} of batch {batch} is discarded") for key in keys))


@command
def reaudit(call: Call, table: TableName) -> Output:
    """Audit held batches again and publish what now passes; `recheck` is for rows in the table."""
    return all_reported(call.table(table).reaudit(), f"{table} has nothing held.")


@command
def rollback(
    call: Call,
    table: TableName,
    partition: Partitions = None,
    batch: Annotated[str | None, Option("--batch", metavar="BATCH", help="Undo all that it published.")] = None,
    by: By = "",
    reason: Reason = "",
) -> Output:
    """Restore the previous publication of a partition."""
    target = call.table(table)
    return reported(target.rollback(partition=partition_values(partition), batch=batch, by=by, reason=reason))


@command
def recheck(call: Call, table: TableName, partition: Partitions = None, parameter: Parameters = None) -> Output:
    """Audit rows that were changed outside wap and signal what passes; `reaudit` is for held ones."""
    report = call.table(table).recheck(partition=partition_values(partition), parameters=parameter_values(parameter))
    return reported(report, f"Nothing was changed outside wap. For what is held:  wap reaudit {table}")


@command
def dismiss(
    call: Call,
    table: TableName,
    by: By,
    reason: Reason,
    incidents: Annotated[list[int] | None, Argument(metavar="[ID...]", help="By default, all that is late.")] = None,
) -> Output:
    """Stop waiting for late rows that will not come; `discard` is for rows that are held."""
    found = call.table(table).dismiss(*incidents or (), by=by, reason=reason)
    lines = (printable(f"Dismissed incident {each.id}: {each.key}") for each in found)
    return listed(found, lambda: lines)


@command
def erase(
    call: Call,
    table: TableName,
    where: Annotated[
        str, Option(metavar="SQL", help="A condition on one row. It is recorded nowhere.", show_default=False)
    ],
    by: By = "",
    reason: Reason = "",
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would go, and remove nothing.")] = False,
) -> Output:
    """Remove rows for good, from the table and every copy that wap keeps; `rollback` can be undone."""
    report = call.table(table).erase(where, by=by, reason=reason, dry_run=dry_run)
    return Output(report.to_json, report.__str__)

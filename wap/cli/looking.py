"""The commands that show a table's state and history."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wap.cli.app import Call, command
from wap.cli.options import BatchId, OptionalTable, Partitions, TableName, partition_values
from wap.cli.output import Output, columns, listed, tabulated, with_notes
from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.features.budget.spending import BudgetRun
    from wap.reporting.status import TableStatus


@command
def rows(
    call: Call,
    table: TableName,
    batch: BatchId,
    partition: Partitions = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Save them as .csv, .parquet or .jsonl.")] = None,
    tolerated: Annotated[bool, Option("--tolerated", help="Add rows that `mostly` let pass.")] = False,
    reveal: Annotated[bool, Option("--reveal", help="Show the values of sensitive columns.")] = False,
) -> Output:
    """Show every failing or quarantined row of a batch."""
    from wap.cli import export
    from wap.core.model.words import counted

    project, save = call.open(), None
    target = project.table(table)
    if out:
        sent = project.context(table).ledger.batch(batch).provenance.paths
        save = export.saver(out, (project.root / path for path in sent))
    found = target.rows(batch, partition=partition_values(partition), tolerated=tolerated, reveal=reveal)
    if save:
        count = save(found)
        text = printable(f"Saved {counted(count, 'row')} to {out}")
        return Output(lambda: {"file": str(out), "rows": count}, lambda: text)
    return Output(lambda: export.as_json(found), lambda: export.as_lines(found))


@command
def history(call: Call, table: TableName, partition: Partitions = None) -> Output:
    """Show all that has happened to a partition; `changes` has only its signals."""
    found = call.table(table).history(partition=partition_values(partition))
    header = ("WHEN", "PARTITION", "EVENT", "BATCH", "ROWS", "VERSION", "NOTE")
    lines = ((f"{o.at:%Y-%m-%d %H:%M:%S}Z", o.key, o.event, o.batch, o.rows, o.version, o.note) for o in found)
    return tabulated(found, header, lines, "Nothing yet.")


@command
def incidents(call: Call, table: OptionalTable = None) -> Output:
    """List the open incidents: the partitions that are held or late, and why."""
    found = [incident for each in call.tables(table) for incident in each.incidents()]

    def text() -> str:
        if not found:
            return f"{table or 'The project'} has no open incidents."
        header, last = ("TABLE", "ID", "PARTITION", "BATCH", "CAUSE", "EVIDENCE"), found[-1]
        lines = ((i.table, i.id, i.key, i.batch or None, i.causes[0].kind, i.causes[0].evidence) for i in found)
        skipped = 1 if table else 0
        steps = [f"See the rows:  wap rows {shlex.join([i.table, i.batch])}" for i in found if i.batch][-1:]
        steps.append(f"See why:       wap explain {last.table} {last.id}")
        if late := [incident.table for incident in found if not (incident.batch or incident.is_stale)]:
            steps.append(f"If what is late will not come:  wap dismiss {late[-1]} ID --by NAME --reason TEXT")
        return with_notes(columns(header[skipped:], (line[skipped:] for line in lines)), steps)

    return listed(found, text)


@command
def status(call: Call, table: OptionalTable = None) -> Output:
    """Show each table's signals, incidents and last batch."""
    found = [each.status() for each in call.tables(table)]
    header = ("TABLE", "SIGNALLED", "ROWS", "LATEST", "INCIDENTS", "LAST BATCH")
    return listed(found, lambda: with_notes(columns(header, map(_status_row, found)), list(_next_steps(found))))


def _status_row(s: "TableStatus") -> tuple[object, ...]:
    from wap.core.model.partition import PartitionKey

    latest = PartitionKey.of(s.latest) if s.latest else None
    return s.table, f"{s.signalled:,}", f"{s.rows:,}", latest, s.incidents, s.last_batch


def _next_steps(found: list["TableStatus"]) -> Iterator[str]:
    yield from (f"See what is held or late:  wap incidents {s.table}" for s in found if s.incidents)
    for s in (s for s in found if s.stale):
        key, reason = next(iter(s.stale.items()))
        yield f"{s.table} has stale partitions: {len(s.stale):,}. Run its job again for them. {key}: {reason}"
    for s in (s for s in found if s.unsignalled > len(s.stale) and s.shadow_failures is None):
        yield f"{s.table} has partitions with no signal: {s.unsignalled:,}. Audit them with: wap recheck {s.table}"
        yield f"Or take them as they are:  wap adopt {s.table}"
    for s in (s for s in found if s.shadow_failures):
        yield f"{s.table} has failures in shadow: {s.shadow_failures:,}. See: wap shadow {s.table} --again"
    for table, batch in ((s.table, s.unfinished_batch) for s in found if s.unfinished_batch):
        yield f"Finish publishing:  wap publish {shlex.join([table, batch])}"
    yield from (f"A rollback of {s.table} was interrupted. Repeat it." for s in found if s.unfinished_batch == "")


@command
def budget(
    call: Call,
    table: TableName,
    batch: Annotated[str | None, Argument(metavar="[BATCH]", help="By default, the last ones.")] = None,
    last: Annotated[int, Option(metavar="N", help="How many batches.")] = 20,
) -> Output:
    """Show which checks the time budget ran or left out; `settle` runs those that are left."""
    found = call.table(table).budget(batch, last=last)
    header = ("BATCH", "RISK", "CHIEF SIGN", "BUDGET", "TOOK", "RAN", "LEFT OUT", "REPLAY")
    nothing = f"No audit of {batch or table} has had a budget. Set one in the contract, such as budget: 2s"
    return tabulated(found, header, map(_budget_row, found), nothing)


def _budget_row(run: "BudgetRun") -> tuple[object, ...]:
    choice, signs = run.choice, run.situation.signs._asdict()
    chief = max(signs, key=signs.__getitem__)
    return (
        *(run.batch, f"{choice.risk:.0%}", f"{chief} {signs[chief]:.2f}"),
        *(f"{seconds:.3g} s" for seconds in (run.situation.seconds, run.seconds)),
        *(len(choice.chosen), len(run.left_out), "same" if run.replays else "differs"),
    )

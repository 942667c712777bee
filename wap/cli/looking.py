"""The commands that only look."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wap.cli.app import Call, command
from wap.cli.options import BatchId, OptionalTable, Partitions, TableName, partition_values
from wap.cli.output import Output, columns
from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.features.budget.spending import BudgetRun


@command
def rows(
    call: Call,
    table: TableName,
    batch: BatchId,
    partition: Partitions = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save them as .csv, .parquet or .jsonl.")] = None,
    tolerated: Annotated[bool, typer.Option("--tolerated", help="Add rows that `mostly` let pass.")] = False,
    reveal: Annotated[bool, typer.Option("--reveal", help="Show the values of sensitive columns.")] = False,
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
        return Output(
            lambda: {"file": str(out), "rows": count}, lambda: printable(f"Saved {counted(count, 'row')} to {out}")
        )
    return Output(lambda: export.as_json(found), lambda: export.as_lines(found))


@command
def history(call: Call, table: TableName, partition: Partitions = None) -> Output:
    """Show every audit, publication, discard, rollback and withdrawal of a partition."""
    found = call.open().table(table).history(partition=partition_values(partition))
    header = ("WHEN", "PARTITION", "EVENT", "BATCH", "ROWS", "VERSION", "NOTE")
    lines = ((f"{o.at:%Y-%m-%d %H:%M:%S}Z", o.key, o.event, o.batch, o.rows, o.version, o.note) for o in found)
    return Output(lambda: [o.to_json() for o in found], lambda: columns(header, lines) if found else "Nothing yet.")


@command
def incidents(call: Call, table: OptionalTable = None) -> Output:
    """List the open incidents: the partitions that are held or late, and why."""
    project = call.open()
    found = [each for name in ([table] if table else project.table_names()) for each in project.table(name).incidents()]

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
        return "\n".join([columns(header[skipped:], (line[skipped:] for line in lines)), "", *steps])

    return Output(lambda: [incident.to_json() for incident in found], text)


@command
def status(call: Call, table: OptionalTable = None) -> Output:
    """Show each table's signals, incidents and last batch."""
    from wap.core.model.partition import PartitionKey

    project = call.open()
    found = [project.table(name).status() for name in ([table] if table else project.table_names())]

    def text() -> str:
        header = ("TABLE", "SIGNALLED", "ROWS", "LATEST", "INCIDENTS", "LAST BATCH")
        lines = (
            (
                s.table,
                f"{s.signalled:,}",
                f"{s.rows:,}",
                PartitionKey.of(s.latest) if s.latest else None,
                s.incidents,
                s.last_batch,
            )
            for s in found
        )
        notes = [f"See what is held or late:  wap incidents {s.table}" for s in found if s.incidents]
        notes += [
            f"{s.table} has stale partitions: {len(s.stale):,}. Run its job again for them. {key}: {reason}"
            for s in found
            for key, reason in list(s.stale.items())[:1]
        ]
        notes += [
            f"{s.table} has partitions with no signal: {s.unsignalled:,}. Audit them with: wap recheck {s.table}\n"
            f"Or take them as they are:  wap adopt {s.table}"
            for s in found
            if s.unsignalled > len(s.stale) and s.shadow_failures is None
        ]
        notes += [
            f"{s.table} has failures in shadow: {s.shadow_failures:,}. See: wap shadow {s.table} --again"
            for s in found
            if s.shadow_failures
        ]
        notes += [
            f"Finish publishing:  wap publish {shlex.join([s.table, s.unfinished_batch])}"
            for s in found
            if s.unfinished_batch
        ]
        notes += [f"A rollback of {s.table} was interrupted. Repeat it." for s in found if s.unfinished_batch == ""]
        return "\n".join([columns(header, lines), *[""] * bool(notes), *notes])

    return Output(lambda: [each.to_json() for each in found], text)


@command
def budget(
    call: Call,
    table: TableName,
    batch: Annotated[str | None, typer.Argument(metavar="[BATCH]", help="By default, the last ones.")] = None,
    last: Annotated[int, typer.Option(metavar="N", help="How many batches.")] = 20,
) -> Output:
    """Show what the budget chose for each batch, and replay each choice from its record."""
    found = call.open().table(table).budget(batch, last=last)
    heads = ("BATCH", "RISK", "CHIEF SIGN", "BUDGET", "TOOK", "RAN", "LEFT OUT", "REPLAY")
    none = f"No audit of {batch or table} has had a budget. Set one in the contract, such as budget: 2s"
    return Output(
        lambda: [each.to_json() for each in found], lambda: columns(heads, map(_line, found)) if found else none
    )


def _line(spending: "BudgetRun") -> tuple[object, ...]:
    choice, signs = spending.choice, spending.situation.signs._asdict()
    chief = max(signs, key=signs.__getitem__)
    return (
        *(spending.batch, f"{choice.risk:.0%}", f"{chief} {signs[chief]:.2f}"),
        *(f"{seconds:.3g} s" for seconds in (spending.situation.seconds, spending.seconds)),
        *(len(choice.chosen), len(spending.left_out), "same" if spending.replays else "differs"),
    )

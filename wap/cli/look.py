"""The commands that only look."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wap.cli.app import BatchId, Call, Output, Partitions, TableName, command, partition_values
from wap.printable import printable

if TYPE_CHECKING:
    from wap.publication import Signal

OptionalTable = Annotated[str | None, typer.Argument(metavar="[TABLE]", help="By default, every table.")]


def columns(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [header, *([printable("-" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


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

    save = export.saver(out) if out else None
    found = (
        call.open().table(table).rows(batch, partition=partition_values(partition), tolerated=tolerated, reveal=reveal)
    )
    if save:
        count = save(found)
        return Output(lambda: {"file": str(out), "rows": count}, lambda: f"Saved {count:,} to {out}")
    return Output(lambda: export.as_json(found), lambda: export.as_lines(found))


@command
def signals(call: Call, table: TableName) -> Output:
    """List the partitions that are safe to read."""
    found = call.open().table(table).signals()
    lines = (
        (
            s.key,
            f"{s.rows:,}",
            s.version,
            s.batch,
            f"{s.signalled_at:%Y-%m-%d %H:%M}Z",
            ", ".join(_notes(s)) or None,
        )
        for s in found
    )
    header = ("PARTITION", "ROWS", "VERSION", "BATCH", "SIGNALLED", "NOTE")
    nothing = f"{table} has no signals. Send rows with: wap run {table} SOURCE"
    return Output(lambda: [s.to_json() for s in found], lambda: columns(header, lines) if found else nothing)


@command
def wait(
    call: Call,
    table: TableName,
    partition: Partitions = None,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="By default, it waits for ever.")] = None,
    complete: Annotated[bool, typer.Option("--complete", help="Wait until no more rows are expected.")] = False,
    stale: Annotated[bool, typer.Option("--stale", help="Take the partition that is served in its place.")] = False,
) -> Output:
    """Wait until partitions are safe to read. Exits 1 at the timeout."""
    found = (
        call.open()
        .table(table)
        .wait(partition=partition_values(partition), complete=complete, stale=stale, timeout=timeout)
    )
    lines = (printable(f"{s.key} of {table} is signalled: {s.rows:,} rows, from version {s.version}") for s in found)
    return Output(lambda: found[0].to_json() if len(found) == 1 else [s.to_json() for s in found], lambda: lines)


def _notes(signal: "Signal") -> Iterator[str]:
    if signal.adopted or signal.overridden_by:
        yield "adopted" if signal.adopted else f"overridden by {signal.overridden_by}"
    if not signal.complete:
        yield "not complete"


@command
def changes(
    call: Call,
    table: TableName,
    after: Annotated[int, typer.Option(metavar="CURSOR", help="The last cursor that you have dealt with.")] = 0,
    limit: Annotated[int | None, typer.Option(metavar="N", help="No more than these.")] = None,
) -> Output:
    """List the signals given or withdrawn since a cursor."""
    found = call.open().table(table).changes(after, limit=limit)
    lines = ((c.cursor, c.key, "withdrawn" if c.withdrawn else "signalled", c.rows, c.version, c.batch) for c in found)
    header = ("CURSOR", "PARTITION", "CHANGE", "ROWS", "VERSION", "BATCH")
    return Output(lambda: [c.to_json() for c in found], lambda: columns(header, lines) if found else "No changes.")


@command
def history(call: Call, table: TableName, partition: Partitions = None) -> Output:
    """Show every audit, publication, rollback and withdrawal of a partition."""
    found = call.open().table(table).history(partition=partition_values(partition))
    header = ("WHEN", "PARTITION", "EVENT", "BATCH", "ROWS", "VERSION", "NOTE")
    lines = ((f"{o.at:%Y-%m-%d %H:%M:%S}Z", o.key, o.event, o.batch, o.rows, o.version, o.note) for o in found)
    return Output(lambda: [o.to_json() for o in found], lambda: columns(header, lines) if found else "Nothing yet.")


@command
def gaps(
    call: Call,
    table: TableName,
    first: Annotated[str, typer.Option("--from", metavar="WHEN", help="A date, or a time in UTC.")],
    last: Annotated[str, typer.Option("--to", metavar="WHEN", help="The last; a date stands for its whole day.")],
    partition: Partitions = None,
    every: Annotated[str | None, typer.Option(metavar="STEP", help="1h, 1d, month; by default as the table's.")] = None,
    complete: Annotated[bool, typer.Option("--complete", help="Count partitions that are not complete.")] = False,
) -> Output:
    """List the partitions of a range that are not safe to read. Exits 1 if there are any."""
    target = call.open().table(table)
    found = target.gaps(first, last, partition=partition_values(partition), every=every, complete=complete)
    lines = [printable(str(gap)) for gap in found] or ["The range has no gaps."]
    return Output(lambda: [gap.to_json() for gap in found], lambda: lines, int(bool(found)))


@command
def incidents(call: Call, table: TableName) -> Output:
    """List the open incidents: the partitions that are held or late, and why."""
    found = call.open().table(table).incidents()

    def text() -> str:
        if not found:
            return f"{table} has no open incidents."
        lines = ((i.id, i.key, i.batch or None, i.causes[0].kind, i.causes[0].evidence) for i in found)
        listing = columns(("ID", "PARTITION", "BATCH", "CAUSE", "EVIDENCE"), lines)
        steps = [f"See the rows:  wap rows {shlex.join([table, i.batch])}" for i in found if i.batch][-1:]
        steps.append(f"See why:       wap explain {table} {found[-1].id}")
        if not all(incident.batch for incident in found):
            steps.append(f"If what is late will not come:  wap dismiss {table} ID --by NAME --reason TEXT")
        return "\n".join([listing, "", *steps])

    return Output(lambda: [incident.to_json() for incident in found], text)


@command
def status(call: Call, table: OptionalTable = None) -> Output:
    """Show each table's signals, incidents and last batch."""
    from wap.batch.partition import PartitionKey
    from wap.verdict.report import plain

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
            f"{s.table} has partitions with no signal: {s.unsignalled:,}. Audit them with: wap recheck {s.table}\n"
            f"Or take them as they are:  wap adopt {s.table}"
            for s in found
            if s.unsignalled and s.shadow_failures is None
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

    return Output(lambda: [plain(asdict(each)) for each in found], text)

"""The commands for a table's consumers and analysts."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wap.cli.app import Call, command
from wap.cli.options import Partitions, TableName, partition_values
from wap.cli.output import Output, columns, listed, tabulated
from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.core.model.publication import Signal

Analysis = Annotated[str | None, Option(metavar="report|mining|monitoring", help="Picks the quality dimensions.")]
_EXAMPLE = 'Such as "completeness over 90%".'


@command
def signals(call: Call, table: TableName) -> Output:
    """List the partitions that are safe to read."""
    found = call.table(table).signals()
    lines = ((s.key, f"{s.rows:,}", s.version, s.batch, f"{s.signalled_at:%Y-%m-%d %H:%M}Z", _note(s)) for s in found)
    header = ("PARTITION", "ROWS", "VERSION", "BATCH", "SIGNALLED", "NOTE")
    return tabulated(found, header, lines, f"{table} has no signals. Send rows with: wap run {table} SOURCE")


@command
def wait(
    call: Call,
    table: TableName,
    partition: Partitions = None,
    timeout: Annotated[str | None, Option(metavar="SPAN", help="Seconds, or such as 5m. By default, for ever.")] = None,
    complete: Annotated[bool, Option("--complete", help="Wait until no more rows are expected.")] = False,
    stale: Annotated[bool, Option("--stale", help="Take the partition that is served in its place.")] = False,
) -> Output:
    """Block until partitions are safe to read, or exit 1 at the timeout; `signals` answers at once."""
    found = call.table(table).wait(
        partition=partition_values(partition), complete=complete, stale=stale, timeout=timeout
    )
    lines = (printable(f"{s.key} of {table} is signalled: {s.rows:,} rows, from version {s.version}") for s in found)
    return Output(lambda: found[0].to_json() if len(found) == 1 else [s.to_json() for s in found], lambda: lines)


@command
def view(
    call: Call,
    table: TableName,
    dialect: Annotated[str, Option(metavar="spark|trino|duckdb", help="Who will run it.", show_default=False)],
    name: Annotated[str | None, Option("--name", metavar="NAME", help="By default, TABLE_signalled.")] = None,
    replace: Annotated[bool, Option("--replace", help="Make it CREATE OR REPLACE VIEW.")] = False,
    extension: Annotated[bool, Option("--extension", help="Have DuckDB use its delta extension.")] = False,
) -> Output:
    """Print a CREATE VIEW of the signalled partitions, for your own SQL engine; `ask` runs a query in wap."""
    sql = call.table(table).view(dialect, name=name, replace=replace, extension=extension)
    return Output(lambda: {"table": table, "dialect": dialect, "sql": sql}, lambda: sql)


@command
def changes(
    call: Call,
    table: TableName,
    after: Annotated[int, Option(metavar="CURSOR", help="The last cursor that you have dealt with.")] = 0,
    limit: Annotated[int | None, Option(metavar="N", help="List at most this many.")] = None,
) -> Output:
    """List the signals given or withdrawn since a cursor; `signals` lists those in force."""
    found = call.table(table).changes(after, limit=limit)
    lines = (
        (c.cursor, c.key, "withdrawn" if c.withdrawn else "signalled", c.rows, c.version, c.batch, c.reason)
        for c in found
    )
    header = ("CURSOR", "PARTITION", "CHANGE", "ROWS", "VERSION", "BATCH", "REASON")
    return tabulated(found, header, lines, "No changes.")


@command
def gaps(
    call: Call,
    table: TableName,
    first: Annotated[str, Option("--from", metavar="WHEN", help="A date, or a time in UTC.")],
    last: Annotated[str, Option("--to", metavar="WHEN", help="The end. A date means its whole day.")],
    partition: Partitions = None,
    every: Annotated[str | None, Option(metavar="STEP", help="1h, 1d, month; by default as the table's.")] = None,
    complete: Annotated[bool, Option("--complete", help="Count partitions that are not complete.")] = False,
) -> Output:
    """List what a range of time lacks, and exit 1 if it does; `signals` lists what is there."""
    target = call.table(table)
    found = target.gaps(first, last, partition=partition_values(partition), every=every, complete=complete)
    lines = [printable(str(gap)) for gap in found] or ["The range has no gaps."]
    return listed(found, lambda: lines, int(bool(found)))


def _note(signal: "Signal") -> str | None:
    decision = "adopted" if signal.adopted else signal.overridden_by and f"overridden by {signal.overridden_by}"
    return ", ".join(filter(None, [decision, None if signal.complete else "not complete"])) or None


@command
def ask(
    call: Call,
    table: TableName,
    sql: Annotated[str, Argument(metavar="SQL", help="One SELECT in Spark SQL, on TABLE and any others.")],
    question: Annotated[list[str] | None, Option(metavar="TEXT", help=f"{_EXAMPLE} Repeat it for more.")] = None,
    analysis: Analysis = None,
    saved: Annotated[str | None, Option(metavar="NAME", help="Questions that `wap questions` saved.")] = None,
    limit: Annotated[int | None, Option(metavar="N", help="Print at most this many rows.")] = None,
    reveal: Annotated[bool, Option("--reveal", help="Use the values of sensitive columns.")] = False,
) -> Output:
    """Run a query on signalled rows, with alerts on their quality; `view` is for another SQL engine."""
    target = call.table(table)
    answer = target.ask(sql, questions=question or (), analysis=analysis, saved=saved, limit=limit, reveal=reveal)

    def text() -> Iterator[str]:
        from wap.core.printable import printable
        from wap.core.sql.values import python_rows

        rows = (["null" if value is None else value for value in row.values()] for row in python_rows(answer.rows))
        yield columns(list(map(printable, answer.rows.column_names)), rows)
        yield f"(only the first {len(answer.rows):,} rows)\n" if answer.truncated else ""
        yield from answer.findings()

    return Output(answer.to_json, text)


@command
def questions(
    call: Call,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="By default, it lists those saved.")] = None,
    texts: Annotated[list[str] | None, Argument(metavar="[QUESTION...]", help=_EXAMPLE)] = None,
    analysis: Analysis = None,
    force: Annotated[bool, Option("--force", help="Replace those saved under the name.")] = False,
) -> Output:
    """Save or list the standards of quality that `ask` applies."""
    project = call.open()
    if name:
        path = project.save_questions(name, *texts or (), analysis=analysis, force=force)
        text = f"Saved {path}. Use it with: wap ask TABLE SQL --saved {name}"
        return Output(lambda: {"file": str(path)}, lambda: text)
    found = project.saved_questions()
    lines = ((name, each.analysis, "; ".join(each.questions) or None) for name, each in found.items())
    nothing = 'None are saved. Save some with: wap questions NAME "completeness over 90%"'
    return Output(
        lambda: [{"name": name, **each.model_dump()} for name, each in found.items()],
        lambda: columns(("NAME", "ANALYSIS", "QUESTIONS"), lines) if found else nothing,
    )

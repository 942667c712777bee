"""The commands of an analyst: a query with its quality alerts, and saved questions."""

from collections.abc import Iterator
from typing import Annotated

import typer

from wap.cli.app import Call, command
from wap.cli.options import TableName
from wap.cli.output import Output, columns

Analysis = Annotated[
    str | None, typer.Option(metavar="report|mining|monitoring", help="Its kind, which picks the dimensions.")
]
_EXAMPLE = 'Such as "completeness over 90%".'


@command
def ask(
    call: Call,
    table: TableName,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One SELECT in Spark SQL, on TABLE and any others.")],
    question: Annotated[list[str] | None, typer.Option(metavar="TEXT", help=f"{_EXAMPLE} Repeat it for more.")] = None,
    analysis: Analysis = None,
    saved: Annotated[str | None, typer.Option(metavar="NAME", help="Questions that `wap questions` saved.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Print no more rows than these.")] = None,
    reveal: Annotated[bool, typer.Option("--reveal", help="Use the values of sensitive columns.")] = False,
) -> Output:
    """Run a query on signalled rows, with alerts on the quality of the columns and rows that it touches."""
    target = call.open().table(table)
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
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="By default, it lists those saved.")] = None,
    posed: Annotated[list[str] | None, typer.Argument(metavar="[QUESTION...]", help=_EXAMPLE)] = None,
    analysis: Analysis = None,
    force: Annotated[bool, typer.Option("--force", help="Replace those saved under the name.")] = False,
) -> Output:
    """Save quality questions for `wap ask --saved NAME`, or list those saved."""
    project = call.open()
    if name:
        path = project.save_questions(name, *posed or (), analysis=analysis, force=force)
        return Output(
            lambda: {"file": str(path)}, lambda: f"Saved {path}. Use it with: wap ask TABLE SQL --saved {name}"
        )
    found = project.saved_questions()
    lines = ((name, each.analysis, "; ".join(each.questions) or None) for name, each in found.items())
    nothing = 'None are saved. Save some with: wap questions NAME "completeness over 90%"'
    return Output(
        lambda: [{"name": name, **each.model_dump()} for name, each in found.items()],
        lambda: columns(("NAME", "ANALYSIS", "QUESTIONS"), lines) if found else nothing,
    )

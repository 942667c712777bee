"""The commands that find a cleaning recipe, and show the standing recipe and the sources' schemas."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wap.cli.app import Call, command
from wap.cli.options import Partitions, TableName, partition_values
from wap.cli.output import Output, columns, listed
from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.core.model.recipe_step import StepStats
    from wap.recipe import Operation
    from wap.reporting.recipe_status import StandingRecipe


@command
def schemas(call: Call, table: TableName) -> Output:
    """Show how the sources' columns have changed over time; `diff` compares values."""
    found = call.table(table).schemas()

    def lines() -> Iterator[str]:
        for each in found:
            since = f", {'' if each.is_new else 'again '}after {each.follows}" if each.follows else ""
            yield f"{each.shape.id}{since}: from {each.key or f'{each.at:%Y-%m-%d}'}, in batch {each.batch.id}"
            first = ", ".join(f"{column.name} {column.type}" for column in each.shape.columns)
            yield from (f"  {change}" for change in (each.changes if each.follows else [first]))

    text = "\n".join(map(printable, lines())) or f"Nothing has been written to {table}."
    return listed(found, lambda: text)


@command
def recipe(
    call: Call,
    table: TableName,
    last: Annotated[int, Option(metavar="N", help="How many of the latest partitions to use.")] = 14,
) -> Output:
    """Show the standing recipe and what its steps have done lately; `clean` searches for one."""
    found = call.table(table).recipe(last=last)

    def text() -> str:
        if not found.intake.id:
            return f"{table} has no recipe. Search for one with: wap clean {table} SOURCE --out FILE --save"
        header = ("STEP", "USUAL ROWS", "LAST ROWS", "LAST BEFORE", "LAST AFTER")
        lines = [columns(header, (_step_row(found, each) for each in found.intake.operations))]
        lines += [f"It also reads dates such as {pattern}" for pattern in found.intake.dates]
        lines += [printable(f"Adapted for incident {id_}, as approved by {by}") for id_, by in found.approved]
        return "\n".join(lines)

    return Output(found.to_json, text)


def _step_row(found: "StandingRecipe", operation: "Operation") -> tuple[object, ...]:
    steps = [run.step for run in found.runs_of(operation) if run.step.before.rows]
    if not steps:
        return operation, None, None, None, None
    shares = [step.touched / step.before.rows for step in steps]
    return (
        operation,
        f"{median(shares):.1%}",
        f"{shares[-1]:.1%}",
        _stats_text(steps[-1].before),
        _stats_text(steps[-1].after),
    )


def _stats_text(stats: "StepStats") -> str:
    missing = "" if stats.missing is None else f", {stats.missing:,} missing"
    extent = "" if stats.least is None else f", {stats.least:.6g} to {stats.most:.6g}"
    return f"{stats.rows:,} rows{missing}{extent}"


@command
def clean(
    call: Call,
    table: TableName,
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help="Files, folders, or a Delta table.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the rows as .csv, .tsv, .jsonl or .parquet.")] = None,
    errors: Annotated[Path | None, Option(metavar="FILE", help="Save the kind and place of each error.")] = None,
    labels: Annotated[Path | None, Option(metavar="FILE", help="Learn from rows marked right or wrong.")] = None,
    save: Annotated[bool, Option("--save", help="Keep the recipe as recipes/TABLE.json.")] = False,
    force: Annotated[bool, Option("--force", help="Let --save replace another recipe.")] = False,
    partition: Partitions = None,
) -> Output:
    """Search for a recipe that cleans a source before it is sent; `repair` mends what is held."""
    target, declared = call.table(table), partition_values(partition)
    done = target.clean(sources, out=out, errors=errors, labels=labels, save=save, force=force, partition=declared)
    return Output(done.to_json, lambda: str(done))

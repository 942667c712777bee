"""The command that searches for a cleaning recipe."""

from pathlib import Path
from typing import Annotated

import typer

from wap.cli.app import Call, command
from wap.cli.options import Partitions, TableName, partition_values
from wap.cli.output import Output


@command
def clean(
    call: Call,
    table: TableName,
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Files, folders, or a Delta table.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For the cleaned rows: .csv, .tsv, .jsonl or .parquet.")
    ] = None,
    errors: Annotated[Path | None, typer.Option(metavar="FILE", help="For the kind and place of each error.")] = None,
    save: Annotated[bool, typer.Option("--save", help="Keep the recipe as recipes/TABLE.json.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Let --save replace another recipe.")] = False,
    partition: Partitions = None,
) -> Output:
    """Find a source's errors, search for the best cleaning recipe, and write the rows that it gives."""
    target, declared = call.open().table(table), partition_values(partition)
    done = target.clean(sources, out=out, errors=errors, save=save, force=force, partition=declared)
    return Output(done.to_json, lambda: str(done))

"""The commands that make and check a project."""

from pathlib import Path
from typing import Annotated

import typer

from wap.cli.app import Call, Output, Parameters, command, parameter_values
from wap.cli.look import OptionalTable
from wap.errors import UsageError


@command
def init(
    call: Call,
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="By default, the working folder.")] = None,
    table: Annotated[str, typer.Option(metavar="NAME", help="The table to start a contract for.")] = "example",
) -> Output:
    """Make a project, or add a table's contract to one. It overwrites nothing."""
    from wap.contract.scaffold import scaffold

    root = folder or call.project or Path()
    try:
        made = scaffold(root, table)
    except OSError as error:
        raise UsageError(f"Cannot make a project in {root}: {error.strerror}. Choose another folder.") from None
    lines = [f"Made {path}" for path in made] or ["Nothing to make: the project has these files already."]
    there = "" if root == Path() else f", in {root}"
    lines += ["", f"Describe the table in signal_tables/{table}.yml. Then{there}:  wap run {table} FILE"]
    return Output(lambda: {"project": str(root.resolve()), "made": list(map(str, made))}, lambda: "\n".join(lines))


@command
def validate(call: Call, table: OptionalTable = None, parameter: Parameters = None) -> Output:
    """Check contracts and suites, with no data."""
    from wap.verdict.words import counted

    project, checks, problems = call.open(), {}, []
    for name in [table] if table else project.table_names():
        try:
            checks[name] = project.table(name).validate(parameters=parameter_values(parameter))
        except UsageError as error:
            problems.append(str(error))
    if problems:
        raise UsageError("\n".join(problems))
    if not checks:
        raise UsageError(f"{project.root} has no contracts in signal_tables/. Start one with: wap init --table NAME")
    lines = [f"{name}: valid, with {counted(count, 'check')} of its own" for name, count in checks.items()]
    return Output(
        lambda: [{"table": name, "checks": count} for name, count in checks.items()], lambda: "\n".join(lines)
    )

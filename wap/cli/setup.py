"""The commands that set up a project and its contracts, or take over an existing table."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wap.cli.app import Call, command
from wap.cli.options import OptionalTable, Parameters, TableName, parameter_values
from wap.cli.output import Output
from wap.core.errors import UsageError
from wap.core.printable import printable


def _made(paths: list[Path]) -> list[str]:
    return [f"Made {path}" for path in paths] or ["Nothing to make: the project has these files already."]


@command
def init(
    call: Call,
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="By default, the working folder.")] = None,
    table: Annotated[str, Option(metavar="NAME", help="The table to start a contract for.")] = "example",
) -> Output:
    """Create a project, or add a table's contract to one. It overwrites nothing."""
    from wap.core.contract.scaffold import scaffold

    root = folder or call.project or Path()
    try:
        made = scaffold(root, table)
    except OSError as error:
        raise UsageError(f"Cannot make a project in {root}: {error.strerror}. Choose another folder.") from None
    lines = _made(made)
    there = "" if root == Path() else f", in {root}"
    lines += ["", f"Describe the table in signal_tables/{table}.yml. Then{there}:  wap run {table} FILE"]
    return Output(lambda: {"project": str(root.resolve()), "made": list(map(str, made))}, lambda: "\n".join(lines))


@command
def suggest(
    call: Call,
    table: Annotated[str, Argument(metavar="TABLE", help="It need not have a contract yet.")],
    sources: Annotated[
        list[str] | None,
        Argument(metavar="[SOURCE...]", readable=False, help="As for run. By default, the table itself."),
    ] = None,
    partition_by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A partition column. Repeat it for more.")
    ] = None,
    sensitive: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Keep its values out. Repeat it for more.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Add to the contract, and replace the suite.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the drafts, and write nothing.")] = False,
    update: Annotated[bool, Option("--update", help="Only propose limits and values that have moved.")] = False,
) -> Output:
    """Draft a contract and a suite that the data passes."""
    from wap.core.model.words import counted

    if update:
        if sources or partition_by or sensitive or force:
            raise UsageError("--update goes by the last batch, and writes nothing. Give it only the table.")
        return _proposed_updates(call, table)
    found = call.open().suggest(
        table, sources or None, partition_by=partition_by or (), sensitive=sensitive or (), force=force, dry_run=dry_run
    )
    drafts = [line for path, text in found.files.items() for line in (f"==> {path} <==", *text.split("\n"))]
    lines = drafts if dry_run else _made(list(found.made))
    lines.append(f"Drafted from {counted(found.rows, 'row')} in {counted(found.partitions, 'partition')}.")
    if found.problems:
        lines += ["", "The data does not pass what the table already had:", *(f"  {p}" for p in found.problems)]
    if not dry_run:
        lines += ["", f"Read the draft, and take out what is only chance. Then:  wap run {table} SOURCE"]
    summary = {
        "table": table,
        "rows": found.rows,
        "partitions": found.partitions,
        "files": {str(path): text for path, text in found.files.items()},
        "made": list(map(str, found.made)),
        "problems": found.problems,
    }
    return Output(lambda: summary, lambda: map(printable, lines))


@command
def validate(call: Call, table: OptionalTable = None, parameter: Parameters = None) -> Output:
    """Check contracts and suites without reading data."""
    from wap.core.model.words import counted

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
    return Output(lambda: [{"table": name, "checks": count} for name, count in checks.items()], lambda: lines)


@command
def import_(
    call: Call,
    file: Annotated[Path, Argument(metavar="FILE", help="An ODCS 3 file, in YAML or JSON.")],
    table: Annotated[str | None, Option(metavar="NAME", help="Import only this schema object.")] = None,
    force: Annotated[bool, Option("--force", help="Replace files that differ.")] = False,
) -> Output:
    """Create contracts from an Open Data Contract Standard 3 file, and list what could not be carried over."""
    from wap.features.onboarding.odcs.fields import report_lines

    made, result = call.open().import_odcs(file, table=table, force=force)
    lines = [*_made(made), *report_lines(result.not_carried, result.shifts)]
    summary = {
        "made": list(map(str, made)),
        "not_carried": [
            {"path": note.path, "reason": note.reason, "value": note.value, "descriptive": bool(note.descriptive)}
            for note in result.not_carried
        ],
        "shifts": [{"path": note.path, "reason": note.reason} for note in result.shifts],
    }
    return Output(lambda: summary, lambda: map(printable, lines))


def _proposed_updates(call: Call, table: str) -> Output:
    proposed = call.table(table).updates()
    where = f"{proposed.key}, as batch {proposed.batch} brought it"
    lines = [f"For {where}:", *(f"  {each}" for each in proposed.found), "If the data is right, edit the contract so."]
    unmoved = [f"The stated limits and sets of values still fit {where}."]
    return Output(proposed.to_json, lambda: map(printable, lines if proposed.found else unmoved))


@command
def adopt(call: Call, table: TableName) -> Output:
    """Take over an existing Delta table: profile and signal each partition, without checking it."""
    report = call.table(table).adopt()
    return Output(report.to_json, lambda: f"{report}\n\nSee what the contract would have held:  wap backtest {table}")


@command
def shadow(
    call: Call,
    table: TableName,
    again: Annotated[bool, Option("--again", help="Also audit those that failed before.")] = False,
    parameter: Parameters = None,
) -> Output:
    """Audit what other writers have put in the table since the last call, and hold nothing."""
    report = call.table(table).shadow(again=again, parameters=parameter_values(parameter))
    return Output(report.to_json, lambda: str(report) if report.partitions else f"{table} has nothing new to audit.")


@command
def backtest(
    call: Call,
    table: TableName,
    sources: Annotated[
        list[str] | None, Argument(metavar="[SOURCE...]", help="By default, the published and the held rows.")
    ] = None,
    contract: Annotated[Path | None, Option(metavar="FILE", help="Try this in place of the table's.")] = None,
    last: Annotated[int | None, Option(metavar="N", help="Only the latest N partitions.")] = None,
    parameter: Parameters = None,
) -> Output:
    """Show what a contract would have held. Nothing is stored."""
    target = call.table(table)
    found = target.backtest(sources or None, contract=contract, last=last, parameters=parameter_values(parameter))
    return Output(found.to_json, found.__str__)

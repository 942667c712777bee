"""The commands that set up a project and its contracts, or take over an existing table."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wap.cli import junit
from wap.cli.app import Call, command
from wap.cli.options import OptionalTable, Parameters, TableName, parameter_values
from wap.cli.output import Output, columns, listed, with_notes
from wap.core.errors import UsageError
from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.api import Project
    from wap.features.onboarding.review import Validation
    from wap.features.onboarding.stated_values import StatedValue


def _made(paths: list[Path]) -> list[str]:
    return [f"Made {path}" for path in paths] or ["Nothing to make: the project has these files already."]


@command
def init(
    call: Call,
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="By default, the working folder.")] = None,
    table: Annotated[str | None, Option(metavar="NAME", help="The table to start a contract for.")] = None,
) -> Output:
    """Create a project, or add an empty contract to one; `suggest` drafts a contract from data."""
    from wap.core.contract.scaffold import scaffold

    root = folder or call.project or Path()
    try:
        table, made = scaffold(root, table)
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
    """Draft a contract and a suite that the data passes; `import` starts from an ODCS file."""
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
def validate(
    call: Call,
    table: OptionalTable = None,
    parameter: Parameters = None,
    show: Annotated[bool, Option("--show", help="Print the table's contract, and where each value is from.")] = False,
    xml: junit.JUnit = None,
) -> Output:
    """Check the settings, contracts and suites, and find misspelt columns. It reads no rows."""
    from wap.core.model.words import counted

    if show and not table:
        raise UsageError("--show prints one table's contract. Name the table: wap validate TABLE --show")
    junit.require_savable(xml)
    try:
        project = call.open()
        found = project.validate(*filter(None, [table]), parameters=parameter_values(parameter))
        if not found:
            raise UsageError(f"{project.root} has no contracts in signal_tables/. Start one: wap init --table NAME")
    except UsageError as error:
        junit.save(xml, [junit.Case("wap validate", "the project", [("failure", str(error))])])
        raise
    junit.save(xml, junit.of_validations(found))
    # A fault in what many tables inherit is told once.
    if errors := dict.fromkeys(error for each in found for error in each.errors):
        raise UsageError("\n".join(errors))
    lines = [f"{each.table}: valid, with {counted(each.checks, 'check')} of its own" for each in found]
    lines += (f"Warning: {printable(text)}" for text in dict.fromkeys(w for each in found for w in each.warnings))
    return _shown(project, found[0], lines) if show else listed(found, lambda: lines)


def _shown(project: "Project", found: "Validation", lines: list[str]) -> Output:
    values = project.table(found.table).stated_values()

    def row(each: "StatedValue") -> tuple[str, str, str]:
        value = each.to_json()["value"]
        source = ", ".join([f"{each.file}:{each.line}", *(f"${{{name}}}" for name in each.variables)])
        return each.key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), source

    env = [f"The environment is {project.env}."] if project.env else []
    text = with_notes(columns(("KEY", "VALUE", "FROM"), map(row, values)), [*env, *lines])
    return Output(
        lambda: {**found.to_json(), "env": project.env, "values": [v.to_json() for v in values]}, lambda: text
    )


@command
def import_(
    call: Call,
    file: Annotated[Path, Argument(metavar="FILE", help="An ODCS 3 file, in YAML or JSON.")],
    table: Annotated[str | None, Option(metavar="NAME", help="Import only this schema object.")] = None,
    force: Annotated[bool, Option("--force", help="Replace files that differ.")] = False,
) -> Output:
    """Create contracts from an Open Data Contract Standard file, where `suggest` goes by data."""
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
    """Take over an existing table and signal it unchecked; `recheck` signals only what passes."""
    report = call.table(table).adopt()
    return Output(report.to_json, lambda: f"{report}\n\nSee what the contract would have held:  wap backtest {table}")


@command
def shadow(
    call: Call,
    table: TableName,
    again: Annotated[bool, Option("--again", help="Also audit those that failed before.")] = False,
    parameter: Parameters = None,
) -> Output:
    """Audit what another writer puts in the table, but hold and signal nothing, unlike `recheck`."""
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
    """Try a contract on past data, and store nothing; `shadow` records its verdicts."""
    target = call.table(table)
    found = target.backtest(sources or None, contract=contract, last=last, parameters=parameter_values(parameter))
    return Output(found.to_json, found.__str__)

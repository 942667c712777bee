"""The commands that make, import and check a project's contracts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wap.cli.app import Call, Output, Parameters, command, parameter_values
from wap.cli.look import OptionalTable
from wap.errors import UsageError

if TYPE_CHECKING:
    from wap.contract.odcs.draft import Vet
    from wap.contract.project import Layout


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


def _import(
    call: Call,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An ODCS 3 file, in YAML or JSON.")],
    table: Annotated[str | None, typer.Option(metavar="NAME", help="Import only this schema object.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
) -> Output:
    """Make contracts from an Open Data Contract Standard 3 file, and name all that is not carried over."""
    from functools import partial

    from wap.contract.documents import parse_json, parse_yaml, read_text
    from wap.contract.odcs import Destination, convert
    from wap.contract.odcs.fields import report_lines
    from wap.contract.odcs.files import is_free, save
    from wap.contract.project import Layout
    from wap.verdict.words import printable

    layout = Layout.find(call.project or Path(), upwards=call.project is None)
    document = (parse_json if file.suffix == ".json" else parse_yaml)(read_text(file), file)
    try:
        into = Destination(layout.table_names(), _vetting(layout, call.engine), partial(is_free, layout))
        result = convert(document, file, into, table)
        made = save(layout, result.files, force=force)
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}. Mend that, then import again.") from None
    lines = [f"Made {path}" for path in made] or ["Nothing to make: the project has these files already."]
    lines += report_lines(result.not_carried, result.shifts)
    summary = {
        "made": list(map(str, made)),
        "not_carried": [
            {"path": note.path, "reason": note.reason, "value": note.value, "descriptive": bool(note.descriptive)}
            for note in result.not_carried
        ],
        "shifts": [{"path": note.path, "reason": note.reason} for note in result.shifts],
    }
    return Output(lambda: summary, lambda: map(printable, lines))


_import.__name__ = "import"  # a command takes its function's name, and this one is a keyword
command(_import)


def _vetting(layout: "Layout", engine_name: str | None) -> "Vet":
    """Asks `wap validate`'s own step about terms that are not in the project yet."""
    from wap.contract.project import Terms
    from wap.engines import open_engine
    from wap.ledger.database import Database, ledger_url
    from wap.steps import validate as step
    from wap.steps.workspace import Workspace

    engine = open_engine(engine_name or layout.engine)

    def vet(terms: Terms) -> str | None:
        workspace = Workspace(layout, terms.table, engine, lambda: Database(ledger_url(layout)))
        vars(workspace)["terms"] = terms  # in place of those that it would read
        try:
            step.validate(workspace, {}, on_engine=True)
        except UsageError as error:
            return str(error).rpartition("\n")[0].partition(": ")[2].rstrip(".") or str(error)
        return None

    return vet

"""Runs a command: takes the options that all have, prints its output or its failure, and gives the exit status."""

import gc
import inspect
import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from wap.cli.help import ByTopic, PlainArguments
from wap.cli.output import Output
from wap.core.errors import UsageError, as_wap_error
from wap.core.location import local_path

if TYPE_CHECKING:
    from wap.api import Project, Table

_OBJECTS_PER_COLLECTION = 100_000  # at Python's own 700, collecting takes a fifth of the time of later imports

app = typer.Typer(
    cls=ByTopic,
    help="Write-Audit-Publish for Delta Lake and Iceberg: only partitions that pass their audit reach consumers. "
    "To start a project: wap init",
    epilog="Exit status: 0, all is well; 1, something is held, missing or still open; 2, something must be fixed "
    "first, such as the call, the input, a permission or a bug in wap; 3, there is an outage, so repeat the call.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


@dataclass(frozen=True, kw_only=True)
class Call:
    """The options that every command takes."""

    project: Annotated[Path | None, Option(metavar="DIR", envvar="WAP_PROJECT", help="The project's folder.")] = None
    env: Annotated[
        str | None, Option(metavar="NAME", help="One of the environments in conf/wap.yml. By default, WAP_ENV.")
    ] = None
    engine: Annotated[str | None, Option(metavar="embedded|spark", help="Overrides conf/wap.yml.")] = None
    as_json: Annotated[bool, Option("--json", help="Print one JSON value.")] = False
    log_format: Annotated[
        str | None, Option(metavar="text|json", envvar="WAP_LOG_FORMAT", help="Log each step to stderr.")
    ] = None
    debug: Annotated[bool, Option("--debug", help="Show a traceback on failure.")] = False

    def open(self) -> "Project":
        from wap.api import open

        if not gc.isenabled():
            gc.freeze()
            gc.set_threshold(_OBJECTS_PER_COLLECTION)
            gc.enable()
        if self.env == "":  # as from a shell's variable that is not set
            raise UsageError("--env is empty. Name an environment, or leave the option out.")
        return open(self.project, engine=self.engine, env=self.env)

    def table(self, name: str) -> "Table":
        return self.open().table(name)

    def tables(self, name: str | None) -> Iterator["Table"]:
        """Yields the named table, or every table if there is no name."""
        project = self.open()
        return map(project.table, [name] if name else project.table_names())


_COMMON = inspect.signature(Call).parameters


def command(function: Callable[..., Output]) -> Callable[..., None]:
    """Adds a command whose first parameter is a `Call`. The common options may come before or after its name."""

    @wraps(function)
    def run(context: typer.Context, **given: Any) -> None:
        own = {name: given.pop(name) for name in _COMMON}
        common = {name: context.obj[name] if own[name] in (None, False) else own[name] for name in _COMMON}
        status = _exit_status(Call(**common), lambda: function(Call(**_local_paths(common)), **_local_paths(given)))
        raise typer.Exit(status)

    _take_common_options(run, list(inspect.signature(function).parameters.values())[1:])
    return app.command(function.__name__.rstrip("_").replace("_", "-"), cls=PlainArguments)(run)


def _local_paths(given: dict[str, Any]) -> dict[str, Any]:
    """Parses each `Path` again as a location, as a `Path` would take s3://lake for the folder s3:/lake."""
    return {name: local_path(value) if isinstance(value, Path) else value for name, value in given.items()}


def _take_common_options(function: Callable[..., None], own: Iterable[inspect.Parameter]) -> None:
    context = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
    parameters = [context, *own, *_COMMON.values()]
    vars(function)["__signature__"] = inspect.Signature(parameters)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("wap", version("lakehouse-wap"))
        raise typer.Exit


Version = Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")]


def _before_command(context: typer.Context, version: Version = False, **common: Any) -> None:
    context.obj = common


_take_common_options(_before_command, [inspect.signature(_before_command).parameters["version"]])
app.callback()(_before_command)


def _exit_status(call: Call, work: Callable[[], Output]) -> int:
    from wap.cli.progress import report_failure, showing_progress

    try:
        with showing_progress(call.log_format):
            output = work()
            result = output.json() if call.as_json else output.text()
        if call.as_json:
            _print_json(result)
        else:
            _print_text(result, call)
        sys.stdout.flush()
        return output.exit_status
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return output.exit_status
    except Exception as error:
        failure = as_wap_error(error)
        message = "\n".join(filter(None, [str(failure), _reminder(str(failure), call)]))
        report_failure(message, call.log_format, error if call.debug else None)
        if call.as_json:
            _print_json({"error": str(failure)})
        return failure.exit_status


def _print_text(text: Any, call: Call) -> None:
    encoding, reminder = sys.stdout.encoding, None
    for line in [text] if isinstance(text, str) else text:
        print(line.encode(encoding, "backslashreplace").decode(encoding))
        reminder = reminder or _reminder(line, call)
    if reminder:
        print(reminder, file=sys.stderr)


def _reminder(text: str, call: Call) -> str | None:
    """Returns a note if the text suggests a command, which would act on another environment than this call's."""
    if call.env and call.env != os.environ.get("WAP_ENV") and re.search(r": +wap [a-z]", text):
        return f"Add --env {shlex.quote(call.env)} to each of these commands."
    return None


def _print_json(value: Any) -> None:
    if isinstance(value, dict | list):
        print(json.dumps(value, allow_nan=False))
        return
    opening = "["
    for item in value:
        print(opening + json.dumps(item, allow_nan=False))
        opening = ","
    print("[]" if opening == "[" else "]")

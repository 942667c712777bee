"""What all commands share: their common options, their output and their exit status."""

import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wap.cli.topics import ByTopic
from wap.errors import UsageError, WapError

if TYPE_CHECKING:
    from wap.api import Project

app = typer.Typer(
    cls=ByTopic,
    help="Write-Audit-Publish for Delta Lake tables: only partitions that pass their audit reach consumers.",
    epilog="Exit status: 0, nothing was held; 1, a partition was held; 2, the call or the input is wrong, and nothing "
    "changed; 3, a service or wap failed, and the call can be repeated.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)

TableName = Annotated[str, typer.Argument(metavar="TABLE", help="The name of its contract in signal_tables/.")]
BatchId = Annotated[str, typer.Argument(metavar="BATCH", help="The id that write or run printed.")]
Partitions = Annotated[
    list[str] | None,
    typer.Option(
        "--partition", metavar="COLUMN=VALUE", help="Names a partition. Repeat it for more columns or values."
    ),
]
By = Annotated[str, typer.Option(metavar="NAME", help="Who decides.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the record.")]
Parameters = Annotated[
    list[str] | None, typer.Option("--parameter", metavar="NAME=VALUE", help="A value for a suite's $PARAMETER.")
]
_COMMON = {
    "project": (
        Annotated[Path | None, typer.Option(metavar="DIR", envvar="WAP_PROJECT", help="The project's folder.")],
        None,
    ),
    "engine": (Annotated[str | None, typer.Option(metavar="embedded|spark", help="Overrides conf/wap.yml.")], None),
    "as_json": (Annotated[bool, typer.Option("--json", help="Print one JSON value.")], False),
    "log_format": (
        Annotated[
            str | None, typer.Option(metavar="text|json", envvar="WAP_LOG_FORMAT", help="Log each step to stderr.")
        ],
        None,
    ),
    "debug": (Annotated[bool, typer.Option("--debug", help="Show a traceback on failure.")], False),
}
_COMMON_PARAMETERS = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
    for name, (annotation, default) in _COMMON.items()
]


@dataclass(frozen=True)
class Call:
    project: Path | None
    engine: str | None
    as_json: bool
    log_format: str | None
    debug: bool

    def open(self) -> "Project":
        from wap.api import open

        return open(self.project, engine=self.engine)


@dataclass(frozen=True)
class Output:
    """Each form is made only if it is asked for. Iterators are printed as they come: as one array, or as lines."""

    json: Callable[[], Any]
    text: Callable[[], str | Iterable[str]]
    exit_status: int = 0


def command(function: Callable[..., Output]) -> Callable[..., None]:
    """Adds a command whose first parameter is a `Call`. The common options may come before or after its name."""

    @wraps(function)
    def run(context: typer.Context, **given: Any) -> None:
        call = Call(**{name: given.pop(name) or context.obj[name] for name in _COMMON})
        raise typer.Exit(_exit_status(call, lambda: function(call, **given)))

    _take_common_options(run, list(inspect.signature(function).parameters.values())[1:])
    return app.command(function.__name__.rstrip("_").replace("_", "-"))(run)


def _take_common_options(function: Callable[..., None], own: Iterable[inspect.Parameter]) -> None:
    context = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
    parameters = [context, *own, *_COMMON_PARAMETERS]
    vars(function)["__signature__"] = inspect.Signature(parameters)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("wap", version("lakehouse-wap"))
        raise typer.Exit


def _before_command(context: typer.Context, version: bool = False, **common: Any) -> None:
    context.obj = common


_VERSION = Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")]
_take_common_options(
    _before_command, [inspect.Parameter("version", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_VERSION)]
)
app.callback()(_before_command)


def _exit_status(call: Call, work: Callable[[], Output]) -> int:
    from wap.cli.progress import report_failure, showing_progress

    try:
        with showing_progress(call.log_format):
            output = work()
            result = output.json() if call.as_json else output.text()
        (_print_json if call.as_json else _print_text)(result)
        sys.stdout.flush()
        return output.exit_status
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return output.exit_status
    except Exception as error:
        known = isinstance(error, WapError)
        message = str(error) if known else f"wap failed: {type(error).__name__}: {error}. Add --debug to see where."
        report_failure(message, call.log_format, error if call.debug else None)
        if call.as_json:
            _print_json({"error": message})
        return error.exit_status if isinstance(error, WapError) else WapError.exit_status


def _print_text(text: Any) -> None:
    encoding = sys.stdout.encoding
    for line in [text] if isinstance(text, str) else text:
        print(line.encode(encoding, "backslashreplace").decode(encoding))


def _print_json(value: Any) -> None:
    if isinstance(value, dict | list):
        print(json.dumps(value, allow_nan=False))
        return
    opening = "["
    for item in value:
        print(opening + json.dumps(item, allow_nan=False))
        opening = ","
    print("[]" if opening == "[" else "]")


def partition_values(stated: list[str] | None) -> dict[str, list[str | None]]:
    """Nothing after the sign means null, as an empty string cannot name a partition."""
    values: dict[str, list[str | None]] = {}
    for name, value in (_pair(text, "--partition ", "day=2024-03-01") for text in stated or ()):
        values.setdefault(name, []).append(value or None)
    return values


def parameter_values(stated: list[str] | None) -> dict[str, Any]:
    """A value is JSON where it reads as JSON, and otherwise text."""
    from wap.contract.documents import load_json

    values = {}
    for name, value in (_pair(text, "--parameter ", "max_rows=1000") for text in stated or ()):
        try:
            values[name] = load_json(value, f"--parameter {name}")
        except ValueError:
            values[name] = value
    return values


def by_table(stated: list[str], example: str) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for table, value in (_pair(text, "", example) for text in stated):
        values.setdefault(table, []).append(value)
    return values


def _pair(text: str, option: str, example: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([^=]+)=(.*)", text, re.DOTALL)):
        raise UsageError(f"{option}{text} has no name and value. Write it as {option}{example}")
    return found[1].strip(), found[2]

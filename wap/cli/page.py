"""The commands that show a project in a browser, or to Prometheus."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from wap.cli.app import Call, command
from wap.cli.options import TableName
from wap.cli.output import Output
from wap.cli.progress import showing_progress
from wap.core.errors import UsageError
from wap.core.printable import printable


@command
def serve(
    call: Call,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. 0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="NUMBER", min=0, max=65535, help="0 takes any that is free.")] = 8642,
    watch: Annotated[bool, Option(help="Do the work of wap watch once a minute.")] = True,
    read_only: Annotated[bool, Option("--read-only", help="Take no decisions, approvals or feedback.")] = False,
) -> Output:
    """Serve a live web page of every table; `report` saves one as a file.

    It runs until it is stopped, and prints a link with a token that every request needs. Set WAP_TOKEN to keep the same
    token between runs, or list people under `page` in conf/wap.yml so that each signs in as themselves.
    """
    from wap.web import server

    project, stream = call.open(), sys.stderr if call.as_json else sys.stdout

    def run() -> Iterator[str]:
        """Serves the page. It is a generator, so that it runs once the progress line has gone."""
        with showing_progress(call.log_format) if call.log_format else nullcontext():
            tell = partial(print, file=stream, flush=True)
            server.serve(project, call.engine, host, port, watching=watch, read_only=read_only, tell=tell)
        yield from ()

    return Output(run, run)


@command
def report(
    call: Call,
    table: TableName,
    out: Annotated[Path, Option(metavar="FILE.html", help="Where to save it.")],
    batch: Annotated[str | None, Argument(metavar="[BATCH]", help="By default, the table as it stands.")] = None,
) -> Output:
    """Save a table's or a batch's results as one HTML file; `serve` shows them live."""
    from wap.api.calls import storage_errors
    from wap.web.report import report as html_of

    if out.suffix.lower() not in (".html", ".htm") or out.is_dir() or not out.parent.is_dir():
        raise UsageError(f"Cannot save to {out}. Name an .html file in a folder that exists.")
    html = storage_errors(html_of)(call.open(), table, batch)
    storage_errors(out.write_text)(html, "utf-8", "backslashreplace")
    return Output(lambda: {"table": table, "batch": batch, "file": str(out)}, lambda: printable(f"Saved {out}"))


@command
def metrics(call: Call) -> Output:
    """Print every table's figures once, for Prometheus; `status` is for people."""
    from prometheus_client.parser import text_string_to_metric_families

    from wap.reporting.telemetry import exposition

    text = exposition(call.open()).decode()

    def samples() -> list[dict[str, Any]]:
        found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return [{"name": each.name, "labels": each.labels, "value": each.value} for each in found]

    return Output(samples, lambda: text.removesuffix("\n"))

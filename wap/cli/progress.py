"""Writes to stderr: progress for a person, or logs on request."""

import logging
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from wap.core.errors import UsageError
from wap.core.printable import printable

_QUIET_SECONDS = 3  # quicker work needs no progress in a log file
_REPEAT_SECONDS = 10
_log = logging.getLogger("wap")


class _Progress(logging.Handler):
    """Shows the latest step: as a live line in a terminal, and otherwise as a new line now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._step, self._start = "Starting", time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            print(printable(record.getMessage()), file=sys.stderr)
        else:
            self._step = printable(record.getMessage())

    def line(self) -> str:
        return f"{self._step} ({time.monotonic() - self._start:.0f} s)"

    @contextmanager
    def shown(self) -> Iterator[None]:
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live
            from rich.text import Text

            console, dimmed = Console(stderr=True), lambda: Text(self.line(), "dim")
            with Live(console=console, transient=True, redirect_stdout=False, get_renderable=dimmed):
                yield
            return
        done = threading.Event()
        threading.Thread(target=self._print_until, args=(done,), daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _print_until(self, done: threading.Event) -> None:
        pause = _QUIET_SECONDS
        while not done.wait(pause):
            print(self.line(), file=sys.stderr, flush=True)
            pause = _REPEAT_SECONDS


@contextmanager
def showing_progress(log_format: str | None) -> Iterator[None]:
    if log_format not in (None, "text", "json"):
        raise UsageError(f"There is no log format {log_format}. Use text or json.")
    handler = _log_handler(log_format) if log_format else _Progress()
    with _logging_to(handler), handler.shown() if isinstance(handler, _Progress) else nullcontext():
        yield


def report_failure(message: str, log_format: str | None, traced: Exception | None) -> None:
    if log_format == "json":
        with _logging_to(_log_handler(log_format)):
            _log.error(message)
    else:
        print("\n".join(map(printable, f"Error: {message}".split("\n"))), file=sys.stderr)
    if traced:
        traceback.print_exception(traced)


@contextmanager
def _logging_to(handler: logging.Handler) -> Iterator[None]:
    level = _log.level
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)
    try:
        yield
    finally:
        _log.removeHandler(handler)
        _log.setLevel(level)


def _log_handler(log_format: str) -> logging.Handler:
    from structlog import dev, processors, stdlib

    handler = logging.StreamHandler(sys.stderr)
    fields = [stdlib.add_log_level, stdlib.ExtraAdder(), processors.TimeStamper(fmt="iso")]
    renderer = processors.JSONRenderer() if log_format == "json" else dev.ConsoleRenderer(colors=False)
    handler.setFormatter(stdlib.ProcessorFormatter(renderer, foreign_pre_chain=fields))  # type: ignore[arg-type]
    return handler

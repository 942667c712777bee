"""Runs work in a process of its own, where it cannot slow the views and can be stopped at once."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

_NICENESS = 5  # so that views come first where cores are few


@contextmanager
def child(work: Callable[..., None], *arguments: Any) -> Iterator[Connection]:
    """Runs `work(send, *arguments)` in a new process, and yields the pipe that it sends to. Kills it at the end."""
    context = multiprocessing.get_context("spawn")  # a fork would copy the locks of the server's threads
    receiving, sending = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(work, sending, *arguments), daemon=True)
    process.start()
    sending.close()
    try:
        yield receiving
    finally:
        process.kill()
        process.join()
        receiving.close()


def _run(work: Callable[..., None], sending: Connection, *arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the server's to answer
    with suppress(AttributeError, OSError):
        os.nice(_NICENESS)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    work(sending.send, *arguments)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)

"""Matches Python's regular expressions in a process that can be stopped, as `re` cannot be on DuckDB's threads.

That process runs this file by itself, so it imports nothing from wap. The `regex` package's timeout is no substitute:
it counts wall time, and compiling a large count or nested repeats there takes memory without a bound.
"""

import atexit
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from functools import cache
from typing import Any

MAX_MATCH_SECONDS = 2  # of processor time for one text; a sound pattern takes microseconds
_ONE_AT_A_TIME = threading.Lock()


def match(action: str, pattern: str, argument: Any, value: str) -> Any:
    """Does the action search, extract or replace. `argument` is the group or the replacement."""
    if action == "replace":
        return re.sub(pattern, argument, value)
    found = re.search(pattern, value)
    return found is not None if action == "search" else (found and found[argument]) or ""


def match_in_time(action: str, pattern: str, argument: Any, value: str) -> Any:
    """Runs `match` in the other process. Raises TimeoutError past `MAX_MATCH_SECONDS`."""
    with _ONE_AT_A_TIME:
        process = _process(os.getpid())
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps((action, pattern, argument, value)))
            process.stdin.flush()
            return pickle.load(process.stdout)
        except BaseException as error:  # an answer left unread would be taken for the next one's
            _process.cache_clear()
            _stop(process)
            if isinstance(error, EOFError) and process.returncode == -signal.SIGVTALRM:
                raise TimeoutError from None
            raise


@cache
def _process(parent: int) -> "subprocess.Popen[bytes]":
    """Starts the matching process, once for each `parent`, since a fork must not share the pipes."""
    process = subprocess.Popen([sys.executable, "-I", "-S", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(lambda: _stop(process) if os.getpid() == parent else None)
    return process


def _stop(process: "subprocess.Popen[bytes]") -> None:
    if process.returncode is None:
        process.kill()
        process.communicate()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        request = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_VIRTUAL, MAX_MATCH_SECONDS)  # its signal ends the process
        sys.stdout.buffer.write(pickle.dumps(match(*request)))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()

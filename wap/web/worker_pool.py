"""Runs the page's work that reads rows. Each task has a process of its own, and a time limit."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from wap.api import Project
from wap.core.contract.project import Layout
from wap.core.errors import ServiceError, UsageError
from wap.web.children import child
from wap.web.site import safe_message

SECONDS = 60
_AT_ONCE = 2  # each may take a gigabyte, and every core
T = TypeVar("T")


@dataclass(frozen=True)
class Work:
    name: str
    advice: str  # for when it is stopped
    time_factor: int = 1  # a multiple of the pool's time limit


class WorkerPool:
    def __init__(self, layout: Layout, engine: str | None, seconds: float = SECONDS) -> None:
        self._layout, self._engine, self._seconds = layout, engine, seconds
        self._slots = threading.Semaphore(_AT_ONCE)

    def do(self, work: Work, call: Callable[..., T], *arguments: Any) -> T:
        """Runs `call(project, *arguments)` in a new process, and returns its result."""
        if not self._slots.acquire(blocking=False):
            raise ServiceError(
                f"{_AT_ONCE} queries or decisions are running, which is the limit. Send this one again in a moment."
            )
        seconds = self._seconds * work.time_factor
        try:
            with child(_reply, call, self._layout, self._engine, *arguments) as pipe:
                if not pipe.poll(seconds):
                    raise UsageError(f"The {work.name} was stopped at the limit of {seconds:g} seconds. {work.advice}")
                result: T
                result, refusal = pipe.recv()
        except EOFError:
            raise ServiceError(f"The {work.name}'s process died, perhaps for want of memory. {work.advice}") from None
        finally:
            self._slots.release()
        if refusal is not None:
            raise UsageError(refusal)
        return result


def _reply(
    send: Callable[[object], None], call: Callable[..., object], layout: Layout, engine: str | None, *arguments: Any
) -> None:
    try:
        send((call(Project(layout, engine), *arguments), None))
    except Exception as error:
        send((None, safe_message(error)))

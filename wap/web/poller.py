"""Watches each table in the background, and finds those that cannot be reached."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from wap import api
from wap.api.calls import storage_errors
from wap.core.contract.project import Layout
from wap.reporting.board import require_reachable
from wap.web.children import child
from wap.web.site import Site, safe_message

log = logging.getLogger(__name__)
INTERVAL_SECONDS = 60
_PIPE_WAIT_SECONDS = 0.2
Problems = tuple[str, ...]


@contextmanager
def polling(site: Site, engine: str | None, *, watching: bool) -> Iterator[None]:
    """Polls the tables while the block runs, and keeps what it finds in `site`."""
    done = threading.Event()
    thread = threading.Thread(target=_follow, args=(site, engine, watching, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _follow(site: Site, engine: str | None, watching: bool, done: threading.Event) -> None:
    while not done.is_set():
        with child(_poll, site.project.layout, engine, watching) as pipe, suppress(EOFError):
            while not done.is_set():
                if pipe.poll(_PIPE_WAIT_SECONDS):
                    table, problems, risk = pipe.recv()
                    for problem in set(problems) - set(site.problems.get(table, ())):
                        log.warning("%s: %s", table, " ".join(problem.splitlines()))
                    site.problems[table], site.risks[table] = problems, risk
        if not done.is_set():
            log.warning("The watch of the tables has stopped. It starts again in a minute.")
            done.wait(INTERVAL_SECONDS)


def _poll(
    send: Callable[[tuple[str, Problems, str | None]], None], layout: Layout, engine: str | None, watching: bool
) -> None:
    logging.getLogger("wap").addHandler(logging.NullHandler())  # the server logs each problem once
    project = api.Project(layout, engine)
    while True:
        start = time.monotonic()
        for table in project.table_names():
            send((table, problems_of(project, table, watching=watching), risk_of(project, table) if watching else None))
        # With very many tables a poll may take most of its minute, and must still leave the machine some rest.
        time.sleep(max(INTERVAL_SECONDS - (time.monotonic() - start), INTERVAL_SECONDS / 4))


def risk_of(project: api.Project, table: str) -> str | None:
    """Returns why the next deadline is at risk. It reads storage and may record findings, so views do not call it."""
    with suppress(Exception):  # the table's problems report it
        return project.table(table).deadline_at_risk()
    return None


def problems_of(project: api.Project, table: str, *, watching: bool) -> Problems:
    ctx = project.context(table)
    checks: list[Callable[[], object]] = [lambda: ctx.resolved, lambda: require_reachable(ctx)]
    found: list[str] = []
    if watching:
        checks.append(lambda: found.extend(project.watch(table)[0].failures))
    for check in checks:
        try:
            storage_errors(check)()
        except Exception as error:
            found.append(safe_message(error))
    return tuple(dict.fromkeys(found))

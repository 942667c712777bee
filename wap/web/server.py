"""Runs the page."""

import errno
import gc
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import uvicorn

from wap.api import Project
from wap.core.errors import UsageError
from wap.web.access import TOKEN_VARIABLE, Access, access_of
from wap.web.app import application
from wap.web.poller import polling
from wap.web.rendering import environment
from wap.web.site import Site
from wap.web.worker_pool import WorkerPool

_GRACE_SECONDS = 2  # for requests under way, once it is told to stop


def serve(
    project: Project,
    engine: str | None,
    host: str,
    port: int,
    *,
    watching: bool,
    read_only: bool,
    tell: Callable[[str], None],
) -> None:
    """Serves the page until it is interrupted or terminated. `tell` is given the address to show to the user."""
    access, site = access_of(project.layout, read_only=read_only), Site(project)
    with _listening(host, port) as listener:
        app = application(site, WorkerPool(project.layout, engine), access)
        for name in environment().list_templates(["html"]):
            environment().get_template(name)
        gc.freeze()  # or a view now and then pauses while the libraries' objects are looked through
        # No access log, as an address may hold the token.
        quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False}
        config = uvicorn.Config(app, ws="none", lifespan="off", timeout_graceful_shutdown=_GRACE_SECONDS, **quiet)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # uvicorn raises it again once it has stopped
        with suppress(KeyboardInterrupt), polling(site, engine, watching=watching):
            tell(_address_message(host, listener.getsockname()[1], access))
            uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None)
        if number == errno.EADDRINUSE:
            raise UsageError(f"Port {port} of {host} is in use. Stop what has it, or give another --port.") from None
        if number == errno.EACCES:
            raise UsageError(f"This user may not listen on port {port}. Give a --port above 1023.") from None
        raise UsageError(f"{host} is no address of this machine. Give another --host, such as 127.0.0.1.") from None


def _address_message(host: str, port: int, access: Access) -> str:
    name = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    address = f"http://{name}:{port}{access.root}/"
    if access.knows_people:
        ways = ["with their own tokens"] * bool(access.people) + ["through the proxy"] * bool(access.proxy)
        return f"Serving at {address}\nPeople sign in {' or '.join(ways)}."
    if (token := access.shared) and token.is_generated:
        advice = f"The token lasts for this run. To keep one, set {TOKEN_VARIABLE}."
        return f"Serving at {address}?token={token.secret}\n{advice}"
    return f"Serving at {address}\nIt asks for the token in {TOKEN_VARIABLE}."

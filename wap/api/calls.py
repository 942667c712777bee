"""The base of `Table`'s methods, and what wraps them: error handling, and sending events to receivers."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from wap.adapters.engines import Engine, open_engine
from wap.adapters.ledger.connections import reusing_connections
from wap.adapters.sources import is_dataframe
from wap.core.errors import PermanentError, as_wap_error
from wap.core.model.held import Held
from wap.core.model.report import Report
from wap.gate.context import TableContext
from wap.gate.privacy.scrub import try_scrub
from wap.reporting.receivers import receivers_of
from wap.reporting.receivers.delivery import deliver

File = str | os.PathLike[str] | None
Named = Mapping[str, Any] | None
Names = str | Sequence[str]
P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C", bound="Calls")
log = logging.getLogger(__name__)


class Calls:
    """The base of each group of `Table`'s methods."""

    def __init__(self, name: str, open_context: Callable[[str, Engine | None], TableContext]) -> None:
        self.name, self._open_context = name, open_context
        self._batch_engines: dict[str, Engine] = {}

    def _context(self, *, data: Any = None, batch: str = "") -> TableContext:
        """Opens the context of one call. A DataFrame, or a batch written from one, runs on its own Spark session."""
        engine = open_engine("spark", data.sparkSession) if is_dataframe(data) else self._batch_engines.get(batch)
        return self._open_context(self.name, engine)


def notifies_receivers(method: Callable[Concatenate[C, P], R]) -> Callable[Concatenate[C, P], R]:
    """Wraps a method that records events in both `storage_errors` and `notifying_receivers`."""

    @wraps(method)
    def call(table: C, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with notifying_receivers(lambda: [table._context()]):
            return method(table, *args, **kwargs)

    return storage_errors(call)


def storage_errors(method: Callable[P, R]) -> Callable[P, R]:
    """Runs a call on one ledger connection, and turns a storage failure into a `ServiceError` or a `UsageError`."""

    @wraps(method)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            with reusing_connections():
                return method(*args, **kwargs)
        except (OSError, PermanentError) as error:
            raise as_wap_error(error) from error

    return guarded


def unless_held(reports: list[Report]) -> list[Report]:
    """Returns the reports, or raises `Held` if any has a held partition."""
    if any(report.held for report in reports):
        raise Held(*reports)
    return reports


@contextmanager
def notifying_receivers(contexts: Callable[[], Iterable[TableContext]]) -> Iterator[None]:
    """Scrubs old records and sends pending events once the block has finished, even if it raised `Held`."""
    try:
        yield
    except Held:
        _scrub_and_deliver(contexts)
        raise
    _scrub_and_deliver(contexts)


def _scrub_and_deliver(contexts: Callable[[], Iterable[TableContext]]) -> None:
    opened = cache(lambda: list(contexts()))
    try_scrub(opened)
    try:
        done = [deliver(ctx, receiver, after_call=True) for ctx in opened() for receiver in receivers_of(ctx.layout)]
        failures = [each.failure for each in done if each.failure]
    except Exception as error:  # the call's work is done, and what is not sent now stays in the ledger
        failures = [f"Receivers could not be told: {error}."]
    for failure in failures:
        log.warning("%s Nothing is lost: the next call, or wap watch, sends it.", failure)

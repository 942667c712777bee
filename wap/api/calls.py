"""What each of a table's calls starts from."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from wap.adapters.engines import Engine, open_engine
from wap.adapters.sources import is_dataframe
from wap.api.outcomes import announce, storage_errors
from wap.gate.context import TableContext

Named = Mapping[str, Any] | None
Names = str | Sequence[str]
P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C", bound="Calls")


class Calls:
    def __init__(self, name: str, ctx: Callable[[str, Engine | None], TableContext]) -> None:
        self.name, self._context_on = name, ctx
        self._written_on: dict[str, Engine] = {}

    def _context(self, *, data: Any = None, batch: str = "") -> TableContext:
        engine = open_engine("spark", data.sparkSession) if is_dataframe(data) else self._written_on.get(batch)
        return self._context_on(self.name, engine)


def announced(method: Callable[Concatenate[C, P], R]) -> Callable[Concatenate[C, P], R]:
    """For a call that leaves events."""

    @wraps(method)
    def call(table: C, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with announce(lambda: [table._context()]):
            return method(table, *args, **kwargs)

    return storage_errors(call)

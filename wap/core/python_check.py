"""The `wap.check` decorator. It imports nothing heavy, as a file of checks is also imported by its own tests."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])
MARK = "_wap_check"  # the attribute in which a function has its options


class CheckOptions(NamedTuple):
    columns: tuple[str, ...] | None
    on_fail: Literal["hold", "warn"]


@overload
def check(function: F, /) -> F: ...


@overload
def check(*, columns: Sequence[str] | None = None, on_fail: Literal["hold", "warn"] = "hold") -> Callable[[F], F]: ...


def check(
    function: F | None = None, /, *, columns: Sequence[str] | None = None, on_fail: Literal["hold", "warn"] = "hold"
) -> F | Callable[[F], F]:
    """Marks a function as a check of each table whose contract lists its file under `checks`.

    The function gets one partition's rows, or just their `columns`, as a pyarrow Table. It returns whether they pass,
    or a boolean for each row, and may add a message: `return passed, "why"`. An exception holds the partition.
    """
    if on_fail not in ("hold", "warn"):
        raise ValueError(f"on_fail is {on_fail!r}, and must be 'hold' or 'warn'")
    names = (columns,) if isinstance(columns, str) else tuple(columns) if columns else None

    def marked(function: F) -> F:
        setattr(function, MARK, CheckOptions(names, on_fail))
        return function

    return marked if function is None else marked(function)

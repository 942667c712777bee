"""What a command prints, as text and as JSON."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.core.model.report import Report


@dataclass(frozen=True)
class Output:
    """A command's result. Only the form that is asked for is built, and an iterator is printed as it yields."""

    json: Callable[[], Any]
    text: Callable[[], str | Iterable[str]]
    exit_status: int = 0


def columns(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Lays the rows out as aligned text, with a dash for None."""
    cells = [header, *([printable("-" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def reported(report: "Report", nothing: str = "") -> Output:
    """Returns the output of a report, or the text `nothing` if it is empty. It exits 1 if anything is held."""
    return Output(
        report.to_json, lambda: str(report) if report.partitions or report.adds else nothing, int(bool(report.held))
    )


def all_reported(reports: Sequence["Report"], nothing: str = "") -> Output:
    return listed(reports, lambda: "\n\n".join(map(str, reports)) or nothing, int(any(each.held for each in reports)))


def listed(items: Sequence[Any], text: Callable[[], str | Iterable[str]], exit_status: int = 0) -> Output:
    """Returns an output whose JSON is the list of the items."""
    return Output(lambda: [each.to_json() for each in items], text, exit_status)


def tabulated(items: Sequence[Any], header: Sequence[str], rows: Iterable[Sequence[object]], nothing: str) -> Output:
    """Returns the output of a list: a row for each item, or the text `nothing` if there are none."""
    return listed(items, lambda: columns(header, rows) if items else nothing)


def with_notes(table: str, notes: Sequence[str]) -> str:
    return "\n".join([table, "", *notes]) if notes else table

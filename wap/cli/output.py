"""What a command prints, as text and as JSON."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.core.model.report import Report


@dataclass(frozen=True)
class Output:
    """Each form is made only if it is asked for. Iterators are printed as they come: as one array, or as lines."""

    json: Callable[[], Any]
    text: Callable[[], str | Iterable[str]]
    exit_status: int = 0


def columns(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [header, *([printable("-" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def reported(report: "Report", nothing: str = "") -> Output:
    return Output(
        report.to_json, lambda: str(report) if report.partitions or report.adds else nothing, int(bool(report.held))
    )


def all_reported(reports: Sequence["Report"], nothing: str = "") -> Output:
    return Output(
        lambda: [report.to_json() for report in reports],
        lambda: "\n\n".join(map(str, reports)) or nothing,
        int(any(report.held for report in reports)),
    )

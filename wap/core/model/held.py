"""The error that a call raises when it holds a partition."""

from wap.core.errors import WapError
from wap.core.model.report import Report


class Held(WapError):
    """Raised when a partition was held. Those that passed have been published."""

    exit_status = 1

    def __init__(self, report: Report, *others: Report) -> None:
        super().__init__(report, *others)
        self.report, self.reports = report, (report, *others)  # a group has one for each table

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.reports))

from wap.errors import WapError
from wap.verdict.report import Report


class Held(WapError):
    """A partition was held. Those that passed have been published."""

    exit_status = 1

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

"""What can go wrong, sorted by what the caller should do about it."""

import difflib
from collections.abc import Iterable


class WapError(Exception):
    """Its message names the cause and the next step."""

    exit_status = 3


class UsageError(WapError):
    """The call, the configuration or the input is wrong, and nothing changed."""

    exit_status = 2


class Unsupported(UsageError):
    """This engine or committer would not give the right result, so it refuses."""


class UnsetVariable(UsageError):
    """A file uses a variable that has no value here."""


class NoRows(UsageError):
    """The source is empty, and declares no partition."""


class NoPartition(UsageError):
    """A row has a value that cannot name a partition."""


class NotSignalled(UsageError):
    """The partition asked for is not safe to read."""


class TimedOut(NotSignalled):
    """The partition was still not safe to read when the wait ended."""

    exit_status = 1


class ServiceError(WapError):
    """A service or wap itself failed. The same call can be repeated."""


class CheckError(WapError):
    """One check cannot run. It gets the status `error`, and the others still report."""

    exit_status = 2


class QueryError(CheckError):
    """An engine rejected a query, for its text or (`on_values`) for a value that it met."""

    def __init__(self, message: str, *, on_values: bool = False) -> None:
        super().__init__(message)
        self.on_values = on_values


def did_you_mean(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""

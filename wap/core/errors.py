"""The errors that wap raises, sorted by what the caller should do about them."""

import difflib
import errno
import re
from collections.abc import Iterable

# A full disk, a lost mount and a file that has just gone are left out, as those are temporary.
_PERMANENT_ERRNOS = {
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "Give this user the right to read and write there."),
    **dict.fromkeys((errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ELOOP), "Check what is in the path's way."),
    **dict.fromkeys((errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ), "Use a name that the file system takes."),
    **dict.fromkeys((errno.EFBIG, errno.ENOTSUP), "Use a file system that allows it."),
}
# Arrow's errors have no errno, so they are known by their text.
_PERMANENT_WORDS = {
    "AWS Error (ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH)": "Check the keys, and what they allow.",
    "deserialize thrift|Corrupt .* data|Parquet magic bytes": "A file is damaged. Restore it, or send its rows again.",
}


class WapError(Exception):
    """The base of wap's errors. A message names the cause and the next step."""

    exit_status = 3


class UsageError(WapError):
    """The call, the configuration or the input is wrong, so repeating the call cannot help."""

    exit_status = 2


class Unsupported(UsageError):
    """This engine or committer would not give the right result, so it refuses."""


class UnsetVariable(UsageError):
    """A file uses a variable that has no value here."""


class NoRows(UsageError):
    """The source is empty, and declares no partition."""


class NoPartition(UsageError):
    """A row has a value that cannot name a partition."""


class Rejected(UsageError):
    """The table's own rules refuse these rows, so trying again cannot help."""


class NotSignalled(UsageError):
    """The partition asked for is not safe to read."""


class TimedOut(NotSignalled):
    """The partition was still not safe to read when the wait ended."""

    exit_status = 1


class ServiceError(WapError):
    """A service is down or busy. The same call can be repeated."""


class Gone(ServiceError):
    """A file or a version of a table that an engine was to read is not there."""


class ErasureUnderWay(ServiceError):
    """An erasure is unfinished, or ran while the call worked."""


class PermanentError(ServiceError):
    """A service failed in a way that repeating cannot mend, such as a missing permission.

    The gate handles it like any other failure of a service. The caller gets a `UsageError`, from `as_wap_error`.
    """

    exit_status = 2


class CheckError(WapError):
    """One check cannot run. It gets the status `error`, and the others still report."""

    exit_status = 2


class QueryError(CheckError):
    """An engine rejected a query: for its text or, with `on_values`, for a value that it met."""

    def __init__(self, message: str, *, on_values: bool = False) -> None:
        super().__init__(message)
        self.on_values = on_values


def as_wap_error(error: Exception) -> WapError:
    """Sorts any exception into an outage, which exits 3, or a fault that repeating cannot mend, which exits 2."""
    if isinstance(error, PermanentError):
        return UsageError(str(error))
    if isinstance(error, WapError):
        return error
    by_words = (advice for words, advice in _PERMANENT_WORDS.items() if re.search(words, str(error)))
    number = error.errno if isinstance(error, OSError) else None
    if advice := _PERMANENT_ERRNOS.get(number) if number else next(by_words, None):
        return UsageError(f"Storage failed: {str(error).rstrip('.')}. {advice}")
    if isinstance(error, OSError):
        return ServiceError(f"Storage failed: {error}. Check that it is up and has space, and repeat the call.")
    if isinstance(error, MemoryError):
        return ServiceError("The machine ran out of memory. Free some, and repeat the call.")
    # A decoder's words quote the bytes, which may be sensitive.
    reason = "some text is not valid Unicode" if isinstance(error, UnicodeError) else error
    return UsageError(f"wap failed: {type(error).__name__}: {reason}. Add --debug to see where.")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""

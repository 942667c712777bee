"""Tells which account is making a call. The ledger records it beside the name that a decision states."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from wap.core.errors import UsageError

_NO_LOGIN = 2**32 - 1  # Linux's login id for a service
_signed_in: ContextVar[str | None] = ContextVar("account", default=None)


@contextmanager
def acting_as(account: str) -> Iterator[None]:
    """Records the decisions inside the block under `account`. It is for a program that has signed its user in."""
    if not (account.strip() and account.isprintable()):
        raise UsageError("An account needs a name of printable characters. Give the one that signed in.")
    earlier = _signed_in.set(account.strip())
    try:
        yield
    finally:
        _signed_in.reset(earlier)


def current_account() -> str:
    """Returns the account that `acting_as` names, or else the operating system's."""
    return _signed_in.get() or _system_account()


def _system_account() -> str:
    if not hasattr(os, "getuid"):
        return getpass.getuser()
    import pwd

    number = os.getuid()  # and not $USER, which anyone can set
    with suppress(OSError, ValueError):
        if (login := int(Path("/proc/self/loginuid").read_text())) != _NO_LOGIN:
            number = login  # the person behind a sudo
    try:
        return pwd.getpwuid(number).pw_name
    except KeyError:
        return f"uid {number}"

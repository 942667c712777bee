"""Tells whom a form's decision is credited to."""

from collections.abc import Mapping
from typing import NamedTuple

from wap.core.account import current_account
from wap.core.errors import UsageError
from wap.web.access import LONGEST_NAME, Visitor, is_name


class Forbidden(UsageError):
    """The visitor may not decide."""


class Signature(NamedTuple):
    name: str
    account: str


def require_decider(visitor: Visitor) -> None:
    if visitor.refusal:
        raise Forbidden(f"{visitor.refusal} Nothing was recorded.")


def signature_of(visitor: Visitor, form: Mapping[str, str]) -> Signature:
    """Returns the person who is signed in. The shared token acts as the server's own account, under a typed name."""
    require_decider(visitor)
    if visitor.name is not None:
        return Signature(visitor.name, visitor.name)
    if not is_name(typed := form.get("by", "").strip()):
        raise UsageError(f"Nothing was recorded. Give your name, in up to {LONGEST_NAME} printable characters.")
    return Signature(typed, current_account())

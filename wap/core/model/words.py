"""Formats numbers and values for use in sentences."""

import math
import shlex
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal

from wap.core.model.partition import PartitionKey, spell

_VALUE_CHARACTERS, _LISTED = 60, 6

_FEW = 5


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(value: float, width: float = 0) -> str:
    """Formats a number to four digits, or to as many as tell it from a value that is `width` away."""
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0:.4g}"
    for_width = min(1 - math.floor(math.log10(width)), 9) if width > 0 else 0
    places = max(3 - math.floor(math.log10(abs(value))), for_width, 0)
    return f"{value:,.{places}f}".rstrip("0").rstrip(".") if places else f"{value:,.0f}"


def duration(span: timedelta) -> str:
    seconds = span.total_seconds()
    units = {"day": 86_400, "hour": 3600, "minute": 60}
    name, size = next(((name, size) for name, size in units.items() if seconds >= 2 * size), ("second", 1))
    return counted(round(seconds / size), name)


def clock(at: datetime) -> str:
    """Formats a UTC time to the minute."""
    return f"{at:%Y-%m-%d %H:%M}Z"


def shown(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, float):
        return f"{value:.12g}".replace("nan", "NaN")
    text = repr(value) if isinstance(value, str) else str(spell(value) if isinstance(value, date | Decimal) else value)
    return text if len(text) <= _VALUE_CHARACTERS else text[: _VALUE_CHARACTERS - 3] + "..."


def listed(values: Iterable[object]) -> str:
    items = list(values)
    return "[" + ", ".join([*map(shown, items[:_LISTED]), *(["..."] if items[_LISTED:] else [])]) + "]"


def with_account(name: str, account: str | None) -> str:
    """Returns a stated name, followed by the account that stated it unless the two are the same."""
    return f"{name} (account {account})" if account and account.casefold() != name.casefold() else name


def as_options(key: PartitionKey) -> str:
    """Returns the `--partition` options that name the key, to append to a command."""
    return "".join(" --partition " + shlex.quote(f"{name}={text or ''}") for name, text in key.parts)


def first_few(items: Sequence[object], separator: str = ", ") -> str:
    """Lists enough of the items to see a pattern, and counts the rest."""
    return separator.join(map(str, items[:_FEW])) + (f" and {len(items) - _FEW:,} more" if items[_FEW:] else "")

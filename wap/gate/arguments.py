"""Parses and checks the arguments that many calls share."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta

from wap.core.contract.durations import LONGEST, parse_duration
from wap.core.errors import UsageError
from wap.core.model.partition import Selection
from wap.gate.context import TableContext


def select(ctx: TableContext, partition: Mapping[str, object] | None) -> Selection:
    """Returns the partitions that a caller named, with their values in the table's types."""
    selection, schema = Selection.of(partition, ctx.contract.partition_by), ctx.known_schema()
    return selection.typed(schema) if schema else selection


def require_named(by: str, reason: str, decision: str) -> None:
    """Refuses a decision that lacks a person's name or a reason."""
    if not by.strip() or not reason.strip():
        raise UsageError(f"{decision} needs a person's name and a reason. Give --by NAME and --reason TEXT.")


def require_count(option: str, number: int | None, most: int = 2**31 - 1) -> None:
    if number is not None and not 0 < number <= most:
        raise UsageError(f"{option} cannot be {number}. Give a number from 1 to {most:,}.")


def parse_time(stated: date | str, clock: time, otherwise: str = "") -> datetime:
    """Parses a date or a time into UTC, with no zone. A date gets the time `clock`."""
    try:
        at = stated if isinstance(stated, date) else _parsed(str(stated).strip())
        if not isinstance(at, datetime):
            return datetime.combine(at, clock)
        return at.astimezone(UTC).replace(tzinfo=None) if at.tzinfo else at
    except (ValueError, OverflowError):
        raise UsageError(f"{stated!r} is no time. Write it as 2024-03-01 or 2024-03-01T10:00Z{otherwise}.") from None


def _parsed(text: str) -> date:
    text = re.sub(r"^(\d{8})(\d\d)$", r"\1T\2", text)  # as a date, Python would drop the hour
    return (date if len(text) <= len("2024-03-01") else datetime).fromisoformat(text)


def parse_length(name: str, stated: str | timedelta) -> timedelta:
    """Parses a duration, which an error calls `name`."""
    if isinstance(stated, timedelta) and stated >= timedelta():
        return min(stated, LONGEST)
    try:
        return parse_duration(stated)
    except ValueError as error:
        raise UsageError(f"The {name} {stated} is no length of time: {error}.") from None

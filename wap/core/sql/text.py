"""Writes names and values as Spark SQL. Nothing from a user enters a query except through here or `user_sql`."""

import math
from collections.abc import Iterable
from datetime import UTC, date, datetime
from decimal import Decimal

from wap.core.errors import CheckError
from wap.core.sql.types import MAX_PRECISION

_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\0": "\\u0000"})


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def quote_all(names: Iterable[str]) -> list[str]:
    return [quote(name) for name in names]


def literal(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case int():
            return str(value)
        case float() | Decimal() if not math.isfinite(value):
            return f"CAST('{value}' AS DOUBLE)"
        case float() | Decimal():
            digits = format(Decimal(str(value)), "f")
            is_plain = sum(map(str.isdigit, digits.lstrip("-0"))) <= MAX_PRECISION
            return digits.removesuffix(".0") if is_plain else f"{value:.17E}"
        case str():
            return unsubstituted(f"'{value.translate(_ESCAPES)}'")
        case datetime() if value.tzinfo is None:
            return f"TIMESTAMP_NTZ '{value.isoformat(' ')}'"
        case datetime():
            return f"TIMESTAMP '{value.astimezone(UTC).isoformat(' ')}'"
        case date():
            return f"DATE '{value.isoformat()}'"
    raise CheckError(f"a {type(value).__name__} cannot be compared with a column's values")


def unsubstituted(quoted: str) -> str:
    """Escapes ${name} in a string literal, as a caller's Spark session would replace it even within quotes."""
    return quoted.replace("${", "$\\u007b")


def all_of(conditions: Iterable[str | None]) -> str:
    return _joined([condition for condition in conditions if condition not in (None, "TRUE")], "AND") or "TRUE"


def any_of(conditions: Iterable[str | None]) -> str:
    return _joined(list(conditions), "OR") or "FALSE"


def _joined(conditions: list[str | None], operator: str) -> str | None:
    # A balanced tree: parsers recurse on a chain, and a table can have thousands of partitions.
    if len(conditions) <= 1:
        return conditions[0] if conditions else None
    half = len(conditions) // 2
    return f"({_joined(conditions[:half], operator)}) {operator} ({_joined(conditions[half:], operator)})"


def is_in(subject: str, values: Iterable[object]) -> str:
    listed = ", ".join(literal(value) for value in values)
    return f"{subject} IN ({listed})" if listed else "FALSE"


def matches(subject: str, regex: str) -> str:
    return f"{subject} RLIKE {literal(regex)}"

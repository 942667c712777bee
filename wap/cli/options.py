"""The arguments and options that several commands take, and how their values are read."""

import re
from typing import Annotated, Any

from typer import Argument, Option

from wap.core.errors import UsageError

TableName = Annotated[str, Argument(metavar="TABLE", help="The name of its contract in signal_tables/.")]
OptionalTable = Annotated[str | None, Argument(metavar="[TABLE]", help="By default, every table.")]
Tables = Annotated[list[str] | None, Argument(metavar="[TABLE...]", help="By default, every table.")]
BatchId = Annotated[str, Argument(metavar="BATCH", help="The id that write or run printed.")]
Partitions = Annotated[
    list[str] | None,
    Option("--partition", metavar="COLUMN=VALUE", help="Names a partition. Repeat it for more columns or values."),
]
By = Annotated[str, Option(metavar="NAME", help="Who decides.", show_default=False)]
Reason = Annotated[str, Option(metavar="TEXT", help="Why, for the record.", show_default=False)]
Parameters = Annotated[
    list[str] | None, Option("--parameter", metavar="NAME=VALUE", help="A value for a suite's $PARAMETER.")
]


def partition_values(stated: list[str] | None) -> dict[str, list[str | None]]:
    """Parses each --partition. An empty value means null, as an empty string cannot name a partition."""
    values: dict[str, list[str | None]] = {}
    for name, value in (_pair(text, "--partition ", "day=2024-03-01") for text in stated or ()):
        values.setdefault(name, []).append(value or None)
    return values


def parameter_values(stated: list[str] | None) -> dict[str, Any]:
    """Parses each --parameter. A value is read as JSON if it is valid JSON, and otherwise as text."""
    from wap.core.contract.documents import load_json

    values = {}
    for name, value in (_pair(text, "--parameter ", "max_rows=1000") for text in stated or ()):
        try:
            values[name] = load_json(value, f"--parameter {name}")
        except ValueError:
            values[name] = value
    return values


def by_table(stated: list[str], example: str) -> dict[str, list[str]]:
    """Parses TABLE=VALUE arguments into each table's list of values."""
    values: dict[str, list[str]] = {}
    for table, value in (_pair(text, "", example) for text in stated):
        values.setdefault(table, []).append(value)
    return values


def _pair(text: str, option: str, example: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([^=]+)=(.*)", text, re.DOTALL)):
        raise UsageError(f"{option}{text} has no name and value. Write it as {option}{example}")
    return found[1].strip(), found[2]

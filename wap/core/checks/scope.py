"""The scope in which a check is built: the batch's columns, the clock and the project's other tables."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.contract.model import Contract
from wap.core.contract.paths import WHOLE, Path, has_path, paths_in
from wap.core.errors import CheckError, did_you_mean
from wap.core.model.partition import PartitionKey
from wap.core.model.report import HIDDEN
from wap.core.privacy.secrets import Secrets
from wap.core.sql.text import quote, quote_all
from wap.core.sql.types import a_type, find_field, is_number
from wap.core.sql.user_sql import columns_read, embed, parse_condition

UNKNOWN = pa.null()  # the type of a column that is named before there is any data


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    type: pa.DataType
    hidden: bool  # it is sensitive, or has a sensitive part
    secrets: Secrets = field(default_factory=Secrets, compare=False, repr=False)

    def masked(self, value: Any) -> Any:
        """Returns one of its values, or a figure in its units, as a report may show it."""
        return HIDDEN if self.hidden else self.secrets.masked(pa.field(self.name, self.type), value, ())

    def require(self, accepts: Callable[[pa.DataType], bool], kind: str) -> "Column":
        if self.type != UNKNOWN and not accepts(self.type):
            raise CheckError(f"{self.name} is {a_type(self.type)}, and this check needs {kind}")
        return self

    @property
    def as_double(self) -> str:
        return f"CAST({self.require(is_number, 'a number').sql} AS DOUBLE)"


@dataclass(frozen=True)
class Scope:
    schema: pa.Schema
    partition_by: tuple[str, ...]
    now: datetime
    published: Callable[[str], pa.Schema | None]  # another table's columns; None before there is any data
    hidden: frozenset[str] = frozenset()  # columns that are sensitive, or have a sensitive part
    parameters: Mapping[str, Any] = field(default_factory=dict)
    without_data: bool = False  # any column may exist
    judged: str = "TRUE"  # the rows that rules apply to, which a change feed's deletes are not among
    secrets: Secrets = field(default_factory=Secrets, compare=False, repr=False)
    beside: Callable[[str], "Scope"] | None = field(default=None, compare=False, repr=False)
    table: str = "the batch"  # for messages
    signalled: Collection[PartitionKey] = field(default=(), compare=False, repr=False)  # of another table

    def of_table(self, name: str) -> "Scope":
        """Returns the scope of another table's signalled rows."""
        if self.beside is None:
            raise CheckError(f"{name} cannot be read here")
        return self.beside(name)

    def hidden_parts(self, column: pa.Field) -> list[Path]:
        return (paths_in(column, self.secrets.sensitive) or [WHOLE]) if column.name in self.hidden else []

    def masked(self, name: str, value: Any) -> Any:
        """Returns a row's value in a column as a report may show it."""
        if name in self.partition_by:
            return value
        column = find_field(self.schema, name) or pa.field(name, UNKNOWN)
        return self.secrets.masked(column, value, self.hidden_parts(column))

    def masked_origin(self, origin: str) -> str:
        """Masks the value that a rejected row's origin quotes, if that value could not name a partition."""
        name, was, value = origin.partition(" was ")
        return f"{name}{was}{HIDDEN}" if name in self.partition_by and self.secrets.is_stray(name, value) else origin

    def column(self, name: str) -> Column:
        """Finds a column by its name, or a field inside a struct by its dotted path."""
        found = find_field(self.schema, name)
        path = [found] if found else self._nested([part.strip("`") for part in name.split(".")])
        if path:
            names = [step.name for step in path]
            inner = tuple(names[1:])
            hidden = any(part[: len(inner)] == inner[: len(part)] for part in self.hidden_parts(path[0]))
            secrets = Secrets() if names[0] in self.partition_by else self.secrets
            return Column(".".join(names), ".".join(quote_all(names)), path[-1].type, hidden, secrets)
        if self.without_data:
            return Column(name, quote(name), UNKNOWN, hidden=False)
        raise CheckError(f"{self.table} has no column {name}.{did_you_mean(name, self.schema.names)}")

    def _nested(self, names: list[str]) -> list[pa.Field]:
        path: list[pa.Field] = []
        fields = self.schema
        for name in names:
            if fields is None or (found := find_field(fields, name)) is None:
                return []
            path.append(found)
            fields = found.type if kinds.is_struct(found.type) else None
        return path

    def condition(self, sql: str) -> tuple[str, list[Column]]:
        """Returns a user's condition, vetted and ready for a query, and the columns that it reads."""
        try:
            names = columns_read(parse_condition(sql))
        except ValueError as error:
            raise CheckError(f"{sql!r:.200}: {error}") from None
        return embed(sql, self.now), [self.column(name) for name in dict.fromkeys(names)]

    def with_keys(self, *others: str) -> str:
        """Joins the partition columns and `others` into a list for a SELECT or a GROUP BY."""
        return ", ".join([*quote_all(self.partition_by), *others])

    def over(self, *others: str, order: str | None = None) -> str:
        """Returns a window over the partition, or over its rows that agree on `others`."""
        groups = self.with_keys(*others)
        return f"OVER ({f'PARTITION BY {groups}' if groups else ''}{f' ORDER BY {order}' if order else ''})"


def hidden_columns(contract: Contract, schema: pa.Schema) -> frozenset[str]:
    """Returns the columns that are sensitive or have a sensitive part.

    A missing one may have been renamed, so the columns that the contract does not list are hidden too.
    """
    kept = (path for path in contract.sensitive if not (contract.changes and contract.changes.leaves_out(path)))
    lost = not all(has_path(schema, path) for path in kept)
    listed = {name.lower() for name in (*contract.columns, *contract.partition_by)}
    return frozenset(n for n in schema.names if contract.is_sensitive(n) or (lost and n.lower() not in listed))

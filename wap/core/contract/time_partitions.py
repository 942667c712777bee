"""Partitions by the year, month, day or hour of a column, which a contract states as `days(ts)` and so on."""

import re
from collections.abc import Iterable
from typing import Self

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.errors import UsageError
from wap.core.sql.text import quote
from wap.core.sql.types import TIMESTAMP, a_type, is_time

_STATED = re.compile(r"\s*(year|month|day|hour)s?\(\s*`?([^()`]+?)`?\s*\)\s*", re.IGNORECASE)
_MICROS = {"hour": 3_600_000_000, "day": 86_400_000_000}


class TimePartition(str):
    """The name of the column that wap derives, such as `ts_day`. Its value is the start of the period, in UTC."""

    source: str
    unit: str

    def __new__(cls, source: str, unit: str) -> Self:
        name = super().__new__(cls, f"{source}_{unit}")
        name.source, name.unit = source, unit
        return name

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.source, self.unit

    @property
    def stated(self) -> str:
        return f"{self.unit}s({self.source})"

    def type(self, source: pa.DataType) -> pa.DataType:
        """Returns the derived column's type, and refuses a source that has no such period."""
        if not (kinds.is_timestamp(source) if self.unit == "hour" else is_time(source)):
            raise UsageError(
                f"partition_by has {self.stated}, but {self.source} is {a_type(source)}. "
                f"State its type under columns, as in {self.source}: timestamp."
            )
        return source if self.unit == "hour" else pa.date32()

    def sql(self, source: pa.DataType, value: str | None = None) -> str:
        """Returns the SQL of its value, which is the same in any session's time zone."""
        value = value or quote(self.source)
        if source == TIMESTAMP:
            micros = _MICROS.get(self.unit, _MICROS["day"])
            start = f"unix_micros({value}) - pmod(unix_micros({value}), {micros})"
            if self.unit == "hour":
                return f"timestamp_micros({start})"
            day = f"date_add(DATE '1970-01-01', CAST(({start}) DIV {micros} AS INT))"
        elif self.unit == "hour":
            return f"CAST(concat(left(CAST({value} AS STRING), 13), ':00:00') AS TIMESTAMP_NTZ)"
        else:
            day = f"CAST({value} AS DATE)"
        return day if self.unit == "day" else f"trunc({day}, '{self.unit.upper()}')"


def partition_names(stated: Iterable[str]) -> tuple[str, ...]:
    """Reads a list such as `partition_by`, and names the column of each time partition in it."""
    found = ((name, _STATED.fullmatch(name)) for name in stated)
    return tuple(TimePartition(call[2], call[1].lower()) if call else name for name, call in found)


def time_partitions(names: Iterable[str]) -> list[TimePartition]:
    return [name for name in names if isinstance(name, TimePartition)]


def source_columns(names: Iterable[str]) -> list[str]:
    """Returns the column that a source must have for each partition column."""
    return [name.source if isinstance(name, TimePartition) else name for name in names]


def as_stated(names: Iterable[str]) -> list[str]:
    return [name.stated if isinstance(name, TimePartition) else name for name in names]

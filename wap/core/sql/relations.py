"""Describes the rows that an engine can be asked to read."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from wap.core.location import Location

RESERVED_PREFIX = "_wap_"
BATCH = "_wap_batch"
FILE_NAME, ROW_NUMBER = "_wap_file", "_wap_row"
WRITTEN_ORDER = f"{FILE_NAME}, {ROW_NUMBER}"


@dataclass(frozen=True)
class Files:
    """Parquet files that wap staged. A query can also select `FILE_NAME` and `ROW_NUMBER` from them."""

    paths: tuple[Location, ...]
    schema: pa.Schema
    numbered: bool = True  # False where they stand in for a table that a query may select * from
    by_path: bool = False  # `FILE_NAME` is the whole path on Spark too


@dataclass(frozen=True)
class TableVersion:
    """One version of a published table or, with `only`, its partitions that have these values."""

    location: Location | str  # or its name in a catalog
    version: int
    schema: pa.Schema
    only: tuple[Mapping[str, object], ...] | None = None
    numbered: bool = False  # a query can also select `FILE_NAME` and `ROW_NUMBER`
    snapshot: Any = field(default=None, compare=False, repr=False)  # of the table's format, which reads the rows


@dataclass(frozen=True)
class Stacked:
    """The rows of several parts in turn, cast by name to `schema`. A column or a field that a part lacks is null."""

    parts: tuple[Files | TableVersion, ...]
    schema: pa.Schema
    numbered = True


@dataclass(frozen=True)
class Frame:
    """A caller's Spark DataFrame, which may give other rows each time it is read."""

    frame: Any
    schema: pa.Schema
    legacy_calendar: bool = False  # its session writes old dates in a way that only Spark reads back


Table = Files | TableVersion | Stacked


@dataclass(frozen=True)
class Query:
    sql: str
    tables: Mapping[str, Table]


@dataclass(frozen=True)
class Projection:
    """SQL expressions over a DataFrame, which only the caller's own session can read."""

    frame: Frame
    expressions: tuple[str, ...]


def places_of(tables: Iterable[Table], *, published: bool = True) -> Iterator[Location | str]:
    """Yields each file that the tables have, and the location or the name of each `published` one."""
    for table in tables:
        if isinstance(table, Stacked):
            yield from places_of(table.parts, published=published)
        else:
            yield from table.paths if isinstance(table, Files) else [table.location] * published

"""Engines, which run Spark SQL over staged and published rows. The two give the same answers, or one refuses."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa

from wap.core.errors import UsageError
from wap.core.location import Location
from wap.core.sql.relations import Projection, Query, Table

if TYPE_CHECKING:
    from wap.adapters.spark.session import Sessions


class Engine(Protocol):
    name: str
    rows_per_scan: int | None  # more than this are measured in several scans, a group of partitions each
    reads_dictionaries: bool  # it finds a column's distinct values in a file's dictionary, without comparing each row

    def validate(self, query: Query) -> None:
        """Raises Unsupported for SQL that it would refuse, without reading anything."""

    def fetch(self, query: Query) -> pa.Table:
        """Runs a query whose result is small. Raises QueryError where the query is at fault."""

    def colliding(self, query: Query, keys: int, values: int, most_rows: int) -> pa.Table | None:
        """Returns the partitions in which two rows hash alike, or None if any may have such rows.

        The query gives `keys` partition columns and then `values` others. No partition has over `most_rows`.
        """

    def save(self, rows: Query | Projection, schema: pa.Schema, folder: Location, partition_by: Sequence[str]) -> None:
        """Writes the result's columns, by position, as Parquet files that each hold one partition, in row order."""

    def load(self, table: Table) -> Any:
        """Returns the rows in the engine's own form: an Arrow table or a DataFrame."""

    def is_local(self) -> bool:
        """Tells whether the engine works on this machine alone, and so can use its temporary folder."""

    @property
    def spark(self) -> "Sessions | None":
        """The Spark sessions through which a table format may commit. The embedded engine has none."""


def open_engine(name: str, session: Any = None, places: Callable[[], Sequence[Location]] = tuple) -> Engine:
    """Returns the named engine, not yet started. `session` is the caller's, and `places` lists where tables are."""
    if name == "embedded":
        from wap.adapters.engines.embedded.engine import EmbeddedEngine

        return EmbeddedEngine()
    if name != "spark":
        raise UsageError(f"There is no engine named {name}. Use embedded or spark.")
    try:
        from wap.adapters.engines.spark import SparkEngine
    except ImportError as error:
        raise UsageError(
            f"The Spark engine needs {error.name}. Install wap with its spark extra, or use --engine embedded."
        ) from None
    return SparkEngine(session, places)

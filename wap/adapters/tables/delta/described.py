"""What a version of a Delta table says of itself, whether that is read from its log or through Spark."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import pyarrow as pa
from deltalake import Schema

from wap.adapters.tables.delta import demands
from wap.adapters.tables.delta.log import PLACEHOLDER
from wap.adapters.tables.delta.properties import FILE_RETENTION, LOG_RETENTION, Properties
from wap.adapters.tables.format import Snapshot
from wap.core.sql.nesting import FieldPath
from wap.core.sql.types import delta_schema

_SAFE_SHARE = 0.5  # of a retention; the rest is left for readers, and for the time until wap next looks


def arrow_schema(schema: Schema) -> pa.Schema:
    return delta_schema(pa.schema(schema.to_arrow()))


def without_placeholder(schema: pa.Schema) -> pa.Schema:
    return pa.schema([]) if schema.names == [PLACEHOLDER] else schema


class Described(Snapshot):
    """The part of a snapshot that follows from its schema and its properties."""

    properties: Properties

    @property
    def logged_schema(self) -> Mapping[str, Any]:
        """Its schema in Delta's JSON."""
        raise NotImplementedError

    @property
    def writer_features(self) -> Collection[str]:
        raise NotImplementedError

    @cached_property
    def logged_fields(self) -> list[tuple[FieldPath, Mapping[str, Any]]]:
        """Every field at any depth as the log has it, with its nullability and its metadata."""
        return list(demands.logged_fields(self.logged_schema))

    @property
    def has_column_mapping(self) -> bool:
        return (self.properties.text("delta.columnMapping.mode") or "none").lower() != "none"

    @property
    def is_append_only(self) -> bool:
        return self.properties.is_on("delta.appendOnly")

    @property
    def constraints(self) -> list[str]:
        return demands.constraints(self)

    @property
    def computed_columns(self) -> list[str]:
        return self.columns_marked(demands.GENERATED, demands.IDENTITY)

    def columns_marked(self, *keys: str) -> list[str]:
        """Lists the columns that have any of these keys in their metadata."""
        return [path[0] for path, field in self.logged_fields if not path[1:] and field["metadata"].keys() & keys]

    def nears_retention(self, committed: datetime) -> bool:
        """Tells whether a version of that time can soon no longer be opened.

        Spark refuses one that is older than the retention of deleted files, even if it has all of its files.
        """
        age, kept = datetime.now(UTC) - committed, map(self.properties.retention, (FILE_RETENTION, LOG_RETENTION))
        return any(each is not None and age > _SAFE_SHARE * each for each in kept)

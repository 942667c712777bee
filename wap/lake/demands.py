"""What a Delta table asks of its writers."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from wap.lake.snapshot import Snapshot
from wap.sql.text import quote
from wap.sql.types import find_field

# Linking validates nothing, so a table may ask nothing of its writers beyond these.
_LINKABLE_FEATURES = {
    "appendOnly",
    "invariants",
    "timestampNtz",
    "checkConstraints",
    "changeDataFeed",
    "generatedColumns",
}
_DEMANDING_SETTINGS = {"delta.appendOnly": "append-only", "delta.enableChangeDataFeed": "a change feed"}
_CONSTRAINT, _GENERATED, _SIZED = "delta.constraints.", "delta.generationExpression", "__CHAR_VARCHAR_TYPE_STRING"


def past_linking(table: Snapshot | None, partition_by: Sequence[str]) -> list[str]:
    """In words, what keeps staged files from being linked into the table."""
    if table is None:
        return []
    settings, protocol = table.delta.metadata().configuration, table.delta.protocol()
    demands = {*table.features_past_plain_parquet(), *(set(protocol.writer_features or ()) - _LINKABLE_FEATURES)}
    demands |= {words for name, words in _DEMANDING_SETTINGS.items() if settings.get(name, "").lower() == "true"}
    if any(name.startswith(_CONSTRAINT) for name in settings):
        demands.add("constraints")
    for field in table.delta.schema().fields:
        if not field.nullable:
            demands.add(f"NOT NULL on {field.name}")
        if any(name.startswith(("delta.gen", "delta.inv", "delta.identity", _SIZED)) for name in field.metadata):
            demands.add(f"a generated or constrained column {field.name}")
    if table.schema and not table.is_laid_out_by(partition_by):
        demands.add(f"a layout partitioned by [{', '.join(table.partition_by)}], not by [{', '.join(partition_by)}]")
    return sorted(demands)


def is_append_only(table: Snapshot | None) -> bool:
    return table is not None and table.delta.metadata().configuration.get("delta.appendOnly", "").lower() == "true"


def computed_columns(table: Snapshot) -> list[str]:
    """Those that the table fills in itself where a writer leaves them out."""
    fields = table.delta.schema().fields
    return [field.name for field in fields if _GENERATED in field.metadata or "delta.identity.start" in field.metadata]


def columns_to_send(table: Snapshot | None, sent: pa.Schema) -> pa.Schema | None:
    """The table's columns, bar computed ones that `sent` leaves to it."""
    if table is None:
        return None
    left = {name for name in computed_columns(table) if find_field(sent, name) is None}
    return pa.schema([field for field in table.schema if field.name not in left])


def constraints(table: Snapshot | None) -> list[str]:
    """The Spark SQL conditions that the table holds its rows to."""
    if table is None:
        return []
    stated = [sql for name, sql in sorted(table.delta.metadata().configuration.items()) if name.startswith(_CONSTRAINT)]
    return [*stated, *(sql for field in table.delta.schema().fields for sql in _of_column(field))]


def _of_column(field: Any) -> Iterator[str]:
    column = quote(field.name)
    if not field.nullable:
        yield f"{column} IS NOT NULL"
    if expression := field.metadata.get(_GENERATED):
        yield f"{column} <=> ({expression})"
    if (sized := field.metadata.get(_SIZED, "")).startswith(("char(", "varchar(")):
        yield f"coalesce(length({column}), 0) <= {sized.partition('(')[2].rstrip(')')}"

"""The actions of wap's Delta commits.

wap writes them itself. delta-rs cannot add a column and files in one commit, and it spells Spark's city=Köln/ as
city=K%C3%B6ln/ in a remove, which then removes nothing.
"""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import pyarrow as pa
from deltalake import Schema

from wap.adapters.tables.delta.log import PLACEHOLDER, Action, partition_values
from wap.adapters.tables.files import TableFile
from wap.core.model.batch import DataFile, Mode
from wap.core.model.partition import PartitionKey
from wap.core.sql.evolution import merged_type
from wap.core.sql.nesting import fields_within
from wap.core.sql.types import TIMESTAMP_NTZ, find_field

if TYPE_CHECKING:
    from wap.adapters.tables.delta.snapshot import DeltaSnapshot

CREATED_BY = "wap.createdBy"  # marks the tables that wap creates, as the log's clean-up removes the first commit
NAMED_FEATURES_VERSION = 7  # the writer version from which a table lists its features, and the highest there is
_NTZ, _MAPPING = "timestampNtz", "columnMapping"
_HELD_TYPES = ("elementType", "keyType", "valueType")  # of an array or a map
_FORMAT = {"provider": "parquet", "options": {}}
# The writer version from which each feature is implied. A table that names its features has to list these too.
_IMPLIED_SINCE = {
    "appendOnly": 2,
    "invariants": 2,
    "checkConstraints": 3,
    "changeDataFeed": 4,
    "generatedColumns": 4,
    _MAPPING: 5,
    "identityColumns": 6,
}


def _now() -> int:
    return time.time_ns() // 1_000_000


def commit_info(tags: Mapping[str, str], operation: str = "WRITE", **extra: object) -> Action:
    own = {f"wap.{name}": tag for name, tag in tags.items()}
    mode = {"mode": "Append" if tags.get("mode") == Mode.APPEND else "Overwrite"} if operation == "WRITE" else {}
    described = {"operation": operation, "operationParameters": mode, "isBlindAppend": False}
    return {"commitInfo": {"timestamp": _now(), "engineInfo": "wap", **described, **own, **extra}}


def transaction(writer: str, number: int) -> Action:
    return {"txn": {"appId": writer, "version": number, "lastUpdated": _now()}}


def add(path: str, file: DataFile, key: PartitionKey, schema: pa.Schema, **extra: object) -> Action:
    fields = {"path": quote(path, "/="), "partitionValues": partition_values(key, schema), "size": file.size}
    return {"add": {**fields, "stats": file.stats, "modificationTime": _now(), "dataChange": True, **extra}}


def remove(file: TableFile, key: PartitionKey, schema: pa.Schema) -> Action:
    fields = {"path": file.logged_path, "partitionValues": partition_values(key, schema), "size": file.size}
    return {"remove": {**fields, "deletionTimestamp": _now(), "dataChange": True, "extendedFileMetadata": True}}


def placeholder() -> list[Action]:
    """Returns the actions that create a table with one dummy column, which its first publication replaces."""
    return create_or_extend(None, pa.schema([(PLACEHOLDER, pa.bool_())]), ())


def create_or_extend(table: DeltaSnapshot | None, schema: pa.Schema, partition_by: Sequence[str]) -> list[Action]:
    """Returns the actions that create the table, or add the columns and the fields of structs that it lacks."""
    if table and table.schema:
        pairs = ((sent, find_field(table.schema, sent.name)) for sent in schema)
        grown = ((own.with_type(merged_type(own.type, sent.type)) if own else sent, own) for sent, own in pairs)
        changed = pa.schema([field for field, own in grown if own is None or field.type != own.type])
        return with_columns(table, changed) if changed else []
    if not schema:
        return []
    fresh: dict[str, Any] = {"id": str(uuid.uuid4()), "createdTime": _now(), "format": _FORMAT}
    metadata = metadata_of(table) if table else fresh
    metadata["configuration"] = {**metadata.get("configuration", {}), CREATED_BY: "wap"}
    metadata["partitionColumns"] = partition_by
    metadata["schemaString"] = json.dumps(_logged(schema))
    return [*_protocol(table, schema), {"metaData": metadata}]


def with_columns(table: DeltaSnapshot, columns: pa.Schema) -> list[Action]:
    """Returns the actions that give the table these columns in these types, beside its others."""
    metadata = metadata_of(table)
    metadata["schemaString"] = json.dumps(_overlaid(json.loads(metadata["schemaString"]), _logged(columns)))
    return [*_protocol(table, columns), {"metaData": metadata}]


def _logged(schema: pa.Schema) -> Any:
    return json.loads(Schema.from_arrow(schema).to_json())


def _overlaid(old: Any, new: Any) -> Any:
    """Lays one type in the log's JSON over another, whose fields keep their places and their comments."""
    if isinstance(old, str):
        return new
    if old["type"] != "struct":
        return old | {part: _overlaid(old[part], new[part]) for part in _HELD_TYPES if part in old}
    fields = {field["name"]: field for field in old["fields"]}
    for field in new["fields"]:
        own = fields.get(field["name"])
        fields[field["name"]] = own | {"type": _overlaid(own["type"], field["type"])} if own else field
    return old | {"fields": list(fields.values())}


def metadata_of(table: DeltaSnapshot) -> dict[str, Any]:
    """Returns the fields of the `metaData` action that the table has."""
    old = table.delta.metadata()
    named = {"id": table.id, "name": old.name, "description": old.description, "createdTime": old.created_time}
    layout = {"format": _FORMAT, "schemaString": table.delta.schema().to_json(), "partitionColumns": table.partition_by}
    return {**named, **layout, "configuration": old.configuration}


def _protocol(table: DeltaSnapshot | None, new: pa.Schema) -> list[Action]:
    """Returns the protocol action that a new table needs, or that its first timestamp with no zone does."""
    old = table.delta.protocol() if table else None
    readers, writers = (list(old.reader_features or ()), list(old.writer_features or ())) if old else ([], [])
    if _NTZ in readers or not any(field.type == TIMESTAMP_NTZ for _, field in fields_within(new)):
        return [] if old else [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}]
    if old and old.min_writer_version < NAMED_FEATURES_VERSION:
        writers = [name for name, since in _IMPLIED_SINCE.items() if old.min_writer_version >= since]
    if old and (old.min_reader_version == 2 or _MAPPING in writers):  # it must be on both lists, or on neither
        readers, writers = (list(dict.fromkeys([*names, _MAPPING])) for names in (readers, writers))
    features = {"readerFeatures": [*readers, _NTZ], "writerFeatures": [*writers, _NTZ]}
    return [{"protocol": {"minReaderVersion": 3, "minWriterVersion": NAMED_FEATURES_VERSION, **features}}]

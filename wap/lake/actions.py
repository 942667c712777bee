"""The actions of wap's Delta commits.

wap writes them itself. delta-rs cannot add a column and files in one commit, and it spells Spark's city=Köln/ as
city=K%C3%B6ln/ in a remove, which then removes nothing.
"""

import json
import time
import uuid
from collections.abc import Mapping, Sequence
from urllib.parse import quote

import pyarrow as pa
from deltalake import Schema

from wap.batch.model import DataFile, Mode
from wap.batch.partition import PartitionKey
from wap.lake.log import Action, partition_values
from wap.lake.snapshot import PLACEHOLDER, Snapshot, TableFile
from wap.sql.types import find_field, type_name

_NTZ = "timestampNtz"
# What each older writer version implies, and has to be listed once a table names its features.
_IMPLIED_FEATURES = {
    2: ["appendOnly", "invariants"],
    3: ["checkConstraints"],
    4: ["changeDataFeed", "generatedColumns"],
}


def _now() -> int:
    return time.time_ns() // 1_000_000


def commit_info(tags: Mapping[str, str]) -> Action:
    own = {f"wap.{name}": tag for name, tag in tags.items()}
    mode = "Append" if tags.get("mode") == Mode.APPEND else "Overwrite"
    operation = {"operation": "WRITE", "operationParameters": {"mode": mode}, "isBlindAppend": False}
    return {"commitInfo": {"timestamp": _now(), "engineInfo": "wap", **operation, **own}}


def statistics_info() -> Action:
    operation = {"operation": "COMPUTE STATS", "operationParameters": {}, "isBlindAppend": False}
    return {"commitInfo": {"timestamp": _now(), "engineInfo": "wap", **operation}}


def transaction(writer: str, number: int) -> Action:
    return {"txn": {"appId": writer, "version": number, "lastUpdated": _now()}}


def add(path: str, file: DataFile, key: PartitionKey, schema: pa.Schema) -> Action:
    fields = {"path": quote(path, "/="), "partitionValues": partition_values(key, schema), "size": file.size}
    return {"add": {**fields, "stats": file.stats, "modificationTime": _now(), "dataChange": True}}


def remove(file: TableFile, key: PartitionKey, schema: pa.Schema) -> Action:
    fields = {"path": file.logged_path, "partitionValues": partition_values(key, schema), "size": file.size}
    return {"remove": {**fields, "deletionTimestamp": _now(), "dataChange": True, "extendedFileMetadata": True}}


def placeholder() -> list[Action]:
    """Creates a table that is bound to no columns: its first publication replaces these."""
    return make_room(None, pa.schema([(PLACEHOLDER, pa.bool_())]), ())


def make_room(table: Snapshot | None, schema: pa.Schema, partition_by: Sequence[str]) -> list[Action]:
    """Creates the table, or adds the columns that it lacks."""
    new = pa.schema([field for field in schema if table is None or find_field(table.schema, field.name) is None])
    if not new:
        return []
    fields = json.loads(Schema.from_arrow(new).to_json())["fields"]
    metadata = {"id": str(uuid.uuid4()), "createdTime": _now(), "configuration": {}, "partitionColumns": partition_by}
    if table:
        old = table.delta.metadata()
        metadata |= {"id": table.id, "name": old.name, "description": old.description}
        metadata |= {"createdTime": old.created_time, "configuration": old.configuration}
    if table and table.schema:
        fields = json.loads(table.delta.schema().to_json())["fields"] + fields
        metadata["partitionColumns"] = table.partition_by
    metadata["format"] = {"provider": "parquet", "options": {}}
    metadata["schemaString"] = json.dumps({"type": "struct", "fields": fields})
    return [*_protocol(table, new), {"metaData": metadata}]


def _protocol(table: Snapshot | None, new: pa.Schema) -> list[Action]:
    old = table.delta.protocol() if table else None
    readers, writers = (list(old.reader_features or ()), list(old.writer_features or ())) if old else ([], [])
    if _NTZ in readers or not any("timestamp_ntz" in type_name(field.type) for field in new):
        return [] if old else [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}]
    if old and old.min_writer_version < 7:
        writers = [
            name for since, names in _IMPLIED_FEATURES.items() if old.min_writer_version >= since for name in names
        ]
    features = {"readerFeatures": [*readers, _NTZ], "writerFeatures": [*writers, _NTZ]}
    return [{"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}]

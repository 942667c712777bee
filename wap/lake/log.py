"""Single commits of a Delta log, where delta-rs shows or writes them only in part."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import pyarrow as pa

from wap.batch.partition import PartitionKey, parse_value
from wap.lake.storage import store
from wap.location import Location

Action = Mapping[str, Any]
LOG = "_delta_log"


def commit_path(table: Location, version: int) -> Location:
    return table / LOG / f"{version:020}.json"


def read_commit(table: Location, version: int) -> list[Action] | None:
    """None where the log's retention has removed it."""
    content = store(table).read(commit_path(table, version))
    return None if content is None else [json.loads(line) for line in content.splitlines() if line.strip()]


def write_commit(table: Location, version: int, commit: list[Action]) -> bool:
    """Atomic, and False where another writer has taken the version."""
    return store(table).create(commit_path(table, version), encoded(commit))


def encoded(commit: list[Action]) -> bytes:
    return "".join(json.dumps(action, separators=(",", ":")) + "\n" for action in commit).encode()


def of_kind(commit: list[Action], kind: str) -> list[Action]:
    return [action[kind] for action in commit if action.get(kind)]


def key_of(partition_values: Mapping[str, str | None], schema: pa.Schema) -> PartitionKey:
    return PartitionKey.of(
        {name: parse_value(text, schema.field(name).type) for name, text in partition_values.items()}
    )


def partition_values(key: PartitionKey, schema: pa.Schema) -> dict[str, str | None]:
    values = key.values(schema)
    return {
        name: _timestamp(value) if isinstance(value := values[name], datetime) else text for name, text in key.parts
    }


def _timestamp(moment: datetime) -> str:
    # With its zone spelled out, a reader's own zone cannot move it.
    if moment.tzinfo:
        return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
    return moment.isoformat(" ", timespec="microseconds")

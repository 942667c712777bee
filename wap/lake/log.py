"""Single commits of a Delta log, where delta-rs shows or writes them only in part."""

import json
import os
import uuid
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from wap.batch.partition import PartitionKey, parse_value

Action = Mapping[str, Any]


def commit_path(table: Path, version: int) -> Path:
    return table / "_delta_log" / f"{version:020}.json"


def read_commit(table: Path, version: int) -> list[Action] | None:
    """None where the log's retention has removed it."""
    try:
        return [json.loads(line) for line in commit_path(table, version).read_bytes().splitlines() if line.strip()]
    except FileNotFoundError:
        return None


def write_commit(table: Path, version: int, commit: list[Action]) -> bool:
    """Atomic, and False where another writer has taken the version."""
    target = commit_path(table, version)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(action, separators=(",", ":")) + "\n" for action in commit)
            file.flush()
            os.fsync(file.fileno())
        os.link(draft, target)
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    return True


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

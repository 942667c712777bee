"""Reads from a Delta log which partitions' rows have changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.tables.delta.committer import number_of, tags_of
from wap.adapters.tables.delta.log import Action, of_kind, read_commit
from wap.adapters.tables.files import altered
from wap.adapters.tables.format import Changes
from wap.core.model.partition import PartitionKey

if TYPE_CHECKING:
    from wap.adapters.tables.delta.snapshot import DeltaSnapshot


@dataclass(frozen=True)
class DeltaChanges(Changes):
    table: DeltaSnapshot
    commits: Mapping[int, list[Action]]

    def changes_rows(self) -> bool:
        return any(map(_data_changes, self.commits.values()))

    def drops_rows(self) -> bool:
        for commit in self.commits.values():
            is_update = any(info.get("operation") in ("UPDATE", "MERGE") for info in of_kind(commit, "commitInfo"))
            # wap replaces a partition by a MERGE where the table has a change feed.
            if (not is_update or tags_of(commit)) and any(each["dataChange"] for each in of_kind(commit, "remove")):
                return True
        return False

    def are_all_by(self, writer: str, last_sequence: int) -> bool:
        numbers = (number_of(commit, writer) for commit in self.commits.values() if _data_changes(commit))
        return all(number is not None and number <= last_sequence for number in numbers)

    def last_changes(self) -> dict[PartitionKey, int] | None:
        table, changed = self.table, {}
        for version, commit in self.commits.items():
            if of_kind(commit, "metaData") and not _has_same_layout(table, table.at(version - 1)):
                return None
            for action in (*_data_changes(commit), *_compacted_changes(table, commit)):
                if (key := table.key_of(action.get("partitionValues") or {})) is None:
                    return None
                changed[key] = version
        return changed

    def compacted(self) -> set[PartitionKey] | None:
        removes = (each for commit in self.commits.values() for each in of_kind(commit, "remove"))
        keys = {self.table.key_of(each.get("partitionValues") or {}) for each in removes if not each["dataChange"]}
        return None if None in keys else {key for key in keys if key is not None}


def _data_changes(commit: list[Action]) -> list[Action]:
    """Returns a commit's adds and removes, without those of a compaction."""
    return [action for action in (*of_kind(commit, "add"), *of_kind(commit, "remove")) if action["dataChange"]]


def last_change(table: DeltaSnapshot) -> int:
    """Returns the oldest version that is known to have the table's present rows and columns."""
    version = table.version
    while version and (commit := read_commit(table.location, version)) is not None and not _data_changes(commit):
        if of_kind(commit, "metaData") and not ((earlier := table.at(version - 1)) and earlier.schema == table.schema):
            break
        version -= 1
    return version


def _compacted_changes(table: DeltaSnapshot, commit: list[Action]) -> Iterator[Action]:
    """Yields a compaction's removes of files that no longer match their checksums, as it has copied their rows."""
    removes = {table.location / each["path"]: each for each in of_kind(commit, "remove") if not each["dataChange"]}
    return (removes[path] for path in altered(list(removes)))


def _has_same_layout(table: DeltaSnapshot, earlier: DeltaSnapshot | None) -> bool:
    """Tells whether the partition columns have kept their types. In a new type, a value names another partition."""

    def is_kept(field: pa.Field, before: pa.Schema) -> bool:
        # A whole number is spelt the same in any width.
        own = before.field(field.name) if field.name in before.names else None
        return own is not None and (own.type == field.type or all(kinds.is_integer(f.type) for f in (own, field)))

    return earlier is not None and all(is_kept(table.schema.field(n), earlier.schema) for n in table.partition_by)

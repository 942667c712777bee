"""Reads from an Iceberg table's snapshots which partitions' rows have changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from pyiceberg.manifest import DataFile, DataFileContent
from pyiceberg.table.snapshots import Snapshot

from wap.adapters.tables.files import altered
from wap.adapters.tables.format import Changes
from wap.adapters.tables.iceberg.history import is_compaction
from wap.adapters.tables.iceberg.manifests import live_entries, manifests_of
from wap.adapters.tables.iceberg.numbers import tags_of
from wap.core.model.partition import PartitionKey

if TYPE_CHECKING:
    from wap.adapters.tables.iceberg.snapshot import IcebergSnapshot


@dataclass(frozen=True)
class Step:
    """A commit, or another writer's setting the table back to an earlier snapshot."""

    table: IcebergSnapshot
    before: Snapshot | None
    after: Snapshot | None
    version: int
    is_commit: bool = True

    @cached_property
    def _difference(self) -> tuple[list[DataFile], list[DataFile]]:
        """The files that it added, and those that it removed. Its own entries are not needed to tell."""
        with self.table.catalog.errors():
            old, new = (set(manifests_of(self.table.io, each)) for each in (self.before, self.after))
            gone, come = (live_entries(self.table.io, own) for own in (old - new, new - old))
        added, removed = (a.keys() - b.keys() for a, b in ((come, gone), (gone, come)))
        return [come[path].data_file for path in added], [gone[path].data_file for path in removed]

    @property
    def removed(self) -> list[DataFile]:
        return self._difference[1]

    @property
    def is_compaction(self) -> bool:
        return self.is_commit and is_compaction(self.after)

    @property
    def changed(self) -> list[DataFile]:
        return [] if self.is_compaction else [*self._difference[0], *self.removed]

    @property
    def damaged(self) -> list[DataFile]:
        """A compaction's old files that no longer match their checksums, as it has copied their rows."""
        places = {self.table.locate(file.file_path): file for file in self.removed} if self.is_compaction else {}
        return [places[path] for path in altered(list(places))]


@dataclass(frozen=True)
class IcebergChanges(Changes):
    table: IcebergSnapshot
    steps: Sequence[Step]  # oldest first

    def changes_rows(self) -> bool:
        return any(step.changed for step in self.steps)

    def drops_rows(self) -> bool:
        deletes = (file.content != DataFileContent.DATA for step in self.steps for file in step.changed)
        return any(deletes) or any(step.changed and step.removed for step in self.steps)

    def are_all_by(self, writer: str, last_sequence: int) -> bool:
        tags = (tags_of(step.after) if step.is_commit and step.after else {} for step in self.steps if step.changed)
        return all(own.get("writer") == writer and int(own["sequence"]) <= last_sequence for own in tags)

    def last_changes(self) -> dict[PartitionKey, int] | None:
        changed = {self.table.key_of(f): step.version for step in self.steps for f in (*step.changed, *step.damaged)}
        return None if None in changed else {key: version for key, version in changed.items() if key is not None}

    def compacted(self) -> set[PartitionKey] | None:
        keys = {self.table.key_of(file) for step in self.steps if step.is_compaction for file in step.removed}
        return None if None in keys else {key for key in keys if key is not None}

"""Commits to an Iceberg table: one snapshot, with any change of schema, by compare-and-swap on the version given.

PyIceberg's own transactions would try again on a newer version, whose rows the audit has not seen.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from pyiceberg.io import OutputFile
from pyiceberg.manifest import (
    DataFile,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import update as changes
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, SnapshotSummaryCollector, Summary, update_snapshot_summaries

from wap.adapters.tables.iceberg.history import version_of
from wap.adapters.tables.iceberg.manifests import entries_of, has_files, is_live
from wap.adapters.tables.iceberg.numbers import properties_for
from wap.adapters.tables.iceberg.snapshot import IcebergSnapshot

_BOUNDS = ("lower_bounds", "upper_bounds")
_FILE_FIELDS = (
    *("content", "file_path", "file_format", "partition", "record_count", "file_size_in_bytes", "column_sizes"),
    *("value_counts", "null_value_counts", "nan_value_counts", "split_offsets", "equality_ids", "sort_order_id"),
)
_CODECS = {"gzip": "deflate", "zstd": "zstandard", "uncompressed": "null"}  # Avro's names for Iceberg's


def without_bounds(file: DataFile, ids: Collection[int] | None = None) -> DataFile:
    """Returns a file's description without the least and greatest values of these fields, or of any."""
    bounds = {
        n: {i: v for i, v in (getattr(file, n) or {}).items() if ids is not None and i not in ids} for n in _BOUNDS
    }
    bare = DataFile.from_args(2, **{name: getattr(file, name) for name in _FILE_FIELDS}, **bounds)
    bare.spec_id = file.spec_id
    return bare


class _DeletesWriter(ManifestWriterV2):
    """Writes a manifest of delete files, which PyIceberg has no writer for."""

    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


@dataclass
class Commit:
    """What one commit does to `base`."""

    base: IcebergSnapshot
    schema: Schema
    spec: PartitionSpec
    added: Sequence[DataFile] = ()
    removed: Collection[str] = ()  # the paths of data files and delete files
    tags: Mapping[str, str] = field(default_factory=dict)
    properties: Mapping[str, str] = field(default_factory=dict)
    keeps_rows: bool = False  # as a compaction does
    rewritten: Collection[ManifestFile] = ()  # these are written again, even if they lose no file
    restated: Callable[[DataFile], DataFile] = lambda file: file  # applied to the files that stay in such a manifest

    def __post_init__(self) -> None:
        self._id, self._written = self.base.metadata.new_snapshot_id(), list[str]()
        self._names = (f"wap-{name}-{number}.avro" for name in [uuid.uuid4().hex] for number in count())

    def land(self) -> bool:
        """Commits, and returns False if `base` was no longer the latest version."""
        base = self.base
        with base.catalog.errors():
            snapshot = self._snapshot()
        main = base.metadata.refs.get(MAIN_BRANCH)
        kept = main.model_dump(by_alias=False, exclude={"snapshot_id", "snapshot_ref_type"}) if main else {}
        moved = {"ref_name": MAIN_BRANCH, "type": SnapshotRefType.BRANCH, "snapshot_id": self._id, **kept}
        version = version_of(snapshot)
        properties = {**self.properties, **properties_for(self.tags, version, version - base.version - 1)}
        updates: list[changes.TableUpdate] = [changes.AddSnapshotUpdate(snapshot=snapshot)]
        updates.append(changes.SetSnapshotRefUpdate(**moved))
        updates += [changes.SetPropertiesUpdate(updates=properties)] if properties else []
        if self.apply(updates):
            return True
        for path in self._written:
            with suppress(OSError):
                base.io.delete(path)
        return False

    def apply(self, updates: Sequence[changes.TableUpdate] = ()) -> bool:
        """Commits the schema, the spec and these updates. Returns False as `land` does."""
        base, metadata = self.base, self.base.metadata
        requirements: list[changes.TableRequirement] = [
            changes.AssertTableUUID(uuid=metadata.table_uuid),
            changes.AssertRefSnapshotId(ref=MAIN_BRANCH, snapshot_id=base.commit and base.commit.snapshot_id),
            changes.AssertCurrentSchemaId(current_schema_id=metadata.current_schema_id),
            changes.AssertLastAssignedFieldId(last_assigned_field_id=metadata.last_column_id),
            changes.AssertDefaultSpecId(default_spec_id=metadata.default_spec_id),
        ]
        first: list[changes.TableUpdate] = []
        if self.schema.schema_id != metadata.current_schema_id:
            is_new = metadata.schema_by_id(self.schema.schema_id) is None
            first += [changes.AddSchemaUpdate(schema=self.schema)] if is_new else []
            first.append(changes.SetCurrentSchemaUpdate(schema_id=-1 if is_new else self.schema.schema_id))
        if self.spec.spec_id != metadata.default_spec_id:
            first += [changes.AddPartitionSpecUpdate(spec=self.spec), changes.SetDefaultSpecUpdate(spec_id=-1)]
        return base.catalog.commit(base.table, requirements, [*first, *updates])

    def _snapshot(self) -> Snapshot:
        base, parent = self.base, self.base.commit.snapshot_id if self.base.commit else None
        number, manifests = base.metadata.next_sequence_number(), self._manifests()
        listing = self._new_output()
        with write_manifest_list(2, listing, self._id, parent, number, self._codec) as writer:
            writer.add_manifests(manifests)
        return Snapshot(
            snapshot_id=self._id,
            parent_snapshot_id=parent,
            sequence_number=number,
            manifest_list=listing.location,
            summary=self._summary(),
            schema_id=self.schema.schema_id,
        )

    def _manifests(self) -> list[ManifestFile]:
        """Writes again the manifests that lose a file or are merged, and one for the new files."""
        io, removed, rewritten = self.base.io, set(self.removed), {*self.rewritten, *self._to_merge()}
        entries, kept = defaultdict[tuple[int, ManifestContent], list[ManifestEntry]](list), []
        for manifest in filter(has_files, self.base.manifests):
            own = list(filter(is_live, entries_of(io, manifest))) if removed or manifest in rewritten else []
            if manifest in rewritten or any(each.data_file.file_path in removed for each in own):
                entries[manifest.partition_spec_id, manifest.content] += (self._carried(e, removed) for e in own)
            else:
                kept.append(manifest)
        new = [
            ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, snapshot_id=self._id, data_file=f)
            for f in self.added
        ]
        written = [self._write(self.spec.spec_id, ManifestContent.DATA, new)] if new else []
        return [*written, *(self._write(*kind, own) for kind, own in entries.items() if own), *kept]

    def _carried(self, entry: ManifestEntry, removed: Collection[str]) -> ManifestEntry:
        """Returns a file's entry in the new manifest. One that goes loses its bounds, which may be an erased row's."""
        goes = entry.data_file.file_path in removed
        return ManifestEntry.from_args(
            status=ManifestEntryStatus.DELETED if goes else ManifestEntryStatus.EXISTING,
            snapshot_id=self._id if goes else entry.snapshot_id,
            sequence_number=entry.sequence_number,
            file_sequence_number=entry.file_sequence_number,
            data_file=without_bounds(entry.data_file) if goes else self.restated(entry.data_file),
        )

    def _to_merge(self) -> list[ManifestFile]:
        """Picks the newest small manifests once there are many, so that readers need not open one for each commit."""
        stated = self.base.metadata.properties
        room, small = int(stated.get("commit.manifest.target-size-bytes", 8 * 2**20)), []
        for manifest in self.base.manifests:
            if manifest.content == ManifestContent.DATA and manifest.manifest_length <= room:
                small.append(manifest)
                room -= manifest.manifest_length
        is_wanted = stated.get("commit.manifest-merge.enabled", "true").lower() == "true"
        return small if is_wanted and len(small) >= int(stated.get("commit.manifest.min-count-to-merge", 100)) else []

    def _write(self, spec_id: int, content: ManifestContent, entries: Iterable[ManifestEntry]) -> ManifestFile:
        kind = ManifestWriterV2 if content == ManifestContent.DATA else _DeletesWriter
        spec = self.base.metadata.specs().get(spec_id, self.spec)
        with kind(spec, self.schema, self._new_output(), self._id, self._codec) as writer:
            for entry in entries:
                writer.add_entry(entry)
        return writer.to_manifest_file()

    def _summary(self) -> Summary:
        counts, base = SnapshotSummaryCollector(), self.base
        for file in self.added:
            counts.add_file(file, self.schema, self.spec)
        for file in (base.live[path].data_file for path in self.removed):
            counts.remove_file(file, self.schema, base.metadata.specs()[file.spec_id])
        operation = Operation.APPEND if not self.removed else Operation.OVERWRITE if self.added else Operation.DELETE
        own = Summary(operation, **counts.build(), **self.tags, **{"engine-name": "wap"})
        totals = update_snapshot_summaries(own, base.commit.summary if base.commit else None)
        return Summary(Operation.REPLACE, **totals.additional_properties) if self.keeps_rows else totals

    def _new_output(self) -> OutputFile:
        self._written.append(self.base.table.location_provider().new_metadata_location(next(self._names)))
        return self.base.io.new_output(self._written[-1])

    @property
    def _codec(self) -> Any:
        stated = self.base.metadata.properties.get("write.avro.compression-codec", "gzip").lower()
        return _CODECS.get(stated, stated)

"""Reads one version of an Iceberg table. A version is the sequence number of a snapshot of its main branch."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise
from typing import Any, Self
from urllib.parse import quote

import pyarrow as pa
from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import DataFile, ManifestEntry, ManifestFile
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot as Commit

from wap.adapters.storage import store
from wap.adapters.storage.heads import spread
from wap.adapters.tables.files import LINKED_PREFIX, TableFile
from wap.adapters.tables.format import Keys, Scan, Snapshot
from wap.adapters.tables.iceberg import reading
from wap.adapters.tables.iceberg.catalog import CatalogTable
from wap.adapters.tables.iceberg.changes import IcebergChanges, Step
from wap.adapters.tables.iceberg.columns import arrow_schema
from wap.adapters.tables.iceberg.deletes import deletes_by_file, is_data, obstacle_of
from wap.adapters.tables.iceberg.history import History, is_compaction, version_of
from wap.adapters.tables.iceberg.manifests import Positions, has_files, live_entries, manifests_of
from wap.adapters.tables.iceberg.numbers import LAST_WRITER, tags_of
from wap.adapters.tables.iceberg.partitions import fields_of, partition_columns
from wap.adapters.tables.iceberg.required import required
from wap.adapters.tables.tags import publication_tagged
from wap.core.contract.time_partitions import time_partitions
from wap.core.errors import Unsupported
from wap.core.location import Location
from wap.core.model.batch import Part
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Recovered
from wap.core.sql.relations import TableVersion


@dataclass(frozen=True, eq=False)
class Entry:
    """A data file, and what the table's delete files take from it."""

    data: DataFile
    key: PartitionKey | None  # None where it is from an earlier partition spec, which does not tell
    deleted: Positions | None = None
    obstacle: str | None = None  # why wap cannot read it


class IcebergSnapshot(Snapshot):
    """Its columns are always today's, as field ids carry them back. `wanted` is the contract's `partition_by`."""

    location: Location

    def __init__(self, catalog: CatalogTable, table: Table, commit: Commit | None, wanted: Collection[str]) -> None:
        self.catalog, self.table, self.commit, self._wanted = catalog, table, commit, wanted
        self.metadata, self.io, self.history = table.metadata, table.io, History(table.metadata)
        if (number := self.metadata.format_version) != 2:
            advice = f"ALTER TABLE {catalog} SET TBLPROPERTIES ('format-version' = '2')"
            raise Unsupported(
                f"{catalog} has Iceberg's format version {number}, and wap needs version 2. "
                + (f"Upgrade it with: {advice}" if number == 1 else "Use a table of that version.")
            )
        self.id, self.version, self.location = (
            str(self.metadata.table_uuid),
            version_of(commit),
            self.locate(table.location()),
        )
        self.fields, self.spec = self.metadata.schema(), self.metadata.spec()
        self.columns = partition_columns(self.spec, self.fields, wanted)
        self.hidden_columns = time_partitions(each.name for each in self.columns)
        derived = (pa.field(str(each.name), each.type) for each in self.columns if each.name in self.hidden_columns)
        self.schema = pa.schema([*arrow_schema(self.fields), *derived])
        with catalog.errors():
            self.manifests: Sequence[ManifestFile] = manifests_of(self.io, commit)
        self._keys: dict[object, PartitionKey | None] = {}
        self.matched: dict[bytes, reading.Columns] = {}  # by the schema that a file has
        self._positions = {spec.spec_id: fields_of(spec) for spec in self.metadata.partition_specs}
        specs = {manifest.partition_spec_id for manifest in self.manifests if has_files(manifest)}
        needed = {(each.source_id, each.transform) for each in self.columns}
        is_told = all(needed <= self._positions[spec].keys() for spec in specs)
        self.partition_by = tuple(each.name for each in self.columns) if is_told else ()

    def locate(self, uri: str) -> Location:
        return self.catalog.locate(self.table, uri)

    @property
    def is_empty(self) -> bool:
        return not self.entries

    @property
    def is_append_only(self) -> bool:
        return False

    @property
    def constraints(self) -> list[str]:
        return required(self.fields.fields)

    @property
    def computed_columns(self) -> Sequence[str]:
        return ()

    def scans(self, rows: TableVersion) -> Sequence[Scan]:
        return reading.scans(self, rows)

    def frame(self, session: Any, rows: TableVersion) -> Any:
        from wap.adapters.tables.iceberg.spark_reading import table_frame

        return table_frame(session, self, rows)

    def heads(self) -> list[pa.Table]:
        return reading.heads(self, spread(list(self.entries)[::-1]))

    def is_latest(self) -> bool:
        return self.commit == self.table.current_snapshot() and self.catalog.is_latest(self.table)

    def at(self, version: int) -> Self | None:
        if version == self.version:
            return self
        known = self.history.by_version
        return type(self)(self.catalog, self.table, known[version], self._wanted) if version in known else None

    def preceding(self, version: int) -> int | None:
        return self.history.preceding(version)

    def id_at(self, version: int) -> int | None:
        return commit.snapshot_id if (commit := self.history.by_version.get(version)) else None

    def is_expiring(self, version: int) -> bool:
        return self.history.is_expiring(version)

    def changes_since(self, version: int, until: int | None = None) -> IcebergChanges | None:
        known, last = self.history.by_version, self.version if until is None else until
        if not ({version, last} <= known.keys() and (line := self.history.line_to(known[last], known[version]))):
            return None
        steps = [Step(self, old, new, version_of(new)) for old, new in pairwise(line)]
        if version_of(line[0]) != version:  # it was set back, which counts as later than all that was then committed
            later = min((each.version for each in steps if each.version > version), default=None)
            steps.append(Step(self, known[version], line[0], later or self.metadata.next_sequence_number(), False))
        return IcebergChanges(self, sorted(steps, key=lambda step: step.version))

    def last_writer(self) -> str | None:
        return self.metadata.properties.get(LAST_WRITER)

    def publications_since(self, version: int | None) -> dict[Recovered, list[Part]]:
        found: dict[Recovered, list[Part]] = {}
        for commit in self.history.back_from(self.commit):
            if commit is None or (version is not None and version_of(commit) <= version):
                break
            found |= publication_tagged(tags_of(commit), datetime.fromtimestamp(commit.timestamp_ms / 1000, UTC))
        return found

    def key_of(self, file: DataFile) -> PartitionKey | None:
        """Returns a file's partition, or None where its spec does not tell."""
        stored = (file.spec_id, *(file.partition[n] for n in range(len(file.partition))))
        if stored not in self._keys:
            positions = [self._positions[file.spec_id].get((each.source_id, each.transform)) for each in self.columns]
            known = [(each, at) for each, at in zip(self.columns, positions, strict=True) if at is not None]
            key = PartitionKey.of({str(each.name): each.value(file.partition[at]) for each, at in known})
            self._keys[stored] = None if None in positions else key
        return self._keys[stored]

    @cached_property
    def live(self) -> Mapping[str, ManifestEntry]:
        """The entries of its data files and its delete files, by their paths."""
        with self.catalog.errors():
            return live_entries(self.io, self.manifests)

    @cached_property
    def entries(self) -> Mapping[TableFile, Entry]:
        """Its data files, oldest first."""
        with self.catalog.errors():
            deletes, entries = deletes_by_file(self.io, self.live), {}
        for each in sorted(
            filter(is_data, self.live.values()), key=lambda e: (e.sequence_number, e.data_file.file_path)
        ):
            file, own = each.data_file, deletes[each.data_file.file_path]
            gone, version = own.positions, max(map(self._version_of, (each, *own.entries)))
            counts = file.file_size_in_bytes, file.record_count, 0 if gone is None else len(gone)
            known = TableFile(self._logged(file.file_path), *counts, version)
            entries[known] = Entry(file, self.key_of(file), gone, obstacle_of(file) or own.obstacle)
        return entries

    def _version_of(self, entry: ManifestEntry) -> int:
        """Returns the version as of which a file has its rows. A compaction's are older than its own."""
        adding, number = self.history.by_id.get(entry.snapshot_id), entry.sequence_number or 0
        return min(number, version_of(adding) - 1) if is_compaction(adding) else number

    def _logged(self, path: str) -> str:
        """Returns the name by which the gate knows a file. wap's own need no folder, as no name is used twice."""
        name = path.rpartition("/")[2]
        return quote(name if name.startswith(LINKED_PREFIX) else path.removeprefix(f"{self.table.location()}/"))

    @cached_property
    def files(self) -> Mapping[PartitionKey, list[TableFile]]:
        files = defaultdict(list)
        for file, entry in self.entries.items():
            files[entry.key if self.partition_by and entry.key else PartitionKey()].append(file)
        return dict(files)

    @property
    def has_plain_files(self) -> bool:
        return not any(manifest.content and has_files(manifest) for manifest in self.manifests)

    def files_of(self, keys: Keys) -> Mapping[PartitionKey, list[TableFile]]:
        return {key: self.files[key] for key in keys if key in self.files}

    def files_holding(self, keys: Keys) -> list[TableFile]:
        if self.is_laid_out_by(next(iter(keys)).columns):
            return [file for files in self.files_of(keys).values() for file in files]
        return [file for file in self.entries if any(self._may_hold(file, key) for key in keys)]

    def partitions_in(self, files: Collection[TableFile], keys: Keys) -> dict[PartitionKey, list[TableFile]]:
        found = {key: [file for file in self.files_holding([key]) if file in files] for key in keys}
        return {key: own for key, own in found.items() if own}

    def may_differ_from(self, earlier: Self, keys: Keys) -> set[PartitionKey]:
        marked = {
            file for table in (earlier, self) for file, each in table.entries.items() if file.deleted or each.obstacle
        }
        differing = (self.entries.keys() ^ earlier.entries.keys()) | marked
        pairs = [(table, file) for table in (earlier, self) for file in differing if file in table.entries]
        return {key for key in keys if any(table._may_hold(file, key) for table, file in pairs)}

    def _may_hold(self, file: TableFile, key: PartitionKey) -> bool:
        if not self.could_have(key):
            return False
        own = dict(known.parts) if (known := self.entries[file].key) else {}
        ranges = {name: (value, value) for name, value in key.values(self.schema).items() if value is not None}
        return all(own.get(name, text) == text for name, text in key.parts) and self._may_reach(file, ranges)

    def _may_reach(self, file: TableFile, ranges: Mapping[str, tuple[Any, Any]]) -> bool:
        """Tells whether a file's bounds leave room for a value in each of these ranges."""
        data = self.entries[file].data
        for field in (field for field in self.fields.fields if field.name in ranges):
            least, most = ((bounds or {}).get(field.field_id) for bounds in (data.lower_bounds, data.upper_bounds))
            type_, (low, high) = self.schema.field(field.name).type, ranges[field.name]
            if least is None or most is None or pa.types.is_floating(type_):
                continue
            if _bound(field.field_type, most, type_) < low or _bound(field.field_type, least, type_) > high:
                return False
        return True

    def pruned(self, ranges: Mapping[str, tuple[Any, Any]]) -> Self:
        return self.without([file for file in self.entries if not self._may_reach(file, ranges)])

    def without(self, files: Collection[TableFile]) -> Self:
        narrowed, gone = copy(self), set(files)
        vars(narrowed).pop("files", None)
        vars(narrowed)["entries"] = {file: entry for file, entry in self.entries.items() if file not in gone}
        return narrowed

    def rows_in(self, file: TableFile) -> int:
        return (file.rows or 0) - file.deleted

    def location_of(self, file: TableFile) -> Location:
        return self.locate(self.entries[file].data.file_path)

    def is_readable(self, keys: Keys) -> bool:
        places = [self.location_of(file) for file in self.files_holding(keys)]
        return not places or None not in store(places[0]).sizes(places)

    def may_have_rows(self, keys: Keys) -> bool:
        return bool(self.schema and self.files_holding(keys))


def _bound(own: Any, stored: bytes, type_: pa.DataType) -> Any:
    if pa.types.is_integer(type_):  # it may be from before the column was widened
        return int.from_bytes(stored, "little", signed=True)
    return pa.scalar(from_bytes(own, stored), type_).as_py()

"""Reads one version of a Delta table: its schema, files, history and rows."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable

from wap.adapters.storage import store
from wap.adapters.storage.heads import heads_of, spread
from wap.adapters.storage.parquet import open_file
from wap.adapters.tables.delta import demands
from wap.adapters.tables.delta.calendars import LegacyCalendar, dated_columns
from wap.adapters.tables.delta.changes import DeltaChanges
from wap.adapters.tables.delta.committer import last_writer, publication_in
from wap.adapters.tables.delta.described import Described, arrow_schema, without_placeholder
from wap.adapters.tables.delta.errors import delta_errors
from wap.adapters.tables.delta.linked_files import linked_files
from wap.adapters.tables.delta.log import LOG, Listing, commit_path, key_of, read_commit
from wap.adapters.tables.delta.old_structs import filled_in, schema_to_read
from wap.adapters.tables.delta.properties import Properties
from wap.adapters.tables.delta.pruning import adds_within, possible_keys
from wap.adapters.tables.delta.zones import in_zone, lacks_zone, zone_unknown, zoneless_values
from wap.adapters.tables.files import LINKED_PREFIX, TableFile, matching
from wap.adapters.tables.format import Keys, Scan
from wap.core.errors import Unsupported
from wap.core.location import Location, beside
from wap.core.model.batch import Part
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Recovered
from wap.core.sql.relations import FILE_NAME, Files, TableVersion
from wap.core.sql.types import TIMESTAMP

_VARIANT = {"variantType", "variantType-preview"}
# With no other features than these, a table's Parquet files are exactly its rows, unless it maps its columns.
_PLAIN_TO_READ = {"columnMapping", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", *_VARIANT}
_FEW_PARTITIONS = 0.25  # of the table's files; for more than this, listing them all is quicker than a search


class DeltaSnapshot(Described):
    """One version of a Delta table. `zone` is that of a writer who logs `timestamp` partition values without one."""

    location: Location
    left_out: tuple[str, ...] = ()  # the names of files that the log has, and that are not to be read

    def __init__(self, location: Location, version: int | None = None, zone: str | None = None) -> None:
        self.location, self.store, self.zone = location, store(location), zone
        self._open(version)
        self.version: int = self._delta.version()
        metadata = self.delta.metadata()
        self.id, self.partition_by = str(metadata.id), tuple(metadata.partition_columns)
        self._own_commit = self.store.read(commit_path(location, self.version))
        self._calendars: dict[TableFile, LegacyCalendar | None] = {}
        self.properties = Properties(metadata.configuration)
        if _VARIANT & set(self.delta.protocol().reader_features or ()):
            demands.require_no_variant(self)
        self.schema = without_placeholder(arrow_schema(self.delta.schema()))

    def _open(self, version: int | None) -> None:
        uri, options = address = self.store.delta(self.location)
        with delta_errors(self.location):
            self._delta = DeltaTable(uri, version=version, storage_options=options)
        self._address = address

    @property
    def delta(self) -> DeltaTable:
        """The table in delta-rs. That keeps its keys, so it is opened again once a role's are renewed."""
        if self.store.delta(self.location) != self._address:
            self._open(self.version)
        return self._delta

    @classmethod
    def latest(cls, location: Location, zone: str | None = None) -> Self | None:
        # A first commit that was killed midway leaves a temporary file and no table.
        exists = any(name.endswith((".json", ".parquet")) for name in store(location).names(location / LOG))
        return cls(location, zone=zone) if exists else None

    def is_latest(self) -> bool:
        """Tells whether no commit follows. It compares its own too, as a drop or a clean-up may have removed it."""
        own, next_ = (commit_path(self.location, self.version + ahead) for ahead in (0, 1))
        return self.store.sizes([next_]) == [None] and self.store.read(own) == self._own_commit

    def at(self, version: int) -> Self | None:
        if version == self.version:
            return self
        can_be_opened = self.oldest_version() <= version < self.version
        return type(self)(self.location, version, self.zone) if can_be_opened else None

    def oldest_version(self) -> int:
        """Returns the version from which all can still be opened."""
        if self.store.sizes([commit_path(self.location, 0)]) != [None]:  # a clean-up starts with the oldest
            return 0
        return Listing.of(self.location).oldest_version(self.version)

    def is_expiring(self, version: int) -> bool:
        (commit,) = self.store.describe([commit_path(self.location, version)])
        return commit is None or version < self.oldest_version() or self.nears_retention(commit.modified)

    @property
    def logged_schema(self) -> Mapping[str, Any]:
        return dict(json.loads(self.delta.schema().to_json()))

    @property
    def writer_features(self) -> Collection[str]:
        return self.delta.protocol().writer_features or ()

    @property
    def is_empty(self) -> bool:
        return not len(self.adds)

    @property
    def has_plain_files(self) -> bool:
        return not self._complex_features()

    def changes_since(self, version: int, until: int | None = None) -> DeltaChanges | None:
        commits = {}
        for number in range(version + 1, (self.version if until is None else until) + 1):
            if (commit := read_commit(self.location, number)) is None:
                return None
            commits[number] = commit
        return DeltaChanges(self, commits) if version <= self.version else None

    def last_writer(self) -> str | None:
        return last_writer(self.location, self.version)

    def publications_since(self, version: int | None) -> dict[Recovered, list[Part]]:
        numbers = range(self.version, -1 if version is None else version, -1)
        commits = takewhile(lambda commit: commit is not None, (read_commit(self.location, n) for n in numbers))
        return {found: parts for commit in commits for found, parts in publication_in(commit or []).items()}

    def heads(self) -> list[pa.Table]:
        if not self.schema:
            return []
        paths = self.adds.sort_by([("modification_time", "descending"), ("path", "ascending")])["path"]
        places = [self.location_of(TableFile(paths[i].as_py(), 0, None)) for i in spread(range(len(paths)))]
        return heads_of(places, {logged: name for name, logged in self.logged_names.items()})

    def pruned(self, ranges: Mapping[str, tuple[Any, Any]]) -> Self:
        # Spark reads the log for itself, so a query must state the ranges too.
        return self._with_adds(adds_within(self.adds, self.logged_names, ranges))

    def without(self, files: Collection[TableFile]) -> Self:
        if not files:
            return self
        gone = pa.array([file.logged_path for file in files], self.adds["path"].type)
        narrowed = self._with_adds(self.adds.filter(pc.invert(pc.is_in(self.adds["path"], gone))))
        narrowed.left_out = (*self.left_out, *(file.name for file in files))
        return narrowed

    def _with_adds(self, adds: pa.Table) -> Self:
        narrowed = copy(self)
        vars(narrowed).pop("files", None)
        vars(narrowed)["adds"] = adds
        return narrowed

    @cached_property
    def adds(self) -> pa.Table:
        """The add actions of its files, with `timestamp` partition values in their writer's zone."""
        adds, misread = self._adds_in_utc, self.misread_files
        if not misread:
            return adds
        paths, logged = adds["path"].to_pylist(), adds["partition"].to_pylist()
        actual = [{**values, **misread.get(path, {})} for path, values in zip(paths, logged, strict=True)]
        field = adds.schema.field("partition")
        return adds.set_column(adds.schema.get_field_index("partition"), field, pa.array(actual, field.type))

    @cached_property
    def _adds_in_utc(self) -> pa.Table:
        with delta_errors(self.location):
            return pa.table(self.delta.get_add_actions(flatten=False))

    @cached_property
    def zoneless_files(self) -> Mapping[str, Mapping[str, datetime]]:
        """The true values of `timestamp` partitions that are logged with no zone, by file."""
        if not (names := self._timestamp_partitions):
            return {}
        others = [path for path in self._adds_in_utc["path"].to_pylist() if not path.startswith(LINKED_PREFIX)]
        found = zoneless_values(self.location, self.version, others, names)
        if (zone := self.zone) is None:
            if found:
                raise zone_unknown(self.location, next(iter(found.values())))
            return {}
        return {path: {names[name]: in_zone(text, zone) for name, text in own.items()} for path, own in found.items()}

    @property
    def misread_files(self) -> Mapping[str, Mapping[str, datetime]]:
        """Those of `zoneless_files` that a reader in UTC would put in the wrong hour."""
        return {} if self.zone == "UTC" else self.zoneless_files

    @cached_property
    def _timestamp_partitions(self) -> dict[str, str]:
        """The names of the `timestamp` partition columns, by their names in the log."""
        return {self.logged_names[n]: n for n in self.partition_by if self.schema.field(n).type == TIMESTAMP}

    def key_of(self, logged: Mapping[str, str | None]) -> PartitionKey | None:
        """Returns the partition that an add or a remove names, or None where its values do not tell."""
        names, values = {self.logged_names[name]: name for name in self.partition_by}, {}
        if logged.keys() != names.keys():
            return None
        for name, text in logged.items():
            values[names[name]] = text or None
            if text and name in self._timestamp_partitions and lacks_zone(text):
                if self.zone is None:
                    return None
                values[names[name]] = in_zone(text, self.zone).isoformat()
        return key_of(values, self.schema)

    @cached_property
    def files(self) -> Mapping[PartitionKey, list[TableFile]]:
        return _by_partition(self.adds)

    def files_of(self, keys: Collection[PartitionKey]) -> Mapping[PartitionKey, list[TableFile]]:
        """Returns the files of those of `keys` that have any. The keys must be of the table's own layout."""
        if not keys or not self.schema:
            return {}
        adds = self.adds
        if "files" in vars(self) or not self.partition_by or len(keys) > _FEW_PARTITIONS * len(adds):
            return {key: self.files[key] for key in keys if key in self.files}
        partitions = [key.values(self.schema) for key in keys if self.could_have(key)]
        for name in self.partition_by:
            column = pc.struct_field(adds["partition"], [name])
            adds = adds.filter(pc.is_in(column, pa.array([values[name] for values in partitions], column.type)))
        found = _by_partition(adds)
        return {key: found[key] for key in keys if key in found}

    def files_holding(self, keys: Keys) -> list[TableFile]:
        if self.is_laid_out_by(next(iter(keys)).columns):
            return [file for files in self.files_of(keys).values() for file in files]
        every = [file for files in self.files.values() for file in files]
        return [file for file, held in self._possible_keys(keys, every) if any(held)]

    def partitions_in(self, files: Collection[TableFile], keys: Keys) -> dict[PartitionKey, list[TableFile]]:
        if self.is_laid_out_by(next(iter(keys)).columns):
            own = {key: [file for file in found if file in files] for key, found in self.files_of(keys).items()}
            return {key: found for key, found in own.items() if found}
        holding: dict[PartitionKey, list[TableFile]] = {}
        for file, possible in self._possible_keys([key for key in keys if self.could_have(key)], files):
            for key in possible:
                holding.setdefault(key, []).append(file)
        return holding

    def may_differ_from(self, earlier: Self, keys: Keys) -> set[PartitionKey]:
        old, new = ({file for files in table.files.values() for file in files} for table in (earlier, self))
        # A restored deletion vector can be another of the same size.
        differing = (old ^ new) | {file for file in old & new if file.deleted}
        return {key for table in (earlier, self) for _, held in table._possible_keys(keys, differing) for key in held}

    def _possible_keys(
        self, keys: Keys, files: Collection[TableFile]
    ) -> Iterator[tuple[TableFile, Iterator[PartitionKey]]]:
        """Yields each file, with the keys that its partition values and statistics do not rule out."""
        named, values = {file.logged_path: file for file in files}, {key: key.values(self.schema) for key in keys}
        paths = self.adds["path"]
        for add in self.adds.filter(pc.is_in(paths, pa.array(list(named), paths.type))).to_pylist():
            yield named[add["path"]], possible_keys(add, self.logged_names, values)

    def is_readable(self, keys: Keys) -> bool:
        return None not in self.store.sizes([self.location_of(file) for file in self.files_holding(keys)])

    def may_have_rows(self, keys: Keys) -> bool:
        return bool(self.schema and self.files_holding(keys))

    def location_of(self, file: TableFile) -> Location:
        if elsewhere := beside(self.location, file.path):
            return elsewhere
        return Path(file.path) if file.path.startswith("/") else self.location / file.path

    def rows_in(self, file: TableFile) -> int:
        if file.rows is not None:
            return file.rows - file.deleted
        with open_file(self.location_of(file)) as parquet:
            return int(parquet.metadata.num_rows) - file.deleted

    def _complex_features(self) -> list[str]:
        """Lists the features for which its Parquet files are not exactly its rows."""
        features = set(self.delta.protocol().reader_features or ()) - _PLAIN_TO_READ
        return sorted(features | {"columnMapping"} if self.has_column_mapping else features)

    @cached_property
    def logged_names(self) -> dict[str, str]:
        """Each column's name in partition values and statistics, which column mapping changes."""
        fields = self.delta.schema().fields
        return {field.name: field.metadata.get("delta.columnMapping.physicalName", field.name) for field in fields}

    def as_files(self, rows: TableVersion, *, worth_bytes: int = 0, most_local: int | None = None) -> Files | None:
        return linked_files(self, rows, worth_bytes, most_local)

    def frame(self, session: Any, rows: TableVersion) -> Any:
        from wap.adapters.tables.delta.spark_reading import table_frame

        return table_frame(session, rows, self)

    def scans(self, rows: TableVersion) -> list[Scan]:
        dataset = self.dataset(rows.only, named=rows.numbered)
        return [Scan(dataset, dataset.schema.names)]

    def dataset(self, only: Sequence[Mapping[str, object]] | None = None, *, named: bool = False) -> Any:
        """Returns the rows, or `only` some partitions, as an Arrow dataset. `named` adds `FILE_NAME`."""
        import pyarrow.dataset as ds

        if features := self._complex_features():
            raise Unsupported(
                f"The Delta table at {self.location} uses {' and '.join(features)}, which the embedded engine does "
                "not read. Use --engine spark."
            )
        by_layout = only is not None and all(set(values) == set(self.partition_by) for values in only)
        chosen = self.files_of([*map(PartitionKey.of, only or ())]) if by_layout else self.files
        places, partitions, rebased = [], [], list[pa.RecordBatch]()
        parquet = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")
        schema = self.schema.append(pa.field(FILE_NAME, pa.string())) if named else self.schema

        def from_files(places: list[Location], partitions: list[pc.Expression], schema: pa.Schema) -> Any:
            filesystem, paths = self.store.arrow(places)
            return ds.FileSystemDataset.from_paths(paths, schema, parquet, filesystem, partitions)

        for key, files in chosen.items():
            partition = matching([key.values(self.schema)], self.schema)
            for file in files:
                constants = partition & (ds.field(FILE_NAME) == file.path) if named else partition
                place, calendar = self.location_of(file), self._legacy_calendar(file)
                stored = schema_to_read(place, schema)
                if calendar or stored is not schema:
                    batches = (
                        filled_in(each, schema) for each in from_files([place], [constants], stored).to_batches()
                    )
                    rebased += map(calendar.rebase, batches) if calendar else batches
                else:
                    places.append(place)
                    partitions.append(constants)
        dataset = from_files(places, partitions, schema)
        if rebased:
            dataset = ds.dataset([dataset, ds.InMemoryDataset(rebased, schema)])
        return dataset if only is None or by_layout else dataset.filter(matching(only, self.schema))

    def _legacy_calendar(self, file: TableFile) -> LegacyCalendar | None:
        """Finds the calendar of another writer's file, if it has a date that today's calendar would misread."""
        if file.path.startswith(LINKED_PREFIX) or not self._dated:
            return None
        if file not in self._calendars:
            with delta_errors(self.location):
                self._calendars[file] = LegacyCalendar.needed_by(self.location_of(file), self._dated)
        return self._calendars[file]

    @cached_property
    def _dated(self) -> pa.Schema:
        return pa.schema([self.schema.field(n) for n in dated_columns(self.schema) if n not in self.partition_by])


def _by_partition(adds: pa.Table) -> dict[PartitionKey, list[TableFile]]:
    columns = ("path", "size_bytes", "num_records", "partition", "deletion_vector")
    files: dict[PartitionKey, list[TableFile]] = defaultdict(list)
    for add in adds.select([name for name in columns if name in adds.column_names]).to_pylist():
        deleted = (add.get("deletion_vector") or {}).get("cardinality") or 0
        file = TableFile(add["path"], add["size_bytes"], add.get("num_records"), deleted)
        files[PartitionKey.of(add.get("partition") or {})].append(file)
    return dict(files)

"""Iceberg as a table format. PyIceberg reaches the catalog, and wap writes the files and the commit."""

import uuid
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import count

import pyarrow as pa
from pyiceberg.manifest import DataFile
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC, PartitionSpec
from pyiceberg.schema import Schema, index_by_id
from pyiceberg.table import Table

from wap.adapters.storage import store
from wap.adapters.tables.files import (
    Replacement,
    StoredFiles,
    TableFile,
    attempt_in_name,
    file_prefix,
    new_attempt,
    numbered_files,
)
from wap.adapters.tables.format import TableFormat
from wap.adapters.tables.iceberg import demands, purging
from wap.adapters.tables.iceberg.catalog import CatalogTable
from wap.adapters.tables.iceberg.columns import grown
from wap.adapters.tables.iceberg.committer import Commit, without_bounds
from wap.adapters.tables.iceberg.data_files import FileWriter
from wap.adapters.tables.iceberg.deletes import is_data
from wap.adapters.tables.iceberg.history import version_of
from wap.adapters.tables.iceberg.manifests import entries_of
from wap.adapters.tables.iceberg.numbers import last_commit, tags_for, tags_of
from wap.adapters.tables.iceberg.partitions import new_spec
from wap.adapters.tables.iceberg.reading import read
from wap.adapters.tables.iceberg.snapshot import IcebergSnapshot
from wap.adapters.tables.iceberg.statistics import COLUMN_MODE
from wap.core.contract.model import Contract
from wap.core.contract.paths import overlaps
from wap.core.contract.project import Layout
from wap.core.contract.time_partitions import time_partitions
from wap.core.errors import ServiceError
from wap.core.location import Location
from wap.core.model.batch import StagedRows
from wap.core.model.erasure import RowFile
from wap.core.model.publication import CommitChanges, Outcome, Publication

_PURGE_ATTEMPTS = 20


class IcebergFormat(TableFormat[IcebergSnapshot]):
    """A table in one of the project's `catalogs`."""

    def __init__(self, layout: Layout, name: str, contract: Contract, writer: Callable[[], str]) -> None:
        self._catalog, self._contract, self._writer = CatalogTable(layout, name), contract, writer
        self._snapshot: IcebergSnapshot | None = None
        self._copied: dict[object, list[DataFile]] = {}  # so that another try finds its files in place

    def __str__(self) -> str:
        return str(self._catalog)

    @property
    def location(self) -> Location | None:
        return table.location if (table := self._snapshot or self.snapshot()) else None

    def exists(self) -> bool:
        return self._catalog.load() is not None

    def snapshot(self) -> IcebergSnapshot | None:
        table = self._catalog.load()
        if not (table and self._snapshot and table.metadata_location == self._snapshot.table.metadata_location):
            self._snapshot = self._latest(table)
        return self._snapshot

    def _latest(self, table: Table | None) -> IcebergSnapshot | None:
        if table is None:
            return None
        return IcebergSnapshot(self._catalog, table, table.current_snapshot(), self._contract.partition_by)

    def validate(
        self, base: IcebergSnapshot | None, partition_by: Sequence[str], schema: pa.Schema | None = None
    ) -> None:
        demands.require_storable(self._contract)
        if base:
            demands.require_writable(base, partition_by)
        if schema is not None and base:
            self._grown(base, schema)

    def create(self) -> None:
        """Does nothing, as the first commit knows the columns to create it with."""

    def commit(self, base: IcebergSnapshot | None, publication: Publication, changes: CommitChanges) -> None:
        if base is None:
            schema = self._grown(None, changes.rows.schema)
            base = self._latest(self._catalog.create(schema, new_spec(schema, self._contract.partition_by)))
            if base and base.commit:  # another writer has already committed to it
                return
        if base is None or self.last_sequence(base) >= publication.sequence:
            return
        demands.require_writable(base, self._contract.partition_by)
        schema = self._grown(base, changes.rows.schema)
        spec = base.spec if base.schema else self._first_spec(base, schema)
        if (files := self._copied.get(copy := (publication.id, base.id, str(schema), spec.spec_id))) is None:
            writer = FileWriter(base, schema, spec, self._contract.partition_by)
            files = self._copied[copy] = writer.copy_all(
                publication.id, new_attempt(), numbered_files(publication, changes.rows)
            )
        going = [file for own in base.files_of(changes.replaced).values() for file in own]
        for key, own in base.files_of(changes.dropped).items():
            going += [file for file in own if file.logged_path in changes.dropped[key]]
        deletes = (each.data_file for each in base.live.values() if not is_data(each))
        replaced = set(changes.replaced)
        removed = [*_paths(base, going), *(file.file_path for file in deletes if base.key_of(file) in replaced)]
        tags, unbounded = tags_for(publication, changes, self._writer()), _unbounded(base, schema, changes.sensitive)
        Commit(base, schema, spec, files, removed, tags, unbounded).land()

    def fence(self, base: IcebergSnapshot | None, publication: Publication) -> None:
        base = base or self._latest(self._catalog.create(Schema(), UNPARTITIONED_PARTITION_SPEC))
        if base and self.last_sequence(base) < publication.sequence:
            Commit(base, base.fields, base.spec, tags=tags_for(publication, None, self._writer())).land()

    def outcome(self, base: IcebergSnapshot | None, publication: Publication) -> Outcome | None:
        if (
            base is None
            or (last := last_commit(base.metadata.properties, self._writer()))["sequence"] < publication.sequence
        ):
            return None
        if last["sequence"] == publication.sequence:
            return Outcome(base.id, last["version"], last["publication"] == publication.id, skipped=last["skipped"])
        number = {"writer": self._writer(), "sequence": str(publication.sequence)}
        for commit in (each for each in base.metadata.snapshots if number.items() <= tags_of(each).items()):
            version, landed = version_of(commit), tags_of(commit).get("publication") == publication.id
            return Outcome(base.id, version, landed, skipped=version - 1 - (base.preceding(version) or 0))
        # Either its snapshot has expired, or the number was skipped by a ledger that this one is a backup of.
        return Outcome(base.id, None, landed=base.changes_since(publication.base_version or 0) is None)

    def finish(self, base: IcebergSnapshot, publication: Publication, outcome: Outcome) -> None:
        """Does nothing, as nothing follows a commit."""

    def confirm(
        self, base: IcebergSnapshot, publication: Publication, outcome: Outcome, staged: Callable[[], StagedRows | None]
    ) -> bool | None:
        if outcome.version is None or not base.history.rests_on(base.commit, outcome.version):  # it was set back
            return False
        prefix = file_prefix(publication.id)
        own = [base.location_of(file) for file in base.entries if file.path.startswith(prefix)]
        sizes = store(own[0]).sizes(own) if own else []
        if lost := [path for path, size in zip(own, sizes, strict=True) if size is None]:  # taken for orphans
            if (rows := staged()) is None:
                return False
            attempt = attempt_in_name(lost[0].name, publication.id)
            self._file_writer(base).copy_all(publication.id, attempt, numbered_files(publication, rows))
        return not lost or None not in store(lost[0]).sizes(lost)

    def last_sequence(self, base: IcebergSnapshot | None) -> int:
        return int(last_commit(base.metadata.properties, self._writer())["sequence"]) if base else 0

    def was_overwritten(self, base: IcebergSnapshot, publication: str, version: int) -> bool:
        return False  # a catalog takes each commit once

    def can_replace_files(self, base: IcebergSnapshot, partition_by: Sequence[str]) -> bool:
        return base.is_laid_out_by(partition_by) and base.has_plain_files

    def replace_files(self, base: IcebergSnapshot, replacements: Sequence[Replacement]) -> bool:
        writer, attempt, numbers = self._file_writer(base), new_attempt(), count()
        added = [
            writer.copy(r.publication, attempt, (next(numbers), r.key, file)) for r in replacements for file in r.new
        ]
        removed = _paths(base, (file for each in replacements for file in each.old))
        return Commit(base, base.fields, base.spec, added, removed).land()

    def widen(self, base: IcebergSnapshot, schema: pa.Schema, rewritten: Callable[[], StagedRows]) -> bool:
        if (wider := self._grown(base, schema)).schema_id == base.fields.schema_id:
            return False
        Commit(base, wider, base.spec).apply()
        return True

    def drop_bounds(self, base: IcebergSnapshot, columns: Collection[str]) -> bool:
        hidden = [Schema(field) for field in base.fields.fields if field.name in columns]
        ids = {id_ for each in hidden for id_ in index_by_id(each)}
        having = [
            manifest
            for manifest in (base.manifests if ids else ())
            if any(ids & (each.data_file.lower_bounds or {}).keys() for each in entries_of(base.io, manifest))
        ]
        commit = Commit(base, base.fields, base.spec, keeps_rows=True, rewritten=having)
        commit.restated = lambda file: without_bounds(file, ids)
        return not having or commit.land()

    def stored_files(self, base: IcebergSnapshot, known: Mapping[Location, RowFile]) -> StoredFiles:
        return purging.stored_files(base, known)

    def purge_deleted(self, base: IcebergSnapshot, sensitive: Collection[str]) -> bool:
        writer, marked = (
            self._file_writer(base),
            {file: each.key for file, each in base.entries.items() if file.deleted},
        )
        added = [
            writer.write(lambda _: f"{uuid.uuid4()}.parquet", key, map(pa.table, read(base, file, base.schema)))
            for file, key in marked.items()
            if key is not None and base.rows_in(file)
        ]
        deletes = [path for path, each in base.live.items() if not is_data(each)]
        if marked:
            Commit(base, base.fields, base.spec, added, [*_paths(base, marked), *deletes], keeps_rows=True).land()
        return bool(marked)

    def purge_past(
        self, base: IcebergSnapshot, hits: Mapping[Location, Sequence[int]], redact: Callable[[str], str]
    ) -> None:
        for _ in range(_PURGE_ATTEMPTS):
            if purging.purge_past(base, hits):
                return
            base = self.snapshot() or base
        raise ServiceError(f"Other writers kept changing {self}. Repeat the call.")

    def _file_writer(self, base: IcebergSnapshot) -> FileWriter:
        return FileWriter(base, base.fields, base.spec, self._contract.partition_by)

    def _grown(self, base: IcebergSnapshot | None, sent: pa.Schema) -> Schema:
        """Returns the schema that the table needs for these columns. It refuses a change that Iceberg lacks."""
        derived = {name.lower() for name in time_partitions(self._contract.partition_by)}
        columns = [field for field in sent if field.name.lower() not in derived]
        if base is None:
            return Schema(*grown((), columns, count(1)))
        if all(
            base.schema.get_field_index(field.name) >= 0 and base.schema.field(field.name) == field for field in columns
        ):
            return base.fields
        fields = grown(base.fields.fields, columns, count(base.metadata.last_column_id + 1))
        schemas, keys = base.metadata.schemas, base.fields.identifier_field_ids
        new = Schema(*fields, schema_id=max(each.schema_id for each in schemas) + 1, identifier_field_ids=keys)
        return next((each for each in (base.fields, *schemas) if each == new), new)

    def _first_spec(self, base: IcebergSnapshot, schema: Schema) -> PartitionSpec:
        """Returns the spec of a table that a fence created with no columns."""
        return (
            new_spec(schema, self._contract.partition_by, base.spec.spec_id + 1)
            if self._contract.partition_by
            else base.spec
        )


def _paths(base: IcebergSnapshot, files: Iterable[TableFile]) -> list[str]:
    return [base.entries[file].data.file_path for file in files]


def _unbounded(base: IcebergSnapshot, schema: Schema, sensitive: Collection[str]) -> dict[str, str]:
    """Returns the properties that keep other writers from putting sensitive values in the manifests."""
    names = (
        schema.find_column_name(id_)
        for id_, f in index_by_id(schema).items()
        if sensitive and f.field_type.is_primitive
    )
    hidden = (f"{COLUMN_MODE}{name}" for name in names if name and any(overlaps(name, path) for path in sensitive))
    return {name: "counts" for name in hidden if base.metadata.properties.get(name) not in ("none", "counts")}

"""A project whose tables are in an Iceberg catalog, and what other writers do to them through PyIceberg."""

import json
import uuid
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.io.pyarrow import parquet_file_to_data_file, schema_to_pyarrow
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.table.snapshots import Operation, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record

from tests.playground import Playground


class Iceberg(Playground):
    """`address` is that of a REST catalog. With none, the catalog is a SQLite file in the project."""

    def __init__(self, root, session=None, address=None):
        self.namespace = f"shop_{uuid.uuid4().hex[:8]}" if address else "shop"
        super().__init__(root, session)
        own = {"type": "sql", "uri": f"sqlite:///{root}/catalog.db", "warehouse": f"file://{root}/lake"}
        self.settings = {"type": "rest", "uri": address} if address else own
        self.file("conf/wap.yml", json.dumps({"engine": self.engine, "catalogs": {"lake": {"iceberg": self.settings}}}))
        self.catalog = load_catalog("lake", **self.settings)

    def name(self, table="orders"):
        return f"lake.{self.namespace}.{table}"

    def contract(self, table="orders", **changes):
        super().contract(table, **changes)
        path = self.root / f"signal_tables/{table}.yml"
        path.write_text(json.dumps({"table": self.name(table), **json.loads(path.read_text())}, indent=1))

    def loaded(self, table="orders"):
        with suppress(NoSuchTableError):
            return self.catalog.load_table((self.namespace, table))
        return None

    def create(self, schema, partition_by=("day",), table="orders", **properties):
        """Each of `partition_by` is a column, or a pair of a column and a transform."""
        self.catalog.create_namespace_if_not_exists(self.namespace)
        created = self.catalog.create_table((self.namespace, table), schema, properties=properties)
        with created.update_spec() as spec:
            for field in partition_by:
                spec.add_identity(field) if isinstance(field, str) else spec.add_field(*field)
        return created

    def _is_on_delta(self, table):
        """The mirror is, and so is a table whose contract was written without a name in the catalog."""
        path = self.root / f"signal_tables/{table}.yml"
        return "/" in table or (path.exists() and self.name(table) not in path.read_text())

    def location(self, table="orders"):
        return super().location(table) if self._is_on_delta(table) else self.root / "lake/shop" / table

    def version(self, table="orders"):
        if self._is_on_delta(table):
            return super().version(table)
        found = self.loaded(table)
        return found and (found.current_snapshot().sequence_number if found.current_snapshot() else 0)

    def published(self, table="orders"):
        """What PyIceberg reads."""
        if self._is_on_delta(table):
            return super().published(table)
        found = self.loaded(table)
        return found.scan().to_arrow().to_pylist() if found and found.schema().fields else []

    def insert(self, rows, table="orders"):
        found = self.loaded(table)
        with found.transaction() as change, change.update_snapshot().fast_append() as append:
            for file in _written(found, rows):
                append.append_data_file(file)


def compact(table):
    """Rewrites each partition of several files as one, in a commit of the kind that compactions make."""
    tasks = {}
    for task in table.scan().plan_files():
        tasks.setdefault(task.file.partition, []).append(task.file)
    if not (old := [file for files in tasks.values() if files[1:] for file in files]):
        return
    parts = (pq.ParquetFile(table.io.new_input(file.file_path).open()).read() for file in old)
    rows = pa.concat_tables(parts, promote_options="permissive")
    change = table.transaction()
    with change.update_snapshot().overwrite() as overwrite:
        for file in old:
            overwrite.delete_data_file(file)
        for file in _written(table, rows):
            overwrite.append_data_file(file)
    updates = tuple(_as_compaction(each) if isinstance(each, AddSnapshotUpdate) else each for each in change._updates)
    table.catalog.commit_table(table, change._requirements, updates)


def expire(table):
    """Expires every snapshot but the present one."""
    if old := [each.snapshot_id for each in table.snapshots() if each != table.current_snapshot()]:
        table.maintenance.expire_snapshots().by_ids(old).commit()


def delete_by_value(table, day, id_):
    """Commits an equality delete, as Flink does. PyIceberg has no call for that."""
    uri, folder = table.location_provider().new_data_location("deletes.parquet"), table.location() + "/metadata"
    with table.io.new_output(uri).create() as sink:
        pq.write_table(pa.table({"id": [id_]}, schema_to_pyarrow(table.schema().select("id"))), sink)
    file = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES,
        file_path=uri,
        file_format=FileFormat.PARQUET,
        partition=Record(pa.scalar(day).value),
        record_count=1,
        file_size_in_bytes=len(table.io.new_input(uri)),
        equality_ids=[table.schema().find_field("id").field_id],
    )
    parent, own = table.current_snapshot(), table.metadata.new_snapshot_id()
    output = table.io.new_output(f"{folder}/deletes.avro")
    with write_manifest(2, table.spec(), table.schema(), output, own, "null") as writer:
        writer.content = lambda: ManifestContent.DELETES
        writer.add(ManifestEntry.from_args(data_file=file))
    number, listing = table.metadata.next_sequence_number(), f"{folder}/with-deletes.avro"
    with write_manifest_list(2, table.io.new_output(listing), own, parent.snapshot_id, number, "null") as listed:
        listed.add_manifests([writer.to_manifest_file(), *parent.manifests(table.io)])
    moved = {"snapshot_id": own, "parent_snapshot_id": parent.snapshot_id, "sequence_number": number}
    snapshot = parent.model_copy(update={**moved, "manifest_list": listing, "summary": Summary(Operation.DELETE)})
    updates = (
        AddSnapshotUpdate(snapshot=snapshot),
        SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=own),
    )
    table.catalog.commit_table(table, (), updates)


def _as_compaction(update):
    summary = Summary(Operation.REPLACE, **update.snapshot.summary.additional_properties)
    return AddSnapshotUpdate(snapshot=update.snapshot.model_copy(update={"summary": summary}))


def _written(table, rows):
    """Writes a file for each partition of a table that is partitioned by columns."""
    names = [table.schema().find_column_name(field.source_id) for field in table.spec().fields]
    parts = {}
    for row in rows.to_pylist():
        parts.setdefault(tuple(row[name] for name in names), []).append(row)
    for own in parts.values():
        uri = table.location_provider().new_data_location(f"{uuid.uuid4()}.parquet")
        with table.io.new_output(uri).create() as sink:
            pq.write_table(
                pa.Table.from_pylist(own, schema_to_pyarrow(table.schema())), sink, store_decimal_as_integer=True
            )
        file = parquet_file_to_data_file(table.io, table.metadata, uri)
        file.spec_id = table.spec().spec_id
        yield file

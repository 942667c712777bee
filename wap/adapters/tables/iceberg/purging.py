"""Finds every file of rows that an Iceberg table has or has had, and takes erased rows out of its past."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import fastavro
import pyarrow as pa
from pyiceberg.manifest import DataFileContent, ManifestFile
from pyiceberg.serializers import FromInputFile
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.table.update import RemoveSnapshotsUpdate

from wap.adapters.storage import store
from wap.adapters.tables.files import StoredFiles
from wap.adapters.tables.iceberg.committer import Commit
from wap.adapters.tables.iceberg.manifests import entries_of, is_live, manifests_of
from wap.adapters.tables.iceberg.reading import columns_of
from wap.adapters.tables.iceberg.snapshot import IcebergSnapshot
from wap.core.errors import Unsupported, UsageError
from wap.core.location import Location
from wap.core.model.erasure import RowFile
from wap.core.model.partition import PartitionKey


def stored_files(table: IcebergSnapshot, known: Mapping[Location, RowFile]) -> StoredFiles:
    """Reads the footer of each file that is not `known` from an earlier listing."""
    if table.metadata.properties.get("gc.enabled", "true").lower() != "true":
        raise Unsupported(
            f"{table.catalog} has gc.enabled off, as its files may be shared. Turn it on, and erase again."
        )
    live = {table.location_of(file) for file in table.entries}
    entries = [entry for manifest in _manifests(table) for entry in entries_of(table.io, manifest)]
    named = {table.locate(entry.data_file.file_path): entry.data_file for entry in entries}
    listed, files, unreadable = _listed(table), [], []
    for path in sorted({*listed, *live}, key=str):
        if path in named and named[path].content == DataFileContent.POSITION_DELETES:
            continue
        try:
            if (file := known.get(path)) is None:
                columns, key = columns_of(table, path), table.key_of(named[path]) if path in named else None
                file = RowFile(path, columns.stored, columns.named, key or PartitionKey())
        except (pa.ArrowInvalid, FileNotFoundError, Unsupported) as error:
            if path in live:
                raise UsageError(
                    f"The table's file {path} is damaged or gone, so its rows cannot be searched. Restore it, or send "
                    "its partition again with --mode replace."
                ) from None
            unreadable += [] if isinstance(error, FileNotFoundError) else [path]
            continue
        files += [file] if set(file.columns.names) & set(table.schema.names) else []
    return StoredFiles(files, live, (live - listed) | _others(table, listed - named.keys()), unreadable)


def purge_past(table: IcebergSnapshot, hits: Collection[Location]) -> bool:
    """Expires the snapshots that have these files or their bounds, and deletes what only those had.

    Returns False where the table has moved on, or had to be committed to first. It can be repeated.
    """
    manifests, listed = _manifests(table), _listed(table)
    named = {table.locate(e.data_file.file_path) for manifest in manifests for e in entries_of(table.io, manifest)}
    going = set(hits) - _others(table, listed - named)
    gone = going | {path for path in named - listed if store(path).sizes([path]) == [None]}
    telling = {manifest for manifest in manifests if _tells_of(table, manifest, gone)}
    if stale := telling.intersection(table.manifests):  # they have the bounds of files that another writer removed
        Commit(table, table.fields, table.spec, keeps_rows=True, rewritten=stale).land()
        return False
    expiring = [each for each in table.metadata.snapshots if telling.intersection(manifests_of(table.io, each))]
    ids = [each.snapshot_id for each in expiring]
    for name, ref in table.metadata.refs.items():
        if name != MAIN_BRANCH and ref.snapshot_id in ids:
            kind = ref.snapshot_ref_type.value
            raise UsageError(f"The {kind} {name} of {table.catalog} has erased rows. Drop the {kind}, and erase again.")
    if ids and not Commit(table, table.fields, table.spec).apply([RemoveSnapshotsUpdate(snapshot_ids=ids)]):
        return False
    _delete_unneeded(table, expiring, going, named & listed)
    return True


def _delete_unneeded(
    table: IcebergSnapshot, expired: Collection[Snapshot], hits: Collection[Location], own: set[Location]
) -> None:
    """Deletes the hits, and what only the expired snapshots had of their manifests and of the table's `own` files."""
    kept = (each for each in table.metadata.snapshots if each not in expired)
    staying = {manifest for each in kept for manifest in manifests_of(table.io, each)}
    entries = (entry for manifest in staying for entry in entries_of(table.io, manifest) if is_live(entry))
    needed = {table.locate(entry.data_file.file_path) for entry in entries}
    described = [each.manifest_list for each in expired] + [each.manifest_path for each in _manifests(table) - staying]
    for path in (*hits, *(own - needed), *map(table.locate, described)):
        store(path).delete([path])
    _delete_abandoned(table, {table.locate(each.manifest_path) for each in staying})


def _tells_of(table: IcebergSnapshot, manifest: ManifestFile, files: Collection[Location]) -> bool:
    own = (each for each in entries_of(table.io, manifest) if table.locate(each.data_file.file_path) in files)
    return any(is_live(each) or each.data_file.lower_bounds for each in own)


def _delete_abandoned(table: IcebergSnapshot, used: Collection[Location]) -> None:
    """Deletes the manifests that no snapshot has, and that name a file which is gone, so no commit can want them."""
    folder = table.locate(table.table.location_provider().metadata_path)
    paths = {folder / name for name in store(folder).names(folder) if name.endswith(".avro")} - set(used)
    lists = {table.locate(each.manifest_list) for each in table.metadata.snapshots}
    for path in paths - lists - _others(table, paths):
        with suppress(ValueError, EOFError):  # it is still being written
            files = list(_files_named(table, path))
            if any(store(file).sizes([file]) == [None] for file in files):
                store(path).delete([path])


def _files_named(table: IcebergSnapshot, manifest: Location) -> Iterator[Location]:
    for record in fastavro.reader(pa.BufferReader(store(manifest).read(manifest) or b"")):
        if isinstance(record, dict) and (file := record.get("data_file")) and file.get("lower_bounds"):
            yield table.locate(file["file_path"])


def _manifests(table: IcebergSnapshot) -> set[ManifestFile]:
    with table.catalog.errors():
        return {manifest for each in table.metadata.snapshots for manifest in manifests_of(table.io, each)}


def _listed(table: IcebergSnapshot) -> set[Location]:
    """Lists the Parquet files in its folders."""
    folders = {table.location, table.locate(table.table.location_provider().data_path)}
    return {
        folder / file.path
        for folder in folders
        for file in store(folder).files(folder)
        if file.path.endswith(".parquet")
    }


def _others(table: IcebergSnapshot, unnamed: set[Location]) -> set[Location]:
    """Returns these files if they may be another table's, as one that was renamed or dropped shares the folder."""
    uri = table.table.location_provider().metadata_path
    folder = table.locate(uri)
    seconds = (name for name in store(folder).names(folder) if name.startswith("00001-") and name.endswith(".json"))
    ids = {str(FromInputFile.table_metadata(table.io.new_input(f"{uri}/{name}")).table_uuid) for name in seconds}
    return unnamed if ids - {table.id} or "write.data.path" in table.metadata.properties else set()

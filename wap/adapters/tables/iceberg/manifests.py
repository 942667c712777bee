"""Reads an Iceberg table's manifests and delete files. None of them ever changes, so each is read once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from threading import Lock

import numpy as np
import pyarrow.parquet as pq
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from pyiceberg.io import FileIO
from pyiceberg.manifest import DataFile, ManifestEntry, ManifestEntryStatus, ManifestFile, read_manifest_list
from pyiceberg.table.snapshots import Snapshot

Positions = NDArray[np.int64]
_CACHED_ENTRIES, _CACHED_POSITIONS = 100_000, 10_000_000  # some 200 MB of entries, and 80 MB of positions


def _cache(size: int, sizeof: Callable[..., int]) -> LRUCache[str, object]:
    return LRUCache(size, lambda found: sizeof(found) + 1)


@cached(_cache(_CACHED_ENTRIES, len), key=lambda _, snapshot: snapshot.manifest_list, lock=Lock())
def _listed(io: FileIO, snapshot: Snapshot) -> Sequence[ManifestFile]:
    return list(read_manifest_list(io.new_input(snapshot.manifest_list)))


def manifests_of(io: FileIO, snapshot: Snapshot | None) -> Sequence[ManifestFile]:
    return _listed(io, snapshot) if snapshot else ()


@cached(_cache(_CACHED_ENTRIES, len), key=lambda _, manifest: manifest.manifest_path, lock=Lock())
def entries_of(io: FileIO, manifest: ManifestFile) -> Sequence[ManifestEntry]:
    """Returns a manifest's entries, with those of the files that its snapshot removed."""
    return manifest.fetch_manifest_entry(io, discard_deleted=False)


def is_live(entry: ManifestEntry) -> bool:
    return entry.status != ManifestEntryStatus.DELETED


def has_files(manifest: ManifestFile) -> bool:
    return manifest.has_added_files() or manifest.has_existing_files()


def live_entries(io: FileIO, manifests: Iterable[ManifestFile]) -> dict[str, ManifestEntry]:
    """Returns the entries of the files that the manifests have, by path."""
    entries = (entry for manifest in manifests if has_files(manifest) for entry in entries_of(io, manifest))
    return {entry.data_file.file_path: entry for entry in entries if is_live(entry)}


@cached(
    _cache(_CACHED_POSITIONS, lambda found: sum(map(len, found.values()))), key=lambda _, f: f.file_path, lock=Lock()
)
def deleted_positions(io: FileIO, deletes: DataFile) -> Mapping[str, Positions]:
    """Reads a file of position deletes, and returns the positions by data file."""
    with io.new_input(deletes.file_path).open() as stream:
        rows = pq.ParquetFile(stream).read(["file_path", "pos"])
    grouped = rows.group_by("file_path").aggregate([("pos", "list")])
    pairs = zip(grouped["file_path"].to_pylist(), grouped["pos_list"], strict=True)
    return {path: own.values.to_numpy() for path, own in pairs}

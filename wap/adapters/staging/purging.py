"""Lists the staging tables under a folder, and takes rows out of them. Only an erasure changes a sealed table."""

import json
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from wap.adapters.staging.sealed import open_staged, reseal
from wap.adapters.storage import store
from wap.adapters.storage.checksums import checksum
from wap.adapters.storage.filtering import copy_without
from wap.adapters.storage.parquet import indexed_columns
from wap.adapters.storage.statistics import statistics_of
from wap.adapters.tables.delta.log import LOG
from wap.core.location import Location, ObjectPath
from wap.core.model.batch import INPUT, RAW, REJECTED, SET_ASIDE, DataFile, StagedRows
from wap.core.model.erasure import RowFile
from wap.core.model.partition import PartitionKey

Hits = Mapping[Location, Sequence[int]]  # the positions of the erased rows in each file that has any
_SEAL = f"{LOG}/{0:020}.json"
_ENDING = re.compile(r"(\.e[0-9a-f]{8})?\.parquet$")  # a copy keeps the rest of its name, and so its place in order


@dataclass(frozen=True)
class StagedFolder:
    """All that is in the folder of a batch, or of remembered changes."""

    path: Location
    names: Sequence[str]  # of its files, at any depth
    tables: Mapping[str, StagedRows]  # that are as they were sealed, by their place in it. Its own is at ""

    @classmethod
    def open(
        cls, path: Location, names: Sequence[str], wanted: Callable[[str], bool] = lambda _: True
    ) -> "StagedFolder":
        places = (name.removesuffix(_SEAL).rstrip("/") for name in names if name.endswith(_SEAL))
        opened = {place: open_staged(path / place) for place in places if wanted(place)}
        return cls(path, names, {place: rows for place, rows in opened.items() if rows})

    def row_files(self) -> list[RowFile]:
        return [RowFile(file.path, rows.schema, rows.schema) for rows in self.tables.values() for file in _files(rows)]

    def has(self, hits: Hits) -> bool:
        return any(file.path in hits for rows in self.tables.values() for file in _files(rows))

    def erased(self, hits: Hits, place: str = "") -> dict[PartitionKey, int]:
        """Counts the hits in each partition of a table and of its rejected rows."""
        found: dict[PartitionKey, int] = {}
        for rows in filter(None, map(self.tables.get, (place, f"{place}/{REJECTED}".lstrip("/")))):
            for key, files in rows.files.items():
                if count := sum(len(hits.get(file.path, ())) for file in files):
                    found[key] = found.get(key, 0) + count
        return found

    def unsearched(self, hits: Hits) -> list[Location]:
        """Lists the files that may have the rows where no query finds them, and that therefore must go whole.

        Those are the text as it was sent, and raw rows that a recipe has changed past recognition.
        """
        raw, *made = (sum(self.erased(hits, place).values()) for place in (RAW, "", SET_ASIDE))
        going = (f"{INPUT}/", f"{RAW}/" if raw < sum(made) else f"{RAW}/{INPUT}/")
        is_suspect = "" not in self.tables or self.has(hits)
        return [self.path / name for name in self.names if is_suspect and name.startswith(going)]

    def leftovers(self) -> list[Location]:
        """Lists what no intact table has: carried states and samples, and what is damaged or was left by a kill."""
        sealed = {file.path for rows in self.tables.values() for file in _files(rows)}
        kept = (f"{INPUT}/", f"{RAW}/{INPUT}/")
        others = (self.path / name for name in self.names if not name.endswith(_SEAL) and not name.startswith(kept))
        return [path for path in others if path not in sealed]


@dataclass
class Purger:
    """Rewrites files without their hits. Files that were links to one file stay so."""

    hits: Hits
    _copies: dict[str, Location] = field(default_factory=dict)  # by the checksum of the original

    def copy(self, path: Location, original: str | None, target: Location) -> None:
        if original and original in self._copies:
            store(target).link([(self._copies[original], target)])
            return
        copy_without(path, self.hits[path], target)
        if original:
            self._copies[original] = target

    def rewrite(self, folder: StagedFolder) -> dict[DataFile, DataFile | None]:
        """Writes a copy beside each file that has hits, or none if no row is left. No table has the copies yet."""
        # The seals first, so that nothing reads a table that has lost files.
        going = sorted(folder.unsearched(self.hits), key=lambda path: not str(path).endswith(_SEAL))
        store(folder.path).delete(going)
        tables = (rows for place, rows in folder.tables.items() if folder.path / place / _SEAL not in going)
        old = ((file, rows) for rows in tables for file in _files(rows) if file.path in self.hits)
        return {
            file: self._without(file, rows) if len(self.hits[file.path]) < file.rows else None for file, rows in old
        }

    def _without(self, file: DataFile, rows: StagedRows) -> DataFile:
        target = _beside(file.path, _ENDING.sub(f".e{uuid.uuid4().hex[:8]}.parquet", file.path.name))
        self.copy(file.path, file.checksum, target)
        stats = statistics_of(target, indexed_columns(rows.schema, rows.partition_by), lambda *_: False)
        counts = json.dumps({name: stats[name] for name in ("numRecords", "nullCount")})
        return DataFile(target, store(target).sizes([target])[0] or 0, stats["numRecords"], counts, checksum(target))


def swap(folder: StagedFolder, copies: Mapping[DataFile, DataFile | None]) -> None:
    """Puts the copies in their files' place. A kill leaves each table whole, as it was or as it should be."""
    # Raw rows last, or a repeated call would take them for rows that it cannot search.
    for place, rows in sorted(folder.tables.items(), key=lambda table: table[0].startswith(RAW)):
        if own := {file: copies[file] for file in _files(rows) if file in copies}:
            if place.endswith(REJECTED) and not any(own.get(file, file) for file in _files(rows)):
                store(folder.path).delete([folder.path / place / _SEAL])
            else:
                reseal(folder.path / place, rows, own)
            store(folder.path).delete([file.path for file in own])


def _beside(path: Location, name: str) -> Location:
    return (
        replace(path, key=path.key.removesuffix(path.name) + name)
        if isinstance(path, ObjectPath)
        else path.parent / name
    )


def _files(rows: StagedRows) -> Iterator[DataFile]:
    return (file for files in rows.files.values() for file in files)

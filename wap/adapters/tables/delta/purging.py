"""Takes erased rows out of a Delta table's past: its old files, its change data, and the statistics in its log.

Delta expects the log never to change. So only what no reader needs is taken out of it, and each of its files keeps its
length, by which a running Spark may still read it.
"""

import json
import os
import struct
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wap.adapters.storage.file_info import FileInfo
from wap.adapters.storage.filtering import copy_without
from wap.adapters.storage.parquet import parquet_bytes
from wap.adapters.tables.delta.committer import tags_in
from wap.adapters.tables.delta.log import LOG, overwrite
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.adapters.tables.delta.stored import logged_files, place_of
from wap.core.location import Location

_BOUNDS = ("minValues", "maxValues")
_STATISTICS = ("stats", "stats_parsed")  # of an action in a checkpoint


def purge_past(table: DeltaSnapshot, hits: Mapping[Location, Sequence[int]], redact: Callable[[str], str]) -> None:
    """Deletes these old files, rewrites those of the change feed, and then redacts the log. It can be repeated."""
    of_feed = {path for path, _ in logged_files(table, "cdc")} if hits else set()
    for path, rows in hits.items():
        if path in of_feed:  # a reader of the feed would stop at a lost file
            with tempfile.TemporaryDirectory(prefix="wap-") as folder:
                copy_without(path, rows, copy := Path(folder, "copy.parquet"))
                _replace(table, path, copy.read_bytes())
        else:
            table.store.delete([*_checksum_beside(path), path])
    _Log(table, redact).redact_all()


@dataclass(frozen=True)
class _Log:
    table: DeltaSnapshot
    redact: Callable[[str], str]

    def redact_all(self) -> None:
        for file in (file for file in self._listed if file.path.startswith(f"{LOG}/")):
            path = self.table.location / file.path
            if path.name.startswith(".") and path.name.endswith(".tmp"):  # of a commit that was killed
                self.table.store.delete([path])
            elif path.name.endswith((".json", ".crc", ".parquet")) and not path.name.startswith("."):
                old = self.table.store.read(path) or b""
                if (
                    old
                    and (new := self._checkpoint(old) if path.name.endswith(".parquet") else self._lines(old)) != old
                ):
                    _replace(self.table, path, new)
                    if isinstance(path, Path):  # a commit's time is that of its file
                        os.utime(path, (file.modified.timestamp(),) * 2)

    @cached_property
    def _listed(self) -> list[FileInfo]:
        return list(self.table.store.files(self.table.location))

    @cached_property
    def _sizes(self) -> dict[Location, int]:
        live = {self.table.location_of(file): file.size for files in self.table.files.values() for file in files}
        return live | {self.table.location / file.path: file.size for file in self._listed}

    def _is_gone(self, logged_path: str) -> bool:
        return place_of(self.table, logged_path) not in self._sizes

    def _lines(self, content: bytes) -> bytes:
        lines = content.split(b"\n")
        for number, line in enumerate(lines):
            if line.strip() and (new := self._document(old := json.loads(line))) != old:
                lines[number] = json.dumps(new, separators=(",", ":"), ensure_ascii=False).encode().ljust(len(line))
        return b"\n".join(lines)

    def _document(self, document: Mapping[str, Any]) -> dict[str, Any]:
        """Redacts an action, or the checksum of a version, which may list its files."""
        new = dict(document)
        for kind in ("add", "remove"):
            if document.get(kind):
                new[kind] = self._file(document[kind])
        if document.get("allFiles"):
            new["allFiles"] = list(map(self._file, document["allFiles"]))
        if change := document.get("cdc"):
            new["cdc"] = change | {"size": self._sizes.get(place_of(self.table, change["path"]), change["size"])}
        if info := document.get("commitInfo"):
            new["commitInfo"] = self._info(info)
        return new

    def _file(self, action: Mapping[str, Any]) -> Mapping[str, Any]:
        if not action.get("stats") or not self._is_gone(action["path"]):
            return action
        stats = json.loads(action["stats"])
        bare = {name: value for name, value in stats.items() if name not in _BOUNDS}
        return {**action, "stats": json.dumps(bare, separators=(",", ":"))} if any(map(stats.get, _BOUNDS)) else action

    def _info(self, info: Mapping[str, Any]) -> Mapping[str, Any]:
        """Blanks the condition of another writer's DELETE or UPDATE, and its note, where they quote a value."""
        note, stated = info.get("userMetadata"), info.get("operationParameters") or {}
        if tags_in(str(note)):
            return info
        quoting = {name: "[]" for name, text in stated.items() if "predicate" in name.lower() and self._quotes(text)}
        return {
            **info,
            **({"operationParameters": stated | quoting} if quoting else {}),
            **({"userMetadata": ""} if self._quotes(note) else {}),
        }

    def _quotes(self, text: object) -> bool:
        return text is not None and self.redact(str(text)) != str(text)

    def _checkpoint(self, content: bytes) -> bytes:
        rows = old = pq.ParquetFile(pa.BufferReader(content), coerce_int96_timestamp_unit="us").read()
        for kind in {"add", "remove"}.intersection(rows.column_names):
            actions = rows[kind].combine_chunks()
            parts = dict(zip((field.name for field in actions.type), actions.flatten(), strict=True))
            gone = pa.array(
                [path is not None and self._is_gone(path) for path in parts["path"].to_pylist()], pa.bool_()
            )
            if names := [name for name in _STATISTICS if name in parts and pc.count(parts[name].filter(gone)).as_py()]:
                kept = pc.if_else(gone, None, pa.array(range(len(gone)), pa.int64()))
                # Unlike `parts`, a field has values where its struct is null, which Parquet needs of a required one.
                fields = [actions.field(name).take(kept) if name in names else actions.field(name) for name in parts]
                bare = pa.StructArray.from_arrays(fields, fields=list(actions.type), mask=actions.is_null())
                rows = rows.set_column(rows.schema.get_field_index(kind), rows.schema.field(kind), bare)
        if rows is old:
            return content
        return _padded(
            parquet_bytes(rows, compression="zstd", store_schema=False, write_statistics=False), len(content)
        )


def _padded(parquet: bytes, size: int) -> bytes:
    """Lengthens a Parquet file by a gap before its footer, which moves none of the places that the footer names."""
    footer = len(parquet) - 8 - struct.unpack("<I", parquet[-8:-4])[0]
    return parquet[:footer] + bytes(max(size - len(parquet), 0)) + parquet[footer:]


def _replace(table: DeltaSnapshot, path: Location, content: bytes) -> None:
    table.store.delete(_checksum_beside(path))
    overwrite(path, content)


def _checksum_beside(path: Location) -> list[Location]:
    """Returns the file that Hadoop checks a local file against. A missing one is no fault."""
    return [path.with_name(f".{path.name}.crc")] if isinstance(path, Path) else []

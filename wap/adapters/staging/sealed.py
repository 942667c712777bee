"""Seals and opens staging tables. An engine writes one as Parquet, one Delta commit seals it, and it never changes."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast
from urllib.parse import unquote

import pyarrow as pa
from deltalake import Schema

from wap.adapters.storage import store
from wap.adapters.storage.checksums import cached_checksum, checksums
from wap.adapters.storage.file_info import FileInfo
from wap.adapters.storage.parquet import find_files
from wap.adapters.tables.delta import actions, log
from wap.adapters.tables.delta.committer import tags_of
from wap.adapters.tables.delta.described import arrow_schema
from wap.core.location import Location, ObjectPath
from wap.core.model.batch import REJECTED, Batch, Contents, DataFile, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.schema_path import SchemaPath

_CHECKSUM, _FINGERPRINT = "wap.checksum", "wap.fingerprint"  # tags of an add action
_DOWNLOAD_BYTES = 2**30  # a larger batch on S3 has its ETags alone, so that a cluster's rows need not reach the driver


def seal(folder: Location, schema: pa.Schema, partition_by: Sequence[str], tags: Mapping[str, str]) -> StagedRows:
    """Makes a Delta table of the Parquet files in a folder, and logs the checksum of each."""
    if isinstance(folder, SchemaPath):
        return cast(StagedRows, folder.store.seal(folder, schema, partition_by, tags))
    found = find_files(folder, schema, partition_by)
    sizes = {file.path: file.size for own in found.values() for file in own}
    stored = dict(zip(sizes, store(folder).describe(list(sizes)), strict=True))
    is_too_large = isinstance(folder, ObjectPath) and sum(sizes.values()) > _DOWNLOAD_BYTES
    sums = {} if is_too_large else checksums(list(sizes))
    files = {key: tuple(replace(file, checksum=sums.get(file.path)) for file in own) for key, own in found.items()}
    adds = [_add(folder, file, key, schema, stored[file.path]) for key in files for file in files[key]]
    creation = actions.create_or_extend(None, schema, partition_by)
    log.write_commit(folder, 0, [actions.commit_info(tags), *creation, *adds])
    return StagedRows(schema, tuple(partition_by), files)


def reseal(folder: Location, rows: StagedRows, replaced: Mapping[DataFile, DataFile | None]) -> None:
    """Puts other files, or none, in the place of some that a staging table was sealed with. It keeps its tags."""
    old = {file.path for file in replaced}
    commit = log.read_commit(folder, 0) or []
    commit = [each for each in commit if "add" not in each or folder / unquote(each["add"]["path"]) not in old]
    for key, new in ((key, replaced.get(file)) for key, files in rows.files.items() for file in files):
        commit += [_add(folder, new, key, rows.schema, store(folder).describe([new.path])[0])] if new else []
    log.overwrite(log.commit_path(folder, 0), log.encoded(commit))


def open_staged(folder: Location) -> StagedRows | None:
    """Opens a staging table. Returns None if it is gone, a file's bytes have changed, or it has a later commit."""
    if isinstance(folder, SchemaPath):
        return cast(StagedRows | None, folder.store.open_staged(folder))
    commit = log.read_commit(folder, 0)  # delta-rs would report an empty partition value as null
    if commit is None:
        return None
    (metadata,) = log.of_kind(commit, "metaData")
    schema = arrow_schema(Schema.from_json(metadata["schemaString"]))
    files: dict[PartitionKey, list[DataFile]] = defaultdict(list)
    fingerprints: dict[DataFile, str | None] = {}
    for add in log.of_kind(commit, "add"):
        tags, rows = add.get("tags") or {}, json.loads(add["stats"])["numRecords"]
        file = DataFile(folder / unquote(add["path"]), add["size"], rows, add["stats"], tags.get(_CHECKSUM))
        fingerprints[file] = tags.get(_FINGERPRINT)
        files[log.key_of(add["partitionValues"], schema)].append(file)
    later_commit, *stored = store(folder).describe([log.commit_path(folder, 1), *(file.path for file in fingerprints)])
    if later_commit or not all(map(_is_as_sealed, fingerprints, fingerprints.values(), stored)):
        return None
    in_order = {key: tuple(sorted(found, key=lambda file: str(file.path))) for key, found in files.items()}
    return StagedRows(schema, tuple(metadata["partitionColumns"]), in_order)


def open_folder(folder: Location, declared: frozenset[PartitionKey] = frozenset()) -> Contents | None:
    """Opens a batch's rows and its rejected rows. Returns None if the rows are not as they were sealed."""
    staged = open_staged(folder)
    return Contents(folder, staged, open_staged(folder / REJECTED), declared) if staged else None


def open_contents(folder: Location, batch: Batch) -> Contents | None:
    """Opens a batch's contents. Returns None unless every row that was written is still there."""
    contents = None if batch.expired else open_folder(folder, batch.declared)
    return contents if contents and contents.total_rows == batch.rows else None


def sealed_checksums(folder: Location) -> list[str | None]:
    """Returns the checksums that the files had when they were sealed, whatever has become of them since."""
    return [(add.get("tags") or {}).get(_CHECKSUM) for add in log.of_kind(log.read_commit(folder, 0) or [], "add")]


def sealed_batch(folder: Location) -> str | None:
    """Returns the batch id that a staging table was tagged with."""
    tags = folder.store.tags(folder) if isinstance(folder, SchemaPath) else tags_of(log.read_commit(folder, 0) or [])
    return tags.get("batch")


def _add(folder: Location, file: DataFile, key: PartitionKey, schema: pa.Schema, stored: FileInfo | None) -> log.Action:
    tags = {_CHECKSUM: file.checksum, _FINGERPRINT: stored.fingerprint if stored else None}
    path = str(file.path).removeprefix(f"{folder}/")
    return actions.add(path, file, key, schema, tags={name: tag for name, tag in tags.items() if tag})


def _is_as_sealed(file: DataFile, fingerprint: str | None, stored: FileInfo | None) -> bool:
    """Tells whether a file is unchanged. A link or a copy changes the fingerprint too, so the checksum decides."""
    if stored is None or stored.size != file.size:
        return False
    if fingerprint in (None, stored.fingerprint):  # an earlier release sealed its files with their sizes alone
        return True
    return file.checksum is not None and cached_checksum(file.path, stored.fingerprint) == file.checksum


def drop_staged_bounds(staging: Location) -> None:
    """Rewrites each staged log that has bounds, as those of an earlier release do. No one but wap reads them."""
    first = f"/{log.LOG}/{0:020}.json"
    logs = [file.path for file in store(staging).files(staging) if file.path.endswith(first)]
    for folder in (staging / path.removesuffix(first) for path in logs):
        commit = log.read_commit(folder, 0) or []
        if (bare := list(map(_without_bounds, commit))) != commit:
            log.overwrite(log.commit_path(folder, 0), log.encoded(bare))


def _without_bounds(action: log.Action) -> log.Action:
    stats = json.loads(action["add"]["stats"]) if "add" in action else {}
    if not stats.get("minValues"):
        return action
    return {"add": {**action["add"], "stats": json.dumps({name: stats[name] for name in ("numRecords", "nullCount")})}}

"""A staging table: written by an engine as Parquet, sealed by one Delta commit, and never changed again."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

import pyarrow as pa
from deltalake import Schema

from wap.batch.model import REJECTED, Batch, Contents, DataFile, StagedRows
from wap.batch.partition import PartitionKey
from wap.lake import actions
from wap.lake.log import commit_path, key_of, of_kind, read_commit, write_commit
from wap.lake.parquet import find_files
from wap.lake.snapshot import arrow_schema
from wap.lake.storage import store
from wap.location import Location


def seal(folder: Location, schema: pa.Schema, partition_by: Sequence[str], tags: Mapping[str, str]) -> StagedRows:
    files = find_files(folder, schema, partition_by)
    adds = [actions.add(str(f.path).removeprefix(f"{folder}/"), f, key, schema) for key in files for f in files[key]]
    write_commit(folder, 0, [actions.commit_info(tags), *actions.make_room(None, schema, partition_by), *adds])
    return StagedRows(schema, tuple(partition_by), files)


def open_staged(folder: Location) -> StagedRows | None:
    """None unless it is as it was sealed, with all of its files and no later commit."""
    commit = read_commit(folder, 0)  # delta-rs would report an empty partition value as null
    if commit is None:
        return None
    (metadata,) = of_kind(commit, "metaData")
    schema = arrow_schema(Schema.from_json(metadata["schemaString"]))
    files: dict[PartitionKey, list[DataFile]] = defaultdict(list)
    for add in of_kind(commit, "add"):
        file = DataFile(
            folder / unquote(add["path"]), add["size"], json.loads(add["stats"])["numRecords"], add["stats"]
        )
        files[key_of(add["partitionValues"], schema)].append(file)
    sizes = {file.path: file.size for found in files.values() for file in found}
    if store(folder).sizes([commit_path(folder, 1), *sizes]) != [None, *sizes.values()]:
        return None
    in_order = {key: tuple(sorted(found, key=lambda file: str(file.path))) for key, found in files.items()}
    return StagedRows(schema, tuple(metadata["partitionColumns"]), in_order)


def open_folder(folder: Location, declared: frozenset[PartitionKey] = frozenset()) -> Contents | None:
    staged = open_staged(folder)
    return Contents(folder, staged, open_staged(folder / REJECTED), declared) if staged else None


def open_contents(folder: Location, batch: Batch) -> Contents | None:
    """None unless every row that was written is still there."""
    contents = None if batch.expired else open_folder(folder, batch.declared)
    return contents if contents and contents.total_rows == batch.rows else None


def sealed_batch(folder: Location) -> str | None:
    """The id that it was tagged with."""
    return next((info.get("wap.batch") for info in of_kind(read_commit(folder, 0) or [], "commitInfo")), None)

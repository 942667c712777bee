"""A staging table: written by an engine as Parquet, sealed by one Delta commit, and never changed again."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from deltalake import Schema

from wap.batch.model import REJECTED, Batch, Contents, DataFile, StagedRows
from wap.batch.partition import PartitionKey
from wap.lake import actions
from wap.lake.log import commit_path, key_of, of_kind, read_commit, write_commit
from wap.lake.parquet import find_files
from wap.lake.snapshot import arrow_schema


def seal(folder: Path, schema: pa.Schema, partition_by: Sequence[str], tags: Mapping[str, str]) -> StagedRows:
    files = find_files(folder, schema, partition_by)
    adds = [actions.add(f.path.relative_to(folder).as_posix(), f, key, schema) for key in files for f in files[key]]
    write_commit(folder, 0, [actions.commit_info(tags), *actions.make_room(None, schema, partition_by), *adds])
    return StagedRows(schema, tuple(partition_by), files)


def open_staged(folder: Path) -> StagedRows | None:
    """None unless it is as it was sealed, with all of its files and no later commit."""
    commit = read_commit(folder, 0)  # delta-rs would report an empty partition value as null
    if commit is None or commit_path(folder, 1).exists():
        return None
    (metadata,) = of_kind(commit, "metaData")
    schema = arrow_schema(Schema.from_json(metadata["schemaString"]))
    files: dict[PartitionKey, list[DataFile]] = defaultdict(list)
    for add in of_kind(commit, "add"):
        file = DataFile(
            folder / unquote(add["path"]), add["size"], json.loads(add["stats"])["numRecords"], add["stats"]
        )
        if not file.path.is_file() or file.path.stat().st_size != file.size:
            return None
        files[key_of(add["partitionValues"], schema)].append(file)
    in_order = {key: tuple(sorted(found, key=lambda file: file.path)) for key, found in files.items()}
    return StagedRows(schema, tuple(metadata["partitionColumns"]), in_order)


def open_contents(folder: Path, batch: Batch) -> Contents | None:
    """None unless every row that was written is still there."""
    staged = open_staged(folder)
    contents = staged and Contents(folder, staged, open_staged(folder / REJECTED), batch.declared)
    return contents if contents and sum(map(contents.rows, contents.keys)) == batch.rows else None

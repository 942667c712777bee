"""One version of a Delta table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import and_
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError, DeltaProtocolError

from wap.batch.partition import PartitionKey
from wap.errors import ServiceError, Unsupported
from wap.lake.log import key_of, of_kind, read_commit
from wap.sql.relations import FILE_NAME, DeltaVersion
from wap.sql.types import delta_schema

PLACEHOLDER = "_wap_placeholder"  # the only column of a table that a fence had to create
# With no other features than these, a table's Parquet files are exactly its rows.
_PLAIN_TO_READ = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "variantType"}


@dataclass(frozen=True)
class TableFile:
    logged_path: str  # as the log spells it, which a remove must repeat to the letter
    size: int
    rows: int | None

    @property
    def path(self) -> str:
        return unquote(self.logged_path).removeprefix("file://").removeprefix("file:")


def arrow_schema(schema: Schema) -> pa.Schema:
    return delta_schema(pa.schema(schema.to_arrow()))


@contextmanager
def delta_errors(location: Path) -> Iterator[None]:
    try:
        yield
    except DeltaProtocolError as error:
        raise Unsupported(f"The Delta table at {location} has a feature that wap cannot use yet: {error}") from error
    except DeltaError as error:
        reason = str(error).strip().splitlines()[0]
        raise ServiceError(
            f"The Delta table at {location} cannot be read: {reason}. Check its log, and repeat the call."
        ) from error


class Snapshot:
    def __init__(self, location: Path, version: int | None = None) -> None:
        self.location = location
        with delta_errors(location):
            self.delta = DeltaTable(location.as_uri(), version=version)
        self.version: int = self.delta.version()
        self.id = str(self.delta.metadata().id)
        self.partition_by = tuple(self.delta.metadata().partition_columns)
        schema = arrow_schema(self.delta.schema())
        self.schema = pa.schema([]) if schema.names == [PLACEHOLDER] else schema

    @classmethod
    def latest(cls, location: Path) -> Self | None:
        log = location / "_delta_log"
        # A first commit that was killed midway leaves a temporary file and no table.
        exists = log.is_dir() and any(path.suffix in (".json", ".parquet") for path in log.iterdir())
        return cls(location) if exists else None

    def relation(self, keys: Iterable[PartitionKey] | None = None) -> DeltaVersion:
        whole = keys is None or set(keys) >= self.files.keys()
        only = None if whole else tuple(key.values(self.schema) for key in keys or ())
        return DeltaVersion(self.location, self.version, self.schema, only)

    @cached_property
    def files(self) -> Mapping[PartitionKey, list[TableFile]]:
        with delta_errors(self.location):
            adds = pa.table(self.delta.get_add_actions(flatten=False))
        wanted = [name for name in ("path", "size_bytes", "num_records", "partition") if name in adds.column_names]
        files: dict[PartitionKey, list[TableFile]] = defaultdict(list)
        for add in adds.select(wanted).to_pylist():
            file = TableFile(add["path"], add["size_bytes"], add.get("num_records"))
            files[PartitionKey.of(add.get("partition") or {})].append(file)
        return dict(files)

    def rows(self, key: PartitionKey) -> int:
        return sum(map(self.rows_in, self.files.get(key, ())))

    def rows_in(self, file: TableFile) -> int:
        return int(pq.read_metadata(self.location / file.path).num_rows) if file.rows is None else file.rows

    def features_past_plain_parquet(self) -> list[str]:
        features = set(self.delta.protocol().reader_features or ()) - _PLAIN_TO_READ
        if self.delta.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            features.add("columnMapping")
        return sorted(features)

    def dataset(self, only: Iterable[Mapping[str, object]] | None = None, *, named: bool = False) -> Any:
        """The rows as an Arrow dataset. `named` adds `FILE_NAME`."""
        import pyarrow.dataset as ds
        from pyarrow.fs import LocalFileSystem

        if features := self.features_past_plain_parquet():
            raise Unsupported(
                f"The Delta table at {self.location} uses {' and '.join(features)}, which the embedded engine does "
                "not read. Use --engine spark."
            )
        wanted = None if only is None else list(only)
        by_layout = wanted is not None and all(set(values) == set(self.partition_by) for values in wanted)
        paths, partitions = [], []
        for key in map(PartitionKey.of, wanted or ()) if by_layout else self.files:
            partition = self._matching([key.values(self.schema)])
            for file in self.files.get(key, ()):
                paths.append(str(self.location / file.path))
                partitions.append(partition & (ds.field(FILE_NAME) == file.path) if named else partition)
        parquet = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")
        schema = self.schema.append(pa.field(FILE_NAME, pa.string())) if named else self.schema
        dataset = ds.FileSystemDataset.from_paths(paths, schema, parquet, LocalFileSystem(), partitions)
        return dataset if wanted is None or by_layout else dataset.filter(self._matching(wanted))

    def _matching(self, partitions: Sequence[Mapping[str, object]]) -> pc.Expression:
        if half := len(partitions) // 2:  # a chain of thousands would overflow Arrow's stack
            return self._matching(partitions[:half]) | self._matching(partitions[half:])
        tests = [
            pc.field(name).is_null()
            if value is None
            else pc.field(name) == pa.scalar(value, self.schema.field(name).type)
            for name, value in partitions[0].items()
        ]
        return reduce(and_, tests, pc.scalar(True))

    def changes_since(self, version: int) -> dict[PartitionKey, int] | None:
        """The last version in which each partition's rows changed. None where the log no longer tells."""
        changed: dict[PartitionKey, int] = {}
        for number in range(version + 1, self.version + 1):
            if (commit := read_commit(self.location, number)) is None:
                return None
            for action in (*of_kind(commit, "add"), *of_kind(commit, "remove")):
                if action["dataChange"]:
                    values = action.get("partitionValues") or {}
                    if set(values) != set(self.partition_by):
                        return None
                    changed[key_of({name: text or None for name, text in values.items()}, self.schema)] = number
        return changed

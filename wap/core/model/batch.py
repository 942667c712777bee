"""A batch as the ledger records it, and its rows as they lie in staging."""

import hashlib
import json
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from wap.core.location import Location
from wap.core.model.partition import PartitionKey, Selection, in_order
from wap.core.model.reading import Reading
from wap.core.model.shape import Shape
from wap.core.model.source_notes import SourceNotes
from wap.core.sql.relations import Files, Table
from wap.core.sql.types import type_name

# Inside a batch's folder. Delta leaves names that start with an underscore alone.
INPUT, REJECTED, CANDIDATES, SCRATCH = "_input", "_rejected", "_candidates", "_scratch"
RAW, SET_ASIDE = "_raw", "_set_aside"  # the rows before the standing recipe, and those that it quarantined
ADOPTED = ""  # the folder of a batch that stands for an adoption, as its rows are the table's own
STREAM = "stream-"  # starts the id of a micro-batch
UNNAMED = "\tunnamed "  # starts the identity of a frame that was sent with no id, as no id can


class Mode(StrEnum):
    """The way in which a publication changes a partition's rows."""

    REPLACE = "replace"
    APPEND = "append"
    MERGE = "merge"
    RECHECK = "recheck"  # an append of no rows, which has the partition audited as it stands
    ADOPT = "adopt"
    ROLLBACK = "rollback"
    ERASE = "erase"  # it is in no partition's history, whose versions lose the rows instead

    @property
    def adds(self) -> bool:
        return self in (Mode.APPEND, Mode.MERGE, Mode.RECHECK)


class Part(NamedTuple):
    """One file of a source, or a Delta table that is a source."""

    name: str  # its path, relative to the project if it is inside
    digest: str  # of a file's bytes; for a Delta table, it lasts until rows are deleted or overwritten


@dataclass(frozen=True)
class Provenance:
    """Where a batch came from, and how it was staged."""

    code: str | None = None  # the version of the job
    inputs: Sequence[str] = ()  # the project's tables that it read
    paths: Sequence[str] = ()  # from which its source can be read again
    content: str | None = None  # a digest of what they held
    version: int | None = None  # of the Delta table at that path
    left_out: int = 0  # how many of its files earlier batches had
    lost_files: bool = False  # its folder no longer has some files that earlier batches had
    seconds: float | None = None  # how long staging took
    shape: str | None = None  # the id of the shape in which its source came
    follows: str | None = None  # the shape in which that source came before
    intake: str | None = None  # the standing recipe and the adaptations that it was staged under
    cleaning: str | None = None  # the folder under which the ledger has what the recipe's steps did
    fault: str | None = None  # why those steps could not run
    made_at: str | None = None  # when its rows were made, where they come from other tables of the project
    readings: Sequence[Reading] = ()  # what its job read of those through wap
    notes: Mapping[str, Any] = field(default_factory=dict)  # its `SourceNotes`, as JSON
    erased: Mapping[str, int] = field(default_factory=dict)  # rows of erased keys that were left out, by partition

    @property
    def source(self) -> str:
        """A name for the source that stays the same from one of its files to the next."""
        return _undated(self.paths[0]) if self.paths else (self.code or "").rpartition("@")[0]

    @property
    def folders(self) -> set[str]:
        return {_undated(str(PurePosixPath(path).parent)) for path in self.paths}


def stream_of(batch: str) -> str:
    """Returns the prefix that the ids of a stream's batches share, or an empty string for any other batch."""
    return batch.rpartition("-")[0] + "-" if batch.startswith(STREAM) else ""


def _undated(path: str) -> str:
    return re.sub(r"\d+", "0", path)


@dataclass(frozen=True)
class Batch:
    """The rows of one write, as the ledger records them."""

    table: str
    id: str
    folder: str  # inside the table's staging folder
    source: str
    content: str | None  # a digest of the source, where it has one before it is read
    schema: pa.Schema
    partition_by: tuple[str, ...]
    declared: frozenset[PartitionKey]
    rows: int
    identity: str  # equal for writes of the same rows, whatever types the contract gave them
    sent_at: datetime  # this field and those below may change when it is sent again
    mode: Mode = Mode.REPLACE
    complete: bool = False  # no more rows are expected for its partitions
    group: Mapping[str, str] = field(default_factory=dict)  # by table, the batches that pass or are held with it
    discarded: frozenset[PartitionKey] = frozenset()  # held partitions that a person has given up
    position: int = 0  # among the table's writes
    expired: bool = False
    provenance: Provenance = Provenance()
    repairs: str | None = None  # the batch whose held rows it has. It takes that one's identity and position
    selection: Selection = field(default_factory=lambda: Selection({}))  # what `--partition` said
    written_at: datetime | None = None  # when it was first sent

    @property
    def is_named(self) -> bool:
        """Whether its sender gave it an id, which says that it is a write of its own."""
        return self.identity != self.provenance.content and not self.identity.startswith(UNNAMED)

    @property
    def is_empty(self) -> bool:
        """Whether it stands for an append or a merge that had nothing new."""
        return self.mode.adds and not self.schema

    @property
    def is_repair(self) -> bool:
        """Whether it is a repair. A batch that was staged again from its source is none, and has its own incidents."""
        return bool(self.repairs and not self.provenance.shape)


@dataclass(frozen=True)
class DataFile:
    path: Location
    size: int
    rows: int
    stats: str  # Delta's JSON
    checksum: str | None = None  # of its bytes, as they were sealed


class Rows(Protocol):
    """Partitions that an engine can read."""

    @property
    def schema(self) -> pa.Schema: ...

    @property
    def partition_by(self) -> tuple[str, ...]: ...

    @property
    def files(self) -> Mapping[PartitionKey, object]: ...

    def rows(self, key: PartitionKey) -> int: ...

    def relation(self, keys: Iterable[PartitionKey]) -> Table: ...


@dataclass(frozen=True)
class StagedRows:
    """A staging Delta table as it was sealed."""

    schema: pa.Schema
    partition_by: tuple[str, ...]
    files: Mapping[PartitionKey, tuple[DataFile, ...]]

    def rows(self, key: PartitionKey) -> int:
        return sum(file.rows for file in self.files.get(key, ()))

    def only(self, keys: Container[PartitionKey]) -> "StagedRows":
        return replace(self, files={key: files for key, files in self.files.items() if key in keys})

    def is_all_null(self, column: str) -> bool:
        """Tells whether the files' statistics show that the column has only nulls."""
        files = [file for files in self.files.values() for file in files]
        return bool(files) and all(json.loads(file.stats)["nullCount"].get(column) == file.rows for file in files)

    def relation(self, keys: Iterable[PartitionKey]) -> Files:
        return Files(tuple(file.path for key in keys for file in self.files.get(key, ())), self.schema)


def schema_version(schema: pa.Schema) -> str:
    """Returns a digest that is equal for schemas with the same columns and types, in any order."""
    return digest(*sorted(f"{each.name} {type_name(each.type)}" for each in schema))[:12]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Subject:
    """The rows that an audit judges."""

    folder: Location  # the audit may keep files here
    staged: Rows
    rejected: StagedRows | None  # rows with a value that did not cast, as they were sent
    declared: frozenset[PartitionKey]

    @cached_property
    def keys(self) -> list[PartitionKey]:
        whole_table = () if self.staged.partition_by else (PartitionKey(),)
        rejected = self.rejected.files if self.rejected else ()
        return in_order({*self.staged.files, *rejected, *self.declared, *whole_table})

    def rows(self, key: PartitionKey) -> int:
        return self.staged.rows(key) + (self.rejected.rows(key) if self.rejected else 0)

    @property
    def total_rows(self) -> int:
        return sum(map(self.rows, self.keys))


@dataclass(frozen=True)
class Contents(Subject):
    """All that a batch's folder holds."""

    staged: StagedRows
    shape: Shape = field(default_factory=Shape)  # known only as it is staged
    notes: SourceNotes = field(default_factory=SourceNotes)  # known only as it is staged

    def only(self, keys: Iterable[PartitionKey]) -> "Contents":
        kept = frozenset(keys)
        rejected = self.rejected and self.rejected.only(kept)
        return Contents(self.folder, self.staged.only(kept), rejected, self.declared & kept)

"""The forms that a caller's data takes: a source, its stream of rows, and the sheet of each file."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from wap.adapters.tables.format import Snapshot
from wap.core.model.batch import Part
from wap.core.model.reading import Reading
from wap.core.model.source_notes import Flaw
from wap.core.sql.relations import Frame, TableVersion


@dataclass(frozen=True, kw_only=True)
class _TextFacts:
    """The facts that reading files showed about their columns, beyond the types."""

    loose: frozenset[str] = frozenset()  # columns of text that carried no type
    quoted: frozenset[str] = frozenset()  # those of them that JSON marked as strings, and so are not numbers
    sparse: bool = False  # a column that it lacks is null, as a key left out of JSON is
    spelt: Mapping[str, str] = field(default_factory=dict)  # each column's name in the file, where that differs
    formats: Mapping[str, str] = field(default_factory=dict)  # of the columns that hold dates as text
    left_out: frozenset[str] = frozenset()  # the keys that some JSON record lacks
    nulled: frozenset[str] = frozenset()  # the keys that some JSON record gives as null


@dataclass(frozen=True)
class Stream(_TextFacts):
    """Arrow batches in Delta's types, which can be read once."""

    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]
    flaws: Callable[[], Iterable[Flaw]] = tuple  # all are known only once the batches have been read


@dataclass(frozen=True)
class Sheet(_TextFacts):
    """One file's rows, with names and values as they are spelt there. Unlike a stream, it can be read again."""

    schema: pa.Schema
    read: Callable[[], Iterator[pa.RecordBatch]]
    semicolons: bool = False  # they separate its fields, as is usual where the comma is the decimal mark
    flaws: set[Flaw] = field(default_factory=set)  # reading it to its end adds to them
    notes: Sequence[str] = ()  # warnings about how it is read


@dataclass(frozen=True)
class Source:
    """The data that a caller sent, identified but not yet read."""

    description: str
    content: str | None  # a digest, where there is one without reading the rows
    open: Callable[[Path], Stream | Frame | TableVersion]  # takes a folder in which to keep the input
    parts: tuple[Part, ...] = ()  # its files
    only: Callable[[Collection[Part]], "Source"] | None = None  # gives a source of just those files
    table: Snapshot | None = None  # the Delta table that it is


@dataclass(frozen=True)
class QueryResult:
    """The rows of a source that is a SQL query or a table's name."""

    rows: Any  # an Arrow table or a DataFrame
    description: str
    content: str | None  # a digest, where they are one version of a Delta table
    code: str | None  # the query's version
    readings: Sequence[Reading]  # of the project's tables

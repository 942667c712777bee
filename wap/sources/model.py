from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from wap.batch.columns import require_usable_names
from wap.batch.model import Part
from wap.errors import UsageError
from wap.lake.snapshot import Snapshot
from wap.sources.limits import require_within_limits
from wap.sql.relations import DeltaVersion, Frame
from wap.sql.types import delta_schema


@dataclass(frozen=True)
class Stream:
    """Arrow batches in Delta's types, which can be read once."""

    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]
    loose: frozenset[str] = frozenset()  # columns of text that carried no type
    quoted: frozenset[str] = frozenset()  # those of them that JSON marked as strings, and so are not numbers
    sparse: bool = False  # a column that it lacks is null, as a key left out of JSON is
    spelt: Mapping[str, str] = field(default_factory=dict)  # each column's name in the file, where that differs
    formats: Mapping[str, str] = field(default_factory=dict)  # of the columns that hold dates as text


@dataclass(frozen=True)
class Sheet:
    """One file's rows, with names and values as they are spelt there. Unlike a stream, it can be read again."""

    schema: pa.Schema
    read: Callable[[], Iterator[pa.RecordBatch]]
    loose: frozenset[str] = frozenset()  # these three are as in `Stream`
    quoted: frozenset[str] = frozenset()
    sparse: bool = False
    semicolons: bool = False  # they separate its fields, as is usual where the comma is the decimal mark
    spelt: Mapping[str, str] = field(default_factory=dict)
    formats: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Source:
    description: str
    content: str | None  # a digest, where there is one without reading the rows
    open: Callable[[Path], Stream | Frame | DeltaVersion]  # takes a folder in which to keep the input
    parts: tuple[Part, ...] = ()  # its files
    only: Callable[[Collection[Part]], "Source"] | None = None  # gives a source of just those files
    table: Snapshot | None = None  # the Delta table that it is


def arrow_stream(schema: pa.Schema, batches: Iterable[pa.RecordBatch], name: str) -> Stream:
    require_within_limits(schema, name)
    require_usable_names(schema.names)
    # pandas turns an unnamed index into a column as soon as a frame has been filtered.
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    target = delta_schema(
        pa.schema([f for f in schema if not (f.name in index and f.name.startswith("__index_level_"))])
    )
    if not target.names:
        raise UsageError(f"There are no columns in {name}. Check what made it.")
    return Stream(target, (conform(batch.select(target.names), target, name) for batch in batches))


def conform(batch: pa.RecordBatch, schema: pa.Schema, name: str) -> pa.RecordBatch:
    columns = []
    for column, wanted in zip(batch.columns, schema, strict=True):
        try:
            columns.append(column.cast(wanted.type))
        except pa.ArrowInvalid as error:
            fault = "has nanoseconds, and Delta keeps microseconds" if "timestamp" in str(error) else "has a bad value"
            raise UsageError(f"Column {wanted.name} of {name} {fault}. Round or cast it, and resend.") from None
    return pa.RecordBatch.from_arrays(columns, schema=schema)

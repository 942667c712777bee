"""Limits on the size of a source's parts. Each is above what users bring, and is checked before the work it bounds."""

import pyarrow as pa

from wap.core.errors import UsageError
from wap.core.sql.nesting import storage_type
from wap.core.sql.types import MAX_TYPE_LEVELS

MAX_COLUMNS = 4_096  # MySQL's limit; PostgreSQL's is 1,600 and SQL Server's 1,024
MAX_LINE = 16 * 2**20  # characters, also of a record that takes several lines
MAX_JSON_DEPTH = 100  # MongoDB's limit
MAX_AVRO_BLOCK = 2**28  # bytes, packed or not; writers aim at 64 kB, but some make one block of a whole frame
MAX_AVRO_HEADER = 2**24  # bytes, which is 4 kB for each of the most columns
CELLS_AT_ONCE = 2**22  # some 32 MB, however wide the rows
THREADS = min(pa.cpu_count(), 4)  # of a reader; Python's own share of the work leaves no more of them busy
IN_MEMORY_BYTES = 320 * 2**20  # of a source's rows; with their casts and their sorted copy, they stay within 1 GB


def has_room() -> bool:
    """Tells whether a reader may keep the rows that it has parsed, to save parsing them again."""
    return bool(pa.total_allocated_bytes() < IN_MEMORY_BYTES)


def require_within_limits(schema: pa.Schema, name: str) -> None:
    """Refuses a schema that is too wide or deep. As in Parquet, each field is a column, and a map a list of structs."""
    level, columns = schema.types, len(schema)
    for _ in range(MAX_TYPE_LEVELS + 1):
        if columns > MAX_COLUMNS:
            raise too_many_columns(name)
        inner = [_inner_types(type_) for type_ in level]
        columns += sum(len(types) - 1 for types in inner if types)
        if not (level := [type_ for types in inner for type_ in types]):
            return
    raise nested_too_deeply(name)


def _inner_types(type_: pa.DataType) -> list[pa.DataType]:
    stored = storage_type(type_)
    return [stored.field(position).type for position in range(stored.num_fields)]


def rows_at_once(schema: pa.Schema) -> int:
    return min(CELLS_AT_ONCE // len(schema), 2**16)  # Arrow's own default, for narrow rows


def too_many_columns(name: str) -> UsageError:
    return UsageError(
        f"There are more than {MAX_COLUMNS:,} columns in {name}, which is the limit. "
        "Split the table, or put the rare columns in one map or JSON column."
    )


def nested_too_deeply(name: str) -> UsageError:
    return UsageError(
        f"A column of {name} is nested over the limit of {MAX_TYPE_LEVELS} levels. Flatten it, or send it as JSON text."
    )


def line_too_long(name: str, line: int) -> UsageError:
    return UsageError(
        f"{name}, line {line} starts a record over the limit of {MAX_LINE:,} characters. "
        "Split it, or close the quote or bracket that it leaves open."
    )

"""Reads the first rows of a few files, which show what each column's values look like."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import pyarrow as pa

from wap.adapters.storage.parquet import open_file
from wap.core.location import Location
from wap.core.model.batch import StagedRows
from wap.core.schema_path import SchemaPath

T = TypeVar("T")
_FILES = 4  # spread over all of them; on object storage each costs requests
HEAD_ROWS = 500  # of a file; a form that one value in a hundred has is all but sure to be among them


def staged_heads(rows: StagedRows) -> list[pa.Table]:
    return heads_of(spread([file.path for files in rows.files.values() for file in files]), {})


def spread(items: Sequence[T]) -> Sequence[T]:
    """Picks a few of the items, evenly spaced."""
    return items[:: max(-(-len(items) // _FILES), 1)]


def heads_of(paths: Sequence[Location], names: Mapping[str, str]) -> list[pa.Table]:
    """Returns the first rows of each file that can be read, with the columns renamed by `names`."""
    in_schema = [path for path in paths if isinstance(path, SchemaPath)]
    found: list[pa.Table] = in_schema[0].store.rows.heads(in_schema, HEAD_ROWS) if in_schema else []
    for path in (path for path in paths if path not in in_schema):
        # The call that needs the rows of a lost or broken file reports it.
        with suppress(OSError, pa.ArrowException, StopIteration), open_file(path) as file:
            head = pa.Table.from_batches([next(file.iter_batches(batch_size=HEAD_ROWS, use_threads=False))])
            found.append(head.rename_columns([names.get(name, name) for name in head.column_names]))
    return found

"""Reads Parquet files, and keeps the dictionaries of their text, so that each distinct value is worked on once."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from wap.adapters.storage import store
from wap.adapters.storage.parquet import read_batches
from wap.core.location import Location
from wap.core.schema_path import SchemaPath

_ENCODED = pa.dictionary(pa.int32(), pa.string())
_PLAIN_BYTES = 4  # the least that a text takes outside a dictionary


def read_encoded(paths: Iterable[Location], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Yields rows as `read_batches` does, but a column of text that repeats may be dictionary-encoded."""
    texts = {field.name for field in schema if field.type == pa.string()}
    for path in paths:
        if isinstance(path, SchemaPath):
            yield from read_batches([path], schema)
            continue
        with store(path).open(path) as source:
            footer = pq.read_metadata(source)
            coded = texts.intersection(repetitive(footer))
            shape = pa.schema(f.with_type(_ENCODED) if f.name in coded else f for f in schema)
            file = pq.ParquetFile(source, metadata=footer, read_dictionary=coded, coerce_int96_timestamp_unit="us")
            for group in range(footer.num_row_groups):  # each has dictionaries of its own
                for batch in file.iter_batches(row_groups=[group], columns=schema.names, use_threads=False):
                    yield batch.select(schema.names).cast(shape)


def repetitive(footer: pq.FileMetaData) -> Iterator[str]:
    """Yields the columns that are so small that, if they are text, they must be in a dictionary."""
    chunks = map(footer.row_group(0).column, range(footer.num_columns)) if footer.num_row_groups else ()
    return (each.path_in_schema for each in chunks if each.total_uncompressed_size < _PLAIN_BYTES * each.num_values)

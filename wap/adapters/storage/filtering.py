"""Copies a Parquet file without some of its rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types as kinds

from wap.adapters.storage import store
from wap.adapters.storage.parquet import open_file
from wap.core.location import Location
from wap.core.sql.types import TIMESTAMP

# Arrow reads Spark's INT96 as nanoseconds, which Delta has for nothing else, and cannot filter delta-rs's views.
_PLAIN = {pa.timestamp("ns"): TIMESTAMP, pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


def stored_schema(path: Location) -> pa.Schema:
    """Returns a file's columns as Spark means them."""
    with store(path).open(path) as file:
        return pa.schema(map(_plain, pq.ParquetFile(file).schema_arrow))


def copy_without(source: Location, rows: Sequence[int], target: Location) -> int:
    """Leaves out the rows at these positions, and returns how many stay. Equal files give equal copies."""
    schema = stored_schema(source)
    with open_file(source) as file, store(target).write(target) as sink:
        kept = np.ones(file.metadata.num_rows, bool)
        kept[np.asarray(rows, np.int64)] = False
        with pq.ParquetWriter(sink, schema, store_decimal_as_integer=True) as writer:
            notes = file.metadata.metadata or {}  # they tell the calendar
            writer.add_key_value_metadata(
                {name: note for name, note in sorted(notes.items()) if name != b"ARROW:schema"}
            )
            start = 0
            for group in (file.read_row_group(number) for number in range(file.num_row_groups)):
                if (own := kept[start : start + len(group)]).any():
                    writer.write_table(group.cast(schema).filter(own))
                start += len(group)
    return int(kept.sum())


def _plain(field: pa.Field) -> pa.Field:
    type_ = field.type
    if kinds.is_struct(type_):
        return field.with_type(pa.struct(map(_plain, type_)))
    if kinds.is_map(type_):
        return field.with_type(pa.map_(_plain(type_.key_field), _plain(type_.item_field)))
    if kinds.is_list(type_):
        return field.with_type(pa.list_(_plain(type_.value_field)))
    return field.with_type(_PLAIN.get(type_, type_))

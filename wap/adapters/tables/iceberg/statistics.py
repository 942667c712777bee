"""Takes a data file's statistics from its footer, as far as the table's properties ask for them."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow.parquet as pq
from pyiceberg.schema import Schema
from pyiceberg.utils.truncate import truncate_upper_bound_text_string

from wap.adapters.storage.parquet import column_statistics

COLUMN_MODE = "write.metadata.metrics.column."
_DEFAULT_MODE = "write.metadata.metrics.default"
_COUNTED_COLUMNS = 100  # as in Iceberg's own writers
_BYTES = {"INT32": 4, "INT64": 8}


class Statistics:
    def __init__(self, schema: Schema, properties: Mapping[str, str]) -> None:
        default = properties.get(_DEFAULT_MODE, "truncate(16)")
        modes = ((each, properties.get(COLUMN_MODE + each.name, default).lower()) for each in schema.fields)
        self._fields = {
            each.name: (each.field_id, mode) for each, mode in [*modes][:_COUNTED_COLUMNS] if mode != "none"
        }

    def of(self, footer: pq.FileMetaData, bounded: Collection[str]) -> dict[str, Any]:
        """Returns them as a manifest has them. Only the `bounded` columns get bounds: whole numbers, times or text."""
        counts, nulls, lower, upper = {}, {}, {}, {}
        for name, parts in column_statistics(footer, self._fields):
            id_, mode = self._fields[name]
            counts[id_], nulls[id_] = footer.num_rows, sum(part.null_count for part in parts)
            if name in bounded and mode != "counts" and (bounds := _bounds(parts, mode)):
                lower[id_], upper[id_] = bounds
        found = {"value_counts": counts, "null_value_counts": nulls, "lower_bounds": lower, "upper_bounds": upper}
        return {"record_count": footer.num_rows, **found}


def _bounds(parts: list[pq.Statistics], mode: str) -> tuple[bytes, bytes] | None:
    """Returns the least and the greatest value. Only text may be cut, as Spark answers min and max from the others."""
    parts = [part for part in parts if part.num_values]
    if not parts or not all(part.has_min_max for part in parts):
        return None
    low, high = min(part.min_raw for part in parts), max(part.max_raw for part in parts)
    if size := _BYTES.get(parts[0].physical_type):
        return low.to_bytes(size, "little", signed=True), high.to_bytes(size, "little", signed=True)
    length = int(found[0]) if (found := re.search(r"\d+", mode)) else None
    above = truncate_upper_bound_text_string(high.decode(), length)
    if above is None or "\ud800" in above:  # what follows U+D7FF is no character
        return None
    return low.decode()[:length].encode(), above.encode()

"""Reads dates that Spark or Hive wrote in the legacy calendar, which is Julian before 15 October 1582."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.adapters.storage.parquet import open_file
from wap.core.errors import Unsupported
from wap.core.location import Location
from wap.core.sql.nesting import FieldPath, dotted, fields_within, map_leaves
from wap.core.sql.types import TIMESTAMP

_FIRST_GREGORIAN_DAY = -141_427  # 1582-10-15
_FIRST_AGREED_MOMENT = -2_208_988_800 * 10**6  # 1900-01-01; before it, the shift depends on Java's old zone rules
_DAYS_SINCE_JULIAN_EPOCH = 2_472_670  # from 1 March 4801 BC to 1970


@dataclass(frozen=True)
class LegacyCalendar:
    name: str  # of the file or the frame
    dates: bool  # otherwise only its timestamps are in that calendar

    @classmethod
    def of(cls, footer: Mapping[bytes, bytes] | None, name: str) -> Self | None:
        """Finds the calendar from the marks that a writer leaves in a Parquet footer. None means today's."""
        footer = footer or {}
        spark = [int(number) for number in re.findall(rb"\d+", footer.get(b"org.apache.spark.version", b""))[:2]]
        marked = b"org.apache.spark.legacyDateTime" in footer or footer.get(b"writer.date.proleptic") == b"false"
        if marked or [] < spark < [3, 0]:
            return cls(name, dates=True)
        return cls(name, dates=False) if b"org.apache.spark.legacyINT96" in footer or [] < spark < [3, 1] else None

    @classmethod
    def needed_by(cls, path: Location, dated: pa.Schema) -> Self | None:
        """Finds the calendar of a table's file, but only if it changes a value in the `dated` columns."""
        with open_file(path) as file:
            if (calendar := cls.of(file.metadata.metadata, str(path))) is None:
                return None
            stored = [name for name in dated.names if name in file.schema_arrow.names]
            batches = (batch.cast(pa.schema(map(dated.field, stored))) for batch in file.iter_batches(columns=stored))
            return calendar if any(not calendar.rebase(batch).equals(batch) for batch in batches) else None

    def rebase(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Gives each date the year, month and day that its writer meant, and refuses a timestamp before 1900."""
        timed = dated_columns(batch.schema)
        columns = [
            map_leaves(column, field.type, self._rebased, (field.name,)) if field.name in timed else column
            for field, column in zip(batch.schema, batch.columns, strict=True)
        ]
        return pa.RecordBatch.from_arrays(columns, schema=batch.schema)

    def _rebased(self, values: pa.Array, type_: pa.DataType, path: FieldPath) -> pa.Array:
        if type_ == TIMESTAMP and pc.less(values.cast(pa.int64()), _FIRST_AGREED_MOMENT).true_count:
            raise Unsupported(
                f"{dotted(path)} in {self.name} has a timestamp before 1900 in the legacy (Julian) calendar, which "
                "only Spark reads exactly. Send such a file as a Spark DataFrame, and use --engine spark for a table."
            )
        if not (kinds.is_date(type_) and self.dates):
            return values
        days = values.cast(pa.int32()).fill_null(0).to_numpy().astype(np.int64)
        days = np.where(days < _FIRST_GREGORIAN_DAY, _from_julian(days), days)
        return pa.array(days.astype(np.int32), type_, mask=values.is_null().to_numpy(zero_copy_only=False))


def dated_columns(schema: pa.Schema) -> list[str]:
    """Lists the columns that hold a date or a timestamp at any depth. One with no zone is never in the old calendar."""
    return list({path[0]: None for path, field in fields_within(schema) if field.type in (pa.date32(), TIMESTAMP)})


def _from_julian(days: np.ndarray) -> np.ndarray:
    # Years are counted from March, so that the leap day comes last.
    years, quarter_days = np.divmod(4 * (days + _DAYS_SINCE_JULIAN_EPOCH) + 3, 1461)
    months, fifths = np.divmod(5 * (quarter_days // 4) + 2, 153)
    month_starts = ((years - 4800 - 1970) * 12 + months + 2).astype("datetime64[M]")
    return np.asarray(month_starts.astype("datetime64[D]").astype(np.int64) + fifths // 5)

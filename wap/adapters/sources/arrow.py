"""Converts a typed source's Arrow batches to Delta's types, with no value changed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.sources.limits import require_within_limits
from wap.adapters.sources.logical_types import require_distinct_fields, to_delta_schema
from wap.adapters.sources.pandas_index import PandasIndex
from wap.adapters.tables.delta.calendars import LegacyCalendar
from wap.core.errors import UsageError
from wap.core.model.columns import ExpectedColumns, require_usable_names
from wap.core.sql.nesting import FieldPath, dotted, map_leaves, paired_fields, with_inner_types
from wap.core.sql.types import is_number

_UUID = pa.binary(16)
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_UUID_DASHES = (8, 12, 16, 20)  # each stands after so many digits


@dataclass(frozen=True)
class Conversion:
    """The plan by which one source's batches become batches in Delta's types."""

    name: str  # of the file or the frame
    schema: pa.Schema
    index: PandasIndex
    calendar: LegacyCalendar | None

    @classmethod
    def of(cls, sent: pa.Schema, name: str, expected: ExpectedColumns, stated: Mapping[FieldPath, pa.DataType]) -> Self:
        """Plans the conversion, or refuses the source. `stated` has the types that a file's footer gives."""
        require_within_limits(sent, name)
        require_usable_names(sent.names)
        require_distinct_fields(sent)
        index = PandasIndex.of(sent, name)
        schema = to_delta_schema(index.columns(sent), name, stated, expected.type_at)
        if not schema.names:
            raise UsageError(f"There are no columns in {name}. Check what made it.")
        require_usable_names(schema.names)
        return cls(name, schema, index, LegacyCalendar.of(sent.metadata, name))

    def of_another(self, name: str) -> Self:
        """Returns the same plan for another source, which its errors then name."""
        calendar = self.calendar and replace(self.calendar, name=name)
        return replace(self, name=name, index=replace(self.index, name=name), calendar=calendar)

    def apply(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in self.index.as_columns(batches):
            batch = conform(batch, self.schema, self.name)
            _require_utf8(batch, self.name)
            yield self.calendar.rebase(batch) if self.calendar else batch


def _require_utf8(batch: pa.RecordBatch, name: str) -> None:
    """Refuses text that is not UTF-8, which Parquet's reader lets through and an engine would quote in its error."""
    for field, column in zip(batch.schema, batch.columns, strict=True):
        if kinds.is_string(field.type) or kinds.is_nested(field.type):
            try:
                column.validate(full=True)
            except pa.ArrowInvalid as error:
                fault = "text that is not UTF-8" if "UTF8" in str(error) else "a value that its type cannot hold"
                raise UsageError(f"Column {field.name} of {name} has {fault}. Mend it, and resend.") from None


def conform(batch: pa.RecordBatch, schema: pa.Schema, name: str) -> pa.RecordBatch:
    """Casts the columns by position, and a struct's fields by name. A value that would change refuses the source."""

    def cast(values: pa.Array, type_: pa.DataType, path: FieldPath) -> pa.Array:
        values = values.storage if isinstance(values, pa.ExtensionArray) else values
        if values.type == _UUID and type_ == pa.string():  # no other bytes of a fixed size become text
            return _uuid_text(values)
        try:
            return values.cast(type_)
        except pa.ArrowNotImplementedError:  # such as the string views of Polars, before pyarrow 18
            raise UsageError(
                f"Column {dotted(path)} of {name} is a {values.type}, which pyarrow {pa.__version__} cannot convert. "
                "Upgrade pyarrow, or cast the column."
            ) from None
        except pa.ArrowInvalid:
            if kinds.is_timestamp(values.type) and values.type.unit == "ns":
                raise nanoseconds_error(path, name) from None
            raise UsageError(
                f"Column {dotted(path)} of {name} has a bad value. Round or cast it, and resend."
            ) from None

    if batch.schema == schema and not any(map(kinds.is_nested, schema.types)):
        return batch.replace_schema_metadata(schema.metadata)
    columns = [
        column.cast(field.type) if column.type == field.type else map_leaves(column, field.type, cast, (field.name,))
        for column, field in zip(batch.columns, schema, strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def nanoseconds_error(path: FieldPath, name: str) -> UsageError:
    return UsageError(
        f"Column {dotted(path)} of {name} has nanoseconds, and wap keeps microseconds. Round or cast it, and resend."
    )


def shared_type(earlier: pa.DataType, later: pa.DataType) -> pa.DataType | None:
    """Finds the type in which two files' values of one column can stand together, if there is one."""
    if earlier == later or kinds.is_null(later):
        return earlier
    if kinds.is_null(earlier):
        return later
    if pairs := paired_fields(later, earlier):
        inner = [shared_type(first.type, second.type) for second, first in pairs]
        return None if any(type_ is None for type_ in inner) else with_inner_types(earlier, inner)
    # Arrow would round a decimal into a double. Other numbers it widens, or fails on a value that does not fit.
    if not (is_number(earlier) and is_number(later)) or kinds.is_decimal(earlier) != kinds.is_decimal(later):
        return None
    both = [pa.schema([("value", type_)]) for type_ in (earlier, later)]
    widened = pa.unify_schemas(both, promote_options="permissive").field(0).type
    return None if kinds.is_decimal256(widened) else widened


def _uuid_text(values: pa.Array) -> pa.Array:
    octets = np.frombuffer(values.buffers()[1] or b"", np.uint8, 16 * len(values), 16 * values.offset)
    digits = _HEX_DIGITS[np.stack([octets >> 4, octets & 15], axis=1)].reshape(len(values), 32)
    text = np.ascontiguousarray(np.insert(digits, _UUID_DASHES, ord("-"), axis=1))
    absent = values.is_null().to_numpy(zero_copy_only=False)
    return pa.array(text.view("S36").ravel(), pa.string(), mask=absent)

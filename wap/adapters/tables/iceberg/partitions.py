"""Iceberg's partition specs and values, as wap's partition columns and keys."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.partitioning import PARTITION_FIELD_ID_START, PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import parse_transform

from wap.adapters.tables.iceberg.columns import arrow_schema
from wap.core.contract.time_partitions import TimePartition
from wap.core.model.partition import can_partition

IDENTITY = "identity"
_UNITS = ("year", "month", "day", "hour")
_EPOCH_YEAR, _HOUR_MICROS = 1970, 3_600_000_000


@dataclass(frozen=True)
class PartitionColumn:
    """A field of a partition spec that wap can judge by."""

    name: str  # a `TimePartition`, unless the table has the column
    type: pa.DataType
    source_id: int
    transform: str

    def value(self, stored: Any) -> Any:
        """Returns the column's value in a partition, from what a manifest has."""
        if stored is None:
            return None
        if self.transform in ("year", "month"):
            years, month = divmod(stored, 12) if self.transform == "month" else (stored, 0)
            return date(_EPOCH_YEAR + years, month + 1, 1)
        return pa.scalar(stored * _HOUR_MICROS if self.transform == "hour" else stored, self.type).as_py()

    def stored(self, value: Any) -> Any:
        if value is None or not isinstance(value, date):
            return value
        if self.transform in ("year", "month"):
            years = value.year - _EPOCH_YEAR
            return years * 12 + value.month - 1 if self.transform == "month" else years
        number = pa.scalar(value, self.type).value
        return number // _HOUR_MICROS if self.transform == "hour" else number

    def of_rows(self, source: pa.Array) -> pa.Array:
        """Returns a time partition's value for each of these times."""
        return pc.floor_temporal(source, unit=self.transform).cast(self.type)


def fields_of(spec: PartitionSpec) -> dict[tuple[int, str], int]:
    """Returns the position of each field by its source and its transform. A void one divides nothing."""
    return {(f.source_id, str(f.transform)): n for n, f in enumerate(spec.fields) if str(f.transform) != "void"}


def partition_columns(spec: PartitionSpec, schema: Schema, wanted: Collection[str]) -> list[PartitionColumn]:
    """Lists the fields that wap can judge by. The days of a date are that date itself, if it is `wanted` so."""
    by_id, types, found = {field.field_id: field.name for field in schema.fields}, arrow_schema(schema), []
    for source_id, transform in fields_of(spec):
        if (name := by_id.get(source_id)) is None:
            continue
        type_, derived = types.field(name).type, TimePartition(name, transform)
        is_date = (transform, type_) == ("day", pa.date32()) and derived.lower() not in map(str.lower, wanted)
        if is_date or (transform == IDENTITY and can_partition(type_)):
            found.append(PartitionColumn(name, type_, source_id, transform))
        elif transform in _UNITS and derived.lower() not in map(str.lower, types.names):
            found.append(PartitionColumn(derived, derived.type(type_), source_id, transform))
    return found


def new_spec(schema: Schema, partition_by: Sequence[str], spec_id: int = 0) -> PartitionSpec:
    """Returns the spec for a contract's `partition_by`."""
    fields = []
    for number, name in zip(count(PARTITION_FIELD_ID_START), partition_by):
        source, transform = (name.source, name.unit) if isinstance(name, TimePartition) else (name, IDENTITY)
        field = next(field for field in schema.fields if field.name.lower() == source.lower())
        own = field.name if transform == IDENTITY else f"{field.name}_{transform}"
        fields.append(PartitionField(field.field_id, number, parse_transform(transform), own))
    return PartitionSpec(*fields, spec_id=spec_id)


def described(spec: PartitionSpec, schema: Schema) -> list[str]:
    """Spells each field as a contract would."""
    named = ((schema.find_column_name(source_id), transform) for source_id, transform in fields_of(spec))
    return [str(name) if kind == IDENTITY else f"{kind}{'s' * (kind in _UNITS)}({name})" for name, kind in named]

"""Iceberg's schemas, whose fields have ids, as wap's, whose fields have names."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyarrow import types as kinds
from pyiceberg import types as iceberg
from pyiceberg.schema import Schema
from pyiceberg.types import IcebergType, ListType, MapType, NestedField, StructType

from wap.core.errors import Unsupported
from wap.core.sql.nesting import FieldPath, dotted, inner_fields
from wap.core.sql.types import TIMESTAMP, TIMESTAMP_NTZ, a_type, find_field, type_name

FIELD_ID = b"PARQUET:field_id"
NARROW = (pa.int8(), pa.int16())  # Iceberg has no such types, and stores them as int
_ARROW: dict[IcebergType, pa.DataType] = {
    iceberg.BooleanType(): pa.bool_(),
    iceberg.IntegerType(): pa.int32(),
    iceberg.LongType(): pa.int64(),
    iceberg.FloatType(): pa.float32(),
    iceberg.DoubleType(): pa.float64(),
    iceberg.DateType(): pa.date32(),
    iceberg.TimestampType(): TIMESTAMP_NTZ,
    iceberg.TimestamptzType(): TIMESTAMP,
    iceberg.StringType(): pa.string(),
    iceberg.BinaryType(): pa.binary(),
}
_ICEBERG = {arrow: own for own, arrow in _ARROW.items()} | dict.fromkeys(NARROW, iceberg.IntegerType())
_PROMOTIONS = {(pa.int32(), pa.int64()), (pa.float32(), pa.float64())}


def children(type_: IcebergType) -> Sequence[NestedField]:
    """Lists what a struct, a list or a map holds, in the order of `inner_fields`."""
    if isinstance(type_, MapType):
        return type_.key_field, type_.value_field
    if isinstance(type_, ListType):
        return (type_.element_field,)
    return type_.fields if isinstance(type_, StructType) else ()


def arrow_schema(schema: Schema) -> pa.Schema:
    """Returns the columns as wap has them, and refuses one of a type that wap lacks."""
    return pa.schema([(field.name, _arrow_type(field.field_type, (field.name,))) for field in schema.fields])


def _arrow_type(type_: IcebergType, path: FieldPath) -> pa.DataType:
    if isinstance(type_, iceberg.DecimalType):
        return pa.decimal128(type_.precision, type_.scale)
    if type_.is_primitive and type_ in _ARROW:
        return _ARROW[type_]
    if not (
        inner := [pa.field(each.name, _arrow_type(each.field_type, (*path, each.name))) for each in children(type_)]
    ):
        raise Unsupported(
            f"{dotted(path)} has Iceberg's type {type_}, which wap can neither audit nor write. Use a table that has "
            "it as a string."
        )
    if isinstance(type_, StructType):
        return pa.struct(inner)
    return pa.map_(inner[0].type, inner[1].type) if isinstance(type_, MapType) else pa.list_(inner[0].type)


def with_ids(field: NestedField) -> pa.Field:
    """Returns the field as a data file has it: with its id at every depth, and required where the table says so."""
    type_, inner = field.field_type, [with_ids(each) for each in children(field.field_type)]
    if isinstance(type_, StructType):
        arrow = pa.struct(inner)
    elif inner:
        arrow = pa.map_(*inner) if isinstance(type_, MapType) else pa.list_(*inner)
    else:
        arrow = _arrow_type(type_, (field.name,))
    return pa.field(field.name, arrow, not field.required, {FIELD_ID: str(field.field_id)})


def grown(fields: Sequence[NestedField], sent: Iterable[pa.Field], ids: Iterator[int]) -> list[NestedField]:
    """Returns the fields with the wider types and the new fields that were sent. New ones take the next `ids`."""
    by_name = pa.struct(sent)
    known = {field.name.lower() for field in fields}
    own = [
        field.model_copy(update={"field_type": _grown_type(field.field_type, same, ids)})
        if (same := find_field(by_name, field.name))
        else field
        for field in fields
    ]
    return own + [
        NestedField(next(ids), f.name, _new_type(f.type, ids)) for f in by_name if f.name.lower() not in known
    ]


def _new_type(type_: pa.DataType, ids: Iterator[int]) -> IcebergType:
    if inner := grown((), inner_fields(type_), ids):
        if kinds.is_map(type_):
            inner[0] = inner[0].model_copy(update={"required": True})
        return _holding(inner, is_struct=kinds.is_struct(type_))
    if kinds.is_null(type_):
        raise Unsupported("A column holds nothing but nulls, and so has no type. State its type under columns.")
    return iceberg.DecimalType(type_.precision, type_.scale) if kinds.is_decimal(type_) else _ICEBERG[type_]


def _grown_type(type_: IcebergType, sent: pa.Field, ids: Iterator[int]) -> IcebergType:
    if inner := children(type_):
        return _holding(grown(inner, inner_fields(sent.type), ids), is_struct=isinstance(type_, StructType))
    old, new = _arrow_type(type_, (sent.name,)), pa.int32() if sent.type in NARROW else sent.type
    is_longer = (
        kinds.is_decimal(old) and kinds.is_decimal(new) and old.scale == new.scale and old.precision < new.precision
    )
    if old == new or (old, new) in _PROMOTIONS or is_longer:
        return _new_type(new, ids)
    raise Unsupported(
        f"Iceberg cannot change {sent.name} from {type_name(old)} to {a_type(new)}. It widens only an int to a bigint, "
        "a float to a double, and a decimal to more digits before the point. Keep the type, or use a new column."
    )


def _holding(inner: Sequence[NestedField], *, is_struct: bool) -> IcebergType:
    if is_struct:
        return StructType(*inner)
    if len(inner) == 1:
        return ListType(inner[0].field_id, inner[0].field_type, inner[0].required)
    key, value = inner
    return MapType(key.field_id, key.field_type, value.field_id, value.field_type, value.required)

"""Turns an Avro file's schema into Arrow's types, and into a plain schema by which its rows are decoded.

The plain schema describes the same bytes with no logical types, text, enums or maps. So no value passes through a
Python type that could change it, as datetime would cut nanoseconds and dict would drop a repeated key.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import pyarrow as pa

from wap.adapters.sources.avro_container import damaged
from wap.adapters.sources.limits import MAX_COLUMNS, nested_too_deeply, too_many_columns
from wap.adapters.sources.logical_types import unsupported_type
from wap.core.errors import UsageError
from wap.core.sql.nesting import ELEMENT, KEY, VALUE, FieldPath, dotted
from wap.core.sql.types import MAX_PRECISION, MAX_TYPE_LEVELS

_PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
_LOGICAL = {
    ("int", "date"): pa.date32(),
    **{("long", f"timestamp-{word}"): pa.timestamp(unit, "UTC") for word, unit in _UNITS.items()},
    **{("long", f"local-timestamp-{word}"): pa.timestamp(unit) for word, unit in _UNITS.items()},
    **{("string", logical): pa.string() for logical in ("uuid", "char", "varchar")},  # the last two are Hive's
}
_NOT_IN_DELTA = ("time-millis", "time-micros", "duration", "big-decimal", "variant")
_WIDER = {("int", "long"): pa.int64(), ("double", "float"): pa.float64()}  # the unions that Spark makes one type of


@dataclass(frozen=True)
class AvroType:
    plain: Any  # the Avro schema to decode by
    decoded: pa.DataType  # holds what that gives
    arrow: pa.DataType  # what the writer meant


@dataclass(frozen=True)
class AvroSchema:
    row: AvroType
    symbols: Mapping[FieldPath, pa.Array]  # of each enum
    notes: Sequence[str]


def parse_schema(text: bytes, name: str) -> AvroSchema:
    """Reads the schema in a file's header, or refuses the file."""
    walk = _Walk(name)
    try:
        schema = json.loads(text)
        if [_kind(branch) for branch in _branches(schema)] not in (["record"], ["error"]):
            raise UsageError(f"The values in {name} are not records of one type. Write each as a field of a record.")
        return AvroSchema(walk.type_of(schema, (), ""), walk.symbols, walk.notes)
    except RecursionError:
        raise nested_too_deeply(name) from None
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise damaged(name, "its header has no valid Avro schema") from None


@dataclass
class _Walk:
    """One pass over a schema. It checks the limits as it goes, since a few names can stand for billions of fields."""

    name: str  # of the file
    symbols: dict[FieldPath, pa.Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _named: dict[str, Any] = field(default_factory=dict)  # by full name
    _entered: set[str] = field(default_factory=set)  # the records that the walk is inside
    _next_column: Callable[[], int] = field(default_factory=lambda: count(1).__next__)
    _next_name: Callable[[], str] = field(default_factory=lambda: map("t{}".format, count()).__next__)

    def type_of(self, schema: Any, path: FieldPath, namespace: str) -> AvroType:
        if len(path) > MAX_TYPE_LEVELS + 1:
            raise nested_too_deeply(self.name)
        if isinstance(schema, list):
            return self._union(schema, path, namespace)
        schema = schema if isinstance(schema, dict) else {"type": schema}
        self._require_a_delta_type(schema, path)
        match kind := schema["type"]:
            case "record" | "error":
                type_ = self._record(schema, path, self._define(schema, namespace))
            case "array":
                type_ = _array(self.type_of(schema["items"], (*path, ELEMENT), namespace))
            case "map":
                inner = {KEY: "string", VALUE: schema["values"]}
                key, value = (self.type_of(each, (*path, step), namespace) for step, each in inner.items())
                entries = _array(self._struct([(KEY, key), (VALUE, value)]))
                type_ = AvroType(entries.plain, entries.decoded, pa.map_(key.arrow, value.arrow))
            case _ if kind in ("enum", "fixed") or kind in _PRIMITIVES:
                return self._leaf(schema, path, namespace)
            case _:
                full_name = own if (own := _full_name(kind, namespace)) in self._named else kind
                return self.type_of(self._named[full_name], path, full_name.rpartition(".")[0])
        self._note_ignored(schema, path)
        return type_

    def _define(self, schema: Mapping[str, Any], namespace: str) -> str:
        full_name = _full_name(schema["name"], schema.get("namespace", namespace))
        if self._named.setdefault(full_name, schema) != schema:
            raise ValueError("a name has two meanings")
        return full_name

    def _record(self, schema: Mapping[str, Any], path: FieldPath, full_name: str) -> AvroType:
        if full_name in self._entered:
            raise UsageError(
                f"Column {dotted(path)} of {self.name} has the recursive type {full_name}, which tables lack. "
                "Flatten it, or send it as JSON text."
            )
        if path and not schema["fields"]:
            raise unsupported_type(path, self.name, "a record with no fields")
        self._entered.add(full_name)
        namespace = full_name.rpartition(".")[0]
        fields = [(f["name"], self.type_of(f["type"], (*path, f["name"]), namespace)) for f in schema["fields"]]
        self._entered.remove(full_name)
        return self._struct(fields)

    def _struct(self, fields: Sequence[tuple[str, AvroType]]) -> AvroType:
        plain = [{"name": name, "type": type_.plain} for name, type_ in fields]
        return AvroType(
            {"type": "record", "name": self._next_name(), "fields": plain},
            pa.struct([(name, type_.decoded) for name, type_ in fields]),
            pa.struct([(name, type_.arrow) for name, type_ in fields]),
        )

    def _union(self, schema: Sequence[Any], path: FieldPath, namespace: str) -> AvroType:
        """Gives a union the type that Spark gives it: its one type, the wider of two numbers, or else a struct."""
        branches = _branches(schema)
        kinds = sorted(map(_kind, branches))
        if "union" in kinds:
            raise ValueError("a union holds a union")
        if len(branches) < 2:
            whole = self.type_of(branches[0] if branches else "null", path, namespace)
            plain = [whole.plain]
        elif (wider := _WIDER.get((kinds[0], kinds[1]))) and not kinds[2:] and not any(map(_annotation, branches)):
            self._count_column()
            whole, plain = AvroType(None, wider, wider), list(map(_kind, branches))
        else:
            named = {f"member{position}": branch for position, branch in enumerate(branches)}
            members = [(name, self.type_of(branch, (*path, name), namespace)) for name, branch in named.items()]
            # A record of one field is encoded as that field is, and tells which branch was taken.
            whole, plain = self._struct(members), [self._struct([member]).plain for member in members]
        in_order = ["null" if _kind(branch) == "null" else plain.pop(0) for branch in schema]
        return AvroType(in_order, whole.decoded, whole.arrow)

    def _leaf(self, schema: Mapping[str, Any], path: FieldPath, namespace: str) -> AvroType:
        self._count_column()
        plain: Any = schema["type"]
        if plain == "enum":
            self._define(schema, namespace)
            self.symbols[path] = pa.array(schema["symbols"], pa.string())
            plain, decoded, base = "int", pa.int32(), pa.string()
        elif plain == "fixed":
            self._define(schema, namespace)
            if type(size := schema["size"]) is not int or size < 0:
                raise ValueError("a size is no count")
            plain, decoded, base = {"type": "fixed", "name": self._next_name(), "size": size}, pa.binary(), pa.binary()
        elif plain == "string":
            plain, decoded, base = "bytes", pa.binary(), pa.string()
        else:
            decoded = base = _PRIMITIVES[plain]
        if (logical := self._logical_type(schema, path)) is None:
            self._note_ignored(schema, path)
        return AvroType(plain, decoded, logical or base)

    def _logical_type(self, schema: Mapping[str, Any], path: FieldPath) -> pa.DataType | None:
        """Returns None where there is none, or where it is unknown or invalid, so that Avro says to ignore it."""
        kind, logical = schema["type"], str(schema.get("logicalType"))
        if logical == "decimal" and kind in ("bytes", "fixed"):
            precision, scale = schema.get("precision"), schema.get("scale", 0)
            most = (8 * schema["size"] - 1) * math.log10(2) if kind == "fixed" else math.inf
            if type(precision) is not int or type(scale) is not int or not (0 <= scale <= precision <= most):
                return None
            if precision > MAX_PRECISION:
                raise unsupported_type(path, self.name, f"the Avro type decimal({precision},{scale})")
            return pa.decimal128(precision, scale) if precision else None
        if (kind, logical, schema.get("size")) == ("fixed", "uuid", 16):
            return pa.uuid()
        if schema.get("adjust-to-utc") is False:  # Iceberg's way to say that a timestamp has no zone
            return _LOGICAL.get((kind, f"local-{logical}")) or _LOGICAL.get((kind, logical))
        return _LOGICAL.get((kind, logical))

    def _require_a_delta_type(self, schema: Mapping[str, Any], path: FieldPath) -> None:
        if (annotation := _annotation(schema)) in _NOT_IN_DELTA or annotation.startswith("interval"):
            raise unsupported_type(path, self.name, f"the Avro type {annotation:.40}")

    def _note_ignored(self, schema: Mapping[str, Any], path: FieldPath) -> None:
        if path and "logicalType" in schema:
            self.notes.append(
                f"The column {dotted(path)} is read as a plain Avro {schema['type']}, because its logical type "
                f"{schema['logicalType']!r:.40} is unknown or invalid."
            )

    def _count_column(self) -> None:
        if self._next_column() > MAX_COLUMNS:
            raise too_many_columns(self.name)


def _array(item: AvroType) -> AvroType:
    return AvroType({"type": "array", "items": item.plain}, pa.list_(item.decoded), pa.list_(item.arrow))


def _branches(schema: Any) -> list[Any]:
    """Lists the types other than null that a value can have."""
    return [branch for branch in (schema if isinstance(schema, list) else [schema]) if _kind(branch) != "null"]


def _kind(schema: Any) -> str:
    return "union" if isinstance(schema, list) else str(schema["type"] if isinstance(schema, dict) else schema)


def _annotation(schema: Any) -> str:
    """Returns the logical type, or the type that Spark notes on a number, such as an interval, or else nothing."""
    notes = schema if isinstance(schema, dict) else {}
    return str(notes.get("logicalType") or notes.get("spark.sql.catalyst.type") or "")


def _full_name(name: str, namespace: str | None) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name

"""Reads JSON text as the list, struct or map that its column is, with text at the leaves for the casts to judge."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.sources.json_records import DECODER, as_text
from wap.adapters.sources.model import Stream
from wap.adapters.sources.spelling import plain_value
from wap.core.contract.text_format import TextFormat
from wap.core.model.columns import ExpectedColumns, StagedColumn
from wap.core.sql.casts import Cast, lossless_cast
from wap.core.sql.nesting import inner_fields, with_inner_types
from wap.core.sql.relations import RESERVED_PREFIX
from wap.core.sql.text import all_of, quote

PARSED_PREFIX = f"{RESERVED_PREFIX}parsed_"  # followed by the position of the column that holds the text

_Converter = Callable[[Any], Any]  # raises ValueError for a value of another shape


def with_parsed_json(rows: Stream, expected: ExpectedColumns) -> Stream:
    """Adds a parsed column beside each column of text that should be nested. It is null where the text does not fit."""
    types = {name: type_ for name in sorted(rows.loose) if (type_ := expected.type(name)) and kinds.is_nested(type_)}
    added = {name: pa.field(_parsed_name(rows.schema, name), _with_text_leaves(type_)) for name, type_ in types.items()}
    converters = {name: _converter(type_, expected.contract.format) for name, type_ in types.items()}

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in rows.batches:
            for name, field in added.items():
                texts = batch[name].dictionary_encode()
                values = [_parsed(text, converters[name]) for text in texts.dictionary.to_pylist()]
                batch = batch.append_column(field, pa.array(values, field.type).take(texts.indices))
            yield batch

    return replace(rows, schema=pa.schema([*rows.schema, *added.values()]), batches=batches()) if added else rows


def cast_from_json(column: StagedColumn, landed: pa.Schema, expected: ExpectedColumns) -> StagedColumn:
    """Returns the column as cast from its parsed copy, if it has one. A row that does not fit keeps its text."""
    if column.sent is None or (name := _parsed_name(landed, column.sent.name)) not in landed.names:
        return column
    target, stated = expected.type(column.name), expected.stated(column.name) is not None
    if (cast := lossless_cast(quote(name), landed.field(name).type, target, stated=stated)) is None:
        return column
    return replace(column, type=target, cast=Cast(cast.value, all_of([f"{quote(name)} IS NOT NULL", cast.fits])))


def _parsed_name(schema: pa.Schema, column: str) -> str:
    return f"{PARSED_PREFIX}{schema.get_field_index(column)}"


def _with_text_leaves(type_: pa.DataType) -> pa.DataType:
    if kinds.is_map(type_):
        return pa.map_(pa.string(), _with_text_leaves(type_.item_type))
    if kinds.is_nested(type_):
        return with_inner_types(type_, [_with_text_leaves(field.type) for field in inner_fields(type_)])
    return pa.string()


def _parsed(text: str, convert: _Converter) -> Any:
    try:
        value = DECODER.decode(text)
        if "\\ud" in text.lower():
            json.dumps(value, ensure_ascii=False, default=repr).encode()  # half a surrogate pair is not text
        return convert(value)
    except (ValueError, RecursionError):
        return None


def _converter(type_: pa.DataType, stated: TextFormat) -> _Converter:
    if kinds.is_map(type_):
        key, item = _converter(type_.key_type, stated), _converter(type_.item_type, stated)
        return _requiring(dict, lambda value: [(key(name) or name, item(each)) for name, each in value.items()])
    if kinds.is_list(type_):
        element = _converter(type_.value_type, stated)
        return _requiring(list, lambda value: list(map(element, value)))
    if kinds.is_struct(type_):
        return _requiring(dict, _struct_converter(type_, stated))
    # JSON's own numbers have one spelling, so only its strings are read by the contract's format.
    return lambda value: plain_value(value, type_, stated) if isinstance(value, str) else as_text(value)


def _struct_converter(type_: pa.StructType, stated: TextFormat) -> _Converter:
    names = {_normalized(field.name): field.name for field in type_} | {field.name: field.name for field in type_}
    converters = {field.name: _converter(field.type, stated) for field in type_}

    def convert(value: dict[str, Any]) -> dict[str, Any]:
        fields = {}
        for key, each in value.items():
            name = names.get(key) or names.get(_normalized(key))
            if name in fields or (name is None and each is not None):
                raise ValueError("a value would be lost")
            if name:
                fields[name] = converters[name](each)
        return fields

    return convert


def _normalized(name: str) -> str:
    return "_".join(name.lower().split())


def _requiring(kind: type, convert: _Converter) -> _Converter:
    def checked(value: Any) -> Any:
        if value is not None and not isinstance(value, kind):
            raise ValueError("it has another shape")
        return None if value is None else convert(value)

    return checked

"""Writes the SQL for a salted hash of some columns. It is the same on both engines, and whatever types a copy has.

The ledger keeps these hashes for good, so their spelling must never change.
"""

from collections.abc import Iterable

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.sql.casts import lossless_cast
from wap.core.sql.text import literal, quote
from wap.core.sql.types import find_field, is_number, type_name

_NULL = "'-'"


def salted_hash(salt: str, columns: Iterable[pa.Field], schema: pa.Schema) -> str:
    """Hashes `columns` of a row of `schema`. One that it lacks, or a text that does not cast, counts as null."""
    texts = (
        _text(quote(own.name), own.type, each.type) if (own := find_field(schema, each.name)) else _NULL
        for each in columns
    )
    return f"sha2(concat_ws(',', {literal(salt)}, {', '.join(texts)}), 256)"


def as_column(column: pa.Field, schema: pa.Schema) -> str:
    """Returns the value that a row of `schema` has for a column, in the column's type, or else null."""
    own = find_field(schema, column.name)
    return _converted(quote(own.name), own.type, column.type) if own else _null(column.type)


def _converted(value: str, source: pa.DataType, target: pa.DataType) -> str:
    if source != target and kinds.is_struct(source) and kinds.is_struct(target):
        parts = (
            _converted(_inside(value, own), own.type, each.type)
            if (own := find_field(source, each.name))
            else _null(each.type)
            for each in target
        )
        fields = ", ".join(f"{literal(each.name)}, {part}" for each, part in zip(target, parts, strict=True))
        return f"CASE WHEN {value} IS NOT NULL THEN named_struct({fields}) END"
    if cast := lossless_cast(value, source, target, stated=True):
        return f"CASE WHEN {cast.fits} THEN {cast.value} END" if cast.fits else cast.value
    if kinds.is_list(source) and kinds.is_list(target):
        return f"transform({value}, _wap_item -> {_converted('_wap_item', source.value_type, target.value_type)})"
    has_text = not (kinds.is_nested(source) or kinds.is_floating(source) or kinds.is_binary(source))
    return f"CAST({value} AS STRING)" if kinds.is_string(target) and has_text else _null(target)


def _text(value: str, source: pa.DataType, target: pa.DataType, depth: int = 0) -> str:
    """Returns a text that is never null, and tells a value apart from every other."""

    def each_of(array: str, own: pa.DataType, wanted: pa.DataType) -> str:
        item = f"_wap_item_{depth}"
        return f"array_join(transform({array}, {item} -> {_text(item, own, wanted, depth + 1)}), ',')"

    if kinds.is_struct(source) and kinds.is_struct(target):
        parts = [
            _text(_inside(value, own), own.type, each.type, depth) if (own := find_field(source, each.name)) else _NULL
            for each in target
        ]
    elif kinds.is_map(source) and kinds.is_map(target):
        parts = [each_of(f"map_keys({value})", source.key_type, target.key_type)]
        parts += [each_of(f"map_values({value})", source.item_type, target.item_type)]
    elif kinds.is_list(source) and kinds.is_list(target):
        parts = [each_of(value, source.value_type, target.value_type)]
    elif kinds.is_nested(target):
        return _NULL
    else:
        texts = [_plain_text(_converted(value, source, target), target)]
        if source != target and is_number(source) and is_number(target):  # in a widened column, it may not fit
            texts.append(_plain_text(value, source))
        return f"coalesce({', '.join(texts)}, {_NULL})"
    return f"CASE WHEN {value} IS NULL THEN {_NULL} ELSE concat('(', concat_ws(',', {', '.join(parts)}), ')') END"


def _plain_text(value: str, type_: pa.DataType) -> str:
    if kinds.is_string(type_) or kinds.is_binary(type_):
        return f"md5({value})"  # so that no text can pass for two
    if kinds.is_floating(type_):  # the engines print a float differently, and agree on its decimals
        digits = (f"CAST(try_cast(CAST({value} AS DOUBLE) AS DECIMAL(38, {scale})) AS STRING)" for scale in (24, 0))
        return f"coalesce({', '.join(digits)}, CAST(({value}) > 0 AS STRING))"
    return f"CAST({value} AS STRING)"


def _inside(struct: str, field: pa.Field) -> str:
    return f"{struct}[{literal(field.name)}]"


def _null(type_: pa.DataType) -> str:
    return f"CAST(NULL AS {type_name(type_)})"

"""Carries over a schema object's properties: their names, types, keys and bounds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.sql.relations import RESERVED_PREFIX
from wap.core.sql.text import literal, quote
from wap.core.sql.types import TIMESTAMP, find_field, is_number, is_time
from wap.features.onboarding.odcs.draft import Draft, Property
from wap.features.onboarding.odcs.fields import Part, Uncarried
from wap.features.onboarding.odcs.types import NUMBER_FORMATS, java_regex, number, property_type, typed

# A classification is free text, so any that is not known to be harmless makes a column sensitive.
_HARMLESS = {"public", "open", "internal", "unclassified", "unrestricted", "none"}
_ROUNDING = {pa.float32(): 2e-7, pa.float64(): 1e-15}  # the relative error of a quotient of such numbers


def read_columns(owner: Part, path: tuple[str, ...] = ()) -> tuple[Property, ...]:
    found: dict[str, Property] = {}
    for part in owner.parts("properties"):
        with part.carrying():
            name = part.physical_name()
            if name.lower() in found or name.startswith(RESERVED_PREFIX):
                raise Uncarried("its name is taken, by another property or by wap")
            found[name.lower()] = _property(part, (*path, name))
    return tuple(found.values())


def _property(part: Part, names: tuple[str, ...]) -> Property:
    fields, nested = read_columns(part, names), None
    if fields and all(field.stated_type is not None for field in fields):
        nested = pa.struct([(field.names[-1], field.type) for field in fields])
    elif "items" in part and (item := _item(part.part("items"), names)) is not None:
        nested = pa.list_(item)
    type_, length = property_type(part, nested)
    if type_ is not None and type_ != nested:
        if "items" in part:
            part.part("items").decline("the column's physicalType is used instead")
        fields = tuple(kept for field in fields if (kept := _within(type_, field)))
    return Property(part, names, type_, length, fields)


def _within(physical: pa.DataType, field: Property) -> Property | None:
    """Returns a property with the type that its owner's physicalType gives it, or None if that lacks it."""
    inner = find_field(physical, field.names[-1]) if kinds.is_struct(physical) else None
    if inner is None:
        field.part.decline("its owner's physicalType has no such field")
        return None
    for key in ("logicalType", "physicalType") if inner.type != field.stated_type else ():
        field.part.part(key).decline("its owner's physicalType is used instead")
    return replace(field, stated_type=inner.type)


def _item(part: Part, names: tuple[str, ...]) -> pa.DataType | None:
    item = _property(part, names)
    for inner in item.with_fields():
        limits = [key for key in ("required", "unique", "logicalTypeOptions", "quality") if inner.part.get(key)]
        inner.part.take("required", "unique")
        for key in limits + ["physicalType"] * (inner.max_length is not None):
            inner.part.part(key).decline("wap checks the type of an array's items, but not their values")
    return item.stated_type


def carry_columns(draft: Draft) -> None:
    draft.contract["partition_by"] = _flagged(draft, "partitioned", "partitionKeyPosition")
    draft.contract["key"] = _flagged(draft, "primaryKey", "primaryKeyPosition")
    if draft.contract["key"]:
        _note_uniqueness_scope(draft, draft.part.part("primaryKey"), draft.contract["key"])
    draft.contract["sensitive"] = [column.names[0] for column in draft.columns if _is_sensitive(draft, column)]
    for column in draft.columns:
        if column.stated_type is None:
            draft.expect(column.part, "expect_column_to_exist", {"column": column.column})
    for subject in draft.properties:
        for key, carry in (("required", _required), ("unique", _unique)):
            with subject.part.carrying(key):
                if subject.part.get(key, bool):
                    carry(draft, subject)
        if subject.max_length is not None:
            with subject.part.carrying("physicalType"):
                _length("max_value", draft, subject, subject.max_length)
        options = subject.part.part("logicalTypeOptions")
        for key, carry_option in _OPTIONS.items():
            if key in options:
                with options.carrying(key):
                    carry_option(draft, subject, options.get(key))


def _flagged(draft: Draft, flag: str, position: str) -> list[str]:
    """Returns the columns that have a flag, in the order of their stated positions."""
    ranked = []
    for subject in draft.properties:
        with subject.part.carrying(flag, position):
            place = subject.part.get(position, int, -1)
            if not subject.part.get(flag, bool):
                if place > 0:
                    raise Uncarried(f"{position} is set, but {flag} is not true")
                continue
            if subject.names[1:]:
                raise Uncarried("only a top-level column can have this")
            if flag == "partitioned" and subject.stated_type is not None:
                subject.require(_names_partitions, "a type whose values can name partitions")
            ranked.append((place if place > 0 else float("inf"), subject.names[0]))
    return [name for _, name in sorted(ranked, key=lambda pair: pair[0])]


def _names_partitions(type_: pa.DataType) -> bool:
    return not (kinds.is_floating(type_) or kinds.is_nested(type_) or kinds.is_binary(type_))


def _is_sensitive(draft: Draft, column: Property) -> bool:
    sensitive = False
    for part in _with_inner_parts(column.part):
        with part.carrying("classification"):
            if str(part.get("classification", default="public")).lower() in _HARMLESS:
                continue
            if column.names[0] in draft.contract["partition_by"]:
                raise Uncarried("a partition column cannot be sensitive, so its values will appear in reports")
            sensitive = True
    return sensitive


def _with_inner_parts(part: Part) -> list[Part]:
    inner = [*part.parts("properties"), *([part.part("items")] if "items" in part else [])]
    return [part, *(found for each in inner for found in _with_inner_parts(each))]


def _required(draft: Draft, subject: Property) -> None:
    if subject.names[1:]:
        parent = ".".join(map(quote, subject.names[:-1]))
        draft.rule(f"{'.'.join(subject.names)}_required", f"{parent} IS NULL OR {subject.sql} IS NOT NULL")
    else:
        draft.expect(subject.part, "expect_column_values_to_not_be_null", {"column": subject.column})


def _unique(draft: Draft, subject: Property) -> None:
    if draft.contract["key"] != [subject.column]:
        draft.expect(subject.part, "expect_column_values_to_be_unique", {"column": subject.column})
    _note_uniqueness_scope(draft, subject.part.part("unique"), [subject.column])


def _note_uniqueness_scope(draft: Draft, part: Part, columns: list[str]) -> None:
    if not set(draft.contract["partition_by"]) <= set(columns):
        draft.per_partition(part)


def _bound(side: str, exclusive: bool, draft: Draft, subject: Property, value: Any) -> None:
    """Carries over a bound. In 3.0 an exclusive one is a flag on the plain one; in 3.1 it is a bound of its own."""
    options = subject.part.part("logicalTypeOptions")
    if exclusive and isinstance(value, bool):
        if not value:
            return
        if (value := options.get(f"{side}imum")) is None or isinstance(value, bool):
            raise Uncarried(f"there is no {side}imum for it to make exclusive")
    exclusive = exclusive or options.get(f"exclusive{side.title()}imum") is True
    subject.require(lambda type_: is_number(type_) or is_time(type_), "a number, a date or a timestamp")
    kwargs = {f"{side}_value": typed(value, subject.type), **({f"strict_{side}": True} if exclusive else {})}
    draft.expect(subject.part, "expect_column_values_to_be_between", {"column": subject.column, **kwargs})


def _length(argument: str, draft: Draft, subject: Property, value: Any) -> None:
    subject.require(kinds.is_string, "a string")
    kwargs = {"column": subject.column, argument: number(value)}
    draft.expect(subject.part, "expect_column_value_lengths_to_be_between", kwargs)


def _pattern(draft: Draft, subject: Property, value: Any) -> None:
    subject.require(kinds.is_string, "a string")
    kwargs = {"column": subject.column, "regex": java_regex(value)}
    draft.expect(subject.part, "expect_column_values_to_match_regex", kwargs)


def _unless_null(draft: Draft, subject: Property, name: str, condition: str) -> None:
    draft.rule(f"{'.'.join(subject.names)}_{name}", f"{subject.sql} IS NULL OR {condition}")


def _multiple_of(draft: Draft, subject: Property, value: Any) -> None:
    subject.require(is_number, "a number")
    if number(value) <= 0:
        raise Uncarried("it must be above 0")
    condition = f"{subject.sql} % {literal(value)} = 0"
    if subject.type in _ROUNDING:  # 0.3 % 0.1 is not 0 in binary
        times = f"{subject.sql} / {literal(value)}"
        condition = f"abs({times} - round({times})) - {_ROUNDING[subject.type]} * abs({times}) <= 0"
    _unless_null(draft, subject, "multiple_of", condition)


def _items(name: str, template: str, draft: Draft, subject: Property, value: Any) -> None:
    if value is not False:
        if subject.stated_type is not None or subject.part.get("logicalType") != "array":
            subject.require(kinds.is_list, "an array")
        limit = literal(number(value)) if "{1}" in template else None
        _unless_null(draft, subject, name, template.format(subject.sql, limit))


def _required_fields(draft: Draft, subject: Property, value: Any) -> None:
    named = {field.part.get("name"): field for field in subject.fields}
    if not isinstance(value, list) or not all(isinstance(name, str) and name in named for name in value):
        raise Uncarried("it must list names from the object's properties")
    for name in value:
        if named[name].part.get("required") is not True:
            _required(draft, named[name])


def _format(draft: Draft, subject: Property, value: Any) -> None:
    name = str(value)
    if name in NUMBER_FORMATS and name[0] != "f" and is_number(subject.type):
        span = 2 ** int(name[1:])
        low = 0 if name[0] == "u" else -span // 2
        if not (kinds.is_integer(subject.type) and low <= -(2 ** (subject.type.bit_width - 1))):
            kwargs = {"column": subject.column, "min_value": low, "max_value": low + span - 1}
            draft.expect(subject.part, "expect_column_values_to_be_between", kwargs)
    elif NUMBER_FORMATS.get(name) != subject.type and (name, subject.type) != ("yyyy-MM-dd", pa.date32()):
        advice = ". Text files are read as ISO 8601, or by format.dates in the contract" * is_time(subject.type)
        raise Uncarried(f"wap does not check this format{advice}")


def _timezone(_: Draft, subject: Property, value: Any) -> None:
    subject.require(lambda t: kinds.is_timestamp(t) and (t == TIMESTAMP) is value, "another kind of timestamp")


def _default_timezone(_: Draft, __: Property, value: Any) -> None:
    if value not in ("UTC", "Etc/UTC"):
        raise Uncarried("wap reads a time with no zone as UTC")


_OPTIONS: dict[str, Callable[[Draft, Property, Any], None]] = {
    "minimum": partial(_bound, "min", False),
    "maximum": partial(_bound, "max", False),
    "exclusiveMinimum": partial(_bound, "min", True),
    "exclusiveMaximum": partial(_bound, "max", True),
    "multipleOf": _multiple_of,
    "minLength": partial(_length, "min_value"),
    "maxLength": partial(_length, "max_value"),
    "pattern": _pattern,
    "minItems": partial(_items, "min_items", "size({0}) >= {1}"),
    "maxItems": partial(_items, "max_items", "size({0}) <= {1}"),
    "uniqueItems": partial(_items, "unique_items", "size(array_distinct({0})) = size({0})"),
    "required": _required_fields,
    "format": _format,
    "timezone": _timezone,
    "defaultTimezone": _default_timezone,
}

"""Compares and merges column types, for a schema that grows by wider types and by new fields in structs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.sql.casts import holds_every_value
from wap.core.sql.nesting import FieldPath, inner_fields, is_same_container, with_inner_fields
from wap.core.sql.types import find_field


class FieldChange(NamedTuple):
    """A column or a field that differs. One that is new has no `old` type, and one that is lost has no `new` one."""

    path: FieldPath
    old: pa.DataType | None
    new: pa.DataType | None
    in_map: bool = False

    @property
    def retypes(self) -> bool:
        return self.old is not None and self.new is not None

    @property
    def widens(self) -> bool:
        return self.retypes and holds_every_value(self.new, self.old)


def field_changes(old: pa.DataType, new: pa.DataType, path: FieldPath, in_map: bool = False) -> Iterator[FieldChange]:
    """Yields the differences between two types at any depth. Fields are matched by name, in any order and case."""
    if old == new:
        return
    if not is_same_container(old, new):
        yield FieldChange(path, old, new, in_map)
        return
    before, after, in_map = pa.struct(inner_fields(old)), pa.struct(inner_fields(new)), in_map or kinds.is_map(old)
    for field in before:
        if (same := find_field(after, field.name)) is None:
            yield FieldChange((*path, field.name), field.type, None, in_map)
        else:
            yield from field_changes(field.type, same.type, (*path, field.name), in_map)
    yield from (FieldChange((*path, f.name), None, f.type, in_map) for f in after if find_field(before, f.name) is None)


def rewrites(old: pa.Schema, new: pa.Schema) -> list[FieldChange]:
    """Lists the changes after which a file of the old schema is no longer read as one of the new.

    Any reader fills in a column or a field that a file lacks, except that delta-rs does not inside a map.
    """
    pairs = ((field, same) for field in old if (same := find_field(new, field.name)))
    return [each for a, b in pairs for each in field_changes(a.type, b.type, (a.name,)) if each.retypes or each.in_map]


def retypings(old: pa.Schema, new: pa.Schema) -> list[FieldChange]:
    """Lists the columns and fields that both schemas have, in different types."""
    return [each for each in rewrites(old, new) if each.retypes]


def merged_type(base: pa.DataType, other: pa.DataType, *, retype: bool = False) -> pa.DataType:
    """Returns `base` with the fields that only `other` has after its own. With `retype`, the other's types win."""
    if base == other or not is_same_container(base, other):
        return other if retype else base
    own, others = pa.struct(inner_fields(base)), pa.struct(inner_fields(other))
    fields = [
        field.with_type(merged_type(field.type, same.type, retype=retype))
        if (same := find_field(others, field.name))
        else field
        for field in own
    ]
    return with_inner_fields(base, [*fields, *(field for field in others if find_field(own, field.name) is None)])


def without_fields(type_: pa.DataType, path: FieldPath, is_dropped: Callable[[FieldPath], bool]) -> pa.DataType:
    """Returns a type without some fields of its structs."""
    kept = [field for field in inner_fields(type_) if not is_dropped((*path, field.name))]
    fields = [field.with_type(without_fields(field.type, (*path, field.name), is_dropped)) for field in kept]
    return with_inner_fields(type_, fields) if fields else type_


def with_fields_of(type_: pa.DataType, sent: pa.DataType) -> pa.DataType:
    """Returns a type with just the fields that `sent` has. Those that it knows keep their order, names and types."""
    lost = {change.path for change in field_changes(type_, sent, ()) if change.new is None}
    return without_fields(merged_type(type_, sent), (), lost.__contains__) if type_ != sent else type_


def can_take(present: pa.DataType, sent: pa.DataType) -> bool:
    """Tells whether a column can take values of a type, once it has gained their fields and been widened to them."""
    changes = field_changes(present, sent, ())
    if not all(each.widens for each in changes if each.retypes or (each.in_map and each.new is None)):
        return False
    return bool(with_fields_of(merged_type(present, sent, retype=True), sent) == sent)


def grown_schema(table: pa.Schema, sent: pa.Schema) -> pa.Schema:
    """Returns the table's own columns, with the wider types and the new fields that `sent` has for them."""
    pairs = ((field, find_field(sent, field.name) or field) for field in table)
    return pa.schema([own.with_type(merged_type(own.type, same.type, retype=True)) for own, same in pairs])


def in_types_of(columns: pa.Schema, other: pa.Schema) -> pa.Schema:
    """Returns the same columns, in the other schema's types where it has them."""
    return pa.schema([field.with_type((find_field(other, field.name) or field).type) for field in columns])

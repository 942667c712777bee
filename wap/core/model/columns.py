"""Decides the name and the type under which each column of a source is staged."""

import json
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.contract.model import Contract
from wap.core.contract.time_partitions import TimePartition, source_columns, time_partitions
from wap.core.errors import UsageError
from wap.core.model.partition import MAX_KEY_BYTES, Selection, can_partition, guess_type, parse_value
from wap.core.sql.casts import Cast, lossless_cast, parses_text
from wap.core.sql.evolution import merged_type, with_fields_of
from wap.core.sql.nesting import FieldPath, type_at
from wap.core.sql.relations import RESERVED_PREFIX
from wap.core.sql.text import literal, quote
from wap.core.sql.types import a_type, is_time, type_name

ORIGIN = "_wap_origin"  # where a row stands in its file; kept only for rejected rows
UNCAST_PREFIX = "_wap_uncast_"  # on a rejected row, followed by the position of the column that did not cast
_NOT_ESCAPED = literal(r'[^\x00-\x1f"\\]')  # in a key's JSON, where any other character takes up to 5 bytes more


@dataclass(frozen=True)
class ExpectedColumns:
    """The columns that the contract requires and the table already has."""

    contract: Contract
    table: pa.Schema = field(default_factory=lambda: pa.schema([]))
    aliases: Mapping[str, str] = field(default_factory=dict)  # by a name that sources send
    holds_strays: bool = False  # rows that belong to no partition are rejected under null, and the rest is staged
    checked_as_text: frozenset[str] = frozenset()  # the columns whose spelling a suite checks, in lower case
    is_optional: Callable[[str], bool] = lambda _: False  # whether JSON may leave this column of the table out
    plans: dict[object, Any] = field(default_factory=dict, init=False, compare=False)  # a reader's, by a file's schema

    def name(self, sent: str) -> str:
        """Returns the name under which a sent column is staged."""
        name = self._aliases.get(sent.lower(), sent)
        return self._names.get(name.lower(), name)

    def among(self, sent: Sequence[str]) -> "ExpectedColumns":
        """Returns a copy without the aliases that would give two of the sent columns the same name."""
        if not self.aliases:
            return self
        claims = Counter(self.name(name).lower() for name in sent)
        return replace(self, aliases={alias: name for alias, name in self.aliases.items() if claims[name.lower()] < 2})

    def stated(self, column: str) -> pa.DataType | None:
        """Returns the type that the contract states for the column, if any."""
        return self.contract.columns.get(self._stated_names.get(self.name(column).lower(), ""))

    def type(self, column: str) -> pa.DataType | None:
        """Returns the type that the contract or the table gives the column. A struct has the fields of both."""
        position, stated = self.table.get_field_index(self.name(column)), self.stated(column)
        if position < 0:
            return stated
        present = self.table.field(position).type
        return present if stated is None else merged_type(present, stated, retype=True)

    def type_at(self, path: FieldPath) -> pa.DataType | None:
        """Finds the type of a column that a source sends, or of a value inside it."""
        return type_at(self.type(self.known_name(path[0]) or path[0]), path[1:])

    def known_name(self, sent: str) -> str | None:
        """Returns the column that a file means by this name, in which a space may stand for an underscore."""
        if exact := self.known_names.get(sent.lower()) or self.known_names.get(sent.strip().lower()):
            return exact
        alike = self._names_by_words.get(_words(sent), ())
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def known_names(self) -> dict[str, str]:
        """All column names and aliases that the contract or the table has, keyed by their lower case."""
        return _by_lower_case([*self._names.values(), *self.contract.key, *self.contract.sensitive, *self.aliases])

    @cached_property
    def _names(self) -> dict[str, str]:
        stated = self.contract.partition_by
        names = _by_lower_case([*self.table.names, *self.contract.columns, *source_columns(stated)])
        # A table that hides a time partition can spell it only as its column is spelt.
        derived = (TimePartition(names[each.source.lower()], each.unit) for each in time_partitions(stated))
        return _by_lower_case([*names.values(), *derived])

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return {sent.lower(): name for sent, name in self.aliases.items()}

    @cached_property
    def _stated_names(self) -> dict[str, str]:
        return _by_lower_case(list(self.contract.columns))

    @cached_property
    def _names_by_words(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.known_names.values():
            found.setdefault(_words(name), []).append(name)
        return found


def _by_lower_case(names: Sequence[str]) -> dict[str, str]:
    return {name.lower(): str(name) for name in reversed(names)}  # the first spelling wins


def _words(name: str) -> str:
    return "_".join(unicodedata.normalize("NFC", name).lower().split())


@dataclass(frozen=True)
class StagedColumn:
    name: str
    type: pa.DataType
    cast: Cast
    sent: pa.Field | None  # None for a partition column that `--partition` fills in
    is_derived: bool = False  # it is a time partition of `sent`, which has a column of its own too


def require_usable_names(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(map(str.lower, names)).items() if count > 1]:
        raise UsageError(f"The source has two columns named {repeated[0]} (letter case aside). Rename one.")
    if reserved := [name for name in names if name.lower().startswith(RESERVED_PREFIX) or not name]:
        raise UsageError(f"A column cannot be named {reserved[0]!r}. Rename it, or remove it.")


def sent_fields(schema: pa.Schema) -> list[pa.Field]:
    return [field for field in schema if field.name != ORIGIN]


def plan_columns(
    schema: pa.Schema, expected: ExpectedColumns, declared: Selection, text_types: Mapping[str, pa.DataType]
) -> list[StagedColumn]:
    """Returns the name, type and cast of each column to stage.

    `text_types` has the columns that came from untyped text, each with the type that its values suggest.
    """
    columns = [_staged(field, expected, text_types.get(field.name)) for field in sent_fields(schema)]
    for stated in expected.contract.partition_by:
        name = str(expected.name(stated))
        column = next((column for column in columns if column.name == name), None)
        if column is None and isinstance(stated, TimePartition):
            columns.append(column := _derived(stated, name, columns, text_types))
        elif column is None:
            columns.append(column := _filled_in(name, expected, declared, schema))
        if not can_partition(column.type):
            raise UsageError(
                f"The partition column {name} is {a_type(column.type)}, whose values cannot name partitions. "
                "Give it a date, timestamp, string or whole-number type under columns in the contract."
            )
        if expected.holds_strays and column.sent:
            columns[columns.index(column)] = _only_names(column, len(expected.contract.partition_by))
    return columns


def _derived(
    partition: TimePartition, name: str, columns: Sequence[StagedColumn], text_types: Mapping[str, pa.DataType]
) -> StagedColumn:
    source = next((column for column in columns if column.name.lower() == partition.source.lower()), None)
    if source is None or source.sent is None:
        raise UsageError(
            f"The source has no column {partition.source}, and partition_by has {partition.stated}. Add it."
        )
    if source.type == pa.string() and source.sent.name in text_types:  # its values have yet to show its type
        return replace(source, name=name, is_derived=True)
    cast = Cast(partition.sql(source.type, source.cast.value), source.cast.fits)
    return StagedColumn(name, partition.type(source.type), cast, source.sent, is_derived=True)


def require_times(columns: Sequence[StagedColumn], expected: ExpectedColumns) -> None:
    """Refuses a time partition of text whose values have turned out to be no times."""
    for partition in time_partitions(expected.contract.partition_by):
        if any(
            each.is_derived and each.name == expected.name(partition) and not is_time(each.type) for each in columns
        ):
            partition.type(pa.string())


def _only_names(column: StagedColumn, among: int) -> StagedColumn:
    """Narrows the cast to values that can name a partition, where `among` partition columns share the key."""
    value, fits = column.cast.value, column.cast.fits or "TRUE"
    if is_time(column.type):
        names = f"year({value}) BETWEEN 1 AND 9999"
    elif kinds.is_string(column.type):
        room = MAX_KEY_BYTES // among - len(json.dumps({column.name: ""}))
        names = f"octet_length({value}) + 5 * length(regexp_replace({value}, {_NOT_ESCAPED}, '')) <= {room}"
    else:
        return column
    return replace(column, cast=Cast(value, f"CASE WHEN {fits} THEN {names} ELSE FALSE END"))


def _staged(sent: pa.Field, expected: ExpectedColumns, text_type: pa.DataType | None) -> StagedColumn:
    stated = expected.stated(sent.name) is not None
    target = expected.type(sent.name) or text_type or (pa.string() if kinds.is_null(sent.type) else sent.type)
    target = with_fields_of(target, sent.type)  # the audit reports those that are new or lost
    retyped_to_text = parses_text(sent.type, target) and not stated and text_type is None
    cast = None if retyped_to_text else lossless_cast(quote(sent.name), sent.type, target, stated=stated)
    if cast is None:  # it lands as it came, and the audit reports the changed type
        return StagedColumn(expected.name(sent.name), sent.type, Cast(quote(sent.name)), sent)
    return StagedColumn(expected.name(sent.name), target, cast, sent)


def _filled_in(name: str, expected: ExpectedColumns, declared: Selection, schema: pa.Schema) -> StagedColumn:
    texts = next((texts for column, texts in declared.allowed.items() if column.lower() == name.lower()), ())
    if len(texts) != 1:
        sent = ", ".join(field.name for field in sent_fields(schema)[:12])
        raise UsageError(
            f"The source has no column {name}, which the table is partitioned by (it has {sent}). "
            f"Add the column, or give its one value with --partition {name}=VALUE."
        )
    type_ = expected.type(name) or guess_type(texts)
    (text,) = Selection({name: texts}).typed(pa.schema([(name, type_)])).allowed[name]
    return StagedColumn(name, type_, Cast(f"CAST({literal(parse_value(text, type_))} AS {type_name(type_)})"), None)

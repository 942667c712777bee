"""Partition keys and selections. A value has one spelling, whichever engine, zone or file it came from."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import product
from typing import Any, Self

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.errors import UsageError
from wap.core.sql.types import TIMESTAMP, a_type, find_field, is_time

MAX_PARTITIONS = 50_000  # a batch; five years of hours fit, and partitioning by an id is stopped early
MAX_KEY_BYTES = 2000  # of a key as JSON, which PostgreSQL must be able to index


@dataclass(frozen=True)
class PartitionKey:
    parts: tuple[tuple[str, str | None], ...] = ()

    @classmethod
    def of(cls, values: Mapping[str, object]) -> Self:
        return cls(tuple(sorted((name, spell(value)) for name, value in values.items())))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls.of(json.loads(text))

    def to_json(self) -> str:
        return json.dumps(dict(self.parts), ensure_ascii=False)

    @property
    def columns(self) -> list[str]:
        return [name for name, _ in self.parts]

    @property
    def has_null(self) -> bool:
        return any(text is None for _, text in self.parts)

    def values(self, schema: pa.Schema) -> dict[str, object]:
        return {name: parse_value(text, schema.field(name).type) for name, text in self.parts}

    def order(self) -> tuple[tuple[int, int, str], ...]:
        """Returns a sort key that orders numbers as numbers, and dates and times as their text."""
        return tuple(
            (0, 0, "") if text is None else (1, int(text), text) if re.fullmatch(r"-?\d{1,19}", text) else (2, 0, text)
            for _, text in self.parts
        )

    def __str__(self) -> str:
        return ", ".join(f"{name}={'(null)' if text is None else text}" for name, text in self.parts) or "whole table"


def in_order(keys: Iterable[PartitionKey]) -> list[PartitionKey]:
    return sorted(keys, key=PartitionKey.order)


def grouped(
    counts: Iterable[tuple[PartitionKey, int]], most_rows: int | None, most_keys: int | None = None
) -> Iterator[list[PartitionKey]]:
    """Yields partitions in groups that keep to the limits. One with more than `most_rows` is a group of its own."""
    group: list[PartitionKey] = []
    size = 0
    for key, rows in counts:
        if group and (len(group) == most_keys or (most_rows and size + rows > most_rows)):
            yield group
            group, size = [], 0
        group.append(key)
        size += rows
    if group:
        yield group


def can_partition(type_: pa.DataType) -> bool:
    return is_time(type_) or kinds.is_integer(type_) or kinds.is_decimal(type_) or type_ in (pa.string(), pa.bool_())


def spell(value: object) -> str | None:
    match value:
        case None:
            return None
        case bool():
            return str(value).lower()
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        case date():
            return value.isoformat()
        case Decimal():
            return format(value, "f")
    return str(value)


def parse_value(text: str | None, type_: pa.DataType) -> Any:
    """Parses the text as a value of the type. Raises ValueError if it is not exactly one."""
    if text is None or type_ == pa.string():
        return text
    if kinds.is_timestamp(type_):
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        return moment if type_.tz else moment.replace(tzinfo=None)
    if kinds.is_date(type_):
        return date.fromisoformat(text)
    if kinds.is_integer(type_) and not re.fullmatch(r"-?\d+", text):
        raise ValueError(text)
    return pa.scalar(text).cast(type_).as_py()


def guess_type(texts: Iterable[str | None]) -> pa.DataType:
    """Guesses the type of a partition column from the values that `--partition` gives."""
    given = [text for text in texts if text is not None]
    spellings = ((r"-?(0|[1-9]\d{0,17})", pa.int64()), (r"\d{4}-\d\d-\d\d", pa.date32()))
    for pattern, type_ in (*spellings, (r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d.*", TIMESTAMP)):
        if given and all(re.fullmatch(pattern, text) for text in given):
            return type_
    return pa.string()


@dataclass(frozen=True)
class Selection:
    """Partitions named by a caller: the values allowed for some or all of the partition columns."""

    allowed: Mapping[str, tuple[str | None, ...]]

    @classmethod
    def of(cls, stated: Mapping[str, object] | None, partition_by: Sequence[str]) -> Self:
        if not isinstance(stated or {}, Mapping):
            raise UsageError('A partition is named by a dict, such as partition={"day": "2024-03-01"}.')
        allowed: dict[str, tuple[str | None, ...]] = {}
        for name, values in (stated or {}).items():
            column = next((column for column in partition_by if column.lower() == name.lower()), None)
            if column is None:
                columns = f"it is partitioned by {', '.join(partition_by)}" if partition_by else "it has none"
                raise UsageError(f"{name} is not a partition column of this table: {columns}. Check the name.")
            listed = values if isinstance(values, list | tuple | set) else [values]
            allowed[column] = (*allowed.get(column, ()), *map(spell, listed))
        return cls(allowed)

    def typed(self, schema: pa.Schema) -> Self:
        """Returns the selection as the schema spells it, so that it can be compared with keys."""
        allowed = {}
        for name, texts in self.allowed.items():
            if (field := find_field(schema, name)) is None:
                raise UsageError(f"The table has no column {name}. Check partition_by in the contract.")
            allowed[field.name] = tuple(dict.fromkeys(_respelt(text, field) for text in texts))
        return type(self)(allowed)

    def covers(self, key: PartitionKey) -> bool:
        return all(text in self.allowed[name] for name, text in key.parts if name in self.allowed)

    def whole_keys(self, partition_by: Sequence[str]) -> list[PartitionKey]:
        """Returns the partitions that it names in full. There are none unless it gives every partition column."""
        return self.absent_from(()) if len(self.allowed) == len(partition_by) else []

    def absent_from(self, keys: Iterable[PartitionKey]) -> list[PartitionKey]:
        """Returns the combinations of its values that none of the keys has."""
        present = {tuple(part for part in key.parts if part[0] in self.allowed) for key in keys}
        combinations = product(*self.allowed.values()) if self.allowed else ()
        named = (PartitionKey.of(dict(zip(self.allowed, texts, strict=True))) for texts in combinations)
        return [key for key in named if key.parts not in present]

    def __str__(self) -> str:
        return ", ".join(str(PartitionKey(((name, text),))) for name, texts in self.allowed.items() for text in texts)


def _respelt(text: str | None, field: pa.Field) -> str | None:
    try:
        return spell(parse_value(text, field.type))
    except (ValueError, OverflowError):
        example = " Write dates and times as 2024-03-01 or 2024-03-01T10:00:00Z." if is_time(field.type) else ""
        raise UsageError(
            f"{text!r} is not a value of the partition column {field.name}, {a_type(field.type)}.{example}"
        ) from None


def too_many_partitions(partition_by: Sequence[str]) -> UsageError:
    return UsageError(
        f"The source has over {MAX_PARTITIONS:,} values of {', '.join(partition_by)}, the limit of partitions in a "
        "batch. Check partition_by in the contract, or send the rows in several batches."
    )

"""The faults that a drill puts into a copy of real rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator
from pyarrow import types as kinds

from wap.core.sql.types import is_number

_VISIBLE = 0.1  # of the rows; a fault that changes fewer is tried on another column
Accepts = Callable[[pa.DataType], bool]


@dataclass(frozen=True)
class Target:
    rows: pa.Table
    other: pa.Table | None  # another partition of its series
    partition_by: Sequence[str]
    random: Generator

    def columns(self, accepts: Accepts) -> list[str]:
        """Returns the mostly filled columns of the accepted types, in a random order."""
        fields = (field for field in self.rows.schema if field.name not in self.partition_by and accepts(field.type))
        names = [field.name for field in fields if 2 * self.rows[field.name].null_count < len(self.rows)]
        return [names[position] for position in self.random.permutation(len(names))]

    def some(self, low: float, high: float) -> np.ndarray:
        """Marks a random share of the rows, between `low` and `high`."""
        return self.random.permutation(len(self.rows)) < self.random.uniform(low, high) * len(self.rows)

    def one_of(self, *options: Any) -> Any:
        return options[self.random.integers(len(options))]


@dataclass(frozen=True)
class Damage:
    rows: pa.Table
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Fault:
    name: str
    cause: str
    ways: Callable[[Target], Iterator[Damage]]  # none where it does not suit the rows


def _with_column(rows: pa.Table, name: str, values: Any) -> pa.Table:
    return rows.set_column(rows.schema.get_field_index(name), rows.field(name), values)


def _in_a_column(
    accepts: Accepts, change: Callable[[Target, list[Any]], Callable[[Any], Any]], shares: tuple[float, float]
) -> Callable[[Target], Iterator[Damage]]:
    """Makes a fault in one column. `change` looks at the column's values, and returns what to do to each."""

    def ways(target: Target) -> Iterator[Damage]:
        for name in target.columns(accepts):
            before = target.rows[name].to_pylist()
            alter, hits = change(target, [each for each in before if each is not None]), target.some(*shares)
            with suppress(pa.ArrowException, ArithmeticError):  # the type cannot hold the new values
                after = [alter(old) if hit and old is not None else old for old, hit in zip(before, hits, strict=True)]
                changed = sum(old is not new and old != new for old, new in zip(before, after, strict=True))
                if changed and changed >= min(_VISIBLE, shares[0] / 2) * len(before):
                    yield Damage(_with_column(target.rows, name, pa.array(after, target.rows[name].type)), (name,))

    return ways


def _rows_lost(target: Target) -> Iterator[Damage]:
    if 0 < (kept := target.some(0.2, 0.6)).sum() < len(kept):
        yield Damage(target.rows.filter(kept))


def _segment_lost(target: Target) -> Iterator[Damage]:
    for name in target.columns(kinds.is_string):
        counts = pc.value_counts(target.rows[name].drop_null()).to_pylist()
        if large := [each["values"] for each in counts if _VISIBLE <= each["counts"] / len(target.rows) <= 0.75]:
            kept = pc.not_equal(target.rows[name], target.one_of(*sorted(large))).fill_null(True)
            yield Damage(target.rows.filter(kept), (name,))


def _duplicates(target: Target) -> Iterator[Damage]:
    share = target.one_of(0.15, 0.4, 1)
    yield Damage(pa.concat_tables([target.rows, target.rows.filter(target.some(share, share))]))


def _stale(target: Target) -> Iterator[Damage]:
    if (rows := target.other) is not None:
        for name in target.partition_by:
            rows = _with_column(rows, name, pa.repeat(target.rows[name][0], len(rows)))
        if rows != target.rows:
            yield Damage(rows)


def _swapped(target: Target) -> Iterator[Damage]:
    rows, names = target.rows, target.columns(_is_plain)
    for one, other in ((a, b) for n, a in enumerate(names) for b in names[n + 1 :] if rows[a].type == rows[b].type):
        if (pc.sum(pc.not_equal(rows[one], rows[other])).as_py() or 0) > len(rows) / 2:
            yield Damage(_with_column(_with_column(rows, one, rows[other]), other, rows[one]), (one, other))


def _placeholder(target: Target, values: list[Any]) -> Callable[[Any], Any]:
    options = ("N/A", "-", "none", "") if isinstance(values[0], str) else (0, -1, 9999, -999)
    placeholder = target.one_of(*options)
    return lambda _: placeholder


def _other_unit(target: Target, values: list[Any]) -> Callable[[Any], Any]:
    fractions = (0.1, 0.001, 2.54, 1.609344) if isinstance(values[0], float) else ()
    factor = target.one_of(10, 100, 1000, 1024, 3600, *fractions)
    return lambda value: value * factor


def _spike(target: Target, values: list[Any]) -> Callable[[Any], Any]:
    peak = (max(map(abs, values)) + 1) * target.one_of(200, 5000)
    return lambda value: value + peak


def _offset(_: Target, values: list[Any]) -> Callable[[Any], Any]:
    ordered = sorted(values)
    offset: int | float | Decimal = 2 * (ordered[len(ordered) * 9 // 10] - ordered[len(ordered) // 10])
    return lambda value: value + offset


def _other_case(_: Target, values: list[str]) -> Callable[[str], str]:
    return str.lower if values[0].isupper() else str.upper


def _padding(target: Target, _: list[str]) -> Callable[[str], str]:
    before, after = target.one_of((" ", ""), ("", "  "), ("", "\r"))
    return lambda value: before + value + after


def _cut(_: Target, values: list[str]) -> Callable[[str], str]:
    length = max(sum(map(len, values)) * 2 // (3 * len(values)), 1)
    return lambda value: value[:length]


def _is_plain(type_: pa.DataType) -> bool:
    return is_number(type_) or kinds.is_string(type_)


_ALL, _PART = (1, 1), (0.25, 1)
FAULTS = (
    Fault("rows lost", "rows_lost", _rows_lost),
    Fault("a segment lost", "segment_lost", _segment_lost),
    Fault("rows sent twice", "duplicates", _duplicates),
    Fault("old rows sent again", "stale", _stale),
    Fault("columns swapped", "swapped_columns", _swapped),
    Fault("nulls", "nulls", _in_a_column(_is_plain, lambda *_: lambda _: None, _PART)),
    Fault("a default value", "default_value", _in_a_column(_is_plain, _placeholder, _PART)),
    Fault("another unit", "unit_change", _in_a_column(is_number, _other_unit, _ALL)),
    Fault("the sign changed", "unit_change", _in_a_column(is_number, lambda *_: lambda value: -value, _ALL)),
    Fault("outliers", "outliers", _in_a_column(is_number, _spike, (0.005, 0.03))),
    Fault("values shifted", "shift", _in_a_column(is_number, _offset, _ALL)),
    Fault("the case changed", "format_change", _in_a_column(kinds.is_string, _other_case, _PART)),
    Fault("text padded", "format_change", _in_a_column(kinds.is_string, _padding, _PART)),
    Fault("text cut short", "format_change", _in_a_column(kinds.is_string, _cut, _ALL)),
)

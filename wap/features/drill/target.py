"""The rows that a drill damages, and the ways to choose a part of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator
from pyarrow import types as kinds

from wap.core.profile.vectors import Flags

VISIBLE = 0.1  # of the rows; a fault that changes fewer is tried on another column
_MOST_VALUES = 40  # of a column that counts as a category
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

    def some(self, low: float, high: float) -> Flags:
        """Marks a random share of the rows, between `low` and `high`."""
        return self.random.permutation(len(self.rows)) < self.random.uniform(low, high) * len(self.rows)

    def one_of(self, *options: Any) -> Any:
        return options[self.random.integers(len(options))]

    def segments(self, accepts: Accepts = kinds.is_string, most: float = 0.5) -> Iterator[tuple[str, Any]]:
        """Yields categories, each with one value that has from a tenth of the rows up to `most`."""
        for name in self.columns(accepts):
            counts = pc.value_counts(self.rows[name].drop_null()).to_pylist()
            large = [each["values"] for each in counts if VISIBLE <= each["counts"] / len(self.rows) <= most]
            if large and len(counts) <= _MOST_VALUES:
                yield name, self.one_of(*sorted(large))

    def periods(self, start: float, end: float) -> Iterator[Flags]:
        """Marks, for each column of times, the rows that lie between two shares of the way through them."""
        for name in self.columns(kinds.is_timestamp):
            if pc.count_distinct(self.rows[name]).as_py() > 1 / VISIBLE:
                ranks = pc.rank(self.rows[name], tiebreaker="min").to_numpy() / len(self.rows)
                yield (ranks > start) & (ranks <= end)

    def earlier(self) -> pa.Table | None:
        """Returns the other partition's rows under this one's key."""
        rows = self.other
        for name in self.partition_by:
            rows = rows and with_column(rows, name, pa.repeat(self.rows[name][0], len(rows)))
        return rows


@dataclass(frozen=True)
class Damage:
    rows: pa.Table
    columns: tuple[str, ...] = ()


Ways = Callable[[Target], Iterator[Damage]]  # yields none where a fault does not suit the rows


def with_column(rows: pa.Table, name: str, values: Any) -> pa.Table:
    return rows.set_column(rows.schema.get_field_index(name), rows.field(name), values)


def having(rows: pa.Table, name: str, value: Any) -> Flags:
    return np.asarray(pc.equal(rows[name], value).fill_null(False).to_numpy())

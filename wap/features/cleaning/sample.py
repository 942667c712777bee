"""Rows in memory, on which errors are found and recipes are tried."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types as kinds

Cell = Any
Cells = Sequence[Cell]
Codes = NDArray[np.int64]


class Uncast(NamedTuple):
    """A value that did not cast, as it came."""

    value: Any


def text_of(cell: Cell) -> str | None:
    value = cell.value if isinstance(cell, Uncast) else cell
    return value if isinstance(value, str) else None


def is_known(cell: Cell) -> bool:
    return cell is not None and not isinstance(cell, Uncast) and cell == cell  # NaN is not


@dataclass(frozen=True)
class Series:
    """One column of a sample."""

    name: str
    type: pa.DataType
    cells: Cells = field(repr=False)
    hidden: bool = False

    @property
    def is_text(self) -> bool:
        return bool(kinds.is_string(self.type))

    @cached_property
    def counts(self) -> Counter[Cell]:
        """The count of each known value, in the order in which they first come."""
        return Counter(filter(is_known, self.cells))

    @cached_property
    def texts(self) -> Counter[str]:
        """The count of each text: all values of a text column, or else those that did not cast."""
        return self.counts if self.is_text else Counter(t for cell in self.cells if (t := text_of(cell)) is not None)

    @cached_property
    def values(self) -> list[Cell]:
        return list(self.counts)

    @cached_property
    def codes(self) -> Codes:
        """Each cell's position among `values`, or -1."""
        positions = {value: position for position, value in enumerate(self.values)}
        return np.array([positions.get(cell, -1) for cell in self.cells], np.int64)


@dataclass(frozen=True)
class Sample:
    columns: Mapping[str, Series]  # those of plain types
    places: Sequence[int]  # each row's number in the source, from 1
    partition_by: Sequence[str] = ()
    # The other columns, as text, which tell only whether rows are equal.
    nested: Sequence[Cells] = field(default=(), repr=False)

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def partitions(self) -> Sequence[object]:
        """Each row's partition."""
        return list(zip(*(self.columns[name].cells for name in self.partition_by), strict=True)) or [None] * len(self)

"""A bounded sample of a partition, and what its columns look like."""

import math
import re
import string
from dataclasses import dataclass, field, replace
from datetime import UTC
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import place
from wap.core.profile.columns import LARGEST, Numbers, Sampled, form_of, sampled_column
from wap.core.profile.model import Form
from wap.core.profile.sample import COPIES, SAMPLE_ROWS
from wap.core.profile.sketch import Hashes, mixed

_RANKS = np.linspace(0.05, 0.95, 19)
_SHAPED_CHARACTERS = 64  # of a text; the rest adds little and costs much
_LETTERS = str.maketrans(string.ascii_letters + string.digits, "a" * 26 + "A" * 26 + "9" * 10)
_RUNS = re.compile(r"(.)\1+")


def shape_of(text: str) -> str:
    """Reduces a text to its runs of capitals, small letters and digits: `N320AA` gives `A9A`."""
    return _RUNS.sub(r"\1", text[:_SHAPED_CHARACTERS].translate(_LETTERS))


@dataclass(frozen=True, eq=False)
class Values:
    """One column of a sample. Times are in seconds from the partition's own."""

    drawn: Sampled

    @property
    def type(self) -> pa.DataType:
        return self.drawn.type

    @cached_property
    def form(self) -> Form:
        return form_of(self.type)

    @cached_property
    def present(self) -> int:
        return int(np.count_nonzero(self.drawn.hashes))

    @property
    def nulls(self) -> float:
        return 1 - self.present / max(len(self.drawn.hashes), 1)

    @cached_property
    def numbers(self) -> Numbers:
        """The finite numbers, in ascending order."""
        numbers = self.drawn.numbers
        return np.sort(numbers[np.isfinite(numbers)]).clip(-LARGEST, LARGEST)

    @cached_property
    def nonzero(self) -> Numbers:
        return np.asarray(self.numbers[self.numbers != 0])

    @cached_property
    def quantiles(self) -> Numbers:
        """The quantiles of the nonzero numbers, as no change of unit moves a zero."""
        return self.nonzero[(_RANKS * len(self.nonzero)).astype(int)] if len(self.nonzero) else self.nonzero

    @cached_property
    def shares(self) -> dict[str | float, float]:
        """The share of each value. Numbers are cut to the digits that arithmetic leaves alone."""
        numbers = self.numbers if self.drawn.texts is not None else self._without_noise(self.numbers)
        values, counts = np.unique(numbers, return_counts=True)
        named = values.tolist() if self.drawn.texts is None else self.drawn.texts.take(values.astype(int)).to_pylist()
        return dict(zip(named, (counts / max(len(numbers), 1)).tolist(), strict=True))

    @cached_property
    def texts(self) -> dict[str, float]:
        return {value: share for value, share in self.shares.items() if isinstance(value, str)}

    @cached_property
    def shapes(self) -> dict[str | float, float]:
        shares: dict[str | float, float] = {}
        for text, share in self.texts.items():
            shape = shape_of(text)
            shares[shape] = shares.get(shape, 0) + share
        return shares

    @cached_property
    def length(self) -> float:
        return sum(len(text) * share for text, share in self.texts.items())

    @cached_property
    def grid(self) -> tuple[int, int] | None:
        """The decimal places of the numbers, and the greatest step, in those places, of which all are multiples."""
        sizes, error = np.unique(np.abs(self.nonzero)), self._error
        for places in range(16) if len(sizes) else ():
            scaled = sizes * 10.0**places
            if scaled[-1] * error > 0.02:  # so many digits would look whole by chance
                return None
            if (np.abs(scaled - scaled.round()) <= scaled * error).all():
                return places, int(np.gcd.reduce(scaled.round().astype(np.int64)))
        return None

    @property
    def step(self) -> float | None:
        return self.grid and self.grid[1] / 10 ** self.grid[0]

    def times(self, factor: float) -> Self:
        return replace(self, drawn=replace(self.drawn, numbers=self.drawn.numbers.clip(-LARGEST, LARGEST) * factor))

    def where(self, kept: NDArray[np.bool_]) -> Self:
        return replace(self, drawn=self.drawn.take(np.flatnonzero(kept)))

    def respelt(self, spellings: dict[str, str]) -> "Values":
        assert self.drawn.texts is not None
        texts = pa.array([spellings.get(text, text) for text in self.drawn.texts.to_pylist()], pa.string())
        places = pa.array(np.nan_to_num(self.drawn.numbers).astype(int), mask=self.drawn.hashes == 0)
        return Values(sampled_column(pa.chunked_array([texts.take(places)])))

    @property
    def _error(self) -> float:
        """The relative error that a multiplication and a division leave."""
        return 3e-7 if self.type == pa.float32() else 2e-15

    def _without_noise(self, numbers: Numbers) -> Numbers:
        if self.form is not Form.NUMBER:
            return numbers
        fractions, powers = np.frexp(numbers)
        kept = 2.0 ** (-math.ceil(math.log2(self._error)) - 8)
        return np.where(numbers == numbers.round(), numbers, np.ldexp((fractions * kept).round() / kept, powers))


@dataclass(frozen=True, eq=False)
class Sample:
    key: PartitionKey
    rows: int  # of the whole partition
    table: pa.Table  # with COPIES, where equal rows have been counted
    _columns: dict[str, Values] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self.table.column_names if name != COPIES]

    @property
    def is_whole(self) -> bool:
        return int(self._copies.sum()) == self.rows

    def __getitem__(self, name: str) -> Values:
        if name not in self._columns:
            drawn, moment = sampled_column(self.table[name]).take(self._spread), place(self.key).moment
            if moment and form_of(drawn.type) is Form.TIME:
                drawn = replace(drawn, numbers=drawn.numbers - moment.replace(tzinfo=UTC).timestamp())
            self._columns[name] = Values(drawn)
        return self._columns[name]

    @cached_property
    def distinct_rows(self) -> tuple[Hashes, NDArray[np.int64]]:
        """The hashes of the distinct rows, and the number of copies of each."""
        hashes = np.zeros(len(self.table), np.uint64)
        for name in sorted(self.names):
            hashes = mixed(hashes) + sampled_column(self.table[name]).hashes
        distinct, places = np.unique(hashes, return_inverse=True)
        return distinct, np.bincount(places, self._copies).astype(np.int64)

    @property
    def repeats(self) -> float:
        copies = self.distinct_rows[1]
        return float(1 - len(copies) / copies.sum())

    @cached_property
    def _copies(self) -> NDArray[np.int64]:
        has_copies = COPIES in self.table.column_names
        return np.asarray(self.table[COPIES].to_numpy()) if has_copies else np.ones(len(self.table), np.int64)

    @cached_property
    def _spread(self) -> NDArray[np.intp]:
        """The rows' positions, each repeated as often as it has copies, or in proportion where those are many."""
        thinning = max(self._copies.sum() / (2 * SAMPLE_ROWS), 1)
        return np.repeat(np.arange(len(self.table)), np.ceil(self._copies / thinning).astype(int))

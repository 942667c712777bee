"""A bounded sample of a partition, and what its columns look like."""

import math
import re
import string
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import place
from wap.core.profile.build import sample_profile
from wap.core.profile.columns import LARGEST, Numbers, Sampled, form_of, sampled_column
from wap.core.profile.history import Past
from wap.core.profile.model import Form
from wap.core.profile.sample import COPIES, SAMPLE_ROWS
from wap.core.profile.sketch import Hashes, mixed
from wap.core.profile.vectors import Flags, Places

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

    @property
    def median(self) -> float:
        return float(self.numbers[len(self.numbers) // 2])

    @cached_property
    def spread(self) -> float:
        """The mean distance from the median, within the outer twentieths. For text it is 0."""
        inner = self.numbers[len(self.numbers) // 20 : len(self.numbers) - len(self.numbers) // 20]
        return float(np.abs(inner - self.median).mean()) if len(inner) and self.form is not Form.TEXT else 0

    @cached_property
    def codes(self) -> tuple[Hashes, Places]:
        """The distinct hashes, and each row's position among them."""
        return np.unique(self.drawn.hashes, return_inverse=True)

    def equals(self, value: str | float) -> Flags:
        """Marks the rows that have one of the values in `shares`."""
        if self.drawn.texts is not None:
            return np.asarray(self.drawn.numbers == self.drawn.texts.index(value).as_py())
        return np.asarray(self._without_noise(self.drawn.numbers.clip(-LARGEST, LARGEST)) == value)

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

    def mapped(self, change: Callable[[Numbers], Numbers]) -> Self:
        return replace(self, drawn=replace(self.drawn, numbers=change(self.drawn.numbers.clip(-LARGEST, LARGEST))))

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
    _columns: dict[str, Values] = field(default_factory=dict, init=False)
    _pasts: dict[frozenset[str], Past] = field(default_factory=dict, init=False)

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self.table.column_names if name != COPIES]

    @property
    def is_whole(self) -> bool:
        return int(self._copies.sum()) == self.rows

    def __getitem__(self, name: str) -> Values:
        if name not in self._columns:
            drawn = sampled_column(self.flat[name])
            if form_of(drawn.type) is Form.TIME:
                drawn = replace(drawn, numbers=drawn.numbers - self._start)
            self._columns[name] = Values(drawn)
        return self._columns[name]

    @cached_property
    def flat(self) -> pa.Table:
        """The rows that each column's `Values` have, with every copy as a row of its own."""
        return self.table.select(self.names).take(self._spread) if COPIES in self.table.column_names else self.table

    def past(self, names: frozenset[str]) -> Past:
        """Returns the profile of these columns, as the audit's history would have it."""
        if names not in self._pasts:
            columns = self.flat.select([name for name in self.names if name in names] or self.names[:1])
            self._pasts[names] = Past.of(self.key, sample_profile(self.rows, columns))
        return self._pasts[names]

    def row_hashes(self, but: str | None = None) -> Hashes:
        return self._row_hashes - self._part(but) if but else self._row_hashes

    @cached_property
    def order(self) -> Places:
        """The rows' positions in an order that is random, yet the same however they were written."""
        return self._row_hashes.argsort(kind="stable")

    def where(self, kept: Flags | Places) -> "Sample":
        table = self.flat.filter(kept) if kept.dtype == bool else self.flat.take(kept)
        return Sample(self.key, round(self.rows * len(table) / len(self.flat)), table)

    def chosen(self, chance: Numbers | float) -> Flags:
        """Marks each row with this chance. One chance for all marks just that share of them."""
        return np.asarray(self.order.argsort() / len(self.flat) < chance)

    def some(self, chance: Numbers | float) -> "Sample":
        return self.where(self.chosen(chance))

    def followed_by(self, other: "Sample") -> "Sample":
        return Sample(self.key, self.rows + other.rows, pa.concat_tables([self.flat, other.flat]))

    def with_column(self, name: str, values: pa.Array | pa.ChunkedArray, where: Flags | None = None) -> "Sample":
        if name not in self.names:
            return self
        values = values if where is None else pc.if_else(where, values, self.flat[name])
        return Sample(self.key, self.rows, self.flat.set_column(self.names.index(name), self.flat.field(name), values))

    def mapped(self, name: str, change: Callable[[Numbers], Numbers]) -> "Sample":
        """Changes a column's numbers or times. Raises ArrowInvalid if they do not fit its type."""
        if name not in self.names:
            return self
        own, numbers = self[name], self[name].mapped(change).drawn.numbers
        known, type_ = np.isfinite(numbers), own.type
        numbers = np.where(known, numbers, 0)
        if own.form is Form.TIME:
            micros = pa.array(((numbers + self._start) * 1e6).round()).cast(pa.int64(), safe=False)
            values = micros.cast(pa.timestamp("us", getattr(type_, "tz", None))).cast(type_, safe=False)
        else:
            values = pa.array(numbers.round() if pa.types.is_integer(type_) else numbers).cast(type_, safe=False)
        return self.with_column(name, values, known)

    def shuffled(self, name: str) -> "Sample":
        return self.with_column(name, self.flat[name].take(self.order)) if name in self.names else self

    def with_values_of(self, other: "Sample", name: str, *, in_order: bool) -> "Sample":
        """Gives a column the values of another sample's: each row the one of its own rank, or any."""
        if name not in self.names:
            return self
        own, theirs = self[name], other[name]
        ranks = own.drawn.numbers.argsort(kind="stable").argsort() if in_order else self.order
        rows = theirs.drawn.numbers.argsort(kind="stable")[ranks * (len(other.flat) - 1) // max(len(self.flat) - 1, 1)]
        if own.form is Form.TIME:
            return self.mapped(name, lambda _: theirs.drawn.numbers[rows])
        return self.with_column(name, other.flat[name].take(rows))

    @cached_property
    def _start(self) -> float:
        return moment.replace(tzinfo=UTC).timestamp() if (moment := place(self.key).moment) else 0

    @cached_property
    def _row_hashes(self) -> Hashes:
        return sum(map(self._part, self.names), np.zeros(len(self.flat), np.uint64))

    def _part(self, name: str) -> Hashes:
        return mixed(self[name].drawn.hashes ^ np.uint64(zlib.crc32(name.encode())))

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

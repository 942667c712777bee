"""One column of a sample, as hashes and numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types as kinds

from wap.core.profile.model import Form
from wap.core.profile.sketch import Hashes, hash_texts, mixed
from wap.core.profile.tallies import Tallies
from wap.core.sql.types import is_number, is_time

Numbers = NDArray[np.float64]
LARGEST = 1e150  # keeps sums and squares finite
DAY = 86_400  # seconds
_STEP_VALUES = 128  # that tell how finely a column is given


def form_of(type_: pa.DataType) -> Form:
    if is_number(type_):
        return Form.NUMBER
    if is_time(type_):
        return Form.TIME
    return Form.TEXT if kinds.is_string(type_) else Form.FLAG if kinds.is_boolean(type_) else Form.OTHER


@dataclass(frozen=True)
class Sampled:
    """A column's values. The arrays may have a row for each of several samples, padded with nulls."""

    type: pa.DataType
    hashes: Hashes  # 0 for null
    numbers: Numbers  # NaN for null and for what is not finite; for text, each value's place in `texts`
    texts: pa.Array | None = None

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, hashes=self.hashes[rows], numbers=self.numbers[rows])

    @classmethod
    def stacked(cls, columns: Sequence[Self]) -> Self:
        """Returns the rows of several columns of one type, one column after another."""
        numbers, texts = [each.numbers for each in columns], [each.texts for each in columns if each.texts is not None]
        if texts:
            numbers = [own + start for own, start in zip(numbers, accumulate(map(len, texts), initial=0), strict=False)]
        hashes = np.concatenate([each.hashes for each in columns])
        return cls(columns[0].type, hashes, np.concatenate(numbers), pa.concat_arrays(texts) if texts else None)

    def relatable(self, rows: int) -> tuple[Numbers, Numbers, Hashes]:
        """Returns the first numbers, their ranks and their hashes, for relating the column to others."""
        numbers, hashes = self.numbers[..., :rows], self.hashes[..., :rows]
        ranks = np.full(numbers.shape, np.nan)
        if self.texts is not None:
            return ranks, ranks, hashes
        lines = np.atleast_2d(np.where(missing := np.isnan(numbers), np.inf, numbers))  # NaN is slow to sort
        order = lines.argsort() + np.arange(len(lines))[:, None] * lines.shape[1]
        ties = Tallies.of(lines.take(order))
        ranks.ravel()[order.ravel()] = (2 * ties.starts + ties.counts).repeat(ties.counts)
        ranks[missing] = np.nan
        return numbers, ranks, hashes


def sampled_column(chunks: pa.ChunkedArray) -> Sampled:
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    texts = None
    if kinds.is_string(array.type):
        coded = array.dictionary_encode()
        array, texts = coded.indices, coded.dictionary
    elif is_time(array.type):
        array = array.view(pa.int32() if kinds.is_date(array.type) else pa.int64())
    numbers = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) + 0.0  # -0.0 is 0.0
    if texts is not None:
        places = (array.fill_null(len(texts)) if array.null_count else array).to_numpy()
        hashes = np.append(hash_texts(texts.cast(pa.binary()).to_pylist()), np.uint64(0)).take(places)
        return Sampled(chunks.type, hashes, numbers, texts)
    hashes = mixed(_bits(array, numbers) + np.uint64(0x9E3779B97F4A7C15))
    if array.null_count:
        hashes[array.is_null().to_numpy(zero_copy_only=False)] = 0
    if is_time(chunks.type):
        numbers = numbers * 86_400 if kinds.is_date(chunks.type) else numbers / 1e6
    return Sampled(chunks.type, hashes, np.where(np.isfinite(numbers), numbers, np.nan))


def _bits(array: pa.Array, numbers: Numbers) -> Hashes:
    """Returns the bits to hash for each value. Integers and decimals skip doubles, which cannot tell long ids apart."""
    if kinds.is_integer(array.type):
        return np.asarray((array.fill_null(0) if array.null_count else array).to_numpy().astype(np.uint64))
    if kinds.is_decimal(array.type):
        return hash_texts(array.cast(pa.string()).fill_null("").cast(pa.binary()).to_pylist())
    return np.where(np.isnan(numbers), np.nan, numbers).view(np.uint64)


def typical_steps(values: Tallies, form: Form) -> Numbers:
    """Returns the mean logarithm of the largest round number, from a millionth up, that divides each distinct value."""
    strides = values.each(-(-values.distinct // _STEP_VALUES)).astype(np.uint64)
    # They are picked at random, as every so many of a run of serial numbers would share a step.
    some = values.where(mixed(values.ranks.astype(np.uint64)) % strides == 0)
    numbers, coarsest = (np.abs(some.values).clip(max=LARGEST), 10**6) if form is Form.NUMBER else (some.values, DAY)
    millionths = (numbers % coarsest * 1e6).round().astype(np.int64)
    return some.reduced(np.add, np.log(np.gcd(millionths, coarsest * 10**6) / 1e6)) / some.distinct


def typical_step(ordered: Numbers, form: Form) -> float:
    """Returns `typical_steps` for one column. Any step divides a zero, so zeros count only where there is no other."""
    known = (ordered != 0)[None] if form is Form.NUMBER and ordered.any() else None
    return float(typical_steps(Tallies.of(ordered[None], known), form)[0])

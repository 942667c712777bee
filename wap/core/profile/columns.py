"""The statistics of one column of a sample."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types as kinds

from wap.core.profile.model import DECILES, ColumnProfile, Form
from wap.core.profile.sketch import Hashes, Sketch, character_pairs, hash_texts, mixed
from wap.core.sql.types import is_number, is_time

Numbers = NDArray[np.float64]
LARGEST = 1e150  # keeps sums and squares finite
_PLACES = 6  # of a share or a logarithm: ample, and the same on every machine
_DECILE_RANKS = np.arange(1, 10)
_FEW_CODES = 64  # whole numbers with no more values than this may be codes, such as a shop's or an hour's
_STEP_VALUES = 128  # that tell how finely a column is given
_DAY = 86_400  # seconds
_CAPITAL, _SMALL, _DIGIT, _FOREIGN, _MARK = range(1, 6)
_BYTE_CLASSES = np.zeros(256, np.intp)
_BYTE_CLASSES[33:127] = _MARK
_BYTE_CLASSES[65:91], _BYTE_CLASSES[97:123], _BYTE_CLASSES[48:58], _BYTE_CLASSES[128:] = range(1, 5)


def form_of(type_: pa.DataType) -> Form:
    if is_number(type_):
        return Form.NUMBER
    if is_time(type_):
        return Form.TIME
    return Form.TEXT if kinds.is_string(type_) else Form.FLAG if kinds.is_boolean(type_) else Form.OTHER


@dataclass(frozen=True)
class Sampled:
    """One column of a sample, as hashes and numbers."""

    type: pa.DataType
    hashes: Hashes  # 0 for null
    numbers: Numbers  # NaN for null and for what is not finite; for text, each value's place in `texts`
    texts: pa.Array | None = None

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, hashes=self.hashes[rows], numbers=self.numbers[rows])

    def describe(self) -> ColumnProfile:
        form, hashes, numbers = form_of(self.type), self.hashes[self.hashes != 0], self.numbers
        if not len(hashes):
            return ColumnProfile(form, {})
        numbers = np.sort(numbers[np.isfinite(numbers)])
        if form is Form.FLAG:
            return ColumnProfile(form, _rounded(true=numbers.mean()), len(hashes))
        counts = np.unique(hashes, return_counts=True)[1]
        stats = {"distinct": len(counts), **_rounded(commonest=counts.max() / len(hashes))}
        pairs, digest = 0, int(hashes.sum() >> np.uint64(32))
        if self.texts is not None:
            places, counts = np.unique(numbers.astype(np.intp), return_counts=True)
            texts = self.texts.take(places)
            encoded = texts.cast(pa.binary()).to_pylist()
            stats, pairs = stats | _text_stats(texts, encoded, counts / len(hashes)), character_pairs(encoded)
        elif len(numbers):
            stats |= zip(DECILES, numbers[(_DECILE_RANKS * len(numbers) - 1) // 10].tolist(), strict=True)
            stats |= (_number_stats if form is Form.NUMBER else _time_stats)(numbers, self.type)
        if kinds.is_floating(self.type):
            stats |= _rounded(unbounded=1 - len(numbers) / len(hashes))
        is_coded = form is Form.TEXT or (kinds.is_integer(self.type) and len(counts) <= _FEW_CODES)
        return ColumnProfile(form, stats, len(hashes), Sketch.of(hashes) if is_coded else None, pairs, digest)

    def relatable(self, rows: int) -> tuple[Numbers, Numbers, Hashes]:
        """Returns the first numbers, their ranks and their hashes, for relating the column to others."""
        numbers, ranks = self.numbers[:rows], np.full(len(self.numbers[:rows]), np.nan)
        if self.texts is not None:
            return ranks, ranks, self.hashes[:rows]
        ordered = numbers[order := numbers.argsort()]
        ranks[order] = ordered.searchsorted(ordered) + ordered.searchsorted(ordered, "right")  # quicker in order
        return numbers, np.where(np.isnan(numbers), np.nan, ranks), self.hashes[:rows]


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
        places = np.nan_to_num(numbers, nan=len(texts)).astype(np.intp)
        hashes = np.append(hash_texts(texts.cast(pa.binary()).to_pylist()), np.uint64(0))[places]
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


def _number_stats(ordered: Numbers, type_: pa.DataType) -> dict[str, float]:
    ordered = ordered.clip(-LARGEST, LARGEST)
    sizes, trim = np.abs(ordered[ordered != 0]), len(ordered) // 20
    stats = {"zeros": 1 - len(sizes) / len(ordered), "negatives": ordered.searchsorted(0) / len(ordered)}
    # Zeros have their own figure.
    stats["floor"] = ordered.searchsorted(ordered[0], "right") / len(ordered) * bool(ordered[0])
    stats["ceiling"] = (1 - ordered.searchsorted(ordered[-1]) / len(ordered)) * bool(ordered[-1])
    if len(sizes):
        stats["step"] = typical_step(ordered, Form.NUMBER)
        stats["magnitude"] = np.log(sizes).mean()
        if not kinds.is_integer(type_):
            stats["whole"] = np.count_nonzero(sizes == sizes.round()) / len(sizes)
    if spread := np.abs(ordered[trim : len(ordered) - trim] - ordered[len(ordered) // 2]).mean():
        stats["spread"] = np.log(spread)
    return _rounded(**stats)


def _time_stats(ordered: Numbers, type_: pa.DataType) -> dict[str, float]:
    stats, span = {}, ordered[-1] - ordered[0]
    if span:
        stats["gap"] = np.diff(ordered).max() / span
    if kinds.is_timestamp(type_):
        stats["step"] = typical_step(ordered, Form.TIME)
        if span > 2 * _DAY:  # within a shorter span, the quantiles tell the time of day
            quarters = np.bincount((ordered % _DAY * 4 // _DAY).astype(np.intp), minlength=4) / len(ordered)
            stats |= {"morning": quarters[:2].sum(), "daytime": quarters[1:3].sum()}
    return {"min": float(ordered[0]), "max": float(ordered[-1]), **_rounded(**stats)}


def typical_step(ordered: Numbers, form: Form) -> float:
    """Returns the mean logarithm of the largest round number, from a millionth up, that divides each distinct value."""
    numbers, coarsest = np.append(ordered[:-1][ordered[1:] != ordered[:-1]], ordered[-1]), _DAY
    if form is Form.NUMBER:  # any step divides a zero
        numbers, coarsest = np.abs(numbers[numbers != 0] if numbers.any() else numbers), 10**6
    millionths = (numbers[:: -(-len(numbers) // _STEP_VALUES)] % coarsest * 1e6).round().astype(np.int64)
    return float(np.log(np.gcd(millionths, coarsest * 10**6) / 1e6).mean())


def _text_stats(texts: pa.Array, encoded: list[bytes], shares: Numbers) -> dict[str, float]:
    """Returns the statistics of distinct texts, each weighted by its share of the rows."""
    lengths, trimmed = (pc.utf8_length(each).to_numpy() for each in (texts, pc.utf8_trim_whitespace(texts)))
    owners = np.repeat(np.arange(len(texts)), pc.binary_length(texts).to_numpy())
    classes = _BYTE_CLASSES[np.frombuffer(b"".join(encoded), np.uint8)]
    found = np.bincount(classes * len(texts) + owners, minlength=6 * len(texts)).reshape(6, -1)
    return _rounded(
        length=shares @ lengths,
        padded=shares @ (lengths != trimmed),
        blank=shares @ (trimmed == 0),
        capitals=shares @ (found[_CAPITAL] > found[_SMALL]),
        small=shares @ (found[_SMALL] > 0),
        digits=shares @ (found[_DIGIT] > 0),
        foreign=shares @ (found[_FOREIGN] > 0),
        marks=shares @ (found[_MARK] > 0),
        longest=shares @ (lengths == lengths.max()),
    )


def _rounded(**stats: Any) -> dict[str, float]:
    return dict(zip(stats, np.array([*stats.values()], float).round(_PLACES).tolist(), strict=True))

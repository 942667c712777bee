"""The statistics of sampled columns. All the columns of one type are described at once, for many partitions."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.core.profile.columns import DAY, LARGEST, Numbers, Sampled, form_of, typical_steps
from wap.core.profile.model import DECILES, ColumnProfile, Form
from wap.core.profile.sketch import Sketch, character_pairs
from wap.core.profile.tallies import Tallies

Stats = dict[str, Numbers]  # a value for each line, which is NaN where it has none
PLACES = 6  # of a share or a logarithm: ample, and the same on every machine
_UNROUNDED = {*DECILES, "min", "max"}
_DECILE_RANKS = np.arange(1, 10)
_FEW_CODES = 64  # whole numbers with no more values than this may be codes, such as a shop's or an hour's
_BYTES = np.arange(256)
_IS_CAPITAL, _IS_SMALL, _IS_DIGIT = (np.isin(_BYTES, range(ord(a), ord(z) + 1)) for a, z in ("AZ", "az", "09"))
_IS_MARK = np.isin(_BYTES, range(33, 127)) & ~(_IS_CAPITAL | _IS_SMALL | _IS_DIGIT)
_CLASSES = {"small": _IS_SMALL, "digits": _IS_DIGIT, "foreign": _BYTES > 127, "marks": _IS_MARK}
_CLASS_BITS = np.packbits([*_CLASSES.values()], axis=0, bitorder="little").tobytes()
_CASE_SIGNS = (_IS_CAPITAL.astype(np.int8) - _IS_SMALL).tobytes()


def describe(lines: Sampled, more: Stats) -> list[ColumnProfile]:
    """Describes each row of the arrays, which are padded with nulls. `more` has further statistics to include."""
    form, hashes = form_of(lines.type), np.sort(lines.hashes)
    ordered = np.sort(np.where(np.isnan(lines.numbers), np.inf, lines.numbers))
    by_hash, values = Tallies.of(hashes, hashes != 0), Tallies.of(ordered, ordered < np.inf)
    sampled, pairs, digests = np.nan_to_num(by_hash.rows).astype(int), [0] * len(hashes), [0] * len(hashes)
    with np.errstate(divide="ignore", invalid="ignore"):
        if form is Form.FLAG:
            stats = {"true": values.mean(values.values)}
        else:
            digests = (hashes.sum(axis=1) >> np.uint64(32)).tolist()
            stats = {"distinct": np.where(sampled, by_hash.distinct, np.nan)}
            stats["commonest"] = by_hash.reduced(np.maximum, by_hash.counts) / sampled
        if lines.texts is not None:
            encoded = lines.texts.cast(pa.binary()).to_numpy(zero_copy_only=False)
            stats |= _text_stats(values, lines.texts, encoded.tolist())
            own = np.split(encoded[values.values.astype(np.intp)], values.edges[1:-1])
            pairs = [character_pairs(each.tolist()) if len(each) else 0 for each in own]
        elif form is not Form.FLAG:
            finite = np.nan_to_num(values.rows).astype(np.intp)
            deciles = np.take_along_axis(ordered, (_DECILE_RANKS * finite[:, None] - 1) // 10, axis=1)
            stats |= zip(DECILES, np.where(finite, deciles.T, np.nan), strict=True)
            stats |= (_number_stats if form is Form.NUMBER else _time_stats)(values, lines.type)
            stats |= {"unbounded": 1 - finite / sampled} if kinds.is_floating(lines.type) else {}
    is_code = kinds.is_integer(lines.type) & (by_hash.distinct <= _FEW_CODES)
    coded = np.flatnonzero((is_code | (form is Form.TEXT)) & (sampled > 0))
    sketches = dict(zip(coded.tolist(), Sketch.of_each(hashes[coded]), strict=True))
    parts = zip(_by_line(stats, more), sampled.tolist(), pairs, digests, strict=True)
    return [ColumnProfile(form, own, count, sketches.get(at), *rest) for at, (own, count, *rest) in enumerate(parts)]


def _by_line(stats: Stats, more: Stats) -> list[dict[str, float]]:
    stats = {name: each if name in _UNROUNDED else each.round(PLACES) for name, each in stats.items()} | more
    rows = np.array([*stats.values()]).T.tolist()
    found = [{name: value for name, value in zip(stats, row, strict=True) if value == value} for row in rows]
    for own in (own for own in found if "distinct" in own):
        own["distinct"] = int(own["distinct"])
    return found


def _number_stats(values: Tallies, type_: pa.DataType) -> Stats:
    numbers, rows = values.values.clip(-LARGEST, LARGEST), values.rows
    least, most = values.reduced(np.minimum, numbers), values.reduced(np.maximum, numbers)
    nonzero = values.where(numbers != 0)
    sizes = np.abs(nonzero.values).clip(max=LARGEST)
    stats = {"zeros": 1 - np.nan_to_num(nonzero.rows) / rows, "negatives": values.mean(numbers < 0)}
    # Zeros have their own figure.
    stats["floor"] = values.mean(numbers == values.each(least)) * (least != 0)
    stats["ceiling"] = (1 - values.mean(numbers < values.each(most))) * (most != 0)
    stats["step"] = typical_steps(nonzero, Form.NUMBER)
    stats["magnitude"] = nonzero.mean(np.log(sizes))
    if not kinds.is_integer(type_):
        stats["whole"] = nonzero.mean(sizes == sizes.round())
    # The mean distance from the median, without a twentieth of the rows at each end.
    trim, ends = rows // 20, values.starts + values.counts
    median = values.reduced(np.minimum, np.where(ends > values.each(rows // 2), numbers, np.inf))
    inside = np.minimum(ends, values.each(rows - trim)) - np.maximum(values.starts, values.each(trim))
    spread = values.reduced(np.add, np.abs(numbers - values.each(median)) * inside.clip(min=0)) / (rows - 2 * trim)
    return stats | {"spread": np.where(spread, np.log(spread), np.nan)}


def _time_stats(values: Tallies, type_: pa.DataType) -> Stats:
    seconds = values.values
    stats = {"min": values.reduced(np.minimum, seconds), "max": values.reduced(np.maximum, seconds)}
    span = stats["max"] - stats["min"]
    stats["gap"] = values.reduced(np.maximum, np.diff(seconds, prepend=0) * (values.starts > 0)) / span
    if kinds.is_timestamp(type_):
        stats["step"] = typical_steps(values, Form.TIME)
        quarter = seconds % DAY * 4 // DAY
        for name, within in (("morning", quarter < 2), ("daytime", (quarter == 1) | (quarter == 2))):
            # Within a shorter span, the quantiles tell the time of day.
            stats[name] = np.where(span > 2 * DAY, values.mean(within), np.nan)
    return stats


def _text_stats(values: Tallies, texts: pa.Array, encoded: list[bytes]) -> Stats:
    places = values.values.astype(np.intp)
    lengths, trimmed = (pc.utf8_length(each).to_numpy()[places] for each in (texts, pc.utf8_trim_whitespace(texts)))
    joined, sizes = b"\0".join([*encoded, b""]), pc.binary_length(texts).to_numpy() + 1  # so that none is empty
    starts = sizes.cumsum() - sizes
    case = np.add.reduceat(np.frombuffer(joined.translate(_CASE_SIGNS), np.int8), starts, dtype=np.int32)[places]
    classes = np.bitwise_or.reduceat(np.frombuffer(joined.translate(_CLASS_BITS), np.uint8), starts)[places]
    figures = {"length": lengths, "padded": lengths != trimmed, "blank": trimmed == 0, "capitals": case > 0}
    figures |= {name: classes >> bit & 1 for bit, name in enumerate(_CLASSES)}
    figures["longest"] = lengths == values.each(values.reduced(np.maximum, lengths))
    return {name: values.mean(each) for name, each in figures.items()}

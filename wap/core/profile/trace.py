"""What later verdicts need of a profile, packed so that hundreds are read at once with no parsing."""

import json
import math
import struct
import zlib
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise, repeat
from typing import Any, Self, cast

import numpy as np

from wap.core.profile.model import DECILES, ColumnProfile, Form, Profile
from wap.core.profile.relations import RELATIONS, Band, Relations
from wap.core.profile.segments import CONTRASTS, Segments
from wap.core.profile.sketch import ENTRY, PAIR_BITS, Sketch

STATS = (
    *("rows", "repeats", "nulls", "lone_nulls", "commonest", "distinct", "true"),
    *("unbounded", "zeros", "negatives", "whole", "magnitude", "spread", "peak"),
    *("centre", "min", "p10", "p50", "p90", "max"),
    *("length", "padded", "blank", "capitals", "small", "digits", "foreign"),
    *("marks", "longest", "ceiling", "floor", "step", "span", "gap", "morning", "daytime"),
    *("copies", "near_repeats", "fit"),
)
LINE = np.dtype(
    [
        ("stats", "<f8", len(STATS)),  # NaN where there is none
        ("rows", "<i8"),
        ("sampled", "<i8"),
        ("nonzero", "<i8"),  # of those sampled
        ("digest", "<u4"),
        ("entries", "<u4"),  # of its sketch, as are the next two
        ("whole_to", "<u4"),
        ("total", "<u4"),
        ("is_text", "?"),
        ("is_time", "?"),
        ("has_pairs", "?"),
        ("by_text", "?"),
    ]
)
_FORMAT_VERSION = 1  # raise it when a field's meaning changes; a change of the fields themselves shows in the stamp
_STAMP = zlib.crc32(repr((_FORMAT_VERSION, STATS, LINE.descr, ENTRY.descr, PAIR_BITS, RELATIONS, CONTRASTS)).encode())
_HEADER = struct.Struct("<6I")  # the stamp, and the length of each part before the relations

_FEW_COPIES = 0.75  # of the values; a column with more is a category, and no key

Names = tuple[str, ...]


@dataclass(frozen=True)
class Trace:
    columns: Names
    lines: bytes  # a LINE for the rows, and then one for each column
    entries: bytes  # each line's sketch in turn
    pairs: bytes  # the pairs of characters of each line that has them
    relations: Relations
    segments: Segments

    @classmethod
    def of(cls, profile: Profile) -> Self:
        if cls not in profile.derived:  # an audit needs it for the verdict, and again for the ledger
            profile.derived[cls] = cls._packed(profile)
        return cast(Self, profile.derived[cls])

    @classmethod
    def _packed(cls, profile: Profile) -> Self:
        columns = profile.columns.values()
        lines = [_line_of_rows(profile), *(_line_of_column(column, profile.rows) for column in columns)]
        sketches = [profile.row_hashes, *(column.values for column in columns)]
        return cls(
            tuple(profile.columns),
            np.array([(*line, profile.by_text) for line in lines], LINE).tobytes(),
            b"".join(sketch.to_bytes() for sketch in sketches if sketch),
            b"".join(column.pairs.to_bytes(PAIR_BITS // 8) for column in columns if column.pairs),
            profile.relations,
            profile.kept_segments,
        )

    def to_bytes(self) -> bytes:
        bands = self.relations.bands
        names = json.dumps([self.columns, self.segments.columns, *(b.names for b in bands)], separators=(",", ":"))
        parts = (names.encode(), self.lines, self.entries, self.pairs, self.segments.to_bytes())
        return b"".join([_HEADER.pack(_STAMP, *map(len, parts)), *parts, *(band.percents.tobytes() for band in bands)])

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self | None:
        """Unpacks a trace, or returns None if it was packed by a wap that follows other metrics."""
        if packed[:4] != _STAMP.to_bytes(4, "little"):
            return None
        edges = list(accumulate(_HEADER.unpack_from(packed)[1:], initial=_HEADER.size))
        names, lines, entries, pairs, segments = (packed[start:end] for start, end in pairwise(edges))
        (columns, measured, *related), bands, start = _names(names), [], edges[-1]
        for each in related:
            percents = np.frombuffer(packed, np.int8, len(RELATIONS) * len(each) ** 2, start)
            bands.append(Band(each, percents.reshape(-1, len(each), len(each)).copy()))
            start += len(percents)
        return cls(columns, lines, entries, pairs, Relations(tuple(bands)), Segments.from_bytes(measured, segments))


@lru_cache(maxsize=64)
def _names(text: bytes) -> tuple[Names, ...]:
    return tuple(map(tuple, json.loads(text)))


def _line_of_rows(profile: Profile) -> tuple[Any, ...]:
    stats = {"rows": profile.rows, "repeats": math.nan if profile.repeats is None else profile.repeats}
    return _listed(stats), profile.rows, profile.sampled, 0, 0, *_sketch_sizes(profile.row_hashes), False, False, False


def _line_of_column(column: ColumnProfile, rows: int) -> tuple[Any, ...]:
    stats, sampled = dict(column.stats), column.sampled or rows
    if DECILES[1] in stats:
        stats["centre"] = sum([stats[rank] / len(DECILES) for rank in DECILES])
    if peak := max(abs(stats.get("min", 0)), abs(stats.get("max", 0))):
        stats["peak"] = math.log(peak)
    if column.form is Form.TIME and (span := stats.get("max", 0) - stats.get("min", 0)):
        stats["span"] = span / 86_400
    if column.sampled and (copies := 1 - stats.get("distinct", 0) / sampled) <= _FEW_COPIES:
        stats["copies"] = copies
    sizes = rows, sampled, round(sampled * (1 - stats.get("zeros", 0)))
    flags = column.form is Form.TEXT, column.form is Form.TIME, bool(column.pairs)
    return _listed(stats), *sizes, column.digest, *_sketch_sizes(column.values), *flags


def _listed(stats: dict[str, float]) -> list[float]:
    return list(map(stats.get, STATS, repeat(math.nan)))


def _sketch_sizes(sketch: Sketch | None) -> tuple[int, int, int]:
    return (len(sketch.hashes), sketch.whole_to, sketch.total) if sketch else (0, 0, 0)

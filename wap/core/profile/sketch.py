"""Remembers values and rows as a few hashes, which are small and store nobody's text."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wap.core.profile.tallies import Tallies

Hashes = NDArray[np.uint64]
_LOWEST = 96  # hashes kept as a fair draw of the distinct values; a share of them is then off by about 5 points
_COMMONEST = 16  # values kept whatever their hash, as they carry the most rows
EVERY_HASH = 2**32 - 1
ENTRY = np.dtype([("hash", "<u4"), ("count", "<u2")])
PAIR_BITS = 2048  # prose uses about 600 pairs of characters, which leaves most bits free to show a new one
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


def mixed(numbers: Hashes) -> Hashes:
    """Spreads each bit over all 64 (the SplitMix64 finaliser)."""
    numbers = (numbers ^ (numbers >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> np.uint64(31))


def hash_texts(texts: Sequence[bytes]) -> Hashes:
    return mixed(np.fromiter(map(zlib.crc32, texts), np.uint64, len(texts)) + np.uint64(1))


def character_pairs(texts: Sequence[bytes]) -> int:
    """Returns a bit for each pair of neighbouring bytes. All digits count as one, so a new number is no new pair."""
    joined = b"\0".join([b"", *texts, b""]).translate(_DIGITS_AS_ZERO)
    bits = np.zeros(PAIR_BITS, bool)
    bits[_bit_of_pair().take(np.ndarray(len(joined) - 1, ">u2", joined, strides=(1,)))] = True
    return int.from_bytes(np.packbits(bits).tobytes())


@cache
def _bit_of_pair() -> NDArray[np.intp]:
    return ((np.arange(2**16, dtype=np.uint32) * np.uint32(0x9E3779B1) >> 16) % PAIR_BITS).astype(np.intp)


def packed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()


def unpacked(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


@dataclass(frozen=True, eq=False)
class Sketch:
    hashes: NDArray[np.uint32]  # ascending
    counts: NDArray[np.uint16]
    whole_to: int  # every value whose hash is at most this is here
    total: int  # of all values, kept or not

    @classmethod
    def of(cls, hashes: Hashes) -> Self:
        return cls.of_each(np.sort(hashes)[None])[0]

    @classmethod
    def of_each(cls, ordered: Hashes) -> list[Self]:
        """Sketches each row of an array whose rows are sorted. A hash of 0 is no value."""
        if not len(ordered):
            return []
        known = ordered != 0
        values = Tallies.of((ordered >> np.uint64(32)) + known, known)  # one up, to stay apart from the zeros
        hashes, kept = (values.values - 1).astype(np.uint32), values.ranks < _LOWEST
        if len(rest := np.flatnonzero((values.counts > 1) & values.each(values.distinct > _LOWEST))):
            rest = rest[np.lexsort((-values.counts[rest], values.line[rest]))]
            lines = values.line[rest]
            kept[rest[np.arange(len(rest)) - lines.searchsorted(lines) < _COMMONEST]] = True
        whole_to = np.full(len(ordered), EVERY_HASH)
        whole_to[values.distinct > _LOWEST] = hashes[values.edges[:-1][values.distinct > _LOWEST] + _LOWEST - 1]
        edges, hashes, counts = values.where(kept).edges.tolist(), hashes[kept], values.counts[kept].astype(np.uint16)
        parts = zip(pairwise(edges), whole_to.tolist(), known.sum(axis=1).tolist(), strict=True)
        return [cls(hashes[start:end], counts[start:end], *rest) for (start, end), *rest in parts]

    def find(self, hashes: NDArray[np.uint32]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Returns where each hash would stand among the sketch's own, and whether it is there."""
        places = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
        return places, self.hashes[places] == hashes

    def to_bytes(self) -> bytes:
        entries = np.empty(len(self.hashes), ENTRY)
        entries["hash"], entries["count"] = self.hashes, self.counts
        return entries.tobytes()

    def to_json(self) -> list[Any]:
        return [self.total, self.whole_to, packed(self.to_bytes())]

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Self:
        entries = np.frombuffer(unpacked(fields[2]), ENTRY)
        return cls(entries["hash"].copy(), entries["count"].copy(), fields[1], fields[0])

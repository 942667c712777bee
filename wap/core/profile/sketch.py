"""Remembers values and rows as a few hashes, which are small and store nobody's text."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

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
    joined = np.frombuffer(b"\0".join([b"", *texts, b""]).translate(_DIGITS_AS_ZERO), np.uint8).astype(np.uint32)
    bits = np.zeros(PAIR_BITS, bool)
    bits[((joined[:-1] << 8 | joined[1:]) * np.uint32(0x9E3779B1) >> 16) % PAIR_BITS] = True
    return int.from_bytes(np.packbits(bits).tobytes())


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
        distinct, counts = np.unique((hashes >> np.uint64(32)).astype(np.uint32), return_counts=True)
        kept, commonest = np.arange(len(distinct)) < _LOWEST, np.argsort(-counts, kind="stable")[:_COMMONEST]
        kept[commonest[counts[commonest] > 1]] = True
        whole_to = int(distinct[_LOWEST - 1]) if len(distinct) > _LOWEST else EVERY_HASH
        return cls(distinct[kept], counts[kept].astype(np.uint16), whole_to, len(hashes))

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

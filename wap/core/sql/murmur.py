"""Computes Spark's `hash` of text, which is a variant of MurmurHash3, on whole arrays. DuckDB and Arrow have none."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Words = NDArray[np.uint32]
_SEED = 42  # and so the hash of a null


def murmur_hashes(texts: pa.Array) -> NDArray[np.int32]:
    """Returns the hash of each text. It takes a step for every four bytes of the longest."""
    texts = texts.cast(pa.large_string())
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets or bytes(8), np.int64)[texts.offset :][: len(texts) + 1]
    lengths = np.diff(edges)
    if len(lengths) and (lengths == lengths[0]).all():
        hashes = _of_one_length(np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]].reshape(len(lengths), -1))
    else:
        hashes = _of_any_length(np.frombuffer(data or b"", np.uint8), edges[:-1], lengths)
    hashes ^= lengths.astype(np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        hashes ^= hashes >> np.uint32(shift)
        hashes *= np.uint32(factor)
    if texts.null_count:
        hashes[texts.is_null().to_numpy(zero_copy_only=False)] = _SEED
    return hashes.view(np.int32)


def _of_one_length(rows: NDArray[np.uint8]) -> Words:
    hashes, whole = np.full(len(rows), _SEED, np.uint32), rows.shape[1] // 4 * 4
    for words in (*rows[:, :whole].view("<u4").T, *rows[:, whole:].view(np.int8).T):
        _mix(hashes, words.astype(np.uint32))
    return hashes


def _of_any_length(data: NDArray[np.uint8], starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> Words:
    hashes = np.full(len(starts), _SEED, np.uint32)
    word_at = np.ndarray(max(len(data) - 3, 0), "<u4", data, strides=(1,))
    # Spark takes each of the last one to three bytes as a word of its own, with its sign.
    for values, first, counts, width in (
        (word_at, starts, lengths >> 2, 4),
        (data.view(np.int8), starts + (lengths & ~3), lengths & 3, 1),
    ):
        rows, done = np.arange(len(starts)), 0
        for count in np.flatnonzero(np.bincount(counts)).tolist():
            own, places = hashes[rows], first[rows]
            for step in range(done, count):
                _mix(own, values[places + step * width].astype(np.uint32))
            hashes[rows] = own
            rows, done = rows[counts[rows] > count], count
    return hashes


def _mix(hashes: Words, words: Words) -> None:
    words *= np.uint32(0xCC9E2D51)
    hashes ^= _rotated(words, 15) * np.uint32(0x1B873593)
    np.add(_rotated(hashes, 13) * np.uint32(5), np.uint32(0xE6546B64), out=hashes)


def _rotated(words: Words, bits: int) -> Words:
    return words << np.uint32(bits) | words >> np.uint32(32 - bits)

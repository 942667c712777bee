"""Reads a block of JSON Lines as arrays, if each line is one flat record.

The libraries' readers would round a number or respell it, so this one cuts each value out of the text as it stands.
"""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wap.adapters.sources.limits import CELLS_AT_ONCE, MAX_COLUMNS
from wap.adapters.sources.text import is_all

_PLAIN = r'[^"\\\x00-\x1f]'
_STRING = rf'"(?:{_PLAIN}|\\["\\/bfnrt]|\\u[0-9a-fA-F]{{4}})*"'
_PAIR = rf'"{_PLAIN}+": ?(?:{_STRING}|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null)'
_LINE = rf"(?:\{{{_PAIR}(?:, ?{_PAIR})*\}})?\n"
_QUOTE, _COLON, _SPACE, _BRACE, _NEWLINE, _NULL = b'": {\nn'
Places = NDArray[np.int32]


@dataclass(frozen=True)
class FlatRecords:
    """The keys and values of a block, by where they stand in its bytes."""

    content: bytes
    lines: Places  # of each record, from 0
    pairs: dict[str, NDArray[np.intp]]  # by key, the numbers of its pairs
    records: Places  # these are by pair
    starts: Places
    ends: Places

    @classmethod
    def of(cls, block: str) -> Self | None:
        """Returns None if any line needs a closer look."""
        content = block.encode()
        if not is_all(content, _LINE) or not block.strip() or not _is_text(block):
            return None
        unescaped = content.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in content else content
        text = np.frombuffer(unescaped, np.uint8)
        quotes, breaks = (np.flatnonzero(text == each).astype(np.int32) for each in (_QUOTE, _NEWLINE))
        is_key = text[quotes[1::2] + 1] == _COLON
        opens, closes = quotes[::2][is_key], quotes[1::2][is_key]
        before = text[opens - 1]
        is_first = before == _BRACE
        lines, records = np.searchsorted(breaks, opens[is_first]), np.cumsum(is_first, dtype=np.int32) - 1
        ends = np.roll(opens - 1 - (before == _SPACE), -1)
        ends[np.roll(is_first, -1)] = breaks[lines] - 1
        keys = _cut(content, opens + 1, closes).dictionary_encode()
        if len(keys.dictionary) > MAX_COLUMNS or len(keys.dictionary) * len(lines) > 2 * CELLS_AT_ONCE:
            return None
        codes = keys.indices.to_numpy().astype(np.int16)
        by_key = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        if any((np.diff(records[own]) == 0).any() for own in by_key):  # a key is repeated
            return None
        pairs = dict(zip(keys.dictionary.to_pylist(), by_key, strict=True))
        return cls(content, lines.astype(np.int32), pairs, records, closes + 2 + (text[closes + 2] == _SPACE), ends)

    def has_string(self, key: str) -> bool:
        return bool((self._initials(key) == _QUOTE).any())

    def has_null(self, key: str) -> bool:
        return bool((self._initials(key) == _NULL).any())

    def is_always_given(self, key: str) -> bool:
        return len(self.pairs[key]) == len(self.lines)

    def values(self, key: str) -> pa.Array:
        """Returns each record's value as text."""
        initials = self._initials(key)
        own, is_string = self.pairs[key][initials != _NULL], initials[initials != _NULL] == _QUOTE
        values = _cut(self.content, self.starts[own] + is_string, self.ends[own] - is_string)
        if is_string.any() and (is_escaped := pc.match_substring(values, "\\")).true_count:
            escaped = pc.if_else(is_escaped, values, None).dictionary_encode()
            decoded = pa.array([json.loads(f'"{text}"') for text in escaped.dictionary.to_pylist()], pa.string())
            values = pc.coalesce(decoded.take(escaped.indices), values)
        if len(own) == len(self.lines):
            return values
        places = np.full(len(self.lines), -1)
        places[self.records[own]] = np.arange(len(own))
        return values.take(pa.array(places, mask=places < 0))

    def _initials(self, key: str) -> NDArray[np.uint8]:
        return np.frombuffer(self.content, np.uint8)[self.starts[self.pairs[key]]]


def _cut(content: bytes, starts: Places, ends: Places) -> pa.Array:
    """Returns the texts between rising places."""
    if not len(starts):
        return pa.array([], pa.string())
    offsets = np.stack([starts, ends], axis=1).astype(np.int32).ravel()
    with_gaps = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(content))
    return with_gaps.take(np.arange(0, len(with_gaps), 2, dtype=np.int32))


def _is_text(block: str) -> bool:
    """Tells whether no string has half a surrogate pair."""
    if "\\ud" not in block and "\\uD" not in block:
        return True
    doubtful = (line for line in block.split("\n") if "\\ud" in line.lower())
    try:
        "".join(json.dumps(json.loads(line, parse_int=str), ensure_ascii=False) for line in doubtful).encode()
    except UnicodeEncodeError:
        return False
    return True

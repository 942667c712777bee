"""Reads a block of JSON Lines, or of the records in a JSON array, as columns.

The libraries' readers would round a number or respell it, so this one cuts each value out of the text as it stands.
"""

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wap.adapters.sources.limits import CELLS_AT_ONCE, MAX_COLUMNS
from wap.adapters.sources.text import is_all

_PLAIN = r'[^"\\\x00-\x1f]'
_KEY = rf'"{_PLAIN}+": ?'
_STRING = rf'"(?:{_PLAIN}|\\["\\/bfnrt]|\\u[0-9a-fA-F]{{4}})*"'
_SCALAR = rf"(?:{_STRING}|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null)"
_LEVELS = 3  # of nesting in a value; each makes the pattern four times as long
_MOST_KEYS_ALIKE = 200  # with more, compiling their pattern takes longer than it saves
_QUOTE, _COLON, _SPACE, _BRACE, _NEWLINE, _NULL = b'": {\nn'
_IS_BARE = ~np.isin(np.arange(256), list(b'{}[]:,"'))  # by byte: it may be part of a number or a word
Places = NDArray[np.int32]
Bytes = NDArray[np.uint8]


class Records(NamedTuple):
    """Some records, as a column of text for each key that one of them has."""

    lines: pa.Array
    columns: Mapping[str, pa.Array]
    quoted: set[str]  # the keys that have a string
    nulled: set[str]  # that are given as null
    always: set[str]  # that are in every record


class _Values(NamedTuple):
    """Where one key's values stand in a block."""

    starts: Places
    ends: Places
    records: Places | None  # that have the key; None for all


_Found = tuple[bytes, NDArray[np.intp], dict[str, _Values]]  # a block, the line of each record from 0, and the values


def plain_json(block: str, line: int, as_json: Callable[[str], str]) -> Records | None:
    """Returns the records of whole lines that start at `line`, or None if any of them needs a closer look.

    `as_json` respells a nested value that has an escape.
    """
    content = block.encode()
    if block.isspace() or not (found := _alike(content) or _varied(content)) or not _is_text(block):
        return None
    content, lines, by_key = found
    text, has_escapes = np.frombuffer(content, np.uint8), "\\" in block
    records = Records(pa.array(lines + line), columns := dict[str, pa.Array](), set(), set(), set())
    for key, (starts, ends, having) in by_key.items():
        initials = text[starts]
        is_string, is_null = initials == _QUOTE, initials == _NULL
        values = _cut(content, starts + is_string, ends - is_string, is_null)
        if has_escapes:
            values = _unescaped(values, is_string, as_json)
        if having is None:
            records.always.add(key)
        else:
            places = np.full(len(lines), -1)
            places[having] = np.arange(len(having))
            values = values.take(pa.array(places, mask=places < 0))
        columns[key] = values
        if is_string.any():
            records.quoted.add(key)
        if is_null.any():
            records.nulled.add(key)
    return records


def plain_elements(block: str, line: int, as_json: Callable[[str], str]) -> Records | None:
    """Does as `plain_json` for records of an array, each with the comma after it, by putting each on a line."""
    content = block.encode()
    text = _without_escaped_quotes(content)
    is_kept = _is_kept(text)
    kept, paused, resumed = text[is_kept], _places(is_kept[:-1] > is_kept[1:]), _places(is_kept[:-1] < is_kept[1:]) + 1
    if (_IS_BARE[text[paused]] & _IS_BARE[text[resumed[len(resumed) - len(paused) :]]]).any():  # such as 1 2
        return None
    braces, depths = _braces(kept, _places(kept == _QUOTE))
    commas = braces[depths == 0] + 1
    if not len(commas) or commas[-1] != len(kept) - 1 or (kept[commas] != ord(",")).any():
        return None
    lines = np.frombuffer(content, np.uint8)[is_kept]
    lines[commas] = _NEWLINE
    if (records := plain_json(lines.tobytes().decode(), 0, as_json)) is None:
        return None
    starts = _places(is_kept)[np.concatenate([[0], commas[:-1] + 1])]
    return records._replace(lines=pa.array(line + np.searchsorted(_places(text == _NEWLINE), starts)))


def end_of_elements(text: str) -> int:
    """Returns the place after the last comma that seems to follow a whole record of an array, or 0."""
    end, depth = len(text), text.count("{") - text.count("}")
    while (start := text.rfind("},", 0, end - 1)) >= 0:
        end, depth = start + 2, depth - text.count("{", start + 2, end) + text.count("}", start + 2, end)
        if not depth:
            return end
    return 0


def _alike(content: bytes) -> _Found | None:
    """Finds the values where every line has the first one's keys in its order, and nothing nested."""
    first = content[: content.index(b"\n") + 1]
    if not first.strip() or first.count(b'":') > _MOST_KEYS_ALIKE or not is_all(first, _line(0)):
        return None
    keys = list(json.loads(first, parse_int=str))
    gap = " " if first.startswith(f'{{"{keys[0]}": '.encode()) else ""
    spelt = ("".join(rf"\x{byte:02x}" for byte in f'"{key}":{gap}'.encode()) for key in keys)
    if not is_all(content, rf"\{{{f',{gap}'.join(key + _SCALAR for key in spelt)}\}}\n"):
        return None
    text = np.frombuffer(content, np.uint8)
    closes, breaks = _places((text[:-1] == _QUOTE) & (text[1:] == _COLON)), _places(text == _NEWLINE)
    if len(closes) != len(breaks) * len(keys):  # a string has what looks like the end of a key
        return None
    by_key = np.ascontiguousarray(closes.reshape(len(breaks), len(keys)).T)
    ends = [*(own - len(f',{gap}"{key}'.encode()) for key, own in zip(keys[1:], by_key[1:], strict=True)), breaks - 1]
    values = (_Values(own + 2 + len(gap), end, None) for own, end in zip(by_key, ends, strict=True))
    return content, np.arange(len(breaks)), dict(zip(keys, values, strict=True))


def _varied(content: bytes) -> _Found | None:
    """Finds the values of records with any keys. Nested ones lose their spaces, as the decoder's do."""
    levels = next((levels for levels in range(_LEVELS + 1) if is_all(content, _line(levels))), None)
    if levels is None:
        return None
    content = _without_spaces(content) if levels else content
    text = _without_escaped_quotes(content)
    quotes, breaks = _places(text == _QUOTE), _places(text == _NEWLINE)
    is_key = text[quotes[1::2] + 1] == _COLON
    opens, closes = quotes[::2][is_key], quotes[1::2][is_key]
    keys = _cut(content, opens + 1, closes).dictionary_encode()
    codes = keys.indices.to_numpy()
    if levels:
        if (is_outer := _outer_keys(text, quotes, opens, codes)) is None:
            return None
        opens, closes, codes = opens[is_outer], closes[is_outer], codes[is_outer]
    before = text[opens - 1]
    is_first = before == _BRACE
    lines, records = np.searchsorted(breaks, opens[is_first]), np.cumsum(is_first, dtype=np.int32) - 1
    starts, ends = closes + 2 + (text[closes + 2] == _SPACE), np.roll(opens - 1 - (before == _SPACE), -1)
    ends[np.roll(is_first, -1)] = breaks[lines] - 1
    counts = np.bincount(codes)
    if (width := np.count_nonzero(counts)) > MAX_COLUMNS or width * len(lines) > 2 * CELLS_AT_ONCE:
        return None
    in_order = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")
    by_key = sorted(np.split(in_order, np.cumsum(counts[counts > 0])[:-1]), key=lambda own: own[0])
    if any((np.diff(records[own]) == 0).any() for own in by_key):  # a key is repeated
        return None
    names = keys.dictionary.take([codes[own[0]] for own in by_key]).to_pylist()
    values = (_Values(starts[own], ends[own], records[own] if len(own) < len(lines) else None) for own in by_key)
    return content, lines, dict(zip(names, values, strict=True))


def _outer_keys(text: Bytes, quotes: Places, keys: Places, codes: Places) -> NDArray[np.bool_] | None:
    """Tells which keys are the records' own. Returns None if an object inside one repeats a key."""
    braces, depths = _braces(text, quotes)
    own_depths = depths[np.searchsorted(braces, keys) - 1]
    for depth in range(2, _LEVELS + 2):
        here = own_depths == depth
        objects = np.searchsorted(braces[(depths == depth) & (text[braces] == _BRACE)], keys[here])
        if (np.diff(np.sort(objects * len(codes) + codes[here])) == 0).any():
            return None
    return np.asarray(own_depths == 1)


def _braces(text: Bytes, quotes: Places) -> tuple[Places, NDArray[np.intp]]:
    """Returns the places of the braces outside strings, and the number of objects that are open after each."""
    braces = _places((text == _BRACE) | (text == ord("}")))
    braces = braces[np.searchsorted(quotes, braces) % 2 == 0]
    return braces, np.cumsum(np.where(text[braces] == _BRACE, 1, -1))


@cache
def _line(levels: int) -> str:
    """Returns the pattern of a line whose values are nested up to so many levels."""
    value = _SCALAR
    for _ in range(levels):
        value = rf"(?:{_SCALAR}|\[(?:{value}(?:, ?{value})*)?\]|\{{(?:{_KEY}{value}(?:, ?{_KEY}{value})*)?\}})"
    return rf"(?:\{{{_KEY}{value}(?:, ?{_KEY}{value})*\}})?\n"


def _without_escaped_quotes(content: bytes) -> Bytes:
    masked = content.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in content else content
    return np.frombuffer(masked, np.uint8)


def _is_kept(text: Bytes) -> NDArray[np.bool_]:
    """Tells which bytes are not white space between tokens."""
    is_space = (text == _SPACE) | (text == _NEWLINE) | (text == ord("\t"))
    return np.asarray(~is_space | np.logical_xor.accumulate(text == _QUOTE))


def _without_spaces(content: bytes) -> bytes:
    text = _without_escaped_quotes(content)
    is_kept = _is_kept(text) | (text == _NEWLINE)
    return content if is_kept.all() else np.frombuffer(content, np.uint8)[is_kept].tobytes()


def _places(chosen: NDArray[np.bool_]) -> Places:
    return np.flatnonzero(chosen).astype(np.int32)


def _cut(content: bytes, starts: Places, ends: Places, is_null: NDArray[np.bool_] | None = None) -> pa.Array:
    """Returns the texts between rising places."""
    offsets = np.stack([starts, ends], axis=1).astype(np.int32, copy=False).ravel()
    with_gaps = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(content))
    mask = is_null if is_null is not None and is_null.any() else None
    return with_gaps.take(pa.array(np.arange(0, len(with_gaps), 2, dtype=np.int32), mask=mask))


def _unescaped(values: pa.Array, is_string: NDArray[np.bool_], as_json: Callable[[str], str]) -> pa.Array:
    """Decodes the values that have an escape, calling Python once for each distinct one."""
    is_escaped = pc.match_substring_regex(values, r"\\")
    for own, decode in ((is_string, lambda text: json.loads(f'"{text}"')), (~is_string, as_json)):
        if (chosen := pc.and_(is_escaped, pa.array(own))).true_count:
            escaped = pc.if_else(chosen, values, None).dictionary_encode()
            decoded = pa.array(list(map(decode, escaped.dictionary.to_pylist())), pa.string())
            values = pc.coalesce(decoded.take(escaped.indices), values)
    return values


def _is_text(block: str) -> bool:
    """Tells whether no string has half a surrogate pair."""
    if "\\" not in block or ("\\ud" not in block and "\\uD" not in block):
        return True
    doubtful = (line for line in block.split("\n") if "\\ud" in line.lower())
    try:
        "".join(json.dumps(json.loads(line, parse_int=str), ensure_ascii=False) for line in doubtful).encode()
    except UnicodeEncodeError:
        return False
    return True

"""Reads JSON Lines or a JSON array as columns of text, so that no number is rounded on its way to a type."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from wap.adapters.sources.limits import (
    CELLS_AT_ONCE,
    MAX_COLUMNS,
    MAX_JSON_DEPTH,
    MAX_LINE,
    has_room,
    line_too_long,
    too_many_columns,
)
from wap.adapters.sources.model import Sheet
from wap.adapters.sources.plain_json import Records, end_of_elements, plain_elements, plain_json
from wap.adapters.sources.text import Blocks, Chunk, end_of_lines, grouped, nul_character, open_text, text_sheet
from wap.core.contract.text_format import TextFormat
from wap.core.errors import UsageError
from wap.core.model.columns import ExpectedColumns

_SPACE = re.compile(r"[\s\ufeff]*")  # files that were joined keep their byte order marks
_READ_AT_ONCE = 2**16  # characters
_LONGEST_TOKEN = len(r"\ud83d\ude00")  # if a token is cut, the decoder reports the error at its start

_Object = tuple[int, dict[str, Any], int]  # its line, its fields, and its size in characters


def read_json(path: Path, name: str, expected: ExpectedColumns) -> Sheet:
    """Parses the file to find its columns. Its rows are parsed a second time only if they do not fit in memory."""
    stated = expected.contract.format
    names: dict[str, None] = {}
    quoted, nulled = set[str](), set[str]()
    always: set[str] | None = None  # the keys that every record has
    kept: list[Records] | None = []
    for some in _records(path, name, stated):
        names |= dict.fromkeys(some.columns)
        quoted |= some.quoted
        nulled |= some.nulled
        always = some.always if always is None else always & some.always
        if kept is not None and has_room():
            kept.append(some)
        else:
            kept = None
    if not names and (always is not None or _is_blank(path, name, stated)):  # [] is whole, and says so
        raise UsageError(f"{name} has no records. Check that it was written in full.")

    def chunks() -> Iterator[Chunk]:
        most = CELLS_AT_ONCE // (len(names) or 1)  # other records may have far more keys
        for some in _records(path, name, stated) if kept is None else kept:
            for start in range(0, len(some.lines), most):
                nulls = pa.nulls(len(lines := some.lines.slice(start, most)), pa.string())
                yield Chunk(lines, [some.columns[n].slice(start, most) if n in some.columns else nulls for n in names])

    sheet, left_out = text_sheet(list(names), chunks, name), frozenset(names).difference(always or ())
    return replace(sheet, quoted=frozenset(quoted), sparse=True, left_out=left_out, nulled=frozenset(nulled))


def as_text(value: Any) -> str | None:
    """Returns a decoded value as a cell would hold it: a number as its own digits, and a nested value as JSON."""
    return value if value is None or isinstance(value, str) else _as_json(value)


def _is_blank(path: Path, name: str, stated: TextFormat) -> bool:
    with open_text(path, name, stated, newline=None) as file:
        return not _Cursor(file, name).peek()


def _records(path: Path, name: str, stated: TextFormat) -> Iterator[Records]:
    """Yields the records: in blocks for as long as their lines are plain, and then as the decoder reads them."""
    places: dict[str, int] = {}  # of each key so far

    def note(keys: Iterable[str], line: int) -> None:
        for key in keys:
            places.setdefault(key, len(places))
        if len(places) > MAX_COLUMNS:
            raise too_many_columns(f"{name} by line {line}")

    def noted(objects: Iterable[_Object]) -> Iterator[_Object]:
        for line, fields, size in objects:
            if not fields.keys() <= places.keys():
                note(fields, line)
            yield line, fields, size

    with open_text(path, name, stated, newline=None) as file:
        start = _Cursor(file, name)
        is_array = start.skip("[")
        blocks = Blocks(file, start.line, end_of_elements if is_array else end_of_lines, start.rest)
        for some in blocks.parsed(partial(plain_elements if is_array else plain_json, as_json=compact)):
            note(some.columns, some.lines[0].as_py())
            yield some
        objects = noted(_objects(_Cursor(file, name, blocks.line, blocks.rest), in_array=is_array))
        yield from map(_as_columns, grouped(objects, lambda each: each[2] + len(places)))


def _as_columns(objects: Sequence[_Object]) -> Records:
    lines, records, _ = zip(*objects, strict=True)
    counts = Counter(chain.from_iterable(records))
    columns, quoted, nulled = {}, set(), set()
    for key, count in counts.items():
        values = [fields.get(key) for fields in records]
        kinds = set(map(type, values))
        if kinds & {dict, list, bool}:
            values = [value if isinstance(value, bytes) else as_text(value) for value in values]
        columns[key] = pa.array(values, pa.string())
        if str in kinds:
            quoted.add(key)
        if columns[key].null_count > len(records) - count:
            nulled.add(key)
    return Records(pa.array(lines), columns, quoted, nulled, {key for key in counts if counts[key] == len(records)})


def _objects(cursor: "_Cursor", *, in_array: bool) -> Iterator[_Object]:
    if not in_array:
        while cursor.peek():
            yield cursor.object()
        return
    if cursor.peek() != "]":
        yield cursor.object()
        while cursor.skip(",") and cursor.peek() != "]":
            yield cursor.object()
    if not cursor.skip("]"):
        raise cursor.fault("the array needs a comma or its closing bracket")
    if cursor.peek():
        raise cursor.fault("there is more after the array")


def compact(text: str) -> str:
    """Respells JSON as a cell holds it."""
    return _as_json(DECODER.decode(text))


class _Cursor:
    """A place in JSON text, of which little more than one record is held at a time."""

    def __init__(self, file: TextIO, name: str, line: int = 1, read: str = "") -> None:
        self._file, self._name = file, name
        self._text, self._at, self.line = read, 0, line

    @property
    def rest(self) -> str:
        """What has been read beyond this place."""
        return self._text[self._at :]

    def peek(self) -> str:
        """Returns the next character that is not space, or an empty string at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            self._move_to(space.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def skip(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def object(self) -> _Object:
        if self.peek() != "{":
            raise self.fault("it is not an object" if self.peek() else "it ends before the array does")
        try:
            fields, end = self._decode()
            text = self._text[self._at : end]
            if text.count("[") + text.count("{") > MAX_JSON_DEPTH or "\\ud" in text.lower():
                _as_json(fields).encode()  # finds what is too deep, and half a surrogate pair, which is not text
        except RecursionError:
            raise UsageError(
                f"{self._name}, line {self.line} is nested over the limit of {MAX_JSON_DEPTH} levels. Flatten it."
            ) from None
        except UnicodeDecodeError:
            raise
        except ValueError as error:
            raise self.fault(str(getattr(error, "msg", None) or getattr(error, "reason", error))) from None
        line = self.line
        self._move_to(end)
        return line, fields, len(text)

    def fault(self, reason: str) -> UsageError:
        if "\0" in self._text[self._at : self._at + 2]:
            return nul_character(self._name, self.line)
        return UsageError(
            f"{self._name}, line {self.line}: {reason}. Write one JSON object on each line, or one array of objects."
        )

    def _decode(self) -> tuple[dict[str, Any], int]:
        while True:
            try:
                return DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if error.pos < len(self._text) - _LONGEST_TOKEN and not error.msg.startswith("Unterminated string"):
                    raise  # the fault is in the text, not in where reading stopped
                if len(self._text) - self._at > MAX_LINE:
                    raise line_too_long(self._name, self.line) from None
                if not self._read_more():
                    raise

    def _move_to(self, place: int) -> None:
        self.line += self._text.count("\n", self._at, place)
        self._at = place

    def _read_more(self) -> bool:
        """Reads on, at least doubling what is held, so that a long record is decoded only a few times."""
        held = self.rest
        more = self._file.read(min(max(_READ_AT_ONCE, len(held)), MAX_LINE + 1 - len(held)))
        self._text, self._at = held + more, 0
        return bool(more)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


# A number is kept as the bytes of its own digits, which tells it from a string.
DECODER = json.JSONDecoder(
    parse_float=str.encode, parse_int=str.encode, parse_constant=str.encode, object_pairs_hook=_without_repeats
)


def _as_json(value: Any, levels_left: int = MAX_JSON_DEPTH) -> str:
    if not isinstance(value, dict | list):
        return value.decode() if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False)
    if not levels_left:
        raise RecursionError
    if isinstance(value, list):
        return "[" + ",".join([_as_json(item, levels_left - 1) for item in value]) + "]"
    return "{" + ",".join([f"{_as_json(key)}:{_as_json(item, levels_left - 1)}" for key, item in value.items()]) + "}"

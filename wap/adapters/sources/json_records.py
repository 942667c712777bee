"""Reads JSON Lines or a JSON array as columns of text, so that no number is rounded on its way to a type."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, starmap
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from wap.adapters.sources.limits import MAX_COLUMNS, MAX_JSON_DEPTH, MAX_LINE, line_too_long, too_many_columns
from wap.adapters.sources.model import Sheet
from wap.adapters.sources.plain_json import FlatRecords
from wap.adapters.sources.text import Blocks, Chunk, Record, chunks_of, nul_character, open_text, text_sheet
from wap.core.contract.text_format import TextFormat
from wap.core.errors import UsageError
from wap.core.model.columns import ExpectedColumns

_SPACE = re.compile(r"[\s\ufeff]*")  # files that were joined keep their byte order marks
_READ_AT_ONCE = 2**16  # characters
_LONGEST_TOKEN = len(r"\ud83d\ude00")  # if a token is cut, the decoder reports the error at its start

_Object = tuple[int, dict[str, Any], int]  # its line, its fields, and its size in characters


def read_json(path: Path, name: str, expected: ExpectedColumns) -> Sheet:
    stated = expected.contract.format
    is_quoted: dict[str, bool] = {}
    nulled: set[str] = set()
    always: set[str] | None = None  # the keys that every record has
    for line, fields, _ in _objects(path, name, stated):
        if isinstance(fields, FlatRecords):
            is_quoted |= {column: is_quoted.get(column) or fields.has_string(column) for column in fields.pairs}
            nulled.update(filter(fields.has_null, fields.pairs))
            given: Iterable[str] = filter(fields.is_always_given, fields.pairs)
        else:
            for column, value in fields.items():
                is_quoted[column] = is_quoted.get(column) or type(value) is str
                if value is None:
                    nulled.add(column)
            given = fields
        always = set(given) if always is None else always.intersection(given)
        if len(is_quoted) > MAX_COLUMNS:
            raise too_many_columns(f"{name} by line {line}")
    if not is_quoted and (always is not None or _is_blank(path, name, stated)):  # [] is whole, and says so
        raise UsageError(f"{name} has no records. Check that it was written in full.")
    positions = {column: position for position, column in enumerate(is_quoted)}

    def record(line: int, fields: dict[str, Any], size: int) -> Record:
        values: list[str | bytes | None] = [None] * len(positions)
        for column, value in fields.items():
            values[positions[column]] = _as_json(value) if isinstance(value, (dict, list, bool)) else value
        return line, values, size

    def chunk(line: int, flat: FlatRecords, _: int) -> Chunk:
        nulls = pa.nulls(len(flat.lines), pa.string())
        columns = [flat.values(column) if column in flat.pairs else nulls for column in positions]
        return Chunk(pa.array(flat.lines.astype("int64") + line), columns)

    def chunks() -> Iterator[Chunk]:
        for is_flat, found in groupby(_objects(path, name, stated), lambda each: isinstance(each[1], FlatRecords)):
            made: Any = starmap(chunk if is_flat else record, found)
            yield from made if is_flat else chunks_of(made)

    quoted = frozenset(filter(is_quoted.get, positions))
    sheet, left_out = text_sheet(list(positions), chunks, name), frozenset(positions).difference(always or ())
    return replace(sheet, quoted=quoted, sparse=True, left_out=left_out, nulled=frozenset(nulled))


def as_text(value: Any) -> str | None:
    """Returns a decoded value as a cell would hold it: a number as its own digits, and a nested value as JSON."""
    return value if value is None or isinstance(value, str) else _as_json(value)


def _is_blank(path: Path, name: str, stated: TextFormat) -> bool:
    with open_text(path, name, stated, newline=None) as file:
        return not _Cursor(file, name).peek()


def _objects(path: Path, name: str, stated: TextFormat) -> Iterator[_Object | tuple[int, FlatRecords, int]]:
    """Yields blocks of flat records for as long as the file has those, and then one record at a time."""
    with open_text(path, name, stated, newline=None) as file:
        blocks = Blocks(file, 1)
        yield from blocks.parsed(_flat)
        cursor = _Cursor(file, name, blocks.line, blocks.rest)
        if blocks.line > 1 or not cursor.skip("["):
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


def _flat(block: str, line: int) -> tuple[int, FlatRecords, int] | None:
    return (line, found, len(block)) if (found := FlatRecords.of(block)) else None


class _Cursor:
    """A place in JSON text, of which little more than one record is held at a time."""

    def __init__(self, file: TextIO, name: str, line: int = 1, read: str = "") -> None:
        self._file, self._name = file, name
        self._text, self._at, self._line = read, 0, line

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
                f"{self._name}, line {self._line} is nested over the limit of {MAX_JSON_DEPTH} levels. Flatten it."
            ) from None
        except UnicodeDecodeError:
            raise
        except ValueError as error:
            raise self.fault(str(getattr(error, "msg", None) or getattr(error, "reason", error))) from None
        line = self._line
        self._move_to(end)
        return line, fields, len(text)

    def fault(self, reason: str) -> UsageError:
        if "\0" in self._text[self._at : self._at + 2]:
            return nul_character(self._name, self._line)
        return UsageError(
            f"{self._name}, line {self._line}: {reason}. Write one JSON object on each line, or one array of objects."
        )

    def _decode(self) -> tuple[dict[str, Any], int]:
        while True:
            try:
                return DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if error.pos < len(self._text) - _LONGEST_TOKEN and not error.msg.startswith("Unterminated string"):
                    raise  # the fault is in the text, not in where reading stopped
                if len(self._text) - self._at > MAX_LINE:
                    raise line_too_long(self._name, self._line) from None
                if not self._read_more():
                    raise

    def _move_to(self, place: int) -> None:
        self._line += self._text.count("\n", self._at, place)
        self._at = place

    def _read_more(self) -> bool:
        """Reads on, at least doubling what is held, so that a long record is decoded only a few times."""
        held = self._text[self._at :]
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

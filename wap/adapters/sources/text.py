"""The parts that text formats share: decoding a file, and turning its records into columns of text."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wap.adapters.sources.compression import unpacked
from wap.adapters.sources.limits import CELLS_AT_ONCE, THREADS
from wap.adapters.sources.model import Sheet
from wap.core.contract.text_format import TextFormat
from wap.core.errors import UsageError
from wap.core.model.columns import ORIGIN, require_usable_names

_WITH_BYTE_ORDER_MARK = ("utf-8-sig", "utf-16", "utf-32")
_FIRST_CHUNK = 2**16  # characters; it is read twice, once to see how values are spelt
_BLOCK, _SMALLEST_BLOCK = 2**21, 2**13  # characters; fewer are read as quickly line by line

Record = tuple[int, Sequence[str | None], int]  # its line, its values, and its size in characters
T = TypeVar("T")


class Chunk(NamedTuple):
    lines: pa.Array  # where each row starts
    columns: Sequence[pa.Array]


class Blocks:
    """Reads text in blocks of whole records, for as long as they are plain enough to be parsed as arrays."""

    def __init__(self, file: TextIO, line: int, end_of_rows: Callable[[str], int], read: str = "") -> None:
        self._file, self._end_of_rows = file, end_of_rows
        self.line, self.rest = line, read  # where parsing stopped, and what had been read from there on

    def parsed(self, parse: Callable[[str, int], T | None]) -> Iterator[T]:
        """Yields what `parse` makes of each block and its first line, until it returns None."""
        blocks, waiting = self._blocks(), deque[tuple[str, int, Future[T | None]]]()
        with ThreadPoolExecutor(THREADS) as pool:
            ahead = 1  # a caller may want only the first
            while True:
                waiting += [(*each, pool.submit(parse, *each)) for each in islice(blocks, ahead - len(waiting))]
                if not waiting or (found := waiting[0][2].result()) is None:
                    break
                waiting.popleft()
                yield found
                ahead = THREADS + 1
        if waiting:
            self.line, self.rest = waiting[0][1], "".join(block for block, _, _ in waiting) + self.rest

    def _blocks(self) -> Iterator[tuple[str, int]]:
        size = max(_FIRST_CHUNK - len(self.rest), 0)
        while True:
            text = self.rest = self.rest + self._file.read(size)
            if not _SMALLEST_BLOCK <= len(text) <= 2 * _BLOCK or not (end := self._end_of_rows(text)):
                return
            first, size = self.line, _BLOCK
            self.line, self.rest = first + text.count("\n", 0, end), text[end:]
            yield text[:end], first


def end_of_lines(text: str, quote: str | None = None) -> int:
    """Returns the place after the last line end that is outside quotes, or 0."""
    end = text.rfind("\n") + 1
    is_open = quote and quote in text and text.count(quote, 0, end) % 2
    while is_open and end and quote:
        start = text.rfind("\n", 0, end - 1) + 1
        is_open, end = text.count(quote, start, end) % 2 == 0, start
    return end


def last_rows(earlier: Sequence[pa.RecordBatch], batch: pa.RecordBatch, most: int) -> list[pa.RecordBatch]:
    """Returns the last rows of some batches and one more."""
    rows = pa.Table.from_batches([*earlier, batch])
    return list(rows.slice(max(len(rows) - most, 0)).to_batches())


def is_all(content: bytes, piece: str) -> bool:
    """Tells whether the bytes are nothing but matches of a pattern."""
    ends = pa.py_buffer(np.array([0, len(content)], np.int32))
    whole = pa.Array.from_buffers(pa.binary(), 1, [None, ends, pa.py_buffer(content)])  # with no copy
    return bool(pc.match_substring_regex(whole, rf"\A(?:{piece})*\z")[0].as_py())


def encoding_of(start: bytes, stated: TextFormat) -> str:
    marked = json.detect_encoding(start)
    return marked if marked in _WITH_BYTE_ORDER_MARK else stated.encoding


@contextmanager
def open_text(path: Path, name: str, stated: TextFormat, *, newline: str | None) -> Iterator[TextIOWrapper]:
    with unpacked(path, name) as file:
        encoding = encoding_of(file.peek(4), stated)
        try:
            with TextIOWrapper(file, encoding, newline=newline) as text:
                yield text
        except UnicodeError:
            raise UsageError(
                f"{name} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its encoding in the "
                "contract, as in format: {encoding: cp1252}"
            ) from None


def nul_character(name: str, line: int) -> UsageError:
    return UsageError(
        f"{name}, line {line} has a NUL character. Take it out or, if the file is UTF-16, say so in the contract: "
        "format: {encoding: utf-16-le}"
    )


def text_sheet(names: Sequence[str], chunks: Callable[[], Iterable[Chunk]], source: str | pa.Array) -> Sheet:
    """Builds a sheet of text columns, with a last column that names the source and the line of each row."""
    require_usable_names(names)
    schema = pa.schema([(name, pa.string()) for name in (*names, ORIGIN)])

    def read() -> Iterator[pa.RecordBatch]:
        for lines, columns in (chunk for chunk in chunks() if len(chunk.lines)):
            origins = pc.binary_join_element_wise(source, lines.cast(pa.string()), ", line ")
            yield pa.RecordBatch.from_arrays([*columns, origins], schema=schema)

    return Sheet(schema, read, loose=frozenset(names))


def chunks_of(records: Iterable[Record]) -> Iterator[Chunk]:
    for some in grouped(records, lambda record: record[2] + len(record[1])):
        lines, rows, _ = zip(*some, strict=True)
        yield Chunk(pa.array(lines), [pa.array(column, pa.string()) for column in zip(*rows, strict=True)])


def grouped(records: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Groups records by their size in characters and cells, so that each group fits in memory."""
    chunk: list[T] = []
    room = _FIRST_CHUNK
    for record in records:
        chunk.append(record)
        if (room := room - size(record)) < 0:
            yield chunk
            chunk, room = [], CELLS_AT_ONCE
    if chunk:
        yield chunk

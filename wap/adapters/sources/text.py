"""The parts that text formats share: decoding a file, and turning its records into columns of text."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from wap.adapters.sources.compression import unpacked
from wap.adapters.sources.limits import CELLS_AT_ONCE
from wap.adapters.sources.model import Sheet
from wap.core.contract.text_format import TextFormat
from wap.core.errors import UsageError
from wap.core.model.columns import ORIGIN, require_usable_names

_WITH_BYTE_ORDER_MARK = ("utf-8-sig", "utf-16", "utf-32")
_FIRST_CHUNK = 2**16  # characters; it is read twice, once to see how values are spelt

Record = tuple[int, Sequence[str | bytes | None], int]  # its line, its values, and its size in characters


@contextmanager
def open_text(path: Path, name: str, stated: TextFormat, *, newline: str | None) -> Iterator[TextIOWrapper]:
    with unpacked(path, name) as file:
        marked = json.detect_encoding(file.peek(4))
        encoding = marked if marked in _WITH_BYTE_ORDER_MARK else stated.encoding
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


def text_sheet(names: Sequence[str], records: Callable[[], Iterable[Record]], source: str) -> Sheet:
    """Builds a sheet of text columns from records, with a last column that names the line of each."""
    require_usable_names(names)
    schema = pa.schema([(name, pa.string()) for name in (*names, ORIGIN)])

    def read() -> Iterator[pa.RecordBatch]:
        for chunk in _chunks(records()):
            numbers, rows, _ = zip(*chunk, strict=True)
            columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
            origins = pc.binary_join_element_wise(f"{source}, line ", pa.array(numbers).cast(pa.string()), "")
            yield pa.RecordBatch.from_arrays([*columns, origins], schema=schema)

    return Sheet(schema, read, loose=frozenset(names))


def _chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    chunk: list[Record] = []
    room = _FIRST_CHUNK
    for record in records:
        chunk.append(record)
        if (room := room - record[2] - len(record[1])) < 0:
            yield chunk
            chunk, room = [], CELLS_AT_ONCE
    if chunk:
        yield chunk

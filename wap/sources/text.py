"""What text formats share: their lines, and their rows as columns of text."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from wap.batch.columns import ORIGIN, Wanted, require_usable_names
from wap.contract.text_format import TextFormat
from wap.errors import UsageError
from wap.sources.model import Stream
from wap.sql.types import is_number, is_time

MAX_LINE = 16 * 2**20  # characters
_CHUNK_CHARACTERS = 2**22
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# None of these can be read in two ways. 01/02/2024 can, so a contract has to state it.
_PLAIN_DAYS = ("%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%d.%m.%Y")

Record = tuple[int, Sequence[str | None], int]  # its line, its values, and its size in characters


def lines(path: Path, name: str, stated: TextFormat) -> Iterator[str]:
    opener = gzip.open if path.suffix == ".gz" else open
    number = 0
    try:
        with opener(path, "rt", encoding=stated.encoding, newline="") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), start=1):
                if len(line) > MAX_LINE:
                    raise UsageError(f"{name}, line {number} is over the limit of {MAX_LINE:,} characters. Split it.")
                if "\0" in line:
                    raise UnicodeError
                yield line
    except UnicodeError:
        raise UsageError(
            f"{name} is not {stated.encoding.removesuffix('-sig')} text (after line {number}). Save it as UTF-8, or "
            "name its encoding in the contract, as in format: {encoding: cp1252}"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UsageError(f"{name} is not a whole gzip file. Wait until it is written, or write it again.") from None


def text_stream(names: Sequence[str], records: Iterable[Record], source: str, wanted: Wanted) -> Stream:
    require_usable_names(names)
    schema = pa.schema([(name, pa.string()) for name in (*names, ORIGIN)])
    respellers = [_respeller(wanted.type(name), wanted.contract.format) for name in names]

    def batches() -> Iterator[pa.RecordBatch]:
        for chunk in _chunks(records):
            numbers, rows, _ = zip(*chunk, strict=True)
            texts = (pa.array(column, pa.string()) for column in zip(*rows, strict=True))
            columns = [respell(column) for respell, column in zip(respellers, texts, strict=True)]
            origins = pc.binary_join_element_wise(f"{source}, line ", pa.array(numbers).cast(pa.string()), "")
            yield pa.RecordBatch.from_arrays([*columns, origins], schema=schema)

    return Stream(schema, batches(), frozenset(names))


def _chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    chunk: list[Record] = []
    size = 0
    for record in records:
        chunk.append(record)
        if (size := size + record[2]) > _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _respeller(type_: pa.DataType | None, stated: TextFormat) -> Callable[[pa.Array], pa.Array]:
    """Rewrites values that a cast would not know into the spelling that it does. Others stay as they are."""
    typed = type_ is not None and type_ != pa.string()

    def respell(column: pa.Array) -> pa.Array:
        if typed or stated.nulls:
            nulls = pa.array([*stated.nulls, *([""] if typed else [])], pa.string())
            column = pc.if_else(pc.is_in(pc.utf8_trim_whitespace(column), nulls), None, column)
        if typed and is_time(type_):
            return _each_distinct(column, partial(_iso_time, patterns=stated.dates))
        if typed and stated.decimal and is_number(type_):
            return _each_distinct(column, partial(_plain_number, mark=stated.decimal))
        return column

    return respell


def _each_distinct(column: pa.Array, respell: Callable[[str], str]) -> pa.Array:
    encoded = column.dictionary_encode()
    return pa.array(map(respell, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def _iso_time(text: str, patterns: Sequence[str]) -> str:
    if not patterns and re.match(r"\s*\d{4}-\d", text):
        return text
    days = (*patterns, *(["%Y%m%d"] if re.fullmatch(r"\s*\d{8}\s*", text) else _PLAIN_DAYS))
    for day in days if re.search(r"\d", text) else ():
        for clock in ("",) if "%M" in day else _CLOCKS:
            try:
                return datetime.strptime(text.strip(), day + clock).isoformat(" ")
            except ValueError:
                continue
    return text


def _plain_number(text: str, mark: str) -> str:
    group = "[" + {".": ",", ",": "."}[mark] + " '\xa0\u202f]"
    if re.fullmatch(rf"\s*[+-]?([1-9]\d{{0,2}}({group}\d{{3}})+|\d*)({re.escape(mark)}\d+)?([eE][+-]?\d+)?\s*", text):
        return re.sub(group, "", text).replace(mark, ".")
    # Where the comma is the decimal mark, 1.5 is not a number. The quotes keep the cast from taking it for one.
    return f'"{text}"' if mark == "," and "." in text else text

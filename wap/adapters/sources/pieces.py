"""Holds a stream's rows so that they can be gone through more than once, a piece at a time."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.sources.limits import IN_MEMORY_BYTES
from wap.adapters.sources.model import Stream
from wap.adapters.storage.spill import Spill, spilling

_PIECE_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Pieces:
    """Rows that are in memory as one piece, or else spilled as several."""

    schema: pa.Schema
    folder: Path  # for whatever else must be spilled
    whole: pa.Table | None
    spill: Spill | None = None
    numbers: Sequence[Sequence[int]] = ()  # of each spilled piece's batches

    def __iter__(self) -> Iterator[pa.Table]:
        if self.spill is None:
            return iter([self.whole])
        return (pa.Table.from_batches(map(self.spill.read, own)) for own in self.numbers)


@contextmanager
def in_pieces(rows: Stream, folder: Path) -> Iterator[Pieces | None]:
    """Reads the stream to its end. Yields None if it has no rows. A column that has the null type is left out."""
    typed = [field.name for field in rows.schema if not kinds.is_null(field.type)]
    batches, ahead, size = (batch.select(typed) for batch in rows.batches if len(batch)), deque[pa.RecordBatch](), 0
    for batch in batches:
        ahead.append(batch)
        if (size := size + batch.nbytes) > IN_MEMORY_BYTES:
            with spilling(folder, batch.schema) as spill:
                numbers = _spilled(chain((ahead.popleft() for _ in range(len(ahead))), batches), spill)
                yield Pieces(batch.schema, folder, None, spill, numbers)
            return
    yield Pieces(ahead[0].schema, folder, pa.Table.from_batches(ahead)) if ahead else None


def _spilled(batches: Iterable[pa.RecordBatch], spill: Spill) -> list[list[int]]:
    numbers, room = list[list[int]](), 0
    for batch in batches:
        if room <= 0:
            numbers.append([])
            room = _PIECE_BYTES
        numbers[-1] += spill.add([batch])
        room -= batch.nbytes
    return numbers

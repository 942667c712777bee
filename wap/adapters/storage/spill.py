"""Keeps Arrow batches in a local file for a while, where they would not all fit in memory."""

import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa


class Spill:
    """Batches that are added, and then read back by their numbers."""

    def __init__(self, path: Path, stack: ExitStack, schema: pa.Schema) -> None:
        self._path, self._stack, self._count, self._lock = str(path), stack, 0, threading.Lock()
        self._writer = pa.ipc.new_file(stack.enter_context(pa.OSFile(self._path, "wb")), schema)
        self._reader: pa.ipc.RecordBatchFileReader | None = None

    def add(self, batches: Iterable[pa.RecordBatch]) -> range:
        """Returns the numbers that the batches get. None can be added once one has been read."""
        first = self._count
        for batch in batches:
            self._writer.write_batch(batch)
            self._count += 1
        return range(first, self._count)

    def read(self, number: int) -> pa.RecordBatch:
        with self._lock:
            if self._reader is None:
                self._writer.close()
                self._reader = pa.ipc.open_file(self._stack.enter_context(pa.OSFile(self._path)))
            return self._reader.get_batch(number)


@contextmanager
def spilling(folder: Path, schema: pa.Schema) -> Iterator[Spill]:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{uuid.uuid4().hex}.arrow"
    with ExitStack() as stack:
        stack.callback(path.unlink, missing_ok=True)
        yield Spill(path, stack, schema)

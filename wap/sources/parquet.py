"""Parquet files that a user sends."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from wap.batch.columns import Wanted
from wap.errors import UsageError
from wap.lake.parquet import open_file
from wap.sources.limits import nested_too_deeply, rows_at_once
from wap.sources.model import Sheet, arrow_stream
from wap.sources.packing import is_gzip, unpacked

_MAGIC = b"PAR1"


def read_parquet(path: Path, name: str, _: Wanted) -> Sheet:
    with _plain(path, name) as plain:
        try:
            with open_file(plain) as file:
                schema = file.schema_arrow
        except (pa.ArrowException, OSError) as error:
            raise nested_too_deeply(name) if "nested" in str(error) else _not_parquet(name) from None

    def batches() -> Iterator[pa.RecordBatch]:
        with _plain(path, name) as plain:
            try:
                with open_file(plain) as file:
                    yield from file.iter_batches(rows_at_once(schema))
            except (pa.ArrowException, OSError) as error:
                raise UsageError(f"{name} is damaged: {error}. Write it again.") from None

    return Sheet(arrow_stream(schema, (), name).schema, lambda: arrow_stream(schema, batches(), name).batches)


@contextmanager
def _plain(path: Path, name: str) -> Iterator[Path]:
    """Parquet is read from its end, which gzip cannot seek to."""
    if not is_gzip(path):
        yield path
        return
    with tempfile.NamedTemporaryFile(prefix="wap-") as plain:
        with unpacked(path, name) as file:
            if not file.peek(len(_MAGIC)).startswith(_MAGIC):
                raise _not_parquet(name)
            shutil.copyfileobj(file, plain)
        plain.flush()
        yield Path(plain.name)


def _not_parquet(name: str) -> UsageError:
    return UsageError(f"{name} is not a whole Parquet file. Wait until it is written, or write it again.")

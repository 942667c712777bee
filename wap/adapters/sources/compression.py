"""Opens a file's bytes, out of gzip if they are in it."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from wap.core.errors import UsageError


def is_gzip(path: Path) -> bool:
    # Its name does not tell: a browser unpacks o.csv.gz as it saves it, and o.parquet.gz is mostly plain Parquet.
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def unpacked(path: Path, name: str) -> Iterator[gzip.GzipFile | BufferedReader]:
    try:
        with gzip.open(path) if is_gzip(path) else path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UsageError(f"{name} is not a whole gzip file. Wait until it is written, or write it again.") from None

"""Checksums of data files, which tell whether a file still has the bytes that were audited."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

from wap.adapters.storage import store
from wap.core.location import Location

ROUTINE_READ_BYTES = 256 * 2**20  # a call reads this much of files that it has no reason to doubt: about a second
CHECKSUM_DIGITS = 16  # of SHA-256, which is enough to notice damage
_CHUNK_BYTES = 8 * 2**20
_AT_ONCE = 8  # files


def checksum(path: Location) -> str | None:
    """Reads a whole file and returns its checksum, or None if it is not there."""
    digest = hashlib.sha256()
    try:
        with store(path).open(path) as file:
            size = file.size()
            for start in range(0, size, _CHUNK_BYTES):
                digest.update(file.read_buffer(min(_CHUNK_BYTES, size - start)))
    except FileNotFoundError:
        return None
    return digest.hexdigest()[:CHECKSUM_DIGITS]


def checksum_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:CHECKSUM_DIGITS]


def checksums(paths: Sequence[Location]) -> dict[Location, str | None]:
    """Returns each file's checksum. On S3 it reads several at once, as most of the time goes to waiting."""
    if len(paths) < 2 or isinstance(paths[0], Path):
        return {path: checksum(path) for path in paths}
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return dict(zip(paths, pool.map(checksum, paths), strict=True))


@lru_cache(maxsize=2**14)
def cached_checksum(path: Location, fingerprint: str) -> str | None:
    """Returns the file's checksum, and reads the file only once for each of its fingerprints."""
    return checksum(path)

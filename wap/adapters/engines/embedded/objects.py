"""Lets DuckDB read S3 through Arrow. Its own way to S3 is an extension that it would have to download."""

from dataclasses import replace

from fsspec.implementations.arrow import ArrowFile, ArrowFSWrapper

from wap.adapters.engines.embedded.databases import OBJECTS
from wap.adapters.storage import store
from wap.core.location import ObjectPath


class Objects(ArrowFSWrapper):  # type: ignore[misc]
    protocol, root_marker, cachable = OBJECTS, "", False

    def __init__(self, place: ObjectPath) -> None:
        super().__init__(store(place).arrow(())[0])
        self._place = place

    def _open(self, path: str, mode: str = "rb", **_: object) -> ArrowFile:
        """Opens the file through the store, which renews a role's keys however long a query reads it."""
        bucket, _slash, key = self._strip_protocol(path).partition("/")
        return ArrowFile(self, store(self._place).open(replace(self._place, bucket=bucket, key=key)), path, mode)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.removeprefix(f"{cls.protocol}://")

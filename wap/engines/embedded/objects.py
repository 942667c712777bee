"""DuckDB's own way to S3 is an extension that it would have to download, so it reads through Arrow."""

from fsspec.implementations.arrow import ArrowFSWrapper

from wap.engines.embedded.databases import OBJECTS


class Objects(ArrowFSWrapper):  # type: ignore[misc]
    protocol, root_marker, cachable = OBJECTS, "", False

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.removeprefix(f"{cls.protocol}://")

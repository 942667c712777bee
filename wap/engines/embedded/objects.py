"""DuckDB's own way to S3 is an extension that it would have to download, so it reads through Arrow."""

from fsspec.implementations.arrow import ArrowFSWrapper


class Objects(ArrowFSWrapper):  # type: ignore[misc]
    protocol, root_marker, cachable = "objects", "", False

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.removeprefix(f"{cls.protocol}://")

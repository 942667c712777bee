"""Lets Arrow read with a role's keys. Arrow keeps the keys that it is given, and a role's expire."""

import io
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyarrow.fs import FileInfo, FileSelector, FileSystemHandler, S3FileSystem

Current = Callable[[], S3FileSystem]  # returns the same object until the keys change


class RenewingFile(io.RawIOBase):
    """An S3 file that is opened again whenever the keys have changed."""

    def __init__(self, current: Current, name: str) -> None:
        self._current, self._name, self._filesystem = current, name, current()
        self._file = self._filesystem.open_input_file(name)

    def read(self, size: int | None = -1) -> bytes:
        if (filesystem := self._current()) is not self._filesystem:
            position = self._file.tell()
            self._filesystem, self._file = filesystem, filesystem.open_input_file(self._name)
            self._file.seek(position)
        return bytes(self._file.read(None if size == -1 else size))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


class RenewingFiles(FileSystemHandler):  # type: ignore[misc]
    """A read-only file system that opens each file with the current keys.

    The files are Arrow's own, as a dataset's threads can abort a process that ends while they hold Python's buffers.
    """

    def __init__(self, current: Current) -> None:
        self._current = current

    def get_type_name(self) -> str:
        return "s3"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[FileInfo]:
        return list(self._current().get_file_info(paths))

    def get_file_info_selector(self, selector: FileSelector) -> list[FileInfo]:
        return list(self._current().get_file_info(selector))

    def open_input_file(self, path: str) -> pa.NativeFile:
        return self._current().open_input_file(path)

    def _refuse(self, *_: Any, **__: Any) -> None:
        raise io.UnsupportedOperation("Arrow only reads from a bucket.")

    open_input_stream = open_input_file
    create_dir = delete_dir = delete_dir_contents = delete_root_dir_contents = delete_file = _refuse
    move = copy_file = open_output_stream = open_append_stream = _refuse

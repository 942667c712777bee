"""Finds a source's files in a folder or a bucket, and tells data from the markers that writers leave beside it."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from wap.adapters.sources.compression import unpacked
from wap.adapters.storage import download, store
from wap.core.errors import UsageError
from wap.core.location import ObjectPath

log = logging.getLogger(__name__)
NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
_WORK_FOLDERS = ("_temporary", "_spark_metadata", "__MACOSX")  # they hold attempts and copies, as dot folders do
_ICEBERG_METADATA = re.compile(r"(v\d+|\d+-[\da-f-]{36})(\.gz)?\.metadata\.json")


def fetch(source: ObjectPath, folder: Path) -> Path:
    """Copies a file or a folder out of a bucket, since the readers work on local files. Returns the copy."""
    bucket, copy = store(source), folder / (source.name or source.bucket)
    is_file = source.key and bucket.sizes([source]) != [None]
    if not (names := [""] if is_file else [file.path for file in bucket.files(source)]):
        raise UsageError(f"{source} does not exist. Check the path.")
    for name in names:
        if not (target := copy / name).resolve().is_relative_to(folder.resolve()):
            raise UsageError(f"{source / name} has a name that no file could have. Rename it.")
        log.info("Fetching %s", source / name)
        download(source / name, target)
    return copy


def files_under(folder: Path, name: str) -> list[Path]:
    """Lists a folder's files in order, by relative path. Links are followed, and each folder is entered once."""
    entered = {folder.resolve()}

    def walk(inside: Path) -> Iterator[Path]:
        try:
            # A folder that is also linked to is read under its own name.
            paths = sorted((folder / inside).iterdir(), key=lambda path: (path.is_symlink(), path))
        except OSError as error:
            raise UsageError(f"Cannot read {folder / inside}: {error.strerror}. Check its permissions.") from None
        for path in paths:
            if path.name == "_delta_log":
                raise UsageError(f"{name} holds a Delta table. Name the table's own folder, as the only source.")
            if _ICEBERG_METADATA.fullmatch(path.name):
                raise UsageError(
                    f"{name} holds an Iceberg table, whose files may have rows that it has lost. Name it as table:NAME."
                )
            if path.is_file():
                yield inside / path.name
            elif not path.exists() and not is_hidden(inside / path.name):
                raise UsageError(f"{path} is a link to nothing. Mend it, or move it away.")
            elif path.is_dir() and not _is_work_folder(path.name) and path.resolve() not in entered:
                entered.add(path.resolve())
                yield from walk(inside / path.name)

    return sorted(walk(Path()))


def _is_work_folder(name: str) -> bool:
    return name in _WORK_FOLDERS or (name.startswith(".") and "=" not in name)


def is_hidden(path: Path) -> bool:
    folders = [part for part in path.parts[:-1] if "=" not in part]
    return any(part.startswith((".", "_")) for part in (*folders, path.name))


def folder_values(path: Path) -> dict[str, str | None]:
    """Returns the columns that folders such as day=2024-03-01/ give to the file at this path."""
    named = (unquote(part).partition("=") for part in path.parts[:-1] if "=" in part)
    return {column: None if value == NULL_FOLDER else value for column, _, value in named}


def is_empty_part(path: Path, name: str) -> bool:
    """Tells whether a job wrote this file for a task with no rows. Any other empty file may yet be filled."""
    if not (path.name.startswith("part-") or (path.parent / "_SUCCESS").exists()):
        return False
    with unpacked(path, name) as file:
        start = file.read(8)
        return len(start) < 8 and not start.strip()

"""A table's data files, and the names that wap gives to those that it puts there."""

import re
import uuid
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from wap.adapters.storage import store
from wap.adapters.storage.checksums import CHECKSUM_DIGITS, ROUTINE_READ_BYTES, cached_checksum
from wap.core.location import Location
from wap.core.model.batch import DataFile, StagedRows
from wap.core.model.erasure import RowFile
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Publication

_SUM = f"[0-9a-f]{{{CHECKSUM_DIGITS}}}"
_NAME = re.compile(rf"wap-\w+-\w+-\d+(?:-(?P<staged>{_SUM}))?(?:\.(?P<copy>{_SUM}))?\.parquet")

LINKED_PREFIX = "wap-"  # of the name of each file that is linked or copied from staging
NumberedFile = tuple[int, PartitionKey, DataFile]  # a staged file, with its number among a publication's


@dataclass(frozen=True)
class TableFile:
    logged_path: str  # as the log spells it, which a remove must repeat to the letter
    size: int
    rows: int | None  # as the log has them
    deleted: int = 0  # by a deletion vector or a delete file
    version: int | None = field(default=None, compare=False)  # as of which it has its rows, if the format tells

    @property
    def path(self) -> str:
        return unquote(self.logged_path).removeprefix("file://").removeprefix("file:")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_link(self) -> bool:
        """Whether it has the very bytes of a staged file."""
        return self.path.startswith(LINKED_PREFIX) and not ((found := _NAME.fullmatch(self.path)) and found["copy"])


class Replacement(NamedTuple):
    """The damaged files that a publication linked for a partition, and the staged files to put in their place."""

    publication: str
    key: PartitionKey
    old: Sequence[TableFile]
    new: Sequence[DataFile]


class StoredFiles(NamedTuple):
    """Every file of rows that a table has or has had."""

    files: Sequence[RowFile] = ()
    live: Set[Location] = frozenset()
    borrowed: Set[Location] = frozenset()  # those that may be another table's too, as a shallow clone's are
    unreadable: Sequence[Location] = ()  # others, that are cut short or still being written
    has_other_metadata: bool = False  # another format describes them too


def file_prefix(publication: str) -> str:
    return f"{LINKED_PREFIX}{publication}-"


def new_attempt() -> str:
    """Returns the part of the files' names that sets one try at a commit apart from the others."""
    return uuid.uuid4().hex[:12]


def attempt_in_name(name: str, publication: str) -> str:
    return name.removeprefix(file_prefix(publication)).partition("-")[0]


def numbered_files(publication: Publication, rows: StagedRows) -> list[NumberedFile]:
    """Numbers a publication's files, alike each time, so that a lost one can be put back under its name."""
    files = ((key, file) for key in publication.keys for file in rows.files.get(key, ()))
    return [(number, key, file) for number, (key, file) in enumerate(files)]


def linked_name(publication: str, attempt: str, number: int, file: DataFile, copy: str | None = None) -> str:
    """Names a staged file in the table. `copy` is the checksum of the table's file, if that has other bytes."""
    checksums = (f"-{file.checksum}" if file.checksum else "") + (f".{copy}" if copy else "")
    return f"{file_prefix(publication)}{attempt}-{number:06}{checksums}.parquet"


def checksum_in_name(name: str) -> str | None:
    """Returns the checksum that a file must have. In its name, that outlives the ledger and the log's clean-up."""
    found = _NAME.fullmatch(name)
    return found["copy"] or found["staged"] if found else None


def staged_checksum(name: str) -> str | None:
    """Returns the checksum of the staged file whose rows it has."""
    found = _NAME.fullmatch(name)
    return found["staged"] if found else None


def matching(partitions: Sequence[Mapping[str, object]], schema: pa.Schema) -> pc.Expression:
    """Returns the Arrow filter for the rows of these partitions."""
    if half := len(partitions) // 2:  # a chain of thousands would overflow Arrow's stack
        return matching(partitions[:half], schema) | matching(partitions[half:], schema)
    matches = pc.scalar(bool(partitions))
    for name, value in partitions[0].items() if partitions else ():
        column = pc.field(name)
        matches &= column.is_null() if value is None else column == pa.scalar(value, schema.field(name).type)
    return matches


def altered(paths: Sequence[Location]) -> Iterator[Location]:
    """Yields those of wap's files that no longer match their checksums, as far as a routine read can tell."""
    named = [path for path in paths if checksum_in_name(path.name)]
    stored = store(named[0]).describe(named) if named else []
    present = [(found, path) for found, path in zip(stored, named, strict=True) if found]
    allowance = ROUTINE_READ_BYTES
    for found, path in sorted(present, key=lambda pair: pair[0].modified, reverse=True):  # a changed one is the newest
        if (allowance := allowance - found.size) < 0:
            return
        if cached_checksum(path, found.fingerprint) not in (None, checksum_in_name(path.name)):
            yield path

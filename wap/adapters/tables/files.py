"""A table's data files, and the names that wap gives to those that it links in."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from wap.adapters.storage.checksums import CHECKSUM_DIGITS
from wap.core.location import Location
from wap.core.model.batch import DataFile
from wap.core.model.erasure import RowFile
from wap.core.model.partition import PartitionKey

_LINKED_NAME = re.compile(rf"wap-\w+-\w+-\d+-([0-9a-f]{{{CHECKSUM_DIGITS}}})\.parquet")

LINKED_PREFIX = "wap-"  # of the name of each file that is linked


@dataclass(frozen=True)
class TableFile:
    logged_path: str  # as the log spells it, which a remove must repeat to the letter
    size: int
    rows: int | None  # as the log has them
    deleted: int = 0  # by a deletion vector

    @property
    def path(self) -> str:
        return unquote(self.logged_path).removeprefix("file://").removeprefix("file:")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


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
    borrowed: Set[Location] = frozenset()  # live ones that are outside its folder, as a shallow clone's are
    unreadable: Sequence[Location] = ()  # others, that are cut short or still being written
    has_other_metadata: bool = False  # another format describes them too


def file_prefix(publication: str) -> str:
    return f"{LINKED_PREFIX}{publication}-"


def linked_name(publication: str, attempt: str, number: int, file: DataFile) -> str:
    checksum = f"-{file.checksum}" if file.checksum else ""
    return f"{file_prefix(publication)}{attempt}-{number:06}{checksum}.parquet"


def checksum_in_name(name: str) -> str | None:
    """Returns the checksum in a linked file's name. There it outlives the ledger and the log's clean-up."""
    found = _LINKED_NAME.fullmatch(name)
    return found[1] if found else None

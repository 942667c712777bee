"""What the gate needs from a table format. `tests/adapters/tables/test_conformance.py` states what each must do.

A version is a whole number that grows with each commit, such as Delta's version or Iceberg's sequence number.
It may skip numbers. It falls only when another writer sets the table back to an earlier version.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import pyarrow as pa

from wap.adapters.tables.files import Replacement, StoredFiles, TableFile
from wap.core.errors import Unsupported
from wap.core.location import Location
from wap.core.model.batch import Part, StagedRows
from wap.core.model.erasure import RowFile
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import CommitChanges, Outcome, Publication, Recovered
from wap.core.sql.relations import Files, TableVersion
from wap.core.sql.types import find_field

Keys = Collection[PartitionKey]


class Scan(NamedTuple):
    """Some of a table's rows, as an Arrow dataset."""

    dataset: Any
    names: Sequence[str]  # what the table calls each of the dataset's columns


class Changes(Protocol):
    """What the commits between two versions did. A compaction changes no rows."""

    def changes_rows(self) -> bool:
        """Tells whether any of them added or removed rows."""

    def drops_rows(self) -> bool:
        """Tells whether any of them deleted or overwrote rows. An update drops none."""

    def are_all_by(self, writer: str, last_sequence: int) -> bool:
        """Tells whether each that changed rows is one of this ledger's publications, up to that number."""

    def last_changes(self) -> Mapping[PartitionKey, int] | None:
        """Returns the last version that changed each partition of the table's own layout, or None if unsure."""

    def compacted(self) -> set[PartitionKey] | None:
        """Returns the partitions whose files a compaction has replaced, or None if unsure."""


class Snapshot(Protocol):
    """One version of a table. It never changes.

    A format that cannot list files says that it is laid out by nothing and that no file holds a key. The gate then
    scans rows where it would have counted files, and verifies none.
    """

    id: str  # a table that is dropped and created again gets another
    location: Location | str  # or its name in a catalog
    version: int
    schema: pa.Schema  # empty where the table had to be created before its first rows
    partition_by: tuple[str, ...]
    hidden_columns: Sequence[str] = ()  # of `schema`: the time partitions that the table derives, and does not store

    @property
    def is_empty(self) -> bool: ...

    @property
    def is_append_only(self) -> bool: ...

    @property
    def constraints(self) -> Sequence[str]:
        """The Spark SQL conditions that the table holds its rows to."""

    @property
    def computed_columns(self) -> Sequence[str]:
        """The columns that the table fills in itself where a writer leaves them out."""

    def relation(self, keys: Iterable[PartitionKey] | None = None, *, numbered: bool = False) -> TableVersion:
        """Returns its rows, or those of some partitions, for an engine to read."""
        only = None if keys is None else tuple(key.values(self.schema) for key in keys)
        return TableVersion(self.location, self.version, self.schema, only, numbered, self)

    def scans(self, rows: TableVersion) -> Sequence[Scan]:
        """Returns the rows of one of its relations for the embedded engine. A numbered one's have `FILE_NAME`."""
        raise Unsupported(f"Only Spark can read {self.location}. Use --engine spark.")

    def as_files(self, rows: TableVersion, *, worth_bytes: int = 0, most_local: int | None = None) -> Files | None:
        """Returns one of its relations as plain Parquet, if it is that, and its files are few or large enough."""
        return None

    def frame(self, session: Any, rows: TableVersion) -> Any:
        """Returns the rows of one of its relations as a Spark DataFrame."""

    def heads(self) -> list[pa.Table]:
        """Returns a few rows, which show what each column's values look like."""

    def pruned(self, ranges: Mapping[str, tuple[Any, Any]]) -> Self:
        """Returns a copy to read from, without the files that have no value in these columns' ranges."""

    def without(self, files: Collection[TableFile]) -> Self:
        """Returns a copy to read from, that lacks these files."""

    def is_latest(self) -> bool: ...

    def at(self, version: int) -> Self | None:
        """Returns the table as it was at that version, or None once retention has removed that."""

    def preceding(self, version: int) -> int | None:
        """Returns the version on which that one was committed, or None where the table no longer tells."""
        return version - 1

    def id_at(self, version: int) -> int | None:
        """Returns the id by which other readers ask for a version, in a format that has one besides the number."""
        return None

    def is_expiring(self, version: int) -> bool:
        """Tells whether an earlier version can no longer be read, or soon cannot."""

    def changes_since(self, version: int, until: int | None = None) -> Changes | None:
        """Returns what has been committed after that version, or None where the table no longer tells."""

    def last_writer(self) -> str | None:
        """Returns the ledger that committed last, or None if wap never has."""

    def publications_since(self, version: int | None) -> Mapping[Recovered, Sequence[Part]]:
        """Returns the publications that any ledger committed after a version, each with its source's files."""

    @property
    def files(self) -> Mapping[PartitionKey, Sequence[TableFile]]:
        """Its data files, by the partitions of its own layout."""

    @property
    def has_plain_files(self) -> bool:
        """Whether its files' rows are exactly its rows, with no deletion vectors or mapped columns."""

    def files_of(self, keys: Keys) -> Mapping[PartitionKey, Sequence[TableFile]]:
        """Returns the part of `files` for those of `keys` that have any."""

    def files_holding(self, keys: Keys) -> Sequence[TableFile]:
        """Returns the files that could have rows of these partitions, whatever its layout."""

    def partitions_in(self, files: Collection[TableFile], keys: Keys) -> Mapping[PartitionKey, Sequence[TableFile]]:
        """Returns those of `keys` that could have rows in any of these files, each with its files."""

    def may_differ_from(self, earlier: Self, keys: Keys) -> set[PartitionKey]:
        """Returns those of `keys` that could have other rows in the earlier version: all of them, if unsure."""

    def rows_in(self, file: TableFile) -> int: ...

    def location_of(self, file: TableFile) -> Location: ...

    def is_readable(self, keys: Keys) -> bool:
        """Tells whether these partitions can still be read, which a vacuum may have ended."""

    def may_have_rows(self, keys: Keys) -> bool:
        """Tells whether these partitions could have rows. It is False only if they are sure to be empty."""

    def is_laid_out_by(self, columns: Iterable[str]) -> bool:
        """Tells whether each file holds one partition of these columns."""
        return {name.lower() for name in self.partition_by} == {name.lower() for name in columns}

    def could_have(self, key: PartitionKey) -> bool:
        """Tells whether the table has the key's columns, in types that can hold its values."""
        try:
            return bool(self.schema) and PartitionKey.of(key.values(self.schema)) == key
        except (KeyError, ValueError, OverflowError):
            return False

    def has_only(self, keys: Keys) -> bool:
        """Tells whether it is sure to have no other partitions, so that a read of these needs no filter."""
        return bool(keys) and self.is_laid_out_by(next(iter(keys)).columns) and self.files.keys() <= set(keys)

    def columns_to_send(self, sent: pa.Schema) -> pa.Schema:
        """Returns its columns, without the computed ones that `sent` leaves to it."""
        left = {name for name in self.computed_columns if find_field(sent, name) is None}
        return pa.schema([field for field in self.schema if field.name not in left])


S = TypeVar("S", bound=Snapshot)


class TableFormat(Protocol[S]):
    """One table, by path or by catalog name, as one ledger writes to it. `str` gives its name for messages.

    `base` is a snapshot from this object, or None for a table that is not there yet. A commit may have landed though
    it raises, and may not have though it returns, so only `outcome` tells.
    """

    is_by_name: bool = False  # only Spark reaches it, so its batches are staged in a schema

    @property
    def location(self) -> Location | None:
        """The folder of its files, if that is known."""

    def exists(self) -> bool:
        """Tells whether there is a table, at less cost than `snapshot`."""

    def snapshot(self) -> S | None:
        """Returns the latest version, or None where there is no table."""

    def validate(self, base: S | None, partition_by: Sequence[str], schema: pa.Schema | None = None) -> None:
        """Raises UsageError, and changes nothing, where such rows could not be published to it."""

    def create(self) -> None:
        """Creates the table with no columns, if its catalog needs that before the first commit."""

    def commit(self, base: S | None, publication: Publication, changes: CommitChanges) -> None:
        """Commits atomically, and only if the number is unspent and the rows built on are still those of `base`."""

    def fence(self, base: S | None, publication: Publication) -> None:
        """Spends the publication's number on an empty commit, so that a slow process cannot land it later."""

    def outcome(self, base: S | None, publication: Publication) -> Outcome | None:
        """Tells whether it has landed or was fenced off. Returns None while no commit has spent its number."""

    def finish(self, base: S, publication: Publication, outcome: Outcome) -> None:
        """Does whatever must follow a commit that has landed. It can be repeated."""

    def confirm(
        self, base: S, publication: Publication, outcome: Outcome, staged: Callable[[], StagedRows | None]
    ) -> bool | None:
        """Tells whether a commit has all its files, after restoring any from `staged`. None means `finish` is due."""

    def last_sequence(self, base: S | None) -> int:
        """Returns the last number that the table has taken from this ledger, or 0."""

    def was_overwritten(self, base: S, publication: str, version: int) -> bool:
        """Tells whether another writer has put its own commit in the place of the publication's."""

    def can_replace_files(self, base: S, partition_by: Sequence[str]) -> bool: ...

    def replace_files(self, base: S, replacements: Sequence[Replacement]) -> bool:
        """Swaps damaged files for staged ones, in one commit. Returns False where the table has moved on."""

    def widen(self, base: S, schema: pa.Schema, rewritten: Callable[[], StagedRows]) -> bool:
        """Gives its columns the wider types of `schema` and changes no row, unless it has moved on.

        `rewritten` stages all of its rows in those types. It returns False where a publication's own commit can make
        the change, and raises Unsupported where nothing can.
        """

    def drop_bounds(self, base: S, columns: Collection[str]) -> bool:
        """Takes these columns' extremes out of its statistics, if it can. Returns False where it has moved on."""

    def stored_files(self, base: S, known: Mapping[Location, RowFile]) -> StoredFiles:
        """Lists every file that has rows of any of its versions. It need not open those that are `known`."""
        raise self._unreachable()

    def purge_deleted(self, base: S, sensitive: Collection[str]) -> bool:
        """Rewrites the files that still hold rows which are marked as deleted. Returns False if there are none."""
        raise self._unreachable()

    def purge_past(self, base: S, hits: Mapping[Location, Sequence[int]], redact: Callable[[str], str]) -> None:
        """Destroys the rows at these positions of its old files, and what its history says of them."""
        raise self._unreachable()

    def _unreachable(self) -> Unsupported:
        return Unsupported(f"wap cannot reach the files of {self}.")

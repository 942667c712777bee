"""What an erasure remembers of the rows that it removed, the files that it searches, and its report."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from wap.core.location import Location
from wap.core.model.partition import PartitionKey
from wap.core.model.words import counted, first_few
from wap.core.printable import printable

ERASED = "[erased]"  # stands in a record where a value was
Columns = tuple[tuple[str, str], ...]  # names and types


@dataclass(frozen=True)
class ErasedKeys:
    """Salted hashes of the keys of erased rows, by the columns that were hashed. A row with no key is hashed whole."""

    salt: str
    hashes: Mapping[Columns, Collection[str]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(self.hashes.values())


@dataclass(frozen=True)
class RowFile:
    """A Parquet file that may have some of a table's rows."""

    path: Location
    stored: pa.Schema
    columns: pa.Schema  # those of `stored` in turn, under the names that the table has for them
    partition: PartitionKey = field(default_factory=PartitionKey)  # has the values of the columns that it leaves out


class Unreachable(NamedTuple):
    """A copy that an erasure leaves to its caller."""

    kind: str
    what: str


@dataclass(frozen=True)
class ErasureReport:
    table: str
    partitions: Mapping[PartitionKey, int]  # the rows that leave each partition of the table
    batches: Mapping[str, int]  # the rows that leave each batch
    files: int  # of the table, present or past, that have some of the rows
    staged_files: int  # that are rewritten or deleted
    records: int  # of the ledger, that lose values
    kept_keys: int  # whose earlier rows match, and whose rows in the table do not
    unreachable: Sequence[Unreachable]
    dry_run: bool = False

    @property
    def rows(self) -> int:
        """How many rows leave the table."""
        return sum(self.partitions.values())

    def to_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "rows": self.rows,
            "partitions": [{"key": dict(key.parts), "rows": rows} for key, rows in self.partitions.items()],
            "batches": [{"batch": id_, "rows": rows} for id_, rows in self.batches.items()],
            "unreachable": [each._asdict() for each in self.unreachable],
        }

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        done = "would erase" if self.dry_run else "erased"
        yield f"{self.table}: {done} {counted(self.rows, 'row')} of the table{'. Nothing was changed' * self.dry_run}"
        for name, counts in (("Partitions", self.partitions), ("Batches", self.batches)):
            if found := [f"{each} ({counted(rows, 'row')})" for each, rows in counts.items()]:
                yield f"  {name}: {first_few(found)}"
        files = f"{counted(self.files, 'file')} of the table, {counted(self.staged_files, 'file')} in staging"
        yield f"  Copies: {files}, and {counted(self.records, 'record')} in the ledger"
        if self.kept_keys:
            yield f"  The table keeps its rows of {counted(self.kept_keys, 'key')}, as only earlier ones match."
            yield "  To erase those too, name the keys under --where."
        yield from ("", "wap cannot reach:", *(f"  {each.what}" for each in self.unreachable))
        if self.dry_run:
            yield from ("", f"Erase them:  wap erase {shlex.quote(self.table)} --where SQL --by NAME --reason TEXT")

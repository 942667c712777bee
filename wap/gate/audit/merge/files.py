"""Finds the files of a table that hold a merge's keys. The others stay as they are."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from wap.adapters.storage.statistics import staged_ranges
from wap.adapters.tables.files import TableFile
from wap.adapters.tables.format import Snapshot
from wap.core.model.batch import StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.sql.relations import FILE_NAME, Query, Table, TableVersion
from wap.core.sql.text import all_of, quote_all
from wap.gate.audit.key_scope import within
from wap.gate.context import TableContext

Dropped = Mapping[PartitionKey, Sequence[TableFile]]
SENT, PRESENT = "_wap_sent", "_wap_present"
_SMALL_BYTES, _MANY_SMALL = 2**20, 256  # past this many, opening small files costs each audit more than rewriting them


def on_same(names: Sequence[str], first: str = "_wap_a", second: str = "_wap_b") -> str:
    """Returns the condition that two rows agree on these columns. A null matches a null."""
    return all_of(f"{first}.{name} <=> {second}.{name}" for name in quote_all(names))


def with_keys_of(sent: StagedRows, names: Sequence[str]) -> str:
    """Returns a FROM clause for the PRESENT rows that agree with a SENT one. Its ranges let a reader skip the rest."""
    ranges = staged_ranges(sent, sent.files, names)
    same = all_of(
        [on_same([n for n in names if n not in ranges]), *(f"_wap_a.{n} = _wap_b.{n}" for n in quote_all(ranges))]
    )
    return f"(SELECT * FROM {PRESENT} WHERE {within(ranges)}) AS _wap_a LEFT SEMI JOIN {SENT} AS _wap_b ON {same}"


@dataclass(frozen=True)
class Touched:
    """The part of some partitions that a merge rewrites."""

    table: Snapshot | None
    keys: Sequence[PartitionKey]  # those with rows to rewrite
    dropped: Dropped  # of the partitions that keep other files

    def rows(self) -> TableVersion | None:
        """Returns the rows of that part, or None if it has none."""
        if not (self.table and self.keys):
            return None
        staying = [file for key, own in self.dropped.items() if own for file in self._staying(key)]
        return self.table.without(staying).relation(self.keys, numbered=True)

    def staying_rows(self) -> dict[PartitionKey, int]:
        return {key: sum(map(self.table.rows_in, self._staying(key))) for key in self.dropped} if self.table else {}

    def rest(self) -> Snapshot | None:
        """Returns the table without that part of the partitions that keep other files."""
        return self.table and self.table.without([file for own in self.dropped.values() for file in own])

    def _staying(self, key: PartitionKey) -> set[TableFile]:
        assert self.table is not None
        return set(self.table.files_of([key])[key]) - set(self.dropped[key])


def touched_by(
    ctx: TableContext, table: Snapshot | None, sent: StagedRows, keys: Collection[PartitionKey], matched: Sequence[str]
) -> Touched:
    """Finds the files of `keys`, which all have rows, that agree with a sent row on the `matched` columns.

    It takes whole partitions where the table's files cannot be swapped one by one.
    """
    if not (table and keys and ctx.table.can_replace_files(table, sent.partition_by) and table.has_plain_files):
        return Touched(table, list(keys), {})
    files = table.files_of(keys)
    names = [file.name for own in files.values() for file in own]
    # Spark tells a row's file by its last name alone, and encodes an unusual one.
    are_told_apart = len(set(names)) == len(names) and all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in names)
    if not are_told_apart or not all(name in table.schema.names for name in matched):
        return Touched(table, list(keys), {})
    holding = _holding(ctx, table, sent, keys, matched)
    going = {}
    for key, own in files.items():
        small = {file.name for file in own if file.size < _SMALL_BYTES}
        going[key] = [f for f in own if f.name in holding or (len(small) > _MANY_SMALL and f.name in small)]
    dropped = {key: own for key, own in going.items() if len(own) < len(files[key])}
    return Touched(table, [key for key, own in going.items() if own], dropped)


def _holding(
    ctx: TableContext, table: Snapshot, sent: StagedRows, keys: Collection[PartitionKey], matched: Sequence[str]
) -> set[str]:
    near = table.pruned(staged_ranges(sent, sent.files, matched))
    if not (keys := list(near.files_of(keys))) or not any(sent.files.values()):
        return set()
    tables: dict[str, Table] = {PRESENT: near.relation(keys, numbered=True), SENT: sent.relation(sent.files)}
    found = ctx.engine.fetch(Query(f"SELECT DISTINCT {FILE_NAME} FROM {with_keys_of(sent, matched)}", tables))
    return {path.rpartition("/")[2] for path in found[0].to_pylist()}

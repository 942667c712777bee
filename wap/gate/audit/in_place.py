"""A table's own rows as the subject of an audit, with no copy of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa

from wap.adapters.engines import Engine
from wap.adapters.tables.format import Snapshot
from wap.core.errors import UsageError, did_you_mean
from wap.core.model.batch import Subject, digest
from wap.core.model.partition import MAX_PARTITIONS, PartitionKey, can_partition, in_order
from wap.core.sql.relations import BATCH, FILE_NAME, Query, TableVersion
from wap.core.sql.text import quote_all
from wap.core.sql.types import a_type, find_field
from wap.gate.audit.measure import keys_of
from wap.gate.context import TableContext, scratch


@dataclass(frozen=True)
class TableRows:
    """The rows of one version of a table, by the contract's partitions."""

    snapshot: Snapshot
    partition_by: tuple[str, ...]
    files: Mapping[PartitionKey, Mapping[str, int]]  # each file's rows of the partition
    size: int  # partitions in the table

    @property
    def schema(self) -> pa.Schema:
        return self.snapshot.schema

    def rows(self, key: PartitionKey) -> int:
        return sum(self.files.get(key, {}).values())

    def relation(self, keys: Iterable[PartitionKey]) -> TableVersion:
        wanted = set(keys)
        return self.snapshot.relation(None if len(wanted) == self.size else in_order(wanted), numbered=True)

    def only(self, keys: Iterable[PartitionKey]) -> "TableRows":
        return replace(self, files={key: self.files[key] for key in keys})

    def fingerprint(self, key: PartitionKey) -> str:
        """Returns a digest that changes with any write to the partition."""
        return digest(self.snapshot.id, sorted(self.files[key].items()))[:16]


def table_rows(ctx: TableContext, table: Snapshot | None) -> TableRows:
    """Counts a table's rows by the contract's `partition_by`, which need not be the table's layout."""
    if table is None or not table.schema:
        raise UsageError(
            f"There is no table at {ctx.table}. Say where it is under `location` or `table` in the contract of "
            f"{ctx.name}."
        )
    partition_by = partition_columns(ctx, table)
    rows = TableRows(table, partition_by, {}, 0)
    files: dict[PartitionKey, dict[str, int]] = defaultdict(dict)
    for key, name, count in _counts(ctx.engine, rows):
        if count:
            files[key][name] = count
    if len(files) > MAX_PARTITIONS:
        raise UsageError(
            f"The table has over {MAX_PARTITIONS:,} values of {', '.join(partition_by)}, which is the limit. "
            "Check partition_by in the contract."
        )
    return replace(rows, files={key: files[key] for key in in_order(files)}, size=len(files))


def partition_columns(ctx: TableContext, table: Snapshot) -> tuple[str, ...]:
    """Returns the contract's partition columns, as the table spells them."""
    return tuple(_partition_column(ctx, table, name) for name in ctx.contract.partition_by)


@contextmanager
def in_place(ctx: TableContext, rows: TableRows) -> Iterator[Subject]:
    """Yields a table's rows as the subject of an audit, with a temporary folder."""
    with scratch(ctx.staging) as folder:
        yield Subject(folder, rows, None, frozenset())


def _counts(engine: Engine, rows: TableRows) -> Iterable[tuple[PartitionKey, str, int]]:
    table = rows.snapshot
    if table.is_laid_out_by(rows.partition_by) and table.has_plain_files:
        return ((key, file.path, table.rows_in(file)) for key, files in table.files.items() for file in files)
    groups = ", ".join([*quote_all(rows.partition_by), FILE_NAME])
    sql = f"SELECT {groups}, count(*) FROM {BATCH} GROUP BY {groups}"
    counted = engine.fetch(Query(sql, {BATCH: rows.relation(())}))
    return zip(keys_of(counted, rows), counted[FILE_NAME].to_pylist(), counted.columns[-1].to_pylist(), strict=True)


def _partition_column(ctx: TableContext, table: Snapshot, name: str) -> str:
    if (field := find_field(table.schema, name)) is None:
        advice = did_you_mean(name, table.schema.names) or " Check partition_by in the contract."
        raise UsageError(f"The table at {ctx.table} has no column {name}.{advice}")
    if not can_partition(field.type):
        raise UsageError(f"{name} is {a_type(field.type)}, which cannot name a partition. Change partition_by.")
    return str(field.name)

"""Compares rows: those of two versions of a table, whatever its layout, or a batch's with the table's."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import pyarrow as pa

from wap.adapters.engines import Engine
from wap.adapters.tables.format import Snapshot
from wap.core.checks.fit import clashing_columns
from wap.core.model.batch import StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.sql.relations import Query, Stacked, Table
from wap.core.sql.text import quote, quote_all
from wap.core.sql.types import type_name

_NEARLY_ALL = 0.9  # of the smaller side; where equal rows are usual, a lower share of them may be chance


@dataclass(frozen=True)
class Overlap:
    shared: int  # rows, copy for copy
    smaller: int  # the rows of the side that has fewer
    has_copies: bool  # either side has equal rows of its own

    @property
    def is_no_chance(self) -> bool:
        return self.shared > 0 and (not self.has_copies or self.shared >= _NEARLY_ALL * self.smaller)


def changed_since(engine: Engine, table: Snapshot, version: int, keys: Collection[PartitionKey]) -> set[PartitionKey]:
    """Returns the partitions whose rows have changed since a version, or may have. A compaction changes none."""
    if not keys or (commits := table.changes_since(version)) is None:
        return set(keys)
    if not commits.changes_rows():
        return set()
    columns = next(iter(keys)).columns
    if table.is_laid_out_by(columns):
        changes = commits.last_changes()
        return set(keys) if changes is None else changes.keys() & set(keys)
    before = table.at(version)
    if before is None or clashing_columns(table.schema, before.schema):
        return set(keys)
    if not set(columns) <= set(before.schema.names) & set(table.schema.names):
        return set(keys)
    suspects = table.may_differ_from(before, keys)
    if not suspects or not before.is_readable(suspects):
        return suspects
    return _differing(engine, before, table, suspects, columns)


def comparable(engine: Engine, fields: Iterable[pa.Field]) -> str:
    """Returns the columns as SQL for an EXCEPT. Maps become text on Spark, which cannot compare them."""
    as_text = engine.name == "spark"
    return ", ".join(
        f"CAST({quote(field.name)} AS STRING)" if as_text and "map<" in type_name(field.type) else quote(field.name)
        for field in fields
    )


def lacking(engine: Engine, schema: pa.Schema) -> str:
    """Returns a query for the rows of `_wap_sent` less those of `_wap_present`, copy for copy."""
    columns, compared = ", ".join(quote_all(schema.names)), comparable(engine, schema)
    if compared == columns:
        return f"SELECT {columns} FROM _wap_sent EXCEPT ALL SELECT {columns} FROM _wap_present"
    # What is compared in a column's stead cannot be turned back into it.
    copy = f"row_number() OVER (PARTITION BY {compared} ORDER BY _wap_new) AS _wap_copy"
    there = f"count_if(_wap_new = 0) OVER (PARTITION BY {compared}) AS _wap_there"
    return f"SELECT {columns} FROM (SELECT *, {copy}, {there} FROM ({_both(schema)})) WHERE _wap_copy > 2 * _wap_there"


def overlap(engine: Engine, sent: StagedRows, key: PartitionKey, present: Table) -> Overlap:
    """Counts the rows that a partition of a batch has in common with others."""
    copies = "count_if(_wap_new = 1) AS a, count_if(_wap_new = 0) AS b"
    grouped = f"SELECT {copies} FROM ({_both(sent.schema)}) GROUP BY {comparable(engine, sent.schema)}"
    sql = f"SELECT sum(least(a, b)) AS shared, sum(b) AS theirs, max(greatest(a, b)) AS most FROM ({grouped})"
    result = engine.fetch(Query(sql, {"_wap_sent": sent.relation([key]), "_wap_present": present}))
    shared, theirs, most = (int(column[0].as_py()) for column in result.columns)
    return Overlap(shared, min(theirs, sent.rows(key)), most > 1)


def _both(schema: pa.Schema) -> str:
    columns, sides = ", ".join(quote_all(schema.names)), enumerate(("_wap_present", "_wap_sent"))
    return " UNION ALL ".join(f"SELECT {columns}, {is_sent} AS _wap_new FROM {name}" for is_sent, name in sides)


def keys_in(result: pa.Table, schema: pa.Schema, columns: Collection[str]) -> list[PartitionKey]:
    """Returns the partition of each row of a result."""
    if not columns:
        return [PartitionKey()] * len(result)
    typed = {name: result[name].cast(schema.field(name).type) for name in columns}
    return [PartitionKey.of(values) for values in pa.table(typed).to_pylist()]


def _differing(
    engine: Engine, before: Snapshot, after: Snapshot, keys: set[PartitionKey], columns: list[str]
) -> set[PartitionKey]:
    old, new = (f"SELECT {comparable(engine, after.schema)} FROM {name}" for name in ("_wap_old", "_wap_new"))
    either = f"SELECT * FROM ({old} EXCEPT ALL {new}) UNION ALL SELECT * FROM ({new} EXCEPT ALL {old})"
    sql = f"SELECT DISTINCT {', '.join(quote_all(columns)) or '1'} FROM ({either})"
    tables = {
        name: Stacked((table.relation(keys, numbered=True),), after.schema)
        for name, table in (("_wap_old", before), ("_wap_new", after))
    }
    return set(keys_in(engine.fetch(Query(sql, tables)), after.schema, columns))

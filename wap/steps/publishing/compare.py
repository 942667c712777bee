"""Which partitions' rows differ between two versions of a table, whatever its layout."""

from collections.abc import Collection, Iterable

import pyarrow as pa

from wap.batch.partition import PartitionKey
from wap.checks.fit import clashing_columns
from wap.lake.changes import commits_after, data_changes, files_holding, in_changed_files, last_changes
from wap.lake.snapshot import Snapshot
from wap.sql.relations import Query, Stacked
from wap.sql.text import quote, quote_all
from wap.sql.types import type_name
from wap.steps.workspace import Workspace


def changed_since(
    workspace: Workspace, table: Snapshot, version: int, keys: Collection[PartitionKey]
) -> set[PartitionKey]:
    """Also those of which it can no longer be told. A compaction changes none."""
    if not keys or (commits := commits_after(table, version)) is None:
        return set(keys)
    if not any(map(data_changes, commits.values())):
        return set()
    columns = next(iter(keys)).columns
    if table.is_laid_out_by(columns):
        changes = last_changes(table, commits)
        return set(keys) if changes is None else changes.keys() & set(keys)
    before = table.at(version)
    if before is None or clashing_columns(before.schema, table.schema):
        return set(keys)
    if not set(columns) <= set(before.schema.names) & set(table.schema.names):
        return set(keys)
    suspects = in_changed_files(before, table, keys)
    if not suspects or not is_readable(before, suspects):
        return suspects
    return _differing(workspace, before, table, suspects, columns)


def is_readable(table: Snapshot, keys: Collection[PartitionKey]) -> bool:
    """False where a vacuum has taken a file that their rows may be in."""
    return None not in table.store.sizes([table.place_of(file) for file in files_holding(table, keys)])


def comparable(workspace: Workspace, fields: Iterable[pa.Field]) -> str:
    """The columns, for an EXCEPT. Spark cannot compare maps."""
    as_text = workspace.engine.name == "spark"
    return ", ".join(
        f"CAST({quote(field.name)} AS STRING)" if as_text and "map<" in type_name(field.type) else quote(field.name)
        for field in fields
    )


def keys_in(result: pa.Table, schema: pa.Schema, columns: Collection[str]) -> list[PartitionKey]:
    """The partition of each row of a result."""
    if not columns:
        return [PartitionKey()] * len(result)
    typed = {name: result[name].cast(schema.field(name).type) for name in columns}
    return [PartitionKey.of(values) for values in pa.table(typed).to_pylist()]


def _differing(
    workspace: Workspace, before: Snapshot, after: Snapshot, keys: set[PartitionKey], columns: list[str]
) -> set[PartitionKey]:
    old, new = (f"SELECT {comparable(workspace, after.schema)} FROM {name}" for name in ("_wap_old", "_wap_new"))
    either = f"SELECT * FROM ({old} EXCEPT ALL {new}) UNION ALL SELECT * FROM ({new} EXCEPT ALL {old})"
    sql = f"SELECT DISTINCT {', '.join(quote_all(columns)) or '1'} FROM ({either})"
    tables = {
        name: Stacked((table.relation(keys, numbered=True),), after.schema)
        for name, table in (("_wap_old", before), ("_wap_new", after))
    }
    return set(keys_in(workspace.engine.fetch(Query(sql, tables)), after.schema, columns))

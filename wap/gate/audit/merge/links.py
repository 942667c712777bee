"""Finds the partitions that a change feed ties together, because they have or remember the same keys."""

from collections.abc import Collection
from itertools import repeat

import pyarrow as pa

from wap.core.contract.changes import Changes
from wap.core.model.batch import StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.sql.relations import Query, Stacked, Table
from wap.core.sql.text import quote, quote_all
from wap.core.sql.types import find_field
from wap.gate.audit.key_scope import SharedKeys, rows_elsewhere
from wap.gate.audit.merge.feed import mark_schema, retyped_marks
from wap.gate.audit.merge.files import PRESENT, SENT, on_same, with_keys_of
from wap.gate.audit.merge.rows import listed
from wap.gate.context import TableContext
from wap.gate.state.compare import keys_in
from wap.gate.state.remembered import DELETED, Remembered


def linked_by_changes(
    ctx: TableContext, changes: Changes, rows: StagedRows, keys: Collection[PartitionKey], remembered: Remembered
) -> list[SharedKeys]:
    """Pairs each of `keys` with the other partitions that have a change, a row or a mark of one of its keys.

    Even a change that is outdated counts, as a rollback of the newer one must take it along.
    """
    fields = [find_field(rows.schema, name) for name in ctx.contract.key]
    if not all(fields) or not (keys := [key for key in keys if rows.rows(key)]):
        return []
    key = [field.name for field in fields if field]
    marks = mark_schema(changes, rows, key)
    names = list(dict.fromkeys([*key, *rows.partition_by]))
    tables: dict[str, Table] = {SENT: rows.relation(keys)}
    parts = [f"SELECT {listed(names)} FROM {SENT} AS _wap_a"]
    of_sent = f"AS _wap_a LEFT SEMI JOIN {SENT} AS _wap_b ON {on_same(key)}"
    if near := rows_elsewhere(remembered.table, rows, keys, key, pa.schema(map(rows.schema.field, names))):
        tables[PRESENT] = near[0]
        parts.append(f"SELECT {listed(names)} FROM {with_keys_of(rows.only(keys), key)}")
    layers = remembered.files(remembered.layers)
    if layers := [each for each in layers if not retyped_marks(each.schema, marks)]:
        tables["_wap_marks"] = Stacked(tuple(layers), marks)
        latest = ", ".join([*(f"{quote(name)} DESC" for name in marks.names[len(names) : -1]), DELETED])
        place = f"row_number() OVER (PARTITION BY {', '.join(quote_all(key))} ORDER BY {latest})"
        ranked = f"SELECT *, {place} AS _wap_place FROM (SELECT * FROM _wap_marks {of_sent})"
        parts.append(
            f"SELECT {listed(names)} FROM ({ranked}) AS _wap_a" + " WHERE _wap_place = 1" * (not changes.history)
        )
    if not (keys[1:] or parts[1:]):
        return []
    ours, theirs = (listed(rows.partition_by, side) for side in ("_wap_a", "_wap_b"))
    others = [f"_wap_other_{number}" for number in range(len(rows.partition_by))]
    named = ", ".join(
        f"_wap_b.{name} AS {other}" for name, other in zip(quote_all(rows.partition_by), others, strict=True)
    )
    every = f"(SELECT DISTINCT * FROM ({' UNION ALL '.join(parts)}))"
    pairs = f"(SELECT DISTINCT * FROM ({parts[0]})) AS _wap_a JOIN {every} AS _wap_b"
    sql = f"SELECT {ours}, {named}, count(*) AS _wap_count FROM {pairs} ON {on_same(key)}"
    found = ctx.engine.fetch(Query(f"{sql} WHERE NOT ({on_same(rows.partition_by)}) GROUP BY {ours}, {theirs}", tables))
    other = pa.table({name: found[alias] for name, alias in zip(rows.partition_by, others, strict=True)})
    own, others_keys = (keys_in(each, rows.schema, rows.partition_by) for each in (found, other))
    return list(map(SharedKeys, own, others_keys, found["_wap_count"].to_pylist(), repeat({})))

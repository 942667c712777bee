"""Finds the keys of a batch that other partitions have too."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from wap.adapters.storage.statistics import staged_ranges
from wap.adapters.tables.format import Snapshot
from wap.core.checks.fit import clashing_columns
from wap.core.contract.model import Contract
from wap.core.model.batch import Mode, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.sql.relations import Query, Table
from wap.core.sql.text import all_of, literal, quote, quote_all
from wap.core.sql.types import find_field
from wap.core.sql.values import python_rows
from wap.gate.context import TableContext
from wap.gate.state.compare import keys_in


@dataclass(frozen=True)
class SharedKeys:
    """Keys that the batch has in one partition, and that are also in another."""

    key: PartitionKey
    other: PartitionKey | None  # of the table; None where the batch itself has them twice
    count: int
    example: Mapping[str, Any]


def looks_across(contract: Contract, mode: Mode) -> bool:
    """Tells whether a batch's keys are looked for in other partitions."""
    key, columns = ({name.lower() for name in names} for names in (contract.key, contract.partition_by))
    scope = contract.key_scope or ("table" if mode is Mode.MERGE else "partition")
    return scope == "table" and mode is not Mode.RECHECK and bool(key) and not columns <= key


def shared_keys(
    ctx: TableContext, rows: StagedRows, keys: Collection[PartitionKey], table: Snapshot | None, *, moving: bool
) -> list[SharedKeys]:
    """Finds the key values of the partitions in `keys` that another partition of the batch or the table has too.

    Unless rows are `moving` between partitions, a value that is sent twice is not looked up in the table.
    """
    fields = [find_field(rows.schema, name) for name in ctx.contract.row_key]
    if not all(fields) or not (keys := [key for key in keys if rows.rows(key)]):
        return []
    names = [field.name for field in fields if field]
    quoted = quote_all(dict.fromkeys([*names, *rows.partition_by]))
    shown, columns, key = [f"_wap_a.{name}" for name in quoted], ", ".join(quoted), ", ".join(quote_all(names))
    sent = f"(SELECT *, count(*) OVER (PARTITION BY {key}) AS _wap_n FROM (SELECT DISTINCT {columns} FROM _wap_sent))"
    tables: dict[str, Table] = {"_wap_sent": rows.relation(keys)}
    found = []

    def first_of_each(source: str, others: list[str]) -> pa.Table:
        pair = ", ".join([*(f"_wap_a.{name}" for name in quote_all(rows.partition_by)), *others])
        place = f"row_number() OVER (PARTITION BY {pair} ORDER BY {', '.join(shown)}) AS _wap_place"
        listed = [*shown, *(f"{name} AS _wap_other_{number}" for number, name in enumerate(others))]
        inner = f"SELECT {', '.join(listed)}, count(*) OVER (PARTITION BY {pair}) AS _wap_count, {place} FROM {source}"
        return ctx.engine.fetch(Query(f"SELECT * FROM ({inner}) WHERE _wap_place = 1", tables))

    def described(result: pa.Table, others: list[Any]) -> list[SharedKeys]:
        own = keys_in(result, rows.schema, rows.partition_by)
        return [
            SharedKeys(partition, other, row["_wap_count"], {name: row[name] for name in names})
            for partition, other, row in zip(own, others, python_rows(result), strict=True)
        ]

    if keys[1:]:
        twice = first_of_each(f"{sent} AS _wap_a WHERE _wap_n > 1", [])
        found += described(twice, [None] * len(twice))
    if near := rows_elsewhere(table, rows, keys, names, rows.schema):
        tables["_wap_present"], conditions = near
        same = [f"_wap_a.{name} <=> _wap_b.{name}" for name in quote_all(names)]
        here = all_of(f"_wap_a.{name} <=> _wap_b.{name}" for name in quote_all(rows.partition_by))
        present = f"(SELECT {columns} FROM _wap_present WHERE {conditions})"
        elsewhere = f"NOT ({here})" if moving else f"NOT ({here}) AND _wap_n = 1"
        others = [f"_wap_b.{name}" for name in quote_all(rows.partition_by)]
        result = first_of_each(f"{sent} AS _wap_a JOIN {present} AS _wap_b ON {all_of(same)} WHERE {elsewhere}", others)
        theirs = pa.table({name: result[f"_wap_other_{number}"] for number, name in enumerate(rows.partition_by)})
        found += described(result, keys_in(theirs, rows.schema, rows.partition_by))
    return found


def within(ranges: Mapping[str, tuple[Any, Any]]) -> str:
    """Returns the condition by which Spark skips the files outside these ranges."""
    return all_of(f"{quote(name)} BETWEEN {literal(low)} AND {literal(high)}" for name, (low, high) in ranges.items())


def rows_elsewhere(
    table: Snapshot | None, sent: StagedRows, keys: Sequence[PartitionKey], key: Sequence[str], needed: pa.Schema
) -> tuple[Table, str] | None:
    """Returns the rows that may have the sent keys in another partition, and the condition that they meet.

    It returns None where there are none, or where the table's `needed` columns cannot be compared with the batch's.
    """
    if table is None or clashing_columns(needed, table.schema):
        return None
    if not all(name in table.schema.names for name in (*key, *sent.partition_by)):
        return None
    near = table.pruned(ranges := staged_ranges(sent, keys, key))
    return None if near.is_empty or (not keys[1:] and near.has_only(keys)) else (near.relation(), within(ranges))

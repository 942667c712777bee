"""Finds where the rows of the erased keys are, and which of their values the ledger and the log must lose."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pyarrow import types as kinds

from wap.adapters.staging.purging import Hits
from wap.adapters.tables.format import Snapshot
from wap.core.model.batch import Mode
from wap.core.model.partition import PartitionKey, in_order
from wap.core.redactor import FEWEST_DIGITS, SHORTEST_TEXT, Redactor
from wap.core.sql.text import is_in, quote, quote_all
from wap.core.sql.values import python_rows
from wap.gate.audit.in_place import partition_columns
from wap.gate.context import TableContext
from wap.gate.erase.choosing import Condition
from wap.gate.erase.inventory import Inventory
from wap.gate.privacy.search import Copies, Search
from wap.gate.state.compare import keys_in

_MOST_ROWS = 200  # of each kind of copy, whose values are looked for in the records of other partitions


@dataclass(frozen=True)
class Findings:
    hits: Hits
    live: Mapping[PartitionKey, int]  # the rows that each partition of the table loses
    redactor: Redactor


def find(ctx: TableContext, search: Search, inventory: Inventory, condition: Condition) -> Findings:
    table = inventory.table
    hits = search.hits([*inventory.in_table, *inventory.in_batches, *inventory.in_layers])
    live = live_rows(ctx, search, table) if hits.keys() & inventory.stored.live else {}
    partitions = inventory.staged_partitions(hits)
    old = search.grouped((f for f in inventory.stored.files if f.path in hits), table and table.schema)
    staged = search.grouped(f for folder in inventory.folders.values() for f in folder.row_files() if f.path in hits)
    if table:
        partitions.update(key for copies in old for key in _by_partition(ctx, search, table, copies))
    samples = [_sample(search, copies) for copies in (*old, *staged)]
    named = {name.lower() for name in ctx.contract.partition_by}
    identifying = {*condition.columns, *map(str.lower, ctx.contract.key)} - named
    values: dict[str, list[Any]] = defaultdict(list, {name: [*condition.literals] for name in condition.columns})
    for name, value in (cell for rows in samples for row in rows for cell in row.items()):
        if name.lower() not in named and value is not None:
            values[name.lower()].append(value)
    by_column = {name: {t for value in own for t in _texts(value, name in identifying)} for name, own in values.items()}
    names = {*values, *(text for key in partitions for _, text in key.parts)}
    texts = set().union(*by_column.values()) - _surviving(search, table, by_column) - names
    # An addition is audited with the table's rows, so its records may show those.
    spared = {batch.id for batch, folder in inventory.staged() if batch.mode is Mode.REPLACE and not folder.has(hits)}
    is_partial = any(len(rows) == _MOST_ROWS for rows in samples)
    return Findings(hits, live, Redactor(texts, values, identifying, is_partial, {*partitions, *live}, spared))


def live_rows(ctx: TableContext, search: Search, table: Snapshot | None) -> dict[PartitionKey, int]:
    """Counts the rows of erased keys that each partition of the table has now."""
    if table is None or table.is_empty or not search.keys:
        return {}
    counts = _by_partition(ctx, search, table, Copies.of_table(table.relation()))
    return {key: counts[key] for key in in_order(counts)}


def _by_partition(ctx: TableContext, search: Search, table: Snapshot, copies: Copies) -> dict[PartitionKey, int]:
    columns = partition_columns(ctx, table)
    if not all(table.schema.field(name) in copies.schema for name in columns):
        return {}
    groups = quote_all(columns)
    rest = f"GROUP BY {', '.join(groups)}" if groups else ""
    counted = search.engine.fetch(search.query(copies, [*groups, "count(*) AS _wap_count"], rest))
    counts = zip(keys_in(counted, table.schema, columns), counted["_wap_count"].to_pylist(), strict=True)
    return {key: count for key, count in counts if count}


def _sample(search: Search, copies: Copies) -> list[dict[str, Any]]:
    names = [quote(each.name) for each in copies.columns]
    return python_rows(search.engine.fetch(search.query(copies, names, f"LIMIT {_MOST_ROWS}")))


def _texts(value: Any, is_identifying: bool) -> Iterator[str]:
    """Yields the forms in which a record could quote a value, if it could be told from an ordinary word or count."""
    if isinstance(value, str):
        yield from (text for text in {value, *value.split("%")} if len(text.strip()) >= SHORTEST_TEXT)
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each, is_identifying)
    elif is_identifying and isinstance(value, int | Decimal) and abs(value) >= 10 ** (FEWEST_DIGITS - 1):
        yield from (str(value), f"{value:,}")


def _surviving(search: Search, table: Snapshot | None, texts: Mapping[str, Collection[str]]) -> set[str]:
    """Returns those of each column's texts that other rows of the table have too, such as a country or a status."""
    found = [
        f"collect_set(CASE WHEN {is_in(quote(field.name), sorted(own))} THEN {quote(field.name)} END) AS _wap_{number}"
        for number, field in enumerate(table.schema if table else ())
        if kinds.is_string(field.type) and (own := texts.get(field.name.lower()))
    ]
    if table is None or table.is_empty or not found:
        return set()
    rows = search.engine.fetch(search.query(Copies.of_table(table.relation()), found, erased=False))
    return {text for column in rows.columns for text in column[0].as_py() or ()}

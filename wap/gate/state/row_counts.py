"""Counts the rows that a table has now, and finds the partitions that have no signal."""

from collections.abc import Collection, Mapping

from wap.adapters.engines import Engine
from wap.adapters.tables.format import Snapshot
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import Signal
from wap.core.sql.relations import BATCH, Query
from wap.core.sql.text import quote_all
from wap.gate.context import TableContext
from wap.gate.state.compare import keys_in
from wap.gate.state.sync import TableState


def rows_present(
    engine: Engine, table: Snapshot | None, keys: Collection[PartitionKey], signals: Mapping[PartitionKey, Signal]
) -> dict[PartitionKey, int]:
    """Returns each partition's row count. `signals` spare a count, and must have been synced with `table`."""
    counts = {key: signals[key].rows if key in signals else 0 for key in keys}
    unknown = [key for key in keys if key not in signals and table and table.could_have(key)]
    if table is None or not unknown:
        return counts
    columns = unknown[0].columns
    if table.is_laid_out_by(columns):
        return counts | {key: sum(map(table.rows_in, files)) for key, files in table.files_of(unknown).items()}
    groups = quote_all(columns)
    sql = f"SELECT {', '.join([*groups, 'count(*)'])} FROM {BATCH}{' GROUP BY ' * bool(groups)}{', '.join(groups)}"
    counted = engine.fetch(Query(sql, {BATCH: table.relation(unknown)}))
    return counts | dict(zip(keys_in(counted, table.schema, columns), counted.columns[-1].to_pylist(), strict=True))


def unsignalled(ctx: TableContext, state: TableState) -> set[PartitionKey]:
    """Returns the table's partitions that have no signal. In another layout, only those that wap once published."""
    if (table := state.snapshot) is None or not table.schema:
        return set()
    if table.is_laid_out_by(ctx.contract.partition_by):
        return table.files.keys() - state.signals.keys()
    versions = ctx.ledger.versions.of(None, table.id)
    return {key for key, own in versions.items() if key not in state.signals and PartitionHistory.of(own).last}

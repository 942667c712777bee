"""Tries a check of one column of text on its distinct values. If none of them fails it, no row needs to be tried."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

import pyarrow as pa

from wap.adapters.engines import Engine
from wap.adapters.storage.dictionaries import repetitive
from wap.adapters.storage.parquet import open_file
from wap.core.checks.model import Aggregate
from wap.core.errors import QueryError
from wap.core.model.batch import Rows
from wap.core.model.partition import PartitionKey
from wap.core.sql.relations import BATCH, Files, Query
from wap.core.sql.text import quote

# A further query costs as much as checking so many rows, and opening a file again as much as checking so many.
_ROWS_PER_QUERY, _ROWS_PER_FILE = 500_000, 20_000


def from_distinct_values(
    engine: Engine, rows: Rows, metrics: Collection[Aggregate], keys: Sequence[PartitionKey]
) -> dict[Aggregate, list[int]]:
    """Returns those of the metrics that are 0 in all the partitions, with their values in that order."""
    by_column, names = defaultdict(list), {f.name.lower(): f.name for f in rows.schema}
    for metric in (metric for metric in metrics if metric.is_mostly_zero and engine.reads_dictionaries):
        if len(read := {names[word] for word in metric.words() if word in names}) == 1:
            by_column[read.pop()].append(metric)
    whole = rows.relation(keys) if by_column else None
    if not isinstance(whole, Files) or sum(map(rows.rows, keys)) < _ROWS_PER_QUERY + _ROWS_PER_FILE * len(whole.paths):
        return {}
    with open_file(whole.paths[0]) as file:
        few = {name for name in repetitive(file.metadata) if name in by_column}
    found: dict[Aggregate, list[int]] = {}
    for name in (name for name in few if rows.schema.field(name).type == pa.string()):
        counts = ", ".join(f"{metric.sql} AS _wap_{i}" for i, metric in enumerate(by_column[name]))
        sql = f"SELECT {counts} FROM (SELECT DISTINCT {quote(name)} FROM {BATCH}) AS {BATCH}"
        with suppress(QueryError):  # the main scan tells which partition has the fault
            failing = engine.fetch(Query(sql, {BATCH: whole})).columns
            found |= {m: [0] * len(keys) for m, own in zip(by_column[name], failing, strict=True) if not own[0].as_py()}
    return found

"""Fetches each partition's bounded sample."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from wap.batch.partition import PartitionKey
from wap.lake.parquet import find_files, read_batches
from wap.profile.sample import COPIES, SAMPLE_ROWS, halvings, sample_query, sampled_columns
from wap.sql.relations import Query
from wap.steps.measure import Scanner
from wap.steps.workspace import scratch

log = logging.getLogger(__name__)
_WIDENING = 3  # halvings undone where copies of a few rows left the sample thin; it then still fits


def samples(scanner: Scanner, keys: Sequence[PartitionKey], folder: Path) -> Iterator[tuple[PartitionKey, pa.Table]]:
    """One partition at a time, so that memory holds one sample however many there are."""
    rows = scanner.rows
    schema = pa.schema([rows.schema.field(name) for name in sampled_columns(scanner.scope)])
    if not schema:
        yield from ((key, pa.table({})) for key in keys)
        return
    large = {key: times for key in keys if (times := halvings(rows.rows(key)))}
    for key in keys:
        if key not in large:
            yield key, pa.Table.from_batches(read_batches(rows.relation([key]).paths, schema), schema)
    for group in scanner.groups(large):
        log.info("Sampling %d partitions", len(group))
        yield from _drawn(
            scanner, {key: large[key] for key in group}, schema.append(pa.field(COPIES, pa.int64())), folder
        )


def _drawn(
    scanner: Scanner, wanted: Mapping[PartitionKey, int], schema: pa.Schema, folder: Path
) -> Iterator[tuple[PartitionKey, pa.Table]]:
    rows, by_halvings = scanner.rows, defaultdict(list)
    for key, times in wanted.items():
        by_halvings[times].append(key)
    tables = {f"_wap_halved_{times}": rows.relation(keys) for times, keys in by_halvings.items()}
    query = Query(sample_query(scanner.scope, dict(zip(tables, by_halvings, strict=True))), tables)
    keyed = pa.schema([*map(rows.schema.field, rows.partition_by), *schema])
    thin = {}
    with scratch(folder) as drawn:
        scanner.workspace.engine.save(query, keyed, drawn, rows.partition_by)
        files = find_files(drawn, keyed, rows.partition_by)
        for key, times in wanted.items():
            found = files.get(key, ())
            if times and sum(file.rows for file in found) < SAMPLE_ROWS >> _WIDENING:
                thin[key] = max(times - _WIDENING, 0)
            else:
                yield key, pa.Table.from_batches(read_batches((file.path for file in found), schema), schema)
    if thin:
        yield from _drawn(scanner, thin, schema, folder)

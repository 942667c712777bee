"""Fetches each partition's bounded sample."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from wap.batch.partition import PartitionKey
from wap.lake.parquet import find_files, read_batches
from wap.profile.sample import COPIES, Draw, sample_query, sampled_columns
from wap.sql.relations import Query
from wap.steps.measure import Scanner
from wap.steps.workspace import scratch

log = logging.getLogger(__name__)


def samples(scanner: Scanner, keys: Sequence[PartitionKey], folder: Path) -> Iterator[tuple[PartitionKey, pa.Table]]:
    """One partition at a time, so that memory holds one sample however many there are."""
    rows = scanner.rows
    schema = pa.schema([rows.schema.field(name) for name in sampled_columns(scanner.scope)])
    if not schema:
        yield from ((key, pa.table({})) for key in keys)
        return
    large = {key: draw for key in keys if (draw := Draw.first(rows.rows(key))).halvings}
    for key in keys:
        if key not in large:
            yield key, pa.Table.from_batches(read_batches(rows.relation([key]).paths, schema), schema)
    for group in scanner.groups(large):
        log.info("Sampling %d partitions", len(group))
        yield from _drawn(
            scanner, {key: large[key] for key in group}, schema.append(pa.field(COPIES, pa.int64())), folder
        )


def _drawn(
    scanner: Scanner, draws: Mapping[PartitionKey, Draw], schema: pa.Schema, folder: Path
) -> Iterator[tuple[PartitionKey, pa.Table]]:
    rows, again = scanner.rows, {}
    named = {f"_wap_draw_{number}": draw for number, draw in enumerate(sorted(set(draws.values())))}
    tables = {name: rows.relation(key for key in draws if draws[key] == draw) for name, draw in named.items()}
    keyed = pa.schema([*map(rows.schema.field, rows.partition_by), *schema])
    with scratch(folder) as drawn:
        scanner.workspace.engine.save(
            Query(sample_query(scanner.scope, named), tables), keyed, drawn, rows.partition_by
        )
        files = find_files(drawn, keyed, rows.partition_by)
        for key, draw in draws.items():
            sample = pa.Table.from_batches(read_batches((file.path for file in files.get(key, ())), schema), schema)
            if better := draw.better(rows.rows(key), len(sample), int(sample[COPIES].to_numpy().sum())):
                again[key] = better
            else:
                yield key, sample
    if again:
        yield from _drawn(scanner, again, schema, folder)

"""Profiles partitions, from the scan's counts and a bounded sample of each."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from wap.batch.partition import PartitionKey
from wap.checks.model import Aggregate
from wap.errors import CheckError, ServiceError
from wap.lake.parquet import find_files, read_batches, write_partitions
from wap.location import Location
from wap.profile.build import build_profile, scan_metrics
from wap.profile.model import Profile
from wap.profile.sample import COPIES, ROW_HASH, SAMPLE_ROWS, Draw, sample_query, sampled_schema
from wap.sql.relations import Files, Query
from wap.steps.measure import Measured, Scanner
from wap.steps.workspace import scratch

log = logging.getLogger(__name__)
_FETCHED_CELLS = 5_000_000  # the most that come to the driver at once
_PROGRESS_EVERY = 100  # partitions


def profile_metrics(scanner: Scanner) -> list[Aggregate]:
    return [metric for metrics in scan_metrics(scanner.scope).values() for metric in metrics.values()]


def profiles_of(
    scanner: Scanner, keys: Sequence[PartitionKey], folder: Location, measured: Measured | None = None
) -> dict[PartitionKey, Profile]:
    """`measured` is a scan that took in `profile_metrics`."""
    rows, scanned, metrics = scanner.rows, scan_metrics(scanner.scope), profile_metrics(scanner)
    measured = measured or scanner.measure(metrics, keys)
    for fault in (values[metric] for values in measured.values() for metric in metrics):
        if isinstance(fault, CheckError):
            raise ServiceError(f"The rows could not be read: {fault}. Repeat the call, or send them again.")
    profiles = {}
    for key, sample in samples_of(scanner, [key for key in keys if rows.rows(key)], folder):
        profiles[key] = build_profile(rows.rows(key), scanned, measured[key], sample, scanner.scope.hidden)
        if len(profiles) % _PROGRESS_EVERY == 0:
            log.info("Profiled %d of %d partitions", len(profiles), len(keys))
    return profiles


def samples_of(
    scanner: Scanner, keys: Sequence[PartitionKey], folder: Location
) -> Iterator[tuple[PartitionKey, pa.Table]]:
    """One partition at a time, so that memory holds one sample however many there are."""
    rows, schema = scanner.rows, sampled_schema(scanner.scope)
    if not schema:
        yield from ((key, pa.table({})) for key in keys)
        return
    draws = {}
    for key in keys:
        draw, whole = Draw.first(rows.rows(key), schema), rows.relation([key])
        if isinstance(whole, Files) and not draw.halvings:
            yield key, pa.Table.from_batches(read_batches(whole.paths, schema), schema)
        else:
            draws[key] = draw
    for group in scanner.groups(draws):
        log.info("Sampling %d partitions", len(group))
        yield from _drawn(scanner, {key: draws[key] for key in group}, schema, folder)


def _drawn(
    scanner: Scanner, draws: Mapping[PartitionKey, Draw], schema: pa.Schema, folder: Location
) -> Iterator[tuple[PartitionKey, pa.Table]]:
    rows, again = scanner.rows, {}
    named = {f"_wap_draw_{number}": draw for number, draw in enumerate(sorted(set(draws.values())))}
    tables = {name: rows.relation(key for key in draws if draws[key] == draw) for name, draw in named.items()}
    counted = pa.schema([*schema, (COPIES, pa.int64()), (ROW_HASH, pa.int64())])
    keyed = pa.schema([*map(rows.schema.field, rows.partition_by), *counted])
    with scratch(folder) as drawn:
        query = Query(sample_query(scanner.scope, named), tables)
        _save(scanner, query, keyed, drawn, len(draws))
        saved = find_files(drawn, keyed, rows.partition_by)
        for key, draw in draws.items():
            files = saved.get(key, ())
            size = sum(file.rows for file in files)
            # By its size first, as a skewed draw can be too large to read.
            if not (better := draw.better(rows.rows(key), size)):
                sample = pa.Table.from_batches(read_batches((file.path for file in files), counted), counted)
                better = draw.better(rows.rows(key), len(pc.unique(sample[ROW_HASH])))
            if better:
                again[key] = better
            else:
                yield key, sample.drop_columns(ROW_HASH)
    if again:
        yield from _drawn(scanner, again, schema, folder)


def _save(scanner: Scanner, query: Query, schema: pa.Schema, folder: Location, partitions: int) -> None:
    """A few samples come quicker through this process than through Spark's writer."""
    engine, keys, limit = scanner.workspace.engine, scanner.rows.partition_by, 2 * SAMPLE_ROWS * partitions
    if limit * len(schema) <= _FETCHED_CELLS:
        rows = engine.fetch(replace(query, sql=f"SELECT * FROM ({query.sql}) LIMIT {limit}"))
        if len(rows) < limit:
            rows = rows.rename_columns(schema.names).cast(schema)
            rows = rows.sort_by([(name, "ascending") for name in keys]) if keys else rows
            return write_partitions(rows.to_batches(), folder, keys)
    return engine.save(query, schema, folder, keys)

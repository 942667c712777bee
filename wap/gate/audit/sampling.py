"""Draws a bounded sample of each partition, and tops up the one that an appended partition carries."""

import logging
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from wap.adapters.staging.carried import SavedSample
from wap.adapters.storage.dictionaries import read_encoded
from wap.adapters.storage.parquet import find_files, read_batches, write_partitions
from wap.core.location import Location
from wap.core.model.batch import StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.profile.sample import (
    BY_TEXT,
    COPIES,
    HASHES,
    MOST_ROWS,
    ROW_HASH,
    SAMPLE_ROWS,
    Draw,
    drawn_rows,
    folded,
    narrowed,
    row_number_sample_query,
    sample_query,
    sampled_schema,
)
from wap.core.sql.relations import BATCH, ROW_NUMBER, Files, Query
from wap.gate.audit.increments import MergingScanner
from wap.gate.audit.measure import Scanner
from wap.gate.audit.threads import in_threads
from wap.gate.context import scratch

log = logging.getLogger(__name__)
Samples = Iterator[tuple[PartitionKey, pa.Table]]
HEAD_SHARE = 0.25  # of the rows; about 30 of their hashes then compare with an earlier partition's
_FETCHED_CELLS = 8_000_000  # the most that come to the driver at once
_HELD_CELLS = 4_000_000  # the most that one thread keeps in memory
_PROBED_SHARE = 0.25  # of the columns; so few cost little to read twice


def samples_of(scanner: Scanner, keys: Sequence[PartitionKey], folder: Location) -> Samples:
    """Yields a sample of each partition, one at a time, so that memory holds only one however many there are."""
    rows, sampler = scanner.rows, _Sampler(scanner, folder)
    if not (schema := sampler.schema):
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
        yield from sampler.drawn({key: draws[key] for key in group})


def glimpses_of(scanner: Scanner, keys: Sequence[PartitionKey], columns: Collection[str]) -> Samples:
    """Yields a sample of some columns of each partition. It picks rows by position, so it reads no other column."""
    schema = pa.schema([field for field in sampled_schema(scanner.scope) if field.name in columns])
    for key in keys:
        if not schema:
            yield key, pa.table({})
            continue
        query = scanner.query(row_number_sample_query(schema, scanner.rows.rows(key)), [key])
        yield key, scanner.ctx.engine.fetch(query).rename_columns(schema.names).cast(schema)


def head_sample(scanner: Scanner, rows: StagedRows, key: PartitionKey) -> pa.Table:
    """Returns the part of a partition's sample that is among its first rows."""
    schema, wanted = sampled_schema(scanner.scope), math.ceil(rows.rows(key) * HEAD_SHARE)
    if not schema:
        return pa.table({})
    files = rows.files[key][: bisect_left(list(accumulate(file.rows for file in rows.files[key])), wanted) + 1]
    head = f"(SELECT * FROM {BATCH} WHERE {ROW_NUMBER} < {wanted})"
    sql = sample_query(scanner.scope, {head: Draw.first(rows.rows(key), schema)})
    query = scanner.of(replace(rows, files={key: files})).query(f"SELECT * FROM ({sql}) LIMIT {SAMPLE_ROWS}", [key])
    keyed = pa.schema([*map(rows.schema.field, rows.partition_by), *schema, *HASHES])
    return scanner.ctx.engine.fetch(query).rename_columns(keyed.names).cast(keyed).select([*schema.names, COPIES])


@dataclass(frozen=True)
class _Pool:
    """Files that have at least the rows which some draws take of a partition."""

    paths: Sequence[Location]
    schema: pa.Schema
    draws: Collection[Draw] | None = None  # None where they have every row

    def serves(self, draw: Draw) -> bool:
        return self.draws is None or draw in self.draws

    def probed(self, draw: Draw, rows: int) -> Draw:
        """Returns the draw to start with. A wide partition is not read twice to learn that the first is skewed."""
        hashed = pa.schema(draw.hashed(self.schema))
        if self.draws or rows * len(self.schema) <= _HELD_CELLS or len(hashed) > _PROBED_SHARE * len(self.schema):
            return draw
        taken = drawn_rows(read_encoded(self.paths, hashed), hashed, draw)
        sizes = pc.sum(taken[COPIES]).as_py() or 0, len(pc.unique(taken[ROW_HASH]))
        return draw.better(rows, sizes[0]) or draw.better(rows, sizes[1]) or draw

    def reader(self, rows: int) -> Callable[[], Iterable[pa.RecordBatch]]:
        """Returns a function that gives the rows. Those of a small partition are read once for all its draws."""
        read = partial(read_encoded, self.paths, self.schema)
        return cache(lambda: list(read())) if rows * len(self.schema) <= _HELD_CELLS else read


class _Sampler:
    """Draws samples. A draw takes the same rows of a partition as of its parts, so samples merge exactly."""

    def __init__(self, scanner: Scanner, folder: Location) -> None:
        self._scanner, self._folder, self.schema = scanner, folder, sampled_schema(scanner.scope)
        self._counted = pa.schema([*self.schema, *HASHES])
        self._carried = scanner.carried if isinstance(scanner, MergingScanner) else {}
        self._earlier = {key: dict(each.samples) for key, each in self._carried.items()}
        self._latest: dict[PartitionKey, dict[bool, SavedSample]] = defaultdict(dict)

    def drawn(self, draws: Mapping[PartitionKey, Draw]) -> Samples:
        earlier = {key: found for key, draw in draws.items() if (found := self._wide_enough(key, draw))}
        again = {}
        with ExitStack() as folders:
            pools = self._pools(draws, {key: earlier[key].rows if key in earlier else 0 for key in draws}, folders)

            def outcome_of(key: PartitionKey) -> pa.Table | Draw:
                pool, outcome = pools.get(key, _Pool((), self.schema)), draws[key]
                before = narrowed(earlier[key].sample, outcome) if key in earlier else self._counted.empty_table()
                batches = pool.reader(self._scanner.rows.rows(key))
                outcome = outcome if key in self._carried else pool.probed(outcome, self._scanner.rows.rows(key))
                while True:
                    outcome = self._sample(key, outcome, drawn_rows(batches(), self.schema, outcome), before)
                    if not isinstance(outcome, Draw) or key in self._carried or not pool.serves(outcome):
                        return outcome

            for key, outcome in zip(draws, in_threads(outcome_of, draws), strict=True):
                if isinstance(outcome, Draw):
                    again[key] = outcome
                else:
                    yield key, outcome.drop_columns(ROW_HASH)
        if again:
            yield from self.drawn(again)

    def _wide_enough(self, key: PartitionKey, draw: Draw) -> SavedSample | None:
        found = self._earlier.get(key, {}).get(draw.with_text)
        return found if found and found.halvings <= draw.halvings else None

    def _sample(self, key: PartitionKey, draw: Draw, sample: pa.Table, before: pa.Table) -> pa.Table | Draw:
        """Returns the partition's sample, from the new rows' and the one before, or the draw to try next."""
        rows, parts = self._scanner.rows.rows(key), (before, sample)
        size = sum(len(part) if draw.with_text else pc.sum(part[COPIES]).as_py() or 0 for part in parts)
        better, has_values = draw.better(rows, size), HASHES not in (before.schema, sample.schema)
        if not (better or has_values):
            del self._earlier[key][draw.with_text]
            return draw
        if key in self._carried:
            shape = self._counted if has_values and not (better and size > MOST_ROWS) else HASHES
            sample = folded(pa.concat_tables([part.select(shape.names) for part in parts]))
            self._latest[key][draw.with_text] = SavedSample(rows, draw.halvings, sample)
            self._carried[key].samples = self._latest[key]
        if better := better or draw.better(rows, len(pc.unique(sample[ROW_HASH]))):
            return better
        return sample.replace_schema_metadata(BY_TEXT if draw.with_text and draw.halvings else None)

    def _pools(
        self, draws: Mapping[PartitionKey, Draw], covered: Mapping[PartitionKey, int], folders: ExitStack
    ) -> Mapping[PartitionKey, _Pool]:
        """Returns the files to draw from. Spark picks the rows out first, so that only samples reach the driver."""
        scanner, pools = self._scanner, {}
        rows = scanner.past(covered).rows if isinstance(scanner, MergingScanner) else scanner.rows
        on_spark = scanner.ctx.engine.spark is not None
        for key in () if on_spark else filter(rows.rows, draws):
            if isinstance(whole := rows.relation([key]), Files):
                pools[key] = _Pool(whole.paths, self.schema)
        if not (draws := {key: draw for key, draw in draws.items() if rows.rows(key) and key not in pools}):
            return pools
        named = {f"_wap_draw_{number}": draw for number, draw in enumerate(sorted(set(draws.values())))}
        tables = {name: rows.relation(key for key in draws if draws[key] == draw) for name, draw in named.items()}
        keyed = pa.schema([*map(rows.schema.field, rows.partition_by), *self._counted])
        query, keys = Query(sample_query(scanner.scope, named, spare=on_spark), tables), rows.partition_by
        if (few := _fetched(scanner, query, keyed, len(draws))) is None:
            scanner.ctx.engine.save(query, keyed, folder := folders.enter_context(scratch(self._folder)), keys)
        else:
            near = self._folder if isinstance(self._folder, Path) else None
            write_partitions(few.to_batches(), folder := folders.enter_context(scratch(near)), keys)
        for key, files in find_files(folder, keyed, keys).items():
            served = {draws[key], replace(draws[key], with_text=True)} if on_spark else {draws[key]}
            pools[key] = _Pool([file.path for file in files], self._counted, served)
        return {key: _Pool((), self.schema, {draw}) for key, draw in draws.items()} | pools


def _fetched(scanner: Scanner, query: Query, schema: pa.Schema, partitions: int) -> pa.Table | None:
    """Returns samples by partition, or None if they are many. A few come quicker than through Spark's writer."""
    keys, limit = scanner.rows.partition_by, 3 * SAMPLE_ROWS * partitions
    if limit * len(schema) > _FETCHED_CELLS:
        return None
    rows = scanner.ctx.engine.fetch(replace(query, sql=f"SELECT * FROM ({query.sql}) LIMIT {limit}"))
    if len(rows) == limit:
        return None
    rows = rows.rename_columns(schema.names).cast(schema)
    return rows.sort_by([(name, "ascending") for name in keys]) if keys else rows

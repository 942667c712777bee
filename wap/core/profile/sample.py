"""Chooses a bounded sample by a hash of each row, so that it is the same on both engines and in any row order."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.core.checks.scope import Scope
from wap.core.profile.columns import form_of
from wap.core.profile.model import Form
from wap.core.profile.row_hash import PRIME, row_hash_sql, row_hashes
from wap.core.sql.relations import BATCH, ROW_NUMBER
from wap.core.sql.text import any_of, quote_all

SAMPLE_ROWS = 4096  # an engine draws at most about this many, and at least half
PROFILED_ROWS = SAMPLE_ROWS // 2  # a quantile's rank is then off by about 1%
COPIES, ROW_HASH = "_wap_copies", "_wap_hash"
BY_TEXT = {b"wap.by_text": b""}  # the metadata of a sample that a draw with text has taken
HASHES = pa.schema([(COPIES, pa.int64()), (ROW_HASH, pa.int64())])
MOST_ROWS = 4 * SAMPLE_ROWS  # a draw that takes more is skewed
_CHANCE_SKEW = 0.08  # of the expected size; chance gives more in under one draw in 3,000
_FIRST_HASHED = 8  # columns; if these do not tell the rows apart, the draw is skewed and the next hashes all
_WIDENING = 3  # halvings undone where copies of a few rows left the sample thin; it then still fits
_GOLDEN_STEP, _SPARE_ROWS = round(PRIME * 0.6180339887), 256


@dataclass(frozen=True, order=True)
class Draw:
    """One way to sample a partition."""

    halvings: int  # it takes one row in 2 ** halvings
    with_text: bool = False  # text is left for rows whose numbers repeat, so near copies are mostly taken together

    @classmethod
    def first(cls, rows: int, schema: pa.Schema) -> Self:
        return cls(((rows - 1) // SAMPLE_ROWS).bit_length(), all(kinds.is_string(field.type) for field in schema))

    def better(self, rows: int, drawn: int) -> Self | None:
        """Returns another draw if this one is skewed, as happens because rows with one hash are all taken or left."""
        if not self.halvings:
            return None
        if not self.with_text:
            return replace(self, with_text=True) if abs(drawn * 2**self.halvings / rows - 1) > _CHANCE_SKEW else None
        thin = drawn < SAMPLE_ROWS >> _WIDENING
        return replace(self, halvings=max(self.halvings - _WIDENING, 0)) if thin else None

    def hashed(self, schema: pa.Schema) -> list[pa.Field]:
        return list(schema) if self.with_text else [f for f in schema if not kinds.is_string(f.type)][:_FIRST_HASHED]


def sampled_schema(scope: Scope) -> pa.Schema:
    fields = (field for field in scope.schema if field.name not in scope.partition_by)
    return pa.schema([field for field in fields if form_of(field.type) is not Form.OTHER])


def sample_query(scope: Scope, tables: Mapping[str, Draw], *, spare: bool = False) -> str:
    """Returns the SQL that selects the rows which each table's draw takes, with their COPIES and ROW_HASH.

    With `spare`, it adds the rows that the same draw with text would take, which may save a second scan.
    """
    schema, drawn = sampled_schema(scope), []
    columns = scope.with_keys(*quote_all(schema.names))
    for table, draw in tables.items():
        draws = dict.fromkeys([draw, replace(draw, with_text=True)] if spare else [draw])
        hashes = [row_hash_sql(each.hashed(schema)) for each in draws]
        taken = f"FROM {table} WHERE {any_of(f'{each} % {2**draw.halvings} = 0' for each in hashes)}"
        # Grouping costs Spark a shuffle, so only a draw that may hold many copies of a row pays for it.
        copies, grouped = ("count(*)", f" GROUP BY {columns}") if draw.with_text else ("1L", "")
        drawn.append(f"SELECT {columns}, {copies} AS {COPIES}, {hashes[0]} AS {ROW_HASH} {taken}{grouped}")
    return " UNION ALL ".join(drawn)


def drawn_rows(batches: Iterable[pa.RecordBatch], schema: pa.Schema, draw: Draw) -> pa.Table:
    """Returns the rows that a draw takes, with their COPIES and ROW_HASH. The batches may have COPIES already.

    Of a draw without text that takes over MOST_ROWS, only those two columns are kept, as the rows may be too many.
    """
    shape, hashed = pa.schema([*schema, *HASHES]), draw.hashed(schema)
    sample, room = shape.empty_table(), MOST_ROWS
    for batch in batches:
        hashes = row_hashes(batch, hashed)
        rows = batch.take(taken := np.flatnonzero(hashes & (2**draw.halvings - 1) == 0))
        copies = rows[COPIES] if COPIES in rows.schema.names else np.ones(len(rows), np.int64)
        part = pa.table([*rows.select(schema.names).columns, copies, hashes[taken]], shape.names).cast(shape)
        sample = pa.concat_tables([sample, part.select(sample.column_names)])
        if len(sample) > room:
            sample = folded(sample if draw.with_text else sample.select(HASHES.names))
            room = max(room, 2 * len(sample))
    return folded(sample) if draw.with_text and len(pc.unique(sample[ROW_HASH])) < len(sample) else sample


def narrowed(sample: pa.Table, draw: Draw) -> pa.Table:
    """Returns the rows that a draw takes, from those that a wider one took."""
    return sample.filter(pc.equal(pc.bit_wise_and(sample[ROW_HASH], 2**draw.halvings - 1), 0))


def folded(sample: pa.Table) -> pa.Table:
    """Returns the sample with each row once, and its COPIES summed."""
    names, places = sample.column_names, [str(place) for place in range(sample.num_columns)]  # a name may be a path
    copies = places[names.index(COPIES)]
    groups = sample.rename_columns(places).group_by([p for p in places if p != copies], use_threads=False)
    summed = groups.aggregate([(copies, "sum")])
    return summed.select([f"{p}_sum" if p == copies else p for p in places]).rename_columns(names)


def row_number_sample_query(schema: pa.Schema, rows: int) -> str:
    """Returns SQL that samples by row number. Golden-ratio steps spread evenly, and match no cycle in the rows."""
    turn = f"({ROW_NUMBER} % {PRIME} + 1) * {_GOLDEN_STEP} % {PRIME}"
    taken = f"{turn} < {min(PRIME * (PROFILED_ROWS + _SPARE_ROWS) // rows, PRIME)}"
    return f"SELECT {', '.join(quote_all(schema.names))} FROM {BATCH} WHERE {taken} LIMIT {MOST_ROWS}"

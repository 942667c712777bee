"""Chooses a bounded sample by a hash of each row, so that it is the same on both engines and in any row order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.core.checks.scope import Scope
from wap.core.profile.columns import form_of
from wap.core.profile.model import Form
from wap.core.sql.relations import BATCH, ROW_NUMBER
from wap.core.sql.text import quote, quote_all
from wap.core.sql.types import is_number

SAMPLE_ROWS = 4096  # an engine draws at most about this many, and at least half
PROFILED_ROWS = SAMPLE_ROWS // 2  # a quantile's rank is then off by about 1%
COPIES, ROW_HASH = "_wap_copies", "_wap_hash"
_CHANCE_SKEW = 0.08  # of the expected size; chance gives more in under one draw in 3,000
_FIRST_HASHED = 8  # columns; if these do not tell the rows apart, the draw is skewed and the next hashes all
_WIDENING = 3  # halvings undone where copies of a few rows left the sample thin; it then still fits
_PRIME, _SECOND_PRIME = 2_147_483_647, 2_038_074_743  # below 2^31, so no product overflows a bigint
_GOLDEN_STEP, _SPARE_ROWS = round(_PRIME * 0.6180339887), 256


@dataclass(frozen=True, order=True)
class Draw:
    """One way to sample a partition."""

    halvings: int  # it takes one row in 2 ** halvings
    with_text: bool = False  # hashing text triples the cost, so it is left for rows whose numbers repeat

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


def sampled_schema(scope: Scope) -> pa.Schema:
    fields = (field for field in scope.schema if field.name not in scope.partition_by)
    return pa.schema([field for field in fields if form_of(field.type) is not Form.OTHER])


def sample_query(scope: Scope, tables: Mapping[str, Draw]) -> str:
    """Returns the SQL that selects the rows which each table's draw takes, with their COPIES and ROW_HASH."""
    schema, drawn = sampled_schema(scope), []
    columns = scope.with_keys(*quote_all(schema.names))
    for table, draw in tables.items():
        hashed = [f for f in schema if _as_whole_number("", f.type) or (draw.with_text and kinds.is_string(f.type))]
        row_hash = _row_hash(hashed if draw.with_text else hashed[:_FIRST_HASHED])
        taken = f"FROM {table} WHERE {row_hash} % {2**draw.halvings} = 0"
        # Grouping costs Spark a shuffle, so only a draw that may hold many copies of a row pays for it.
        copies, grouped = ("count(*)", f" GROUP BY {columns}") if draw.with_text else ("1L", "")
        drawn.append(f"SELECT {columns}, {copies} AS {COPIES}, {row_hash} AS {ROW_HASH} {taken}{grouped}")
    return " UNION ALL ".join(drawn)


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
    turn = f"({ROW_NUMBER} % {_PRIME} + 1) * {_GOLDEN_STEP} % {_PRIME}"
    taken = f"{turn} < {min(_PRIME * (PROFILED_ROWS + _SPARE_ROWS) // rows, _PRIME)}"
    return f"SELECT {', '.join(quote_all(schema.names))} FROM {BATCH} WHERE {taken} LIMIT {4 * SAMPLE_ROWS}"


def _row_hash(fields: Sequence[pa.Field]) -> str:
    # The engines share no fast hash function, so numbers are mixed by arithmetic, and only text goes through MD5.
    numbers = [number for field in fields if (number := _as_whole_number(quote(field.name), field.type))]
    if texts := [quote(field.name) for field in fields if kinds.is_string(field.type)]:
        numbers.append(f"CAST(conv(substring(md5(concat_ws('|', {', '.join(texts)})), 1, 7), 16, 10) AS BIGINT)")
    terms = [f"coalesce({number} % {_PRIME}, 7) * {pow(48_271, i + 2, 999_983)}" for i, number in enumerate(numbers)]
    return f"((({_summed(terms)} % {_PRIME}) * 1103515245 % {_SECOND_PRIME}) * 742938285 % {_PRIME})"


def _as_whole_number(column: str, type_: pa.DataType) -> str | None:
    if kinds.is_integer(type_) or kinds.is_boolean(type_):
        return f"CAST({column} AS BIGINT)"
    if is_number(type_):
        return f"try_cast(CAST({column} AS DOUBLE) * 1000000 % {_PRIME} AS BIGINT)"
    if kinds.is_date(type_):
        return f"CAST(unix_date({column}) AS BIGINT)"
    return f"unix_micros(CAST({column} AS TIMESTAMP))" if kinds.is_timestamp(type_) else None


def _summed(terms: Sequence[str]) -> str:
    half = len(terms) // 2
    return f"({_summed(terms[:half])} + {_summed(terms[half:])})" if half else terms[0]

"""Chooses a bounded sample by a hash of each row, so that it is the same on both engines and in any row order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa
from pyarrow import types as kinds

from wap.checks.scope import Scope
from wap.sql.text import quote, quote_all
from wap.sql.types import is_number

SAMPLE_ROWS = 4096  # at most about this many, and at least half; a quantile's rank is then off by about 1%
COPIES = "_wap_copies"
_CHANCE_SKEW = 0.08  # of the expected size; chance gives more in under one draw in 3,000
_FIRST_HASHED = 16  # columns; if these do not tell the rows apart, the draw is skewed and the next hashes all
_WIDENING = 3  # halvings undone where copies of a few rows left the sample thin; it then still fits
_PRIME, _SECOND_PRIME = 2_147_483_647, 2_038_074_743  # below 2^31, so no product overflows a bigint


@dataclass(frozen=True, order=True)
class Draw:
    """One way to sample a partition."""

    halvings: int  # it takes one row in 2 ** halvings
    with_text: bool = False  # hashing text triples the cost, so it is left for rows whose numbers repeat

    @classmethod
    def first(cls, rows: int) -> Self:
        return cls(((rows - 1) // SAMPLE_ROWS).bit_length())

    def better(self, rows: int, distinct: int, copies: int) -> Self | None:
        """Rows with one hash are all taken or all left. Returns another draw if that has skewed this one."""
        if not self.halvings:
            return None
        skew = max(abs(count * 2**self.halvings / rows - 1) for count in (distinct, copies))
        if not self.with_text:
            return replace(self, with_text=True) if skew > _CHANCE_SKEW else None
        thin = distinct < SAMPLE_ROWS >> _WIDENING
        return replace(self, halvings=max(self.halvings - _WIDENING, 0)) if thin else None


def sampled_columns(scope: Scope) -> list[str]:
    unfit = {*scope.partition_by, *scope.hidden}
    return [field.name for field in scope.schema if field.name not in unfit and is_number(field.type)]


def sample_query(scope: Scope, tables: Mapping[str, Draw]) -> str:
    """From each table, the distinct rows that its draw takes, with their COPIES."""
    columns = scope.with_keys(*quote_all(sampled_columns(scope)))
    drawn = []
    for table, draw in tables.items():
        hashed = [field for field in scope.schema if field.name not in scope.partition_by and _is_hashed(field, draw)]
        groups = scope.with_keys(*quote_all(field.name for field in hashed))
        taken = f"{_row_hash(hashed if draw.with_text else hashed[:_FIRST_HASHED])} % {2**draw.halvings} = 0"
        drawn.append(f"SELECT {columns}, count(*) AS {COPIES} FROM {table} WHERE {taken} GROUP BY {groups}")
    return " UNION ALL ".join(drawn)


def _is_hashed(field: pa.Field, draw: Draw) -> bool:
    return _as_whole_number("", field.type) is not None or (draw.with_text and kinds.is_string(field.type))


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

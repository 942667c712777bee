"""Chooses a bounded sample by a hash of each row, so that it is the same on both engines and in any row order."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
from pyarrow import types as kinds

from wap.checks.scope import Scope
from wap.sql.text import quote, quote_all
from wap.sql.types import is_number

SAMPLE_ROWS = 4096  # at most about this many, and at least half; a quantile's rank is then off by under 1%
COPIES = "_wap_copies"
_PRIME, _SECOND_PRIME = 2_147_483_647, 2_038_074_743  # below 2^31, so no product overflows a bigint


def halvings(rows: int) -> int:
    """How often a partition must be halved to fit the sample."""
    return ((rows - 1) // SAMPLE_ROWS).bit_length()


def sampled_columns(scope: Scope) -> list[str]:
    unfit = {*scope.partition_by, *scope.hidden}
    return [field.name for field in scope.schema if field.name not in unfit and is_number(field.type)]


def sample_query(scope: Scope, tables: Mapping[str, int]) -> str:
    """From each table, the distinct rows that survive its number of halvings, with their COPIES."""
    hashed = _row_hash([field for field in scope.schema if field.name not in scope.partition_by])
    columns = scope.with_keys(*quote_all(sampled_columns(scope)))
    kept = " UNION ALL ".join(
        f"SELECT {columns}, {hashed} AS _wap_hash FROM {table} WHERE {hashed} % {2**times} = 0"
        for table, times in tables.items()
    )
    return f"SELECT {columns}, count(*) AS {COPIES} FROM ({kept}) GROUP BY {columns}, _wap_hash"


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

"""The hash by which rows are sampled. It is written as SQL for an engine, and as arrays for rows that are at hand."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types as kinds

from wap.core.sql.murmur import murmur_hashes
from wap.core.sql.text import quote
from wap.core.sql.types import is_number

Whole = NDArray[np.int64]
PRIME, _SECOND_PRIME = 2_147_483_647, 2_038_074_743  # below 2^31, so no product overflows a bigint
_STIRS = ((1_103_515_245, _SECOND_PRIME), (742_938_285, PRIME))
_NULL = 7
_MILLIONTHS = 1_000_000
_LONGEST = 1024  # characters of a text that are hashed
_EXACT_DIGITS = 15  # a double holds any whole number of so many


def row_hash_sql(fields: Sequence[pa.Field]) -> str:
    numbers = (_whole_number_sql(quote(field.name), field.type) for field in fields)
    terms = [f"coalesce({number} % {PRIME}, {_NULL}) * {_weight(place)}" for place, number in enumerate(numbers)]
    return f"({_summed(terms)} % {PRIME}{''.join(f' * {factor} % {prime}' for factor, prime in _STIRS)})"


def row_hashes(rows: pa.RecordBatch, fields: Sequence[pa.Field]) -> Whole:
    """Returns what `row_hash_sql` gives. A column of text may be dictionary-encoded."""
    hashes = np.zeros(len(rows), np.int64)
    for place, field in enumerate(fields):
        hashes += _terms(rows[field.name], _weight(place))
    hashes = _reduced(hashes)
    for factor, prime in _STIRS:
        hashes = np.fmod(hashes * factor, prime)
    return hashes


def _weight(place: int) -> int:
    return pow(48_271, place + 2, 999_983)


def _summed(terms: Sequence[str]) -> str:
    half = len(terms) // 2
    return f"({_summed(terms[:half])} + {_summed(terms[half:])})" if half else terms[0]


def _whole_number_sql(column: str, type_: pa.DataType) -> str:
    if kinds.is_string(type_):
        head = f"IF(octet_length({column}) > {_LONGEST}, substring({column}, 1, {_LONGEST}), {column})"
        return f"CAST(hash({head}) AS BIGINT)"
    if kinds.is_integer(type_) or kinds.is_boolean(type_):
        return f"CAST({column} AS BIGINT)"
    if is_number(type_):
        return f"try_cast(CAST({column} AS DOUBLE) * {_MILLIONTHS} % {PRIME} AS BIGINT)"
    if kinds.is_date(type_):
        return f"CAST(unix_date({column}) AS BIGINT)"
    return f"unix_micros(CAST({column} AS TIMESTAMP))"


def _terms(values: pa.Array, weight: int) -> Whole:
    if not kinds.is_dictionary(values.type):
        return _reduced(_whole_numbers(values)) * weight
    known = _terms(pa.concat_arrays([values.dictionary, pa.nulls(1, pa.string())]), weight)
    return np.asarray(known.take(_filled(values.indices, len(values.dictionary))))


def _whole_numbers(values: pa.Array) -> Whole:
    if kinds.is_string(values.type):
        is_long = (pc.max(pc.binary_length(values)).as_py() or 0) > _LONGEST
        return murmur_hashes(pc.utf8_slice_codeunits(values, 0, _LONGEST) if is_long else values).astype(np.int64)
    if kinds.is_floating(values.type) or kinds.is_decimal(values.type):
        with np.errstate(invalid="ignore", over="ignore"):
            numbers = np.fmod(_doubles(values) * _MILLIONTHS, PRIME)
        return np.where(np.isnan(numbers), _NULL, numbers).astype(np.int64)
    return _filled((values.view(pa.int32()) if kinds.is_date(values.type) else values).cast(pa.int64()), _NULL)


def _doubles(values: pa.Array) -> NDArray[np.float64]:
    """Returns the nearest doubles, which Arrow's own cast of a decimal can miss. A null becomes NaN."""
    if not kinds.is_decimal(values.type):
        return np.asarray(values.cast(pa.float64()).to_numpy(zero_copy_only=False))
    if values.type.precision > _EXACT_DIGITS:
        return _doubles(values.cast(pa.string()))
    digits = values.view(pa.decimal128(values.type.precision, 0)).cast(pa.int64())
    return _doubles(digits) / float(10**values.type.scale)


def _filled(values: pa.Array, filling: int) -> Whole:
    return np.asarray((values.fill_null(filling) if values.null_count else values).to_numpy())


def _reduced(numbers: Whole) -> Whole:
    """Returns SQL's remainder by PRIME. Most columns are their own, and looking is quicker than dividing."""
    return numbers if -PRIME < numbers.min(initial=0) <= numbers.max(initial=0) < PRIME else np.fmod(numbers, PRIME)

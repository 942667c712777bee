"""Reads the Parquet files that a user sends."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types as kinds

from wap.adapters.sources.arrow import Conversion, nanoseconds_error
from wap.adapters.sources.compression import is_gzip, unpacked
from wap.adapters.sources.limits import has_room, nested_too_deeply, require_within_limits, rows_at_once
from wap.adapters.sources.logical_types import SPARK_SCHEMA
from wap.adapters.sources.model import Sheet
from wap.adapters.sources.parquet_types import footer_types, int96_columns
from wap.adapters.storage.parquet import open_file
from wap.core.errors import UsageError
from wap.core.model.columns import ORIGIN, ExpectedColumns
from wap.core.sql.nesting import FieldPath

_MAGIC = b"PAR1"
_FEW_ROWS = 10_000  # threads would cost them more than they save
_Selectors = Mapping[FieldPath, str]


def read_parquet(path: Path, name: str, expected: ExpectedColumns) -> Sheet:
    with _uncompressed(path, name) as plain:
        try:
            with open_file(plain) as file:
                schema, conversion, int96 = _planned(file, name, expected)
        except (pa.ArrowException, OSError) as error:
            if "LogicalType" in str(error):  # an older Arrow does not open such a file at all
                raise UsageError(f"{name} has an unknown Parquet logical type. Cast that column, and resend.") from None
            raise nested_too_deeply(name) if "nested" in str(error) else _not_parquet(name) from None

    def batches() -> Iterator[pa.RecordBatch]:
        with _uncompressed(path, name) as plain:
            try:
                with open_file(plain) as file:
                    _require_whole_microseconds(file, int96, plain, name)
                    yield from file.iter_batches(rows_at_once(schema), use_threads=file.metadata.num_rows > _FEW_ROWS)
            except (pa.ArrowException, OSError) as error:
                raise UsageError(f"{name} is damaged: {error}. Write it again.") from None

    return Sheet(conversion.schema, lambda: conversion.apply(batches()))


def read_together(contents: Iterable[bytes], names: Sequence[str], expected: ExpectedColumns) -> Sheet | None:
    """Reads small files as one sheet, whose last column names each row's file.

    Returns None if they are not alike, or if one needs a closer look. `read_parquet` then tells what is wrong with it.
    """
    tables: list[pa.Table] = []
    first = None
    try:
        for content, name in zip(contents, names, strict=True):
            file = pq.ParquetFile(pa.BufferReader(content))
            schema, conversion, int96 = _planned(file, name, expected)
            first = first or conversion
            depends_on_file = int96 or conversion.index.ranges or conversion.calendar
            is_alike = (conversion.schema, conversion.index.left_out) == (first.schema, first.index.left_out)
            if depends_on_file or not is_alike or file.metadata.num_rows > rows_at_once(schema) or not has_room():
                return None
            tables.append(file.read(use_threads=False))
        joined = pa.concat_tables(tables).combine_chunks().to_batches(rows_at_once(schema))
        rows = pa.Table.from_batches(conversion.apply(joined), conversion.schema)
    except (pa.ArrowException, OSError):
        return None
    origins = pa.array(names).take(np.repeat(np.arange(len(names)), list(map(len, tables))))
    rows = rows.append_column(ORIGIN, origins)
    return Sheet(rows.schema, lambda: iter(rows.to_batches()))


def _planned(file: pq.ParquetFile, name: str, expected: ExpectedColumns) -> tuple[pa.Schema, Conversion, _Selectors]:
    """Returns a file's schema, its conversion and its INT96 columns. Files with the same footer share the work."""
    notes = file.metadata.metadata or {}
    footer = str(file.schema).partition("\n")[2], tuple(notes.items())  # the first line is the object's address
    if footer not in expected.plans:
        schema = file.schema_arrow.with_metadata(notes)
        require_within_limits(schema, name)
        conversion = Conversion.of(schema, name, expected, footer_types(file, name, expected))
        expected.plans[footer] = schema, conversion, int96_columns(file)
    schema, conversion, int96 = expected.plans[footer]
    return schema, conversion.of_another(name), int96


def _require_whole_microseconds(file: pq.ParquetFile, int96: _Selectors, path: Path, name: str) -> None:
    """Refuses an INT96 timestamp with nanoseconds, which reading it as microseconds cuts off. Spark writes none."""
    if SPARK_SCHEMA in (file.metadata.metadata or {}) and file.metadata.created_by.startswith("parquet-mr"):
        return
    for column, selector in int96.items():
        with pq.ParquetFile(path, coerce_int96_timestamp_unit="ns") as finer:
            batches = (each.iter_batches(columns=[selector]) for each in (file, finer))
            for micros, nanos in zip(*batches, strict=True):
                # Far years overflow alike on both sides.
                if not pc.multiply(_timestamps(micros[0]), 1000).equals(_timestamps(nanos[0])):
                    raise nanoseconds_error(column, name)


def _timestamps(column: pa.Array) -> pa.Array:
    """Takes the timestamps, as numbers, out of a column that was read for them alone."""
    while kinds.is_nested(column.type):
        column = column.flatten()[0] if kinds.is_struct(column.type) else column.values
    return column.cast(pa.int64())


@contextmanager
def _uncompressed(path: Path, name: str) -> Iterator[Path]:
    """Yields the file, or an unpacked copy of it. Parquet is read from its end, which gzip cannot seek to."""
    if not is_gzip(path):
        yield path
        return
    with tempfile.NamedTemporaryFile(prefix="wap-") as plain:
        with unpacked(path, name) as file:
            if not file.peek(len(_MAGIC)).startswith(_MAGIC):
                raise _not_parquet(name)
            shutil.copyfileobj(file, plain)
        plain.flush()
        yield Path(plain.name)


def _not_parquet(name: str) -> UsageError:
    return UsageError(f"{name} is not a whole Parquet file. Wait until it is written, or write it again.")

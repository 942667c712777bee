"""Turns what a caller sends into rows. Files have this one reader, whichever engine audits them."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from wap.adapters.sources.arrow import Conversion
from wap.adapters.sources.dataframe import open_dataframe
from wap.adapters.sources.files import file_source
from wap.adapters.sources.limits import nested_too_deeply
from wap.adapters.sources.logical_types import require_plain_spark_types
from wap.adapters.sources.model import QueryResult, Source, Stream
from wap.adapters.sources.null_types import with_typed_nulls
from wap.adapters.sources.pandas_objects import require_unchanged_times
from wap.core.errors import UsageError
from wap.core.location import Location, is_uri
from wap.core.model.columns import ORIGIN, ExpectedColumns
from wap.core.sql.relations import Frame, TableVersion
from wap.core.sql.types import a_type


def is_dataframe(data: Any) -> bool:
    # In Spark 3.5, a DataFrame of Spark Connect is of an unrelated class.
    modules = (sys.modules.get(name) for name in ("pyspark.sql", "pyspark.sql.connect.dataframe"))
    return any(isinstance(data, module.DataFrame) for module in modules if module)


def _is_pandas(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def open_source(data: Any, expected: ExpectedColumns, locate: Callable[[str], Location] = Path) -> Source:
    """Returns the data as a source, without reading its rows yet. `locate` finds what a URI names."""
    return _typed(_source(data, expected, locate), expected)


def _typed(source: Source, expected: ExpectedColumns) -> Source:
    def typed(kept: Path) -> Stream | Frame | TableVersion:
        rows = source.open(kept)
        if isinstance(rows, TableVersion):
            require_plain_spark_types(rows.snapshot.delta.schema().to_json(), source.description)
        return with_typed_nulls(rows, expected) if isinstance(rows, Stream) else rows

    only = source.only
    return replace(source, open=typed, only=only and (lambda parts: _typed(only(parts), expected)))


def _source(data: Any, expected: ExpectedColumns, locate: Callable[[str], Location]) -> Source:
    if isinstance(data, QueryResult):
        return replace(_source(data.rows, expected, locate), description=data.description, content=data.content)
    if is_dataframe(data):
        return Source("a Spark DataFrame", None, lambda _: open_dataframe(data, expected))
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, list | tuple) and data and all(isinstance(path, str | os.PathLike) for path in data):
        return file_source([locate(path) if is_uri(path) else Path(path) for path in map(os.fspath, data)], expected)
    if hasattr(data, "__arrow_c_stream__") or _is_pandas(data):
        kind = f"{type(data).__module__.partition('.')[0]} {type(data).__name__}"
        return Source(f"a {kind}", None, lambda _: _arrow(data, f"the {kind}", expected))
    raise UsageError(
        f"wap cannot read {a_type(type(data).__name__)}. Pass a Spark DataFrame, paths, or something with the Arrow "
        "stream interface, such as a pyarrow table or a pandas or Polars frame."
    )


def _arrow(data: Any, name: str, expected: ExpectedColumns) -> Stream:
    try:
        rows = pa.Table.from_pandas(data) if _is_pandas(data) else data  # pandas has a stream only from 2.2
        reader = rows if isinstance(rows, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(rows)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        if "Recursion level" in str(error):
            raise nested_too_deeply(name) from None
        raise UsageError(f"The source cannot be turned into Arrow: {error}. Give each column one type.") from None
    conversion = Conversion.of(reader.schema, name, expected, stated={})
    if _is_pandas(data):
        require_unchanged_times(data, reader.schema, name)
    stream = Stream(conversion.schema, conversion.apply(reader))
    if any(type_ != pa.null() for type_ in stream.schema.types):
        return stream
    # Columns of the null type are not landed, and rows need one column to be counted by.
    origin = pa.field(ORIGIN, pa.string())
    batches = (batch.append_column(origin, pa.nulls(len(batch), origin.type)) for batch in stream.batches)
    return Stream(stream.schema.append(origin), batches)

"""Turns what a caller sends into rows. Files have this one reader, whichever engine audits them."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from wap.batch.columns import ORIGIN, Wanted, require_usable_names
from wap.errors import UsageError
from wap.location import Location
from wap.sources.files import file_source
from wap.sources.limits import nested_too_deeply, require_within_limits
from wap.sources.model import Source, Stream, arrow_stream
from wap.sql.relations import Frame
from wap.sql.types import delta_schema


def is_dataframe(data: Any) -> bool:
    return "pyspark.sql" in sys.modules and isinstance(data, sys.modules["pyspark.sql"].DataFrame)


def open_source(data: Any, wanted: Wanted, locate: Callable[[str], Location] = Path) -> Source:
    """Reads no rows yet. `locate` finds what a URI names."""
    if is_dataframe(data):
        return Source("a Spark DataFrame", None, lambda _: _frame(data))
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, list | tuple) and data and all(isinstance(path, str | os.PathLike) for path in data):
        return file_source([locate(path) if "://" in path else Path(path) for path in map(os.fspath, data)], wanted)
    if hasattr(data, "__arrow_c_stream__"):
        kind = f"{type(data).__module__.partition('.')[0]} {type(data).__name__}"
        return Source(f"a {kind}", None, lambda _: _arrow(data, f"the {kind}"))
    raise UsageError(
        f"wap cannot read a {type(data).__name__}. Pass a Spark DataFrame, paths, or something with the Arrow stream "
        "interface, such as a pyarrow table or a pandas or Polars frame."
    )


def _arrow(data: Any, name: str) -> Stream:
    try:
        reader = data if isinstance(data, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(data)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        if "Recursion level" in str(error):
            raise nested_too_deeply(name) from None
        raise UsageError(f"The source cannot be turned into Arrow: {error}. Give each column one type.") from None
    stream = arrow_stream(reader.schema, reader, name)
    if any(type_ != pa.null() for type_ in stream.schema.types):
        return stream
    # Columns of the null type are not landed, and rows need one column to be counted by.
    origin = pa.field(ORIGIN, pa.string())
    batches = (batch.append_column(origin, pa.nulls(len(batch), origin.type)) for batch in stream.batches)
    return Stream(stream.schema.append(origin), batches)


def _frame(frame: Any) -> Frame:
    from pyspark.sql.pandas.types import to_arrow_schema

    if frame.isStreaming:
        raise UsageError("The DataFrame is a stream. Send it with stream(data, checkpoint=...).start().")
    try:
        schema = to_arrow_schema(frame.schema)
    except RecursionError:
        raise nested_too_deeply("the DataFrame") from None
    require_within_limits(schema, "the DataFrame")
    require_usable_names(schema.names)
    return Frame(frame, delta_schema(schema))

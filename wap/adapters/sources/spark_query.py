"""Runs a source's query on Spark, over some of the project's tables and whatever else the session knows."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from wap.adapters.engines.spark_views import views_of
from wap.adapters.spark.errors import spark_errors
from wap.adapters.spark.session import Sessions
from wap.adapters.spark.versions import to_arrow
from wap.adapters.tables.delta.named.history import last_commits
from wap.adapters.tables.delta.spark_reading import delta_frame
from wap.core.errors import WapError
from wap.core.model.batch import digest
from wap.core.sql.relations import TableVersion
from wap.core.sql.text import quote_all


@contextmanager
def frames_over(session: Any, tables: Mapping[str, TableVersion]) -> Iterator[Callable[[str], DataFrame]]:
    """Yields a function that makes a DataFrame of a SELECT."""

    def frame(sql: str) -> DataFrame:
        with spark_errors():
            found: DataFrame = session.sql(named + sql)
            found.schema  # noqa: B018  (Spark Connect analyses a query only once it is asked)
            return found

    with views_of(session, tables) as named:
        yield frame


def types_of(frame: DataFrame, columns: list[str]) -> pa.Schema:
    with spark_errors():
        return to_arrow(frame.selectExpr(*quote_all(columns)).limit(0)).schema


def catalog_table(spark: Sessions, name: str) -> tuple[DataFrame, str | None]:
    """Returns a table or a view of the caller's session and, for a Delta table, a digest of the version that it is."""
    session = spark.outer
    with spark_errors():
        frame = session.read.table(name)
        frame.schema  # noqa: B018
    with suppress(WapError), spark_errors():  # a view, or a table in another format, has no version
        detail = session.sql(f"DESCRIBE DETAIL {name}").select("format", "id").collect()[0]
        if detail.format == "delta":
            version = last_commits(session, name, 1)[0].version
            return delta_frame(session, name, version), digest(detail.id, version)
    return frame, None

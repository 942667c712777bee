"""Lets a Spark query read tables by the names that it has for them."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from pyspark.sql import SparkSession

from wap.adapters.spark.errors import spark_errors
from wap.adapters.tables.spark_reading import read
from wap.core.errors import WapError
from wap.core.sql.relations import Table
from wap.core.sql.text import quote


@contextmanager
def views_of(session: SparkSession, tables: Mapping[str, Table]) -> Iterator[str]:
    """Yields the WITH clause that names the tables. Its views last until exit, as Spark Connect resolves them late."""
    views = {name: f"_wap_{uuid.uuid4().hex}" for name in tables}
    named = ", ".join(f"{quote(name)} AS (SELECT * FROM {view})" for name, view in views.items())
    try:
        with spark_errors():
            for name, view in views.items():
                read(session, tables[name]).createTempView(view)
        yield f"WITH {named} " if named else ""
    finally:
        with suppress(WapError), spark_errors():
            for view in views.values():
                session.catalog.dropTempView(view)

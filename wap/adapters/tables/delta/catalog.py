"""Finds a Delta table by its name in Spark's catalog."""

from wap.adapters.spark.errors import spark_errors
from wap.adapters.spark.session import Sessions
from wap.adapters.tables.delta.log import PLACEHOLDER
from wap.core.errors import QueryError, UsageError


def find_in_catalog(spark: Sessions, name: str, *, create: bool) -> str | None:
    """Returns the table's address, or None if there is no such table. `create` makes one with no real columns."""
    session = spark.outer  # it has the caller's current catalog and schema
    try:
        with spark_errors():
            if create:
                session.sql(f"CREATE TABLE IF NOT EXISTS {name} ({PLACEHOLDER} BOOLEAN) USING delta")
            if not session.catalog.tableExists(name):
                _require_lasting_catalog(spark, name)
                return None
            (detail,) = session.sql(f"DESCRIBE DETAIL {name}").select("format", "location").collect()
    except QueryError as error:
        raise UsageError(f"Spark cannot use the table {name}: {error} Check `table` in the contract.") from None
    if detail.format != "delta":
        raise UsageError(f"{name} is a {detail.format} table, not a Delta table. Convert it, or name another.")
    return str(detail.location)


def _require_lasting_catalog(spark: Sessions, name: str) -> None:
    conf, catalog = spark.outer.conf, name.partition(".")[0].strip("`")
    named = catalog != "spark_catalog" and conf.get(f"spark.sql.catalog.{catalog}", None)
    default = conf.get("spark.sql.defaultCatalog") != "spark_catalog"
    if spark.started and not named and not default and conf.get("spark.sql.catalogImplementation") == "in-memory":
        raise UsageError(
            f"Spark has no catalog here that would remember {name}. Set one up in spark-defaults.conf, or call "
            "wap from a session that has one, or give the contract a location."
        )

"""What the soak does differently for each committer. Spark's two go through one Spark Connect server."""

import json
import os
from contextlib import suppress
from functools import cache

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder
from deltalake.exceptions import DeltaError
from pyiceberg.catalog import load_catalog

import wap
from benchmarks.soak.jobs import CONTRACTS
from tests import iceberg

COMMITTERS, BY_SPARK = ("link", "rewrite", "name", "iceberg"), ("rewrite", "name")
VARIABLE = "WAP_SOAK_COMMITTER"
_CATALOG = "WAP_SOAK_CATALOG"
_KEPT_SNAPSHOTS = 30  # more than land while a reader reads
_COLUMNS = "day STRING, id STRING, amount BIGINT, job STRING"


def committer() -> str:
    return os.environ[VARIABLE]


def session():
    from pyspark.sql import SparkSession

    return SparkSession.builder.getOrCreate()


def contract(table: str) -> str:
    namespace = {"name": "default", "iceberg": "lake.soak"}.get(committer())
    return CONTRACTS[table] + f"table: {namespace}.{table}\n" * bool(namespace)


def catalog_settings(database: str, warehouse: str) -> str:
    """Returns the project's settings for an Iceberg catalog, and keeps them for the other processes."""
    os.environ[_CATALOG] = json.dumps(
        {"uri": database.replace("postgresql:", "postgresql+psycopg:"), "warehouse": warehouse}
    )
    return f"catalogs: {{lake: {{iceberg: {os.environ[_CATALOG]}}}}}\n"


@cache
def _catalog():
    return load_catalog("lake", **json.loads(os.environ[_CATALOG]))


def prepare(project: wap.Project) -> None:
    """Gives each table what only Spark can write: a change feed, so that replacing is a MERGE, or a constraint."""
    for name in CONTRACTS if committer() == "rewrite" else ():
        asked = "'delta.enableChangeDataFeed' = 'true'" if name == "merged" else "'delta.constraints.c' = 'amount > -9'"
        columns = _COLUMNS + ", valid_from BIGINT, valid_to BIGINT" * (name == "history")
        created = f"CREATE TABLE {_sql_name(project.table(name))} ({columns}) USING delta PARTITIONED BY (day)"
        session().sql(f"{created} TBLPROPERTIES ({asked})")


def as_rows(found) -> list[dict]:
    return found.to_pylist() if isinstance(found, pa.Table) else [row.asDict() for row in found.collect()]


def plain_rows(table: wap.Table, version: int | None = None) -> list[dict]:
    """Reads a table as any reader would."""
    if committer() == "iceberg":
        own = _catalog().load_table(("soak", table.name))
        ids = {each.sequence_number: each.snapshot_id for each in own.snapshots()}
        found = own.scan(snapshot_id=None if version is None else ids[version]).to_arrow()
    elif committer() == "name":
        found = session().sql(f"SELECT * FROM {table.name}" + f" VERSION AS OF {version}" * (version is not None))
    else:
        query = QueryBuilder().register("t", DeltaTable(str(table.location), version=version))
        found = pa.table(query.execute("SELECT * FROM t").read_all())
    return [row for row in as_rows(found) if "job" in row]


def compact(table: wap.Table) -> None:
    """Compacts a table, and expires Iceberg's old snapshots, unless there is a conflict, no table yet, or no store."""
    if committer() == "iceberg":
        with suppress(Exception):
            iceberg.compact(_catalog().load_table(("soak", table.name)))
            own = _catalog().load_table(("soak", table.name))
            named = {signal.snapshot_id for signal in table.signals()}  # a signal moves on only after days
            old = sorted(own.snapshots(), key=lambda each: each.sequence_number)[:-_KEPT_SNAPSHOTS]
            own.maintenance.expire_snapshots().by_ids(
                [s.snapshot_id for s in old if s.snapshot_id not in named]
            ).commit()
        return
    if committer() == "link":
        with suppress(DeltaError, OSError):
            DeltaTable(str(table.location)).optimize.compact()
        return
    from pyspark.errors import PySparkException

    with suppress(PySparkException):
        session().sql(f"OPTIMIZE {_sql_name(table)}")


def _sql_name(table: wap.Table) -> str:
    return table.name if committer() == "name" else f"delta.`{table.location}`"

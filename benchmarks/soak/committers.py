"""What the soak does differently for each committer. Spark's two go through one Spark Connect server."""

import os
from contextlib import suppress

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder
from deltalake.exceptions import DeltaError

import wap
from benchmarks.soak.jobs import CONTRACTS

COMMITTERS = ("link", "rewrite", "name")
VARIABLE = "WAP_SOAK_COMMITTER"
_COLUMNS = "day STRING, id STRING, amount BIGINT, job STRING"


def committer() -> str:
    return os.environ[VARIABLE]


def session():
    from pyspark.sql import SparkSession

    return SparkSession.builder.getOrCreate()


def contract(table: str) -> str:
    return CONTRACTS[table] + f"table: default.{table}\n" * (committer() == "name")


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
    """Reads a table as any Delta reader would."""
    if committer() == "name":
        found = session().sql(f"SELECT * FROM {table.name}" + f" VERSION AS OF {version}" * (version is not None))
    else:
        query = QueryBuilder().register("t", DeltaTable(str(table.location), version=version))
        found = pa.table(query.execute("SELECT * FROM t").read_all())
    return [row for row in as_rows(found) if "job" in row]


def compact(table: wap.Table) -> None:
    """Compacts a table, unless there is a conflict, no table yet, or no store."""
    if committer() == "link":
        with suppress(DeltaError, OSError):
            DeltaTable(str(table.location)).optimize.compact()
        return
    from pyspark.errors import PySparkException

    with suppress(PySparkException):
        session().sql(f"OPTIMIZE {_sql_name(table)}")


def _sql_name(table: wap.Table) -> str:
    return table.name if committer() == "name" else f"delta.`{table.location}`"

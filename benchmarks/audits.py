"""A `references` check and a table of 500 series, each against the plain way of doing the same.

python -m benchmarks.audits [--only references series]
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake

import wap
from benchmarks.timing import seconds
from benchmarks.workload import flights, uuids

_TURNS = 5
_ORDERS, _CUSTOMERS, _DAYS = 5_000_000, 1_000_000, 10
_SERIES, _ROWS_OF_EACH, _DAYS_OF_HISTORY = 500, 2_000, 7


def table_with(folder: Path, name: str, contract: str) -> wap.Table:
    (folder / "signal_tables").mkdir(exist_ok=True)
    (folder / f"signal_tables/{name}.yml").write_text(contract)
    return wap.open(folder).table(name)


def in_turns(*jobs: Callable[[int], object]) -> list[float]:
    """The median time of each job, after one turn that warms it up."""
    turns = [[seconds(lambda: job(turn)) for job in jobs] for turn in range(_TURNS + 1)]  # noqa: B023
    return [statistics.median(each) for each in zip(*turns[1:], strict=True)]


def references(folder: Path) -> dict:
    """The whole audit of orders whose customers are in another table, against DuckDB's anti-join of the same files."""
    random = np.random.default_rng(0)
    customers = uuids(_CUSTOMERS, random)
    table_with(folder, "customers", "key: [id]\n").run(pa.table({"id": customers}))
    days = pa.array([date(2013, 1, 1) + timedelta(day) for day in range(_DAYS)])
    rows = {
        "day": days.take(np.arange(_ORDERS) * _DAYS // _ORDERS),
        "customer": customers.take(random.integers(_CUSTOMERS, size=_ORDERS)),
        "amount": random.integers(10_000, size=_ORDERS),
    }
    orders = table_with(folder, "orders", "partition_by: [day]\nreferences: {customer: customers.id}\n")
    batch = orders.write(pa.table(rows))
    staged = [str(path) for path in folder.glob("warehouse/_wap/staging/orders/*/*.parquet")]
    known = DeltaTable(folder / "warehouse/customers").file_uris()

    def audit(_: int) -> None:
        found = [check for each in orders.audit(batch).partitions for check in each.checks]
        assert [check.unexpected for check in found if check.check == "references"] == [0] * _DAYS

    def anti_join(_: int) -> None:
        sql = f"SELECT count(*) FROM read_parquet({staged}) ANTI JOIN read_parquet({known}) ON customer = id"
        assert duckdb.connect().sql(sql).fetchall() == [(0,)]

    return dict(zip(("wap", "plain"), in_turns(audit, anti_join), strict=True))


def series(folder: Path) -> dict:
    """A day's run into a table with a week of history, against a check of the key in DuckDB and a delta-rs append."""
    real, random, rows = flights(), np.random.default_rng(0), _SERIES * _ROWS_OF_EACH

    def source(day: int) -> Path:
        placed = {"day": pa.repeat(date(2013, 1, 1) + timedelta(day), rows), "shop": np.arange(rows) // _ROWS_OF_EACH}
        drawn = real.take(random.integers(len(real), size=rows))
        columns = {**placed, "id": uuids(rows, random), **dict(zip(drawn.column_names, drawn.columns, strict=True))}
        pq.write_table(pa.table(columns), path := folder / f"{day}.parquet")
        return path

    table = table_with(folder, "flights", "partition_by: [day, shop]\nkey: [id]\n")
    sources = [source(day) for day in range(_DAYS_OF_HISTORY + _TURNS)]

    def run(turn: int) -> None:
        with suppress(wap.Held):  # a few of so many series look unusual by chance, and all are judged
            table.run(sources[turn + _DAYS_OF_HISTORY - 1])

    def bare(turn: int) -> None:
        connection = duckdb.connect()
        found = connection.read_parquet(str(sources[turn + _DAYS_OF_HISTORY - 1])).to_arrow_table()
        assert connection.sql("SELECT count(DISTINCT id) = count(*) FROM found").fetchall()[0][0]
        write_deltalake(folder / "bare", found, partition_by=["day", "shop"], mode="append")

    for turn in range(1 - _DAYS_OF_HISTORY, 0):
        run(turn)
        bare(turn)
    return dict(zip(("wap", "plain"), in_turns(run, bare), strict=True))


CASES = {"references": references, "series": series}


def main(only: list[str]) -> dict:
    figures = {}
    for name in only:
        with tempfile.TemporaryDirectory() as folder:
            taken = CASES[name](Path(folder))
        figures[name] = {**taken, "ratio": round(taken["wap"] / taken["plain"], 1)}
        print(name, figures[name], file=sys.stderr, flush=True)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    print(json.dumps(main(**vars(parser.parse_args()))))

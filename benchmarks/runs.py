"""Whole runs with a key, over the bare job: DuckDB reads the source and checks the key, and delta-rs writes it.

python -m benchmarks.runs [--only parquet csv jsonl days wide files command] [--rows 1000000]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake

import wap
from benchmarks.workload import flights, uuids

_CONTRACT = "partition_by: [day]\nkey: [id]\n"
_IMPORTS = "import duckdb, deltalake, pyarrow.parquet, sqlalchemy"
_READERS = {".csv": "read_csv", ".jsonl": "read_json"}
SHAPES = ("parquet", "csv", "jsonl", "days", "wide", "files", "command")


def drawn(rows: int, days: int) -> pa.Table:
    real, random = flights(), np.random.default_rng(0)
    dates = pa.array([date(2013, 1, 1) + timedelta(day) for day in range(days)])
    own = real.take(random.integers(len(real), size=rows))
    return own.add_column(0, "day", dates.take(np.arange(rows) * days // rows)).add_column(1, "id", uuids(rows, random))


def source_of(shape: str, rows: int, folder: Path) -> Path:
    if shape == "wide":
        numbers = {f"c{n}": values for n, values in enumerate(np.random.default_rng(0).normal(size=(998, 5000)))}
        table = pa.table({**drawn(5000, 1).select(["day", "id"]).to_pydict(), **numbers})
    else:
        table = drawn({"command": 1, "files": 50_000}.get(shape, rows), 1000 if shape == "days" else 10)
    path = folder / f"{shape}.{shape if shape in ('csv', 'jsonl') else 'parquet'}"
    if shape == "files":
        (path := folder / shape).mkdir()
        for number in range(5000):
            pq.write_table(table.slice(number * 10, 10), path / f"{number:04}.parquet")
    elif path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        duckdb.connect().sql(f"SET TimeZone = 'UTC'; COPY (FROM \"table\") TO '{path}'")
    return path


def bare(source: Path, folder: Path) -> None:
    connection, reader = duckdb.connect(), _READERS.get(source.suffix, "read_parquet")
    rows = connection.sql(f"FROM {reader}('{source}{'/*' * source.is_dir()}')").to_arrow_table()
    rows = rows.set_column(1, "id", rows["id"].cast(pa.string()))
    assert connection.sql("SELECT count(DISTINCT id) = count(*) FROM rows").fetchall()[0][0]
    write_deltalake(folder, rows, partition_by=["day"])


def project(folder: Path) -> Path:
    (folder / "signal_tables").mkdir()
    (folder / "signal_tables/flights.yml").write_text(_CONTRACT)
    return folder


def gated(source: Path, folder: Path) -> None:
    try:
        wap.open(project(folder)).table("flights").run(source)
    except wap.Held as held:  # days of drawn rows may look unusual, and are judged all the same
        assert {check.check for each in held.report.held for check in each.checks if check.holds} == {"anomaly"}


def as_command(source: Path, folder: Path) -> None:
    command = [Path(sys.executable).with_name("wap"), "run", "flights", source, "--project", project(folder)]
    subprocess.run(command, check=True, capture_output=True)


def importing(*_: Path) -> None:
    subprocess.run([sys.executable, "-c", _IMPORTS], check=True)


def timed(job: Callable[[Path, Path], None], source: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        job(source, Path(folder))
        return time.perf_counter() - start


def main(only: list[str], rows: int, repeats: int) -> dict:
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        timed(gated, source_of("parquet", 1000, Path(folder)))  # loads the libraries
        for shape in only:
            source = source_of(shape, rows, Path(folder))
            jobs = (as_command, importing) if shape == "command" else (gated, bare)
            turns = [[timed(job, source) for job in jobs] for _ in range(repeats)]
            ours, theirs = map(statistics.median, zip(*turns, strict=True))
            figures[shape] = {"wap": round(ours, 2), "bare": round(theirs, 2), "ratio": round(ours / theirs, 1)}
            print(shape, figures[shape], file=sys.stderr, flush=True)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    print(json.dumps(main(**vars(parser.parse_args()))))

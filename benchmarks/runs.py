"""Whole runs with a key, over the bare job: DuckDB reads the source and checks the key, and delta-rs writes it.

python -m benchmarks.runs [--only parquet csv ...] [--rows 1000000]

It also compares a question, the size of the warehouse and the validation of many contracts with their plain ways.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake

import wap
from benchmarks import contracts
from benchmarks.workload import flights, uuids

_CONTRACT = "partition_by: [day]\nkey: [id]\n"
_IMPORTS = "import duckdb, deltalake, pyarrow.parquet, sqlalchemy"
_READERS = {".csv": "read_csv", ".jsonl": "read_json"}
_QUESTION = "SELECT carrier, avg(dep_delay), count(*) FROM flights WHERE origin = 'JFK' GROUP BY carrier"
_PEAK = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1).ru_maxrss)"
_SUFFIXES = {
    **dict.fromkeys(("csv", "large", "csv_files"), "csv"),
    **dict.fromkeys(("jsonl", "nested", "jsonl_files"), "jsonl"),
}
_ROWS = {"command": 1, **dict.fromkeys(("files", "csv_files", "jsonl_files"), 50_000)}
_YEAR_ROWS = {"parquet": 280_000, "csv": 115_000}  # about 15 MB of each
SHAPES = ("parquet", "csv", "jsonl", "nested", "large", "days", "wide", "files", "csv_files", "jsonl_files", "command")
Figures = dict[str, tuple[float, float]]  # wap's and the plain way's, by what is measured


def drawn(rows: int, days: int) -> pa.Table:
    real, random = flights(), np.random.default_rng(0)
    dates = pa.array([date(2013, 1, 1) + timedelta(day) for day in range(days)])
    own = real.take(random.integers(len(real), size=rows))
    return own.add_column(0, "day", dates.take(np.arange(rows) * days // rows)).add_column(1, "id", uuids(rows, random))


def source_of(shape: str, rows: int, folder: Path, days: int = 10) -> Path:
    if shape == "wide":
        numbers = {f"c{n}": values for n, values in enumerate(np.random.default_rng(0).normal(size=(998, 5000)))}
        table = pa.table({**drawn(5000, 1).select(["day", "id"]).to_pydict(), **numbers})
    else:
        table = drawn(_ROWS.get(shape, 3 * rows if shape == "large" else rows), 1000 if shape == "days" else days)
    if shape == "nested":
        route = ["origin", "dest", "distance"]
        table = table.drop_columns(route).append_column("route", table.select(route).to_struct_array())
    path = folder / f"{shape}.{_SUFFIXES.get(shape, 'parquet')}"
    if not shape.endswith("files"):
        return saved(table, path)
    path.mkdir()
    for start in range(0, len(table), 10):
        saved(table.slice(start, 10), path / f"{start:05}{path.suffix}")
    return path


def saved(table: pa.Table, path: Path) -> Path:
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        duckdb.sql(f"SET TimeZone = 'UTC'; COPY (FROM \"table\") TO '{path}'")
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


def command(source: Path, folder: Path) -> list:
    return [Path(sys.executable).with_name("wap"), "run", "flights", source, "--project", project(folder)]


def as_command(source: Path, folder: Path) -> None:
    subprocess.run(command(source, folder), check=True, capture_output=True)


def importing(*_: Path) -> None:
    subprocess.run([sys.executable, "-c", _IMPORTS], check=True)


def peak_megabytes(arguments: list) -> float:
    """Measures from a small process, as a child's peak starts at its parent's size."""
    return int(subprocess.check_output([sys.executable, "-c", _PEAK, *arguments]).split()[-1]) / 1000


def megabytes(folder: Path) -> float:
    """Counts a file once, however many hard links it has."""
    return sum({file.stat().st_ino: file.stat().st_size for file in folder.rglob("*") if file.is_file()}.values()) / 1e6


def timed(job: Callable[[Path, Path], None], source: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        job(source, Path(folder))
        return time.perf_counter() - start


def compared(jobs: Sequence[Callable[[Path, Path], None]], source: Path, repeats: int) -> tuple[float, float]:
    turns = [[timed(job, source) for job in jobs] for _ in range(repeats)]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    return ours, theirs


def whole_run(shape: str, folder: Path, rows: int, repeats: int) -> Figures:
    source = source_of(shape, rows, folder)
    if shape != "command":
        return {f"{shape}, s": compared((gated, bare), source, repeats)}
    memory = peak_megabytes(command(source, folder)), peak_megabytes([sys.executable, "-c", _IMPORTS])
    return {"command, s": compared((as_command, importing), source, repeats), "command, MB": memory}


def question(folder: Path, rows: int, repeats: int) -> Figures:
    """The plain way is DuckDB's query of the Arrow dataset that delta-rs gives."""

    def asked(project: Path, _: Path) -> None:
        wap.open(project).table("flights").ask(_QUESTION)

    def queried(project: Path, _: Path) -> None:
        table = DeltaTable(project / "warehouse/flights").to_pyarrow_dataset()
        duckdb.connect().register("flights", table).sql(_QUESTION).to_arrow_table()

    figures = {}
    for days in (10, 365):
        (own := folder / str(days)).mkdir()
        gated(source_of("parquet", rows, own, days), own)
        figures[f"ask of {days} days, s"] = compared((asked, queried), own, repeats + 2)
    return figures


def size(folder: Path, *_: int) -> Figures:
    """The plain way is the bare job's table. wap also keeps text as it was sent, so a last row adds that to it."""
    figures = {}
    for shape, rows in _YEAR_ROWS.items():
        (own := folder / shape).mkdir()
        gated(source := source_of(shape, rows, own, days=365), own)
        bare(source, own / "bare")
        figures[f"warehouse from {shape}, MB"] = ours, theirs = megabytes(own / "warehouse"), megabytes(own / "bare")
    return figures | {"the same, if the CSV is kept anyway, MB": (ours, theirs + source.stat().st_size / 1e6)}


def validation(*_: object) -> Figures:
    """The plain way is to validate 1,000 contracts as eight projects, so a ratio of 1 is linear."""
    contracts.measure(10)
    return {"validate, s": (contracts.measure(1000)[0], 8 * contracts.measure(125)[0])}


MEASURES = {shape: partial(whole_run, shape) for shape in SHAPES} | {"ask": question, "size": size}
MEASURES["validate"] = validation


def main(only: list[str], rows: int, repeats: int) -> dict:
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        timed(gated, source_of("parquet", 1000, Path(folder)))  # loads the libraries
    for name in only:
        with tempfile.TemporaryDirectory() as folder:
            for what, (ours, theirs) in MEASURES[name](Path(folder), rows, repeats).items():
                figures[what] = {"wap": round(ours, 2), "bare": round(theirs, 2), "ratio": round(ours / theirs, 1)}
                print(what, figures[what], file=sys.stderr, flush=True)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    print(json.dumps(main(**vars(parser.parse_args()))))

"""The same runs on Iceberg and on Delta. The Iceberg catalog is in SQLite.

python -m benchmarks.formats [--only parquet days ...] [--rows 1000000]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import wap
from benchmarks.runs import drawn, source_of

_CATALOG = {"catalogs": {"lake": {"iceberg": {"uri": "sqlite:///catalog.db", "warehouse": "lake"}}}}
_CONTRACT = {"partition_by": ["day"], "key": ["id"]}
_DAYS, _DAY_ROWS = 100, 1000
SHAPES = ("parquet", "csv", "days", "wide", "command", "daily")


def projects(folder: Path) -> list[Path]:
    """Makes one on Iceberg, and one on Delta."""
    for name, own in (("iceberg", {"table": "lake.air.flights"}), ("delta", {})):
        for file, stated in (("conf/wap.yml", _CATALOG), ("signal_tables/flights.yml", _CONTRACT | own)):
            (path := folder / name / file).parent.mkdir(parents=True)
            path.write_text(json.dumps(stated))
    return [folder / "iceberg", folder / "delta"]


def run(project: Path, source: object) -> None:
    with suppress(wap.Held):  # days of drawn rows may look unusual
        wap.open(project).table("flights").run(source)


def command(project: Path, source: Path) -> None:
    call = [Path(sys.executable).with_name("wap"), "run", "flights", source, "--project", project]
    subprocess.run(call, check=True, capture_output=True)


def in_turn(job: Callable, folders: list[Path], source: object) -> list[float]:
    taken = []
    for project in folders:
        start = time.perf_counter()
        job(project, source)
        taken.append(time.perf_counter() - start)
    return taken


def turns(shape: str, folder: Path, rows: int, repeats: int) -> list[list[float]]:
    """A daily run is timed on the last fifth of its days. The others each go into a new table, after one to warm up."""
    if shape == "daily":
        days, folders = drawn(_DAYS * _DAY_ROWS, _DAYS), projects(folder)
        return [in_turn(run, folders, days.slice(day * _DAY_ROWS, _DAY_ROWS)) for day in range(_DAYS)][-_DAYS // 5 :]
    job, source = command if shape == "command" else run, source_of(shape, rows, folder)
    return [in_turn(job, projects(folder / str(number)), source) for number in range(repeats + 1)][1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=11)
    options = parser.parse_args()
    print(f"{'':10}{'Iceberg, s':>12}{'Delta, s':>12}{'Ratio':>8}")
    for shape in options.only:
        with tempfile.TemporaryDirectory() as folder:
            taken = turns(shape, Path(folder), options.rows, options.repeats)
        iceberg, delta = map(statistics.median, zip(*taken, strict=True))
        print(f"{shape:10}{iceberg:12.3f}{delta:12.3f}{iceberg / delta:8.2f}", flush=True)


if __name__ == "__main__":
    main()

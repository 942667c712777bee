"""wap on both engines against its peers on Polars and on Spark, and a bare scan. The last line is JSON."""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pyarrow.dataset as ds

import wap
from benchmarks.runners.deequ import REQUIREMENTS
from benchmarks.timing import in_own_process
from benchmarks.workload import write_project, write_source

ON_POLARS = ("dataframely", "pandera", "polars_by_hand")
PEERS = (*ON_POLARS, "great_expectations", "deequ", "cuallee", "bare_scan")
DEEQU_ENVIRONMENT = Path(__file__).parents[1] / ".venv-deequ"


def deequ_python() -> Path:
    python = DEEQU_ENVIRONMENT / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", DEEQU_ENVIRONMENT], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS], check=True)
    return python


def measure(folder: Path, partitions: int, rows: int, only: list[str]) -> dict:
    source, table = write_source(folder / "source", partitions, rows), folder / "table"
    groups = {"min_rows_per_group": rows, "max_rows_per_group": rows}
    ds.write_dataset(
        ds.dataset(source), table, format="parquet", partitioning=["day"], partitioning_flavor="hive", **groups
    )
    project = write_project(folder / "project")
    batch = wap.open(project).table("flights").write(source)
    runs = {
        **{name: partial(in_own_process, "runners.polars_peers", name, table) for name in ON_POLARS},
        "great_expectations": lambda: in_own_process("runners.gx", table),
        "deequ": lambda: in_own_process("runners.deequ", table, python=deequ_python()),
        "cuallee": lambda: in_own_process("runners.cuallee", table),
        "bare_scan": lambda: in_own_process("runners.bare_scan", table),
        "spark_run": lambda: in_own_process("runners.wap_run", source),
    }
    return {
        "wap_embedded": in_own_process("runners.wap_audit", "embedded", project, batch, 3)["seconds"],
        "wap_spark": in_own_process("runners.wap_audit", "spark", project, batch, 3)["seconds"],
        **{name: runs[name]() for name in only},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, default=30)
    parser.add_argument("--rows", type=int, default=200_000, help="in each partition")
    parser.add_argument("--only", nargs="+", choices=[*PEERS, "spark_run"], default=[*PEERS, "spark_run"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        taken = measure(Path(folder), options.partitions, options.rows, options.only)

    spark, embedded = taken["wap_spark"], taken["wap_embedded"]
    print(f"{'':40}{'seconds':>9}{'/ wap on Spark':>16}{'/ wap embedded':>16}")
    lines = {"wap, embedded": embedded, "wap, Spark": spark}
    for peer in PEERS:
        lines |= {f"{peer}, {way}".replace("_", " "): time for way, time in taken.get(peer, {}).items()}
    for name, time in lines.items():
        print(f"{name:40}{time:9.1f}{time / spark:16.1f}{time / embedded:16.1f}")
    if run := taken.get("spark_run"):
        cost = taken["run_over_plain_write"] = round(
            (run["write"] + run["audit"] + run["publish"]) / run["plain_write"], 2
        )
        print(f"\nOn Spark, write, audit and publish cost {cost} times a plain Delta write: {run}")
    print(json.dumps(taken))


if __name__ == "__main__":
    main()

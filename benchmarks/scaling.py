"""How wap's audit grows with ten times the rows, the partitions and the columns. The last line is JSON."""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import wap
from benchmarks.timing import in_own_process, seconds
from benchmarks.workload import write_project, write_source

# (partitions, rows in each, sets of 17 columns and 30 expectations), before and after
GROWTH = {
    "rows": ((30, 200_000, 1), (30, 2_000_000, 1)),
    "partitions": ((1_000, 1_000, 1), (10_000, 1_000, 1)),
    "columns": ((10, 50_000, 1), (10, 50_000, 10)),
}
REPEATS = {"embedded": 3, "spark": 1}  # after a warm-up
SPARK_HEAP = "1g"  # Spark's default. In local mode the executors share it, and it does not change with the rows


def measure(partitions: int, rows: int, width: int, engines: list[str]) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        project = write_project(Path(folder, "project"), width)
        table = wap.open(project).table("flights")
        batch = table.write(write_source(Path(folder, "source"), partitions, rows, width))
        audits = {
            engine: in_own_process("runners.wap_audit", engine, project, batch, REPEATS[engine], SPARK_HEAP)
            for engine in engines
        }
        return {**audits, "publish_seconds": seconds(partial(table.publish, batch))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grow", nargs="+", choices=list(GROWTH), default=list(GROWTH))
    parser.add_argument("--engines", nargs="+", choices=["embedded", "spark"], default=["embedded", "spark"])
    options = parser.parse_args()
    results = {}
    for name in options.grow:
        small, large = results[name] = [measure(*size, options.engines) for size in GROWTH[name]]
        for engine in options.engines:
            ratio = large[engine]["seconds"] / small[engine]["seconds"]
            print(f"10 times the {name}, {engine}: {ratio:.1f} times the time; {small[engine]} -> {large[engine]}")
        print(f"10 times the {name}, publish: {small['publish_seconds']} s -> {large['publish_seconds']} s", flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()

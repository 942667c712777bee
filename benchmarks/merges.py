"""The time and storage of a small merge into a large partition, over those of delta-rs's own MERGE.

python -m benchmarks.merges [--beneath 10000000] [--rows 1000] [--files 1]
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable

import wap
from benchmarks.workload import flights

_CONTRACT = """partition_by: [day]
mode: merge
key: [id]
key_scope: table
rules: {distance: "distance > 0", hour: "hour BETWEEN 0 AND 24", origin: "origin IN ('EWR', 'JFK', 'LGA')"}
"""
_REPEATS = 3


def stored(folder: Path) -> int:
    """The bytes in a folder. A file with several hard links counts once."""
    return sum({(found := file.stat()).st_ino: found.st_size for file in folder.rglob("*") if file.is_file()}.values())


def cost(folder: Path, work: Callable[[], object]) -> dict[str, float]:
    before, wall, cpu = stored(folder), time.perf_counter(), time.process_time()
    work()
    taken = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
    return taken | {"megabytes": (stored(folder) - before) / 1e6}


def main(beneath: int, rows: int, files: int) -> dict:
    real, random = flights(), np.random.default_rng(0)

    def drawn(ids: np.ndarray) -> pa.Table:
        own = real.take(random.integers(len(real), size=len(ids)))
        return own.add_column(0, "day", pa.repeat(date(2013, 1, 1), len(ids))).add_column(1, "id", [ids])

    keys = {
        "new keys": lambda turn: np.arange(rows) + beneath + turn * rows,
        "recent keys": lambda _: beneath - 1 - random.choice(beneath // 100, rows, replace=False),
        "keys at random": lambda _: random.choice(beneath, rows, replace=False),
    }
    with tempfile.TemporaryDirectory() as folder:
        root, copy = Path(folder, "project"), Path(folder, "copy")
        (root / "signal_tables").mkdir(parents=True)
        (root / "signal_tables/flights.yml").write_text(_CONTRACT)
        table = wap.open(root).table("flights")
        for part in np.array_split(np.arange(beneath), files):
            table.run(drawn(part))
        shutil.copytree(table.location, copy)

        def by_delta_rs(data: pa.Table) -> None:
            merge = DeltaTable(copy).merge(data, "t.day = s.day AND t.id = s.id", "s", "t", streamed_exec=False)
            merge.when_matched_update_all().when_not_matched_insert_all().execute()

        figures = {}
        for name, ids in keys.items():
            print(f"Merging {name}", file=sys.stderr, flush=True)
            turns = [
                {"wap": cost(root, lambda d=data: table.run(d)), "delta-rs": cost(copy, lambda d=data: by_delta_rs(d))}
                for data in (drawn(ids(turn)) for turn in range(_REPEATS))
            ]
            figures[name] = {}
            for figure in turns[0]["wap"]:
                ours, theirs = (statistics.median(turn[tool][figure] for turn in turns) for tool in turns[0])
                found = {"wap": ours, "delta-rs": theirs, "ratio": ours / theirs}
                figures[name][figure] = {tool: round(value, 2) for tool, value in found.items()}
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--beneath", type=int, default=10_000_000, help="rows in the partition")
    parser.add_argument("--rows", type=int, default=1000, help="in each merge")
    parser.add_argument("--files", type=int, default=1, help="batches that the partition is loaded in")
    print(json.dumps(main(**vars(parser.parse_args()))))

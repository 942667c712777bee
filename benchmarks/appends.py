"""The cost of an append to a large partition of many appends, over that of the same append to a small one.

python -m benchmarks.appends [--appends 300] [--beneath 3000000] [--rows 10000]
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa

import wap
from benchmarks.workload import flights, write_project

_REPEATS = 15
_SMALLEST = 1000  # rows, of which the mean delay is still within the suite's bounds


class Stream:
    """Real flights, appended to one day under the 30 expectations, of which one is a unique id."""

    def __init__(self, root: Path, real: pa.Table) -> None:
        self._table, self._real = wap.open(write_project(root)).table("flights"), real
        self._random, self.rows = np.random.default_rng(0), 0

    def append(self, rows: int, *, complete: bool = False) -> tuple[float, float]:
        """The wall and CPU seconds of the whole call: write, audit and publish."""
        own = {"day": pa.repeat(date(2013, 1, 1), rows), "id": np.arange(self.rows, self.rows + rows)}
        drawn = self._real.take(self._random.integers(len(self._real), size=rows))
        data = pa.table({**own, **dict(zip(drawn.column_names, drawn.columns, strict=True))})
        self.rows += rows
        wall, cpu = time.perf_counter(), time.process_time()
        self._table.run(data, mode="append", batch_id=f"up-to-{self.rows}", complete=complete)
        return time.perf_counter() - wall, time.process_time() - cpu


def main(appends: int, beneath: int, rows: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        real = flights()
        streams = {name: Stream(Path(folder, name), real) for name in ("small", "large")}
        streams["small"].append(rows)
        for _ in range(3):
            streams["large"].append(beneath // 3)
        for done in range(3, appends):
            streams["large"].append(_SMALLEST)
            if done % 50 == 0:
                print(f"{done} of {appends} appends", file=sys.stderr, flush=True)
        turns = [{name: stream.append(rows) for name, stream in streams.items()} for _ in range(_REPEATS)]
        figures = {"appends": appends, "rows": {name: stream.rows for name, stream in streams.items()}}
        whole = streams["large"].append(rows, complete=True)
    for place, clock in enumerate(("wall", "cpu")):
        small, large = (statistics.mean(turn[name][place] for turn in turns) for name in streams)
        found = {"small": small, "large": large, "ratio": large / small, "completing_ratio": whole[place] / small}
        figures[clock] = {name: round(value, 3) for name, value in found.items()}
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--appends", type=int, default=300, help="that the large partition has had")
    parser.add_argument("--beneath", type=int, default=3_000_000, help="rows in the first three of them")
    parser.add_argument("--rows", type=int, default=10_000, help="in each append that is timed")
    print(json.dumps(main(**vars(parser.parse_args()))))

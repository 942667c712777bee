"""A daily run on a table with a long past, against the same run on a new table.

python -m benchmarks.aging [--partitions 10000] [--publications 1000] [--step day|hour] [--keep DIR]
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import wap

_ROWS, _RUNS = 500, 20  # in a partition; of each kind, which takes in two checkpoints of the log
_START = datetime(1995, 1, 1, tzinfo=UTC)


def sales(numbers: range, step: str) -> pa.Table:
    """Partitions that differ only by chance, so that none is held."""
    tables = []
    for number in numbers:
        dice, at = np.random.default_rng(number), _START + timedelta(**{f"{step}s": number})
        size = int(dice.normal(_ROWS, 5))
        columns = {
            step: pa.repeat(at.date() if step == "day" else at, size),
            "id": number * 2 * _ROWS + np.arange(size),
            **{name: dice.normal(100, 10, size).round(2) for name in ("amount", "tax", "weight")},
            **{name: dice.integers(1, 50, size) for name in ("units", "shop")},
            **{name: dice.choice(["north", "south", "east", "west"], size) for name in ("origin", "destination")},
        }
        tables.append(pa.table(columns))
    return pa.concat_tables(tables)


def project(root: Path, step: str) -> Path:
    (root / "signal_tables").mkdir(parents=True, exist_ok=True)
    (root / "signal_tables/sales.yml").write_text(f'partition_by: [{step}]\nkey: [id]\nrules: {{paid: "amount > 0"}}\n')
    return root


def age(root: Path, partitions: int, publications: int, step: str) -> None:
    table, each = wap.open(root).table("sales"), partitions // publications
    for number in range(len({signal.publication for signal in table.signals()}), publications):
        table.run(sales(range(number * each, (number + 1) * each), step))
        if number % 100 == 99:
            print(f"{number + 1} publications", file=sys.stderr)


def in_process(root: Path, source: Path) -> None:
    wap.open(root).table("sales").run(source)


def as_command(root: Path, source: Path) -> None:
    command = [sys.executable, "-m", "wap", "run", "sales", source, "--project", root]
    subprocess.run(command, check=True, capture_output=True)


def compare(old: Path, scratch: Path, step: str, run: Callable[[Path, Path], None]) -> dict[str, float]:
    """In turns, so that both meet the same load. The new table has one partition, so it is not being created."""
    first = len(wap.open(old).table("sales").signals())
    seconds: dict[str, list[float]] = {"new": [], "old": []}
    for number in range(first, first + _RUNS):
        new, source = project(scratch / "new", step), scratch / "today.parquet"
        wap.open(new).table("sales").run(sales(range(number - 1, number), step))
        pq.write_table(sales(range(number, number + 1), step), source)
        for name, root in (("new", new), ("old", old)):
            start = time.perf_counter()
            run(root, source)
            seconds[name].append(time.perf_counter() - start)
        shutil.rmtree(new)
    new_mean, old_mean = (statistics.mean(seconds[name]) for name in ("new", "old"))
    return {
        "new_seconds": round(new_mean, 3),
        "old_seconds": round(old_mean, 3),
        "ratio": round(old_mean / new_mean, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, default=10_000)
    parser.add_argument("--publications", type=int, default=1000)
    parser.add_argument("--step", choices=["day", "hour"], default="day")
    parser.add_argument("--keep", type=Path, help="build the old table here, or carry on with the one that is")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        old = project(arguments.keep or Path(scratch, "old"), arguments.step)
        age(old, arguments.partitions, arguments.publications, arguments.step)
        found = {run.__name__: compare(old, Path(scratch), arguments.step, run) for run in (as_command, in_process)}
    print(json.dumps(found))


if __name__ == "__main__":
    main()

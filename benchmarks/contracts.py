"""The CPU time of `wap validate` in projects of more and more contracts, and of one table's check before a run."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from typer.testing import CliRunner

import wap
from wap.cli import app

SIZES = (10, 125, 250, 500, 1000)  # the first only warms the process up
CONTRACT = """\
partition_by: [day]
columns: {{day: date, id: bigint, city: string, amount_{n}: double}}
key: [id]
rules: {{positive: "amount_{n} > 0"}}
references: {{id: t0.id}}
"""


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(size: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        for n in range(size):
            path = Path(folder, f"signal_tables/team_{n % 10}/t{n}.yml")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(CONTRACT.format(n=n))

        def validate_all() -> None:
            assert CliRunner().invoke(app, ["validate", "--project", folder]).stdout.count(": valid") == size

        return seconds(validate_all), seconds(wap.open(folder).table("t1").validate)


def main() -> None:
    measure(SIZES[0])
    for size in SIZES[1:]:
        every, one = measure(size)
        print(f"{size:>5,} contracts: {every:.2f} s, or {every / size * 1000:.1f} ms each; one table {one:.2f} s")


if __name__ == "__main__":
    main()

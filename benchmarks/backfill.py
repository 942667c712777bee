"""A year sent into an empty table as one batch, and again as daily runs. With no rules, and default settings.

python -m benchmarks.backfill [TABLE.parquet]    # it needs a date column `day`; by default, the flights
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from rich.console import Console
from rich.progress import track

import wap
from benchmarks.workload import flights


def new_table(root: Path) -> wap.Table:
    (root / "signal_tables").mkdir(parents=True)
    (root / "signal_tables/t.yml").write_text("partition_by: [day]\n")
    return wap.open(root).table("t")


def timed_run(table: wap.Table, rows: pa.Table) -> tuple[float, list[dict]]:
    start = time.perf_counter()
    try:
        report = table.run(rows)
    except wap.Held as held:
        report = held.report
    return time.perf_counter() - start, report.to_json()["partitions"]


def flights_by_day() -> pa.Table:
    rows = flights()
    local = pc.local_timestamp(rows["time_hour"].cast(pa.timestamp("us", "America/New_York")))
    return rows.append_column("day", local.cast(pa.date32()))


def main(source: str | None = None) -> dict:
    rows = pq.read_table(source) if source else flights_by_day()
    days = sorted(pc.unique(rows["day"]).to_pylist())
    with tempfile.TemporaryDirectory() as folder:
        seconds, backfill = timed_run(new_table(Path(folder, "backfill")), rows)
        table, shown = new_table(Path(folder, "daily")), track(days, "Daily runs", console=Console(stderr=True))
        runs = [timed_run(table, rows.filter(pc.field("day") == day)) for day in shown]
    pairs = list(zip(backfill, (partition for _, (partition,) in runs), strict=True))
    return {
        "days": len(days),
        "held": [partition["key"]["day"] for partition in backfill if partition["verdict"] == "fail"],
        "warned": sum(partition["verdict"] == "warn" for partition in backfill),
        "same_verdict": sum(one["verdict"] == other["verdict"] for one, other in pairs),
        "same_findings": sum(one["checks"] == other["checks"] for one, other in pairs),
        "backfill_seconds": round(seconds, 1),
        "first_week_seconds_a_day": round(sum(taken for taken, _ in runs[:7]) / 7, 2),
        "last_week_seconds_a_day": round(sum(taken for taken, _ in runs[-7:]) / 7, 2),
    }


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))

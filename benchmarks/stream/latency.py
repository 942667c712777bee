"""Where a micro-batch's time goes, and how many Spark jobs it takes, as its partition grows.

python -m benchmarks.stream.latency [--rows 10000] [--micro-batches 20] [--key]
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import wap
from benchmarks.stream.phases import BEGIN, GAP, PHASES, watch_phases
from wap.adapters.spark.session import start_session

_CONTRACT = "partition_by: [day]\nrules: {positive: 'amount > 0', known_shop: 'length(shop) = 1'}\n"
_COLUMNS = ("value AS id", "timestamp AS at", "to_date(timestamp) AS day", "value % 97 + 1 AS amount")
_WARMING = 5  # micro-batches
Mark = tuple[str, float, int]  # a phase's start: its name, the clock and Spark's jobs so far


def summary(micro_batches: list[list[Mark]]) -> dict[str, Any]:
    """Medians."""
    seconds, jobs = [Counter[str]() for _ in micro_batches], [Counter[str]() for _ in micro_batches]
    for marks, own_seconds, own_jobs in zip(micro_batches, seconds, jobs, strict=True):
        for (phase, start, before), (_, end, after) in pairwise(marks):
            own_seconds[phase] += end - start
            own_jobs[phase] += after - before
    totals, third = [each.total() for each in seconds], max(len(seconds) // 3, 1)
    return {
        "seconds": round(median(totals), 2),
        "last_third_over_first": round(median(totals[-third:]) / median(totals[:third]), 2),
        "seconds_in": {phase: round(median(each[phase] for each in seconds), 2) for phase in (BEGIN, *PHASES[:-1])},
        "jobs_in": {phase: median(each[phase] for each in jobs) for phase in PHASES[:-1]},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="of a micro-batch")
    parser.add_argument("--micro-batches", type=int, default=20, help=f"that are timed, after {_WARMING} that are not")
    parser.add_argument("--key", action="store_true", help="give the contract a key, which is checked across them")
    arguments, spark = parser.parse_args(), start_session(local=True)
    scheduler, seen, results = spark.sparkContext._jsc.sc().dagScheduler(), list[list[Mark]](), {}

    def tell(phase: str) -> None:
        seen.extend([[]] * (phase == BEGIN))
        seen[-1].append((phase, time.perf_counter(), scheduler.numTotalJobs()))

    watch_phases(tell)
    for engine in ("spark", "embedded"):
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "signal_tables").mkdir()
            (Path(folder) / "signal_tables/orders.yml").write_text(_CONTRACT + "key: [id]\n" * arguments.key)
            source = spark.readStream.format("rate-micro-batch").options(rowsPerBatch=arguments.rows, numPartitions=2)
            events = source.load().selectExpr(*_COLUMNS, "chr(97 + value % 4) AS shop")
            options = {"checkpoint": f"{folder}/checkpoint", "event_time": "at", "lateness": "10m", "engine": engine}
            seen.clear()
            query = wap.open(folder).table("orders").stream(events, **options).start()
            while sum(marks[-1][0] == GAP for marks in seen if marks) < _WARMING + arguments.micro_batches:
                query.awaitTermination(1)
            query.stop()
        results[engine] = summary(seen[_WARMING:][: arguments.micro_batches])
    print(json.dumps({"rows": arguments.rows, "key": arguments.key, **results}))


if __name__ == "__main__":
    main()

"""wap's write, audit and publish of a DataFrame, against a plain Delta write of the same rows."""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import wap
from benchmarks.timing import delta_session, seconds
from benchmarks.workload import write_project


def one_round(rows) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        table, batches = wap.open(write_project(Path(folder))).table("flights"), []
        figures = {
            "plain_write": seconds(lambda: rows.write.format("delta").partitionBy("day").save(f"{folder}/plain")),
            "write": seconds(lambda: batches.append(table.write(rows))),
            "audit": seconds(lambda: table.audit(batches[0])),
            "publish": seconds(lambda: table.publish(batches[0])),
        }
        assert sum(signal.rows for signal in table.signals()) == rows.count()
    return figures


def main(source: str) -> dict:
    rows = delta_session().read.parquet(source)
    _warm_up, *rounds = (one_round(rows) for _ in range(4))
    return {step: statistics.median(figures[step] for figures in rounds) for step in rounds[0]}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))

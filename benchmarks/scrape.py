"""The time of a scrape, on a ledger of many tables. One table is really published, and its records are repeated."""

import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa

import wap
from wap.reporting.telemetry import exposition

TABLES, PARTITIONS, COLUMNS, SCRAPES = 100, 1000, 10, 5
CONTRACT = "partition_by: [day]\nanomalies: false\nrules: {positive: c0 >= 0}\n"
# The columns that must differ in each copy.
OWN = {
    "batches": ["table_name"],
    "audits": ["table_name", "id"],
    "verdicts": ["table_name", "audit"],
    "publications": ["table_name", "id", "audit"],
    "published_partitions": ["publication"],
    "signals": ["table_name"],
    "events": ["table_name"],
}


def fill(root: Path) -> None:
    (root / "signal_tables").mkdir()
    for suffix in ("", *range(1, TABLES)):
        (root / f"signal_tables/t{suffix}.yml").write_text(CONTRACT)
    days = [date(2020, 1, 1) + timedelta(day) for day in range(PARTITIONS)] * 5
    wap.open(root).table("t").run(pa.table({"day": days, **{f"c{n}": range(len(days)) for n in range(COLUMNS)}}))
    with closing(sqlite3.connect(root / "warehouse/_wap/ledger.db")) as ledger, ledger:
        for name, own in OWN.items():
            columns = [row[1] for row in ledger.execute(f"PRAGMA table_info({name})") if row[1] != "number"]
            columns = [column for column in columns if (name, column) != ("events", "id")]
            values = ", ".join(f"{column} || :copy" if column in own else f'"{column}"' for column in columns)
            (last,) = ledger.execute(f"SELECT max(rowid) FROM {name}").fetchone()
            listed = ", ".join(f'"{column}"' for column in columns)
            copy = f"INSERT INTO {name} ({listed}) SELECT {values} FROM {name} WHERE rowid <= {last}"
            ledger.executemany(copy, ({"copy": number} for number in range(1, TABLES)))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder))
        project, seconds = wap.open(folder), []
        for _ in range(1 + SCRAPES):
            start = time.process_time()
            text = exposition(project)
            seconds.append(time.process_time() - start)
        series = sum(not line.startswith(b"#") for line in text.splitlines())
        print(f"{series:,} series. CPU: first {seconds[0]:.2f} s, then {statistics.median(seconds[1:]):.2f} s")


if __name__ == "__main__":
    main()

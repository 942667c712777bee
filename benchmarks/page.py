"""How long each view of `wap serve` takes to open in Chromium, for 100 tables of 1,000 partitions.

python -m benchmarks.page [--tables 100] [--partitions 1000] [--keep DIR]

One table is real: 17 columns of flights under 30 expectations. The others are copies of its rows in the ledger.
"""

import argparse
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from playwright.sync_api import sync_playwright

import wap
from benchmarks.timing import seconds
from benchmarks.workload import write_project, write_source

_ROWS, _BATCHES, _REPEATS = 300, 20, 5
_LEDGER = "warehouse/_wap/ledger.db"
_OF_TABLE = ("tables", "batches", "audits", "verdicts", "publications", "signals", "incidents", "events")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]


def build(root: Path, tables: int, partitions: int) -> None:
    contract = write_project(root) / "signal_tables/flights.yml"
    contract.write_text(contract.read_text() + "owner: operations\nschedule: daily\n")
    rows, each = pq.read_table(write_source(root / "source", partitions, _ROWS)), partitions // _BATCHES * _ROWS
    # One day in a hundred is halved, so that there are incidents.
    numbers = np.arange(len(rows))
    kept = (numbers // _ROWS % 100 != 90) | (numbers % 2 == 0)
    for start in range(0, len(rows), each):
        print(f"Auditing partition {start // _ROWS}", file=sys.stderr)
        with suppress(wap.Held):
            wap.open(root).table("flights").run(pc.filter(rows.slice(start, each), kept[start : start + each]))
    with closing(sqlite3.connect(root / _LEDGER)) as ledger:
        ledger.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        for name in (f"flights_{number:02}" for number in range(1, tables)):
            print(f"Copying to {name}", file=sys.stderr)
            contract.with_stem(name).write_text(f"# {name}\n{contract.read_text()}")
            (root / "warehouse" / name).symlink_to("flights")
            with ledger:
                copy(ledger, name)


def copy(ledger: sqlite3.Connection, name: str) -> None:
    sources = dict.fromkeys(_OF_TABLE, "table_name = 'flights'")
    sources["published_partitions"] = "publication IN (SELECT id FROM publications WHERE table_name = 'flights')"
    for table, chosen in sources.items():
        changes = {"table_name": ":name", "number": "NULL", **{c: f"{c} || :name" for c in ("audit", "publication")}}
        changes["id"] = "id" if table == "batches" else "NULL" if table in ("incidents", "events") else "id || :name"
        values = (changes.get(column, f'"{column}"') for _, column, *_ in ledger.execute(f"PRAGMA table_info({table})"))
        ledger.execute(f"INSERT INTO {table} SELECT {', '.join(values)} FROM {table} WHERE {chosen}", {"name": name})


def views(root: Path, partitions: int) -> dict[str, str]:
    with closing(sqlite3.connect(root / _LEDGER)) as ledger:
        table, incident = ledger.execute("SELECT table_name, max(id) FROM incidents WHERE batch <> ''").fetchone()
    own, day = f"/tables/{table}", date(2013, 1, 1) + timedelta(partitions - 1)
    return {
        "tables": "/",
        "incidents": "/incidents",
        "calendar": own,
        "partition": f"{own}/partition?{urlencode({'key': json.dumps({'day': str(day)})})}",
        "incident": f"{own}/incidents/{incident}",
        "metrics of the rows": f"{own}/metrics",
        "metrics of a number": f"{own}/metrics?column=dep_delay",
        "metrics of a text": f"{own}/metrics?column=tailnum",
        "quality": f"{own}/quality",
        "query box": f"{own}/ask",
    }


@contextmanager
def serving(root: Path) -> Iterator[str]:
    """Yields the link that it prints, with a new token. Its watch runs, as it does by default."""
    command = [sys.executable, "-m", "wap", "serve", "--project", root, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={**os.environ, "WAP_TOKEN": ""}) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def forget(file: Path) -> None:
    """Takes it out of the system's cache."""
    with file.open("rb") as opened:
        os.fsync(opened.fileno())
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(root: Path, partitions: int) -> dict:
    def show(address: str) -> None:
        if not page.goto(address).ok:
            raise SystemExit(f"{address} failed: {page.inner_text('main')}")

    addresses = views(root, partitions)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        forget(root / _LEDGER)
        start = time.perf_counter()
        with serving(root) as url:
            found = {"start_seconds": round(time.perf_counter() - start, 1)}
            page = browser.new_page(base_url=url)
            page.request.get(url, max_redirects=0)  # which sets the cookie, and opens no view
            page.goto("/nowhere")  # the browser's own start is no part of a view
            for name, address in addresses.items():
                forget(root / _LEDGER)
                found[name] = {
                    "cold": seconds(partial(show, address)),
                    "warm": seconds(partial(show, address), _REPEATS),
                }
    return {**found, "load": round(os.getloadavg()[0], 1), "ledger_mb": (root / _LEDGER).stat().st_size >> 20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=100)
    parser.add_argument("--partitions", type=int, default=1000)
    parser.add_argument("--keep", type=Path, help="build the project here, or use the one that is")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = arguments.keep or Path(scratch)
        if not (root / _LEDGER).exists():
            build(root, arguments.tables, arguments.partitions)
        print(json.dumps(measure(root, arguments.partitions)))


if __name__ == "__main__":
    main()

"""The processes that get killed. All that they remember is in files."""

import logging
import random
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import pyarrow.parquet as pq

import wap
import wap.api
from benchmarks.soak.checks import faults_in
from benchmarks.soak.committers import as_rows, committer, compact, plain_rows
from benchmarks.soak.jobs import CONTRACTS, DAYS, FEEDS, Job

WRITERS = 4


def note(root: Path, journal: str, line: str) -> None:
    with (root / f"{journal}.txt").open("a") as file:
        file.write(line.replace("\n", " | ") + "\n")


def noted(root: Path, journal: str) -> list[str]:
    path = root / f"{journal}.txt"
    return path.read_text().splitlines() if path.exists() else []


def finished_jobs(root: Path) -> list[Job]:
    return [Job.of(writer, n) for writer in range(WRITERS) for n in range(len(noted(root, f"writer{writer}")))]


def write(root: Path, writer: int) -> None:
    """As a scheduler would, it repeats a job until the call returns."""
    _flag_commits(root, writer)
    for number in count(len(noted(root, f"writer{writer}"))):
        _until_done(root, partial(_send, root, Job.of(writer, number)))
        note(root, f"writer{writer}", str(number))
        if (root / "stop").exists():
            return


def read(root: Path) -> None:
    """It also does the upkeep, so that gc and compaction race the writers and get killed too."""
    while not (root / "stop").exists():
        table = random.choice(list(CONTRACTS))
        _until_done(root, partial(_look, root, table))
        note(root, "reads", table)
        if random.random() < 0.1:
            _until_done(root, lambda table=table: wap.open(root).gc(table, retention="0"))
            compact(wap.open(root).table(table))


def faults_now(root: Path, name: str, *, at_rest: bool = False) -> Iterator[str]:
    table, finished = wap.open(root).table(name), finished_jobs(root)
    signals = table.signals()
    with suppress(wap.NotSignalled):
        rows = as_rows(table.read())
        # A group's day has no signal between its two commits.
        days = {row["day"] for row in rows} if name in ("left", "right") and not at_rest else DAYS
        yield from faults_in(name, rows, finished, days)
    if not signals:
        if at_rest and any(name in job.tables and job.passing_days for job in finished):
            yield f"unsignalled: {name} has no signals"
        return
    try:
        latest = plain_rows(table)
        signal = random.choice(signals)
        then = plain_rows(table, signal.version)
    except Exception as error:
        raise wap.ServiceError("The store is down.") from error
    yield from faults_in(name, latest, finished, DAYS)
    if sum(row["day"] == signal.key.parts[0][1] for row in then) != signal.rows:
        yield f"no data: the signal of {name}, {signal.key} names version {signal.version}"
    if at_rest and Counter(row["day"] for row in latest) != Counter({s.key.parts[0][1]: s.rows for s in signals}):
        yield f"unsignalled: the signals of {name} are not its rows"


def committing(root: Path, writer: int) -> Path:
    """The file that exists while the writer is in a commit, through Spark or to Iceberg."""
    return root / f"committing{writer}"


def _flag_commits(root: Path, writer: int) -> None:
    if committer() == "link":
        return
    if committer() == "iceberg":
        from wap.adapters.tables.iceberg.format import IcebergFormat as Committer
    else:
        from wap.adapters.tables.delta.rewrite import RewriteCommitter as Committer

    def flagged(*arguments: object) -> None:
        committing(root, writer).touch()
        try:
            commit(*arguments)
        finally:
            committing(root, writer).unlink()

    commit, Committer.commit = Committer.commit, flagged


def _look(root: Path, table: str) -> None:
    for fault in faults_now(root, table):
        note(root, "faults", fault)


def _send(root: Path, job: Job) -> None:
    files = {table: root / "files" / f"{job.name}-{table}.parquet" for table in job.tables}
    for table, file in files.items():
        pq.write_table(job.rows(table), file)
    try:
        project = wap.open(root)
        reports = project.run_group(files) if len(files) > 1 else [project.table(job.tables[0]).run(*files.values())]
    except wap.Held as held:
        reports = held.reports
    partitions = (each for report in reports for each in report.partitions)
    # A newer batch can replace a held partition too, while the call is still running.
    passed = {p.key.parts[0][1] for p in partitions if p.published or (p.superseded_by and not p.held)}
    # A feed also publishes the days that its keys leave.
    if (passed & set(job.days) if job.tables[0] in FEEDS else passed) != set(job.passing_days):
        note(root, "faults", f"verdict: job {job.name} published {sorted(passed)}: {reports[0]}")


def _until_done(root: Path, call: Callable[[], object]) -> None:
    logging.getLogger("wap").setLevel(logging.ERROR)
    while True:
        try:
            call()
            return
        except wap.ServiceError as error:
            note(root, "repeats", str(error))
        except Exception:
            note(root, "faults", f"error: {traceback.format_exc()}")
        time.sleep(0.3)

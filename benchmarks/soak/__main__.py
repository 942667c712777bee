"""Writers and a reader on seven tables, killed at random while the ledger and the store restart under them.

python -m benchmarks.soak [--on disk|cloud] [--committer link|rewrite|name|iceberg] [--kills 1000]
"""

import argparse
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import wap
from benchmarks.soak import committers, workers
from benchmarks.soak.jobs import CONTRACTS
from tests.services.postgres import running_postgres
from tests.services.process import Server
from tests.services.s3 import running_s3

# Forked from a process that has the imports done, so that a kill falls in wap's work and not in Python's start.
_PRELOADED = [
    "benchmarks.soak.workers",
    "wap.adapters.engines.embedded.engine",
    "pyarrow.dataset",
    "pandas",
    "alembic.command",
]
_PRELOADED += ["psycopg", "wap.adapters.storage.bucket", "wap.adapters.engines.embedded.objects"]
_PRELOADED += ["wap.adapters.tables.iceberg.format", "pyiceberg.catalog.sql"]
_PRELOADED_FOR_SPARK = ["wap.adapters.engines.spark", "pyspark.sql.connect.session"]
_KILLS_BETWEEN_RESTARTS = 100
_AIMED_SHARE = 0.15  # of the looks at a writer that is in a commit, those that kill it
_LOOK_SECONDS = 0.5
_END_SECONDS = 600


def soak(root: Path, servers: Sequence[Server], kills: int, pause: float, writers: int) -> dict[str, object]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED + _PRELOADED_FOR_SPARK * (committers.committer() in committers.BY_SPARK))
    roles = [(workers.write, (root, writer)) for writer in range(writers)] + [(workers.read, (root,))]

    def started(role: int) -> multiprocessing.Process:
        process = context.Process(target=roles[role][0], args=roles[role][1], daemon=True)
        process.start()
        return process

    running, restarts, begun = [started(role) for role in range(len(roles))], 0, time.monotonic()
    in_commit = 0
    between_restarts = min(_KILLS_BETWEEN_RESTARTS, kills // max(len(servers), 1))
    for kill in range(1, kills + 1):
        role = _next_victim(root, pause, writers)
        if not running[role].is_alive():
            workers.note(root, "faults", f"error: a process ended by itself, with {running[role].exitcode}")
        running[role].kill()
        running[role].join()
        if (flag := workers.committing(root, role)).exists():
            in_commit += 1
            flag.unlink()
        running[role] = started(role)
        if servers and kill % between_restarts == between_restarts // 2:
            servers[restarts % len(servers)].stop()
            servers[restarts % len(servers)].start()
            restarts += 1
        if kill % 25 == 0:
            print(f"{kill} kills, {len(workers.finished_jobs(root))} jobs", file=sys.stderr)
    (root / "stop").touch()
    for process in running:
        process.join(_END_SECONDS)
    faults = [*workers.noted(root, "faults"), *("stuck: a process did not finish" for p in running if p.is_alive())]
    faults += [fault for table in CONTRACTS for fault in workers.faults_now(root, table, at_rest=True)]
    for fault in list(dict.fromkeys(faults))[:20]:
        print(fault, file=sys.stderr)
    return {
        "kills": kills,
        "kills_in_a_commit": in_commit,
        "restarts": restarts,
        "jobs": len(workers.finished_jobs(root)),
        "reads": len(workers.noted(root, "reads")),
        "calls_that_exited_3": len(workers.noted(root, "repeats")),
        "seconds": round(time.monotonic() - begun),
        "faults": dict(Counter(fault.partition(":")[0] for fault in faults)),
    }


def _next_victim(root: Path, pause: float, writers: int) -> int:
    """Waits, and picks a process. A commit is a small part of a job, so more kills are aimed at those."""
    due = time.monotonic() + random.expovariate(1 / pause)
    while (left := due - time.monotonic()) > 0:
        time.sleep(min(left, _LOOK_SECONDS))
        for writer in range(writers):
            if workers.committing(root, writer).exists() and random.random() < _AIMED_SHARE:
                return writer
    return random.randrange(writers + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--on", choices=["disk", "cloud"], default="disk", help="SQLite, or PostgreSQL with S3")
    parser.add_argument("--committer", choices=committers.COMMITTERS, default="link")
    parser.add_argument("--writers", type=int, choices=range(1, workers.WRITERS + 1), default=workers.WRITERS)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--pause", type=float, default=0.8, help="mean seconds between kills")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it")
    arguments = parser.parse_args()
    if (arguments.on, arguments.committer) == ("cloud", "rewrite"):
        parser.error("Spark may not write a table on S3 with its default log store. Use --on disk.")
    with ExitStack() as stack:
        root, servers = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for folder in ("conf", "files", "signal_tables"):
            (root / folder).mkdir(parents=True)
        os.environ[committers.VARIABLE], settings = arguments.committer, ""
        for table in CONTRACTS:
            (root / "signal_tables" / f"{table}.yml").write_text(committers.contract(table))
        if arguments.on == "cloud":
            postgres, s3 = stack.enter_context(running_postgres()), stack.enter_context(running_s3())
            os.environ.update(s3.environment, AWS_EC2_METADATA_DISABLED="true")
            settings = f"warehouse: {s3.new_warehouse()}\nledger: {postgres.new_database()}\n"
            servers = [postgres.server, s3.server]
        if arguments.committer == "iceberg":
            local = f"sqlite:///{root}/catalog.db", f"file://{root}/lake"
            settings += committers.catalog_settings(
                *((postgres.new_database(), s3.new_warehouse()) if servers else local)
            )
        if arguments.committer in committers.BY_SPARK:
            from tests.services.spark import running_connect

            os.environ["SPARK_REMOTE"] = stack.enter_context(running_connect(private=arguments.committer == "name"))
            settings += "engine: spark\n"
        (root / "conf/wap.yml").write_text(settings or "engine: embedded\n")
        committers.prepare(wap.open(root))
        result = soak(root, servers, arguments.kills, arguments.pause, arguments.writers)
    print(json.dumps({"on": arguments.on, "committer": arguments.committer, **result}))
    sys.exit(bool(result["faults"]))


if __name__ == "__main__":
    main()

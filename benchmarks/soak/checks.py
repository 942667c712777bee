"""What a reader may see at any moment, and what must be there at the end. Each yields faults in words."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from benchmarks.soak.jobs import FEEDS, ROWS, Job

_AHEAD = 30  # jobs that a writer may finish while a reader reads


def faults_in(table: str, rows: Sequence[dict], finished: Collection[Job], days: Collection[str]) -> Iterator[str]:
    """`finished` are jobs that had returned before the rows of `days` were read."""
    if any(row["amount"] <= 0 for row in rows):
        yield f"unaudited: {table} has a row that breaks the rule"
    if table in FEEDS:
        yield from _faults_in_feed(table, rows, finished)
        return
    if any(copies > 1 for copies in Counter((row["day"], row["id"]) for row in rows).values()):
        yield f"doubled: {table} has a row twice"
    sizes = Counter((row["day"], row["job"]) for row in rows)
    for day, name in sizes:
        if sizes[day, name] < ROWS:
            yield f"lost: {table} has part of job {name} in {day}"
        if day not in _job(name).passing_days:
            yield f"unaudited: {table} has {day} of job {name}, which was held"
    if table == "replaced" and len(sizes) > len({day for day, _ in sizes}):
        yield "doubled: replaced has two jobs in one day"
    for job in (job for job in finished if table in job.tables):
        for day in set(job.passing_days) & set(days):
            if not any(_answers(table, _job(name), job) for own, name in sizes if own == day):
                yield f"lost: {table} lacks job {job.name} in {day}"


def _faults_in_feed(table: str, rows: Sequence[dict], finished: Collection[Job]) -> Iterator[str]:
    """Each writer's rows must be those of its finished jobs and perhaps some more, with their changes in order."""
    for writer in {job.writer for job in finished} | {_job(row["job"]).writer for row in rows}:
        own = (row for row in rows if row["id"].startswith(f"{writer}/"))
        found = sorted((row["id"], row["day"], row["job"], row.get("valid_to")) for row in own)
        done = sum(job.writer == writer for job in finished)
        if all(found != _in_order(table, writer, jobs) for jobs in range(done, done + _AHEAD)):
            yield f"misordered: {table} does not have the changes of writer {writer} in order"


def _in_order(table: str, writer: int, jobs: int) -> list[tuple]:
    sent = (job for job in map(partial(Job.of, writer), range(jobs)) if table in job.tables and not job.bad_day)
    rows, following = [], {}
    for change in sorted((change for job in sent for change in job.changes()), key=lambda change: -change["seq"]):
        if not change["gone"] and (table == "history" or change["id"] not in following):
            rows.append((change["id"], change["day"], change["job"], following.get(change["id"])))
        following[change["id"]] = change["seq"]
    return sorted(rows)


def _answers(table: str, present: Job, job: Job) -> bool:
    later = present.writer == job.writer and present.number >= job.number
    return {"merged": later, "replaced": later or present.writer != job.writer}.get(table, present == job)


def _job(name: str) -> Job:
    return Job.of(*map(int, name.split("-")))

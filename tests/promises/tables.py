"""The simulated table in each format: its commits as any reader sees them, and what other writers do to it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from deltalake import DeltaTable, write_deltalake
from pyiceberg.expressions import And, EqualTo, In

from tests import iceberg


class Commit(NamedTuple):
    version: int
    tags: dict
    removed: list  # paths
    added: dict  # by path, the day
    touched: set  # the days whose rows it changed


def table_of(play):
    return OnIceberg(play) if isinstance(play, iceberg.Iceberg) else OnDelta(play)


class OnDelta:
    def __init__(self, play):
        self._play, self._folder, self._version, self.contract = play, play.location(), -1, {}

    @property
    def last_version(self):
        return self._play.version()

    def new_commits(self):
        while (path := self._folder / "_delta_log" / f"{self._version + 1:020}.json").exists():
            self._version += 1
            commit = [json.loads(line) for line in path.read_text().splitlines()]
            removes, adds, (tags,) = (
                [a[kind] for a in commit if kind in a] for kind in ("remove", "add", "commitInfo")
            )
            touched = {each["partitionValues"]["day"] for each in (*removes, *adds) if each["dataChange"]}
            added = {self._folder / each["path"]: each["partitionValues"]["day"] for each in adds}
            yield Commit(self._version, tags, [self._folder / each["path"] for each in removes], added, touched)

    def has_columns(self, version=None):
        return self._play.version() is not None and len(DeltaTable(self._folder, version).schema().fields) > 1

    def compact(self):
        DeltaTable(self._folder).optimize.compact()

    def vacuum(self):
        DeltaTable(self._folder).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)

    def append(self, rows):
        write_deltalake(self._folder, rows, mode="append")

    def delete(self, day, _):
        DeltaTable(self._folder).delete(f"day = '{day}' AND id % 2 = 0")

    def step_back(self):
        if (version := self._play.version()) > 1 and self.has_columns(version - 1):
            with suppress(Exception):  # its files may have been vacuumed
                DeltaTable(self._folder).restore(version - 1)


class OnIceberg:
    def __init__(self, play):
        self._play, self._seen, self._files, self.contract = play, set(), {}, {"table": play.name()}
        self._ids = set()

    @property
    def last_version(self):
        return self._play.loaded().metadata.last_sequence_number

    def new_commits(self):
        table = self._play.loaded()
        for step in table.history() if table else ():
            if (step.snapshot_id, step.timestamp_ms) in self._seen:
                continue
            snapshot, is_new = table.snapshot_by_id(step.snapshot_id), step.snapshot_id not in self._ids
            self._seen.add((step.snapshot_id, step.timestamp_ms))
            self._ids.add(step.snapshot_id)
            found = (task.file for task in table.scan(snapshot_id=step.snapshot_id).plan_files())
            before, self._files = self._files, {_path(file.file_path): file.partition[0] for file in found}
            added = {path: day for path, day in self._files.items() if path not in before}
            removed = [path for path in before if path not in self._files]
            keeps_rows = is_new and snapshot.summary.operation.value == "replace"
            touched = set() if keeps_rows else {*added.values(), *map(before.get, removed)}
            tags = snapshot.summary.additional_properties if is_new else {}
            yield Commit(snapshot.sequence_number, tags, removed, added, touched)

    def has_columns(self):
        return bool((table := self._play.loaded()) and table.schema().fields and table.current_snapshot())

    def compact(self):
        iceberg.compact(self._play.loaded())

    def vacuum(self):
        """Expires the past, and removes every data file that the table no longer has."""
        iceberg.expire(table := self._play.loaded())
        for path in set(_path(table.location()).glob("data/**/*.parquet")) - self._files.keys():
            path.unlink()

    def append(self, rows):
        self._play.insert(rows)

    def delete(self, day, ids):
        if ids:
            self._play.loaded().delete(And(EqualTo("day", day), In("id", ids)))

    def step_back(self):
        table = self._play.loaded()
        if table.snapshot_by_id(parent := table.current_snapshot().parent_snapshot_id):
            table.manage_snapshots().rollback_to_snapshot(parent).commit()


def _path(uri):
    return Path(uri.removeprefix("file://"))

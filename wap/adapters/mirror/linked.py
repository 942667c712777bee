"""The mirror in the warehouse. It has one file for each table of the project."""

import math
import uuid
from collections.abc import Collection
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import PostCommitHookProperties

from wap.adapters.mirror.rows import SCHEMA, SIGNAL, rows_after
from wap.adapters.storage import store
from wap.adapters.storage.parquet import read_batches
from wap.adapters.tables.delta import actions
from wap.adapters.tables.delta.committer import last_number
from wap.adapters.tables.delta.demands import require_linkable
from wap.adapters.tables.delta.errors import delta_errors
from wap.adapters.tables.delta.link import commit_after
from wap.adapters.tables.delta.properties import FILE_RETENTION
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.core.location import Location
from wap.core.model.batch import DataFile
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Signal

_OLD_FILES_KEPT = timedelta(days=1)  # for readers that are still at work


class Mirror:
    """One table's part of the mirror. Open it before reading the ledger, so that no write undoes a newer one."""

    def __init__(self, location: Location, table: str, writer: str) -> None:
        self._location, self._writer, self._key = location, writer, PartitionKey.of({"table_name": table})
        self._snapshot = DeltaSnapshot.latest(location)
        self._files = self._snapshot.files_of([self._key]).get(self._key, []) if self._snapshot else []
        self.cursor = last_number(self._snapshot, writer)

    def __str__(self) -> str:
        return str(self._location)

    def is_whole(self) -> bool:
        """Tells whether its files are all there, with their logged sizes."""
        sizes = store(self._location).sizes([self._location / file.path for file in self._files])
        return sizes == [file.size for file in self._files]

    def write(self, signals: Collection[Signal], replacing: Collection[PartitionKey] | None, cursor: int) -> bool:
        """Replaces the signals of some partitions, or all with None. Returns False if another writer was first."""
        if snapshot := self._snapshot:
            require_linkable(snapshot)
        paths = [snapshot.location_of(file) for file in self._files] if snapshot else []
        rows = rows_after(lambda: pa.Table.from_batches(read_batches(paths, SIGNAL), SIGNAL), signals, replacing)
        name = f"{uuid.uuid4().hex}.parquet"
        with store(self._location).write(self._location / name) as sink:
            pq.write_table(rows, sink)
            file = DataFile(self._location / name, sink.tell(), len(rows), f'{{"numRecords": {len(rows)}}}')
        commit = [
            actions.commit_info({}),
            actions.transaction(self._writer, cursor),
            *actions.create_or_extend(snapshot, SCHEMA, ["table_name"]),
            *(actions.remove(each, self._key, SCHEMA) for each in self._files),
            actions.add(name, file, self._key, SCHEMA),
        ]
        return commit_after(self._location, snapshot, commit)


def vacuum_mirror(location: Location, *, dry_run: bool) -> int:
    """Deletes the mirror's old files, and returns their number."""
    mirror = DeltaSnapshot.latest(location)
    if mirror is None or (kept := mirror.properties.duration(FILE_RETENTION, _OLD_FILES_KEPT)) is None:
        return 0
    require_linkable(mirror)
    hours = math.ceil(kept / timedelta(hours=1))
    no_upkeep = PostCommitHookProperties(create_checkpoint=False, cleanup_expired_logs=False)  # it misreads retentions
    with delta_errors(location):
        removed = mirror.delta.vacuum(
            hours, dry_run=dry_run, enforce_retention_duration=False, full=True, post_commithook_properties=no_upkeep
        )
    return len(removed)

"""The link committer: publishes by hard-linking audited files into the table. It moves no rows and needs no Spark."""

import errno
import os
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from deltalake import Schema, Transaction
from deltalake.transaction import AddAction, CommitProperties, create_table_with_add_actions

from wap.batch.model import StagedRows
from wap.batch.partition import PartitionKey
from wap.errors import Unsupported
from wap.lake.log import Action, actions, now_millis, partition_values, read_commit, write_commit
from wap.lake.snapshot import Snapshot, TableFile, delta_errors
from wap.lake.staging import add_action
from wap.publication import Landed, Publication
from wap.sql.types import find_field

_PUBLICATION_TAG = "wap.publication"
_CHECKPOINT_INTERVAL = 10  # commits, as in Spark
# Nothing is validated on this path, so a table may ask nothing of its writers beyond these.
_LINKABLE_FEATURES = {
    "appendOnly",
    "invariants",
    "timestampNtz",
    "checkConstraints",
    "changeDataFeed",
    "generatedColumns",
}
_DEMANDING_SETTINGS = {"delta.appendOnly": "append-only", "delta.enableChangeDataFeed": "a change feed"}


class LinkCommitter:
    """Every commit is a compare-and-swap on the snapshot that it is given, and may have landed though it raises."""

    def __init__(self, location: Path, writer: str) -> None:
        self._location, self._writer = location, writer

    def require_linkable(self, snapshot: Snapshot, partition_by: Sequence[str]) -> None:
        if {name.lower() for name in snapshot.partition_by} != {name.lower() for name in partition_by}:
            raise Unsupported(
                f"The table at {self._location} is partitioned by [{', '.join(snapshot.partition_by)}], and the "
                f"contract says [{', '.join(partition_by)}]. Make partition_by match, or give another location."
            )
        if demands := _demands(snapshot):
            raise Unsupported(
                f"The table at {self._location} uses {', '.join(demands)}, which wap cannot publish to yet. "
                "Give the contract another location."
            )

    def sequence(self, snapshot: Snapshot | None) -> int:
        """The last sequence number that the table has taken from this ledger."""
        return (snapshot.delta.transaction_version(self._writer) or 0) if snapshot else 0

    def landed(self, snapshot: Snapshot | None, publication: Publication) -> Landed | None:
        if snapshot is None or self.sequence(snapshot) < publication.sequence:
            return None
        same_table = snapshot.id == publication.delta_id and publication.base_version is not None
        for version in range((publication.base_version or 0) + 1 if same_table else 0, snapshot.version + 1):
            commit = read_commit(self._location, version) or []
            if any((t["appId"], t["version"]) == (self._writer, publication.sequence) for t in actions(commit, "txn")):
                return Landed(version, next(iter(actions(commit, "commitInfo")), {}).get(_PUBLICATION_TAG))
        # The log has expired, or the ledger was restored: whatever happened, it cannot be vouched for.
        return Landed(snapshot.version, None)

    def place(self, publication: Publication, rows: StagedRows) -> list[AddAction]:
        """Flat names that are never reused, so that no racing attempt or vacuum can mistake one file for another."""
        self._location.mkdir(parents=True, exist_ok=True)
        attempt = uuid.uuid4().hex[:12]
        adds: list[AddAction] = []
        for key in publication.keys:
            for file in rows.files.get(key, ()):
                name = f"{file_prefix(publication.id)}{attempt}-{len(adds):06}.parquet"
                _link(file.path, self._location / name)
                adds.append(add_action(name, file, key, rows.schema))
        return adds

    def still_placed(self, adds: list[AddAction]) -> bool:
        return all((self._location / add.path).exists() for add in adds)

    def commit(
        self, snapshot: Snapshot | None, publication: Publication, rows: StagedRows, adds: list[AddAction]
    ) -> None:
        """One step: where columns are missing it only adds them, and the caller goes round again."""
        tags = {_PUBLICATION_TAG: publication.id, "wap.batch": publication.batch}
        if snapshot is None:
            self._create(publication, tags, rows.schema, rows.partition_by, adds)
        elif new := [field for field in rows.schema if find_field(snapshot.schema, field.name) is None]:
            with delta_errors(self._location):
                fields = Schema.from_arrow(pa.schema(new)).fields
                snapshot.delta.alter.add_columns(fields, commit_properties=CommitProperties(max_commit_retries=0))
        else:
            removes = [
                _remove(f, key, snapshot.schema) for key in publication.keys for f in snapshot.files.get(key, ())
            ]
            self._append(snapshot, publication, tags, [*removes, *map(_add, adds)])

    def fence(
        self, snapshot: Snapshot | None, publication: Publication, schema: pa.Schema, partition_by: Sequence[str]
    ) -> None:
        """Spends the publication's number on an empty commit, so that a slow process cannot land it later."""
        tags = {"wap.fence": publication.id}
        if snapshot is None:
            self._create(publication, tags, schema, partition_by, [])
        else:
            self._append(snapshot, publication, tags, [])

    def _create(
        self,
        publication: Publication,
        tags: dict[str, str],
        schema: pa.Schema,
        partition_by: Sequence[str],
        adds: list[AddAction],
    ) -> None:
        self._location.mkdir(parents=True, exist_ok=True)
        properties = CommitProperties(tags, 0, [Transaction(self._writer, publication.sequence)])
        with delta_errors(self._location):
            uri, columns = self._location.as_uri(), Schema.from_arrow(schema)
            create_table_with_add_actions(
                uri, columns, adds, partition_by=list(partition_by), commit_properties=properties
            )

    def _append(
        self, snapshot: Snapshot, publication: Publication, tags: dict[str, str], changes: list[Action]
    ) -> None:
        # Not through delta-rs: it spells Spark's city=Köln/ as city=K%C3%B6ln/ in a remove, which then removes nothing.
        info = {
            "timestamp": now_millis(),
            "operation": "WRITE",
            "operationParameters": {"mode": "Overwrite" if changes else "Append"},
        }
        info |= {"readVersion": snapshot.version, "isBlindAppend": False, "engineInfo": "wap", **tags}
        number = {"appId": self._writer, "version": publication.sequence}
        version = snapshot.version + 1
        landed = write_commit(self._location, version, [{"commitInfo": info}, {"txn": number}, *changes])
        if landed and version % _CHECKPOINT_INTERVAL == 0:
            with delta_errors(self._location):
                latest = Snapshot(self._location, version).delta
                latest.create_checkpoint()
                latest.cleanup_metadata()


def _add(add: AddAction) -> Action:
    fields = {"path": add.path, "partitionValues": add.partition_values, "size": add.size, "stats": add.stats}
    return {"add": {**fields, "modificationTime": add.modification_time, "dataChange": True}}


def _remove(file: TableFile, key: PartitionKey, schema: pa.Schema) -> Action:
    fields = {"path": file.logged_path, "partitionValues": partition_values(key, schema), "size": file.size}
    return {"remove": {**fields, "deletionTimestamp": now_millis(), "dataChange": True, "extendedFileMetadata": True}}


def file_prefix(publication: str) -> str:
    return f"wap-{publication}-"


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EPERM, errno.ENOTSUP, errno.EMLINK):
            raise
        shutil.copyfile(source, target)  # another file system, or one without hard links
    os.utime(target)  # a vacuum deletes files that no commit names yet by their age


def _demands(snapshot: Snapshot) -> list[str]:
    settings, protocol = snapshot.delta.metadata().configuration, snapshot.delta.protocol()
    demands = {*snapshot.features_past_plain_parquet(), *(set(protocol.writer_features or ()) - _LINKABLE_FEATURES)}
    demands |= {words for name, words in _DEMANDING_SETTINGS.items() if settings.get(name, "").lower() == "true"}
    if any(name.startswith("delta.constraints.") for name in settings):
        demands.add("constraints")
    for field in snapshot.delta.schema().fields:
        if not field.nullable:
            demands.add(f"NOT NULL on {field.name}")
        if any(name.startswith("delta.") for name in field.metadata):
            demands.add(f"a generated or constrained column {field.name}")
    return sorted(demands)

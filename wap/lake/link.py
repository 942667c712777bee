"""The link committer: publishes by hard-linking audited files into the table. It moves no rows and needs no Spark."""

import errno
import os
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

from wap.batch.model import StagedRows
from wap.errors import Unsupported, UsageError
from wap.lake import actions
from wap.lake.log import Action, of_kind, read_commit, write_commit
from wap.lake.snapshot import Snapshot, delta_errors
from wap.publication import Landed, Publication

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

    def require_linkable(self, snapshot: Snapshot | None, partition_by: Sequence[str]) -> None:
        if self._location.is_file():
            raise UsageError(f"{self._location} is a file, not a table's folder. Give the contract another location.")
        if snapshot is None or not snapshot.schema:
            return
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
            if any((t["appId"], t["version"]) == (self._writer, publication.sequence) for t in of_kind(commit, "txn")):
                return Landed(version, next(iter(of_kind(commit, "commitInfo")), {}).get("wap.publication"))
        # The log has expired, or the ledger was restored: whatever happened, it cannot be vouched for.
        return Landed(snapshot.version, None)

    def place(self, publication: Publication, rows: StagedRows) -> list[Action]:
        """Flat names that are never reused, so that no racing attempt or vacuum can mistake one file for another."""
        self._location.mkdir(parents=True, exist_ok=True)
        attempt = uuid.uuid4().hex[:12]
        adds: list[Action] = []
        for key in publication.keys:
            for file in rows.files.get(key, ()):
                name = f"{file_prefix(publication.id)}{attempt}-{len(adds):06}.parquet"
                _link(file.path, self._location / name)
                adds.append(actions.add(name, file, key, rows.schema))
        return adds

    def still_placed(self, adds: list[Action]) -> bool:
        return all((self._location / add["path"]).exists() for add in of_kind(adds, "add"))

    def commit(self, snapshot: Snapshot | None, publication: Publication, rows: StagedRows, adds: list[Action]) -> None:
        changes = actions.make_room(snapshot, rows.schema, rows.partition_by)
        if snapshot:
            replaced = ((key, file) for key in publication.keys for file in snapshot.files.get(key, ()))
            changes += [actions.remove(file, key, snapshot.schema) for key, file in replaced]
        self._swap(snapshot, publication, {"publication": publication.id, "batch": publication.batch}, changes + adds)

    def fence(self, snapshot: Snapshot | None, publication: Publication) -> None:
        """Spends the publication's number on an empty commit, so that a slow process cannot land it later."""
        self._swap(snapshot, publication, {"fence": publication.id}, [] if snapshot else actions.placeholder())

    def _swap(
        self, snapshot: Snapshot | None, publication: Publication, tags: dict[str, str], changes: list[Action]
    ) -> None:
        version = snapshot.version + 1 if snapshot else 0
        number = {"txn": {"appId": self._writer, "version": publication.sequence}}
        landed = write_commit(self._location, version, [actions.commit_info(tags), number, *changes])
        if landed and version and version % _CHECKPOINT_INTERVAL == 0:
            with delta_errors(self._location):
                latest = Snapshot(self._location, version).delta
                latest.create_checkpoint()
                latest.cleanup_metadata()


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

"""The snapshots that an Iceberg table still has. A version is a sequence number, and 0 is the empty table."""

import time
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, Snapshot

_SNAPSHOT_AGE, _DEFAULT_AGE_MS = "history.expire.max-snapshot-age-ms", 5 * 86_400_000
_SAFE_SHARE = 0.5  # of a snapshot's life; the rest is left for readers, and for the time until wap next looks


def version_of(commit: Snapshot | None) -> int:
    return (commit.sequence_number or 0) if commit else 0


def is_compaction(commit: Snapshot | None) -> bool:
    return bool(commit and commit.summary is not None and commit.summary.operation == Operation.REPLACE)


class History:
    def __init__(self, metadata: TableMetadata) -> None:
        self._metadata = metadata

    @cached_property
    def by_version(self) -> dict[int, Snapshot | None]:
        """Those from before format version 2 all have 0, so the last stands for them."""
        in_turn = sorted(self._metadata.snapshots, key=lambda each: each.timestamp_ms)
        found: dict[int, Snapshot | None] = {version_of(each): each for each in in_turn}
        first = found.get(1)
        return {0: None} | found if not found or (first and first.parent_snapshot_id is None) else found

    @cached_property
    def by_id(self) -> dict[int | None, Snapshot]:
        return {each.snapshot_id: each for each in self._metadata.snapshots}

    def back_from(self, commit: Snapshot | None) -> Iterator[Snapshot | None]:
        """Yields a snapshot and those before it. None is the empty table, which is reached only if none has expired."""
        while commit is not None:
            yield commit
            if commit.parent_snapshot_id is None and version_of(commit) <= 1:
                break
            if (commit := self.by_id.get(commit.parent_snapshot_id)) is None:
                return
        yield None

    def rests_on(self, commit: Snapshot | None, version: int) -> bool:
        """Tells whether a snapshot comes after that version. One that has expired counts, if it is older."""
        return next((own for own in map(version_of, self.back_from(commit)) if own <= version), version) == version

    def preceding(self, version: int) -> int | None:
        _, *earlier = islice(self.back_from(self.by_version.get(version)), 2)
        return version_of(earlier[0]) if earlier else None

    def line_to(self, commit: Snapshot | None, earlier: Snapshot | None) -> list[Snapshot | None]:
        """Returns the snapshots from the last that both rest on, up to `commit`, or none where some have expired."""
        shared, line = set(map(version_of, self.back_from(earlier))), list[Snapshot | None]()
        for each in self.back_from(commit):
            line.append(each)
            if version_of(each) in shared:
                return line[::-1]
        return []

    def is_expiring(self, version: int) -> bool:
        life = int(self._metadata.properties.get(_SNAPSHOT_AGE, _DEFAULT_AGE_MS))
        commit = self.by_version.get(version)
        return commit is None or time.time() * 1000 - commit.timestamp_ms > _SAFE_SHARE * life

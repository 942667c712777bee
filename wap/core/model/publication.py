"""Publications, the partition versions that they leave, and signals."""

import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from wap.core.errors import UsageError
from wap.core.model.batch import Mode, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.model.report import plain


class State(StrEnum):
    INTENDED = "intended"
    DONE = "done"
    FENCED = "fenced"  # its number went to an empty commit, so it can never land


@dataclass(frozen=True)
class Decision:
    """A named person's decision, such as an override, a discard or a rollback."""

    by: str
    reason: str
    one_off: bool = False  # it stays out of the history that later partitions are judged against
    # After a preview: by table and partition, the latest publication of all that the person agreed to change.
    shown: Mapping[tuple[str, PartitionKey], str | None] | None = field(default=None, compare=False)

    def require_as_shown(self, table: str, latest: Mapping[PartitionKey, str | None]) -> None:
        """Refuses to change a partition that the preview lacked, or that has been published since."""
        for key, publication in latest.items():
            if self.shown is not None and self.shown.get((table, key), "") != publication:
                raise UsageError(f"{key} of {table} has changed since the preview. Nothing was done. Preview it again.")


@dataclass(frozen=True)
class Change:
    """What a publication does to one partition."""

    rows: int  # in the partition afterwards
    complete: bool = True
    # It found rows that no signal vouched for. In a rollback: it brings such rows back.
    unvouched: bool = False
    restores: str | None = None  # in a rollback, the publication that is then the partition's last


@dataclass(frozen=True)
class Publication:
    id: str
    table: str
    sequence: int
    mode: Mode
    batch: str  # empty in a rollback, as is the audit
    audit: str
    changes: Mapping[PartitionKey, Change]
    table_id: str | None  # None where it is to create the table
    base_version: int | None
    decision: Decision | None = None
    group: str | None = None  # shared by publications that get their signals together

    @property
    def keys(self) -> tuple[PartitionKey, ...]:
        return tuple(self.changes)

    @property
    def columns(self) -> list[str]:
        return next(iter(self.changes)).columns


def new_publication_id() -> str:
    """Returns an id that sorts by time, so that files do too, and checks of order see appended rows last."""
    return f"{time.time_ns():016x}{secrets.token_hex(8)}"


@dataclass(frozen=True)
class CommitChanges:
    """What a publication's commit does to the table."""

    rows: StagedRows  # to add
    replaced: tuple[PartitionKey, ...]  # their present rows go
    built_on: tuple[PartitionKey, ...] = ()  # their present rows must be those that were audited
    note: Mapping[str, Any] = field(default_factory=dict)  # what a ledger that lacks the publication must know
    sensitive: tuple[str, ...] = ()  # the paths whose values the table's log must not have
    key: tuple[str, ...] = ()  # the columns that tell which row a changed one takes the place of
    dropped: Mapping[PartitionKey, Sequence[str]] = field(default_factory=dict)  # files that go, of other partitions


@dataclass(frozen=True)
class Outcome:
    """What became of the commit that carries a publication's sequence number."""

    table_id: str
    version: int | None  # None where the log no longer has it
    landed: bool  # False for a fence; True, with no version, where it may have
    vouched: bool = True  # False where its rows are in the table, but must get no signal
    skipped: int = 0  # the numbers between `version` and the one that it was committed on


@dataclass(frozen=True)
class PartitionVersion:
    """A partition as one publication left it."""

    key: PartitionKey
    publication: str
    mode: Mode
    batch: str
    identity: str  # its batch's
    audit: str
    terms: str
    change: Change
    quarantined: int
    version: int | None
    at: datetime
    signalled: bool  # False where it landed without the rest of its group, or failed a check that was left out
    position: int  # its batch's among the table's writes, as that now stands
    position_then: int
    decided_by: str | None  # who overrode the partition's verdict, or rolled it back
    reason: str | None
    repairs: str | None = None  # its batch's
    bundle: str | None = None  # these two are as in `PartitionReport`
    vacated: bool = False
    # The checksums of the files that it took out, where a merge left others, and of those that it put in, if known.
    dropped: frozenset[str | None] | None = None
    added: frozenset[str | None] | None = None

    @property
    def is_whole(self) -> bool:
        """Whether its own files were all of the partition's."""
        return self.mode is Mode.REPLACE or (self.mode is Mode.MERGE and self.dropped is None)

    @property
    def is_lost(self) -> bool:
        """Whether it was signalled, and another writer then overwrote its commit."""
        return self.signalled and self.version is None


@dataclass(frozen=True)
class Recovered:
    """A publication that is known only from the table's log, as the ledger was lost or restored since."""

    publication: str
    batch: str
    identity: str
    mode: Mode
    whole: bool  # it published every partition of its batch
    at: datetime
    written_at: datetime  # when its batch was first sent, which orders merges


@dataclass(frozen=True)
class Signal:
    """The record that a partition is safe to read."""

    key: PartitionKey
    batch: str
    version: int
    rows: int
    signalled_at: datetime
    overridden_by: str | None
    publication: str
    adopted: bool  # its rows were in the table before wap, and met no check
    complete: bool  # no more rows are expected
    stands_in_for: PartitionKey | None = None  # it is served, as stale, in place of this partition
    snapshot_id: int | None = None  # of `version`, in an Iceberg table

    @property
    def is_listed(self) -> bool:
        """Whether consumers see it. Deletes that carry only a key come in a null partition, which is none of theirs."""
        return bool(self.rows or self.complete) or not self.key.has_null

    def to_json(self) -> dict[str, Any]:
        return {
            "key": dict(self.key.parts),
            "batch": self.batch,
            "version": self.version,
            **({} if self.snapshot_id is None else {"snapshot_id": self.snapshot_id}),
            "rows": self.rows,
            "complete": self.complete,
            "signalled_at": plain(self.signalled_at),
            "overridden_by": self.overridden_by,
            "adopted": self.adopted,
            **({"stale": True, "stands_in_for": dict(self.stands_in_for.parts)} if self.stands_in_for else {}),
        }


@dataclass(frozen=True)
class SignalChange:
    """A signal given, renewed or withdrawn."""

    cursor: int
    key: PartitionKey
    withdrawn: bool
    batch: str
    at: datetime
    version: int | None  # this and the rest are None for a withdrawal
    rows: int | None
    complete: bool | None
    reason: str | None = None  # for a withdrawal

    def to_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = plain({**vars(self), "key": dict(self.key.parts)})
        return fields

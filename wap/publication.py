"""A publication and the signals that it leaves."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from wap.batch.partition import PartitionKey
from wap.verdict.report import plain


class State(StrEnum):
    INTENDED = "intended"
    DONE = "done"
    FENCED = "fenced"  # its number went to an empty commit, so it can never land


@dataclass(frozen=True)
class Override:
    by: str
    reason: str
    one_off: bool = False  # it stays out of the history that later partitions are judged against


@dataclass(frozen=True)
class Publication:
    id: str
    table: str
    sequence: int
    batch: str
    audit: str
    keys: tuple[PartitionKey, ...]
    delta_id: str | None  # None where it is to create the table
    base_version: int | None
    override: Override | None = None


@dataclass(frozen=True)
class Landed:
    """The commit that carries a sequence number."""

    version: int
    publication: str | None  # None for a fence


@dataclass(frozen=True)
class Signal:
    key: PartitionKey
    batch: str
    version: int
    rows: int
    signalled_at: datetime
    overridden_by: str | None
    publication: str
    terms: str  # the fingerprint of the contract and suites that it was audited under
    adopted: bool  # its rows were in the table before wap, and met no check

    def to_json(self) -> dict[str, Any]:
        return {
            "key": dict(self.key.parts),
            "batch": self.batch,
            "version": self.version,
            "rows": self.rows,
            "signalled_at": plain(self.signalled_at),
            "overridden_by": self.overridden_by,
            "adopted": self.adopted,
        }

"""What a person's decision would change, as they are shown it before they confirm."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from wap.core.model.batch import digest
from wap.core.model.partition import PartitionKey


class Action(StrEnum):
    OVERRIDE = "override"
    DISCARD = "discard"
    ROLLBACK = "rollback"
    DISMISS = "dismiss"


class Readable(NamedTuple):
    """A partition's signalled rows, and the last batch that they came from."""

    rows: int
    batch: str


@dataclass(frozen=True)
class Effect:
    """What becomes of one partition. None stands for no signal."""

    table: str
    key: PartitionKey
    before: Readable | None
    after: Readable | None
    latest: str | None  # its latest publication, which the decision builds on
    failures: tuple[str, ...] = ()  # of the checks that are overridden
    note: str = ""


@dataclass(frozen=True)
class DownstreamEffect:
    """What becomes of a table that depends on the changed partitions."""

    table: str
    losing: tuple[PartitionKey, ...] = ()  # their signals
    outdated: tuple[PartitionKey, ...] = ()  # they keep their signals, and lack the change
    waiting: tuple[int, ...] = ()  # its incidents that follow from those that are closed


@dataclass(frozen=True)
class Preview:
    action: Action
    effects: tuple[Effect, ...]
    closing: tuple[int, ...]  # incidents
    downstream: tuple[DownstreamEffect, ...]
    consumers: tuple[str, ...]

    @property
    def id(self) -> str:
        """A digest of all that it shows and builds on, so that a person agrees to just this."""
        return digest(self)[:16]

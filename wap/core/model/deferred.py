"""Work that a time budget has left for later."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from wap.core.model.partition import PartitionKey


class WorkKind(StrEnum):
    CHECKS = "checks"  # once the partition is published
    DIAGNOSIS = "diagnosis"  # of a held one
    INCIDENT = "incident"  # for one whose signal has been withdrawn


@dataclass(frozen=True)
class DeferredWork:
    audit: str
    key: PartitionKey
    kind: WorkKind
    batch: str
    due: datetime


@dataclass(frozen=True)
class BudgetRecord:
    """What a budget stores in its audit's transaction."""

    run: Mapping[str, Any]  # what it chose, and why
    memory: Mapping[str, Any]  # what it knows for the next audit
    deferred: Sequence[DeferredWork]

"""Work that a time budget has left for later."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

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

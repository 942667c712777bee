"""An audit as the ledger records it: what was judged, under which terms, and with what result."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from wap.batch.partition import PartitionKey
from wap.verdict.report import PartitionReport


@dataclass(frozen=True)
class Audit:
    id: str
    table: str
    batch: str
    terms: str  # the fingerprint of the contract and suites
    engine: str
    at: datetime  # also what `now()` meant in every check
    parameters: Mapping[str, Any]
    partitions: Mapping[PartitionKey, PartitionReport]

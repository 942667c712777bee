"""An audit as the ledger records it: what was judged, under which contract, and with what result."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from wap.core.model.batch import Mode
from wap.core.model.partition import PartitionKey
from wap.core.model.report import PartitionReport


@dataclass(frozen=True)
class JoinPlan:
    """How a batch that adds to a partition is to be published there."""

    rows: int  # in the partition afterwards
    found: int  # the rows that were there before
    rewritten: bool  # its files are not the batch's own, but were written by the audit
    complete: bool
    after: str | None  # the partition's latest publication
    dropped: Sequence[str] | None = None  # the table's files that go, where a merge leaves others
    added: Sequence[str | None] | None = None  # the checksums of the new files
    remembered: Sequence[str] = ()  # the layers that have the partition's deletes and positions afterwards
    deleted_share: float = 0  # of the table's keys, by the whole batch


@dataclass(frozen=True)
class Audit:
    """One run of the checks on a batch, with the result for each partition."""

    id: str
    table: str
    batch: str
    terms: str  # the fingerprint of the contract and suites
    engine: str
    at: datetime  # also what `now()` meant in every check
    parameters: Mapping[str, Any]
    partitions: Mapping[PartitionKey, PartitionReport]
    mode: Mode = Mode.REPLACE
    plans: Mapping[PartitionKey, JoinPlan] = field(default_factory=dict)  # where the mode adds rows
    table_id: str | None = None  # the table and the version whose rows the plans build on
    base_version: int | None = None
    beside: Mapping[str, str | None] = field(default_factory=dict)  # the audits of its group that its checks read

    @property
    def sent(self) -> list[PartitionKey]:
        """The batch's own partitions, without those that it only takes rows out of."""
        return [key for key, partition in self.partitions.items() if not partition.vacated]

    def bundled_with(self, keys: Collection[PartitionKey]) -> set[PartitionKey]:
        """Returns those of the keys that the audit has, and the other partitions of their bundles."""
        own = self.partitions.keys() & keys
        bundles = {self.partitions[key].bundle for key in own} - {None}
        return own | {key for key, partition in self.partitions.items() if partition.bundle in bundles}

    def kept(self, key: PartitionKey) -> int:
        """Returns how many of the batch's rows in the partition were not quarantined."""
        return self.partitions[key].rows - self.partitions[key].quarantined

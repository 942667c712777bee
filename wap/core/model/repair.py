"""The actions that a repair can take, and a repair plan as the ledger records it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from wap.core.model.incident import Incident
from wap.core.model.partition import PartitionKey
from wap.core.model.report import plain

RETRY, REPLAY, ROLLBACK, STALE, BREAK = "retry", "replay", "rollback", "stale", "break"
ADAPT, OPTIMISE = ADAPTING = "adapt", "optimise"  # they change how later batches are taken in, too
CONTAINING = (STALE, BREAK)  # they limit the harm, and leave the incident open


class RepairState(StrEnum):
    PROPOSED = "proposed"  # it waits for approvals
    APPROVED = "approved"  # the next call applies it
    APPLIED = "applied"
    FAILED = "failed"  # its rows were held too
    UNDONE = "undone"
    OBSERVED = "observed"
    ESCALATED = "escalated"


@dataclass(frozen=True)
class RepairProposal:
    """A plan as it is handed to the ledger."""

    id: str
    incident: Incident
    playbook: str | None
    details: Mapping[str, Any]
    state: RepairState
    approvers: int  # how many approvals it needs


@dataclass(frozen=True)
class RepairRecord:
    """A plan as the ledger keeps it."""

    id: str
    incident: int
    key: PartitionKey
    playbook: str | None
    basis: str  # the contract and the policy that it was made under
    plan: Mapping[str, Any]
    approvals: tuple[str, ...]
    state: RepairState
    batch: str | None  # that carries it out
    outcome: str | None
    made_at: datetime
    ended_at: datetime | None
    expires_at: datetime | None  # of its quarantined rows
    released_by: str | None

    def to_json(self) -> dict[str, Any]:
        now = ("approvals", "state", "batch", "outcome", "made_at", "ended_at", "expires_at", "released_by")
        return {**self.plan, **{name: plain(getattr(self, name)) for name in now}}

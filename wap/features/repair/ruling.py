"""Picks among an incident's options, and says who must agree."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from wap.core.contract.model import Tier
from wap.core.model.batch import digest
from wap.core.model.incident import Incident
from wap.core.model.repair import RepairRecord, RepairState
from wap.core.model.words import counted
from wap.features.incidents.policy import TOP_TIER, Autonomy, Policy, Stance
from wap.features.repair.plans import Option, RepairPlan

_ENDED = (RepairState.APPLIED, RepairState.FAILED, RepairState.UNDONE)
_FIRST_STATES = {Stance.OBSERVE: RepairState.OBSERVED, Stance.ESCALATE: RepairState.ESCALATED}


@dataclass(frozen=True)
class TrackRecord:
    """The outcomes of one playbook's repairs on one table."""

    kept: int
    failed: int  # held again, rolled back, or reported as undone
    streak: int  # kept since the last failure

    @classmethod
    def of(cls, playbook: str, records: Iterable[RepairRecord]) -> "TrackRecord":
        """Counts a playbook's outcomes. The partitions of one batch had one fault, so they count once."""
        ended = [record for record in records if record.playbook == playbook and record.state in _ENDED]
        outcomes: dict[str, bool] = {}
        for record in sorted(ended, key=lambda record: record.ended_at or record.made_at):
            repair = record.batch or record.id
            outcomes[repair] = outcomes.pop(repair, True) and record.state is RepairState.APPLIED
        kept = sum(outcomes.values())
        return cls(kept, len(outcomes) - kept, len(list(takewhile(bool, reversed(outcomes.values())))))

    def needed(self, autonomy: Autonomy) -> int:
        """Returns the streak that it takes to act alone. One trusted from the start must earn it after a failure."""
        return autonomy.after or (Autonomy().after if self.failed else 0)


@dataclass(frozen=True)
class PolicyRuling:
    policy: Policy
    tier: Tier
    fingerprint: str  # the contract's
    records: Sequence[RepairRecord]
    intake: str | None = None

    @property
    def basis(self) -> str:
        """The contract, the policy and the intake that its plans are made under."""
        return f"{self.fingerprint[:16]}/{self.policy.label}" + (f"/{self.intake}" if self.intake else "")

    def plan(self, incident: Incident, options: Sequence[Option], spent: Collection[str]) -> RepairPlan:
        """Plans the first option that the policy allows and that has no objection or failure, or else escalates."""
        plans = [self._plan(incident, option, options) for option in options if option.objection is None]
        plans = [plan for plan in plans if plan.id not in spent]
        allowed = (plan for plan in plans if plan.stance in (Stance.EXECUTE, Stance.RECOMMEND))
        return next(allowed, plans[0] if plans else self._plan(incident, None, options))

    def _plan(self, incident: Incident, option: Option | None, options: Sequence[Option]) -> RepairPlan:
        stance, why = self.ruling(option) if option else (Stance.ESCALATE, _without_repair(incident))
        id_ = digest(incident.id, incident.opened_at, self.basis, option and option.to_json(examples=False))[:12]
        approvers = 0 if stance is not Stance.RECOMMEND else 2 if self.tier == TOP_TIER else 1
        state = _FIRST_STATES.get(stance, RepairState.PROPOSED)
        return RepairPlan(id_, incident, option, options, stance, why, self.policy.label, approvers, state=state)

    def ruling(self, option: Option) -> tuple[Stance, str]:
        """Returns the policy's stance on an option, and the reason for it."""
        stance, autonomy = self.policy.stance(self.tier, option.actions), self.policy.autonomy
        needs = "it needs two people's approvals" if self.tier == TOP_TIER else "it needs an approval"
        stated = f"the policy is to {stance} {option.playbook} on {self.tier} tables"
        if stance is Stance.EXECUTE and option.caution:
            return Stance.RECOMMEND, f"a person should look, so {needs}"
        if stance is Stance.RECOMMEND and option.is_settled and not option.caution:
            return Stance.EXECUTE, "the recipe has been approved"
        if stance is not Stance.EXECUTE or not option.changes_values:
            return stance, f"{stated}, so {needs}" if stance is Stance.RECOMMEND else stated
        record = TrackRecord.of(option.playbook, self.records)
        if self.tier == TOP_TIER:
            return Stance.RECOMMEND, f"it changes values of a {TOP_TIER} table, so {needs}"
        if record.streak < (needed := record.needed(autonomy)):
            kept = f"{record.streak} of the {counted(needed, 'kept repair')} in a row that it takes to act alone"
            return Stance.RECOMMEND, f"{option.playbook} has {kept}, so {needs}"
        if option.confidence < autonomy.confidence:
            return Stance.RECOMMEND, f"its cause is under {autonomy.confidence:.0%} certain, so {needs}"
        return stance, f"{stated}, and it has {counted(record.streak, 'kept repair')} in a row"


def _without_repair(incident: Incident) -> str:
    advice = {
        "late": "the data has not come",
        "upstream": "the fault lies upstream; run the job again once that is mended",
        "code_change": "mend or revert the job, and run it again",
        "contract_change": "mend the contract, or override the verdict",
        "infrastructure": "run the job again",
    }
    return f"for the owner: {advice.get(incident.causes[0].kind, 'the right values cannot be known from these rows')}"

"""The options for an incident, the plan that a policy makes of them, and the report on the plans."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wap.core.model.incident import Incident
from wap.core.model.repair import ADAPTING, CONTAINING, RepairProposal, RepairState
from wap.core.model.report import Report, plain
from wap.core.model.words import counted, shown
from wap.core.printable import printable
from wap.features.incidents.policy import CHANGING, Stance
from wap.recipe import Recipe
from wap.recipe.effects import Example

_PLANS_SHOWN, _EXAMPLES_SHOWN = 20, 2


@dataclass(frozen=True)
class Option:
    actions: tuple[str, ...]
    words: str
    details: Mapping[str, Any] = field(default_factory=dict)  # whatever else sets it apart from other options
    recipe: Recipe = field(default_factory=Recipe)
    changed: int = 0  # rows
    removed: int = 0
    examples: tuple[Example, ...] = ()
    objection: str | None = None
    confidence: float = 1  # that it answers the incident's cause
    caution: str | None = None  # why a person must look, whatever the policy
    is_settled: bool = False  # it only does what has been approved before

    @property
    def playbook(self) -> str:
        return "+".join(sorted(set(self.actions)))

    @property
    def changes_values(self) -> bool:
        return any(action in CHANGING for action in self.actions)

    @property
    def only_contains(self) -> bool:
        """Whether it only limits the harm, and leaves the incident open."""
        return self.playbook in CONTAINING

    def to_json(self, *, examples: bool = True) -> dict[str, Any]:
        """Returns the option as JSON. The ledger's copy leaves out the examples, as the ledger keeps no rows."""
        fields = {"action": self.playbook, "words": self.words, **self.details, "objection": self.objection}
        fields["caution"] = self.caution
        if self.recipe:
            fields |= {"recipe": self.recipe.to_json(), "changed": self.changed, "removed": self.removed}
        return fields | ({"examples": plain([each.to_json() for each in self.examples])} if examples else {})


@dataclass(frozen=True)
class RepairPlan:
    id: str  # changes with the incident, the option, the contract or the policy, so an approval is for just this
    incident: Incident
    option: Option | None  # None where the right values cannot be known
    options: Sequence[Option]  # all that were weighed
    stance: Stance
    why: str
    policy: str
    approvers: int  # how many it takes
    approvals: tuple[str, ...] = ()
    state: RepairState = RepairState.PROPOSED
    outcome: str | None = None

    @property
    def adapts(self) -> bool:
        is_allowed = self.stance in (Stance.EXECUTE, Stance.RECOMMEND)
        return is_allowed and self.option is not None and self.option.playbook in ADAPTING

    def to_json(self, *, examples: bool = True) -> dict[str, Any]:
        return {
            "plan": self.id,
            "incident": self.incident.id,
            "key": dict(self.incident.key.parts),
            **(self.option.to_json(examples=examples) if self.option else {"action": None}),
            "mode": self.stance.value,
            "why": self.why,
            "policy": self.policy,
            "approvers": self.approvers,
            "approvals": list(self.approvals),
            "state": self.state.value,
            "outcome": self.outcome,
            "causes": [cause.to_json() for cause in self.incident.causes],
            "options": [option.to_json(examples=False) for option in self.options],
        }

    def proposal(self) -> RepairProposal:
        playbook, details = self.option.playbook if self.option else None, self.to_json(examples=False)
        return RepairProposal(self.id, self.incident, playbook, details, self.state, self.approvers)

    def lines(self) -> Iterator[str]:
        option, incident = self.option, self.incident
        yield f"{self.state.upper()} {incident.key}, incident {incident.id}: {incident.causes[0].label}"
        if option:
            counts = ((option.changed, "changes"), (option.removed, "takes out"))
            effect = " and ".join(f"{verb} {counted(rows, 'row')}" for rows, verb in counts if rows)
            mode = option.details.get("sending", {}).get("mode")
            effect += f", in {mode} mode" if effect and mode else ""
            yield f"  plan {self.id}: {option.words}{f'; it {effect}' if effect else ''}"
            yield from (f"      {line}" for line in option.details.get("diff", ()))
            yield from [f"  then held again, as {held}"] if (held := option.details.get("still_held")) else []
            yield from [f"  beware: {option.caution}"] if option.caution else []
            yield from (f"      {_describe(each)}" for each in option.examples[:_EXAMPLES_SHOWN])
        else:
            yield from (f"  Ruled out: {each.words}, as {each.objection}" for each in self.options if each.objection)
        approved = f"approved by {' and '.join(self.approvals)}" if self.approvals else None
        yield f"  {'; '.join(filter(None, (approved, self.outcome or self.why)))}"


def _describe(example: Example) -> str:
    before, after = example.before, example.after
    if after is None:
        return "out: " + ", ".join(f"{name}={shown(value)}" for name, value in list(before.items())[:6])
    changes = ((name, before.get(name), value) for name, value in after.items() if before.get(name) != value)
    return ", ".join(f"{name}: {shown(old)} to {shown(new)}" for name, old, new in changes) or "(sensitive values)"


@dataclass(frozen=True)
class RepairReport(Report):
    plans: tuple[RepairPlan, ...] = ()
    preview: str | None = None  # stands for all of its plans, in a dry run
    unresolved: int = 0  # incidents that are still open
    narrowed: str = ""  # the options that chose its plans, for the command that approves them

    def to_json(self) -> dict[str, Any]:
        preview = {"plan": self.preview} if self.preview else {}
        return {**super().to_json(), **preview, "repairs": [plan.to_json() for plan in self.plans]}

    def __str__(self) -> str:
        if not self.plans:
            return f"{self.table} has nothing to repair."
        waiting = [plan for plan in self.plans if plan.state in (RepairState.PROPOSED, RepairState.APPROVED)]
        applied, table = sum(plan.state is RepairState.APPLIED for plan in self.plans), shlex.quote(self.table)
        tally = f"{applied:,} applied, {len(waiting):,} to approve, {counted(self.unresolved, 'incident')} open"
        lines = [f"{self.table}: {tally}{'. Nothing was changed' if self.preview else ''}"]
        ordered = sorted(self.plans, key=lambda plan: plan.option is None)
        lines += [line for plan in ordered[:_PLANS_SHOWN] for line in ("", *plan.lines())]
        lines += (
            ["", f"and {len(ordered) - _PLANS_SHOWN:,} more; --json has them all"] if ordered[_PLANS_SHOWN:] else []
        )
        lines += [""] if waiting or self.unresolved else []
        if waiting:
            plan_id = self.preview or waiting[0].id
            lines.append(f"Approve:       wap repair {table}{self.narrowed} --by NAME --plan {plan_id}")
        if self.unresolved:
            lines.append(f"See the case:  wap explain {table} {ordered[-1].incident.id}")
        return "\n".join(map(printable, lines))

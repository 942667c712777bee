"""Shows the standing recipe, and what each of its steps has done lately."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wap.core.contract.model import Contract
from wap.core.model.partition import PartitionKey
from wap.core.model.recipe_step import Step
from wap.features.recipes.transform import intake_of
from wap.gate.arguments import require_count
from wap.gate.context import TableContext
from wap.recipe import Operation
from wap.recipe.intake import Intake


@dataclass(frozen=True)
class StepRun:
    batch: str
    key: PartitionKey
    step: Step

    def to_json(self) -> dict[str, Any]:
        done = self.step.to_json()
        own = {name: done[name] for name in ("changed", "before", "after")}
        return {"batch": self.batch, "key": dict(self.key.parts), "removed": self.step.removed, **own}


@dataclass(frozen=True)
class StandingRecipe:
    intake: Intake
    runs: Sequence[StepRun]  # oldest first
    approved: Sequence[tuple[int, str]]  # each adaptation's incident, and who agreed to it

    def runs_of(self, operation: Operation) -> list[StepRun]:
        return [run for run in self.runs if run.step.id == operation.id]

    def to_json(self) -> dict[str, Any]:
        steps = [
            {**each.to_json(), "runs": [run.to_json() for run in self.runs_of(each)]} for each in self.intake.operations
        ]
        adaptations = [{"incident": incident, "by": by} for incident, by in self.approved]
        return {"dates": list(self.intake.dates), "steps": steps, "adaptations": adaptations}


def standing_recipe(ctx: TableContext, last: int) -> StandingRecipe:
    require_count("--last", last)
    ledger = ctx.ledger
    runs = [
        StepRun(batch, key, _masked(ctx.contract, step))
        for batch, key, steps in ledger.cleanings.recent(min(last, 2**31))
        for step in steps
    ]
    adaptations = ledger.decisions.adaptations()
    approved = [(each.incident, " and ".join(each.approvals) or "the policy") for each in adaptations]
    return StandingRecipe(intake_of(ctx), runs, approved)


def _masked(contract: Contract, step: Step) -> Step:
    """Drops a step's figures if its column is sensitive, which it may have become since the step ran."""
    return step.without_figures() if step.column and contract.is_sensitive(step.column) else step

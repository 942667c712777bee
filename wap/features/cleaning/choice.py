"""Chooses the recipe for an error profile, and notes on each step why it won."""

from collections.abc import Collection
from itertools import accumulate

from wap.features.cleaning.detection import Findings
from wap.features.cleaning.search import Plan, Search
from wap.recipe import Deduplicate, Operation, Recipe
from wap.recipe.model import MAX_OPERATIONS

_RIVALS = 3  # that a step's note names
_LONGEST_NOTE = 2000


def choose(findings: Findings, columns: Collection[str] | None = None) -> Recipe:
    search = Search(findings, columns)
    steps = list(search.best().steps)
    if len(steps) >= MAX_OPERATIONS:
        plans = list(accumulate(steps, search.then, initial=Plan()))
        ranked = sorted(range(len(steps)), key=lambda n: plans[n + 1].cost - plans[n].cost)
        steps = [steps[n] for n in sorted(ranked[: MAX_OPERATIONS - 1])]
    noted, plan = [], Plan()
    for position, step in enumerate(steps):
        later = [each for each in steps[position + 1 :] if each.subject == step.subject]
        noted.append(step.model_copy(update={"why": _why(search, plan, step, later)[:_LONGEST_NOTE]}))
        plan = search.then(plan, step)
    return Recipe((*noted, *(_deduplication(findings) if columns is None else ())))


def _why(search: Search, before: Plan, step: Operation, later: list[Operation]) -> str:
    """Explains a step by the quality with it, without it, and with each rival ahead of the column's later steps."""

    def score(plan: Plan) -> str:
        return f"{search.quality.score(plan.change):.4%}"

    others = [each for each in search.candidates[str(step.subject)] if each not in (step, *later, *before.steps)]
    own, rivals = search.run([step, *later], before), dict[str, Plan]()
    for plan in sorted((search.run([other, *later], before) for other in others), key=lambda each: each.cost):
        rivals.setdefault(str(plan.steps[len(before.steps)]), plan)
    rivals.pop(str(step), None)
    notes = [
        f"{words}: {score(plan)}{', but no simpler' * (plan.change <= own.change + 1e-9)}"
        for words, plan in list(rivals.items())[:_RIVALS]
    ]
    if later and (swapped := search.run([*later, step], before)).cost > own.cost:
        notes.insert(0, f"the same after the column's other steps: {score(swapped)}")
    against = f"Rivals: {'; '.join(notes)}." if notes else "No other operation suits these errors and the contract."
    return f"Quality is {score(own)} with it, and {score(search.run(later, before))} without. {against}"


def _deduplication(findings: Findings) -> list[Operation]:
    """Returns a deduplication if one is called for. It goes last, once differently spelt copies have become equal."""
    if key := findings.contract.key:
        reason = f"The key ({', '.join(key)}) allows no copies"
    elif any(error.sure for error in findings.profile.duplicates.values()):
        reason = "An identifier tells all other rows apart, so equal rows are copies"
    else:
        return []
    return [Deduplicate(why=f"{reason}. Rival: keeping one row of each key, which would lose rows that differ.")]

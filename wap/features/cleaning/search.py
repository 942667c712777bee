"""Searches for the recipe that leaves the least wrong, and notes on each step why it won."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from itertools import accumulate, permutations

from wap.features.cleaning.candidates import candidates
from wap.features.cleaning.detection import Findings
from wap.features.cleaning.quality import Quality
from wap.features.cleaning.sample import Cell, Cells
from wap.features.cleaning.simulation import reads, simulate
from wap.recipe import Deduplicate, Impute, Normalise, Operation, Recipe, Split, Vote, Weigh
from wap.recipe.model import MAX_OPERATIONS

_Edits = frozenset[tuple[int, Cell]]  # how a column differs from what was sent
_STEP = 0.05  # of a cell in error: what a step costs, so that of equal recipes the shorter wins
_PER_SPELLING = 0.02  # a table of this file's values serves the next one less than a rule does
_PER_RISK = 0.005  # for a vote that may replace any value, and for each column that a step depends on
_BEAM, _DEPTH = 5, 4  # recipes kept at each length, and steps for one column in one sweep
_EVERY_ORDER = 3  # columns; so few that depend on each other are tried in every order
_NO_EDITS: _Edits = frozenset()
_RIVALS = 3  # that a step's note names
_LONGEST_NOTE = 2000


@dataclass(frozen=True)
class Plan:
    steps: tuple[Operation, ...] = ()
    edits: Mapping[str, _Edits] = field(default_factory=dict)
    change: float = 0  # in the count of what is wrong
    price: float = 0  # of the steps themselves

    @property
    def cost(self) -> float:
        return round(self.change + self.price, 6)


class Search:
    def __init__(self, findings: Findings, columns: Collection[str] | None = None) -> None:
        self._sample, self._contract, self.quality = findings.profile.sample, findings.contract, Quality(findings)
        names = [n for n in self._sample.columns if columns is None or n.lower() in map(str.lower, columns)]
        self.candidates = {name: found for name in names if (found := candidates(findings, self.quality, name))}
        self._outcomes: dict[tuple[Operation, tuple[_Edits, ...]], dict[str, _Edits]] = {}
        self._change = cache(self._change_of)

    def best(self) -> Plan:
        """Returns the cheapest plan. Only the order of columns that depend on each other is searched."""
        plan = Plan()
        for cluster in self._clusters():
            orders = permutations(cluster) if len(cluster) <= _EVERY_ORDER else [cluster]
            plan = min((self._sweep(plan, order) for order in orders), key=lambda each: each.cost)
        return plan

    def run(self, steps: Sequence[Operation], plan: Plan | None = None) -> Plan:
        return reduce(self.then, steps, plan or Plan())

    def then(self, plan: Plan, step: Operation) -> Plan:
        inputs = {name: plan.edits.get(name, _NO_EDITS) for name in reads(step)}
        if isinstance(step, Normalise) and step.spellings:  # a table lists only what earlier steps left
            left = set(self._cells(step.column, inputs[step.column]))
            step = step.model_copy(update={"spellings": tuple(pair for pair in step.spellings if pair[0] in left)})
        if (key := (step, tuple(inputs.values()))) not in self._outcomes:
            cells = {name: self._cells(name, edits) for name, edits in inputs.items()}
            made = simulate(step, cells, self._sample, self._contract)
            self._outcomes[key] = {n: frozenset((dict(inputs[n]) | new).items()) for n, new in made.items() if new}
        outcome = self._outcomes[key]
        change = sum(self._change(name, edits) - self._change(name, inputs[name]) for name, edits in outcome.items())
        return Plan((*plan.steps, step), {**plan.edits, **outcome}, plan.change + change, plan.price + _price(step))

    def _sweep(self, plan: Plan, order: Sequence[str]) -> Plan:
        """Extends a plan by each column, twice: some steps work only once later columns have been corrected."""
        return reduce(self._beam_search, [*order, *order[:-1]], plan)

    def _beam_search(self, start: Plan, name: str) -> Plan:
        best, beam, seen = start, [start], {start.edits.get(name, _NO_EDITS): start.cost}
        for _ in range(_DEPTH):
            longer = [each for plan in beam for each in self._longer(plan, name)]
            beam = []
            # Steps that commute reach the same cells, and only the cheapest way there is followed.
            for plan in sorted(longer, key=lambda each: each.cost):
                edits = plan.edits.get(name, _NO_EDITS)
                if plan.cost < seen.get(edits, math.inf) and len(beam) < _BEAM:
                    seen[edits] = plan.cost
                    beam.append(plan)
            best = min([best, *beam], key=lambda each: each.cost)
        return best

    def _longer(self, plan: Plan, name: str) -> Iterator[Plan]:
        """Yields the plans that have one more step for this column."""
        own = [step for step in plan.steps if step.subject == name]
        # Imputed values must not vote. No step takes back what a vote spoilt, so a vote must gain at once.
        is_filled = any(isinstance(step, Impute) for step in own)
        for step in self.candidates[name]:
            if step not in own and not (is_filled and isinstance(step, Vote | Weigh)):
                longer = self.then(plan, step)
                if longer.cost < plan.cost or not isinstance(step, Vote | Weigh):
                    yield longer

    def _clusters(self) -> list[list[str]]:
        """Groups the columns that depend on each other. Each comes after those that it depends on, where it can."""
        needs = {
            name: {other for step in steps for other in reads(step)[1:] if other in self.candidates}
            for name, steps in self.candidates.items()
        }
        order, splits = list[str](), {n for n, steps in self.candidates.items() if isinstance(steps[0], Split)}
        while waiting := [name for name in needs if name not in order]:
            order.append(min(waiting, key=lambda name: (name not in splits, len(needs[name].difference(order)))))
        clusters: list[set[str]] = []
        for name in order:
            joined = {name, *needs[name]}
            clusters = [c for c in clusters if not c & joined] + [joined.union(*(c for c in clusters if c & joined))]
        return sorted((sorted(each, key=order.index) for each in clusters), key=lambda each: order.index(each[0]))

    def _cells(self, name: str, edits: _Edits) -> Cells:
        cells = list(self._sample.columns[name].cells)
        for row, cell in edits:
            cells[row] = cell
        return cells

    def _change_of(self, name: str, edits: _Edits) -> float:
        return self.quality.change(name, dict(sorted(edits, key=lambda edit: edit[0])))


def _price(step: Operation) -> float:
    spellings = len(step.spellings) if isinstance(step, Normalise) else 0
    risks = len(reads(step)) - 1 + (isinstance(step, Vote) and not step.typos)
    return _STEP + _PER_SPELLING * spellings + _PER_RISK * risks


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

"""The budget's controller. Its choice is a pure function of a `Situation`, so a stored one can be replayed."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from wap.features.budget.learning import CheckRecord, Cost

COLD_AUDITS = 5  # run everything, while costs and the usual footer stats are unknown
_LEAST_SHARE = 0.2  # of the spare time, which is spent even at no risk
_PRIOR_FINDS, _PRIOR_RUNS = 0.3, 10
_DRIFT, _HEAT = 2, 1  # what drift in a check's column, and a recent find, add to its chance of finding something
_EXPLORATION = 0.02  # the same, times the square root of the audits that skipped it; it fades as the risk rises
_STICKINESS = 0.25  # the advantage of a check that has been running, so that near ties do not flap
_WARNING = 0.25  # the worth of a warning, against that of a hold
_UNKNOWN_COST = Cost(0, 0)  # so that a new stage is run, and thereby timed
Cells = Mapping[str, float]  # the work in each stage


class Signs(NamedTuple):
    """The cheap signs of a batch's risk, each from 0 to 1."""

    drift: float = 0  # of the files' statistics, from those of recent good batches
    recent: float = 0  # failures among the last few audits
    distrust: float = 0  # the chance that a batch from this source fails
    schema: float = 0  # its columns are not the table's
    haste: float = 0  # the share of the time up to the deadline that has gone


# In log odds. With no sign the risk is 8%. Strong drift or another schema is enough by itself, and haste spends less.
_BIAS, _WEIGHTS = -2.5, Signs(drift=6, recent=4, distrust=3, schema=5, haste=-1.5)
_UPSHIFT, _DOWNSHIFT = 0.05, 0.15  # how far the risk must be from the level to move it
_COOLDOWN = 2  # audits after a move, in which the level does not fall
_INERTIA = 0.5  # of a fall; a rise is taken at once


def risk_of(signs: Signs) -> float:
    odds = _BIAS + sum(weight * sign for weight, sign in zip(_WEIGHTS, signs, strict=True))
    return round(1 / (1 + math.exp(-odds)), 4)


def level_after(level: float, steady: int, risk: float) -> float:
    """Returns the next level of effort, which follows the risk. `steady` counts the audits since it last moved."""
    if risk > level + _UPSHIFT:
        return risk
    if risk < level - _DOWNSHIFT and steady >= _COOLDOWN:
        return round(_INERTIA * level + (1 - _INERTIA) * risk, 4)
    return level


class Option(NamedTuple):
    id: str
    cells: Cells
    holds: bool = True
    drift: float = 0
    record: CheckRecord = CheckRecord()
    part_of: str | None = None  # another option, which does all that this one does


@dataclass(frozen=True)
class Situation:
    seconds: float  # the budget, or less where the deadline is nearer
    spent: float
    hard: Cells  # the hard checks' work that is still to do
    options: Sequence[Option]
    costs: Mapping[str, Cost]
    signs: Signs
    level: float
    steady: int
    audits: int

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        options = [(each := Option(*stored))._replace(record=CheckRecord(*each.record)) for stored in fields["options"]]
        costs = {name: Cost(*each) for name, each in fields["costs"].items()}
        return cls(**{**fields, "options": options, "costs": costs, "signs": Signs(*fields["signs"])})

    def cost(self, cells: Cells, begun: Collection[str] = ()) -> float:
        """Estimates the seconds that this work takes. Stages in `begun` have already paid for their setup."""
        costs = ((name, count, self.costs.get(name, _UNKNOWN_COST)) for name, count in cells.items())
        return sum(cost.rate * count + cost.setup * (name not in begun) for name, count, cost in costs)


@dataclass(frozen=True)
class Choice:
    risk: float
    level: float
    allowance: float  # seconds, for soft checks
    chosen: list[str]


Controller = Callable[[Situation], Choice]


def choose(situation: Situation) -> Choice:
    risk = risk_of(situation.signs)
    level = level_after(situation.level, situation.steady, risk)
    spare = max(situation.seconds - situation.spent - situation.cost(situation.hard), 0)
    allowance = round(spare * (_LEAST_SHARE + (1 - _LEAST_SHARE) * level), 6)
    return Choice(risk, level, allowance, within(situation, allowance, level))


def within(situation: Situation, allowance: float, level: float) -> list[str]:
    """Picks the options that fit in `allowance`, greedily by benefit for cost."""
    options = situation.options
    whole = [option for option in options if not option.part_of]
    if situation.seconds <= 0:
        return []
    if situation.audits < COLD_AUDITS or situation.cost(_total_cells(whole), situation.hard) <= allowance:
        return [option.id for option in whole]
    worth = {option.id: _benefit(option, level) for option in options}
    for option in options:
        if option.part_of:
            worth[option.part_of] += worth[option.id]
    # The ranking shares a stage's setup among its options. The first one that is picked pays for it.
    sharers = Counter(name for option in options for name in option.cells)

    def ratio(option: Option) -> float:
        setups = (situation.costs.get(name, _UNKNOWN_COST).setup / sharers[name] for name in option.cells)
        return worth[option.id] / (situation.cost(option.cells, option.cells) + sum(setups) + 1e-9)

    taken: dict[str, Option] = {}
    left, begun = allowance, set(situation.hard)
    for option in sorted(options, key=ratio, reverse=True):
        if option.part_of in taken:
            continue
        others = [] if option.part_of else [each for each in taken.values() if each.part_of == option.id]
        refund = situation.cost(parts := _total_cells(others), parts)
        if (cost := situation.cost(option.cells, begun) - refund) <= left and allowance > 0:
            taken[option.id], left = option, left - cost
            begun.update(option.cells)
    return [option.id for option in options if option.id in taken and option.part_of not in taken]


def _benefit(option: Option, level: float) -> float:
    record = option.record
    chance = (record.finds + _PRIOR_FINDS) / (record.runs + _PRIOR_RUNS) + _DRIFT * option.drift + _HEAT * record.heat
    exploration = _EXPLORATION * math.sqrt(record.idle) * (1 - level)
    return (chance + exploration) * (1 if option.holds else _WARNING) * (1 + _STICKINESS * record.intensity)


def _total_cells(options: Iterable[Option]) -> Cells:
    cells = Counter[str]()
    for option in options:
        cells.update(option.cells)
    return cells

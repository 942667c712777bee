"""Suspects a column that has its usual values, but on the wrong rows."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from wap.core.profile.relations import BAND, ROWS, UNKNOWN, fits, relate
from wap.core.profile.vectors import Vector, medians
from wap.features.diagnosis.case import Case, Suspicion
from wap.features.diagnosis.drift import IN_LINE
from wap.features.diagnosis.sample import Sample

_TIES = ("fit", "correlation", "dependence", "order")
_NEIGHBOURS = 5
_LOOSENED = 0.2  # the least that a column's ties must have lost in all
_CHANCE = 0.05  # a tie this weak is none
_NARROWED = 0.6  # of the fewest distinct values, or of the least spread, that a neighbour has


def misaligned(case: Case) -> Iterator[Suspicion]:
    broken = [check for check in case.checks if check.evidence.get("metric") in _TIES]
    named = {name for check in broken for name in (check.column, check.evidence.get("other_column"))}
    suspects = [name for name in case.suspects if name in named]
    names = list(dict.fromkeys([*suspects, *case.comparable]))[:BAND]
    if not suspects or not (others := case.having(*names)[:_NEIGHBOURS]):
        return
    own, usual = _ties(case.sample, names), medians(np.array([_ties(each, names) for each in others]))
    losses = (usual - own).clip(min=0)
    # The column that moved has lost all of its ties. One that it was tied to keeps those with the rest.
    blame = np.sum(losses, axis=1) - 2 * np.minimum(own, usual).sum(axis=1)
    shares = losses.sum(axis=1) / usual.sum(axis=1).clip(min=_CHANCE)
    blame = 3 * shares + 0.3 * np.tanh(blame)
    for at, name in enumerate(suspects):
        if losses[at].sum() < _LOOSENED:
            continue
        lead = blame[at] - max((blame[other] for other in range(len(suspects)) if other != at), default=0)
        weight, partner = 5.6 + float(np.clip(lead, -2, 0.8)) - case.discount(*_TIES), names[losses[at].argmax()]
        against = [f"{partner} may be the one that moved"] * bool(lead < 0.3)
        if _has_other_values(case, name):
            weight -= 2.5
            against.append("its values are unusual too")
        evidence = f"{name} no longer goes with {partner} as it does in {case.nearby}"
        yield Suspicion(
            "misaligned", name, weight, evidence, tuple(against), replay=partial(Sample.shuffled, name=name)
        )


def _ties(sample: Sample, names: Sequence[str]) -> Vector:
    """Returns how closely each pair of columns goes together, from 0 to 1."""
    mixed = sample.where(sample.order[:ROWS])
    numbers, ranks, hashes = map(np.array, zip(*(mixed[name].drawn.relatable(ROWS) for name in names), strict=True))
    percents = relate(names, numbers, ranks, hashes).percents
    correlations, _, dependences = np.where(percents == UNKNOWN, 0, percents / 100)
    alike = np.array([sum(share**2 for share in mixed[name].shares.values()) for name in names])
    dependences = (dependences - alike) / (1 - alike).clip(min=0.1)  # beyond chance
    found = np.fmax(np.fmax(fits(ranks, hashes), correlations**2), dependences)
    return np.asarray((np.maximum(found, found.T) - _CHANCE).clip(min=0))


def _has_other_values(case: Case, name: str) -> bool:
    own, scorer = case.sample[name], case.scorer(name)
    if not scorer.filled or scorer.distance(own) > 1.5 * IN_LINE:
        return True
    fewest = min(len(each.shares) * min(own.present / each.present, 1) for each in scorer.filled)
    return len(own.shares) < _NARROWED * fewest or own.spread < _NARROWED * min(each.spread for each in scorer.filled)

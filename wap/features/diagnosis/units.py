"""Detects a changed unit or sign. The size of the values suggests a factor, and their last digits prove it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import median

import numpy as np
import pyarrow as pa

from wap.core.profile.model import Form
from wap.features.diagnosis.case import Case, Fix, Suspicion
from wap.features.diagnosis.drift import IN_LINE, DriftScorer
from wap.features.diagnosis.pairs import correlation
from wap.features.diagnosis.sample import Values
from wap.recipe import Recipe, Rescale

_TIME = (7, 12, 24, 60, 365, 1440, 3600, 60_000, 86_400, 3_600_000, 86_400_000)
_BYTES = (8, 2**10, 2**20, 2**30)
_MEASURES = (2.54, 25.4, 0.3048, 0.9144, 1.609344, 1.852, 3.6, 0.44704, 0.45359237, 28.349523125, 3.785411784, 16)
_KNOWN = {Fraction(str(unit)) for unit in (*(10**power for power in range(1, 10)), *_TIME, *_BYTES, *_MEASURES)}
_ROUND = {Fraction(digit * 10**power) for digit in (2, 5) for power in range(4)}  # growth looks like these too
_SIZES = {each**power for each in _KNOWN | _ROUND for power in (1, -1)}
_RARER = {"known": 1.0, "other": 3.0}  # than no change, as logarithms of odds
_TRIED = 10  # factors, of those that bring the level nearest
_OFF_GRID = 7.0
_CLEAR = 3.0  # the lead over the next factor: twenty to one
_FEWEST_FOR_ANY = 8  # distinct values, for their digits to prove a factor that is no well-known unit
_CORRELATED = 0.5  # a correlation whose sign can be relied on
_SIGN_ODDS = 2.5  # the logarithm of the odds that such a correlation gives a sign
_STEADY = 0.03  # of a level; from then on it pins a factor down by itself


@dataclass(frozen=True)
class _Trial:
    factor: Fraction  # that the values came multiplied by
    undone: Values
    level: float
    on_grid: bool
    odds: float


def unit_change(case: Case) -> Iterator[Suspicion]:
    for name, own, scorer in case.suspect_columns(Form.NUMBER):
        if not len(own.nonzero) or not len(scorer.levels.points):
            continue
        trials = [_try_factor(factor, own, scorer) for factor in _factors(own, scorer)]
        if max(trial.odds for trial in trials[1:]) + 2 * _SIGN_ODDS < trials[0].odds:
            continue
        agreement = _agreement(case, name)
        trials = [replace(t, odds=t.odds + _SIGN_ODDS * (agreement or 0) * (1 if t.factor > 0 else -1)) for t in trials]
        best, second, *_ = sorted(trials, key=lambda trial: -trial.odds)
        if (gain := best.odds - trials[0].odds) < 1:
            continue
        against = tuple(_doubts(best, second, scorer, agreement))
        is_large = not 1 / 20 < abs(best.factor) < 20
        weight = 3.5 + min(gain / 2, 3.5) + 1.5 * (not against) + is_large - 2.5 * (best.level > 2 * IN_LINE)
        factor = "with its sign changed" if best.factor == -1 else f"{_as_text(best.factor)} times too large"
        if abs(best.factor) < 1:
            factor = f"{_as_text(1 / best.factor)} times too small"
        likeness = "like" if best.level <= IN_LINE else "nearer to"
        evidence = f"{name} came {factor}: undone, it is {likeness} {case.nearby}"
        evidence += ", down to its last digits" * (best.on_grid and best.factor != -1)
        fix = Fix(Recipe.of(_undoing(name, best)), next(iter(against), None))
        yield Suspicion("unit_change", name, weight - case.discounts[name], evidence, against, fix)


def _factors(own: Values, scorer: DriftScorer) -> list[Fraction]:
    """Returns the factors that are worth trying, starting with 1 for no change."""
    sizes = set(_SIZES)
    steps = {Fraction(each.grid[1], 10 ** each.grid[0]) for each in scorer.filled if each.grid}
    if own.grid and len(steps) == 1 and len(own.shares) >= _FEWEST_FOR_ANY:
        ratio = Fraction(own.grid[1], 10 ** own.grid[0]) / steps.pop()
        sizes |= {ratio} if max(ratio.as_integer_ratio()) < 10**12 else set()
    if pa.types.is_integer(own.type) and own.grid:
        sizes = {size for size in sizes if own.grid[1] % size.numerator == 0}
    usual = float(np.median(np.abs(own.quantiles))) / scorer.size
    near = sorted(sizes - {1}, key=lambda size: (abs(math.log(size / usual)), size))[: 2 * _TRIED]
    signed = [sign * size for size in near for sign in (1, -1)]
    signed.sort(key=lambda factor: scorer.level(np.sort(own.quantiles / float(factor))))
    return [Fraction(1), Fraction(-1), *signed[:_TRIED]]


def _try_factor(factor: Fraction, own: Values, scorer: DriftScorer) -> _Trial:
    undone = own.times(1 / float(factor))
    level, digits = scorer.level(undone.quantiles), _digits_cost(undone, scorer)
    size = max(abs(factor), 1 / abs(factor))
    rarity = 0 if size == 1 else _RARER["known" if _is_known(size) else "other"]
    rarity += (factor < 0) * _RARER["known" if size == 1 else "other"]
    odds = -2 * math.log1p(level**2 / 3) - 1.5 * math.log1p(scorer.values.distance(undone)) - (digits or 0) - rarity
    odds += _CLEAR * _has_one_sign(undone, scorer)
    return _Trial(factor, undone, level, digits == 0, odds)


def _is_known(size: Fraction) -> bool:
    return size in _KNOWN or 1 / size in _KNOWN


def _digits_cost(undone: Values, scorer: DriftScorer) -> float | None:
    """Returns how unlikely the last digits are, as a logarithm, or None where values use all their digits."""
    steps, step = [each.step for each in scorer.filled if len(each.nonzero)], undone.step
    if step is None:
        return None if None in steps else _OFF_GRID
    costs = [_OFF_GRID]
    for usual in filter(None, steps):
        if (multiple := round(step / usual)) and math.isclose(step / usual, multiple):
            costs.append(len(undone.shares) * math.log(multiple))
    return min(costs)


def _agreement(case: Case, name: str) -> float | None:
    """Compares its strongest correlation with another column to the usual one: 1 is as usual, -1 the opposite."""
    found = []
    for other in case.comparable:
        if other == name or case.sample[other].form not in (Form.NUMBER, Form.TIME):
            continue
        samples = case.having(name, other)
        if abs(correlation(samples[0], name, other)) < _CORRELATED:
            continue
        usual = [correlation(each, name, other) for each in samples]
        if min(usual) * max(usual) > 0 and min(map(abs, usual)) >= _CORRELATED:
            found.append((min(map(abs, usual)), correlation(case.sample, name, other) / median(usual)))
    return float(np.clip(max(found)[1], -1, 1)) if found else None


def _doubts(best: _Trial, second: _Trial, scorer: DriftScorer, agreement: float | None) -> Iterator[str]:
    size, distinct = abs(best.factor), len(best.undone.shares)
    if best.odds - second.odds < _CLEAR:
        yield (
            "no change fits nearly as well" if second.factor == 1 else f"a factor of {_as_text(second.factor)} fits too"
        )
    if best.level > 2 * IN_LINE:
        yield "undone, its values are still unlike the usual ones"
    is_plain = _is_known(size) and not 1 / 10 < size < 10
    is_pinned = len(scorer.levels.points) > 2 and scorer.levels.usual < _STEADY and best.level <= IN_LINE
    if size != 1 and not (best.on_grid and (is_plain or distinct >= _FEWEST_FOR_ANY)) and not (is_plain and is_pinned):
        yield "only its size suggests that factor, and its digits do not bear it out"
    if size != 1 and _is_lone(best.undone):
        yield "it has only zeros and one other value, which may be a stray"
    if size != 1 and not is_plain and best.level > IN_LINE:
        yield "undone, its values are not close enough to the usual ones for so odd a factor"
    has_one_sign = _has_one_sign(best.undone, scorer)
    if agreement is not None and agreement * (1 if best.factor > 0 else -1) < (0 if has_one_sign else 0.4):
        yield "undone, it still does not go with the other columns as it usually does"
    if best.factor < 0 and agreement is None and not has_one_sign:
        yield "it usually has values of both signs"


def _is_lone(values: Values) -> bool:
    return len(np.unique(values.nonzero)) == 1 and 2 * len(values.nonzero) < len(values.numbers)


def _has_one_sign(undone: Values, scorer: DriftScorer) -> bool:
    """Tells whether nearly all values have one sign, or the same values come each time."""
    negatives = [float((each.nonzero < 0).mean()) for each in (undone, *scorer.filled) if len(each.nonzero)]
    return max(negatives) < 0.15 or min(negatives) > 0.85 or scorer.values.new(undone) == 0 == scorer.levels.usual


def _undoing(name: str, trial: _Trial) -> Rescale:
    places = trial.undone.grid[0] if trial.undone.grid and pa.types.is_floating(trial.undone.type) else None
    factor = trial.factor
    if abs(factor) == 1:
        return Rescale(column=name, multiply=-1)
    if Fraction(str(float(factor))) == factor and (abs(factor) > 1 or abs(factor) in _KNOWN):
        return Rescale(column=name, divide=float(factor), places=places)
    if Fraction(str(float(1 / factor))) == 1 / factor:
        return Rescale(column=name, multiply=float(1 / factor), places=places)
    return Rescale(column=name, multiply=factor.denominator, divide=factor.numerator, places=places)


def _as_text(factor: Fraction) -> str:
    return f"{float(factor):,.10g}"

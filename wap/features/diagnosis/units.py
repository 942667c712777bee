"""Suspects a changed unit, sign or zero point. Sizes suggest a factor, and the last digits prove it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from statistics import median

import numpy as np
import pyarrow as pa

from wap.core.profile.columns import Numbers
from wap.core.profile.model import Form
from wap.core.profile.vectors import Places
from wap.features.diagnosis.case import Case, Fix, Suspicion, like_held
from wap.features.diagnosis.drift import IN_LINE, DriftScorer
from wap.features.diagnosis.pairs import correlation
from wap.features.diagnosis.sample import Sample, Values
from wap.recipe import Recipe, Rescale

_TIME = (7, 12, 24, 60, 365, 1440, 3600, 60_000, 86_400, 3_600_000, 86_400_000)
_BYTES = (8, 2**10, 2**20, 2**30)
_MEASURES = (2.54, 25.4, 0.3048, 0.9144, 1.609344, 1.852, 3.6, 0.44704, 0.45359237, 28.349523125, 3.785411784, 16)
_KNOWN = {Fraction(str(unit)) for unit in (*(10**power for power in range(1, 10)), *_TIME, *_BYTES, *_MEASURES)}
_ROUND = {Fraction(digit * 10**power) for digit in (2, 5) for power in range(4)}  # growth looks like these too
_SIZES = {each**power for each in _KNOWN | _ROUND for power in (1, -1)}
_RARER = {"known": 1.0, "zero point": 2.0, "other": 3.0}  # than no change, as logarithms of odds
_TRIED = 10  # factors, of those that bring the level nearest
_OFF_GRID = 7.0
_CLEAR = 3.0  # the lead over the next factor: twenty to one
_FEWEST_FOR_ANY = 8  # distinct values, for their digits to prove a factor that is no well-known unit
_SIMPLE = 100  # the largest term of a simple fraction
_CORRELATED = 0.5  # a correlation whose sign can be relied on
_SIGN_ODDS = 2.5  # the logarithm of the odds that such a correlation gives a sign
_OFTEN_NEGATIVE = 0.1  # of the values
_MIXED_FACTORS = np.array([-1, *(size**power for size in (10, 60, 100, 1000, 3600, 1e6) for power in (1.0, -1.0))])
_MIXED, _FEWEST_MIXED = 0.07, 3  # the least share of the values, and of distinct ones, that make a second unit
_MOSTLY = 0.7  # of the values; where two units overlap, the rest are taken for the wrong one
_BINS, _BINS_A_FOLD = 400, 4  # for each sign, and for each growth by a factor of e
_NEVER_SEEN = 1e-4  # the share of values in a bin that no neighbour has
_STEADY = 0.03  # of a level; from then on it pins a factor down by itself
_STRAY, _NEAR_ZERO = 3, 20  # times below the least usual size; and below the typical one, where any value can be small
_NO_CHANCE = 3.5  # roughly the logarithm of the odds against so low a count
_PLACES = 9  # that are left of a double when a zero point has been taken off


@dataclass(frozen=True)
class _Conversion:
    """How the values came: less `before`, times `factor`, plus `after`."""

    factor: Fraction
    before: float = 0
    after: float = 0
    words: str = ""  # for one that moves the zero point

    def undo(self, numbers: Numbers) -> Numbers:
        undone = (numbers - self.after) * (1 / float(self.factor)) + self.before
        return undone.round(_PLACES) if self.words else undone


_TEMPERATURES = (
    _Conversion(Fraction(9, 5), 0, 32, "in degrees Fahrenheit for Celsius"),
    _Conversion(Fraction(5, 9), 32, 0, "in degrees Celsius for Fahrenheit"),
    _Conversion(Fraction(1), 0, 273.15, "in kelvins for degrees Celsius"),
    _Conversion(Fraction(1), 273.15, 0, "in degrees Celsius for kelvins"),
)


@dataclass(frozen=True)
class _Trial:
    conversion: _Conversion
    undone: Values
    level: float
    on_grid: bool
    odds: float

    @property
    def factor(self) -> Fraction:
        return self.conversion.factor


def unit_change(case: Case) -> Iterator[Suspicion]:
    for name, own, scorer in case.suspect_columns(Form.NUMBER):
        if not len(own.nonzero) or not len(scorer.levels.points):
            continue
        yield from _sign_dropped(case, name, own, scorer)
        yield from _in_some_rows(case, name, own, scorer)
        conversions = [*map(_Conversion, _factors(own, scorer)), *_TEMPERATURES * pa.types.is_floating(own.type)]
        trials = [_try(conversion, own, scorer) for conversion in conversions]
        if max(trial.odds for trial in trials[1:]) + 2 * _SIGN_ODDS < trials[0].odds:
            continue
        agreement = _agreement(case, name)
        trials = [replace(t, odds=t.odds + _SIGN_ODDS * (agreement or 0) * (1 if t.factor > 0 else -1)) for t in trials]
        best, second, *_ = sorted(trials, key=lambda trial: -trial.odds)
        if (gain := best.odds - trials[0].odds) < 1:
            continue
        against = tuple(_doubts(best, second, scorer, agreement)) + _commoner(best, trials)
        if own.grid and abs(best.factor) != 1 and not any(each.grid for each in scorer.filled):
            against += ("its values have been rounded too, so no factor restores them",)
        is_large = not 1 / 20 < abs(best.factor) < 20
        weight = 3.5 + min(gain / 2, 3.5) + 1.5 * (not against) + is_large - 2.5 * (best.level > 2 * IN_LINE)
        weight -= 2.5 * ((abs(best.factor) != 1 and _is_lone(best.undone)) or _is_flat(own, scorer))
        factor = "with its sign changed" if best.factor == -1 else f"{_as_text(best.factor)} times too large"
        if abs(best.factor) < 1:
            factor = f"{_as_text(1 / best.factor)} times too small"
        factor = best.conversion.words or factor
        likeness = "like" if best.level <= IN_LINE else "nearer to"
        evidence = f"{name} came {factor}: undone, it is {likeness} {case.nearby}"
        evidence += ", down to its last digits" * (best.on_grid and best.factor != -1)
        fix = Fix(Recipe.of(_undoing(name, best)), next(iter(against), None))
        undo = partial(Sample.mapped, name=name, change=best.conversion.undo)
        yield Suspicion("unit_change", name, weight - case.discounts[name], evidence, against, fix, undo=undo)


def _in_some_rows(case: Case, name: str, own: Values, scorer: DriftScorer) -> Iterator[Suspicion]:
    """Suspects a mixture of two units. Which rows have which is not certain, so there is no fix."""
    usual = np.concatenate([each.nonzero for each in scorer.filled])
    if len(own.nonzero) < 2 * _FEWEST_MIXED:
        return
    smoothed = np.convolve(np.bincount(_bins(usual), minlength=2 * _BINS), [1, 2, 3, 2, 1], "same") / 9
    density, values = smoothed / len(usual) + _NEVER_SEEN, own.nonzero[:: len(own.nonzero) // 500 + 1]
    as_is, scaled = density[_bins(values)], density[_bins(values / _MIXED_FACTORS[:, None])]
    moved = scaled > 10 * as_is
    shares = moved.mean(axis=1, keepdims=True)
    fits = np.log(shares * scaled + (1 - shares) * as_is).sum(axis=1)
    best = int(fits.argmax())
    factor, share, distinct = _MIXED_FACTORS[best], float(shares[best, 0]), len(np.unique(values[moved[best]]))
    is_all_known = np.mean(np.maximum(as_is, scaled[best]) > 2 * _NEVER_SEEN) > 0.9
    if factor > 1 and not _is_mostly_on_grid(values[moved[best]] / factor, scorer):
        return
    if _MIXED < share < 1 - _MIXED and distinct >= _FEWEST_MIXED and is_all_known:
        change = (
            "has the other sign"
            if factor < 0
            else f"is about {max(factor, 1 / factor):,.0f} times too {'large' if factor > 1 else 'small'}"
        )
        evidence, against = f"about {share:.0%} of {name} {change}", ("nothing tells for certain which rows those are",)
        replay = like_held(case, name, in_order=False)
        yield Suspicion(
            "unit_change",
            name,
            5.2 + (factor > 0 and not 0.05 < factor < 20) - case.discounts[name],
            evidence,
            against,
            replay=replay,
        )


def _is_mostly_on_grid(numbers: Numbers, scorer: DriftScorer) -> bool:
    """Tells whether numbers have no more digits than usual. Ones that have merely grown gain some by a division."""
    if not len(numbers) or not all(steps := [each.step or 0 for each in scorer.filled if len(each.nonzero)]):
        return True
    return bool(np.mean(np.abs((multiples := numbers / min(steps)) - multiples.round()) < 1e-3) > _MOSTLY)


def _bins(numbers: Numbers) -> Places:
    """Returns each number's bin, by its sign and the logarithm of its size."""
    sizes = (np.log(np.abs(numbers).clip(min=1e-300)) * _BINS_A_FOLD + _BINS // 2).clip(4, _BINS - 5)
    return np.asarray(sizes.astype(np.intp) + _BINS * (numbers < 0))


def _sign_dropped(case: Case, name: str, own: Values, scorer: DriftScorer) -> Iterator[Suspicion]:
    usual = min(float(np.mean(each.numbers < 0)) for each in scorer.filled if len(each.numbers))
    if own.numbers[0] < 0 or usual < _OFTEN_NEGATIVE:
        return
    unsigned = DriftScorer([each.mapped(np.abs) for each in scorer.filled])
    if unsigned.distance(own) <= IN_LINE:
        evidence = f"{name} has no negative value, where at least {usual:.0%} are nearby, but has their usual sizes"
        replay = partial(Sample.mapped, name=name, change=np.abs)
        yield Suspicion("unit_change", name, 6.5 - case.discounts[name], evidence, replay=replay)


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
    near = sorted(sizes - {1}, key=lambda size: (abs(math.log(float(size) / usual)), size))[: 2 * _TRIED]
    signed = [sign * size for size in near for sign in (1, -1)]
    levels = {factor: scorer.level(np.sort(own.quantiles / float(factor))) for factor in signed}
    signed.sort(key=levels.__getitem__)
    # A factor that leaves the level much further off than it is has no chance.
    furthest = 3 * max(scorer.level(own.quantiles), IN_LINE)
    return [Fraction(1), Fraction(-1), *(factor for factor in signed[:_TRIED] if levels[factor] < furthest)]


def _try(conversion: _Conversion, own: Values, scorer: DriftScorer) -> _Trial:
    undone, factor = own.mapped(conversion.undo), conversion.factor
    if conversion.words and (not len(undone.nonzero) or scorer.level(undone.quantiles) > 2 * IN_LINE):
        return _Trial(conversion, undone, math.inf, False, -math.inf)
    level, digits = scorer.level(undone.quantiles), _digits_cost(undone, scorer)
    size = max(abs(factor), 1 / abs(factor))
    rarity = 0 if size == 1 else _RARER["known" if _is_known(size) else "other"]
    rarity += (factor < 0) * _RARER["known" if size == 1 else "other"]
    rarity = _RARER["zero point"] if conversion.words else rarity
    odds = -2 * math.log1p(level**2 / 3) - 1.5 * math.log1p(scorer.values.distance(undone)) - (digits or 0) - rarity
    odds += _CLEAR * _has_one_sign(undone, scorer)
    return _Trial(conversion, undone, level, digits == 0, odds)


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
        rival = "another zero point" if second.conversion.words else f"a factor of {_as_text(second.factor)}"
        yield "no change fits nearly as well" if second.conversion == _Conversion(Fraction(1)) else f"{rival} fits too"
    if best.conversion.words and not (best.on_grid and distinct >= _FEWEST_FOR_ANY and best.level <= IN_LINE):
        yield "only its level suggests that zero point, and its digits do not bear it out"
    if best.level > 2 * IN_LINE:
        yield "undone, its values are still unlike the usual ones"
    spreads = [each.spread for each in scorer.filled]
    if size != 1 and distinct >= _FEWEST_FOR_ANY and not min(spreads) / 2 <= best.undone.spread <= 3 * max(spreads):
        yield "undone, its values are not spread as they usually are"
    is_plain = _is_known(size) and not 1 / 10 < size < 10
    is_pinned = len(scorer.levels.points) > 2 and scorer.levels.usual < _STEADY and best.level <= IN_LINE
    if size != 1 and not (best.on_grid and (is_plain or distinct >= _FEWEST_FOR_ANY)) and not (is_plain and is_pinned):
        yield "only its size suggests that factor, and its digits do not bear it out"
    if size > 1 and not best.conversion.words and _has_mixed_factors(best, scorer):
        yield "some of its values seem to have a smaller factor, as when a decimal mark is dropped"
    if size != 1 and _is_lone(best.undone):
        yield "it has only zeros and one other value, which may be a stray"
    if _is_flat(best.undone, scorer):
        yield "it has one value where it usually has several, so that may be a placeholder"
    if size != 1 and not is_plain and best.level > IN_LINE:
        yield "undone, its values are not close enough to the usual ones for so odd a factor"
    has_one_sign = _has_one_sign(best.undone, scorer)
    if agreement is not None and agreement * (1 if best.factor > 0 else -1) < (0 if has_one_sign else 0.4):
        yield "undone, it still does not go with the other columns as it usually does"
    if best.factor < 0 and agreement is None and not has_one_sign:
        yield "it usually has values of both signs"
    if best.factor < 0 and not _has_both_signs(best.undone) and any(map(_has_both_signs, scorer.filled)):
        yield "it has values of both signs nearby, and now of only one, so the sign may have been dropped"


def _commoner(best: _Trial, trials: Sequence[_Trial]) -> tuple[str, ...]:
    """Objects to an odd factor where a well-known one restores the level. One value with a digit more can mislead."""
    known = (each for each in trials if _is_known(abs(each.factor)) and each.level <= min(IN_LINE, best.level + 1))
    # Digits mislead only by a simple multiple.
    known = (each for each in known if max(abs(each.factor / best.factor).as_integer_ratio()) <= _SIMPLE)
    rival = None if abs(best.factor) == 1 or _is_known(abs(best.factor)) else next(known, None)
    return (f"a factor of {_as_text(rival.factor)} fits too",) if rival and not best.conversion.words else ()


def _has_mixed_factors(trial: _Trial, scorer: DriftScorer) -> bool:
    """Tells whether, undone, some values are smaller than any usual one, or too few end in a 0.

    A dropped decimal mark makes 495 of 4.95, but 49 of 4.90.
    """
    own, *usual = (np.unique(np.abs(each.nonzero)) for each in (trial.undone, *scorer.filled) if len(each.nonzero))
    least = min(each[0] for each in usual)
    if own[0] < least / _STRAY and least > scorer.size / _NEAR_ZERO:
        return True
    if not trial.undone.grid or not (places := trial.undone.grid[0]) or trial.factor.numerator % 10:
        return False
    share, *others = (float(np.mean((each * 10**places).round() % 10 == 0)) for each in (own, *usual))
    seen, expected = share * len(own), median(others) * len(own)
    return seen < expected and (expected - seen) ** 2 / (expected + seen) > _NO_CHANCE


def _has_both_signs(values: Values) -> bool:
    return len(values.nonzero) > 0 and values.nonzero[0] < 0 < values.nonzero[-1]


def _is_lone(values: Values) -> bool:
    return len(np.unique(values.nonzero)) == 1 and 2 * len(values.nonzero) < len(values.numbers)


def _is_flat(values: Values, scorer: DriftScorer) -> bool:
    return len(values.shares) == 1 < values.present and median(len(each.shares) for each in scorer.filled) > 2


def _has_one_sign(undone: Values, scorer: DriftScorer) -> bool:
    """Tells whether nearly all values have one sign, or the same values come each time."""
    negatives = [float((each.nonzero < 0).mean()) for each in (undone, *scorer.filled) if len(each.nonzero)]
    return max(negatives) < 0.15 or min(negatives) > 0.85 or scorer.values.new(undone) == 0 == scorer.levels.usual


def _undoing(name: str, trial: _Trial) -> Rescale:
    places = trial.undone.grid[0] if trial.undone.grid and pa.types.is_floating(trial.undone.type) else None
    factor, conversion = trial.factor, trial.conversion
    if conversion.words:
        divide, multiply = factor.as_integer_ratio()
        return Rescale(
            column=name,
            subtract=conversion.after,
            multiply=multiply,
            divide=divide,
            add=conversion.before,
            places=places,
        )
    if abs(factor) == 1:
        return Rescale(column=name, multiply=-1)
    if Fraction(str(float(factor))) == factor and (abs(factor) > 1 or abs(factor) in _KNOWN):
        return Rescale(column=name, divide=float(factor), places=places)
    if Fraction(str(float(1 / factor))) == 1 / factor:
        return Rescale(column=name, multiply=float(1 / factor), places=places)
    return Rescale(column=name, multiply=factor.denominator, divide=factor.numerator, places=places)


def _as_text(factor: Fraction) -> str:
    return f"{float(factor):,.10g}"

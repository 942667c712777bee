"""Suspects two columns that have been swapped."""

from collections.abc import Iterator
from statistics import median

import numpy as np

from wap.core.profile.model import Form
from wap.features.diagnosis.case import Case, Fix, Suspicion
from wap.features.diagnosis.drift import IN_LINE
from wap.features.diagnosis.sample import Sample
from wap.recipe import Recipe, Swap

_FEWEST_PAIRS = 5
_CLEAR = 1.5  # of strangeness that a swap must take away, beyond what any other would


def swapped_columns(case: Case) -> Iterator[Suspicion]:
    types = {name: case.sample[name].type for name in case.comparable}
    alike = ((a, b) for a in reversed(case.suspects) for b in types if types[a] == types[b] and a != b)
    pairs = {frozenset(pair): pair for pair in alike}
    gains = sorted(((_gain(case, *pair), pair) for pair in pairs.values()), reverse=True)
    if not gains or gains[0][0] < 1:
        return
    gain, (one, other) = gains[0]
    left = max(case.scorer(one).distance(case.sample[other]), case.scorer(other).distance(case.sample[one]))
    reversal, against = _reversal(case, one, other), []
    if left > 3 * IN_LINE:
        against.append("swapped back, they are still unlike their usual values")
    if _is_flattened(case, one, other) or _is_flattened(case, other, one):
        against.append("one of them has far fewer distinct values than either has had")
    if reversal < -1:
        against.append("they stand in their usual order")
    if not reversal > 1 and min(_own_gain(case, one, other), _own_gain(case, other, one)) < 0.2:
        against.append("one of them looks as usual where it is")
    rival = next((each for each, pair in gains[1:] if {one, other} & set(pair)), 0)
    if gain - max(rival, 0) < _CLEAR:
        against.append("another pair of columns fits nearly as well" if rival > 0 else "they differ little")
    is_plausible = left <= 3 * IN_LINE and (
        reversal > 1 or min(_own_gain(case, one, other), _own_gain(case, other, one)) > 0
    )
    weight = 3 + (min(gain, 4) + 1.5 + 1.5 * (not against) if is_plausible else min(gain / 8, 1))
    weight -= min(case.discounts.get(one, 9), case.discounts.get(other, 9))
    evidence = f"{one} looks as {other} does in {case.nearby}, and {other} as {one}"
    evidence += "; the one that is usually the smaller is now the larger" * (reversal > 1)
    fix = Fix(Recipe.of(Swap(column=one, other=other)), next(iter(against), None))
    yield Suspicion(
        "swapped_columns", one, weight, evidence, tuple(against), fix, other, lambda s: _swapped(s, one, other)
    )


def _swapped(sample: Sample, one: str, other: str) -> Sample:
    return sample.with_column(one, sample.flat[other]).with_column(other, sample.flat[one])


def _is_flattened(case: Case, name: str, other: str) -> bool:
    """Tells whether a column has lost distinct values, which a swap never does."""
    own, usual = case.sample[name], [*case.scorer(name).filled, *case.scorer(other).filled]
    fewest = min((len(each.shares) * min(own.present / each.present, 1) for each in usual), default=0)
    return len(own.shares) < fewest / 2


def _gain(case: Case, one: str, other: str) -> float:
    return _own_gain(case, one, other) + _own_gain(case, other, one) + _reversal(case, one, other)


def _own_gain(case: Case, name: str, other: str) -> float:
    """Returns how much less strange a column is with the other's values."""
    scorer = case.scorer(name)
    return scorer.strangeness(case.sample[name]) - scorer.strangeness(case.sample[other])


def _reversal(case: Case, one: str, other: str) -> float:
    """Scores above 0 if two columns with overlapping ranges stand in the reverse of their usual order in a row."""
    if case.sample[one].form not in (Form.NUMBER, Form.TIME) or (own := _share_below(case.sample, one, other)) is None:
        return 0
    usual = [share for each in case.having(one, other) if (share := _share_below(each, one, other)) is not None]
    if not usual:
        return 0
    noise = 0.03 + median(abs(share - median(usual)) for share in usual) + 0.5 / np.sqrt(case.sample[one].present)
    as_is, swapped = (min(abs(each - share) for share in usual) / noise for each in (own, 1 - own))
    # Where one is far above the other, any great change of either turns them.
    is_close = max(case.scorer(one).level(case.sample[other].quantiles), 0) <= 3 * IN_LINE
    return 1.5 * float(np.log1p(as_is) - np.log1p(swapped)) * is_close


def _share_below(sample: Sample, one: str, other: str) -> float | None:
    first, second = sample[one].drawn.numbers, sample[other].drawn.numbers
    below, above = np.count_nonzero(first < second), np.count_nonzero(first > second)
    return float(below / (below + above)) if below + above >= _FEWEST_PAIRS else None


def correlation(sample: Sample, one: str, other: str) -> float:
    """Returns the rank correlation of two columns, or 0 where it cannot be told."""
    both = np.array([sample[one].drawn.numbers, sample[other].drawn.numbers])
    both = both[:, np.isfinite(both).all(axis=0)]
    ranks = np.array([(order := np.sort(row)).searchsorted(row) + order.searchsorted(row, "right") for row in both])
    return float(np.corrcoef(ranks)[0, 1]) if both.shape[1] >= _FEWEST_PAIRS and ranks.std(axis=1).all() else 0

"""Suspects faults that destroy values, so that the right ones cannot be known: nulls, defaults, outliers, shifts."""

import math
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from heapq import nlargest
from statistics import median

import numpy as np

from wap.core.model.words import figure
from wap.core.profile.columns import typical_step
from wap.core.profile.model import Form
from wap.core.profile.vectors import Flags
from wap.core.sql.text import quote
from wap.features.diagnosis.case import Case, Doubt, Edit, Fix, Suspicion, like_held, saturating
from wap.features.diagnosis.drift import IN_LINE, DriftScorer
from wap.features.diagnosis.sample import Sample, Values
from wap.features.diagnosis.spelling import resembles
from wap.recipe import Impute, Quarantine, Recipe

_PILED_UP = 0.08  # of the values, beyond the most that a neighbour has of the same one
_ODD_PILE = 0.045  # the same, for a value that is unlike any usual one; fewer are outliers
_LONE = 2.5  # times the rise of any other value; a default is the only one that piles up
_FEWEST_ROUNDED = 3  # distinct numbers; fewer are round by chance
_ALL_NEW = 0.999  # of the values
_COMPARED, _ALIKE = 200, 0.6  # characters of two texts, and the share that they must have in common
_COMMON = 12  # values, among which a default is looked for
_MONTH = 31 * 86_400  # seconds
_SENTINELS = {sign * (10.0**digits - 1) for digits in range(3, 10) for sign in (1, -1)}
_SENTINELS |= {2.0**bits - 1 for bits in (15, 16, 31, 32, 63)}  # where a type of integer ends
_SCATTERED = 5  # times the widest spread of a neighbour
_COARSER = 2.5  # times the coarsest steps of a neighbour
_STRAYS = 0.01  # of the values may lie far out on any day
_FAR = 10  # times the whole range of the neighbours, beyond its ends
_FEW = 0.15  # of the values; more are no outliers


def nulls(case: Case) -> Iterator[Suspicion]:
    for name, own, scorer in case.suspect_columns():
        usual = median(each.nulls for each in scorer.neighbours)
        if own.nulls <= usual + 0.01:
            continue
        weight = 3 + 3.5 * saturating(2 * scorer.distances(own)["nulls"]) + 2 * min(own.nulls - usual, 0.5)
        weight = case.at_least_likely(weight, "nulls", name) + 0.5  # nothing but nulls can make a value null
        seen = max(each.nulls for each in scorer.neighbours) >= own.nulls
        evidence = f"{name} is null in {own.nulls:.1%} of the rows, and usually in {usual:.1%}"
        fix = Fix(Recipe.of(Impute(column=name))) if case.contract.imputation(name) else None
        against = ("a nearby partition has as many",) * seen
        # The values that were lost need not be like those that are left.
        undo, replay = partial(_without, kept=own.drawn.hashes != 0), like_held(case, name, in_order=True)
        yield Suspicion("nulls", name, weight - case.discounts[name], evidence, against, fix, None, undo, replay)


def default_value(case: Case) -> Iterator[Suspicion]:
    for name, own, scorer in case.suspect_columns():
        if not own.shares or not scorer.filled:
            continue
        common = nlargest(_COMMON, own.shares, key=own.shares.__getitem__)
        usual = {value: max(each.shares.get(value, 0) for each in scorer.filled) for value in common}
        odd = {value: _is_odd(value, own, scorer) for value in common}
        value, *others = sorted(
            common,
            key=lambda v: (
                (usual[v] - own.shares[v])
                * (
                    1
                    + 20
                    * (odd[v] and (own.shares[v] * own.present > 1.5 or v in _SENTINELS) and own.shares[v] >= _ODD_PILE)
                )
            ),
        )
        share = own.shares[value]
        excess, is_odd = share - usual[value], odd[value]
        fewest = 0.5 if value in _SENTINELS else 1.5 if is_odd and own.form is Form.NUMBER else 2.5
        if (excess * (1 - own.nulls) < _ODD_PILE if is_odd else excess < _PILED_UP) or excess * own.present < fewest:
            continue
        if case.focus and share < 0.5:  # a segment's default is in most of its rows
            continue
        weight, against = 6.5 + 3 * min(excess, 0.4), []
        commonest = median(max(each.shares.values(), default=0) for each in scorer.filled)
        rivals = (other for other in others if odd[other] or not is_odd)
        is_lone = all(own.shares[other] - usual[other] < excess / _LONE for other in rivals)
        if isinstance(value, str) and (resembles(value, scorer.values.known) or _succeeds_one(value, own, scorer)):
            weight -= 4 - 1.5 * (share > 0.95 and value in scorer.values.known)
            against.append("it is, or is like, one of the usual values")
        elif not is_odd and value != 0:
            weight -= 1.2 if is_lone and share > 1.5 * commonest else 4.4
            against.append("it lies among the usual values")
        elif not is_lone:
            weight -= 2.5
            against.append("other values have become common too")
        if isinstance(value, str) and others and scorer.values.new(own) > _ALL_NEW > scorer.values.usual[-1]:
            weight -= 2.5
            against.append("its other values are new too")
        if is_odd and isinstance(value, str) and commonest > 0.95 and len(scorer.values.known) > len(scorer.filled) / 2:
            weight -= 2
            against.append(f"{name} has another value in most partitions")
        if value != 0 and commonest > 0.8 * excess and not is_odd:
            weight -= 0.5
            against.append(f"{name} often has one value as many times")
        text = "one time" if own.form is Form.TIME else case.show(name, value)
        evidence = f"{name} is {text} in {share:.0%} of its values, and nearby in at most {usual[value]:.0%}"
        for remark, replay in _pilings(case, name, value, excess / (1 - usual[value]), is_odd):
            weighed = weight - case.discounts[name] - 0.01 * bool(remark)
            yield Suspicion("default_value", name, weighed, evidence + remark, tuple(against), replay=replay)


def _succeeds_one(text: str, own: Values, scorer: DriftScorer) -> bool:
    """Tells whether a text has taken the place of a usual one that has most of its characters."""
    gone = (
        each for each, share in scorer.filled[0].texts.items() if share > own.texts[text] / 2 and each not in own.texts
    )
    return any(SequenceMatcher(None, each[:_COMPARED], text[:_COMPARED]).ratio() > _ALIKE for each in gone)


def _pilings(case: Case, name: str, value: str | float, share: float, is_odd: bool) -> Iterator[tuple[str, Edit]]:
    """Yields the ways in which a value may have piled up: in place of any others, or as a limit on them."""
    own = case.sample[name]

    def anywhere(sample: Sample) -> Sample:
        struck = sample.chosen(share)
        if own.form is Form.TIME:
            return sample.mapped(name, lambda numbers: np.where(struck, float(value), numbers))
        return sample.with_column(name, case.sample.flat[name][int(own.equals(value).argmax())], struck)

    yield "", anywhere
    if own.form in (Form.NUMBER, Form.TIME) and not is_odd and value in (min(own.shares), max(own.shares)):
        side = "above" if value == max(own.shares) else "below"
        yield f". None lies {side} it, as if it were a limit", like_held(case, name, in_order=True)


def _is_odd(value: str | float, own: Values, scorer: DriftScorer) -> bool:
    """Tells whether a value is unlike those that the column usually has."""
    if isinstance(value, str) or value in scorer.values.known:
        return value not in scorer.values.known
    ends = [each.numbers[[0, -1]] for each in scorer.filled if len(each.numbers)] or [np.zeros(2)]
    (low, high), width = (
        np.median(ends, axis=0),
        float(np.ptp(np.sort(ends, axis=0)[len(ends) // 8 : len(ends) - len(ends) // 8])),
    )
    if own.form is Form.TIME:
        return not low - width - _MONTH <= value <= high + width + _MONTH
    return not low - width * (low < 0 or value >= 0) <= value <= high + width or value in _SENTINELS


def less_detail(case: Case) -> Iterator[Suspicion]:
    """Suspects numbers or times that were rounded: they are coarser than ever, and lie where they did."""
    for name, own, scorer in case.suspect_columns(Form.NUMBER, Form.TIME):
        filled = [each for each in scorer.filled if len(each.numbers)]
        if not len(own.numbers) or not filled or (own.form is Form.NUMBER and len(own.shares) < _FEWEST_ROUNDED):
            continue
        step = _step(own)
        if (coarser := step / max(map(_step, filled))) < _COARSER ** (1 + (len(own.shares) < 2 * _FEWEST_ROUNDED)):
            continue
        if own.form is Form.TIME and step * len(own.shares) < min(each.spread for each in filled):
            continue  # rounding would have left more values
        low, high = _range(scorer, _STRAYS)
        reach = (high - low) / 2 + (step if own.form is Form.TIME else min(step, max(abs(low), abs(high)) / 2))
        if np.mean((own.numbers < low - reach) | (own.numbers > high + reach)) > 5 * _STRAYS:
            continue
        weight = 5.5 + min(math.log(coarser), 2) + (case.discount("step", "whole") == 0 or own.form is Form.TIME)
        evidence = f"{name} lies where it usually does, but its steps are {coarser:,.0f} times as coarse as any nearby"
        yield Suspicion(
            "format_change", name, weight - case.discounts[name], evidence, replay=like_held(case, name, in_order=True)
        )


def _step(values: Values) -> float:
    if values.form is Form.TIME:
        return float(np.gcd.reduce((values.numbers % 86_400 * 1e3).round().astype(np.int64), initial=86_400_000)) / 1e3
    return math.exp(typical_step(values.numbers, values.form))


def _range(scorer: DriftScorer, trimmed: float = 0) -> tuple[float, float]:
    """Returns the ends of the neighbours' values, without a `trimmed` share at either end of each."""
    filled = [each.numbers for each in scorer.filled if len(each.numbers)] or [np.zeros(1)]
    ends = np.array([each[[cut := int(trimmed * len(each)), -1 - cut]] for each in filled])
    return float(ends.min()), float(ends.max())


def outliers(case: Case) -> Iterator[Suspicion]:
    for name, own, scorer in case.suspect_columns(Form.NUMBER):
        if not len(own.numbers) or not scorer.filled:
            continue
        peaks = [c for c in case.checks if c.column == name and c.evidence.get("metric") == "peak"]
        low, high = _fences(own, scorer, _FAR)
        if peaks and low <= own.numbers[0] and own.numbers[-1] <= high:  # a neighbour has a wild value too
            low, high = _fences(own, scorer, 1)
        with np.errstate(invalid="ignore"):
            inside = (own.drawn.numbers >= low) & (own.drawn.numbers <= high)
        far = own.present - int(inside.sum())
        if far > max(_FEW * own.present, 1) or not (far or (peaks and not case.sample.is_whole)):
            continue
        is_calm = scorer.level(own.where(inside).quantiles) <= 2 * IN_LINE
        against = ("the other values have moved too",) * (not is_calm) + ("real values can be extreme",)
        evidence, fix = f"{max(far / own.present, 0.001):.1%} of {name} lies far outside its usual range", None
        if name not in case.hidden:
            evidence += " of {} to {}".format(*map(figure, _range(scorer)))
            condition = f"NOT ({quote(name)} BETWEEN {low:.3e} AND {high:.3e})"
            doubt = _in_between(name, _fences(own, scorer, 1), (low, high))
            fix = Fix(Recipe.of(Quarantine(where=condition)), None if is_calm else against[0], doubt)
        strays = own.where(~inside)
        is_a_pile = len(strays.shares) == 1 and far >= max(
            _ODD_PILE * len(inside), 2 - bool(strays.shares.keys() & _SENTINELS)
        )
        weight = (
            6 + 1.5 * is_calm - 2 * is_a_pile - 1.5 * (far > max(_ODD_PILE * len(inside), 2)) - case.discounts[name]
        )
        undo = partial(_without, kept=inside | (own.drawn.hashes == 0))
        yield Suspicion("outliers", name, weight, evidence, against, fix, undo=undo)


def _without(sample: Sample, kept: Flags) -> Sample:
    """Returns the rows whose values were spared, standing for all."""
    return replace(sample.where(kept), rows=sample.rows)


def _in_between(name: str, near: tuple[float, float], far: tuple[float, float]) -> Doubt:
    def condition(value: str) -> str:
        return f"{value} BETWEEN {far[0]:.3e} AND {far[1]:.3e} AND {value} NOT BETWEEN {near[0]:.3e} AND {near[1]:.3e}"

    return Doubt(name, condition, "it would leave values that are far out too, so the wrong ones cannot be told apart")


def _fences(own: Values, scorer: DriftScorer, ranges: float) -> tuple[float, float]:
    low, high = _range(scorer)
    reach = ranges * max(high - low, abs(float(np.median(own.numbers))) / _FAR, max(abs(low), abs(high)) / _FAR)
    return low - reach, high + reach


def shift(case: Case) -> Iterator[Suspicion]:
    """Suspects that a column's values are well formed, but at another level or in another mix."""
    for name, own, scorer in case.suspect_columns():
        if not own.present or not scorer.filled or not len(own.numbers):
            continue
        distances = scorer.distances(own)
        if own.form is Form.TEXT:
            distance = scorer.mix(own) if distances["new"] <= IN_LINE else 0
        else:
            distance = max(distances["level"], distances["zeros"])
        findings = [check for check in case.checks if name in (check.column, check.evidence.get("other_column"))]
        weight = 2.9 + 2.2 * saturating(distance) + 0.15 * min(len(findings), 5) - case.discounts[name]
        evidence = f"{name} lies {distance:,.1f} times as far from nearby partitions as they do from each other"
        weight = case.at_least_likely(weight, "shift", name) if own.form is not Form.TEXT or distance else weight
        against = ["the world may really have changed"]
        if own.form is not Form.TEXT and own.spread > _SCATTERED * max(each.spread for each in scorer.filled) > 0:
            weight -= 1.2
            against.append("its values have not just moved, but are scattered far more widely")
        if own.form is Form.TEXT:
            evidence = f"the mix of {evidence}"
        elif name not in case.hidden and own.form is Form.NUMBER:
            evidence += f"; its median is {figure(own.median)}, and usually {figure(scorer.centre)}"
        elif name not in case.hidden and own.form is Form.TIME:
            hours = (own.median - scorer.centre) / 3600
            evidence += f"; its median is {abs(hours):,.1f} hours {'later' if hours > 0 else 'earlier'} than usual"
        # Values that were moved keep their order, and so their ties to other columns. Ones that were replaced do not.
        for in_order in (True, False)[: 1 + (case.discount("fit", "correlation", "dependence") < case.discount())]:
            replay = like_held(case, name, in_order=in_order)
            yield Suspicion("shift", name, weight, evidence, tuple(against), replay=replay)

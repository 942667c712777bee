"""Detects faults that destroy values, so that the right ones cannot be known: nulls, defaults, outliers, shifts."""

from collections.abc import Iterator
from statistics import median

import numpy as np

from wap.core.model.words import figure
from wap.core.profile.model import Form
from wap.core.sql.text import quote
from wap.features.diagnosis.case import Case, Fix, Suspicion, saturating
from wap.features.diagnosis.drift import IN_LINE, DriftScorer
from wap.features.diagnosis.sample import Values
from wap.features.diagnosis.spelling import resembles
from wap.recipe import Impute, Quarantine, Recipe

_PILED_UP = 0.08  # of the values, beyond the most that a neighbour has of the same one
_FAR = 10  # times the whole range of the neighbours, beyond its ends
_FEW = 0.15  # of the values; more are no outliers


def nulls(case: Case) -> Iterator[Suspicion]:
    for name, own, scorer in case.suspect_columns():
        usual = median(each.nulls for each in scorer.neighbours)
        if own.nulls <= usual + 0.01:
            continue
        weight = 3 + 3.5 * saturating(2 * scorer.distances(own)["nulls"]) + 2 * min(own.nulls - usual, 0.5)
        seen = max(each.nulls for each in scorer.neighbours) >= own.nulls
        evidence = f"{name} is null in {own.nulls:.1%} of the rows, and usually in {usual:.1%}"
        fix = Fix(Recipe.of(Impute(column=name))) if case.contract.imputation(name) else None
        against = ("a nearby partition has as many",) * seen
        yield Suspicion("nulls", name, weight - case.discounts[name], evidence, against, fix)


def default_value(case: Case) -> Iterator[Suspicion]:
    for name, own, scorer in case.suspect_columns():
        if not own.shares or not scorer.filled:
            continue
        common = sorted(own.shares, key=lambda value: -own.shares[value])[:3]
        usual = {value: max(each.shares.get(value, 0) for each in scorer.filled) for value in common}
        value = max(common, key=lambda value: own.shares[value] - usual[value])
        share = own.shares[value]
        excess = share - usual[value]
        if excess < _PILED_UP or excess * own.present < 2.5:
            continue
        weight, against = 6.5 + 3 * min(excess, 0.4), []
        if isinstance(value, str) and resembles(value, scorer.values.known):
            weight -= 4
            against.append("it is, or is like, one of the usual values")
        elif value != 0 and not isinstance(value, str) and _is_ordinary(value, scorer):
            weight -= 4.4
            against.append("it lies among the usual values")
        if value != 0 and median(max(each.shares.values(), default=0) for each in scorer.filled) > 0.8 * excess:
            weight -= 0.5
            against.append(f"{name} often has one value as many times")
        text = "one time" if own.form is Form.TIME else case.show(name, value)
        evidence = f"{name} is {text} in {share:.0%} of its values, and nearby in at most {usual[value]:.0%}"
        yield Suspicion("default_value", name, weight - case.discounts[name], evidence, tuple(against))


def _is_ordinary(value: float, scorer: DriftScorer) -> bool:
    low, high = _range(scorer)
    return low - (high - low) * (low < 0 or value >= 0) <= value <= high + (high - low)


def _range(scorer: DriftScorer) -> tuple[float, float]:
    filled = [each.numbers for each in scorer.filled if len(each.numbers)] or [np.zeros(1)]
    return float(min(each[0] for each in filled)), float(max(each[-1] for each in filled))


def outliers(case: Case) -> Iterator[Suspicion]:
    for name, own, scorer in case.suspect_columns(Form.NUMBER):
        if not len(own.numbers) or not scorer.filled:
            continue
        low, high = _fences(own, scorer)
        with np.errstate(invalid="ignore"):
            inside = (own.drawn.numbers >= low) & (own.drawn.numbers <= high)
        far = own.present - int(inside.sum())
        peaked = any(c.column == name and c.evidence.get("metric") == "peak" for c in case.checks)
        if far > max(_FEW * own.present, 1) or not (far or (peaked and not case.sample.is_whole)):
            continue
        is_calm = scorer.level(own.where(inside).quantiles) <= 2 * IN_LINE
        against = ("the other values have moved too",) * (not is_calm) + ("real values can be extreme",)
        evidence, fix = f"{max(far / own.present, 0.001):.1%} of {name} lies far outside its usual range", None
        if name not in case.hidden:
            evidence += " of {} to {}".format(*map(figure, _range(scorer)))
            condition = f"NOT ({quote(name)} BETWEEN {low:.3e} AND {high:.3e})"
            fix = Fix(Recipe.of(Quarantine(where=condition)), None if is_calm else against[0])
        yield Suspicion("outliers", name, 6 + 1.5 * is_calm - case.discounts[name], evidence, against, fix)


def _fences(own: Values, scorer: DriftScorer) -> tuple[float, float]:
    low, high = _range(scorer)
    reach = _FAR * max(high - low, abs(float(np.median(own.numbers))) / _FAR, max(abs(low), abs(high)) / _FAR)
    return low - reach, high + reach


def shift(case: Case) -> Iterator[Suspicion]:
    for name, own, scorer in case.suspect_columns(Form.NUMBER, Form.TIME, Form.FLAG):
        usual = [float(np.median(each.numbers)) for each in scorer.filled if len(each.numbers)]
        if not len(own.numbers) or not usual:
            continue
        distance = max(scorer.distances(own)[measure] for measure in ("level", "zeros"))
        findings = [check for check in case.checks if name in (check.column, check.evidence.get("other_column"))]
        weight = 2.5 + 2.2 * saturating(distance) + 0.25 * min(len(findings), 5) - case.discounts[name]
        evidence = f"{name} lies {distance:,.1f} times as far from nearby partitions as they do from each other"
        if name not in case.hidden and own.form is Form.NUMBER:
            evidence += f"; its median is {figure(float(np.median(own.numbers)))}, and usually {figure(median(usual))}"
        yield Suspicion("shift", name, weight, evidence, ("the world may really have changed",))

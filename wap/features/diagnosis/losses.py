"""Suspects lost rows: at random, more in one part of a column's range than in the rest, or all of one segment."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median

import numpy as np
import pyarrow as pa

from wap.core.model.words import counted
from wap.core.profile.model import Form
from wap.core.profile.vectors import Places, Vector
from wap.features.diagnosis.case import Case, Edit, Suspicion
from wap.features.diagnosis.drift import IN_LINE
from wap.features.diagnosis.places import categories
from wap.features.diagnosis.sample import Sample, Values

_SEGMENT = 0.04  # of the rows: the least that makes a value a segment
_NO_CHANCE = 5  # a loss of rows at random would miss the segment with a chance below exp(-this)
_MOST_SEGMENTS = 64
_BINS = 12  # parts of a column's range
_UNEVEN = 0.12  # of the usual rows must be missing from some parts, beyond the loss that all have
_CUT = 0.15  # of the usual span of times; its ends vary by less
_MOST_TRIED = 2  # columns
_SHORT_OF_ROWS = ("rows", "span", "gap")


def rows_lost(case: Case) -> Iterator[Suspicion]:
    findings = [check for check in case.checks if check.cause == "rows_lost" and "metric" in check.evidence]
    kept, against = (
        case.sample.rows / median(each.rows for each in case.neighbours),
        ("a quiet spell would look the same",),
    )
    if too_few := next((check for check in findings if check.column is None), None):
        weight = 5.8 - case.discount("rows")
        yield Suspicion("rows_lost", None, weight, too_few.message, against, replay=lambda each: each.some(kept))
    yield from _cut_short(case, kept, against)
    uneven = []
    for name in dict.fromkeys([*case.suspects, *(categories(case) if too_few else ())]):
        if found := _uneven_loss(case, name, kept):
            uneven.append(found)
    for lost, name, replay in sorted(uneven, key=lambda each: -each[0])[:_MOST_TRIED]:
        is_time = case.sample[name].form is Form.TIME
        weight = 5.7 - min(case.discount(*_SHORT_OF_ROWS), case.discounts.get(name, 9) + (0.5 if is_time else 1.2))
        weight -= (1 if is_time and findings else 3) * (kept > 1 - lost / 2)
        weight = case.at_least_likely(weight, "rows_lost", name) + 0.1 * is_time if kept < 1 else weight
        evidence = f"it has {kept:.0%} of the usual rows, and lacks them in some {'periods' if is_time else 'values'}"
        yield Suspicion("rows_lost", None, weight, f"{evidence} of {name} more than in others", against, replay=replay)


def _cut_short(case: Case, kept: float, against: tuple[str, ...]) -> Iterator[Suspicion]:
    """Suspects that a period's first or last rows are missing: its times cover only a part of the usual span."""
    for name, own, scorer in case.suspect_columns(Form.TIME):
        if not len(own.numbers) or not (ends := [each.numbers[[0, -1]] for each in scorer.filled if len(each.numbers)]):
            continue
        (start, end), (first, last) = np.median(ends, axis=0), own.numbers[[0, -1]]
        slack, covered = _CUT * (end - start), (last - first) / max(end - start, 1)
        if start - slack <= first < last <= end + slack and covered < 1 - _CUT and kept < 1 - (1 - covered) / 4:
            evidence = f"it has {kept:.0%} of the usual rows, and {name} covers {covered:.0%} of its usual span"
            replay = partial(_between, name=name, first=first, last=last)
            yield Suspicion("rows_lost", None, 5.8 - case.discounts[name], evidence, against, replay=replay)


def _between(sample: Sample, name: str, first: float, last: float) -> Sample:
    if name not in sample.names:
        return sample
    times = sample[name].drawn.numbers
    return sample.where((first <= times) & (times <= last))


def _uneven_loss(case: Case, name: str, kept: float) -> tuple[float, str, Edit] | None:
    """Returns the share of rows that a column's mix says are lost, and how to lose them. A loss adds no values."""
    own, usual = case.sample[name], case.scorer(name).filled
    if not own.present or not usual or own.nulls > max(each.nulls for each in usual) + _UNEVEN:
        return None
    if own.form is Form.TEXT:
        edges = np.unique(np.concatenate([each.codes[0] for each in usual]))
        if len(edges) > _MOST_SEGMENTS or case.scorer(name).values.distance(own) > IN_LINE:
            return None
    else:
        numbers = np.sort(np.concatenate([each.numbers for each in usual]))
        if not (len(numbers) and len(own.numbers)):
            return None
        if np.mean((own.numbers < numbers[0]) | (own.numbers > numbers[-1])) > _UNEVEN:
            return None
        edges = np.unique(numbers[(np.arange(1, _BINS + 1) * len(numbers) - 1) // _BINS])

    def bins(values: Values) -> Places:
        return edges.searchsorted(values.drawn.hashes if own.form is Form.TEXT else values.drawn.numbers)

    def shares(values: Values) -> Vector:
        return np.bincount(bins(values), minlength=len(edges) + 1) / len(values.drawn.hashes)

    expected = np.mean([shares(each) for each in usual], axis=0)
    ratios = shares(own) / expected.clip(min=1e-9)
    level = float(np.quantile(np.repeat(ratios, (expected * 200).astype(int)), 0.75))  # of the parts that lost least
    chances = (ratios / max(level, 1e-9)).clip(max=1)
    lost, gained = float(expected @ (1 - chances)), float(expected @ (ratios / max(level, 1e-9) - 1.5).clip(min=0))
    if lost < _UNEVEN + 1 / math.sqrt(own.present) or not level or gained > lost / 2:
        return None
    overall = min(kept / (1 - lost), 1)
    return lost, name, lambda each: each.some(chances[bins(each[name])] * overall if name in each.names else kept)


def segment_lost(case: Case) -> Iterator[Suspicion]:
    kept = case.sample.rows / median(each.rows for each in case.neighbours)
    is_short = any(check.cause == "rows_lost" for check in case.checks)
    for name in case.comparable if is_short else case.suspects:
        own, scorer = case.sample[name], case.scorer(name)
        is_coded = own.form in (Form.TEXT, Form.FLAG) or pa.types.is_integer(own.type)
        if not is_coded or not own.present or not scorer.filled or len(scorer.filled[0].shares) > _MOST_SEGMENTS:
            continue
        absent = (value for value in scorer.values.known if value not in own.shares)
        usual = {v: median(each.shares.get(v, 0) for each in scorer.filled[:5]) for v in absent}
        lost = sorted((value for value in usual if usual[value] >= _SEGMENT), key=lambda value: -usual[value])
        if not lost or own.present * -math.log(max(1 - usual[lost[0]], 1e-9)) < _NO_CHANCE:
            continue
        share, against = sum(usual[value] for value in lost), []
        # One value that accounts for the loss is a simpler story than several, or than a number.
        weight = 6.3 + 2 * min(usual[lost[0]], 0.5) - 0.5 * math.log(len(lost)) - 1.5 * (own.form is Form.NUMBER)
        weight -= min(case.discounts.get(name, 1), case.discount("rows") + 0.2)
        if max(scorer.distances(own)[measure] for measure in ("new", "nulls")) > IN_LINE and share > 0:
            weight -= 3
            against.append(f"{name} has new values or nulls, which may stand in their place")
        if kept > 1 - share / 3:
            weight -= 1.5
            against.append("it has as many rows as usual")
        elif kept < (1 - share) * 0.6:
            weight -= 1.5
            against.append("more rows are missing than that accounts for")
        value = case.show(name, lost[0]) + (f" or {counted(len(lost) - 1, 'other value')}" if lost[1:] else "")
        evidence = f"no row has {name} {value}, as {share:.0%} do nearby; it has {kept:.0%} of the usual rows"
        yield Suspicion("segment_lost", name, weight, evidence, tuple(against), replay=_without(name, lost))


def _without(name: str, lost: Sequence[str | float]) -> Edit:
    def replay(sample: Sample) -> Sample:
        return sample.where(~np.any([sample[name].equals(value) for value in lost], axis=0))

    return replay

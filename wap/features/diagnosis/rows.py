"""Detects faults of whole rows: old rows sent again, rows sent twice, and lost rows."""

import math
from collections.abc import Iterator
from statistics import median

import numpy as np
import pyarrow as pa

from wap.core.model.report import Kind
from wap.core.model.words import counted
from wap.core.profile.model import Form
from wap.features.diagnosis.case import Case, Fix, Suspicion
from wap.features.diagnosis.drift import IN_LINE
from wap.features.diagnosis.sample import Sample
from wap.recipe import Deduplicate, Recipe

_SENT_AGAIN = 0.3  # of the rows, beyond what neighbours share with each other
_REPEATED = 0.02  # of the rows, beyond the most of any neighbour
_FEWEST_DOUBLED = 20  # distinct rows; fewer can each have an even number of copies by chance
_SEGMENT = 0.04  # of the rows: the least that makes a value a segment
_NO_CHANCE = 5  # a loss of rows at random would miss the segment with a chance below exp(-this)
_MOST_SEGMENTS = 64


def stale(case: Case) -> Iterator[Suspicion]:
    others = [each for each in case.neighbours if each.names == case.sample.names and each.key != case.sample.key]
    if not others or case.discount("stale", "frozen") == case.discount():
        return
    source = max(others, key=lambda each: _shared(case.sample, each))
    usual = median([_shared(each, source) for each in others if each is not source][:3] or [0])
    if (share := _shared(case.sample, source)) - usual > _SENT_AGAIN or share == 1 > usual:
        evidence = f"{share:.0%} of its rows are those of {source.key}; nearby partitions have {usual:.0%} of them"
        against = ("some of its rows are new",) * (share < 1)
        yield Suspicion("stale", None, (11 if share == 1 else 6) - case.discount("stale", "frozen"), evidence, against)


def _shared(one: Sample, other: Sample) -> float:
    return float(np.isin(one.distinct_rows[0], other.distinct_rows[0]).mean())


def duplicates(case: Case) -> Iterator[Suspicion]:
    if case.discount("repeats", "rows") == case.discount():
        return
    share, usual = case.sample.repeats, max(each.repeats for each in case.neighbours)
    if share - usual < _REPEATED:
        return
    rows, usual_rows = case.sample.rows, median(each.rows for each in case.neighbours)
    weight, against = 7.5 - case.discount("repeats", "rows"), []
    if flattened := [name for name in case.suspects if _has_lost_variety(case, name)]:
        weight -= 4
        against.append(f"{flattened[0]} has lost its variety, which makes rows equal")
    if abs(math.log(rows * (1 - share) / usual_rows / (1 - usual))) < abs(math.log(rows / usual_rows)):
        weight += 1.5
    else:
        against.append("it has no more rows than usual")
    evidence = f"{share:.0%} of its rows are a copy of another; in {case.nearby} at most {usual:.1%} are"
    yield Suspicion("duplicates", None, weight, evidence, tuple(against), _deduplication(case, usual))


def _has_lost_variety(case: Case, name: str) -> bool:
    own, usual = case.sample[name], case.scorer(name).neighbours
    commonest = [max(each.nulls, (1 - each.nulls) * max(each.shares.values(), default=0)) for each in (own, *usual)]
    return commonest[0] - max(commonest[1:]) > 0.2


def _deduplication(case: Case, usual: float) -> Fix:
    if case.contract.key or not (usual or case.past_repeats()):
        return Fix(Recipe.of(Deduplicate()))
    copies = case.sample.distinct_rows[1]
    if 1 < (times := int(np.gcd.reduce(copies))) <= 1000 and len(copies) >= _FEWEST_DOUBLED:
        return Fix(Recipe.of(Deduplicate(sent=times)))
    objection = "this table has real rows that are equal, so copies cannot be told from them. If it has a key, state it"
    return Fix(Recipe.of(Deduplicate()), objection)


def rows_lost(case: Case) -> Iterator[Suspicion]:
    for check in case.checks:
        if check.cause == "rows_lost" and check.kind is Kind.ANOMALY:
            against = ("a quiet spell would look the same",)
            yield Suspicion("rows_lost", None, 5.8 - case.discount("rows"), check.message, against)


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
        yield Suspicion("segment_lost", name, weight, evidence, tuple(against))

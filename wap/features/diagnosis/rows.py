"""Suspects faults of whole rows: old rows sent again, and rows sent twice."""

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

import numpy as np

from wap.core.profile.sketch import Hashes
from wap.core.profile.vectors import Flags
from wap.features.diagnosis.case import Case, Fix, Suspicion
from wap.features.diagnosis.places import located
from wap.features.diagnosis.sample import Sample
from wap.recipe import Deduplicate, Recipe

_SENT_AGAIN = 0.04  # of the rows, beyond what neighbours share with each other
_REPEATED = 0.02  # of the rows, beyond the most of any neighbour
_FEWEST_DOUBLED = 20  # distinct rows; fewer can each have an even number of copies by chance
_PART = 0.8  # of the fewest rows nearby
_OF_A_PART = ("rows_lost", "segment_lost", "shift")  # what a column shows of it; a quiet day sent twice shows none
_OF_COPIES = ("repeats", "near_repeats", "copies", "rows")


def stale(case: Case) -> Iterator[Suspicion]:
    others = [each for each in case.neighbours if each.names == case.sample.names and each.key != case.sample.key]
    if not others or (discount := case.discount("stale", "frozen")) == case.discount():
        return
    source = max(others, key=lambda each: _shared(case.sample, each))
    usual = median([_shared(each, source) for each in others if each is not source][:3] or [0])
    if (share := _shared(case.sample, source)) - usual > _SENT_AGAIN + usual or share == 1 > usual:
        old = np.isin(case.sample.row_hashes(), source.row_hashes())
        evidence = f"{share:.0%} of its rows are those of {source.key}; nearby partitions have {usual:.0%} of them"
        against = ("some of its rows are new",) * (share < 1)
        found = Suspicion("stale", None, (11 if share == 1 else 9.5) - discount, evidence, against)
        yield located(case, replace(found, undo=lambda sample: sample.where(~old)), old)
    elif frozen := [c for c in case.checks if c.evidence.get("metric") == "frozen" and c.column in case.comparable]:
        # The rows differ, as when old ones are given a new time.
        yield Suspicion("stale", None if frozen[1:] else frozen[0].column, 7.5 - discount, frozen[0].message)


def _shared(one: Sample, other: Sample) -> float:
    return float(np.isin(one.distinct_rows[0], other.distinct_rows[0]).mean())


def duplicates(case: Case) -> Iterator[Suspicion]:
    if case.discount(*_OF_COPIES) == case.discount():
        return
    share, usual = case.sample.repeats, max(each.repeats for each in case.neighbours)
    altered = list(_altered_copies(case))
    yield from altered
    if share - usual >= _REPEATED:
        evidence = f"{share:.0%} of its rows are a copy of another; in {case.nearby} at most {usual:.1%} are"
        fix = _deduplication(case, usual)
        fix = replace(fix, objection="other rows are copies with a changed value") if altered else fix
        found = replace(_of_copies(case, _is_copy(case.sample.row_hashes()), usual, evidence), fix=fix)
        if _stand_in_for_others(case, usual):
            fix = replace(fix, objection="the copies stand in the place of other rows, which the source must send")
            found = replace(found, weight=max(found.weight, 8), against=(), fix=fix, explains_all=True)
        yield found


def _stand_in_for_others(case: Case, usual: float) -> bool:
    """Tells whether a part of the rows came over and over, as when a source serves its first page each time."""
    copies, fewest = case.sample.distinct_rows[1], min(each.rows for each in case.neighbours)
    is_even = copies.min() > 1 and np.quantile(copies, 1 - 2 * min(usual, 0.25)) <= copies.min() + 1
    is_a_part = any(check.holds and check.column and check.cause in _OF_A_PART for check in case.checks)
    return bool(is_even and is_a_part and case.sample.rows * (1 - case.sample.repeats) < _PART * fewest * (1 - usual))


def _altered_copies(case: Case) -> Iterator[Suspicion]:
    """Suspects copies that differ in one column, or else rows that repeat a column that is usually unique."""
    others, found = [each for each in case.neighbours if each.names == case.sample.names], []
    exact = _is_copy(case.sample.row_hashes()).mean()
    for name in case.sample.names if others and len(case.sample.names) > 2 else ():
        if (copies := _is_copy(case.sample.row_hashes(but=name))).mean() - exact >= _REPEATED:
            usual = [(_is_copy(each.row_hashes(but=name)).mean(), each.repeats) for each in others]
            if (excess := copies.mean() - exact - 1.5 * max(near - equal for near, equal in usual)) >= _REPEATED:
                found.append((excess, name, copies.mean(), max(usual)[0]))
    if found:
        _, name, share, most = max(found, key=lambda each: each[:2])
        evidence = f"{share:.0%} of its rows repeat another but for {name}; nearby at most {most:.1%} do"
        yield _of_copies(case, _poorer_copies(case.sample, name), most, evidence, but=name)
    elif key := next((c.column for c in case.checks if c.evidence.get("metric") == "copies"), None):
        own = case.sample[key]
        copies = _is_copy(own.drawn.hashes) & (own.drawn.hashes != 0)
        # A placeholder repeats one value many times, and copies repeat many values.
        if copies.mean() - exact > max(4 * max(own.shares.values(), default=0), _REPEATED):
            suspicion = _of_copies(case, copies, 0, f"{copies.mean():.0%} of its rows repeat the {key} of another")
            yield replace(suspicion, weight=suspicion.weight - 3)


def _is_copy(hashes: Hashes) -> Flags:
    found = np.ones(len(hashes), bool)
    found[np.unique(hashes, return_index=True)[1]] = False
    return found


def _poorer_copies(sample: Sample, name: str) -> Flags:
    """Marks the rows that repeat another but for a column. One that has a value there counts as the original."""
    order = (sample[name].drawn.hashes == 0).argsort(kind="stable")
    return np.asarray(_is_copy(sample.row_hashes(but=name)[order])[order.argsort()])


def _of_copies(case: Case, copies: Flags, usual: float, evidence: str, but: str | None = None) -> Suspicion:
    rows, usual_rows = case.sample.rows, median(each.rows for each in case.neighbours)
    weight, against, share = 7.5 - case.discount(*_OF_COPIES), [], float(copies.mean())
    if flattened := [name for name in case.suspects if name != but and _has_lost_variety(case, name)]:
        weight -= 4
        against.append(f"{flattened[0]} has lost its variety, which makes rows equal")
    if abs(math.log(rows * (1 - share) / usual_rows / (1 - usual))) < abs(math.log(rows / usual_rows)):
        weight += 1.5
    else:
        weight -= 1
        against.append("it has no more rows than usual")
    return Suspicion("duplicates", None, weight, evidence, tuple(against), undo=lambda sample: sample.where(~copies))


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

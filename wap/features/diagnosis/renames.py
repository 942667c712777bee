"""Detects a missing column that has come under another name, by names, types, profiles and values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

import pyarrow as pa

from wap.core.column_names import snake_case
from wap.core.profile.columns import form_of
from wap.core.sql.types import find_field, type_name
from wap.features.diagnosis.case import Case, Fix, Suspicion
from wap.features.diagnosis.drift import IN_LINE
from wap.recipe import Cast, Recipe, Rename

_MOST_COMPARED = 32  # missing columns, and new ones
_CLEAR = 1.0  # the lead of one new column over the next, in strangeness
_ABRIDGED = 0.9  # the likeness of a name to its abbreviation, or to itself with a word more
_ALIKE = 0.75  # from which two names speak for themselves
_UNLIKE = 0.4  # unrelated names share some letters
_TELLING_VALUES = 10  # distinct ones; fewer are shared by chance
_MOSTLY_KEPT = 0.5  # of the values that a column had


@dataclass(frozen=True)
class Renaming:
    old: str
    sent: str
    evidence: str
    against: tuple[str, ...]
    is_a_guess: bool  # as against one that is likely, though a person should look
    is_by_profile: bool  # alone: neither its name nor its values tie it to the old one


@dataclass(frozen=True)
class _Likeness:
    names: float  # from 0 to 1
    distance: float | None = None  # of its values from the old ones, if that can be told
    keeps_values: bool = False
    score: float = 0  # below 0 for none


def missing_columns(schema: pa.Schema, expected: pa.Schema) -> list[pa.Field]:
    return [field for field in expected if not find_field(schema, field.name)][:_MOST_COMPARED]


def renamed_column(case: Case) -> Iterator[Suspicion]:
    for each in renamings(case):
        expected = case.expected.field(each.old).type
        cast = [Cast(column=each.old, type=type_name(expected))] * (case.schema.field(each.sent).type != expected)
        fix = Fix(Recipe.of(Rename(column=each.sent, to=each.old), *cast), next(iter(each.against), None))
        weight = 6.5 if each.against else 9
        yield Suspicion("renamed_column", each.old, weight, each.evidence, each.against, fix, each.sent)


def renamings(case: Case) -> list[Renaming]:
    """Pairs missing columns with new ones, taking the likeliest pairs first."""
    new, lacked = missing_columns(case.expected, case.schema), {check.column for check in case.checks if check.holds}
    pairs = [(old, sent) for old in missing_columns(case.schema, case.expected) if old.name in lacked for sent in new]
    fits = {(old.name, sent.name): _likeness(case, old, sent) for old, sent in pairs}
    found, taken = [], set[str]()
    for (old, sent), fit in sorted(fits.items(), key=lambda item: (-item[1].score, item[0])):
        if fit.score >= 0 and not {old, sent} & taken:
            rivals = (fits[pair] for pair in fits if len({old, sent} & set(pair)) == 1 and not taken & set(pair))
            found.append(_renaming(old, sent, fit, any(_rivals(other, fit) for other in rivals)))
            taken |= {old, sent}
    return found


def _rivals(other: _Likeness, best: _Likeness) -> bool:
    return best.score - other.score < _CLEAR and not other.names < _ABRIDGED <= best.names


def _renaming(old: str, sent: str, fit: _Likeness, has_rival: bool) -> Renaming:
    is_like = fit.keeps_values or (fit.distance is not None and fit.distance <= IN_LINE)
    against = ["another column fits nearly as well"] * has_rival
    if fit.distance is None and fit.names < 1:
        against.append("there are no earlier values to compare it with")
    if fit.distance is not None and not is_like:
        against.append(f"its values are unlike those that {old} had")
    evidence = f"{old} is missing, and {sent} is new" + f" and has values like those that {old} had" * is_like
    is_a_guess = has_rival or (not is_like and fit.names < _ALIKE)
    return Renaming(old, sent, evidence, tuple(against), is_a_guess, fit.names < _UNLIKE and not fit.keeps_values)


def _likeness(case: Case, old: pa.Field, sent: pa.Field) -> _Likeness:
    names = _name_likeness(old.name, sent.name)
    if form_of(old.type) is not form_of(sent.type):
        return _Likeness(names, score=4 * names - 3)
    if case.held is None or sent.name not in case.held.names or not case.having(old.name):
        return _Likeness(names, score=4 * names - 2)
    scorer, values = case.scorer(old.name), case.held[sent.name]
    # More rows of other kinds change a profile, but leave the old values among the new.
    had = scorer.filled[0].shares if scorer.filled else {}
    keeps = len(had) >= _TELLING_VALUES and _MOSTLY_KEPT * len(had) <= len(had.keys() & values.shares.keys())
    keeps &= values.grid is None or values.grid[0] > 0  # small whole numbers are in any column of counts
    strangeness = scorer.strangeness(values)
    score = 4 * names + 3 - (min(strangeness, 3) if keeps else strangeness)
    return _Likeness(names, scorer.distance(values), keeps, max(score, 0) if names >= _ABRIDGED else score)


def _name_likeness(one: str, other: str) -> float:
    shorter, longer = sorted((snake_case(name).split("_") for name in (one, other)), key=lambda w: len("".join(w)))
    ratio = SequenceMatcher(None, "".join(shorter), "".join(longer)).ratio()
    # Each word of the shorter begins one of the longer, in order: `Lat` in `Latitude`, `Fix-X` in `Fix-Screen-X`.
    pattern = "(?:.*_)?" + "_(?:.*_)?".join(f"{re.escape(word)}[^_]*" for word in shorter[:4]) + "(?:_.*)?"
    is_abridged = len("".join(shorter)) >= 3 and len(longer) <= len(shorter) + 1 <= 5
    return max(ratio, _ABRIDGED) if is_abridged and re.fullmatch(pattern, "_".join(longer)) else ratio

"""Finds the cells that conflict with a column's dependencies, weighing what each dependency says."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
from pyarrow import types as kinds

from wap.features.cleaning.dependencies import Dependency
from wap.features.cleaning.errors import Error, Errors, Kind
from wap.features.cleaning.sample import Sample, Series, Uncast
from wap.features.cleaning.typos import could_be_typo

# To replace a value that is not a misspelling, all of these must hold.
_FIRM = 0.85  # the dependency's agreement
_ODDS = 4  # the winner's rows for each of the value's
_FEW_VALUES, _PAST_HABIT = 10, 0.97  # among so few, as among ways to pay, a habit would pass for a lesser agreement
_LEAST_RATE = 0.002  # of the rows break it; a rule with fewer exceptions has likely real ones
_NOISIER = 3  # times as often as the firmest dependency; errors in the other column break it too
_STRAY = 0.25  # of the rows of the right spelling, at most, have one misspelling of it


class Conflicts:
    def __init__(self, sample: Sample, dependencies: Sequence[Dependency]) -> None:
        self._sample = sample
        self.of: dict[str, list[Dependency]] = defaultdict(list)  # by the column that follows, the firmest first
        for dependency in sorted(dependencies, key=lambda each: -each.agreement):
            self.of[dependency.column.name].append(dependency)
        self.explaining: dict[tuple[str, str], list[str]] = {}  # by a dependency's two columns
        self._balance = cache(self._balance_of)

    def established(self, series: Series) -> set[str]:
        """Returns the values that win in some group, and so are no typos."""
        return {series.values[code] for each in self.of[series.name] for code in np.unique(each.winner) if code >= 0}

    def errors(self, series: Series) -> Errors:
        claims: dict[int, list[Error]] = defaultdict(list)
        established = self.established(series)
        upheld = np.any([each.agrees for each in self._credible(series.name)], axis=0)
        is_uncast = np.array([isinstance(cell, Uncast) for cell in series.cells])
        for dependency in self._credible(series.name):
            by = dependency.by.name
            explained = dependency.explained(list(self._sample.columns.values()))
            self.explaining[by, series.name] = sorted(explained, key=lambda name: -explained[name].sum())
            odd = dependency.dissents & ~np.any([*explained.values(), upheld], axis=0)
            overrules = self._overrules(dependency)
            for row in map(int, np.flatnonzero(odd | (is_uncast & (dependency.winner >= 0)))):
                cell, meant = series.cells[row], series.values[dependency.winner[row]]
                odds = dependency.votes[row] / max(dependency.own[row], 1)
                if is_uncast[row]:
                    claims[row].append(Error(Kind.UNCAST, dependency.agreement >= _FIRM, meant, (by,)))
                elif odds >= 2 and cell not in established and _is_typo(series, cell, meant):
                    claims[row].append(Error(Kind.TYPO, True, meant, (by,)))
                elif odds >= 2 and dependency.is_informative:
                    # Where the row's other cells speak against `by`, it is `by` that may be wrong.
                    sure = overrules and odds >= _ODDS and self._balance(by)[row] >= 0
                    claims[row].append(Error(Kind.DEPENDENCY, bool(sure), meant, (by,)))
        return {row: _verdict(each) for row, each in claims.items()}

    def _credible(self, name: str) -> list[Dependency]:
        """Returns a column's dependencies, less any that breaks far more often than the firmest one."""
        # Typos in a column break all of its dependencies alike, so one that breaks more has real exceptions.
        noise = min((1 - each.agreement + 1 / each.tested for each in self.of[name]), default=0)
        return [each for each in self.of[name] if 1 - each.agreement <= _NOISIER * noise]

    def _balance_of(self, name: str) -> Sequence[int]:
        """Counts, for each row, the dependencies that agree with its cell less those that disagree."""
        sides = [each.agrees.astype(int) - each.dissents for each in self.of[name] if each.is_informative]
        return list(np.sum([np.zeros(len(self._sample), int), *sides], axis=0))

    def _overrules(self, dependency: Dependency) -> bool:
        """Tells whether it may replace values. Amounts and times differ for real reasons, and coincide by chance."""
        dissents = dependency.dissents
        return bool(
            all(map(_holds_labels, (dependency.by, dependency.column)))
            and dependency.agreement >= (_PAST_HABIT if len(dependency.column.values) < _FEW_VALUES else _FIRM)
            and dissents.sum() >= _LEAST_RATE * len(dissents)
            and dependency.is_scattered(dissents)
        )


def _holds_labels(series: Series) -> bool:
    return bool(series.is_text or kinds.is_integer(series.type) or kinds.is_boolean(series.type))


def _is_typo(series: Series, text: str, right: str) -> bool:
    return (
        series.is_text and series.counts[text] <= max(_STRAY * series.counts[right], 1) and could_be_typo(text, right)
    )


def _verdict(claims: Sequence[Error]) -> Error:
    """Merges the claims on a cell, the firmest first, into one error. It is sure if most of the sure ones agree."""
    sure = [claim for claim in claims if claim.sure]
    for claim in sure:
        if 2 * len(alike := [each for each in sure if each.meant == claim.meant]) > len(sure):
            return Error(claim.kind, True, claim.meant, tuple(name for each in alike for name in each.by))
    first = claims[0]
    if first.kind is Kind.DEPENDENCY and all(claim.meant == first.meant for claim in claims):
        return first  # with what it should be, in case a user's labels confirm it
    return Error(first.kind, first.kind is Kind.UNCAST, by=first.by)

"""Finds out whether a table's rows are reports: several sources each tell of the same things, and at times disagree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from pyarrow import types as kinds

from wap.core.column_names import is_source
from wap.features.cleaning.sample import Codes, Sample, Series
from wap.recipe.weighing import MAX_SOURCES

_ONCE = 0.98  # of the rows are their source's only one for their thing
_PER_THING = 1.5  # rows, on average
_LEAST_THINGS = 10
_AGREES = 0.25  # of the way from chance to always; below it, the sources measure different things
_FIRM = 0.8  # of the pairs agree; such a dependency needs no sources, unless a name shows that there are some
_TRIED, _PAIRED = 40, 8  # columns that are tried as what names a thing, alone and in pairs


@dataclass(frozen=True)
class Reports:
    source: Series
    by: tuple[str, ...]  # the columns that name the thing
    things: Codes  # each row's, or -1
    disputed: Sequence[Series]  # the columns on which the sources mostly agree, but not always
    agreement: float  # beyond chance, summed over all columns


def find_reports(sample: Sample, *, any_name: bool) -> Reports | None:
    """Returns the likeliest reading of the rows as reports. With `any_name`, no name need say what the source is."""
    columns = [each for each in sample.columns.values() if each.name not in sample.partition_by]
    naming = [each for each in columns if len(each.values) > 1 and not kinds.is_floating(each.type)]
    sources = [each for each in naming if _may_be_source(each)]
    sources = [each for each in sources if is_source(each.name)] or sources[:_TRIED] * any_name
    if not sources:
        return None
    naming = [each for each in naming if _PER_THING * len(each.values) <= len(sample)]
    numbers: dict[object, int] = {}
    partitions = np.array([numbers.setdefault(each, len(numbers)) for each in sample.partitions])
    for groupings in (combinations(naming[:_TRIED], 1), combinations(naming[:_PAIRED], 2)):
        found = [each for by in groupings for each in _readings(columns, sources, by, partitions)]
        if best := max(found, key=lambda each: each.agreement, default=None):
            return best
    return None


def _may_be_source(series: Series) -> bool:
    is_label = series.is_text or kinds.is_integer(series.type)
    return bool(is_label and not series.hidden and len(series.values) <= MAX_SOURCES)


def _readings(
    columns: Sequence[Series], sources: Sequence[Series], by: Sequence[Series], partitions: Codes
) -> Iterator[Reports]:
    things, names = partitions, tuple(each.name for each in by)
    for each in by:
        things = joined(things, each.codes)
    count = things.max() + 1
    if np.mean(things >= 0) < _ONCE or not _LEAST_THINGS <= count <= len(things) / _PER_THING:
        return
    for source in sources:
        if source.name in names or joined(things, source.codes).max() + 1 < _ONCE * len(things):
            continue
        others = [each for each in columns if each.name not in (*names, source.name)]
        found = [(each, share) for each in others if (share := _agreement(things, each.codes)) >= _AGREES]
        if disputed := [each for each, share in found if share < (1 if is_source(source.name) else _FIRM)]:
            yield Reports(source, names, things, disputed, sum(share for _, share in found))


def joined(one: Codes, other: Codes) -> Codes:
    """Numbers the pairs of two codes from 0. A pair with a -1 is -1."""
    known, found = (one >= 0) & (other >= 0), np.full(len(one), -1)
    found[known] = np.unique(one[known] * (other.max() + 1) + other[known], return_inverse=True)[1]
    return found


def _agreement(things: Codes, values: Codes) -> float:
    """Returns how often two reports of one thing agree, from 0 for chance to 1 for always."""

    def pairs(codes: Codes) -> int:
        sizes = np.bincount(codes)
        return int((sizes * (sizes - 1)).sum())

    claims = joined(things, values)
    known = claims >= 0
    if not (compared := pairs(things[known])):
        return 0
    chance = pairs(values[known]) / int(known.sum() * (known.sum() - 1))
    return (pairs(claims[known]) / compared - chance) / (1 - chance) if chance < 1 else 0

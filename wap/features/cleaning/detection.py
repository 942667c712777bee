"""Runs every error detector on a sample, and merges what they find into an error profile."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from wap.core.column_names import is_identifier
from wap.core.contract.model import Contract
from wap.core.contract.project import ResolvedContract
from wap.features.cleaning import missing_values, numbers
from wap.features.cleaning.conflicts import Conflicts
from wap.features.cleaning.dependencies import discover
from wap.features.cleaning.errors import Error, ErrorProfile, Errors, Kind, Unknown
from wap.features.cleaning.labels import Label, Labels, labels_in
from wap.features.cleaning.lessons import blamed, misspellings, taught
from wap.features.cleaning.reports import find_reports
from wap.features.cleaning.rivals import Rivalry, settle
from wap.features.cleaning.sample import Cells, Sample, Series
from wap.features.cleaning.slips import Slips
from wap.features.cleaning.typos import doubt_chance_typos, typos
from wap.features.recipes.stated import Stated, stated_by
from wap.recipe import Extract, Weigh

_LEAST_ROWS, _LEAST_COLUMNS = 20, 3  # with fewer, any column may be unique by chance
_LABEL_TELLS = 2  # as much as this many typos that wap has found itself
_SINGLE = 0.7  # of the rows have no copy; where most have, rows are events that repeat


@dataclass(frozen=True)
class Findings:
    """The error profile, and what was learnt on the way that suggests operations."""

    profile: ErrorProfile
    contract: Contract
    stated: Mapping[str, Stated]
    extractions: Mapping[str, Extract | None]
    conflicts: Conflicts
    weighings: Mapping[str, Weigh]
    labels: Labels


def detect(sample: Sample, resolved: ResolvedContract, given: Sequence[Label] = ()) -> Findings:
    contract, by_column, columns = resolved.contract, stated_by(resolved), sample.columns
    stated = {name: by_column.get(name.lower(), Stated()) for name in columns}
    extractions = {n: numbers.extraction(s, decimal=contract.format.decimal) for n, s in columns.items()}
    moved, cells = missing_values.misplaced(sample), {}
    for name, series in columns.items():
        cells[name] = _merged(
            moved.get(name, {}),
            missing_values.missing(series),
            missing_values.disguised(series, stated[name]),
            numbers.uncast(series, extractions[name]),
            numbers.out_of_range(series, stated[name]),
        )
    # Rows are compared as they would be with those errors mended, so that `12 oz` agrees with 12, and N/A with nothing.
    mended = replace(sample, columns={name: _mended(series, cells[name]) for name, series in columns.items()})
    dependencies = list(discover(mended))
    conflicts = Conflicts(mended, dependencies)
    real = {name: conflicts.established(series) | stated[name].values for name, series in mended.columns.items()}
    for name, series in mended.columns.items():
        found = _merged(conflicts.errors(series), typos(series, real[name]))
        cells[name] = _merged(doubt_chance_typos(series, found), cells[name])
    labels = labels_in(sample, given)
    slips = _slips(mended, cells, labels)
    cells = {name: _with_slips(cells[name], slips.errors(each, real[name])) for name, each in mended.columns.items()}
    rivalries, labels = _rivalries(mended, cells, labels)
    cells |= {name: each.errors for name, each in rivalries.items()}
    cells = {name: taught(series, cells[name], labels.of(name)) for name, series in columns.items()}
    pairs = [(each.by.name, each.column.name) for each in dependencies if each.is_informative]
    profile = ErrorProfile(sample, cells, _duplicates(sample, contract.key), pairs)
    weighings = {name: each.step for name, each in rivalries.items() if each.step}
    return Findings(profile, contract, stated, extractions, conflicts, weighings, labels)


def _slips(sample: Sample, cells: Mapping[str, Errors], labels: Labels) -> Slips:
    known: dict[tuple[str, str], int] = {}
    for name, series in sample.columns.items():
        sure = ((series.cells[row], e.meant) for row, e in cells[name].items() if e.sure and e.kind is Kind.TYPO)
        known |= dict.fromkeys((pair for pair in sure if all(isinstance(each, str) for each in pair)), 1)
        known |= dict.fromkeys(misspellings(series, labels.of(name)).items(), _LABEL_TELLS)
    return Slips.of(known)


def _with_slips(errors: Errors, slipped: Errors) -> Errors:
    """Adds the slips. One that a dependency has found too is a typo, which a table of spellings can also mend."""
    alike = (row for row, slip in slipped.items() if slip.sure and row in errors and errors[row].meant == slip.meant)
    return _merged(errors, slipped) | {row: replace(slipped[row], by=errors[row].by) for row in alike}


def _rivalries(sample: Sample, cells: Mapping[str, Errors], labels: Labels) -> tuple[dict[str, Rivalry], Labels]:
    """Settles the columns that sources dispute. Also returns the labels, with wrong rows traced to their cells."""
    if (reports := find_reports(sample, any_name=labels.shows_errors)) is None:
        return {}, blamed(labels, cells)
    if labels.wrong_rows:
        first = settle(sample, reports, cells, labels)
        errors = {**cells, **{name: each.errors for name, each in first.items()}}
        labels = blamed(labels, errors, only_nulls=any(each.is_open for each in first.values()))
    return settle(sample, reports, cells, labels), labels


def _merged(*found: Errors) -> Errors:
    """Keeps one error for each cell: a sure one, then one that knows the right value, then the first."""

    def rank(error: Error) -> tuple[bool, bool]:
        return error.sure, error.meant is not Unknown.VALUE

    merged: Errors = {}
    for errors in found:
        merged |= {row: error for row, error in errors.items() if row not in merged or rank(error) > rank(merged[row])}
    return merged


def _mended(series: Series, errors: Errors) -> Series:
    meant = {row: error.meant for row, error in errors.items() if error.sure and error.meant is not Unknown.VALUE}
    return replace(series, cells=[meant.get(row, cell) for row, cell in enumerate(series.cells)]) if meant else series


def _duplicates(sample: Sample, key: Sequence[str]) -> Errors:
    """Finds repeated rows. Two equal sales can both be real, so a copy is sure only with a key or an identifier."""
    firsts = _firsts([*(series.cells for series in sample.columns.values()), *sample.nested])
    copies = [row for row, first in enumerate(firsts) if first != row]
    error = Error(Kind.DUPLICATE, bool(key) or (bool(copies) and _has_identifier(sample, firsts)))
    named = [series for series in sample.columns.values() if series.name.lower() in map(str.lower, key)]
    found: Errors = {}
    if named and len(named) == len(key):
        # Nothing tells which of two rows that differ is right.
        rival = Error(Kind.DUPLICATE, sure=False, by=tuple(series.name for series in named))
        keyed = _firsts([*(series.cells for series in named), sample.partitions])
        found = {r: rival for r, first in enumerate(keyed) if first != r and all(s.cells[r] is not None for s in named)}
    return found | dict.fromkeys(copies, error)


def _firsts(columns: Sequence[Cells]) -> list[int]:
    """Returns, for each row, the first row that equals it."""
    seen: dict[tuple[object, ...], int] = {}
    return [seen.setdefault(cells, row) for row, cells in enumerate(zip(*columns, strict=True))]


def _has_identifier(sample: Sample, firsts: Sequence[int]) -> bool:
    sizes = Counter(firsts)
    if len(sizes) < _LEAST_ROWS or len(sample.columns) < _LEAST_COLUMNS:
        return False
    repeats = Counter(sizes.values())
    naming = (series for series in sample.columns.values() if is_identifier(series.name))
    is_orderly = repeats[1] >= _SINGLE * len(sizes) or len(repeats) == 1
    return is_orderly and any(len(series.values) == len(sizes) for series in naming)

"""Makes the error profile of a sample."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from wap.core.contract.model import Contract
from wap.core.contract.project import ResolvedContract
from wap.features.cleaning import absences, numbers
from wap.features.cleaning.conflicts import Conflicts
from wap.features.cleaning.dependencies import discover
from wap.features.cleaning.duplicates import duplicates
from wap.features.cleaning.errors import Error, ErrorProfile, Errors, Unknown
from wap.features.cleaning.sample import Sample, Series
from wap.features.cleaning.typos import beyond_chance, typos
from wap.features.recipes.stated import Stated, stated_by
from wap.recipe import Extract


@dataclass(frozen=True)
class Findings:
    """The error profile, and what was learnt on the way that suggests operations."""

    profile: ErrorProfile
    contract: Contract
    stated: Mapping[str, Stated]
    extractions: Mapping[str, Extract | None]
    conflicts: Conflicts


def detect(sample: Sample, terms: ResolvedContract) -> Findings:
    contract, said, columns = terms.contract, stated_by(terms), sample.columns
    stated = {name: said.get(name.lower(), Stated()) for name in columns}
    extractions = {n: numbers.extraction(s, decimal=contract.format.decimal) for n, s in columns.items()}
    moved, cells = absences.misplaced(sample), {}
    for name, series in columns.items():
        cells[name] = _merged(
            moved.get(name, {}),
            absences.missing(series),
            absences.disguised(series, stated[name]),
            numbers.uncast(series, extractions[name]),
            numbers.out_of_range(series, stated[name]),
        )
    # Rows are compared as they would be with those errors mended, so that `12 oz` agrees with 12, and N/A with nothing.
    mended = replace(sample, columns={name: _mended(series, cells[name]) for name, series in columns.items()})
    dependencies = list(discover(mended))
    conflicts = Conflicts(mended, dependencies)
    for name, series in mended.columns.items():
        real = conflicts.established(series) | stated[name].values
        cells[name] = _merged(
            beyond_chance(series, _merged(conflicts.errors(series), typos(series, real))), cells[name]
        )
    pairs = [(each.by.name, each.column.name) for each in dependencies if each.is_informative]
    profile = ErrorProfile(sample, cells, duplicates(sample, contract.key), pairs)
    return Findings(profile, contract, stated, extractions, conflicts)


def _merged(*found: Errors) -> Errors:
    """A cell has one error: a sure one before a suspected one, then one that tells the right value, then the first."""

    def rank(error: Error) -> tuple[bool, bool]:
        return error.sure, error.meant is not Unknown.VALUE

    merged: Errors = {}
    for errors in found:
        merged |= {row: error for row, error in errors.items() if row not in merged or rank(error) > rank(merged[row])}
    return merged


def _mended(series: Series, errors: Errors) -> Series:
    meant = {row: error.meant for row, error in errors.items() if error.sure and error.meant is not Unknown.VALUE}
    return replace(series, cells=[meant.get(row, cell) for row, cell in enumerate(series.cells)]) if meant else series

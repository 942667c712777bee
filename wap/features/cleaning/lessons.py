"""Learns from a user's labels which of the errors that were found are real."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from wap.features.cleaning.errors import Error, Errors, Kind, Unknown
from wap.features.cleaning.labels import ColumnLabels, Labels
from wap.features.cleaning.sample import Cell, Series
from wap.features.cleaning.typos import could_be_typo

_OF_THE_VALUE = (Kind.TYPO, Kind.DISGUISED, Kind.OUTLIER)  # the same value is the same error in any row
_CONFIRMED = 2  # different values, after which a column's other suspects of that kind are errors too
_DIGIT = re.compile(r"\d")
_STRAY = 0.25  # of the rows of the right spelling, at most, have a misspelling of it


def blamed(labels: Labels, errors: Mapping[str, Errors], *, only_nulls: bool = False) -> Labels:
    """Moves the label of each wrong row to its cells, if it has only one suspect, or none but its nulls."""
    wrong: dict[str, dict[int, Cell]] = defaultdict(dict)
    for row in labels.wrong_rows:
        suspects = {name: own[row] for name, own in errors.items() if row in own}
        if (len(suspects) == 1 and not only_nulls) or all(error.kind is Kind.MISSING for error in suspects.values()):
            for name in suspects:
                wrong[name][row] = Unknown.VALUE
    added = {name: replace(labels.of(name), wrong={**rows, **labels.of(name).wrong}) for name, rows in wrong.items()}
    return replace(labels, columns={**labels.columns, **added})


def misspellings(series: Series, labels: ColumnLabels) -> dict[str, str]:
    """Returns the corrections that are of a rare text's spelling, and so hold wherever that text comes."""
    pairs = ((series.cells[row], meant) for row, meant in labels.wrong.items() if series.is_text)
    return {
        text: meant
        for text, meant in pairs
        if isinstance(text, str) and isinstance(meant, str) and could_be_typo(text, meant)
        if series.counts[text] <= max(_STRAY * series.counts[meant], 1)
    }


def taught(series: Series, errors: Errors, labels: ColumnLabels) -> Errors:
    """Returns a column's errors as its labels leave them."""
    if not labels.right and not labels.wrong:
        return errors
    cells, corrections = series.cells, misspellings(series, labels).items()
    # A digit that was lost may have been another in the next row.
    spellings = {text: meant for text, meant in corrections if _DIGIT.findall(text) == _DIGIT.findall(meant)}
    real, refuted = {cells[row] for row in labels.right}, {errors[row].kind for row in labels.right if row in errors}
    confirmed: dict[Kind, set[Cell]] = defaultdict(set)
    for row, meant in labels.wrong.items():
        if error := errors.get(row):
            if meant in (Unknown.VALUE, error.meant):
                confirmed[error.kind].add(cells[row])
            else:
                refuted.add(error.kind)

    def is_confirmed(row: int, error: Error) -> bool:
        if error.meant is Unknown.VALUE or error.kind is Kind.RIVAL:  # rivals have had their labels
            return False
        if row in labels.wrong or (error.kind in _OF_THE_VALUE and cells[row] in confirmed[error.kind]):
            return True
        # One placeholder says nothing of another, which may be a category.
        return error.kind not in (*refuted, Kind.DISGUISED) and len(confirmed[error.kind]) >= _CONFIRMED

    found = {row: replace(error, sure=True) if is_confirmed(row, error) else error for row, error in errors.items()}
    for row, meant in labels.wrong.items():
        if (error := found.get(row)) is None or not error.sure:
            found[row] = Error(Kind.LABELLED, meant=meant)
        elif meant is not Unknown.VALUE and cells[row] is not None:
            found[row] = replace(error, meant=meant)
    for row, cell in enumerate(cells):
        if cell in spellings and not (row in found and found[row].sure and found[row].kind is Kind.RIVAL):
            found[row] = Error(Kind.TYPO, True, spellings[cell], found[row].by if row in found else ())
    return {
        row: error
        for row, error in found.items()
        if row not in labels.right
        and (row in labels.wrong or error.kind not in _OF_THE_VALUE or cells[row] not in real)
    }

"""Finds values that are missing, that stand in for a missing one, or that have run into the next column."""

import re
from itertools import pairwise

from wap.core.sql.types import is_number
from wap.features.cleaning.errors import Error, Errors, Kind
from wap.features.cleaning.sample import Sample, Series, is_known, text_of
from wap.features.cleaning.simulation import compiled
from wap.features.recipes.stated import Stated
from wap.recipe.texts import LAST_WORD

_NEVER_VALUES = {"n/a", "#n/a", "n.a.", "null", "(null)", "<null>", "<na>", "\\n", "#value!", "#ref!", "#div/0!", "?"}
_NEVER_NUMBERS = {"na", "nan", "nat", "nil", "none", "-", "--", "---", ".", "..", "??", "???"}  # NA is Namibia
_WORDS = {"unknown", "missing", "empty", "undefined", "not available", "not applicable", "tbd"}  # may be a category
_MEASURE = re.compile(r"\s*[-+$€£]?\d[\d.,:/ -]*\s*")  # a number or a date
_MOSTLY = 0.9
_NINES = {sign * (10**digits - 1) for sign in (1, -1) for digits in range(3, 11)}
_NINES_GAP, _PRICE = 5, 999  # times the size of every other value; the largest that may yet be real
_SPLIT_ROWS = 3  # fewer could be chance
_SPLIT_LIFT = 10  # times as often as rows that have the other column end in one of its values


def is_marker(text: str) -> bool:
    return text.strip().lower() in _NEVER_VALUES | _NEVER_NUMBERS | _WORDS


def missing(series: Series) -> Errors:
    error = Error(Kind.MISSING)
    return {row: error for row, cell in enumerate(series.cells) if cell is None}


def disguised(series: Series, stated: Stated) -> Errors:
    """Finds the placeholders, such as N/A or -999, that stand in for a missing value."""
    markers = {text for text in series.texts if is_marker(text) and text not in stated.values}
    others = {text: count for text, count in series.texts.items() if text not in markers}
    measures = sum(count for text, count in others.items() if _MEASURE.fullmatch(text)) if markers else 0
    is_measure = not series.is_text or measures > _MOSTLY * sum(others.values())
    sure = _NEVER_VALUES | (_NEVER_NUMBERS | _WORDS if is_measure else set())
    found = {text: Error(Kind.DISGUISED, text.strip().lower() in sure, None) for text in markers}
    nines = _nines(series)
    errors = {row: nines[cell] for row, cell in enumerate(series.cells) if cell in nines} if nines else {}
    return errors | {row: found[t] for row, cell in enumerate(series.cells) if found and (t := text_of(cell)) in found}


def _nines(series: Series) -> dict[int, Error]:
    """Finds placeholders such as -999 that no real value comes near. 999 is too often a price to be sure of."""
    if not is_number(series.type) or not (nines := _NINES & series.counts.keys()):
        return {}
    others = [value for value in series.counts if value not in nines]
    if len(others) < _NINES_GAP:
        return {}
    low, far = min(others), _NINES_GAP * max(map(abs, others))

    def is_sure(n: int) -> bool:
        is_repeated = series.counts[n] > 1
        return abs(n) > far or is_repeated if n < 0 else is_repeated and n > _PRICE

    return {n: Error(Kind.DISGUISED, is_sure(n), None) for n in nines if n < 0 <= low or abs(n) > far}


def misplaced(sample: Sample) -> dict[str, Errors]:
    """Finds cells that the next column's value has run into, such as `Leeds GB` beside a null country."""
    found: dict[str, Errors] = {}
    columns, pattern = list(sample.columns.values()), compiled(LAST_WORD)
    for series, into in pairwise(columns):
        if not (series.is_text and into.is_text and None in into.cells):
            continue
        parts = {text: m for text in series.counts if (m := pattern.match(text)) and m[2] in into.counts}
        ending = [row for row, cell in enumerate(series.cells) if cell in parts]
        rows, filled = [row for row in ending if into.cells[row] is None], into.counts.total()
        usual = sum(is_known(into.cells[row]) for row in ending) / max(filled, 1)
        familiar = sum(parts[series.cells[row]][1] in series.counts for row in rows)
        if familiar >= _SPLIT_ROWS and len(rows) / (len(sample) - filled) > _SPLIT_LIFT * usual:
            for group, own, other in ((1, series, into), (2, into, series)):
                errors = {r: Error(Kind.MISPLACED, True, parts[series.cells[r]][group], (other.name,)) for r in rows}
                found.setdefault(own.name, {}).update(errors)
    return found

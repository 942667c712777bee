"""Rows that repeat earlier ones."""

from collections import Counter
from collections.abc import Sequence

from wap.core.column_names import is_identifier
from wap.features.cleaning.errors import Error, Errors, Kind
from wap.features.cleaning.sample import Cells, Sample

_LEAST_ROWS, _LEAST_COLUMNS = 20, 3  # with fewer, any column may be unique by chance
_SINGLE = 0.7  # of the rows have no copy; where most have, rows are events that repeat


def duplicates(sample: Sample, key: Sequence[str]) -> Errors:
    """Two equal sales can both be real. So a copy is sure only under a key, or where a column identifies the rows."""
    firsts = _firsts([*(series.cells for series in sample.columns.values()), *sample.nested])
    copies = [row for row, first in enumerate(firsts) if first != row]
    error = Error(Kind.DUPLICATE, bool(key) or (bool(copies) and _has_identity(sample, firsts)))
    named = [series for series in sample.columns.values() if series.name.lower() in map(str.lower, key)]
    found: Errors = {}
    if named and len(named) == len(key):
        # Nothing tells which of two rows that differ is right.
        rival = Error(Kind.DUPLICATE, sure=False, by=tuple(series.name for series in named))
        keyed = _firsts([*(series.cells for series in named), sample.partitions or [None] * len(sample)])
        found = {r: rival for r, first in enumerate(keyed) if first != r and all(s.cells[r] is not None for s in named)}
    return found | dict.fromkeys(copies, error)


def _firsts(columns: Sequence[Cells]) -> list[int]:
    """For each row, the first that equals it."""
    seen: dict[tuple[object, ...], int] = {}
    return [seen.setdefault(cells, row) for row, cells in enumerate(zip(*columns, strict=True))]


def _has_identity(sample: Sample, firsts: Sequence[int]) -> bool:
    sizes = Counter(firsts)
    if len(sizes) < _LEAST_ROWS or len(sample.columns) < _LEAST_COLUMNS:
        return False
    repeats = Counter(sizes.values())
    naming = (series for series in sample.columns.values() if is_identifier(series.name))
    is_orderly = repeats[1] >= _SINGLE * len(sizes) or len(repeats) == 1
    return is_orderly and any(len(series.values) == len(sizes) for series in naming)

"""Measures how much is wrong with a sample after some edits, with no clean copy. A cell in error counts 1."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from wap.core.sql.types import is_number
from wap.features.cleaning.detection import Findings
from wap.features.cleaning.errors import Kind, Unknown
from wap.features.cleaning.sample import Cell, Series, is_known
from wap.features.cleaning.simulation import breached, usual

_HARM = 10.0  # a change that nothing calls for: a step must mend ten cells for each that it may spoil
_VETO = 1e7  # a change to a cell that a user has labelled right, which no sample has the errors to make up for
_GAP = 0.6  # a null is better than a value that is known to be wrong, as it misleads nobody
_BEST_GUESS, _WORST_GUESS = 0.1, 0.55  # a filled-in value is never as good as a real one, and better than a null
_NEAR_MISS = 0.2  # of the column's range: past it, a number's limit says no more about it than a null
_PEER_GAIN = 0.9  # of the error is left, at most, when a column's groups are worth guessing within
_PEER_ROWS = 3  # in a group, on average
_PEER_COLUMNS = 40  # that are tried


class Quality:
    def __init__(self, findings: Findings) -> None:
        self._findings, self._columns = findings, findings.profile.sample.columns
        self.errors = {n: {r: e for r, e in each.items() if e.sure} for n, each in findings.profile.cells.items()}
        self._right = {name: findings.labels.of(name).right for name in self._columns}
        self.peers = cache(self._peers)
        self._sound, self._miss, self._spread = cache(self._sound_of), cache(self._miss_of), cache(self._spread_of)
        self._grouped = cache(self._grouped_by)
        wrong = ((name, row) for name, rows in self.errors.items() for row in rows)
        self._at_first = sum(self._cost_of(name, row, self._columns[name].cells[row]) for name, row in wrong)

    def change(self, name: str, edits: Mapping[int, Cell]) -> float:
        """Returns by how much these edits of a column raise the count of what is wrong."""
        cells = self._columns[name].cells
        return sum(self._cost_of(name, row, cell) - self._cost_of(name, row, cells[row]) for row, cell in edits.items())

    def score(self, change: float) -> float:
        """Returns the share of the cells that are in order after such a change."""
        return max(1 - (self._at_first + change) / max(len(self._findings.profile.sample) * len(self._columns), 1), 0)

    def _cost_of(self, name: str, row: int, cell: Cell) -> float:
        error, sent = self.errors[name].get(row), self._columns[name].cells[row]
        if cell is sent or cell == sent:
            return 0 if error is None else _GAP if error.kind is Kind.MISSING else 1
        if error is None:
            return _VETO if row in self._right[name] else _HARM
        limits = self._findings.stated[name].limits
        if error.meant is not Unknown.VALUE and error.meant is not None:
            if not is_number(self._columns[name].type) or breached(limits, error.meant) is None:
                return 0 if cell == error.meant else _HARM
            sent = error.meant  # it is outside its limits too
        elif error.kind is Kind.UNCAST:
            return _HARM  # a person may yet be able to read it
        if cell is None:
            return _GAP
        if is_number(self._columns[name].type):
            if breached(limits, cell) is not None:
                return 0.9 if cell == error.meant else _HARM
            if is_known(sent) and error.kind is not Kind.DISGUISED and float(cell) == breached(limits, sent):
                return min(_BEST_GUESS + abs(float(sent - cell)) / (_NEAR_MISS * self._spread(name)[0]), _HARM)
        if self._findings.contract.imputation(name) is None:
            return _HARM
        by = next(iter(self.peers(name)), None)
        group = self._columns[by].cells[row] if by else None
        return _BEST_GUESS + (_WORST_GUESS - _BEST_GUESS) * self._miss(name, by, group, cell)

    def _sound_of(self, name: str) -> list[tuple[int, Cell]]:
        cells, errors = self._columns[name].cells, self.errors[name]
        return [(row, cell) for row, cell in enumerate(cells) if is_known(cell) and row not in errors]

    def _spread_of(self, name: str) -> tuple[float, float]:
        """Returns the range of a column's sound numbers, and their mean distance from the median."""
        numbers = np.array([float(cell) for _, cell in self._sound(name)] or [0])
        numbers = numbers[np.isfinite(numbers)] if np.isfinite(numbers).any() else np.zeros(1)
        return float(np.ptp(numbers)) or 1, float(np.mean(abs(numbers - np.median(numbers)))) or 1

    def _grouped_by(self, name: str, by: str | None) -> dict[Cell, list[Cell]]:
        groups = defaultdict(list)
        for row, cell in self._sound(name):
            groups[self._columns[by].cells[row] if by else None].append(cell)
        return dict(groups)

    def _miss_of(self, name: str, by: str | None, group: Cell, guess: Cell) -> float:
        """Returns how wrong the guess would be, from 0 to 1, for the rows of this group whose value is known."""
        known = self._grouped(name, by).get(group) if group is not None else None
        return self._distance(name, known or self._grouped(name, None).get(None, []), guess)

    def _distance(self, name: str, known: Sequence[Cell], guess: Cell) -> float:
        if not known:
            return 1
        if not is_number(self._columns[name].type):
            return 1 - Counter(known)[guess] / len(known)
        off = np.minimum(abs(np.array(known, float) - float(guess)) / self._spread(name)[1], _HARM)
        return float(np.mean(off / (1 + off)))

    def _peers(self, name: str) -> list[str]:
        """Returns the columns in whose groups half of the known values predict the other half, the best first."""
        overall = self._holdout_error(name, None)
        others = [s.name for s in self._columns.values() if s.name != name and _has_groups(s)][:_PEER_COLUMNS]
        misses = {by: self._holdout_error(name, by) for by in others}
        return sorted((by for by in others if misses[by] < _PEER_GAIN * overall), key=misses.__getitem__)

    def _holdout_error(self, name: str, by: str | None) -> float:
        method = "median" if is_number(self._columns[name].type) else "mode"
        groups = [known for known in self._grouped(name, by).values() if len(known) > 1]
        missed = sum(len(known) * self._distance(name, known[1::2], usual(known[::2], method)) for known in groups)
        return missed / sum(map(len, groups)) if groups else 1


def _has_groups(series: Series) -> bool:
    return 1 < len(series.values) <= series.counts.total() / _PEER_ROWS

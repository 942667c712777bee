"""Simulates operations on a sample, which spares the search a query for each try. Their SQL is the authority."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from statistics import median_low
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.contract.model import Contract
from wap.core.sql.types import is_number
from wap.features.cleaning.sample import Cell, Cells, Sample, Uncast, is_known, text_of
from wap.recipe import Blank, Extract, Impute, Limit, Normalise, Operation, Split, Vote, Weigh
from wap.recipe.bounds import BREACHES
from wap.recipe.texts import FLOAT_NOISE, GROUPED_NUMBER, LAST_WORD, NOISELESS_PLACES
from wap.recipe.values import BLANKS
from wap.recipe.votes import LONGEST_COMPARED

Edits = dict[int, Cell]  # by row


def reads(operation: Operation) -> tuple[str, ...]:
    """Returns the columns that an operation reads, its own first."""
    if isinstance(operation, Weigh):
        return (operation.column, *operation.by, operation.source)
    others = operation.by if isinstance(operation, Vote) else operation.within if isinstance(operation, Impute) else ()
    return (str(operation.subject), *others, *([operation.into] if isinstance(operation, Split) else ()))


def simulate(operation: Operation, cells: Mapping[str, Cells], sample: Sample, contract: Contract) -> dict[str, Edits]:
    """Returns an operation's edits by column. `cells` has the columns that it reads, as earlier steps left them."""
    name = str(operation.subject)
    own, *by = (cells[each] for each in reads(operation))
    if isinstance(operation, Split):
        return _split(operation, own, cells[operation.into], sample.partitions)
    if isinstance(operation, Vote):
        return {name: _vote(operation, own, groups_of(sample, by))}
    if isinstance(operation, Weigh):
        return {name: weighed(operation, own, by[-1], groups_of(sample, by[:-1]))}
    if isinstance(operation, Impute):
        return {name: _impute(operation, own, groups_of(sample, by), sample, contract)}
    change = _cell_function(operation, sample.columns[name].type)
    changes = {cell: new for cell in set(own) if cell is not None and cell == cell and (new := change(cell)) != cell}
    return {name: {row: changes[cell] for row, cell in enumerate(own) if cell in changes}}


@lru_cache(maxsize=256)
def compiled(java_pattern: str) -> re.Pattern[str]:
    return re.compile(java_pattern.replace(r"\z", r"\Z"), re.ASCII)


def edit_distance(one: str, other: str) -> int:
    from rapidfuzz.distance import Levenshtein  # only here, as most runs need no distance

    return Levenshtein.distance(one, other)


def is_misspelt(text: str, right: str) -> bool:
    """Tells whether `Vote` would take the text for a misspelling of `right`."""
    allowed = max(len(right), 2) // 2
    is_comparable = abs(len(text) - len(right)) <= allowed and max(len(text), len(right)) <= LONGEST_COMPARED
    return is_comparable and edit_distance(text, right) <= allowed


def as_type(text: str, type_: pa.DataType) -> Cell:
    """Casts text to a number's type, or to None if that would change the number. For other types it stays text."""
    if not is_number(type_):
        return text
    try:
        number = Decimal(text)
        value = float(number) if kinds.is_floating(type_) else int(number) if kinds.is_integer(type_) else number
        return pa.scalar(value, type_).as_py() if kinds.is_floating(type_) or value == number else None
    except (ArithmeticError, ValueError):
        return None


def breached(bounds: Mapping[str, int | float], value: Cell) -> int | float | None:
    """Returns the limit that a number is past, if any."""
    exact: Callable[[Any], Any] = (lambda bound: Decimal(str(bound))) if isinstance(value, Decimal) else lambda b: b
    return next((bound for name, bound in bounds.items() if BREACHES[name][1](value, exact(bound))), None)


def extracted(text: str) -> str:
    """Returns the number in a text that `Extract` matches."""
    number = compiled(GROUPED_NUMBER).findall(text)[0].replace(",", "")
    if compiled(FLOAT_NOISE).match(number):
        number = f"{Decimal(number).quantize(Decimal(10) ** -NOISELESS_PLACES, ROUND_HALF_UP):f}"
    return str(number.rstrip("0").rstrip(".") if "." in number else number)


def usual(values: Sequence[Cell], by: str) -> Cell:
    return median_low(values) if by == "median" else min(Counter(values).items(), key=lambda v: (-v[1], v[0]))[0]


def _cell_function(operation: Operation, type_: pa.DataType) -> Callable[[Cell], Cell]:
    if isinstance(operation, Blank):
        texts, numbers = operation.texts, operation.numbers
        return lambda cell: None if cell in numbers or (text_of(cell) or "").strip(" ") in texts else cell
    if isinstance(operation, Extract):
        pattern = compiled(operation.pattern)
        return lambda c: _or(as_type(extracted(t), type_), c) if (t := text_of(c)) and pattern.match(t) else c
    if isinstance(operation, Limit):
        bounds, to_null = operation.bounds, operation.to == "null"

        def limited(cell: Cell) -> Cell:
            if isinstance(cell, Uncast) or (bound := breached(bounds, cell)) is None:
                return cell
            return None if to_null else _or(as_type(str(bound), type_), cell)

        return limited
    assert isinstance(operation, Normalise)
    spellings, trim, case = dict(operation.spellings), operation.trim, operation.case

    def normalised(text: str) -> str:
        text = text.strip(BLANKS) if trim else text
        text = getattr(text, case)() if case else text
        return spellings.get(text, text)

    return normalised


def _or(cell: Cell, otherwise: Cell) -> Cell:
    return otherwise if cell is None else cell


def groups_of(sample: Sample, by: Sequence[Cells]) -> Iterable[Sequence[int]]:
    """Groups the rows by partition and by these columns, leaving out the rows where one of those is unknown."""
    groups: dict[tuple[Cell, ...], list[int]] = defaultdict(list)
    for row, key in enumerate(zip(sample.partitions, *by, strict=True)):
        groups[key].append(row)
    return [rows for key, rows in groups.items() if all(map(is_known, key[1:]))]


def _vote(vote: Vote, cells: Cells, groups: Iterable[Sequence[int]]) -> Edits:
    edits: Edits = {}
    for rows in groups:
        if len(rows) <= vote.odds or len(counts := Counter([cells[row] for row in rows])) == 1:
            continue
        votes = {cell: count for cell, count in counts.items() if cell is not None and not isinstance(cell, Uncast)}
        winner = max(votes, key=votes.__getitem__, default=None)
        if winner is None or 2 * votes[winner] <= sum(votes.values()):
            continue
        losers = {cell for cell in counts if cell is not None and votes[winner] >= vote.odds * votes.get(cell, 1)}
        if vote.typos:
            losers = {c for c in losers if isinstance(c, Uncast) or (isinstance(c, str) and is_misspelt(c, winner))}
        edits |= {row: winner for row in rows if cells[row] in losers}
    return edits


def weighed(step: Weigh, cells: Cells, sources: Cells, groups: Iterable[Sequence[int]]) -> Edits:
    weights, edits = dict(step.weights), Edits()
    for rows in groups:
        heard = [row for row in rows if is_known(sources[row]) and str(sources[row]) in weights]
        # To SQL, NaN is a value that equals itself.
        said = {row: c if c == c else math.nan for row in heard if not isinstance(c := cells[row], Uncast | None)}
        repeats, scores = Counter(sources[row] for row in said), Counter[Cell]()
        for row, cell in said.items():
            scores[cell] += weights[str(sources[row])] // repeats[sources[row]]
        winner = max(scores, key=scores.__getitem__, default=None)
        if 2 * scores[winner] - scores.total() >= step.lead:
            changeable = (row for row in heard if step.fill or cells[row] is not None)
            edits |= {row: winner for row in changeable if said.get(row) not in (winner,)}
    return edits


def _impute(impute: Impute, cells: Cells, groups: Iterable[Sequence[int]], sample: Sample, contract: Contract) -> Edits:
    allowed, partitions = contract.imputation(impute.column), sample.partitions
    assert allowed is not None
    sizes = Counter(partitions)
    nulls = Counter(p for p, cell in zip(partitions, cells, strict=True) if cell is None or isinstance(cell, Uncast))
    edits: Edits = {}
    for rows in groups:
        gaps, partition = [row for row in rows if cells[row] is None], partitions[rows[0]]
        if not gaps or nulls[partition] / sizes[partition] > allowed.up_to:
            continue
        if allowed.value is not None:
            filler = as_type(str(allowed.value), sample.columns[impute.column].type)
        else:
            known = [cells[row] for row in rows if is_known(cells[row])]
            filler = usual(known, impute.by or allowed.by) if known else None
        edits |= dict.fromkeys(gaps, filler) if filler is not None else {}
    return edits


def _split(split: Split, cells: Cells, others: Cells, partitions: Sequence[object]) -> dict[str, Edits]:
    present, pattern = set(zip(partitions, others, strict=True)), compiled(LAST_WORD)
    parts = {row: pattern.match(cells[row]) for row, other in enumerate(others) if other is None and cells[row]}
    moved = {row: found for row, found in parts.items() if found and (partitions[row], found[2]) in present}
    return {name: {row: found[n] for row, found in moved.items()} for n, name in enumerate(reads(split), 1)}

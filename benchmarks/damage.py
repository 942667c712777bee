"""Puts errors into a clean table, of other kinds than the public dirty tables have."""

import random
import re
import string
from collections.abc import Sequence

Rows = list[list[str]]  # with the header first
RATE = 0.02  # of the cells in each column that is damaged


def damaged(clean: Rows, seed: int) -> Rows:
    """Text whose values repeat gets slips and other rows' values; numbers get a unit; nulls get a marker."""
    chance, (header, *rows) = random.Random(seed), [list(row) for row in clean]
    for position in range(len(header)):
        values = [row[position] for row in rows if row[position]]
        is_number = all(re.fullmatch(r"-?\d+(\.\d+)?", value) for value in values)
        repeats = len(values) >= 4 * len(set(values))
        unit, marker = chance.choice(("{} kg", "${}", "{} mins", "{}cm")), chance.choice(("NULL", "?", "#N/A"))
        for row in (row for row in rows if chance.random() < RATE):
            if not row[position]:
                row[position] = marker
            elif is_number:
                row[position] = unit.format(row[position]) if "." in row[position] else row[position]
            elif repeats and not re.match(r"\d{4}-\d\d-\d\d", row[position]):
                row[position] = _slip(row[position], values, chance)
    return [header, *rows]


def _slip(text: str, others: Sequence[str], chance: random.Random) -> str:
    at, letter = chance.randrange(len(text)), chance.choice(string.ascii_lowercase)
    slips = (
        text[:at] + text[at + 1 :],
        text[:at] + letter + text[at:],
        text[:at] + letter + text[at + 1 :],
        text[:at] + text[at : at + 2][::-1] + text[at + 2 :],
        text.swapcase(),
        f" {text} ",
        chance.choice(others),
    )
    return chance.choice(slips) or text

"""Tells a slip in writing a text from another text that is only like it."""

import re
from collections.abc import Iterable

from wap.core.sql.distance import edit_distance
from wap.features.cleaning.trying import is_misspelt
from wap.recipe.votes import LONGEST_COMPARED

_LONG = 8  # characters; shorter words are often one letter apart, as Iceland and Ireland are
_WORD, _ANOTHER_WORD = 4, 0.6  # a word of this many characters is another one when more than this share differ
_READING = re.compile(r"\d+(?: ?[ap]\.?m\b)?", re.IGNORECASE)  # a number, or a time of day


def folded(text: str) -> str:
    """Case tells single letters apart, such as m and M."""
    return " ".join((text.lower() if len(text.strip()) > 1 else text).split())


def slips_between(one: str, other: str, reach: int) -> int:
    """Two neighbours that changed places count once. Past `reach` it need not be exact."""
    if len(one) > LONGEST_COMPARED or len(set(one) ^ set(other)) > 2 * reach:
        return reach + 1
    distance = edit_distance(one, other)
    return 1 if distance == 2 and sorted(one) == sorted(other) else distance


def is_plain_slip(text: str, right: str) -> bool:
    return len(right) >= _LONG and slips_between(text, right, 1) == 1 and not is_sibling(text, right)


def could_be_slip(text: str, right: str) -> bool:
    """For when other columns already say that `right` is meant."""
    return folded(text) == folded(right) or (is_misspelt(text, right) and not is_sibling(text, right))


def is_sibling(text: str, right: str) -> bool:
    """Whether it has another number, label or word: 7:16 beside 7:10, Plan C beside Plan B, Old Town beside Town."""
    digits = sorted((re.sub(r"\D", "", each) for each in (text, right)), key=len)
    if _READING.sub("0", text) == _READING.sub("0", right) or not _is_within(*digits):
        return True
    words, others = text.split(), right.split()
    changed = set(words) ^ set(others)
    if len(others) > 1 and all(len(word) == 1 or (len(word) <= 3 and word.isupper()) for word in changed):
        return True
    if len(words) != len(others):
        return _is_within(*sorted((words, others), key=len))
    pairs = ((a, b, max(len(a), len(b))) for a, b in zip(words, others, strict=True))
    return len(words) > 1 and any(n >= _WORD and edit_distance(a, b) > _ANOTHER_WORD * n for a, b, n in pairs)


def _is_within(parts: Iterable[str], whole: Iterable[str]) -> bool:
    rest = iter(whole)
    return all(part in rest for part in parts)

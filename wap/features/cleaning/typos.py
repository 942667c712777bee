"""Finds rare misspellings of a column's common values, and tells them from real values that only look alike."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache
from statistics import median

from wap.features.cleaning.errors import Error, Errors, Kind
from wap.features.cleaning.sample import Series
from wap.features.cleaning.simulation import edit_distance, is_misspelt
from wap.recipe.votes import LONGEST_COMPARED

_ODDS = 8  # rows with the right spelling, for each with one wrong one
_FOLDED_ODDS = 3  # the same where only letter case or spaces differ, bar in a code such as mb and MB
_COMMON = 5  # rows
_CATEGORIES = 0.7  # of the rows have a common value; otherwise it is free text, or names
_CHARACTERS_PER_TYPO = 4
_SEVERAL = 3  # misspellings, which show that a column is typed by hand
_TAIL_ROWS = 2  # a value with no more is in the column's tail
# Few of a tail of real values are near a common one. With these shares of it, all are typos, or the plain ones are.
_SLOPPY, _CARELESS = 0.6, 0.25
_CHANCE_TWINS = 0.03  # of a column's values; real tables of names and products have about 0.01
_PLAINLY_COMMON = 20  # rows
_MOST_PAIRS = 300_000  # that are measured for one column
_LONG = 8  # characters; shorter words are often one letter apart, as Iceland and Ireland are
_WORD, _ANOTHER_WORD = 4, 0.6  # a word of this many characters is another one when more than this share differ
_NUMBER = re.compile(r"\d+(?: ?[ap]\.?m\b)?", re.IGNORECASE)  # a number, or a time of day


def typos(series: Series, real: Collection[str]) -> Errors:
    """Finds the typos in a column. `real` has the values that are known to be right."""
    if not series.is_text:
        return {}
    counts = series.counts
    usual = {_folded(text): text for text, _ in reversed(counts.most_common())}
    found = {
        text: Error(Kind.TYPO, meant=right)
        for text, count in counts.items()
        if text not in real and counts[right := usual[_folded(text)]] >= (_FOLDED_ODDS if text[2:] else _ODDS) * count
    }
    common = [text for text, count in counts.items() if count >= _COMMON and text not in found]
    if sum(counts[text] for text in (*common, *found)) >= _CATEGORIES * counts.total():
        most = max(counts.values(), default=0)
        rare = [text for text, n in counts.items() if n * _ODDS <= most and text not in real and text not in found]
        found |= _misspellings(
            series, sorted(rare, key=counts.__getitem__)[: _MOST_PAIRS // max(len(common), 1)], common
        )
    return {row: found[cell] for row, cell in enumerate(series.cells) if cell in found}


def _misspellings(series: Series, rare: Sequence[str], common: Sequence[str]) -> dict[str, Error]:
    counts = series.counts

    def near(text: str, reach: int) -> list[tuple[int, str]]:
        """Returns the common values that it could be a typo for, the nearest first."""
        others = (each for each in common if abs(len(each) - len(text)) <= reach and each != text)
        return sorted((distance, each) for each in others if (distance := _typo_distance(text, each, reach)) <= reach)

    @cache
    def has_siblings(right: str, reach: int) -> bool:
        """Tells whether other common values are as near, as in a scheme of codes, where one more is no typo."""
        return any(counts[each] * _ODDS > counts[right] for _, each in near(right, reach))

    meant, far, words = dict[str, str](), set[str](), {word for text in common for word in text.split()}
    for text in (text for text in rare if counts[text] >= _COMMON or not words.issuperset(text.split())):
        reach = max(1, (len(text) + 1) // _CHARACTERS_PER_TYPO)
        rivals = [(d, each) for d, each in near(text, reach) if counts[each] >= _ODDS * counts[text]]
        if not rivals or (rivals[1:] and rivals[1][0] == rivals[0][0]):
            continue
        distance, right = rivals[0]
        if len(right) > 1 and not _is_sibling(text, right) and not has_siblings(right, distance):
            meant[text] = right
            far.update([text] * (distance > 1))
    tail = {*meant, *(text for text in rare if counts[text] <= _TAIL_ROWS)}
    share, are_several = len(meant) / max(len(tail), 1), len(meant) >= _SEVERAL
    usual_count = median(counts[text] for text in meant) if meant else 0

    def is_sure(text: str) -> bool:
        # A value that is unlike the column's other typos, as it is further off or comes more often, may be real.
        is_unlike = text in far and len(far) < max(_SEVERAL, _CARELESS * len(meant))
        if is_unlike or counts[text] > _SEVERAL * usual_count:
            return False
        if are_several and share >= _SLOPPY:
            return True
        is_likely = share == 1 or (are_several and share >= _CARELESS and counts[text] <= _TAIL_ROWS)
        return is_likely and _is_plain_typo(text, meant[text])

    return {text: Error(Kind.TYPO, is_sure(text), right) for text, right in meant.items()}


def doubt_chance_typos(series: Series, errors: Errors) -> Errors:
    """Makes typos only suspected where they are few, as a column with many values has near twins by chance."""
    texts = {series.cells[row] for row, error in errors.items() if error.kind is Kind.TYPO and error.sure}
    if len(texts) >= _CHANCE_TWINS * len(series.values):
        return errors

    def is_plain(text: str, right: str) -> bool:
        return series.counts[text] == 1 and series.counts[right] >= _PLAINLY_COMMON and _is_plain_typo(text, right)

    doubted = (row for row, e in errors.items() if e.kind is Kind.TYPO and not is_plain(series.cells[row], e.meant))
    return errors | {row: replace(errors[row], sure=False) for row in doubted}


def _folded(text: str) -> str:
    """Evens out spaces and case. A single letter keeps its case, which tells m from M."""
    return " ".join((text.lower() if len(text.strip()) > 1 else text).split())


def _typo_distance(one: str, other: str, reach: int) -> int:
    """Returns the edit distance, with two swapped neighbours as one edit. Past `reach` it need not be exact."""
    if len(one) > LONGEST_COMPARED or len(set(one) ^ set(other)) > 2 * reach:
        return reach + 1
    distance = edit_distance(one, other)
    return 1 if distance == 2 and sorted(one) == sorted(other) else distance


def _is_plain_typo(text: str, right: str) -> bool:
    return len(right) >= _LONG and _typo_distance(text, right, 1) == 1 and not _is_sibling(text, right)


def could_be_typo(text: str, right: str) -> bool:
    """Tells whether it could be a typo, for use when other columns already say that `right` is meant."""
    return _folded(text) == _folded(right) or (is_misspelt(text, right) and not _is_sibling(text, right))


def _is_sibling(text: str, right: str) -> bool:
    """Tells whether it has another number, label or word: 7:16 and 7:10, Plan C and Plan B, Old Town and Town."""
    digits = sorted((re.sub(r"\D", "", each) for each in (text, right)), key=len)
    if _NUMBER.sub("0", text) == _NUMBER.sub("0", right) or not _is_subsequence(*digits):
        return True
    words, others = text.split(), right.split()
    changed = set(words) ^ set(others)
    if len(others) > 1 and all(len(word) == 1 or (len(word) <= 3 and word.isupper()) for word in changed):
        return True
    if len(words) != len(others):
        return _is_subsequence(*sorted((words, others), key=len))
    pairs = ((a, b, max(len(a), len(b))) for a, b in zip(words, others, strict=True))
    return len(words) > 1 and any(n >= _WORD and edit_distance(a, b) > _ANOTHER_WORD * n for a, b, n in pairs)


def _is_subsequence(parts: Iterable[str], whole: Iterable[str]) -> bool:
    rest = iter(whole)
    return all(part in rest for part in parts)

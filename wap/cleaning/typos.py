"""Rare spellings of a column's common values."""

from collections.abc import Collection, Sequence
from functools import cache

from wap.cleaning.conflicts import differ_in_digits
from wap.cleaning.errors import Error, Errors, Kind
from wap.cleaning.sample import Series
from wap.recipe.votes import LONGEST_COMPARED
from wap.sql.distance import edit_distance

_ODDS = 8  # rows with the right spelling, for each with one wrong one
_FOLDED_ODDS = 3  # the same where only letter case or spaces differ
_COMMON = 5  # rows
_CATEGORIES = 0.7  # of the rows have a common value; otherwise it is free text, or names
_CHARACTERS_PER_SLIP = 4
_SEVERAL = 3  # misspellings, which show that a column is typed by hand
_TAIL = 0.6  # of its rare values are then near a common one; in a tail of real ones few are
_LONG = 8  # characters; shorter words are often one letter apart, as Iceland and Ireland are
_MOST_PAIRS = 300_000  # that are measured for one column


def typos(series: Series, real: Collection[str]) -> Errors:
    """`real` has values that are known to be right."""
    if not series.is_text:
        return {}
    counts = series.counts
    usual = {_folded(text): text for text, _ in reversed(counts.most_common())}
    found = {
        text: Error(Kind.TYPO, meant=right)
        for text, count in counts.items()
        if text not in real and counts[right := usual[_folded(text)]] >= _FOLDED_ODDS * count
    }
    common = [text for text, count in counts.items() if count >= _COMMON and text not in found]
    if sum(counts[text] for text in (*common, *found)) >= _CATEGORIES * counts.total():
        most = max(counts.values(), default=0)
        rare = [text for text, n in counts.items() if n * _ODDS <= most and text not in real and text not in found]
        found |= _slips(series, sorted(rare, key=counts.__getitem__)[: _MOST_PAIRS // max(len(common), 1)], common)
    return {row: found[cell] for row, cell in enumerate(series.cells) if cell in found}


def _folded(text: str) -> str:
    """Case tells short codes apart, such as mb and MB."""
    return " ".join((text.lower() if len(text.strip()) > 2 else text).split())


def _slips(series: Series, rare: Sequence[str], common: Sequence[str]) -> dict[str, Error]:
    counts = series.counts

    def near(text: str, reach: int) -> list[tuple[int, str]]:
        """The common values that it could be a slip for, the nearest first."""
        others = (each for each in common if abs(len(each) - len(text)) <= reach and each != text)
        return sorted((distance, each) for each in others if (distance := _distance(text, each, reach)) <= reach)

    @cache
    def has_siblings(right: str, reach: int) -> bool:
        """As in a scheme of codes, where one more is no slip."""
        return any(counts[each] * _ODDS > counts[right] for _, each in near(right, reach))

    meant: dict[str, str] = {}
    for text in rare:
        reach = max(1, (len(text) + 1) // _CHARACTERS_PER_SLIP)
        rivals = [(d, each) for d, each in near(text, reach) if counts[each] >= _ODDS * counts[text]]
        if not rivals or (rivals[1:] and rivals[1][0] == rivals[0][0]):
            continue
        distance, right = rivals[0]
        if len(right) > 1 and not _is_sibling(text, right) and not has_siblings(right, distance):
            meant[text] = right
    tail = [text for text in rare if counts[text] < _COMMON or text in meant]
    is_sloppy = len(meant) >= _SEVERAL and len(meant) >= _TAIL * len(tail)
    return {
        text: Error(Kind.TYPO, is_sloppy or (len(tail) == len(meant) and _is_plain_slip(text, right)), right)
        for text, right in meant.items()
    }


def _distance(one: str, other: str, reach: int) -> int:
    """Two neighbours that changed places count once. Past `reach` it need not be exact."""
    if len(one) > LONGEST_COMPARED or len(set(one) ^ set(other)) > 2 * reach:
        return reach + 1
    distance = edit_distance(one, other)
    return 1 if distance == 2 and sorted(one) == sorted(other) else distance


def _is_sibling(text: str, right: str) -> bool:
    """Such as Plan C or Henry II, beside Plan B or Henry I."""
    words, others = text.split(), right.split()
    changed = set(words) ^ set(others)
    is_label = len(others) > 1 and all(len(word) <= 3 and (len(word) == 1 or word.isupper()) for word in changed)
    return differ_in_digits(text, right) or is_label


def _is_plain_slip(text: str, right: str) -> bool:
    return len(right) >= _LONG and _distance(text, right, 1) == 1

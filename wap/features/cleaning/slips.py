"""Learns which characters a source gets wrong from its sure typos, and finds the same slips where evidence is thin."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from operator import ne
from string import digits
from typing import Self

from wap.features.cleaning.errors import Error, Errors, Kind, Unknown
from wap.features.cleaning.sample import Series

_HABIT, _HABIT_SHARE = 3, 0.1  # typos, and their share of all, that show one character to be put for another
_BLOT, _BLOT_SHARE = 5, 0.3  # characters that one is put for, and its share of all typos, after which it may be any
_ODDS = 8  # rows with the right pattern, for each with the wrong one
_LONG = 8  # characters; two texts so long do not differ in just several known slips by chance
_PATTERN_VALUES = 5  # different values, which show that a pattern takes any number
_LIKELY = 0.9  # of the weight of all readings
_MOST_PAIRS = 300_000  # that are compared for one column
_DIGIT, _NUMBER = re.compile("[0-9]"), re.compile("[0-9]+")


@dataclass(frozen=True)
class Slips:
    """The wrong characters of a source, as from a scanner that reads `l` as `1`, or a bad encoding that gives `?`."""

    meanings: Mapping[str, Collection[str] | None]  # what each stands for; None is any character

    @classmethod
    def of(cls, typos: Mapping[tuple[str, str], int]) -> Self:
        """Learns from pairs of a wrong text and the right one. The count says how much each pair tells."""
        swaps, wrongs = Counter[tuple[str, str]](), Counter[str]()
        for (text, right), count in typos.items():
            pairs = set(zip(text, right, strict=True)) if len(text) == len(right) else set()
            pairs = {(a, b) for a, b in pairs if a.lower() != b.lower() and not (a + b).isdigit()}
            swaps.update(dict.fromkeys(pairs, count))
            wrongs.update(dict.fromkeys({wrong for wrong, _ in pairs}, count))
        total, meanings = sum(typos.values()), defaultdict(set)
        for (wrong, right), count in swaps.items():
            if count >= max(_HABIT, _HABIT_SHARE * total):
                meanings[wrong].add(right)
        variety = Counter(wrong for wrong, _ in swaps)
        blots = (wrong for wrong, count in wrongs.items() if variety[wrong] >= _BLOT and count >= _BLOT_SHARE * total)
        return cls({**meanings, **dict.fromkeys(blots)})

    def explain(self, seen: str, meant: str) -> bool:
        """Tells whether one character is the other, or a known slip for it."""
        is_known = seen in self.meanings and meant in (self.meanings[seen] or meant)
        return seen == meant or (is_known and not (seen + meant).isdigit())

    def readings(self, seen: str, in_shape: str) -> str:
        """Returns the characters that one may stand for, where a shape has this one."""
        return "".join(meant for meant in (digits if in_shape == "0" else in_shape) if self.explain(seen, meant))

    def errors(self, series: Series, real: Collection[str]) -> Errors:
        """Finds the texts that are another value, or fit a common pattern, but for these slips."""
        if not series.is_text or not self.meanings:
            return {}
        suspects = [text for text in series.counts if text not in real and not self.meanings.keys().isdisjoint(text)]
        column = _Column(series.counts, self)
        suspects = sorted(suspects, key=series.counts.__getitem__)[: _MOST_PAIRS // column.most_of_a_length]
        readings = {text: found for text in suspects if (found := dict(column.readings(text)))}
        errors = {}
        for text, found in readings.items():
            if weights := {right: weight for right, weight in found.items() if right not in readings}:
                best = max(weights, key=weights.__getitem__)
                is_sure = best is not Unknown.VALUE and weights[best] >= _LIKELY * sum(weights.values())
                errors[text] = Error(Kind.TYPO, is_sure, best if is_sure else Unknown.VALUE)
        return {row: errors[cell] for row, cell in enumerate(series.cells) if cell in errors}


class _Column:
    """A column's texts by length, by pattern (each number is 0) and by shape (each digit is 0)."""

    def __init__(self, counts: Counter[str], slips: Slips) -> None:
        self._counts, self._slips = counts, slips
        self._pattern = {text: _NUMBER.sub("0", text) for text in counts}
        self._rows, variety = Counter[str](), Counter(self._pattern.values())
        self._texts: dict[int, list[str]] = defaultdict(list)
        self._shapes: dict[int, Counter[str]] = defaultdict(Counter)  # with how many of their values come only once
        for text, count in counts.items():
            self._rows[self._pattern[text]] += count
            self._texts[len(text)].append(text)
            if variety[self._pattern[text]] >= _PATTERN_VALUES:
                self._shapes[len(text)][_DIGIT.sub("0", text)] += count == 1
        self.most_of_a_length = max(map(len, self._texts.values()), default=1)

    def readings(self, text: str) -> Iterator[tuple[str | Unknown, float]]:
        """Yields what a text may stand for, each with the number of rows that speak for it."""
        least, unseen = _ODDS * self._rows[self._pattern[text]], 0.0
        for right in self._texts[len(text)]:
            if right != text and all(map(self._slips.explain, text, right)):
                is_plain = (
                    sum(map(ne, text, right)) > 1 and len(text) >= _LONG and self._counts[text] <= self._counts[right]
                )
                if is_plain or self._rows[self._pattern[right]] >= least:
                    yield right, self._counts[right]
        for shape, singles in self._shapes[len(text)].items():
            if self._rows[_NUMBER.sub("0", shape)] < least:
                continue
            options = [self._slips.readings(seen, meant) for seen, meant in zip(text, shape, strict=True)]
            # As many values are yet to be seen as were seen once, and few of them have the digits that are left.
            weight = (singles + 1) * prod(
                len(each) / 10 if at == "0" else len(each) for each, at in zip(options, shape, strict=True)
            )
            if weight and max(map(len, options)) > 1:
                unseen += weight
            elif weight and (right := "".join(options)) not in self._counts:
                yield right, weight
        yield from [(Unknown.VALUE, unseen)] * bool(unseen)

"""Sets of characters as ranges of code points, which RE2 and Python read alike however Java names them."""

import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import groupby

Ranges = tuple[tuple[int, int], ...]  # inclusive, in order, and apart
_LAST = 0x10FFFF
_CASE_GAP = ord("a") - ord("A")


def union(*sets: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(span for spans in sets for span in spans):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(merged[-1][1], last))
        else:
            merged.append((first, last))
    return tuple(merged)


def complement(ranges: Ranges) -> Ranges:
    gaps = zip([0, *(last + 1 for _, last in ranges)], [*(first - 1 for first, _ in ranges), _LAST], strict=True)
    return tuple((first, last) for first, last in gaps if first <= last)


def intersection(a: Ranges, b: Ranges) -> Ranges:
    return complement(union(complement(a), complement(b)))


def spans(*texts: str) -> Ranges:
    """Builds a set from texts, each of which is one character, or the first and the last of a range."""
    return union((ord(text[0]), ord(text[-1])) for text in texts)


def in_either_case(ranges: Ranges) -> Ranges:
    """Adds the other case of each ASCII letter. Java folds no other letters."""
    lowered = ((a + _CASE_GAP, b + _CASE_GAP) for a, b in intersection(ranges, spans("AZ")))
    raised = ((a - _CASE_GAP, b - _CASE_GAP) for a, b in intersection(ranges, spans("az")))
    return union(ranges, lowered, raised)


@cache
def _categories() -> dict[str, list[tuple[int, int]]]:
    found: dict[str, list[tuple[int, int]]] = {}
    first = 0
    for name, run in groupby(map(unicodedata.category, map(chr, range(_LAST + 1)))):
        length = len(list(run))
        found.setdefault(name, []).append((first, first + length - 1))
        first += length
    return found


def category(name: str) -> Ranges:
    """Returns a Unicode category, such as L or Lu. The set is empty for an unknown name."""
    return union(*(ranges for known, ranges in _categories().items() if name in (known, known[0])))


def to_regex(ranges: Ranges) -> str:
    ranges = intersection(ranges, complement(((0xD800, 0xDFFF),)))  # no text holds half of a surrogate pair
    if not ranges:
        return r"[^\s\S]"
    if len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
        return _character(ranges[0][0])
    return "[" + "".join(_character(a) if a == b else f"{_character(a)}-{_character(b)}" for a, b in ranges) + "]"


def _character(code: int) -> str:
    return chr(code) if code > 0xFF or (code < 0x80 and chr(code).isalnum()) else f"\\x{code:02x}"


LINE_ENDS = "\n\r\x85\u2028\u2029"
EVERYTHING = complement(())
SHORTHANDS = {
    "d": spans("09"),
    "w": spans("09", "az", "AZ", "_"),
    "s": spans(" ", "\t\r"),
    "v": spans(*LINE_ENDS, "\x0b\x0c"),
    "h": spans(*" \t\xa0\u1680\u180e\u202f\u205f\u3000", "\u2000\u200a"),
}
POSIX = {
    "Lower": spans("az"),
    "Upper": spans("AZ"),
    "Alpha": spans("az", "AZ"),
    "Digit": spans("09"),
    "Alnum": spans("az", "AZ", "09"),
    "XDigit": spans("af", "AF", "09"),
    "Punct": spans("!/", ":@", "[`", "{~"),
    "Graph": spans("!~"),
    "Print": spans(" ~"),
    "Blank": spans(" ", "\t"),
    "Space": SHORTHANDS["s"],
    "Cntrl": spans("\0\x1f", "\x7f"),
    "ASCII": spans("\0\x7f"),
}

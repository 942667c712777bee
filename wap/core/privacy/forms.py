"""Finds the form of a value, such as 999-9999, which it shares with the other values of its column."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

_FEWEST_DIGITS = 4  # shorter numbers are in nearly every column, so their form tells nothing
_LONGEST_READ = 200  # characters of a text that decide its form


class Personal(NamedTuple):
    """A kind of personal value that can be recognised anywhere in a text."""

    name: str
    column: str  # matches the name of a column that has such values
    pattern: str  # valid both in Python and in Arrow


PERSONAL = (
    Personal("an e-mail address", "mail", r"[^\s@'\"<>(),;:=%/\\]{1,64}@[^\s@'\"<>(),;:=%/\\]{1,255}\.[A-Za-z]{2,}"),
    Personal("a phone number", "phone|mobile", r"\B\+\d[\d ()-]{7,17}\d|\(?\b\d{3}\)?[ .-]\d{3}[ .-]\d{4}\b"),
    Personal("a social security number", "ssn", r"\b\d{3}-\d\d-\d{4}\b"),
    Personal("a card number", "card", r"\b[2-6]\d{3}[ -]?\d{4}[ -]?\d{4}[ -]?\d{3,4}\b"),
    Personal("an IBAN", "iban", r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,7}(?: ?[A-Z\d]{1,3})?\b"),
)


def form_of(value: Any) -> str | None:
    """Returns the same text for values that look alike, and None for one that is too plain to be recognised.

    A number and its digits in a text have one form, as a value that lands in another column takes that column's type.
    """
    if isinstance(value, date):
        return f"the {value.year // 10}0s"
    if isinstance(value, float | Decimal):
        value = int(value) if abs(float(value)) < 1e38 else None
    if isinstance(value, bool) or not isinstance(value, int | str):
        return None
    text = str(value).strip().removeprefix("-")[:_LONGEST_READ]
    if day := re.match(r"(\d{3})\d-\d\d-\d\d", text):
        return f"the {day[1]}0s"
    if not any(map(str.isalpha, text)):
        mask = re.sub(r"\d", "9", re.sub(r"^(\d+)\.\d+$", r"\1", text))
        return mask if mask.count("9") >= _FEWEST_DIGITS else None
    if " " not in text and any(map(str.isdigit, text)):
        return f"a code of {len(text)}"
    # Words: "Ann Lee" and "Mary-Jane O'Neil" are alike, and "12 Main St" is not.
    return "".join(sorted(set(map(_kind_of, text))))


def _kind_of(character: str) -> str:
    if character.isalpha():
        return "A" if character.isupper() else "a"
    return "9" if character.isdigit() else "" if character in " -'.," else character


def leaves(value: Any) -> Iterator[Any]:
    """Yields the plain values inside a struct, a list or a map, or the value itself. It leaves nulls out."""
    if isinstance(value, Mapping | list | tuple):
        items: Iterable[Any] = value.values() if isinstance(value, Mapping) else value
        for item in items:
            yield from leaves(item)
    elif value is not None:
        yield value

"""Reads numbers as people spell them."""

import re

EITHER_MARK = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"  # 1.200 is a thousand times more where the comma is the decimal mark
_LONGEST = 400  # characters; the largest double, written out and grouped, fits
_OTHER_MARK = {".": ",", ",": "."}
_NEGATIVE = re.compile(r"[\u2212\u2013]([\d.,].*)|\(([\d.,].*)\)|([\d.,].*)-")


def _spelling(mark: str) -> re.Pattern[str]:
    group = rf"[{_OTHER_MARK[mark]} '\u2019\xa0\u2009\u202f]"
    in_threes = rf"[1-9]\d{{0,2}}(?P<group>{group})\d{{3}}(?:(?P=group)\d{{3}})*"
    in_lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    whole = rf"(?P<whole>{in_threes}{in_lakhs}|\d+|(?=[{mark}]\d))"
    return re.compile(rf"(?P<sign>[+-]?){whole}(?P<rest>(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?)", re.ASCII)


_SPELLINGS = {mark: _spelling(mark) for mark in _OTHER_MARK}


def plain_number(text: str, mark: str) -> str | None:
    """Returns the number that a text is with this decimal mark, spelt as a cast knows it, or else None."""
    if len(text) > _LONGEST:
        return None
    if text.isascii() and text.isdigit():
        return text
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + "".join(negative.groups(""))
    if not (parts := _SPELLINGS[mark].fullmatch(text)):
        return None
    return parts["sign"] + "".join(filter(str.isdigit, parts["whole"])) + parts["rest"].replace(mark, ".")


def certain_number(text: str, mark: str) -> str | None:
    """Returns what `plain_number` does, or None if the other decimal mark would make it another number."""
    number = plain_number(text, mark)
    return number if plain_number(text, _OTHER_MARK[mark]) in (None, number) else None


def mark_shown_by(text: str) -> str | None:
    """Returns the decimal mark with which a text is a number, if there is exactly one."""
    if "." not in text and "," not in text:
        return None
    marks = [mark for mark in _SPELLINGS if plain_number(text, mark)]
    return marks[0] if len(marks) == 1 else None

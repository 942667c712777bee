"""Reads dates and times as people spell them."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import takewhile

from wap.core.model.shape import EITHER

ISO_START = r"^\d{4}-\d\d?-\d\d?($|[ T][\d:.]+( ?(Z|UTC|[+-][\d:]+))?$)"
_LONGEST = 80  # characters; a weekday, a month's name, nanoseconds and a zone fit
_CLOCK = re.compile(
    r"(?i)(?:,? +|T)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[AP]M)?"
    r" ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?$"
)
_WEEKDAY = re.compile(r"(?i)^(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b")
_MONTH = re.compile("(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
_THREE_NUMBERS = re.compile(r"\d{1,4}(?P<separator>[-/.年])\d\d?[-/.月]\d{1,4}日?")
_IN_DIGITS = re.compile(
    r"(?P<first>\d{4}|\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)(?P<last>\d{4}|\d\d?)"
    r"((?P<gap>[ T])\d\d?:\d\d(?P<seconds>:\d\d)?.{0,20})?"
)
_YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日")
_NAMED_MONTH = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d%b%Y")
_EITHER_ORDER = ("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y")
_DAYS_REMEMBERED = 2**16  # of every day in 180 years


def iso_time(text: str, patterns: tuple[str, ...]) -> str | None:
    """Returns a date or a time in ISO form, or None unless there is exactly one way to read it."""
    if len(text) > _LONGEST:
        return None
    text = " ".join(text.split())
    if whole := _readings(text, [pattern for pattern in patterns if re.search("%[HIXc]", pattern)]):
        return _only(whole)
    clock = _CLOCK.search(text)
    day = _iso_day(text[: clock.start()] if clock else text, patterns)
    if not day or not clock:
        return day
    hour = int(clock["hour"])
    if clock["half"]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if clock["half"].upper() == "PM" else 0)
    zone = (clock["zone"] or "").upper().replace("GMT", "Z")
    return f"{day} {hour:02}{clock['rest'].replace(',', '.')}{zone}"


def order_shown_by(text: str) -> str | None:
    """Returns the pattern of a date such as 13/03/2024, whose column will one day hold the ambiguous 01/03/2024."""
    day = _THREE_NUMBERS.match(text)
    return next((pattern for pattern in _EITHER_ORDER if day and _readings(day[0], [pattern])), None)


def format_of(texts: Collection[str]) -> str | None:
    """Returns a format such as M/D/YY H:MM if all the texts are dates in digits. It names each order that fits."""
    found = list(takewhile(bool, map(_IN_DIGITS.fullmatch, texts)))
    if not found or len(found) < len(texts):
        return None
    layouts = defaultdict(list)
    for each in filter(None, found):
        layouts[len(each["first"]) == 4, each["mark"], len(each["last"]) == 4, each["gap"] or ""].append(each)
    (year_first, mark, long_year, gap), own = max(sorted(layouts.items()), key=lambda layout: len(layout[1]))
    year = "YYYY" if long_year else "YY"
    months = {("M", "D", year): "first", ("D", "M", year): "second"}
    orders = [order for order, part in months.items() if all(int(each[part]) <= 12 for each in own)]
    hour, seconds = "HH" if year_first else "H", ":SS" * any(each["seconds"] for each in own)
    clock = f"{gap}{hour}:MM{seconds}" if gap else ""
    return EITHER.join(mark.join(order) + clock for order in ([("YYYY", "MM", "DD")] if year_first else orders)) or None


def patterns_reading(texts: Collection[str], format_: str) -> list[str]:
    """Returns the strptime patterns that read all of these texts, among the formats that `format_of` gave."""
    days = (re.split("[ T]", each)[0] for each in format_.split(EITHER))
    named = (day.replace("YYYY", "%Y").replace("YY", "%y").replace("M", "%m").replace("D", "%d") for day in days)
    return [pattern for pattern in named if "%m%m" not in pattern and all(iso_time(t, (pattern,)) for t in texts)]


@lru_cache(_DAYS_REMEMBERED)
def _iso_day(text: str, patterns: tuple[str, ...]) -> str | None:
    found = _readings(text, patterns) or _plain_readings(text, patterns)
    return _only({moment.removesuffix(" 00:00:00") for moment in found})


def _plain_readings(text: str, stated: Sequence[str]) -> set[str]:
    """Reads a date by the usual patterns. None has a two-digit year: only a contract can give its place and century."""
    if text.isdigit():
        return _readings(text, ["%Y%m%d"] if len(text) == len("20240301") else [])
    if _MONTH.search(text):
        words = re.sub(r"(?i)(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b|[-/.,]", " ", _WEEKDAY.sub("", text))
        return _readings(" ".join(words.split()), _NAMED_MONTH)
    if not (parts := _THREE_NUMBERS.fullmatch(text)):
        return set()
    # A date in another order than the stated one says that the rest may be misread, so it must not pass.
    dotted = [] if any(pattern.startswith("%m.") for pattern in stated) else ["%d.%m.%Y"]
    patterns = [*_YEAR_FIRST, *dotted, *(() if stated else _EITHER_ORDER)]
    return _readings(text, [pattern for pattern in patterns if parts["separator"] in pattern])


def _readings(text: str, patterns: Sequence[str]) -> set[str]:
    found = set()
    for pattern in patterns:
        with suppress(ValueError):
            found.add(datetime.strptime(text, pattern).isoformat(" "))
    return found


def _only(readings: set[str]) -> str | None:
    return readings.pop() if len(readings) == 1 else None

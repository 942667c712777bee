"""Explains a value that did not cast because it can be read in more than one way."""

import re
from contextlib import suppress
from datetime import date

import pyarrow as pa

from wap.core.sql.types import is_number, is_time

_DATE = re.compile(r"(\d\d?)([-/. ])(\d\d?)\2(\d{4}|\d\d)\b")
_NUMBER = re.compile(r'"?([-+]?[1-9]\d{0,2})([.,])(\d{3})"?')
_SHOWN = 40  # characters
_LAST_SHORT_YEAR = 68  # strptime's %y means 1969 to 2068


def ambiguity(target: pa.DataType, value: object) -> str:
    """Returns a sentence that gives the value's readings, and a space. It is empty unless there are several."""
    text = value.strip() if isinstance(value, str) else ""
    readings = _dates(text) if is_time(target) else _numbers(text) if is_number(target) else []
    sent = text.strip('"')[:_SHOWN]
    return f"{sent} could be {' or '.join(readings)}. " if readings[1:] else ""


def _dates(text: str) -> list[str]:
    if not (parts := _DATE.match(text)):
        return []
    first, _, second, last = parts.groups()
    orders = [(last, second, first), (last, first, second)]
    if len(first) == len(last) == 2:
        orders.append((first, second, last))
    days = []
    for year, month, day in orders:
        century = 0 if len(year) == 4 else 2000 if int(year) <= _LAST_SHORT_YEAR else 1900
        with suppress(ValueError):
            days.append(date(century + int(year), int(month), int(day)))
    same_year = len({day.year for day in days}) == 1
    return [f"{day.day} {day:%B}{'' if same_year else f' {day.year}'}" for day in dict.fromkeys(days)]


def _numbers(text: str) -> list[str]:
    # The reader puts quotes round a number whose point it doubts. Any other point is a decimal point.
    if not (parts := _NUMBER.fullmatch(text)) or (parts[2] == "." and not text.startswith('"')):
        return []
    return [f"{parts[1]}{parts[3]}", f"{parts[1]}.{parts[3]}".rstrip("0").rstrip(".")]

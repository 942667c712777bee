"""Parses a length of time, as settings and commands write it."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator

_UNITS = {"ms": "milliseconds", "s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
LONGEST = timedelta(days=36_500)


def parse_duration(stated: object) -> timedelta:
    """Parses a text such as `90m` or `30d`, or raises ValueError."""
    if not (found := re.fullmatch(r"(\d{1,6}) ?(ms|[smhdw])", "0d" if str(stated) == "0" else str(stated).strip())):
        raise ValueError("write a length of time as a number and a unit, such as 90m, 12h, 30d or 2w")
    return min(timedelta(**{_UNITS[found[2]]: int(found[1])}), LONGEST)


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
